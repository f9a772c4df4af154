//! Workloads that cannot be started or stopped, because the API server refuses the writes.
//!
//! Each harms only itself: a preemptor stops evicting, and a victim is passed over.

use jiff::{SignedDuration, Timestamp};

/// How long a Workload evicts nobody after each refusal of its admission. After the last it has to
/// be edited, since its other writes went through and so the cause is its own.
const WITHOUT_PREEMPTION: [SignedDuration; 2] =
    [SignedDuration::from_mins(1), SignedDuration::from_mins(10)];
/// A write that is retried after less has only just begun to fail.
const LASTING_FAILURE: SignedDuration = SignedDuration::from_secs(3);
/// Longer than the longest time between two retries.
const PASSED_OVER: SignedDuration = SignedDuration::from_mins(2);

#[derive(Default)]
pub(crate) struct Refusals {
    /// It stays out of line until then.
    pub retry_at: Option<Timestamp>,
    /// Of its admission, while it was allowed to evict.
    count: usize,
    may_evict_at: Timestamp,
    /// No write of its status has gone through since the last refusal.
    is_unwritable: bool,
    passed_over_until: Timestamp,
}

fn after(now: Timestamp, wait: SignedDuration) -> Timestamp {
    now.saturating_add(wait).unwrap_or(Timestamp::MAX)
}

impl Refusals {
    pub fn refuse_admission(&mut self, now: Timestamp, retry_at: Timestamp) {
        if self.may_evict(now) {
            let wait = WITHOUT_PREEMPTION.get(self.count);
            self.may_evict_at = wait.map_or(Timestamp::MAX, |it| after(now, *it));
            self.count += 1;
        }
        (self.retry_at, self.is_unwritable) = (Some(retry_at), true);
    }

    /// Returns whether it is passed over.
    pub fn refuse_stop(&mut self, now: Timestamp, retry_at: Timestamp) -> bool {
        if now.duration_until(retry_at) >= LASTING_FAILURE {
            self.passed_over_until = after(now, PASSED_OVER);
        }
        self.is_passed_over(now)
    }

    pub fn note_version(&mut self, has_new_status: bool, has_new_spec: bool) {
        self.retry_at = None;
        self.is_unwritable &= !has_new_status;
        if has_new_spec {
            self.may_evict_at = Timestamp::UNIX_EPOCH;
        }
    }

    pub fn note_admission(&mut self) {
        *self = Self { passed_over_until: self.passed_over_until, ..Self::default() };
    }

    pub fn may_evict(&self, now: Timestamp) -> bool {
        self.count == 0 || (!self.is_unwritable && self.may_evict_at <= now)
    }

    pub fn is_passed_over(&self, now: Timestamp) -> bool {
        now < self.passed_over_until
    }

    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let times = [self.may_evict_at, self.passed_over_until].into_iter();
        times.filter(|at| now < *at && *at < Timestamp::MAX).min()
    }
}
