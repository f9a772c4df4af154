//! Finds two documents for one object at the same instant, of which only the later counts.

use foldhash::HashMap;
use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_api::annotations::AT;

use super::object::Written;
use crate::diagnostics::{Diagnostics, Severity};
use crate::source::Location;

#[derive(Default)]
pub(super) struct Duplicates<'a> {
    /// Where each object is written, by kind, namespace, name and instant.
    seen: HashMap<(Kind, String, String, SignedDuration), Location<'a>>,
}

impl<'a> Duplicates<'a> {
    /// Notes an object, and warns if it replaces an earlier one. Overriding an object of a snapshot is how a change is
    /// tried out, so that gets no warning.
    pub fn add(&mut self, object: Written<'_, 'a>, at: SignedDuration, out: &mut Diagnostics) {
        let named = object.kind.zip(object.name()).filter(|_| !object.is_from_cluster());
        let Some((kind, name)) = named else { return };
        let key = (kind, object.namespace().to_owned(), name.to_owned(), at);
        let Some(earlier) = self.seen.insert(key, object.node.location()) else { return };
        out.push_with(Severity::Warning, || {
            let message = format!("this replaces the one at {earlier}");
            let hint = format!("remove or rename one of the two, or apply one later with `{AT}`");
            object.whole().says(&message).hint(hint)
        });
    }
}
