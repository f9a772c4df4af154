//! Preemption under fair sharing: those with the highest share give first.

use smallvec::SmallVec;

use super::fair_pass::{FairPass, PassKind};
use super::{Goal, PreemptionReason, Search, Victim};
use crate::QuotaNodeId;

impl<'a> Search<'a> {
    pub(super) fn fair(&mut self, goal: Goal) -> Option<Vec<Victim<'a>>> {
        let mut ours: SmallVec<[_; 4]> = self.capacity.ledger.path(self.queue).collect();
        ours.reverse();
        // How far down our path a quota node is whose own quota covers what is contested.
        let covers = |depth: &usize| {
            goal.contested.iter().all(|flavor_resource| {
                let amount = goal.wanted.amount_of(*flavor_resource);
                let mut coverage =
                    self.capacity.ledger.coverage(self.queue, *flavor_resource, amount);
                coverage.nth(ours.len() - 1 - depth) == Some(true)
            })
        };
        match (1..ours.len()).rfind(covers).filter(|_| !self.policy.preempts_by_share_only) {
            Some(depth) if depth + 1 == ours.len() => self.by_share(goal, &ours, depth),
            Some(depth) => {
                self.by_share(goal, &ours, 0).or_else(|| self.by_share(goal, &ours, depth))
            }
            None => self.by_share(goal, &ours, 0),
        }
    }

    /// Finds victims by share. `ours` is the preemptor's path from the root. Queues outside its node at depth
    /// `covered_at` give up victims whatever their share.
    fn by_share(
        &mut self,
        goal: Goal,
        ours: &[QuotaNodeId],
        covered_at: usize,
    ) -> Option<Vec<Victim<'a>>> {
        let (strategies, mut taken) = (&self.policy.fair_strategies, Vec::new());
        // Every share below counts the preemptor as running.
        self.capacity.occupy(goal.wanted);
        let mut take = |kind, strategy, taken: &mut Vec<_>| {
            let earlier = taken.len();
            FairPass { search: self, goal, ours, covered_at, kind, strategy, taken, earlier }.run()
        };
        let is_enough = take(PassKind::First, strategies[0], &mut taken)
            || strategies.get(1).is_some_and(|it| take(PassKind::OneTryEach, *it, &mut taken));
        // The preemptor's own victims have lowered its share since the others were compared with
        // it.
        if !is_enough && taken.iter().any(|it| it.reason == PreemptionReason::Priority) {
            take(PassKind::Repeat, strategies[0], &mut taken);
        }
        self.capacity.vacate(goal.wanted);
        self.minimize(taken, |capacity| capacity.fits(goal.wanted, goal.request))
    }
}
