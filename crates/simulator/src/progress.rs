//! How far the simulations of a thread have come, for another thread to show.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many steps pass between two counts of what is done, since a count visits every job.
const STEPS_PER_COUNT: u64 = 256;

thread_local! {
    static WATCHED: OnceCell<Arc<Progress>> = const { OnceCell::new() };
}

/// The progress of whichever cluster a thread is stepping. One question can take several runs.
#[derive(Default)]
pub struct Progress {
    steps: AtomicU64,
    earlier_runs: AtomicU64,
    percent: AtomicU64,
}

impl Progress {
    /// The progress of this thread, which is kept from the first call on.
    pub fn of_this_thread() -> Arc<Self> {
        WATCHED.with(|it| it.get_or_init(Arc::default).clone())
    }

    /// How many instants have been begun.
    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// The number of the present run, from 1.
    pub fn run(&self) -> u64 {
        self.earlier_runs.load(Relaxed) + 1
    }

    /// How much of the present run is done. A job counts half when it arrives, and half when it ends.
    pub fn percent(&self) -> u64 {
        self.percent.load(Relaxed)
    }

    /// Counts a step. `percent` is asked only now and then.
    pub(crate) fn note_step(percent: impl FnOnce() -> u64) {
        WATCHED.with(|watched| {
            let Some(progress) = watched.get() else { return };
            // Only this thread writes, so no locked instruction is needed.
            let steps = progress.steps();
            progress.steps.store(steps + 1, Relaxed);
            if steps.is_multiple_of(STEPS_PER_COUNT) {
                // A run can go on after its last job.
                let percent = percent().min(99);
                if progress.percent.swap(percent, Relaxed) > percent + 1 {
                    progress.earlier_runs.fetch_add(1, Relaxed);
                }
            }
        });
    }
}
