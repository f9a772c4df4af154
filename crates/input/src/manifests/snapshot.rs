//! Works out when input that came from a cluster was taken, and what it lacks.

use jiff::Timestamp;
use quotum_api::annotations::{LEDGER, OMITS, SNAPSHOT_TAKEN_AT};

use super::object::Written;
use crate::diagnostics::Diagnostics;
use crate::{Omission, time};

/// The annotation on a snapshot with the kinds that could not be listed, separated by commas.
pub const UNLISTED_KINDS: &str = "quotum.dev/unlisted-kinds";

pub(super) fn unlisted_kinds(list: Written<'_, '_>) -> Vec<String> {
    let text = list.node.text_at(&["metadata", "annotations", UNLISTED_KINDS]).unwrap_or_default();
    text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect()
}

pub(super) fn omissions(list: Written<'_, '_>) -> Vec<Omission> {
    Omission::read(list.node.text_at(&["metadata", "annotations", OMITS]).unwrap_or_default())
        .collect()
}

#[derive(Default)]
pub(super) struct SnapshotTime {
    stated: Option<Timestamp>,
    last_change: Option<Timestamp>,
}

impl SnapshotTime {
    pub fn observe(&mut self, object: Written<'_, '_>, diagnostics: &mut Diagnostics) {
        if let Some(entry) = object.node.find(&["metadata", "annotations", SNAPSHOT_TAKEN_AT]) {
            let text = entry.text().unwrap_or_default();
            match time::date(text) {
                Ok(date) => self.stated = self.stated.max(Some(date)),
                Err(refusal) => {
                    let message = format!("`{text}` {}", refusal.message);
                    diagnostics.push(object.field(entry).says(&message).hint(refusal.hint));
                }
            }
        }
        if object.is_from_cluster() {
            self.last_change = self.last_change.max(last_change(object));
        }
    }

    /// The time of the snapshot. A plain dump states none, but cannot be older than anything in it.
    pub fn get(&self) -> Option<Timestamp> {
        self.stated.or(self.last_change)
    }
}

fn last_change(object: Written<'_, '_>) -> Option<Timestamp> {
    let is_ledger = object.node.find(&["metadata", "labels", LEDGER]).is_some();
    let conditions =
        object.node.find(&["status", "conditions"]).into_iter().flat_map(|list| list.items());
    conditions
        .filter_map(|condition| condition.text_at(&["lastTransitionTime"]))
        .chain(object.node.text_at(&["metadata", "creationTimestamp"]))
        // The head of the ledger says how far it has counted.
        .chain(object.node.text_at(&["data", "until"]).filter(|_| is_ledger))
        .filter_map(|text| time::date(text).ok())
        .max()
}
