//! A round: cycles until a tree is at rest, worked out as if victims stopped at once.
//!
//! Only the difference between its start and its end becomes decisions. So no workload is evicted
//! and put back, or started and evicted, and nothing depends on how long victims take to stop.

mod attempt;
mod commit;
mod conclude;
mod cycle;
mod deferred;
mod need;
mod nominal_override;
mod nominate;
mod order;
mod plan;
mod recheck;
mod round;
mod until;

use crate::{Engine, Lifetime, PreemptionReason, Second, WorkloadId};
pub(crate) use deferred::DeferredStarts;
pub(crate) use nominal_override::NominalOverrides;
pub(crate) use plan::{PendingWorkload, Verdict};
pub(crate) use recheck::Rechecks;
use round::Round;

/// A decision that the engine has already acted on. The caller carries it out in the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The workload now holds quota.
    Reserved(WorkloadId),
    /// The victim must stop. Its quota stays charged until the caller updates it.
    Evicted { victim: WorkloadId, preemptor: WorkloadId, reason: PreemptionReason },
    /// The workload was tried and has to wait. [`Engine::why_pending`] says why.
    Tried(WorkloadId),
}

impl Engine {
    /// Whether another round could decide anything.
    pub fn decision_due(&self) -> bool {
        !self.is_blocked && !self.due.is_empty()
    }

    /// Blocks or unblocks admission. Nothing is decided in any tree while it is blocked.
    pub fn set_blocked(&mut self, is_blocked: bool) {
        self.is_blocked = is_blocked;
    }

    /// Runs a round in each tree that needs one. Time must not run backwards.
    pub fn decide(&mut self, now: Second, decisions: &mut Vec<Decision>) {
        self.decide_while(now, decisions, &|| true);
    }

    /// Runs rounds for a caller that has other work. A round that outlasts `has_time` is concluded
    /// as it stands, and the next goes on from there.
    pub fn decide_while(
        &mut self,
        now: Second,
        decisions: &mut Vec<Decision>,
        has_time: &dyn Fn() -> bool,
    ) {
        self.now = now;
        for index in 0..self.due.len() {
            let root = self.due[index];
            if !self.is_blocked {
                let round = Round::new(root);
                self.trees[root.index()].is_due = self.run(round, decisions, has_time);
            }
        }
        // A tree for which a later one has requested a round is listed twice.
        let mut listed = foldhash::HashSet::default();
        self.due.retain(|root| self.trees[root.index()].is_due && listed.insert(*root));
    }

    /// Runs one round, and returns whether the tree needs another.
    fn run(
        &mut self,
        mut round: Round,
        decisions: &mut Vec<Decision>,
        has_time: &dyn Fn() -> bool,
    ) -> bool {
        let root = round.root;
        let reserved = self.capacity.release_all(Lifetime::UntilNextRound(root));
        self.resume_deferred(&mut round);
        let mut is_cut_short = false;
        while !is_cut_short
            && (self.cycle(&mut round)
                || self.start_within_nominal(&mut round)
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
        self.reserve_deferred(root, reserved);
        is_due
    }
}
