//! What the owner of a Workload that has no job writes on it. The simulator plays such owners.

use quotum_reconcile::{Change, Name};
use serde_json::Value;

use super::StatusEditor;
use crate::view::View;

/// What has become of a Workload's pods.
#[derive(Clone, Copy)]
pub enum OwnerReport {
    Ready,
    /// The pods have stopped after an eviction.
    Stopped,
    Succeeded,
}

/// The status patch for a report. Absent if it changes nothing, or the Workload holds no quota.
pub(crate) fn owner_patch(view: View, name: &Name, report: OwnerReport) -> Option<Value> {
    let record = view.workloads.get(name).filter(|record| record.reservation().is_some())?;
    let mut editor = StatusEditor::new(view, name, record);
    match report {
        OwnerReport::Ready if !view.lifecycle.follows_readiness() => {}
        OwnerReport::Ready => editor.pods_ready(true),
        OwnerReport::Stopped => editor.release(),
        OwnerReport::Succeeded => editor.finish("Succeeded", "All pods succeeded"),
    }
    match editor.patch()?.change {
        Change::PatchStatus(patch) => Some(patch),
        _ => None,
    }
}
