//! Each change of a Workload's status, as Kueue writes it.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{
    ADMITTED, DEACTIVATION_TARGET, EVICTED, FINISHED, PODS_READY, PREEMPTED, QUOTA_RESERVED,
    REQUEUED,
};
use quotum_api::kueue::{Admission, CheckState, WorkloadSchedulingStatsEviction, WorkloadStatus};

use super::WorkloadRecord;
use super::eviction::START_REFUSED;
use crate::{Change, Control, Event, Name};
use quotum_reconcile::Step;
use quotum_reconcile::{Stamp, is_true};

pub(super) const TIME_EXCEEDED: &str = "MaximumExecutionTimeExceeded";
/// The reason for evicting a Workload whose job has come to need more than it pays for.
pub(crate) const OUTGROWN: &str = "Outgrown";

/// A status being edited.
pub(crate) struct Transition<'a> {
    name: &'a Name,
    record: &'a WorkloadRecord,
    pub(super) stamp: Stamp,
    pub status: WorkloadStatus,
    pub events: Vec<Event>,
}

impl Control {
    pub(crate) fn transition<'a>(
        &self,
        name: &'a Name,
        record: &'a WorkloadRecord,
    ) -> Transition<'a> {
        let (stamp, status) = (self.stamp(&record.meta), WorkloadStatus::clone(&record.status));
        Transition { name, record, stamp, status, events: Vec::new() }
    }
}

impl Transition<'_> {
    pub fn set(&mut self, type_: &str, truth: bool, reason: &str, message: &str) {
        self.stamp.set(&mut self.status.conditions, type_, truth, reason, message);
    }

    pub fn warn(&mut self, reason: &str, message: &str) {
        self.events.push(self.record.meta.warning(self.name.key(Kind::Workload), reason, message));
    }

    pub fn announce(&mut self, reason: &str, message: impl Into<String>) {
        self.events.push(self.record.meta.event(self.name.key(Kind::Workload), reason, message));
    }

    pub fn mark_events_notable(&mut self) {
        self.events.iter_mut().for_each(|it| it.importance = crate::Importance::Notable);
    }

    pub fn reserve(&mut self, admission: Admission) {
        let message = format!("Quota reserved in ClusterQueue {}", admission.cluster_queue);
        self.set(QUOTA_RESERVED, true, QUOTA_RESERVED, &message);
        self.announce(QUOTA_RESERVED, message);
        self.status.admission = Some(admission);
        self.status.resource_requests.clear();
        for type_ in [EVICTED, PREEMPTED] {
            if let Some(past) = self.status.condition(type_).filter(is_true) {
                self.set(type_, false, QUOTA_RESERVED, &format!("Previously: {}", past.message));
            }
        }
    }

    pub fn admit_if_checks_pass(&mut self) {
        let Some(admission) = &self.status.admission else { return };
        if self.status.admission_checks.iter().all(|check| check.state == CheckState::Ready) {
            self.announce(
                ADMITTED,
                format!("Admitted by ClusterQueue {}", admission.cluster_queue),
            );
            self.set(ADMITTED, true, ADMITTED, "The workload is admitted");
        }
    }

    pub fn pods_ready(&mut self, is_ready: bool) {
        let was_lost =
            self.status.condition(PODS_READY).is_some_and(|it| it.reason == "WaitForRecovery");
        let (reason, message) = match is_ready {
            true if was_lost => {
                ("Recovered", "All pods reached readiness and the workload is running")
            }
            true => ("Started", "All pods reached readiness and the workload is running"),
            false => ("WaitForRecovery", "At least one pod has failed, waiting for recovery"),
        };
        self.set(PODS_READY, is_ready, reason, message);
    }

    pub fn requeue(&mut self, (reason, message): (&str, &str)) {
        self.set(REQUEUED, true, reason, message);
        self.status.requeue_state.iter_mut().for_each(|state| state.requeue_at = None);
        // The server takes an apply of an empty one for null, and refuses that.
        self.status.requeue_state.take_if(|state| state.count.is_none());
    }

    /// The first of three writes: then `spec.active` is turned off, and the Workload evicted.
    pub fn deactivate(&mut self, cause: &str, event: &str, message: &str) {
        self.set(DEACTIVATION_TARGET, true, cause, message);
        self.warn(event, message);
    }

    pub fn evict_as_inactive(&mut self) {
        let target = self.record.true_condition(DEACTIVATION_TARGET);
        if !self.record.is_evicted() {
            let why = target.map(|it| format!(" due to {}", it.message)).unwrap_or_default();
            self.evict(
                "Deactivated",
                target.map_or("", |it| &it.reason),
                &format!("The workload is deactivated{why}"),
            );
        }
        self.status.conditions.retain(|it| it.type_ != DEACTIVATION_TARGET);
        self.status.requeue_state = None;
    }

    /// The quota stays reserved until the job has stopped.
    pub fn evict(&mut self, reason: &str, cause: &str, message: &str) {
        let has_own_cause = reason == "Deactivated" && !cause.is_empty();
        let said = if has_own_cause { format!("{reason}DueTo{cause}") } else { reason.into() };
        self.set(EVICTED, true, &said, message);
        self.announce(&format!("EvictedDueTo{said}"), message);
        self.mark_events_notable();
        self.status.unhealthy_nodes.clear();
        self.reset_checks("eviction");
        let evictions = &mut self.status.scheduling_stats.get_or_insert_default().evictions;
        match evictions.iter_mut().find(|it| it.reason == reason && it.underlying_cause == cause) {
            Some(earlier) => earlier.count = earlier.count.saturating_add(1),
            None => evictions.push(WorkloadSchedulingStatsEviction {
                reason: reason.into(),
                underlying_cause: cause.into(),
                count: 1,
            }),
        }
    }

    /// A check's answer is about one reservation. Left in place, `Retry` would keep the Workload
    /// out of line, and `Ready` would admit the next reservation unchecked.
    fn reset_checks(&mut self, after: &str) {
        for check in
            self.status.admission_checks.iter_mut().filter(|it| it.state != CheckState::Pending)
        {
            check.message =
                format!("Reset to Pending after {after}. Previously: {:?}", check.state);
            let was_retry = check.state == CheckState::Retry;
            check.retry_count = was_retry.then(|| check.retry_count.unwrap_or(0).saturating_add(1));
            check.requeue_after_seconds = None;
            check.pod_set_updates.clear();
            (check.state, check.last_transition_time) = (CheckState::Pending, self.stamp.time());
        }
    }

    pub fn unreserve(&mut self, reason: &str, message: &str) {
        if self.record.reservation().is_some() && !self.record.is_evicted() {
            self.reset_checks("the quota was given back");
        }
        self.status.admission = None;
        self.set(QUOTA_RESERVED, false, reason, message);
        if let Some(admitted) = self.record.true_condition(ADMITTED) {
            let ran = self.stamp.now.as_second() - admitted.last_transition_time.0.as_second();
            let total = self.status.accumulated_past_execution_time_seconds.get_or_insert(0);
            *total = total.saturating_add(ran.max(0).try_into().unwrap_or(i32::MAX));
            self.set(ADMITTED, false, "NoReservation", "The workload has no reservation");
        }
        if self.status.condition(PODS_READY).is_some() {
            self.set(PODS_READY, false, "WaitForStart", "Not all pods are ready or succeeded");
        }
    }

    /// The job of an evicted Workload has stopped.
    pub fn release(&mut self) {
        let Some(evicted) = self.record.true_condition(EVICTED) else { return };
        self.unreserve("Pending", &evicted.message);
        // Or it would be over its limit again as soon as it was reactivated.
        if evicted.reason.ends_with(TIME_EXCEEDED) {
            self.status.accumulated_past_execution_time_seconds = None;
        }
        let at_once =
            matches!(&*evicted.reason, "Preempted" | "NodeFailures" | OUTGROWN | START_REFUSED);
        self.set(REQUEUED, at_once, &evicted.reason, &evicted.message);
    }

    pub fn finish(&mut self, reason: &str, message: &str) {
        self.set(FINISHED, true, reason, message);
    }

    pub fn patch(self) -> Option<Step> {
        Some(Step { events: self.events, ..Step::status(&*self.record.status, &self.status)? })
    }

    pub fn apply(self) -> Option<Step> {
        (self.status != *self.record.status).then(|| Step {
            events: self.events,
            ..Change::ApplyStatus(Box::new(self.status)).into()
        })
    }
}
