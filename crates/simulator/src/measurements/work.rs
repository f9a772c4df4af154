//! How long a run lasts under a time limit, and what it keeps if it is stopped early.

use quotum_ledger::Millis;

/// What decides the length of a job's runs. Rows and objects both go by it, so that they fare alike.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    /// The run time that the job needs in all. Absent if it runs until it is stopped.
    pub total: Option<Millis>,
    /// The run time that earlier runs have kept.
    pub kept: Millis,
    /// The longest that one run may last.
    pub limit: Option<Millis>,
    pub checkpoint_every: Option<Millis>,
}

impl Work {
    fn left(self) -> Option<Millis> {
        Some((self.total? - self.kept).max(Millis::ZERO))
    }

    /// Whether the next run ends at the limit, with work left.
    pub fn times_out(self) -> bool {
        self.limit.is_some_and(|limit| self.left().is_none_or(|left| limit < left))
    }

    /// How long the next run lasts if nothing stops it. Absent if it has no end.
    pub fn run_length(self) -> Option<Millis> {
        if self.times_out() { self.limit } else { self.left() }
    }

    /// The run time up to the last checkpoint of a run that has lasted this long.
    pub fn saved_after(self, length: Millis) -> Millis {
        let Some(Millis(every @ 1..)) = self.checkpoint_every else { return Millis::ZERO };
        let Millis(done) = length.clamp(Millis::ZERO, self.left().unwrap_or(Millis::MAX));
        Millis(done - done % every)
    }
}
