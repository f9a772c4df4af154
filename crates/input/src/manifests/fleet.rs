//! Inventories and profiles that a cluster would store, and then make nothing of.

use quotum_api::annotations::VIRTUAL_NODES;
use quotum_api::mokka::{inventory_faults, profile_faults};
use quotum_api::{Accepted, Kind, Object};

use super::object::Written;
use crate::diagnostics::{Diagnostic, Severity};

/// The faults of an inventory or a rack profile. They are only warnings, since a run may be meant to show what such an
/// edit does.
pub(super) fn faults<'a>(object: Written<'_, 'a>, accepted: &Accepted) -> Vec<Diagnostic<'a>> {
    let is_checked = matches!(accepted.kind, Kind::SgpuInventory | Kind::SgpuRackProfile);
    let faults = match is_checked.then(|| Object::decode(accepted.kind, &accepted.value)) {
        Some(Ok(Object::SgpuInventory(inventory))) => inventory_faults(&inventory.spec),
        Some(Ok(Object::SgpuRackProfile(profile))) => profile_faults(&profile.spec),
        _ => Vec::new(),
    };
    let warnings = faults.into_iter().map(|fault| {
        let warning = object.field_of(&fault).says_as(Severity::Warning, &fault.message);
        warning.maybe_hint(fault.hint).note(Some("no rack is made or changed from it"))
    });
    let switch = object.node.find(&["metadata", "annotations", VIRTUAL_NODES]);
    let mistyped = switch
        .filter(|it| !matches!(it.text(), Some("true" | "false")))
        .map(|it| object.field(it).says_as(Severity::Warning, "only `true` makes virtual Nodes"));
    warnings.chain(mistyped).collect()
}
