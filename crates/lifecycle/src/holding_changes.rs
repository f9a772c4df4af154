//! A feed of the changes in what workloads hold, for whoever measures use over time.

use std::ops::Range;

use quotum_engine::{Admission, Grant, QueueId, WorkloadId};

use crate::LocalQueueId;

/// A change in the quota that one workload holds.
#[derive(Clone, Debug)]
pub struct HoldingChange {
    pub id: WorkloadId,
    pub local_queue: Option<LocalQueueId>,
    pub queue: QueueId,
    pub kind: HoldingChangeKind,
    /// The positions of the workload's grants in the `grants` of [`HoldingChanges`].
    grants: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldingChangeKind {
    /// The workload has been given quota, or now holds other amounts.
    Holds,
    /// The workload has given all its quota back.
    Released { was_evicted: bool },
}

/// The changes since the feed was last cleared. Its buffers are reused, so a change allocates
/// nothing.
#[derive(Clone, Default)]
pub struct HoldingChanges {
    /// Somebody reads the feed.
    is_recording: bool,
    changes: Vec<HoldingChange>,
    grants: Vec<Grant>,
    admitted: Vec<WorkloadId>,
}

impl HoldingChanges {
    /// Starts recording. Changes accumulate until they are cleared.
    pub fn start_recording(&mut self) {
        self.is_recording = true;
    }

    /// The workloads that have been admitted with the quota that they held.
    pub fn admitted(&self) -> &[WorkloadId] {
        &self.admitted
    }

    /// The changes, oldest first, each with all that the workload holds after it.
    pub fn iter(&self) -> impl Iterator<Item = (&HoldingChange, &[Grant])> {
        self.changes.iter().map(|it| (it, &self.grants[it.grants.clone()]))
    }

    pub fn clear(&mut self) {
        self.changes.clear();
        self.grants.clear();
        self.admitted.clear();
    }

    pub(crate) fn if_recording(&mut self) -> Option<&mut Self> {
        self.is_recording.then_some(self)
    }

    pub(crate) fn admit(&mut self, id: WorkloadId) {
        self.admitted.push(id);
    }

    pub(crate) fn hold(
        &mut self,
        id: WorkloadId,
        local_queue: Option<LocalQueueId>,
        admission: &Admission,
    ) {
        let first = self.grants.len();
        self.grants.extend_from_slice(&admission.grants);
        let (queue, kind) = (admission.queue, HoldingChangeKind::Holds);
        let grants = first..self.grants.len();
        self.changes.push(HoldingChange { id, local_queue, queue, kind, grants });
    }

    pub(crate) fn release(
        &mut self,
        id: WorkloadId,
        local_queue: Option<LocalQueueId>,
        queue: QueueId,
        was_evicted: bool,
    ) {
        let kind = HoldingChangeKind::Released { was_evicted };
        self.changes.push(HoldingChange { id, local_queue, queue, kind, grants: 0..0 });
    }
}
