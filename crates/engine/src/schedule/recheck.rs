//! Retrying inadmissible workloads whose reason to wait has lapsed although no room was freed.
//!
//! Kueue leaves them until something finishes. They are checked last, when their tree is at rest,
//! and retried only if they can start, which changes none of its other decisions.

use std::collections::{BTreeMap, BTreeSet};

use super::{PendingWorkload, Verdict};
use crate::pending_queue::QueueKey;
use crate::{Engine, QueueId, QuotaNodeId, Second, Shape};

/// How long nodes stay empty for a stuck head. Kueue leaves them until something finishes.
const NODE_HOLD_SECONDS: i64 = 60;

/// Why a workload may have become inadmissible too soon.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RetryCause {
    /// Its last attempt began after a flavor that it had lost, and that may have room now.
    SkippedFlavors,
    /// It may not evict those in its way. That can change when they borrow or use up its quota,
    /// and when a ban ends.
    NoVictims,
    /// The nodes that it chose were held for a head that could not start.
    HeldNodes,
}

/// When each tree's held nodes are offered again.
#[derive(Clone, Default)]
pub(crate) struct NodeHolds(BTreeSet<(Second, QuotaNodeId)>);

impl NodeHolds {
    pub fn begin(&mut self, root: QuotaNodeId, now: Second) {
        self.0.insert((Second(now.0.saturating_add(NODE_HOLD_SECONDS)), root));
    }
}

/// The workloads to recheck. Each stands for its class, so it is kept even if it is edited.
#[derive(Clone, Default)]
pub(crate) struct Rechecks {
    inadmissible: BTreeMap<QueueKey, (QueueId, Shape, RetryCause)>,
    is_due: bool,
}

impl Rechecks {
    /// Adds a workload, and returns whether it is new. Only a new one makes a check due, or a head
    /// that always loses a race would never rest.
    pub fn mark(
        &mut self,
        key: QueueKey,
        queue: QueueId,
        shape: &Shape,
        cause: RetryCause,
    ) -> bool {
        let is_new = self.inadmissible.insert(key, (queue, shape.clone(), cause)).is_none();
        self.is_due |= is_new && cause == RetryCause::SkippedFlavors;
        is_new
    }

    pub fn note_start(&mut self, key: QueueKey) {
        self.inadmissible.remove(&key);
        self.is_due = true;
    }

    pub fn note_end_of_bans(&mut self) {
        self.is_due = true;
    }
}

impl Engine {
    /// When time alone makes a round due.
    pub fn wake_at(&self) -> Option<Second> {
        self.node_holds.0.first().map(|(at, _)| *at)
    }

    pub fn advance(&mut self, now: Second) {
        while self.wake_at().is_some_and(|at| at <= now)
            && let Some((_, root)) = self.node_holds.0.pop_first()
        {
            self.trees[root.index()].rechecks.is_due = true;
            self.request_round(root);
        }
    }

    /// Retries the workloads that can start now, and returns whether there was any.
    pub(super) fn recheck(&mut self, root: QuotaNodeId) -> bool {
        let rechecks = &mut self.trees[root.index()].rechecks;
        if !std::mem::take(&mut rechecks.is_due) {
            return false;
        }
        let inadmissible = std::mem::take(&mut rechecks.inadmissible);
        let mut any = false;
        for (&key, &(queue, ref shape, cause)) in &inadmissible {
            let (assignment, verdict) =
                self.planner(root).plan(PendingWorkload::new(queue, key, shape));
            // A workload that merely lost a race does not evict in order to borrow.
            let may_evict = cause == RetryCause::NoVictims
                || self.capacity.within_nominal(&assignment.admission);
            if verdict == Verdict::Fits || (verdict.can_start() && may_evict) {
                self.queues[queue.index()].pending.of(shape).retry_class(key, shape);
                any = true;
            }
        }
        self.trees[root.index()].rechecks.inadmissible = inadmissible;
        any
    }
}
