//! Clearing nodes for quota that a grant has moved.
//!
//! A grant frees quota wherever its victims happened to run, which may leave no node or rack with room for a large job.
//! The source's holders then give up their nodes, and can start again in the room that is left over.

use super::{Candidate, Goal, PreemptionReason, Search, Victim};
use crate::capacity::Capacity;
use crate::{Amount, GrantedQuota, PreemptionPolicy, QueueId};

impl<'a> Search<'a> {
    /// Victims for a workload that has its quota from a grant, and lacks only nodes. Borrowers go before the sources.
    pub(super) fn for_granted_quota(&mut self, goal: Goal) -> Option<Vec<Victim<'a>>> {
        goal.request.filter(|_| !self.spec().granted.is_empty())?;
        let grants = self.grants_needed_by(goal);
        let until = grants.iter().map(|it| it.until).min()?;
        if !self.capacity.within_nominal(goal.wanted) {
            return None;
        }
        let (ledger, queues) = (&self.capacity.ledger, self.queues);
        let tree = ledger.subtree(ledger.root(self.queue)?).into_iter();
        let others = tree.filter_map(|it| ledger.as_queue(it)).filter(|it| *it != self.queue);
        // Two recipients would take turns on the same nodes.
        let is_source = |queue: QueueId| {
            queues[queue.index()].spec.granted.is_empty()
                && grants.iter().any(|it| it.from == queue.into())
        };
        let givers = others.filter(|it| is_source(*it) || self.borrows((*it).into(), goal));
        let mut candidates: Vec<_> =
            givers.flat_map(|it| self.allowed_by(PreemptionPolicy::Anybody, it, goal)).collect();
        // A preemptor must not wait for a minimum run time that outlasts its grant.
        candidates.retain(|it| {
            let (id, policies) = (it.order.id(), &queues[it.admission.queue.index()].spec.policies);
            self.time
                .and_then(|(_, all)| all.end_of(id, &self.workloads[id], policies))
                .is_none_or(|end| end < until)
        });
        candidates.sort_by_cached_key(|Candidate { order, admission }| {
            let holder = &self.workloads[order.id()];
            let by_loss = self
                .time
                .filter(|_| queues[admission.queue.index()].spec.policies.prefers_least_loss);
            let is_owner = !self.borrows(admission.queue.into(), goal);
            (
                order.staying,
                is_owner,
                !holder.run_time().is_evictable,
                by_loss.map_or(*order, |(now, _)| order.by_loss(holder, now)),
            )
        });

        let is_enough = |capacity: &mut Capacity| capacity.fits(goal.wanted, goal.request);
        let mut taken = Vec::new();
        for candidate in candidates {
            let queue = candidate.admission.queue;
            if !is_source(queue) && !self.borrows(queue.into(), goal) {
                continue;
            }
            self.capacity.vacate(candidate.admission);
            taken.push(candidate.into_victim(PreemptionReason::QuotaGrant));
            if is_enough(self.capacity) {
                break;
            }
        }
        self.minimize(taken, is_enough)
    }

    /// The grants without which the workload would not be within its queue's nominal quota.
    fn grants_needed_by(&self, goal: Goal) -> Vec<GrantedQuota> {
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
        all.iter().filter(is_needed).copied().collect()
    }
}
