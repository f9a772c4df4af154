//! The words for why a workload is not queued, or waits in its queue.

use quotum_api::config::Gate;
use quotum_engine::{Wait, WaitCause, WorkloadId};
use quotum_lifecycle::NotQueuedReason;

use super::shortages::shortage;
use super::timeline;
use crate::budgets::words;
use crate::view::View;
use crate::workloads::{PREEMPTING, PREEMPTION_BANNED};

const LOST_RACE: &str = "Workload no longer fits after processing another workload";

pub(super) fn not_queued(view: View, id: WorkloadId, reason: &NotQueuedReason) -> String {
    let local_id = view.lifecycle.spec(id).local_queue;
    let named = view.workloads.by_id(id).map(|(_, record)| &record.spec.local_queue);
    let local =
        named.or(local_id.map(|it| view.catalog.quotas().local_name(it))).map_or("", |it| &it.name);
    let queue = view
        .lifecycle
        .queues()
        .local(local_id)
        .map_or("", |it| view.capacity().name_of(it.cluster_queue));
    match reason {
        NotQueuedReason::Deleting => "The workload is being deleted".into(),
        NotQueuedReason::Deactivated => "The workload is deactivated".into(),
        NotQueuedReason::OnHold => "The workload is on hold".into(),
        NotQueuedReason::Gated(gates) => format!("Admission is gated by: {gates}"),
        NotQueuedReason::Invalid(problem) => format!("The workload is invalid: {problem}"),
        NotQueuedReason::LocalQueueMissing => format!("LocalQueue {local} doesn't exist"),
        NotQueuedReason::LocalQueueStopped => format!("LocalQueue {local} is inactive"),
        NotQueuedReason::ClusterQueueMissing => format!("ClusterQueue {queue} doesn't exist"),
        NotQueuedReason::ClusterQueueInactive => format!("ClusterQueue {queue} is inactive"),
        NotQueuedReason::Unsupported(feature) => format!("quotum does not support {feature}"),
        NotQueuedReason::BackingOff(None) => "The workload has not been requeued".into(),
        NotQueuedReason::BackingOff(Some(until)) => {
            format!("The workload is backing off until {until}")
        }
        NotQueuedReason::FailedChecks => "The workload has failed admission checks".into(),
        NotQueuedReason::NamespaceMismatch => {
            "workload namespace doesn't match ClusterQueue selector".into()
        }
        NotQueuedReason::PodsRefused(why) => why.to_string(),
        NotQueuedReason::OverBudget(hold) => {
            format!("The workload is held: {}", words::held(view, *hold))
        }
    }
}

pub(super) fn pending(view: View, id: WorkloadId, wait: &Wait) -> String {
    let queue_of = |id| {
        let queue = view.capacity().workload(id).and_then(|it| it.queue());
        queue.map_or("", |it| view.capacity().name_of(it))
    };
    let shortages: Vec<_> = wait.shortages.iter().map(|it| shortage(view, it)).collect();
    let short = shortages.join("; ");
    let after_short =
        |it: &str| if short.is_empty() { it.into() } else { format!("{short}. {it}") };
    let message = match wait.cause {
        WaitCause::QueueInactive => format!("ClusterQueue {} is inactive", queue_of(id)),
        WaitCause::NeverFits | WaitCause::NoRoom => short,
        WaitCause::PreemptionBanned => after_short(PREEMPTION_BANNED),
        WaitCause::Preempting { victims } => {
            after_short(&format!("{PREEMPTING} {victims} workload(s)"))
        }
        WaitCause::AwaitingVictims { victims } => {
            after_short(&format!("It starts when {victims} evicted workload(s) have stopped"))
        }
        WaitCause::Reserved { .. }
        | WaitCause::ReservedFor { .. }
        | WaitCause::MinRunTime { .. }
        | WaitCause::QuotaEnds { .. }
        | WaitCause::QuotaBegins { .. } => {
            let mut sentence =
                timeline::sentence(view, id, wait.cause, &|_| None).unwrap_or_default();
            sentence.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
            after_short(&sentence)
        }
        _ if view.lifecycle.is_blocked() => {
            "waiting for all admitted workloads to be in PodsReady condition".into()
        }
        WaitCause::Behind { .. } => "an earlier workload is blocking the ClusterQueue".into(),
        WaitCause::HeldFor { head } => {
            format!(
                "{LOST_RACE}. The room is held for the first workload of ClusterQueue {}",
                queue_of(head)
            )
        }
        WaitCause::LostRace
            if view.configuration().is_on(Gate::UnadmittedWorkloadsObservability) =>
        {
            "Workload is pending evaluation in the scheduling queue".into()
        }
        WaitCause::LostRace => LOST_RACE.into(),
    };
    match view.workloads.by_id(id).and_then(|(_, record)| record.evicts_nobody_since(view.now())) {
        Some(at) => format!(
            "{message}. It evicts nobody, as the API server refused its admission or its start at {at:.0}"
        ),
        None => message,
    }
}
