//! Waking less often while the API server is slow.
//!
//! A thread that wakes for one event finds its caches cold, which costs more than the event. While
//! writes are under way it therefore sleeps a part of their round trip, and then takes in all that
//! has come. With none under way, an event wakes it at once.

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

    pub fn set_expected_wait(&self, expected_wait: Duration) {
        self.microseconds.store(LONGEST.min(expected_wait / 2).as_micros() as u64, Relaxed);
    }
}
