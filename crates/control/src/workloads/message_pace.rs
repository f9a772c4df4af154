//! How often a waiting Workload's message is rewritten.
//!
//! The figures in it change with every job that starts or ends in its cohort, and a write of each would outnumber all
//! others. So each rewrite waits twice as long as the last. A new reason is written at once.

use jiff::Timestamp;
use quotum_api::kueue::WorkloadStatus;
use quotum_api::kueue::names::conditions::QUOTA_RESERVED;
use quotum_reconcile::Change;

/// The wait stops doubling at 32 seconds.
const MOST_DOUBLINGS: u8 = 5;

#[derive(Clone, Copy, Default)]
pub(super) struct MessagePace {
    /// The second of the last write, in Unix time.
    written_at: i64,
    rewrites: u8,
}

impl MessagePace {
    /// The time until which a write has to wait. If it need not, it counts as made.
    pub fn postpones(
        &mut self,
        old: &WorkloadStatus,
        write: &Change,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let is_rewrite =
            matches!(write, Change::ApplyStatus(new) if has_only_new_message(old, new));
        let due = self.written_at + (1 << self.rewrites);
        if is_rewrite && (self.written_at..due).contains(&now.as_second()) {
            return Timestamp::from_second(due).ok();
        }
        let rewrites = if is_rewrite { MOST_DOUBLINGS.min(self.rewrites + 1) } else { 0 };
        *self = Self { written_at: now.as_second(), rewrites };
        None
    }
}

fn has_only_new_message(old: &WorkloadStatus, new: &WorkloadStatus) -> bool {
    let without_message = |status: &WorkloadStatus| {
        let mut status = status.clone();
        let conditions = status.conditions.iter_mut().filter(|it| it.type_ == QUOTA_RESERVED);
        conditions.for_each(|it| it.message.clear());
        status
    };
    without_message(old) == without_message(new)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(reason: &str, message: &str) -> WorkloadStatus {
        let condition = json!({
            "type": QUOTA_RESERVED, "status": "False", "reason": reason, "message": message,
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        serde_json::from_str(&json!({"conditions": [condition]}).to_string()).unwrap()
    }

    /// The seconds at which writes are made, if one is wanted every second.
    fn writes(seconds: std::ops::Range<i64>, new: impl Fn(i64) -> WorkloadStatus) -> Vec<i64> {
        let (mut pace, mut old) = (MessagePace::default(), WorkloadStatus::default());
        let is_written = |second: &i64| {
            let write = Change::ApplyStatus(Box::new(new(*second)));
            let is_due =
                pace.postpones(&old, &write, Timestamp::from_second(*second).unwrap()).is_none();
            if is_due {
                old = new(*second);
            }
            is_due
        };
        seconds.filter(is_written).collect()
    }

    #[test]
    fn each_rewrite_waits_twice_as_long_up_to_a_limit() {
        let times = writes(100..200, |second| status("Pending", &second.to_string()));
        assert_eq!(times, [100, 101, 103, 107, 115, 131, 163, 195]);
    }

    #[test]
    fn a_new_reason_is_written_at_once_and_begins_again() {
        let reason = |second| if second < 120 { "Pending" } else { "Inadmissible" };
        let times = writes(100..125, |second| status(reason(second), &second.to_string()));
        assert_eq!(times, [100, 101, 103, 107, 115, 120, 121, 123]);
    }
}
