//! Retrying inadmissible workloads whose reason to wait has lapsed although no room was freed.
//!
//! Kueue leaves them until something finishes. They are checked last, when their tree is at rest,
//! and retried only if they can start, which changes none of its other decisions.

use std::collections::BTreeMap;

use super::{PendingWorkload, Verdict};
use crate::pending_queue::QueueKey;
use crate::{Engine, QueueId, QuotaNodeId, Shape};

/// An inadmissible workload to recheck.
#[derive(Clone)]
pub(super) struct Recheck {
    pub queue: QueueId,
    pub shape: Shape,
    /// The workload is retried even if it would evict in order to borrow. One that merely lost a
    /// race is not.
    pub may_evict_to_borrow: bool,
}

/// The workloads to recheck. Each stands for its class, so it is kept even if it is edited.
#[derive(Clone, Default)]
pub(crate) struct Rechecks {
    inadmissible: BTreeMap<QueueKey, Recheck>,
    is_due: bool,
}

impl Rechecks {
    /// Adds or replaces a workload's entry, and returns whether it is new.
    pub(super) fn insert(&mut self, key: QueueKey, recheck: Recheck) -> bool {
        self.inadmissible.insert(key, recheck).is_none()
    }

    pub fn note_start(&mut self, key: QueueKey) {
        self.inadmissible.remove(&key);
        self.is_due = true;
    }

    /// Has the workloads rechecked when the tree next comes to rest.
    pub fn make_due(&mut self) {
        self.is_due = true;
    }
}

impl Engine {
    /// Retries the workloads that can start now, and returns whether there was any.
    pub(super) fn recheck(&mut self, root: QuotaNodeId) -> bool {
        let rechecks = &mut self.trees[root.index()].rechecks;
        if !std::mem::take(&mut rechecks.is_due) {
            return false;
        }
        let inadmissible = std::mem::take(&mut rechecks.inadmissible);
        let mut any = false;
        for (&key, &Recheck { queue, ref shape, may_evict_to_borrow }) in &inadmissible {
            let (assignment, verdict) =
                self.planner(root).plan(PendingWorkload::new(queue, key, shape));
            let may_evict =
                may_evict_to_borrow || self.capacity.within_nominal(&assignment.admission);
            if verdict == Verdict::Fits || (verdict.can_start() && may_evict) {
                self.queues[queue.index()].pending.of(shape).retry_class(key, shape);
                any = true;
            }
        }
        self.trees[root.index()].rechecks.inadmissible = inadmissible;
        any
    }
}
