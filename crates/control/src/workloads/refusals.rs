//! Workloads that cannot be started or stopped, because the API server refuses the writes.
//!
//! Each harms only itself: a preemptor stops evicting, and a victim is passed over.

use jiff::{SignedDuration, Timestamp};

/// How long a Workload may not preempt after each refusal of its admission. After the last it has to be edited, since
/// its other writes went through and so the cause is its own.
const WITHOUT_PREEMPTION: [SignedDuration; 2] =
    [SignedDuration::from_mins(1), SignedDuration::from_mins(10)];
/// How long a Workload stays out of its queue once its start is given up. It is longer than a write
/// of unknown outcome stays in doubt, so that the quota gets to others.
const SET_ASIDE: SignedDuration = SignedDuration::from_secs(150);
/// How long a victim is passed over. It is longer than the longest time between two retries.
const PASSED_OVER: SignedDuration = SignedDuration::from_mins(2);
/// How long a preemptor waits before it gives up on a second victim. Two that fail so close together point to an
/// outage, in which any other would fail too.
const BETWEEN_VICTIMS: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Default)]
pub(crate) struct Refusals {
    /// The Workload stays out of its queue until this time, or until it changes.
    retry_at: Option<Timestamp>,
    /// The Workload stays out of its queue until this time, even if it changes.
    aside_until: Option<Timestamp>,
    /// How often the Workload's admission was refused while it was allowed to evict others.
    count: usize,
    /// When the last such refusal was. The Workload's message names this time, so that there is a status to be written.
    pub refused_at: Timestamp,
    may_evict_at: Timestamp,
    /// No write of the Workload's status has succeeded since `refused_at`.
    pub is_unwritable: bool,
    passed_over_until: Timestamp,
    /// A write to the Workload has failed, so its next status is written without its annotation.
    /// Otherwise a Workload that refuses annotations could never be preempted.
    pub skips_annotation: bool,
    /// Until this time the annotations that follow its job are skipped too. No new status may ever come to end that.
    skips_run_until: Timestamp,
    /// Until this time the Workload, as a preemptor, gives up on no further victim that has been told to stop.
    keeps_victims_until: Timestamp,
}

fn after(now: Timestamp, wait: SignedDuration) -> Timestamp {
    now.saturating_add(wait).unwrap_or(Timestamp::MAX)
}

impl Refusals {
    pub fn refuse_admission(&mut self, now: Timestamp, retry_at: Timestamp) {
        if self.may_evict(now) {
            let wait = WITHOUT_PREEMPTION.get(self.count);
            self.may_evict_at = wait.map_or(Timestamp::MAX, |it| after(now, *it));
            (self.count, self.refused_at, self.is_unwritable) = (self.count + 1, now, true);
        }
        self.retry_at = Some(retry_at);
    }

    pub fn set_aside(&mut self, now: Timestamp) {
        self.aside_until = Some(after(now, SET_ASIDE));
    }

    pub fn is_set_aside(&self, now: Timestamp) -> bool {
        self.aside_until.is_some_and(|at| now < at)
    }

    pub fn back_in_queue_at(&self) -> Option<Timestamp> {
        self.retry_at.max(self.aside_until)
    }

    /// Returns whether the preemptor may give up on one more victim and choose another, and records it if so.
    pub fn give_up_victim(&mut self, now: Timestamp) -> bool {
        let may = self.keeps_victims_until <= now;
        if may {
            self.keeps_victims_until = after(now, BETWEEN_VICTIMS);
        }
        may
    }

    pub fn skip_annotations(&mut self, now: Timestamp) {
        (self.skips_annotation, self.skips_run_until) = (true, after(now, PASSED_OVER));
    }

    pub fn skips_run(&self, now: Timestamp) -> bool {
        self.skips_annotation && now < self.skips_run_until
    }

    pub fn pass_over(&mut self, now: Timestamp) {
        self.passed_over_until = after(now, PASSED_OVER);
    }

    pub fn note_version(&mut self, has_new_status: bool, has_new_spec: bool) {
        self.retry_at = None;
        self.is_unwritable &= !has_new_status;
        self.skips_annotation &= !has_new_status;
        if has_new_spec {
            self.may_evict_at = Timestamp::UNIX_EPOCH;
        }
    }

    pub fn note_start(&mut self) {
        (self.retry_at, self.aside_until, self.count, self.is_unwritable) = (None, None, 0, false);
    }

    pub fn may_evict(&self, now: Timestamp) -> bool {
        self.count == 0 || (!self.is_unwritable && self.may_evict_at <= now)
    }

    pub fn is_passed_over(&self, now: Timestamp) -> bool {
        now < self.passed_over_until
    }

    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let may_evict_at = (self.count > 0).then_some(self.may_evict_at);
        let times = may_evict_at
            .into_iter()
            .chain(self.aside_until)
            .chain([self.passed_over_until, self.skips_run_until]);
        times.filter(|at| now < *at && *at < Timestamp::MAX).min()
    }
}
