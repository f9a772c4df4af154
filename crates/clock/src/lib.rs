//! The time of a process that works on a cluster.
//!
//! It runs on the monotonic clock, so a step of the machine's clock neither fires a timer nor stalls
//! one. It starts from the API server's time, by which objects are stamped. After that it steps only
//! when both the machine and the API server have said for a minute that it is wrong.

mod steady;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;
use tracing::warn;

use steady::{Reading, SteadyClock};

static CLOCK: LazyLock<Mutex<SteadyClock>> =
    LazyLock::new(|| Mutex::new(SteadyClock::new(Instant::now(), Timestamp::now())));
static STEPS: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

pub fn now() -> Timestamp {
    clock().time_at(Instant::now())
}

/// A signal that changes whenever the time steps. Whatever holds timers must then start again from objects.
pub fn steps() -> watch::Receiver<()> {
    STEPS.subscribe()
}

/// Compares the clock with the `Date` of an answer that has just come from the API server.
pub fn compare_with_server(date: Timestamp, round_trip: Duration) {
    let reading = Reading { at: Instant::now(), machine: Timestamp::now(), date, round_trip };
    // The lock is held until the step is announced, so nobody reads the new time unawares.
    let mut clock = clock();
    if let Some(step) = clock.compare(reading) {
        STEPS.send_replace(());
        drop(clock);
        let seconds = step.as_secs();
        warn!(seconds, "the time was wrong, and has been moved towards the API server's");
    }
}

fn clock() -> MutexGuard<'static, SteadyClock> {
    CLOCK.lock().unwrap_or_else(PoisonError::into_inner)
}
