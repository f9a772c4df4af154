//! Who may take room from a workload that has waited for its queue's `reserve-after`, before it starts or after.
//!
//! An owner may, and so may a higher priority that could preempt it. Keeping room from the second would only start a
//! workload in order to evict it.

use crate::ledger::Ledger;
use crate::pending_queue::QueueKey;
use crate::{Admission, Policy, PreemptionPolicy, QueueId, QueueSpec, QuotaNodeId};

#[derive(Clone, Copy)]
pub(crate) struct Rights {
    queue: QueueId,
    /// The lowest quota node below the root whose own quota covers the request.
    owner: Option<QuotaNodeId>,
    /// The highest priorities that the workload may preempt for priority, in its own queue and in others.
    outranks: [i64; 2],
}

impl Rights {
    pub fn of(
        key: QueueKey,
        wanted: &Admission,
        spec: &QueueSpec,
        policy: &Policy,
        ledger: &Ledger,
    ) -> Self {
        let (queue, preemption) = (wanted.queue, spec.preemption);
        let covered_at = ledger.covered_at(wanted);
        let if_allowed =
            |policy, most| if policy == PreemptionPolicy::Nobody { i64::MIN } else { most };
        let while_borrowing = match policy.is_fair() {
            true => i64::MIN,
            false => preemption.max_priority_while_borrowing(key),
        };
        Self {
            queue,
            owner: covered_at.and_then(|step| ledger.path(queue).nth(step)),
            outranks: [
                if_allowed(preemption.within_queue, i64::from(key.priority.0) - 1),
                if_allowed(preemption.within_cohort, while_borrowing),
            ],
        }
    }

    pub fn passes_nobody(&self) -> bool {
        self.owner.is_none() && self.outranks == [i64::MIN; 2]
    }

    /// The highest priority in a queue that has to give way.
    pub fn max_priority_in(&self, queue: QueueId, ledger: &Ledger) -> i64 {
        match self.owner {
            Some(owner) if ledger.path(queue).all(|it| it != owner) => i64::MAX,
            _ => self.outranks[usize::from(queue != self.queue)],
        }
    }
}
