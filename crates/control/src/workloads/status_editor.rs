//! Editing a Workload's status, in the conditions and words that Kueue writes.

use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::config::{Configuration, Gate};
use quotum_api::kueue::names::conditions::{
    ADMITTED, EVICTED, FINISHED, PODS_READY, PREEMPTED, QUOTA_RESERVED, REQUEUED,
    WAITING_FOR_REPLACEMENT_PODS,
};
use quotum_api::kueue::{
    Admission, AdmissionCheckState, CheckState, WorkloadSchedulingStatsEviction, WorkloadStatus,
};
use quotum_lifecycle::{EvictionReason, RequeueReason};
use quotum_reconcile::{Change, Event, Importance, Name, Stamp, Step, is_true};

use super::pending_reasons::NO_RESERVATION;
use super::typed_status::{WAIT_FOR_RECOVERY, WAIT_FOR_START};
use super::{PendingReason, WorkloadRecord};
use crate::view::View;

/// The reason of a false `Admitted` condition on a Workload that waits for its checks.
pub(super) const UNSATISFIED_CHECKS: &str = "UnsatisfiedAdmissionChecks";

/// A status being edited, and the Events that go with the edit.
pub(crate) struct StatusEditor<'a> {
    pub(super) name: &'a Name,
    record: &'a WorkloadRecord,
    configuration: &'a Configuration,
    pub(super) stamp: Stamp,
    pub status: WorkloadStatus,
    pub events: Vec<Event>,
}

impl<'a> StatusEditor<'a> {
    pub fn new(view: View<'a>, name: &'a Name, record: &'a WorkloadRecord) -> Self {
        let (stamp, status) =
            (view.context.stamp(&record.meta), WorkloadStatus::clone(&record.status));
        Self {
            name,
            record,
            configuration: view.configuration(),
            stamp,
            status,
            events: Vec::new(),
        }
    }

    pub fn set(&mut self, type_: &str, truth: bool, reason: &str, message: &str) {
        self.stamp.set(&mut self.status.conditions, type_, truth, reason, message);
    }

    pub fn announce(&mut self, importance: Importance, reason: &str, message: impl Into<String>) {
        let event = self.record.meta.event(self.name.key(Kind::Workload), reason, message);
        self.events.push(Event { importance, ..event });
    }

    pub(super) fn reserve(&mut self, admission: Admission) {
        self.note_lifted_gates();
        let message = format!("Quota reserved in ClusterQueue {}", admission.cluster_queue);
        self.set(QUOTA_RESERVED, true, QUOTA_RESERVED, &message);
        let queued = self
            .status
            .condition(REQUEUED)
            .map_or(self.record.spec.created, |it| it.last_transition_time.0);
        let waited = self.seconds_since(queued);
        self.announce(
            Importance::Routine,
            QUOTA_RESERVED,
            format!("{message}, wait time since queued was {waited}s"),
        );
        self.status.admission = Some(admission);
        self.status.resource_requests.clear();
        self.expect_pods();
        for type_ in [EVICTED, PREEMPTED] {
            if let Some(past) = self.status.condition(type_).filter(is_true) {
                self.set(type_, false, QUOTA_RESERVED, &format!("Previously: {}", past.message));
            }
        }
    }

    /// Lists these admission checks. One that is already listed keeps its state.
    pub(super) fn list_checks(&mut self, names: &[Arc<str>]) {
        let known = std::mem::take(&mut self.status.admission_checks);
        for name in names {
            let known = known.iter().find(|check| *check.name == **name).cloned();
            self.status.admission_checks.push(known.unwrap_or_else(|| AdmissionCheckState {
                name: name.to_string(),
                state: CheckState::Pending,
                last_transition_time: self.stamp.time(),
                message: String::new(),
                requeue_after_seconds: None,
                retry_count: None,
                pod_set_updates: Vec::new(),
            }));
        }
    }

    pub(super) fn admit_if_checks_pass(&mut self) {
        let Some(admission) = &self.status.admission else { return };
        if self.status.admission_checks.iter().all(|check| check.state == CheckState::Ready) {
            let waited = self
                .status
                .condition(QUOTA_RESERVED)
                .map_or(0, |it| self.seconds_since(it.last_transition_time.0));
            let message = format!(
                "Admitted by ClusterQueue {}, wait time since reservation was {waited}s",
                admission.cluster_queue
            );
            self.announce(Importance::Routine, ADMITTED, message);
            self.set(ADMITTED, true, ADMITTED, "The workload is admitted");
        } else if self.has_fine_reasons()
            && self.status.condition(ADMITTED).is_none_or(|it| it.reason != UNSATISFIED_CHECKS)
        {
            self.set(ADMITTED, false, UNSATISFIED_CHECKS, "The workload has not all checks ready");
        }
    }

    /// Adds a false `PodsReady` condition to a job's Workload that has none. Kueue spends a write on that alone.
    pub fn expect_pods(&mut self) {
        if self.record.spec.has_job()
            && self.configuration.effective_wait_for_pods_ready().is_some()
            && self.status.condition(PODS_READY).is_none()
        {
            self.wait_for_start();
        }
    }

    pub fn wait_for_start(&mut self) {
        self.set(PODS_READY, false, WAIT_FOR_START, "Not all pods are ready or succeeded");
    }

    pub fn pods_ready(&mut self, is_ready: bool) {
        const RUNNING: &str = "All pods reached readiness and the workload is running";
        let was_lost =
            self.status.condition(PODS_READY).is_some_and(|it| it.reason == WAIT_FOR_RECOVERY);
        let (reason, message) = match is_ready {
            true if was_lost => ("Recovered", RUNNING),
            true => ("Started", RUNNING),
            false => (WAIT_FOR_RECOVERY, "At least one pod has failed, waiting for recovery"),
        };
        self.set(PODS_READY, is_ready, reason, message);
    }

    pub(super) fn requeue(&mut self, reason: RequeueReason) {
        let (reason, message) = match reason {
            RequeueReason::LocalQueueRestarted => {
                ("LocalQueueRestarted", "The LocalQueue was restarted")
            }
            RequeueReason::ClusterQueueRestarted => {
                ("ClusterQueueRestarted", "The ClusterQueue was restarted")
            }
            RequeueReason::Reactivated => ("Reactivated", "The workload was reactivated"),
            RequeueReason::BackoffFinished => {
                ("BackoffFinished", "The workload backoff was finished")
            }
        };
        self.set(REQUEUED, true, reason, message);
        self.clear_backoff();
    }

    pub(super) fn clear_backoff(&mut self) {
        // The API server takes an apply of an empty state for null, and refuses that.
        self.status.requeue_state.take_if(|state| state.count.is_none());
        if let Some(state) = &mut self.status.requeue_state {
            state.requeue_at = None;
        }
    }

    /// Tells the job to stop. The quota stays reserved until it has.
    ///
    /// `cause` is free text, since another controller may give its own for a deactivation.
    pub fn evict(&mut self, reason: EvictionReason, cause: &str, message: &str) {
        let name = reason.name();
        let said = match reason {
            EvictionReason::Deactivated(_) if !cause.is_empty() => format!("{name}DueTo{cause}"),
            _ => name.into(),
        };
        self.set(EVICTED, true, &said, message);
        // A Workload without quota is marked as evicted when it is deactivated, but nothing stops.
        if self.record.status.admission.is_some() {
            self.announce(Importance::Notable, &format!("EvictedDueTo{said}"), message);
        }
        self.status.unhealthy_nodes.clear();
        self.reset_checks("eviction");
        let evictions = &mut self.status.scheduling_stats.get_or_insert_default().evictions;
        match evictions.iter_mut().find(|it| it.reason == name && it.underlying_cause == cause) {
            Some(earlier) => earlier.count = earlier.count.saturating_add(1),
            None => evictions.push(WorkloadSchedulingStatsEviction {
                reason: name.into(),
                underlying_cause: cause.into(),
                count: 1,
            }),
        }
    }

    /// Sets every check back to `Pending`, since its answer was about one reservation.
    fn reset_checks(&mut self, after: &str) {
        let checks = self.status.admission_checks.iter_mut();
        for check in checks.filter(|it| it.state != CheckState::Pending) {
            check.message =
                format!("Reset to Pending after {after}. Previously: {:?}", check.state);
            let was_retry = check.state == CheckState::Retry;
            check.retry_count = was_retry.then(|| check.retry_count.unwrap_or(0).saturating_add(1));
            check.requeue_after_seconds = None;
            check.pod_set_updates.clear();
            (check.state, check.last_transition_time) = (CheckState::Pending, self.stamp.time());
        }
    }

    fn seconds_since(&self, time: Timestamp) -> i64 {
        (self.stamp.now.as_second() - time.as_second()).max(0)
    }

    fn note_lifted_gates(&mut self) {
        if self.record.spec.gated_by.is_none()
            && self
                .status
                .condition(QUOTA_RESERVED)
                .is_some_and(|it| it.reason == PendingReason::GATED.name(true))
        {
            self.announce(
                Importance::Routine,
                "AdmissionGateCleared",
                "Admission gate cleared, workload is now admissible",
            );
        }
    }

    fn has_fine_reasons(&self) -> bool {
        self.configuration.is_on(Gate::UnadmittedWorkloadsObservability)
    }

    /// Says why the Workload holds no quota, and returns the reason as it is written.
    pub(super) fn set_pending(&mut self, reason: PendingReason, message: &str) -> &'static str {
        let reason = reason.name(self.has_fine_reasons());
        self.note_lifted_gates();
        self.set(QUOTA_RESERVED, false, reason, message);
        if self.has_fine_reasons() || self.status.condition(ADMITTED).is_some() {
            self.set(ADMITTED, false, NO_RESERVATION, "The workload has no reservation");
        }
        reason
    }

    /// Gives the quota back.
    pub fn unreserve(&mut self, reason: PendingReason, message: &str) {
        if self.record.reservation().is_some() && !self.record.is_evicted() {
            self.reset_checks("the quota was given back");
        }
        self.status.admission = None;
        self.set_pending(reason, message);
        if let Some(admitted) = self.record.true_condition(ADMITTED) {
            let ran = self.seconds_since(admitted.last_transition_time.0);
            let total = self.status.accumulated_past_execution_time_seconds.get_or_insert(0);
            *total = total.saturating_add(ran.try_into().unwrap_or(i32::MAX));
        }
        if self.status.condition(PODS_READY).is_some() {
            self.wait_for_start();
        }
    }

    /// Gives back any quota, and keeps the Workload out of its queue.
    pub fn put_on_hold(&mut self, message: &str) {
        match self.status.admission {
            Some(_) => self.unreserve(PendingReason::ON_HOLD, message),
            None => _ = self.set_pending(PendingReason::ON_HOLD, message),
        }
    }

    /// Gives back the quota of an evicted Workload whose job has stopped.
    pub fn release(&mut self) {
        let Some(evicted) = self.record.true_condition(EVICTED) else { return };
        let reason = EvictionReason::parse(&evicted.reason);
        self.unreserve(PendingReason::PENDING_EVALUATION, &evicted.message);
        // The sum starts again, or the Workload would be over its limit once it was reactivated.
        if reason.is_for_execution_time() {
            self.status.accumulated_past_execution_time_seconds = None;
        }
        self.set(REQUEUED, reason.requeues_at_once(), &evicted.reason, &evicted.message);
        super::transitions::check_against_lifecycle(self, &quotum_lifecycle::Transition::Release);
    }

    /// Gives back the quota of an evicted Workload whose one pod has gone. No other pod can use it, so it is not requeued.
    pub fn release_for_good(&mut self) {
        let Some(evicted) = self.record.true_condition(EVICTED) else { return };
        self.release();
        if self.configuration.is_on(Gate::SkipReassignmentForPodOwnedWorkloads) {
            self.set(REQUEUED, false, &evicted.reason, &evicted.message);
        }
    }

    pub fn finish(&mut self, reason: &str, message: &str) {
        self.set(FINISHED, true, reason, message);
    }

    pub(super) fn original(&self) -> &WorkloadStatus {
        &self.record.status
    }

    /// The edit as a merge patch. Absent if nothing has changed.
    pub fn patch(self) -> Option<Step> {
        let (old, new) = (self.record.status.clone(), Box::new(self.status));
        (*old != *new).then(|| Step {
            events: self.events,
            ..Change::PatchWorkloadStatus { old, new }.into()
        })
    }

    /// The edit as a server-side apply, for fields that Kueue must be able to clear if it takes
    /// over. Absent if nothing has changed.
    pub fn apply(self) -> Option<Step> {
        let (old, new) = (self.original(), &self.status);
        debug_assert!(
            old.reclaimable_pods == new.reclaimable_pods
                && old.condition(WAITING_FOR_REPLACEMENT_PODS)
                    == new.condition(WAITING_FOR_REPLACEMENT_PODS),
            "an apply leaves out the fields that Kueue keeps under other owners"
        );
        if old == new {
            return None;
        }
        Some(Step { events: self.events, ..Change::ApplyStatus(Box::new(self.status)).into() })
    }
}
