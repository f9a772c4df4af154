//! What becomes of a Workload with time, and when its admission checks say no.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quotum_api::kueue::CheckState;
use quotum_api::kueue::names::conditions::{
    ADMITTED, DEACTIVATION_TARGET, EVICTED, FINISHED, PODS_READY,
};
use serde_json::json;

use super::transitions::TIME_EXCEEDED;
use super::{Transition, WorkloadRecord};
use crate::{Change, Control, Name};
use quotum_reconcile::Step;

fn after(time: &Time, wait: SignedDuration) -> Timestamp {
    time.0.saturating_add(wait).unwrap_or(Timestamp::MAX)
}

impl Control {
    /// The next moment at which time alone changes something for it.
    pub(super) fn next_deadline(&self, name: &Name, record: &WorkloadRecord) -> Option<Timestamp> {
        let deadlines = match record.is_finished() {
            true => [self.removal_time(record), None, None, None, None],
            false => [
                self.readiness_deadline(record).map(|(at, _)| at),
                execution_deadline(record),
                self.job_removal_time(record),
                self.stop_deadline(name, record),
                record.refusals.as_ref().and_then(|it| it.next_change(self.now)),
            ],
        };
        deadlines.into_iter().flatten().filter(|at| *at > self.now).min()
    }

    pub(super) fn removal_time(&self, record: &WorkloadRecord) -> Option<Timestamp> {
        let wait = self.configuration.object_retention_policies.workloads.after_finished?;
        Some(after(&record.true_condition(FINISHED)?.last_transition_time, wait.0))
    }

    /// Only a job that quotum deactivated is deleted, never one that a person did.
    pub(crate) fn job_removal_time(&self, record: &WorkloadRecord) -> Option<Timestamp> {
        let wait =
            self.configuration.object_retention_policies.workloads.after_deactivated_by_kueue?;
        let evicted = record
            .true_condition(EVICTED)
            .filter(|it| it.reason.starts_with("DeactivatedDueTo"))?;
        Some(after(&evicted.last_transition_time, wait.0)).filter(|_| !record.spec.active)
    }

    /// With the cause.
    fn readiness_deadline(&self, record: &WorkloadRecord) -> Option<(Timestamp, &'static str)> {
        let settings =
            self.configuration.effective_wait_for_pods_ready().filter(|_| record.may_run())?;
        match record.status.condition(PODS_READY) {
            Some(ready) if ready.status == "True" => None,
            Some(lost) if lost.reason == "WaitForRecovery" => {
                let timeout = Some(settings.recovery_timeout.unwrap_or(settings.timeout).0)
                    .filter(|it| !it.is_zero())?;
                Some((after(&lost.last_transition_time, timeout), "WaitForRecovery"))
            }
            _ => Some((
                after(&record.true_condition(ADMITTED)?.last_transition_time, settings.timeout.0),
                "WaitForStart",
            )),
        }
    }

    /// Evicts or deactivates a Workload that has failed a check or run out of time.
    pub(super) fn give_up(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        if record.status.is_true(DEACTIVATION_TARGET) {
            return record
                .spec
                .active
                .then(|| Change::Patch(json!({"spec": {"active": false}})).into());
        }
        record.reservation().filter(|_| record.spec.active && !record.is_evicted())?;
        let checks =
            |state| record.status.admission_checks.iter().filter(move |it| it.state == state);
        let say = |state| {
            checks(state)
                .map(|it| format!("{} ({})", it.name, it.message))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let mut transition = self.transition(name, record);
        if checks(CheckState::Rejected).next().is_some() {
            let message =
                format!("Admission check(s) rejected the workload: {}", say(CheckState::Rejected));
            transition.deactivate("AdmissionCheck", "AdmissionCheckRejected", &message);
        } else if checks(CheckState::Retry).next().is_some() {
            let wait = |seconds: i32| SignedDuration::from_secs(seconds.into());
            let times = checks(CheckState::Retry).filter_map(|it| {
                Some(after(&it.last_transition_time, wait(it.requeue_after_seconds?)))
            });
            if let Some(at) = times.max().filter(|at| *at > self.now) {
                transition.status.requeue_state.get_or_insert_default().requeue_at = Some(Time(at));
            }
            transition.evict(
                "AdmissionCheck",
                "",
                &format!("Admission check(s) asked for a retry: {}", say(CheckState::Retry)),
            );
        } else if execution_deadline(record).is_some_and(|at| at <= self.now) {
            let message = format!(
                "The maximum execution time ({}s) exceeded",
                record.spec.max_execution_seconds?
            );
            transition.deactivate(TIME_EXCEEDED, TIME_EXCEEDED, &message);
        } else {
            let (_, cause) = self.readiness_deadline(record).filter(|(at, _)| *at <= self.now)?;
            self.back_off(&mut transition, cause);
        }
        transition.apply()
    }

    fn back_off(&self, transition: &mut Transition, cause: &str) {
        let strategy = &self.configuration.wait_for_pods_ready.requeuing_strategy;
        let earlier = transition.status.requeue_state.as_ref().and_then(|it| it.count).unwrap_or(0);
        if strategy.backoff_limit_count.is_some_and(|limit| earlier >= limit) {
            let message = "exceeding the maximum number of re-queuing retries";
            return transition.deactivate(
                "RequeuingLimitExceeded",
                "RequeuingLimitExceeded",
                message,
            );
        }
        let seconds = (i64::from(strategy.backoff_base_seconds) << earlier.clamp(0, 31))
            .min(strategy.backoff_max_seconds.into());
        let at = after(&transition.stamp.time(), SignedDuration::from_secs(seconds));
        let state = transition.status.requeue_state.get_or_insert_default();
        (state.count, state.requeue_at) = (Some(earlier.saturating_add(1)), Some(Time(at)));
        transition.evict("PodsReadyTimeout", cause, "Exceeded the PodsReady timeout");
    }
}

fn execution_deadline(record: &WorkloadRecord) -> Option<Timestamp> {
    let limit = record.spec.max_execution_seconds.filter(|_| record.may_run())?;
    let left = i64::from(limit)
        - i64::from(record.status.accumulated_past_execution_time_seconds.unwrap_or(0));
    Some(after(
        &record.true_condition(ADMITTED)?.last_transition_time,
        SignedDuration::from_secs(left),
    ))
}
