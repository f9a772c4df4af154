//! Noticing that jobs will evict each other for ever.
//!
//! A job that never gets nodes times out, comes back and evicts one that ran meanwhile. If that one needs longer than it
//! is left, it never finishes, and yet its end is always to come. One that reaches a checkpoint in that time
//! does finish.

use quotum_ledger::Millis;

use crate::measurements::RunCounts;

/// How many runs may be lost for each unfinished job while none finishes. Backoff reaches its cap long before that.
const LOST_RUNS_PER_JOB: u64 = 50;

#[derive(Clone, Default)]
pub(super) struct EvictionLoop {
    /// The counts when a job last finished or kept a checkpoint, or the input last changed anything.
    since: RunCounts,
    allowed_losses: u64,
    /// When all that ran would have ended, as of the moment at which the losses became too many.
    last_end: Option<Millis>,
}

impl EvictionLoop {
    /// Starts to count afresh, after a change that may end a loop.
    pub fn restart(&mut self, counts: RunCounts) {
        *self = Self { since: counts, allowed_losses: LOST_RUNS_PER_JOB, last_end: None };
    }

    /// Takes in the counts after an instant. The two questions take a scan, so they are asked only when it matters.
    pub fn follow(
        &mut self,
        counts: RunCounts,

        unfinished_jobs: impl FnOnce() -> usize,
        last_end: impl FnOnce() -> Millis,
    ) {
        if counts.advanced != self.since.advanced {
            self.restart(counts);
        }
        let losses = counts.lost - self.since.lost;
        if self.last_end.is_none() && losses > self.allowed_losses {
            self.allowed_losses = LOST_RUNS_PER_JOB * unfinished_jobs() as u64;
            self.last_end = (losses > self.allowed_losses).then(last_end);
        }
    }

    /// Whether runs have been lost again and again, and even those that then seemed safe have not finished.
    pub fn is_certain(&self, now: Millis) -> bool {
        self.last_end.is_some_and(|at| now > at)
    }
}
