//! Preemption under fair sharing: those with the highest share give first.

use std::cmp::Reverse;
use std::collections::VecDeque;

use smallvec::SmallVec;

use super::{Candidate, Goal, PreemptionReason, Search, Victim};
use crate::{FairStrategy, PreemptionPolicy, QuotaNodeId};

/// A queue that may give.
struct Donor<'a> {
    /// From the root down to the queue.
    path: SmallVec<[QuotaNodeId; 4]>,
    /// How much of the path it has in common with the preemptor.
    common: usize,
    candidates: VecDeque<Candidate<'a>>,
    /// Candidates that failed the first strategy.
    set_aside: VecDeque<Candidate<'a>>,
    /// Some account on the preemptor's side is within its own quota, so shares do not matter.
    is_debtor: bool,
}

impl Donor<'_> {
    fn is_own(&self) -> bool {
        self.common == self.path.len()
    }
}

impl<'a> Search<'a> {
    pub(super) fn fair(&mut self, goal: Goal) -> Option<Vec<Victim<'a>>> {
        let ours = self.path_from_root(self.queue.into());
        // How far down our path an account is whose own quota covers what is contested.
        let covers = |depth: &usize| {
            goal.contested.iter().all(|pair| {
                let amount = goal.wanted.amount_of(*pair);
                let mut coverage = self.room.ledger.coverage(self.queue, *pair, amount);
                coverage.nth(ours.len() - 1 - depth) == Some(true)
            })
        };
        match (1..ours.len()).rfind(covers) {
            Some(depth) if depth + 1 == ours.len() => self.by_share(goal, &ours, depth),
            Some(depth) => {
                self.by_share(goal, &ours, 0).or_else(|| self.by_share(goal, &ours, depth))
            }
            None => self.by_share(goal, &ours, 0),
        }
    }

    /// Queues outside the account at depth `owner` of our path give whatever their share.
    fn by_share(
        &mut self,
        goal: Goal,
        ours: &[QuotaNodeId],
        owner: usize,
    ) -> Option<Vec<Victim<'a>>> {
        let mut donors = self.donors(goal, ours, owner);
        let mut taken = Vec::new();
        let strategies = &self.policy.fair_strategies;

        // Every share below counts the preemptor as running.
        self.room.occupy(goal.wanted);
        let mut is_enough = self.take(goal, ours, &mut donors, strategies[0], &mut taken);
        if let Some(second) = strategies.get(1).filter(|_| !is_enough) {
            // The second strategy gets one try in each queue.
            for donor in &mut donors {
                donor.candidates = donor.set_aside.pop_front().into_iter().collect();
            }
            is_enough = self.take(goal, ours, &mut donors, *second, &mut taken);
        }
        // The preemptor's own victims have lowered its share since the others were compared with it.
        if !is_enough && taken.iter().any(|it| it.reason == PreemptionReason::Priority) {
            for donor in &mut donors {
                donor.candidates = std::mem::take(&mut donor.set_aside);
                donor.candidates.make_contiguous().sort_by_key(|it| it.exposure);
            }
            self.take(goal, ours, &mut donors, strategies[0], &mut taken);
        }
        self.room.vacate(goal.wanted);
        self.conclude(taken, |room| room.fits(goal.wanted, goal.gang))
    }

    /// One pass over the candidates. Returns whether the victims are enough.
    fn take(
        &mut self,
        goal: Goal,
        ours: &[QuotaNodeId],
        donors: &mut [Donor<'a>],
        strategy: FairStrategy,
        taken: &mut Vec<Victim<'a>>,
    ) -> bool {
        while let Some(index) = self.next_donor(donors) {
            let donor = &mut donors[index];
            let victim = if donor.is_own() {
                donor.candidates.pop_front().map(|it| it.on(PreemptionReason::Priority))
            } else if donor.is_debtor {
                donor.candidates.pop_front().map(|it| it.on(PreemptionReason::Reclamation))
            } else {
                self.first_to_pass(donor, ours[donor.common], strategy)
            };
            if let Some(victim) = victim {
                self.room.vacate(victim.admission);
                taken.push(victim);
                if self.room.without([goal.wanted], |it| it.fits(goal.wanted, goal.gang)) {
                    return true;
                }
            }
        }
        false
    }

    fn path_from_root(&self, account: QuotaNodeId) -> SmallVec<[QuotaNodeId; 4]> {
        let mut path: SmallVec<_> = self.room.ledger.path(account).collect();
        path.reverse();
        path
    }

    fn donors(&self, goal: Goal, ours: &[QuotaNodeId], owner: usize) -> Vec<Donor<'a>> {
        let ledger = &self.room.ledger;
        let reclaims = self.spec().preemption.within_cohort != PreemptionPolicy::Nobody;
        let mut pending = vec![if reclaims { ours[0] } else { self.queue.into() }];
        let mut donors = Vec::new();
        while let Some(account) = pending.pop() {
            // A cohort within its own quota of what is contested owes nothing, whatever its share.
            let borrows = || goal.contested.iter().any(|pair| ledger.borrows(account, *pair));
            if !ours.contains(&account) && !borrows() {
                continue;
            }
            pending.extend(ledger.children(account));
            let Some(queue) = ledger.as_queue(account) else { continue };
            let candidates: VecDeque<_> = self.candidates(queue, goal).collect();
            if !candidates.is_empty() {
                let path = self.path_from_root(account);
                let common = path.iter().zip(ours).take_while(|(a, b)| a == b).count();
                let (set_aside, is_debtor) = (VecDeque::new(), common <= owner);
                donors.push(Donor { path, common, candidates, set_aside, is_debtor });
            }
        }
        donors
    }

    /// Descends from the root, at each cohort to the child with the highest share.
    fn next_donor(&self, donors: &[Donor]) -> Option<usize> {
        let ledger = &self.room.ledger;
        let in_play = |index: &usize| {
            let Donor { path, common, candidates, .. } = &donors[*index];
            !candidates.is_empty() && path[*common..].iter().all(|it| ledger.borrows_anything(*it))
        };
        let mut pool: SmallVec<[usize; 16]> = (0..donors.len()).filter(in_play).collect();
        let mut depth = 1;
        while pool.len() > 1 {
            let first = pool.iter().map(|index| &donors[*index]).max_by_key(|donor| {
                let is_cohort = depth + 1 < donor.path.len();
                let next = donor.candidates[0].exposure;
                let exposure = Reverse((next.staying, donor.is_own(), next));
                (ledger.share(donor.path[depth]), is_cohort, exposure)
            })?;
            pool.retain(|index| donors[*index].path[depth] == first.path[depth]);
            depth += 1;
        }
        pool.pop()
    }

    /// Shares are compared just below the cohort where the two paths part.
    fn first_to_pass(
        &mut self,
        donor: &mut Donor<'a>,
        our_side: QuotaNodeId,
        strategy: FairStrategy,
    ) -> Option<Victim<'a>> {
        let their_side = donor.path[donor.common];
        let (mine, before) = (self.room.ledger.share(our_side), self.room.ledger.share(their_side));
        while let Some(candidate) = donor.candidates.pop_front() {
            let passes = match strategy {
                FairStrategy::BelowInitialShare => mine < before,
                FairStrategy::AtMostFinalShare => {
                    mine <= self
                        .room
                        .without([candidate.admission], |it| it.ledger.share(their_side))
                }
            };
            if passes {
                return Some(candidate.on(PreemptionReason::FairSharing));
            }
            donor.set_aside.push_back(candidate);
        }
        None
    }
}
