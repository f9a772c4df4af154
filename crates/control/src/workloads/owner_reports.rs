//! What the owner of a Workload that has no job writes on it. The simulator plays such owners.

use quotum_reconcile::{Change, Name};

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

/// The write that makes a report. Absent if it changes nothing, or the Workload holds no quota.
pub(crate) fn owner_patch(view: View, name: &Name, report: OwnerReport) -> Option<Change> {
    let record = view.workloads.get(name).filter(|record| record.reservation().is_some())?;
    let mut editor = StatusEditor::new(view, name, record);
    match report {
        OwnerReport::Ready if !view.lifecycle.follows_readiness() => {}
        OwnerReport::Ready => editor.pods_ready(true),
        OwnerReport::Stopped => editor.release(),
        OwnerReport::Succeeded => editor.finish("Succeeded", "All pods succeeded"),
    }
    Some(editor.patch()?.change)
}
