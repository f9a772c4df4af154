//! Virtual time.

use jiff::Timestamp;
use quotum_ledger::Millis;
use serde_json::Value;

/// A moment of a run, and the date at which the run starts.
#[derive(Clone, Copy)]
pub struct Clock {
    pub start: Timestamp,
    pub now: Millis,
}

impl Clock {
    /// The same run at another moment.
    pub fn at(self, now: Millis) -> Self {
        Self { now, ..self }
    }

    pub fn timestamp(self) -> Timestamp {
        let millisecond = self.start.as_millisecond().saturating_add(self.now.0);
        Timestamp::from_millisecond(millisecond).unwrap_or(Timestamp::MAX)
    }

    /// The time as Kubernetes writes it.
    pub fn text(self) -> String {
        format!("{:.0}", self.timestamp())
    }

    pub fn offset_of(self, time: Timestamp) -> Millis {
        Millis(time.as_millisecond() - self.start.as_millisecond())
    }

    /// Reads a time that an object from a cluster records. One in the future is read as the present.
    pub fn read(self, time: &Value) -> Option<Millis> {
        Some(self.offset_of(time.as_str()?.parse().ok()?).min(self.now))
    }

    /// Whether this is the first instant, in which objects may come with a past.
    pub fn is_at_start(self) -> bool {
        self.now == Millis::ZERO
    }
}
