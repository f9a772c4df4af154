//! Why a workload waits, as plain sentences for people. Conditions have Kueue's words instead.

mod obstacles;

use quotum_api::kueue::CheckState;
use quotum_engine::{QueueId, Wait, WaitCause, WorkloadId};
use quotum_lifecycle::{DeactivationCause, EvictionReason, NotQueuedReason};

use super::{STANDS_ASIDE, WaitReason, timeline, unanswered_check};
use crate::budgets::words;
use crate::view::View;

type Namer<'a> = &'a dyn Fn(WorkloadId) -> Option<String>;

/// The sentences for a reason. There are none for a reason that does not come from admission.
pub(crate) fn sentences(
    view: View,
    id: WorkloadId,
    reason: &WaitReason,
    name: Namer,
) -> Vec<String> {
    match reason {
        WaitReason::StandsAside => vec![STANDS_ASIDE.into()],
        WaitReason::NotQueued(reason) => vec![not_queued(view, id, reason)],
        WaitReason::AdmissionChecks => vec![open_checks(view, id)],
        WaitReason::Quota(wait) => {
            let queue = view.capacity().workload(id).and_then(|it| it.queue());
            queue.map(|queue| pending(view, id, queue, wait, name)).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

fn inactive(view: View, queue: &str) -> String {
    match view.catalog.quotas().causes_of_inactivity(queue) {
        [] => format!("ClusterQueue {queue} admits nothing"),
        causes => format!("ClusterQueue {queue} admits nothing: {}", causes.join(", and ")),
    }
}

fn checks_where(view: View, id: WorkloadId, is_wanted: impl Fn(CheckState) -> bool) -> String {
    let checks = view.lifecycle.status(id).checks.iter().filter(|it| is_wanted(it.state));
    match &checks.map(|it| &*it.name).collect::<Vec<_>>()[..] {
        [] => "an AdmissionCheck".into(),
        names => format!("AdmissionCheck {}", names.join(" and ")),
    }
}

fn open_checks(view: View, id: WorkloadId) -> String {
    let checks = checks_where(view, id, |it| it != CheckState::Ready);
    let unanswered = unanswered_check(view, view.lifecycle.status(id));
    let cause = unanswered.map(|it| format!(": {it}")).unwrap_or_default();
    format!("it has its quota, and waits for {checks} to pass{cause}")
}

fn not_queued(view: View, id: WorkloadId, reason: &NotQueuedReason) -> String {
    let local_id = view.lifecycle.spec(id).local_queue;
    let named = view.workloads.by_id(id).map(|(_, record)| &record.spec.local_queue);
    let local = named.or(local_id.map(|it| view.catalog.quotas().local_name(it)));
    let (namespace, local) = local.map_or(("", ""), |it| (&it.namespace, &it.name));
    let queue = view.lifecycle.queues().local(local_id);
    let queue = queue.map_or("", |it| view.capacity().name_of(it.cluster_queue));
    let evicted_for = view.lifecycle.status(id).evicted.map(|it| it.reason);
    match reason {
        NotQueuedReason::Deleting => "it is being deleted".into(),
        NotQueuedReason::Deactivated => format!("it was deactivated{}", deactivation(evicted_for)),
        NotQueuedReason::OnHold => "its own controller has put it on hold".into(),
        NotQueuedReason::Gated(gates) => format!("it is held by the admission gates {gates}"),
        NotQueuedReason::Invalid(problem) => format!("its Workload is invalid: {problem}"),
        NotQueuedReason::LocalQueueMissing if namespace.is_empty() => {
            format!("there is no ClusterQueue {local}")
        }
        NotQueuedReason::LocalQueueMissing => {
            format!("there is no LocalQueue {local} in namespace {namespace}")
        }
        NotQueuedReason::LocalQueueStopped => {
            format!("LocalQueue {namespace}/{local} is on hold")
        }
        NotQueuedReason::ClusterQueueMissing => format!("there is no ClusterQueue {queue}"),
        NotQueuedReason::ClusterQueueInactive => inactive(view, queue),
        NotQueuedReason::Unsupported(feature) => format!("quotum does not support {feature}"),
        NotQueuedReason::BackingOff(None) => "it was evicted, and has not been queued again".into(),
        NotQueuedReason::BackingOff(Some(until)) => {
            let cause = match evicted_for {
                Some(EvictionReason::PodsReadyTimeout) => "its pods were not ready in time",
                Some(EvictionReason::AdmissionCheck) => "an AdmissionCheck asked for a retry",
                _ => "it was evicted",
            };
            format!("{cause}, so it backs off until {until}")
        }
        NotQueuedReason::FailedChecks => {
            let has_failed = |it| matches!(it, CheckState::Retry | CheckState::Rejected);
            format!("it has failed {}", checks_where(view, id, has_failed))
        }
        NotQueuedReason::NamespaceMismatch => {
            format!(
                "the namespaceSelector of ClusterQueue {queue} does not select namespace {namespace}"
            )
        }
        NotQueuedReason::PodsRefused(why) => why.to_string(),
        NotQueuedReason::OverBudget(hold) => words::held(view, *hold),
    }
}

fn deactivation(evicted_for: Option<EvictionReason>) -> &'static str {
    use DeactivationCause::*;
    match evicted_for {
        Some(EvictionReason::Deactivated(Some(AdmissionCheck))) => {
            ", because an AdmissionCheck rejected it"
        }
        Some(EvictionReason::Deactivated(Some(MaximumExecutionTimeExceeded))) => {
            ", because it reached its maximum execution time"
        }
        Some(EvictionReason::Deactivated(Some(RequeuingLimitExceeded))) => {
            ", because its pods were too often not ready in time"
        }
        _ => ": its Workload has spec.active set to false",
    }
}

fn pending(view: View, id: WorkloadId, queue: QueueId, wait: &Wait, name: Namer) -> Vec<String> {
    let capacity = view.capacity();
    let mut all = obstacles::sentences(view, queue, &wait.shortages);
    let count = |victims: usize| format!("{victims} job{}", if victims == 1 { "" } else { "s" });
    all.extend(match wait.cause {
        WaitCause::QueueInactive => return vec![inactive(view, capacity.name_of(queue))],
        WaitCause::NeverFits | WaitCause::NoRoom => None,
        WaitCause::PreemptionBanned => Some("evicting for it would repeat a loop of evictions".into()),
        WaitCause::Preempting { victims } => {
            Some(format!("it has evicted {}, and waits for the pods to stop", count(victims)))
        }
        WaitCause::AwaitingVictims { victims } => {
            Some(format!("it waits for the pods of {} that others have evicted to stop", count(victims)))
        }
        WaitCause::Reserved { .. } | WaitCause::ReservedFor { .. } | WaitCause::MinRunTime { .. } | WaitCause::QuotaEnds { .. } | WaitCause::QuotaBegins { .. } => timeline::sentence(view, id, wait.cause, name),
_ if view.lifecycle.is_blocked() => Some(
            "blockAdmission admits nothing until the pods of every workload that holds quota are ready".into(),
        ),
        WaitCause::Behind { head } if capacity.queue_spec(queue).strict_fifo => {
            let head = name(head).unwrap_or("an earlier job".into());
            Some(format!("it waits behind {head}, since the queue is StrictFIFO"))
        }
        WaitCause::HeldFor { head } => {
            let other = capacity.workload(head).and_then(|it| it.queue());
            let other = other.map_or("", |it| capacity.name_of(it));
            let head = name(head).unwrap_or("a job".into());
            Some(format!(
                "the room is held for {head}, which is the head of the StrictFIFO ClusterQueue {other} and cannot start yet"
            ))
        }
        WaitCause::Behind { .. } | WaitCause::LostRace if all.is_empty() => {
            Some("there is room for it, so it starts when it is next tried".into())
        }
        WaitCause::Behind { .. } | WaitCause::LostRace => {
            Some("it can make room by evicting, which it does when it is next tried".into())
        }
    });
    let refused = view.workloads.by_id(id).and_then(|(_, it)| it.evicts_nobody_since(view.now()));
    all.extend(refused.map(|at| {
        format!("it evicts nobody, as the API server refused its admission or its start at {at:.0}")
    }));
    all
}
