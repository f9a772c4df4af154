//! The queues that yield, listed so that a cluster without any pays nothing for them.

use std::collections::BTreeSet;

use super::Queue;
use crate::QueueId;
use crate::ledger::Ledger;

#[derive(Clone, Default)]
pub(crate) struct YieldingQueues(BTreeSet<QueueId>);

impl YieldingQueues {
    pub fn set(&mut self, queue: QueueId, yields: bool) {
        if yields {
            self.0.insert(queue);
        } else {
            self.0.remove(&queue);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The queues that have holders and yield to this one, which are those of its tree unless it yields too.
    #[inline]
    pub fn to(
        &self,
        queue: QueueId,
        queues: &[Queue],
        ledger: &Ledger,
    ) -> impl Iterator<Item = QueueId> {
        self.0.iter().copied().filter(move |it| {
            !queues[queue.index()].spec.yields()
                && !queues[it.index()].holders.is_empty()
                && ledger.root(*it) == ledger.root(queue)
        })
    }
}
