//! When something next happens in a cluster, and when a run without an end is over.
//!
//! The reconcilers alone can keep a run going for ever, by sampling usage or by timing out a job
//! that never gets nodes. Their alarms count as events only while they may lead somewhere.

use jiff::Timestamp;
use quotum_ledger::Millis;

use super::{SimulatedCluster, earliest};

/// How many alarms may ring for each unfinished job, with nothing else happening, before a run ends. It is enough for a
/// job to time out and come back twice.
const ALARMS_PER_JOB: usize = 4;

/// The alarms of admission that have rung with nothing else happening.
#[derive(Clone, Default)]
pub(super) struct IdleAlarms {
    /// The progress of the jobs when the count began.
    progress: u64,
    count: usize,
    /// The last instant in which, or just before which, anything else happened.
    since: Millis,
    /// How often jobs have made progress since the last event that was certain.
    turns: usize,
}

impl SimulatedCluster {
    /// When the cluster next needs a step. Absent if nothing more can happen.
    pub fn next_event(&self) -> Option<Millis> {
        let certain = self.next_certain_event();
        if (certain.is_none() && self.is_idle_for_good()) || self.is_in_eviction_loop() {
            return None;
        }
        earliest(certain, self.next_alarm())
    }

    /// Whether the jobs that are left keep evicting each other, so that none of them finishes.
    pub fn is_in_eviction_loop(&self) -> bool {
        self.eviction_loop.is_certain(self.clock.now) && !self.may_change_course()
    }

    pub(super) fn watch_for_eviction_loop(&mut self) {
        if self.may_change_course() {
            return self.forget_eviction_loop();
        }
        let Self { eviction_loop, jobs, rows, measurements, clock, .. } = self;
        eviction_loop.follow(
            measurements.runs(),
            || jobs.unfinished_count() + rows.unfinished_count(),
            || jobs.last_timer().max(rows.last_ending()).unwrap_or(clock.now),
        );
    }

    pub(super) fn forget_eviction_loop(&mut self) {
        self.eviction_loop.restart(self.measurements.runs());
    }

    /// Whether input is still to come, or jobs that keep timing out are deactivated in the end.
    fn may_change_course(&self) -> bool {
        let requeuing = &self.control().configuration().wait_for_pods_ready.requeuing_strategy;
        self.rows.next_submission().is_some()
            || self.inputs.next_at().is_some()
            || requeuing.backoff_limit_count.is_some()
            || self.awaits_grant()
            || self.reconcilers.next_alarm_of_others(false).is_some()
    }

    /// When the cluster next needs a step, even if only for an alarm that changes nothing.
    pub(crate) fn next_wake_up(&self) -> Option<Millis> {
        earliest(self.next_certain_event(), self.next_alarm())
    }

    /// Counts the step that is about to be made, if it is only for an alarm.
    pub(super) fn count_idle_alarm(&mut self, now: Millis) {
        if self.next_certain_event().is_some() {
            self.forget_idle_alarms(now);
        } else if self.idle_alarms.progress != self.progress() {
            let turns = self.idle_alarms.turns + 1;
            self.forget_idle_alarms(now);
            self.idle_alarms.turns = turns;
        } else if self.is_admission_alarm_next() {
            self.idle_alarms.count += 1;
        }
    }

    pub(super) fn forget_idle_alarms(&mut self, since: Millis) {
        self.idle_alarms = IdleAlarms { progress: self.progress(), count: 0, since, turns: 0 };
    }

    /// The time of the next event that is of a kind which cannot recur for ever.
    fn next_certain_event(&self) -> Option<Millis> {
        if self.is_undecided {
            return Some(self.clock.now);
        }
        let of_rows = earliest(self.rows.next_submission(), self.rows.next_ending());
        let of_objects = earliest(self.inputs.next_at(), self.jobs.next_timer());
        let alarm = self.later_instant(self.reconcilers.next_alarm_of_others(false));
        earliest(earliest(of_rows, of_objects), alarm)
    }

    fn next_alarm(&self) -> Option<Millis> {
        let periodic = self.later_instant(self.reconcilers.next_alarm_of_others(true));
        earliest(self.later_instant(self.control().wake_at()), periodic)
    }

    /// Whether a QuotaGrant has yet to start or end, and some job is left that it could concern.
    fn awaits_grant(&self) -> bool {
        self.control().catalog().quotas().next_change().is_some()
            && self.jobs.unfinished_count() + self.rows.unfinished_count() > 0
    }

    /// Whether a budget may yet start a job. Once a whole period has passed with nothing else happening, the next would be
    /// the same. Jobs that never end can also take turns for ever, as a budget runs out and begins anew.
    fn awaits_budget(&self) -> bool {
        self.control().awaited_budget_period().is_some_and(|period| {
            let zone = self.control().configuration().quotum.zone();
            let end_after = |time| period.around(time, &zone).end;
            let idle_since = self.clock.at(self.idle_alarms.since).timestamp();
            let unfinished = self.jobs.unfinished_count() + self.rows.unfinished_count();
            self.idle_alarms.turns <= ALARMS_PER_JOB * unfinished
                && (self.idle_alarms.progress != self.progress()
                    || self.now() < end_after(end_after(idle_since)))
        })
    }

    fn is_idle_for_good(&self) -> bool {
        if self.awaits_grant() || self.awaits_budget() {
            return false;
        }
        if self.control().next_alarm().is_none() && !self.reconcilers.has_periodic() {
            return true;
        }
        if self.idle_alarms.progress != self.progress() {
            return false;
        }
        let alarms = self.idle_alarms.count + usize::from(self.is_admission_alarm_next());
        let unfinished = self.jobs.unfinished_count() + self.rows.unfinished_count();
        self.control().next_alarm().is_none() || alarms > ALARMS_PER_JOB * unfinished
    }

    /// Whether an alarm of admission comes before any sample of usage.
    fn is_admission_alarm_next(&self) -> bool {
        let Some(alarm) = self.control().next_alarm() else { return false };
        let periodic = self.later_instant(self.reconcilers.next_alarm_of_others(true));
        self.control().wake_at() == Some(alarm)
            && periodic.is_none_or(|at| at >= self.clock.offset_of(alarm))
    }

    /// How often a job has started, stopped or finished running.
    fn progress(&self) -> u64 {
        self.jobs.progress() + self.rows.progress()
    }

    /// The instant at which an alarm rings, which is never the present one.
    fn later_instant(&self, alarm: Option<Timestamp>) -> Option<Millis> {
        alarm.map(|at| self.clock.offset_of(at).max(self.clock.now + Millis(1)))
    }
}
