//! Waking a thread less often.
//!
//! A thread that wakes for one event finds its caches cold, which costs more than the event. So it
//! may sleep for a while, and then take in all that has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const LONGEST: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct WakeDelay {
    microseconds: Arc<AtomicU64>,
}

impl WakeDelay {
    /// The function for a runtime to call whenever it runs out of work.
    pub fn sleeper(&self) -> impl Fn() + use<> {
        let microseconds = self.microseconds.clone();
        move || std::thread::sleep(Duration::from_micros(microseconds.load(Relaxed)))
    }

    pub fn set(&self, delay: Duration) {
        self.microseconds.store(delay.as_micros() as u64, Relaxed);
    }

    /// Sleeps a part of the round trip of the writes that are under way. With none, an event wakes the thread at once.
    pub fn set_expected_wait(&self, expected_wait: Duration) {
        self.set(LONGEST.min(expected_wait / 2));
    }
}
