//! A round: cycles until a tree is at rest, worked out as if victims stopped at once.
//!
//! Only the difference between its start and its end becomes decisions. So no workload is evicted
//! and put back, or started and evicted, and nothing depends on how long victims take to stop.

mod attempt;
mod claims;
mod commit;
mod cycle;
mod need;
mod nominate;
mod order;
mod owners;
mod round;
mod second_look;

use crate::{AccountId, Engine, Ground, Second, WorkloadId};
pub(crate) use claims::Claims;
pub(crate) use nominate::{Applicant, Verdict};
pub(crate) use owners::Owners;
use round::Round;
pub(crate) use second_look::SecondLooks;

/// The engine has already acted on each of these. The caller makes it so in the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It now holds quota.
    Reserved(WorkloadId),
    /// It must stop. Its quota stays charged until the caller updates it.
    Evicted { victim: WorkloadId, preemptor: WorkloadId, ground: Ground },
    /// It was tried and has to wait. [`Engine::why_waiting`] says why.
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
        for index in 0..self.due.len() {
            let root = self.due[index];
            if !self.is_blocked {
                self.trees[root.index()].is_due = self.run_round(root, now, decisions);
            }
        }
        // A tree that a later one has stirred is listed twice.
        let mut listed = foldhash::HashSet::default();
        self.due.retain(|root| self.trees[root.index()].is_due && listed.insert(*root));
    }

    /// Returns whether the tree needs another round.
    fn run_round(&mut self, root: AccountId, now: Second, decisions: &mut Vec<Decision>) -> bool {
        let mut round = Round::new(root, now);
        let claimed = self.release_claimed(root);
        self.resume_claims(&mut round);
        while self.cycle(&mut round)
            || self.start_owners(&mut round)
            || round.spare_needless_victims(self)
            || round.retry_if_shares_changed(self)
        {}
        let is_due = self.conclude(round, decisions);
        self.hold_claimed(root, &claimed);
        is_due
    }
}
