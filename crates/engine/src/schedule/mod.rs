//! A round: cycles until a tree is at rest, worked out as if victims stopped at once.
//!
//! Only the difference between its start and its end becomes decisions. So no workload is evicted
//! and put back, or started and evicted, and nothing depends on how long victims take to stop.

mod attempt;
mod claims;
mod commit;
mod conclude;
mod cycle;
mod need;
mod nominate;
mod order;
mod owners;
mod round;
mod second_look;

use crate::{Engine, PreemptionReason, Second, WorkloadId};
pub(crate) use claims::Claims;
pub(crate) use nominate::{Applicant, Verdict};
pub(crate) use owners::Owners;
use round::Round;
pub(crate) use second_look::{NodeHolds, SecondLooks};

/// The engine has already acted on each of these. The caller makes it so in the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It now holds quota.
    Reserved(WorkloadId),
    /// It must stop. Its quota stays charged until the caller updates it.
    Evicted { victim: WorkloadId, preemptor: WorkloadId, reason: PreemptionReason },
    /// It was tried and has to wait. [`Engine::why_pending`] says why.
    Tried(WorkloadId),
}

impl Engine {
    /// Whether another round could decide anything.
    pub fn decision_due(&self) -> bool {
        !self.is_blocked && !self.due.is_empty()
    }

    /// Nothing is decided anywhere while this is set.
    pub fn set_blocked(&mut self, is_blocked: bool) {
        self.is_blocked = is_blocked;
    }

    /// Runs a round in each tree that needs one. Time must not run backwards.
    pub fn decide(&mut self, now: Second, decisions: &mut Vec<Decision>) {
        self.decide_while(now, decisions, &|| true);
    }

    /// For a caller that has other work: a round that outlasts `has_time` is concluded as it
    /// stands, and the next goes on from there.
    pub fn decide_while(
        &mut self,
        now: Second,
        decisions: &mut Vec<Decision>,
        has_time: &dyn Fn() -> bool,
    ) {
        for index in 0..self.due.len() {
            let root = self.due[index];
            if !self.is_blocked {
                let round = Round::new(root, now);
                self.trees[root.index()].is_due = self.run(round, decisions, has_time);
            }
        }
        // A tree that a later one has stirred is listed twice.
        let mut listed = foldhash::HashSet::default();
        self.due.retain(|root| self.trees[root.index()].is_due && listed.insert(*root));
    }

    /// Returns whether the tree needs another round.
    fn run(
        &mut self,
        mut round: Round,
        decisions: &mut Vec<Decision>,
        has_time: &dyn Fn() -> bool,
    ) -> bool {
        let root = round.root;
        let claimed = self.release_claimed(root);
        self.resume_claims(&mut round);
        let mut is_cut_short = false;
        while !is_cut_short
            && (self.cycle(&mut round)
                || self.start_owners(&mut round)
                || round.spare_needless_victims(self)
                || round.retry_if_shares_changed(self))
        {
            // Cycles that achieve nothing end only if one round sees them repeat.
            is_cut_short = round.cycles.has_progressed && !has_time();
        }
        if is_cut_short {
            round.spare_needless_victims(self);
        }
        let is_due = self.conclude(round, decisions) || is_cut_short;
        self.hold_claimed(root, &claimed);
        is_due
    }
}
