//! Reading a Workload's conditions as the lifecycle's [`Status`].

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use quotum_api::kueue::WorkloadStatus;
use quotum_api::kueue::names::conditions::{
    ADMITTED, DEACTIVATION_TARGET, EVICTED, PODS_READY, QUOTA_RESERVED, REQUEUED,
};
use quotum_engine::Second;
use quotum_lifecycle::{
    Check, DeactivationCause, Evicted, EvictionReason, Phase, Readiness, Requeue, Status,
};
use quotum_reconcile::is_true;

/// The reason of a false `PodsReady` condition where the pods have yet to be ready.
pub(super) const WAIT_FOR_START: &str = "WaitForStart";
/// The reason of a false `PodsReady` condition where the pods had been ready.
pub(super) const WAIT_FOR_RECOVERY: &str = "WaitForRecovery";

fn second(time: &Time) -> Second {
    Second(time.0.as_second())
}

fn since(condition: &Condition) -> Second {
    second(&condition.last_transition_time)
}

pub(super) fn read(status: &WorkloadStatus) -> Status {
    let holding = |type_| status.condition(type_).filter(is_true);
    let evicted = holding(EVICTED)
        .map(|it| Evicted { reason: EvictionReason::parse(&it.reason), at: since(it) });
    let reserved_at = status.admission.as_ref().and(holding(QUOTA_RESERVED)).map(since);
    let backoff = status.condition(REQUEUED).filter(|it| it.status == "False");
    let backoff = backoff.map(|it| EvictionReason::parse(&it.reason));
    let phase = match (reserved_at, holding(ADMITTED).map(since)) {
        (Some(reserved_at), admitted_at) if evicted.is_some() => {
            Phase::Evicting { reserved_at, admitted_at }
        }
        (Some(reserved_at), Some(since)) => Phase::Admitted { reserved_at, since },
        (Some(since), None) => Phase::Reserved { since },
        (None, _) => backoff.map_or(Phase::Pending, Phase::BackingOff),
    };
    let pods = match status.condition(PODS_READY) {
        Some(it) if is_true(&it) => Readiness::Ready,
        Some(it) if it.reason == WAIT_FOR_RECOVERY => Readiness::Recovering(since(it)),
        _ => Readiness::Starting,
    };
    let checks = status.admission_checks.iter().map(|check| {
        let answered_at = second(&check.last_transition_time).0;
        let retry_at =
            check.requeue_after_seconds.map(|wait| Second(answered_at + i64::from(wait)));
        Check { name: check.name.as_str().into(), state: check.state, retry_at }
    });
    let requeue = status.requeue_state.as_ref();
    let requeue =
        requeue.map(|it| Requeue { count: it.count, at: it.requeue_at.as_ref().map(second) });
    let has_timed_out = reserved_at.is_none()
        && evicted.is_some_and(|it| it.reason == EvictionReason::PodsReadyTimeout);
    Status {
        released: status.condition(QUOTA_RESERVED).filter(|_| has_timed_out).map(since),
        backs_off_early: backoff.is_some() && matches!(phase, Phase::Evicting { .. }),
        phase,
        pods,
        evicted,
        requeue: requeue.unwrap_or_default(),
        checks: checks.collect(),
        deactivation: holding(DEACTIVATION_TARGET).map(|it| DeactivationCause::parse(&it.reason)),
        past_execution_seconds: status.accumulated_past_execution_time_seconds.unwrap_or(0),
    }
}
