//! The pending workloads that have no reserved start, by when each is due one.

use std::collections::{BTreeMap, BTreeSet};

use crate::{QueueId, Second, WorkloadId};

/// The time at which a workload has waited for its queue's `reserve-after`, and the workload.
pub(crate) type Due = (Second, WorkloadId);

#[derive(Clone, Default)]
pub(crate) struct Overdue {
    not_yet: BTreeMap<Due, QueueId>,
    /// The workloads that have waited long enough. No set is empty.
    by_queue: BTreeMap<QueueId, BTreeSet<Due>>,
    /// The workloads for which no start could be found, by when to look again. Some may no longer be pending.
    passed_over: BTreeSet<(Second, WorkloadId)>,
}

impl Overdue {
    pub fn insert(&mut self, queue: QueueId, due: Due) {
        self.not_yet.insert(due, queue);
    }

    pub fn remove(&mut self, queue: QueueId, due: Due) {
        if self.not_yet.remove(&due).is_none()
            && let Some(all) = self.by_queue.get_mut(&queue)
        {
            all.remove(&due);
            if all.is_empty() {
                self.by_queue.remove(&queue);
            }
        }
    }

    pub fn next_time(&self) -> Option<Second> {
        self.not_yet.first_key_value().map(|((at, _), _)| *at)
    }

    pub fn advance(&mut self, now: Second) {
        while let Some(first) = self.not_yet.first_entry().filter(|it| it.key().0 <= now) {
            let (due, queue) = first.remove_entry();
            self.by_queue.entry(queue).or_default().insert(due);
        }
    }

    pub fn by_queue(&self) -> impl Iterator<Item = (QueueId, &BTreeSet<Due>)> {
        self.by_queue.iter().map(|(queue, all)| (*queue, all))
    }

    /// Leaves a workload out until a later round. It sets no timer, or a workload that never fits would wake its tree for ever.
    pub fn pass_over(&mut self, id: WorkloadId, until: Second) {
        self.passed_over.insert((until, id));
    }

    pub fn pop_passed_over(&mut self, now: Second) -> Option<WorkloadId> {
        self.passed_over.first().filter(|(until, _)| *until <= now)?;
        self.passed_over.pop_first().map(|(_, id)| id)
    }
}
