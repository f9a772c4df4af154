//! A `Kueue` component that a cluster would store, and then make nothing of.

use quotum_api::{Accepted, FieldPath, Kind, Object, Problem};
use quotum_bootstrap::Settings;

use super::object::Written;
use crate::diagnostics::{Diagnostic, Severity};

pub(super) fn fault<'a>(object: Written<'_, 'a>, accepted: &Accepted) -> Option<Diagnostic<'a>> {
    let is_checked = accepted.kind == Kind::KueueComponent;
    let decoded = is_checked.then(|| Object::decode(accepted.kind, &accepted.value))?;
    let Ok(Object::KueueComponent(component)) = decoded else { return None };
    if let Err(fault) = Settings::of(&component) {
        return Some(object.field_of(&fault).says(&fault.message));
    }
    component.spec.management_state.is_none().then(|| {
        let path = FieldPath::root().key("spec").key("managementState");
        let unset = Problem::new(path, "without it, no queue is made");
        let warning = object.field_of(&unset).says_as(Severity::Warning, &unset.message);
        warning.hint("set it to `Managed`")
    })
}
