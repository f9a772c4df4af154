//! Clearing nodes for quota that a grant has moved.
//!
//! A grant frees quota wherever its victims happened to run, which may leave no node or rack with room for a large job.
//! The source's holders then give up their nodes, and can start again in the room that is left over.

use super::{Goal, PreemptionReason, Search, Victim};
use crate::capacity::Capacity;
use crate::{Amount, GrantedQuota, PreemptionPolicy, QueueId, QuotaNodeId};

impl<'a> Search<'a> {
    /// Victims for a workload that has its quota from a grant, and lacks only nodes.
    pub(super) fn for_granted_quota(&mut self, goal: Goal) -> Option<Vec<Victim<'a>>> {
        goal.request.filter(|_| !self.spec().granted.is_empty())?;
        let sources = self.sources_needed_by(goal);
        if sources.is_empty() || !self.capacity.within_nominal(goal.wanted) {
            return None;
        }
        let ledger = &self.capacity.ledger;
        let gives = |queue: &QueueId| {
            // Two recipients would take turns on the same nodes.
            let is_source = self.queues[queue.index()].spec.granted.is_empty()
                && ledger.path(*queue).any(|it| sources.contains(&it));
            *queue != self.queue && (is_source || self.borrows((*queue).into(), goal))
        };
        let queues = ledger
            .subtree(ledger.root(self.queue)?)
            .into_iter()
            .filter_map(|it| ledger.as_queue(it));
        let candidates = queues
            .filter(gives)
            .flat_map(|it| self.allowed_by(PreemptionPolicy::Anybody, it, goal));
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_unstable_by_key(|it| {
            (it.order.staying, !self.workloads[it.order.id()].run_time().is_evictable, it.order)
        });

        let is_enough = |capacity: &mut Capacity| capacity.fits(goal.wanted, goal.request);
        let mut taken = Vec::new();
        for candidate in candidates {
            self.capacity.vacate(candidate.admission);
            taken.push(candidate.into_victim(PreemptionReason::QuotaGrant));
            if is_enough(self.capacity) {
                break;
            }
        }
        self.minimize(taken, is_enough)
    }

    /// The sources of the grants without which the workload would not be within its queue's nominal quota.
    fn sources_needed_by(&self, goal: Goal) -> Vec<QuotaNodeId> {
        let all = &self.spec().granted;
        let is_needed = |grant: &&GrantedQuota| {
            let same = all.iter().filter(|it| it.flavor_resource == grant.flavor_resource);
            let granted: Amount = same.map(|it| it.amount).sum();
            let wanted = goal.wanted.amount_of(grant.flavor_resource);
            wanted.is_positive()
                && !self.capacity.ledger.within_nominal(
                    self.queue,
                    grant.flavor_resource,
                    wanted + granted,
                )
        };
        all.iter().filter(is_needed).map(|it| it.from).collect()
    }
}
