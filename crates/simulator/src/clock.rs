//! Virtual time.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

/// Since the start of the run.
pub type Millis = i64;

pub fn millis(duration: SignedDuration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub start: Timestamp,
    pub now: Millis,
}

impl Clock {
    pub fn timestamp(self) -> Timestamp {
        let millisecond = self.start.as_millisecond().saturating_add(self.now);
        Timestamp::from_millisecond(millisecond).unwrap_or(Timestamp::MAX)
    }

    /// As Kubernetes writes it.
    pub fn text(self) -> String {
        format!("{:.0}", self.timestamp())
    }

    pub fn offset_of(self, time: Timestamp) -> Millis {
        time.as_millisecond() - self.start.as_millisecond()
    }

    /// A time that an object from a cluster records, which cannot lie ahead.
    pub fn read(self, time: &Value) -> Option<Millis> {
        Some(self.offset_of(time.as_str()?.parse().ok()?).min(self.now))
    }
}
