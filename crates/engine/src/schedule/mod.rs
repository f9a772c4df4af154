//! A round: cycles until a tree is at rest, worked out as if victims stopped at once.
//!
//! Only the difference between its start and its end becomes decisions. So no workload is evicted
//! and put back, or started and evicted, and nothing depends on how long victims take to stop.

mod attempt;
mod backfill;
mod bounds;
mod commit;
mod conclude;
mod cycle;
mod earliest;
mod explain;
mod min_run_time;
mod nominal_override;
mod nominate;
mod order;
mod plan;
mod reserve;
mod reserved_starts;
mod resume;
mod round;
mod skip;
mod starts_update;
mod until;

use crate::{PreemptionReason, WorkloadId};
use conclude::{Conclusion, Outcome};
use cycle::Cycles;
pub(crate) use explain::WaitExplainer;
use plan::{PendingWorkload, Verdict};
pub(crate) use round::Round;

/// A decision that the engine has already acted on. The caller carries it out in the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The workload now holds quota.
    Reserved(WorkloadId),
    /// The victim must stop. Its quota stays charged until the caller updates it.
    Evicted { victim: WorkloadId, preemptor: WorkloadId, reason: PreemptionReason },
    /// The workload was tried and has to wait. [`crate::Engine::why_pending`] says why.
    Tried(WorkloadId),
}

/// Runs a round until its tree is at rest, or until `has_time` says no.
pub(crate) fn run(
    mut round: Round,
    decisions: &mut Vec<Decision>,
    has_time: &dyn Fn() -> bool,
) -> Outcome {
    reserve::begin_round(&mut round, resume::resume_deferred);
    let mut cycles = Cycles::default();
    let mut is_cut_short = false;
    while !is_cut_short
        && (cycles.run_one(&mut round)
            || nominal_override::start_one(&mut round)
            || reserved_starts::start_one(&mut round)
            || round.spare_needless_victims()
            || cycles.retry_if_shares_changed(&mut round))
    {
        // Cycles that achieve nothing end only if one round sees them repeat.
        is_cut_short = cycles.has_progressed() && !has_time();
    }
    if is_cut_short {
        round.spare_needless_victims();
    }
    Conclusion::new(round, decisions).run(is_cut_short)
}
