//! Taking room from the queues that yield, which needs no preemption policy.
//!
//! A workload that yields evicts nobody, so these evictions close no loop. If it starts in room that a later head
//! wants, the same round evicts it again, and neither becomes a decision. So it goes behind the whole of every other queue.

use super::{Candidate, Candidates, Goal, PreemptionReason, Search, Victim};
use crate::PreemptionPolicy;
use crate::capacity::Capacity;

impl<'a> Search<'a> {
    /// Whether a queue of the preemptor's tree yields to it, and has holders.
    #[inline]
    pub fn has_yielding_holders(&self) -> bool {
        self.yielding.to(self.queue, self.queues, &self.capacity.ledger).next().is_some()
    }

    /// Victims among the holders that yield. If those are not enough, `by_policy` finds the rest.
    pub(super) fn yielding_first(
        &mut self,
        goal: Goal,
        by_policy: impl FnOnce(&mut Self) -> Option<Vec<Victim<'a>>>,
    ) -> Option<Vec<Victim<'a>>> {
        let is_enough = |capacity: &mut Capacity| capacity.fits(goal.wanted, goal.request);
        let mut taken = Vec::new();
        for candidate in self.yielding_candidates(goal) {
            self.capacity.vacate(candidate.admission);
            taken.push(candidate.into_victim(PreemptionReason::OverBudget));
            if is_enough(self.capacity) {
                return self.minimize(taken, is_enough);
            }
        }
        let others = by_policy(self);
        taken.iter().for_each(|it| self.capacity.occupy(it.admission));
        let others = others?;

        // The others were chosen with all of `taken` gone, so none of them can be spared.
        others.iter().chain(&taken).for_each(|it| self.capacity.vacate(it.admission));
        for index in (0..taken.len()).rev() {
            self.capacity.occupy(taken[index].admission);
            if is_enough(self.capacity) {
                taken.remove(index);
            } else {
                self.capacity.vacate(taken[index].admission);
            }
        }
        taken.extend(others);
        taken.iter().for_each(|it| self.capacity.occupy(it.admission));
        Some(taken)
    }

    fn yielding_candidates(&self, goal: Goal) -> Vec<Candidate<'a>> {
        let queues = self.yielding.to(self.queue, self.queues, &self.capacity.ledger);
        let of_queue = |queue| Candidates {
            takes_yielding: true,
            ..self.allowed_by(PreemptionPolicy::Anybody, queue, goal)
        };
        let mut all: Vec<_> = queues.flat_map(of_queue).collect();
        all.sort_by_cached_key(|Candidate { order, admission }| {
            let policies = &self.queues[admission.queue.index()].spec.policies;
            let by_loss = self.time.filter(|_| policies.prefers_least_loss);
            by_loss.map_or(*order, |(now, _)| order.by_loss(&self.workloads[order.id()], now))
        });
        all
    }
}
