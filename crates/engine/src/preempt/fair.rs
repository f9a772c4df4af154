//! Preemption under fair sharing: those with the highest share give first.

use std::cmp::Reverse;
use std::collections::VecDeque;

use smallvec::SmallVec;

use super::{Candidate, Goal, PreemptionReason, Search, Victim};
use crate::{FairStrategy, PreemptionPolicy, QuotaNodeId};

/// A queue whose holders may be evicted.
struct TargetQueue<'a> {
    /// The path from the root down to the queue.
    path: SmallVec<[QuotaNodeId; 4]>,
    /// The length of the part of the path that it shares with the preemptor.
    common: usize,
    candidates: VecDeque<Candidate<'a>>,
    /// Candidates that failed the first strategy.
    rejected: VecDeque<Candidate<'a>>,
    /// Some quota node on the preemptor's side is within its own quota, so shares do not matter.
    is_reclaimable: bool,
}

impl TargetQueue<'_> {
    fn is_own(&self) -> bool {
        self.common == self.path.len()
    }
}

impl<'a> Search<'a> {
    pub(super) fn fair(&mut self, goal: Goal) -> Option<Vec<Victim<'a>>> {
        let ours = self.path_from_root(self.queue.into());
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

    /// Finds victims by share. Queues outside the node at depth `covered_at` of the preemptor's path give up victims
    /// whatever their share.
    fn by_share(
        &mut self,
        goal: Goal,
        ours: &[QuotaNodeId],
        covered_at: usize,
    ) -> Option<Vec<Victim<'a>>> {
        let mut targets = self.targets(goal, ours, covered_at);
        let mut taken = Vec::new();
        let strategies = &self.policy.fair_strategies;

        // Every share below counts the preemptor as running.
        self.capacity.occupy(goal.wanted);
        let mut is_enough = self.take(goal, ours, &mut targets, strategies[0], &mut taken);
        if !is_enough && let Some(second) = strategies.get(1) {
            // The second strategy gets one try in each queue.
            for target in &mut targets {
                target.candidates = target.rejected.pop_front().into_iter().collect();
            }
            is_enough = self.take(goal, ours, &mut targets, *second, &mut taken);
        }
        // The preemptor's own victims have lowered its share since the others were compared with
        // it.
        if !is_enough && taken.iter().any(|it| it.reason == PreemptionReason::Priority) {
            for target in &mut targets {
                target.candidates = std::mem::take(&mut target.rejected);
                target.candidates.make_contiguous().sort_by_key(|it| it.order);
            }
            self.take(goal, ours, &mut targets, strategies[0], &mut taken);
        }
        self.capacity.vacate(goal.wanted);
        self.minimize(taken, |capacity| capacity.fits(goal.wanted, goal.request))
    }

    /// Makes one pass over the candidates, and returns whether the victims are enough.
    fn take(
        &mut self,
        goal: Goal,
        ours: &[QuotaNodeId],
        targets: &mut [TargetQueue<'a>],
        strategy: FairStrategy,
        taken: &mut Vec<Victim<'a>>,
    ) -> bool {
        while let Some(index) = self.next_target(targets) {
            let target = &mut targets[index];
            let victim = if target.is_own() {
                target.candidates.pop_front().map(|it| it.into_victim(PreemptionReason::Priority))
            } else if target.is_reclaimable {
                target
                    .candidates
                    .pop_front()
                    .map(|it| it.into_victim(PreemptionReason::Reclamation))
            } else {
                self.first_to_pass(target, ours[target.common], strategy)
            };
            if let Some(victim) = victim {
                self.capacity.vacate(victim.admission);
                taken.push(victim);
                if self.capacity.without([goal.wanted], |it| it.fits(goal.wanted, goal.request)) {
                    return true;
                }
            }
        }
        false
    }

    fn path_from_root(&self, quota_node: QuotaNodeId) -> SmallVec<[QuotaNodeId; 4]> {
        let mut path: SmallVec<_> = self.capacity.ledger.path(quota_node).collect();
        path.reverse();
        path
    }

    fn targets(&self, goal: Goal, ours: &[QuotaNodeId], covered_at: usize) -> Vec<TargetQueue<'a>> {
        let ledger = &self.capacity.ledger;
        let reclaims = self.spec().preemption.within_cohort != PreemptionPolicy::Nobody;
        let mut pending = vec![if reclaims { ours[0] } else { self.queue.into() }];
        let mut targets = Vec::new();
        while let Some(quota_node) = pending.pop() {
            // A cohort within its own quota of what is contested owes nothing, whatever its share.
            let borrows = || {
                goal.contested
                    .iter()
                    .any(|flavor_resource| ledger.borrows(quota_node, *flavor_resource))
            };
            if !ours.contains(&quota_node) && !borrows() {
                continue;
            }
            pending.extend(ledger.children(quota_node));
            let Some(queue) = ledger.as_queue(quota_node) else { continue };
            let candidates: VecDeque<_> = self.candidates(queue, goal).collect();
            if !candidates.is_empty() {
                let path = self.path_from_root(quota_node);
                let common = path.iter().zip(ours).take_while(|(a, b)| a == b).count();
                let (rejected, is_reclaimable) = (VecDeque::new(), common <= covered_at);
                targets.push(TargetQueue { path, common, candidates, rejected, is_reclaimable });
            }
        }
        targets
    }

    /// Descends from the root, at each cohort to the child with the highest share.
    fn next_target(&self, targets: &[TargetQueue]) -> Option<usize> {
        let ledger = &self.capacity.ledger;
        let is_eligible = |index: &usize| {
            let TargetQueue { path, common, candidates, .. } = &targets[*index];
            !candidates.is_empty() && path[*common..].iter().all(|it| ledger.borrows_anything(*it))
        };
        let mut pool: SmallVec<[usize; 16]> = (0..targets.len()).filter(is_eligible).collect();
        let mut depth = 1;
        while pool.len() > 1 {
            let first = pool.iter().map(|index| &targets[*index]).max_by_key(|target| {
                let is_cohort = depth + 1 < target.path.len();
                let next = target.candidates[0].order;
                let order = Reverse((next.staying, target.is_own(), next));
                (ledger.share(target.path[depth]), is_cohort, order)
            })?;
            pool.retain(|index| targets[*index].path[depth] == first.path[depth]);
            depth += 1;
        }
        pool.pop()
    }

    /// The queue's first candidate that the strategy allows. Shares are compared just below the
    /// cohort where the two paths part.
    fn first_to_pass(
        &mut self,
        target: &mut TargetQueue<'a>,
        our_side: QuotaNodeId,
        strategy: FairStrategy,
    ) -> Option<Victim<'a>> {
        let their_side = target.path[target.common];
        let (mine, before) =
            (self.capacity.ledger.share(our_side), self.capacity.ledger.share(their_side));
        while let Some(candidate) = target.candidates.pop_front() {
            let passes = match strategy {
                FairStrategy::BelowInitialShare => mine < before,
                FairStrategy::AtMostFinalShare => {
                    mine <= self
                        .capacity
                        .without([candidate.admission], |it| it.ledger.share(their_side))
                }
            };
            if passes {
                return Some(candidate.into_victim(PreemptionReason::FairSharing));
            }
            target.rejected.push_back(candidate);
        }
        None
    }
}
