//! Each transition of the lifecycle as one write to a Workload.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quotum_api::kueue::names::conditions::{ADMITTED, DEACTIVATION_TARGET};
use quotum_api::kueue::{CheckState, WorkloadStatus};
use quotum_engine::{Second, WorkloadId};
use quotum_lifecycle::{DeactivationCause, Eviction, EvictionReason, Transition, UnreserveReason};
use quotum_reconcile::{Change, Importance, Name, Step};
use serde_json::json;

use super::status_editor::UNSATISFIED_CHECKS;
use super::typed_status::{self, WAIT_FOR_RECOVERY, WAIT_FOR_START};
use super::{PendingReason, StatusEditor, WorkloadRecord, admission, preemption};
use crate::explain::unanswered_check;
use crate::placement::write_placement;
use crate::view::View;

/// The write that carries out a transition. Absent if the status shows it already.
pub(super) fn write(
    view: View,
    name: &Name,
    record: &WorkloadRecord,
    transition: &Transition,
) -> Option<Step> {
    let (id, mut editor) = (record.id?, StatusEditor::new(view, name, record));
    match transition {
        Transition::Reserve { at, checks, requeue } => {
            // Victims are ordered by this time, so it must read back as the engine has it.
            editor.stamp.now = time(*at).0;
            editor.list_checks(checks);
            if let Some(reason) = requeue {
                editor.requeue(*reason);
            }
            editor.reserve(reserved_admission(view, id)?);
            point_out_unsupported_checks(view, &mut editor);
            editor.admit_if_checks_pass();
        }
        Transition::Admit { checks } => {
            editor.list_checks(checks);
            point_out_unsupported_checks(view, &mut editor);
            editor.admit_if_checks_pass();
        }
        Transition::Unreserve(reason) => unreserve(&mut editor, record, *reason),
        Transition::Evict(eviction) => evict(&mut editor, record, eviction),
        Transition::ReplaceNodes => replace_nodes(view, id, &mut editor),
        Transition::MarkForDeactivation(cause) => {
            mark_for_deactivation(&mut editor, record, *cause);
        }
        Transition::Deactivate => {
            return Some(Change::Patch(json!({"spec": {"active": false}})).into());
        }
        Transition::EvictInactive => evict_inactive(&mut editor, record),
        Transition::Requeue(reason) => editor.requeue(*reason),
        Transition::ClearBackoff => editor.clear_backoff(),
        Transition::PodsReady(is_ready) => editor.pods_ready(*is_ready),
        Transition::Release => editor.release(),
    }
    check_against_lifecycle(&editor, transition);
    // Kueue clears these fields by leaving them out of an apply, which works only if it owns them.
    match transition {
        Transition::Reserve { .. }
        | Transition::ReplaceNodes
        | Transition::MarkForDeactivation(_)
        | Transition::Requeue(_)
        | Transition::ClearBackoff
        | Transition::Evict(Eviction::AdmissionCheck { .. } | Eviction::PodsReadyTimeout { .. }) => {
            editor.apply()
        }
        _ => editor.patch(),
    }
}

/// Asserts in debug builds that an edit leaves a Workload in the state in which the same transition leaves a row.
pub(super) fn check_against_lifecycle(editor: &StatusEditor, transition: &Transition) {
    if cfg!(debug_assertions) {
        let (mut expected, written) =
            (typed_status::read(editor.original()), typed_status::read(&editor.status));
        expected.apply(transition, Second(editor.stamp.now.as_second()));
        debug_assert_eq!(written, expected, "after {transition:?}");
    }
}

/// Says on a Workload that quotum cannot answer one of its checks. The check is left as it is,
/// since some other controller may yet answer it.
pub(super) fn point_out_unsupported_checks(view: View, editor: &mut StatusEditor) {
    let Some(cause) = unanswered_check(view, &typed_status::read(&editor.status)) else { return };
    let message = format!("The workload is not admitted: {cause}");
    if editor.status.condition(ADMITTED).is_none_or(|it| it.message != message) {
        editor.set(ADMITTED, false, UNSATISFIED_CHECKS, &message);
        editor.announce(Importance::Warning, UNSATISFIED_CHECKS, message);
    }
}

fn time(second: Second) -> Time {
    Time(crate::to_timestamp(second))
}

fn reserved_admission(view: View, id: WorkloadId) -> Option<quotum_api::kueue::Admission> {
    let reserved = view.lifecycle.unwritten_reservation(id).zip(view.lifecycle.reservation(id));
    debug_assert!(reserved.is_some(), "a reservation is to be written that the engine lacks");
    reserved.map(|(shape, held)| admission::write(view.capacity(), shape, &held.admission))
}

fn unreserve(editor: &mut StatusEditor, record: &WorkloadRecord, reason: UnreserveReason) {
    let local = format!("LocalQueue {}", record.spec.local_queue.name);
    let cluster =
        format!("ClusterQueue {}", record.reservation().map_or("", |it| &it.cluster_queue));
    let stopped = |queue| (PendingReason::SUSPENDED, format!("{queue} is stopped"));
    let deleted =
        |queue| (PendingReason::MISCONFIGURED, format!("{queue} is terminating or missing"));
    let (reason, message) = match reason {
        UnreserveReason::LocalQueueStopped => stopped(local),
        UnreserveReason::LocalQueueDeleted => deleted(local),
        UnreserveReason::ClusterQueueStopped => stopped(cluster),
        UnreserveReason::ClusterQueueDeleted => deleted(cluster),
        UnreserveReason::TopologyDelayed => (
            PendingReason::PENDING_EVALUATION,
            "Quota is reserved again once the pods can be placed".into(),
        ),
    };
    editor.unreserve(reason, &message);
}

/// The checks that are in `state`, each with its message, as one line of text.
fn checks_in(status: &WorkloadStatus, state: CheckState) -> String {
    let checks = status.admission_checks.iter().filter(|it| it.state == state);
    let mut checks: Vec<_> = checks
        .map(|it| match &*it.message {
            "" => format!("\"{}\"", it.name),
            message => format!("\"{}\" ({message})", it.name),
        })
        .collect();
    checks.sort_unstable();
    let plural = if checks.len() > 1 { "s" } else { "" };
    format!("AdmissionCheck{plural} in {state:?} state: {}", checks.join("; "))
}

fn evict(editor: &mut StatusEditor, record: &WorkloadRecord, eviction: &Eviction) {
    let mut cause = "";
    let message = match eviction {
        Eviction::Preempted { reason, .. } => return preemption::write(editor, record, *reason),
        Eviction::Revoked => {
            "Preempted because its quota was already in use when it was reserved".into()
        }
        Eviction::QuotaMoved => {
            "Preempted because a QuotaGrant began or ended, which took away the quota that it used"
                .into()
        }
        Eviction::NodeFailures { hosts } => {
            format!(
                "Workload was evicted as there was no replacement for unhealthy node(s): {hosts}"
            )
        }
        Eviction::Outgrown(how) => how.clone(),
        Eviction::StartRefused => "The API server keeps refusing to start the job".into(),
        Eviction::LocalQueueStopped => "The LocalQueue is stopped".into(),
        Eviction::ClusterQueueStopped => "The ClusterQueue is stopped".into(),
        Eviction::AdmissionCheck { retry_at } => {
            if let Some(at) = retry_at {
                editor.status.requeue_state.get_or_insert_default().requeue_at = Some(time(*at));
            }
            format!("Evicted due to {}", checks_in(&record.status, CheckState::Retry))
        }
        Eviction::PodsReadyTimeout { was_ready, count, retry_at } => {
            let state = editor.status.requeue_state.get_or_insert_default();
            (state.count, state.requeue_at) = (Some(*count), Some(time(*retry_at)));
            cause = if *was_ready { WAIT_FOR_RECOVERY } else { WAIT_FOR_START };
            format!("Exceeded the PodsReady timeout {}", editor.name)
        }
    };
    editor.evict(eviction.reason(), cause, &message);
}

fn replace_nodes(view: View, id: WorkloadId, editor: &mut StatusEditor) {
    let replacement = view.lifecycle.unwritten_node_replacement(id);
    let (Some(replacement), Some(admission)) = (replacement, &mut editor.status.admission) else {
        return debug_assert!(false, "nodes are to be replaced in a Workload that has none");
    };
    for (index, assignment) in admission.pod_set_assignments.iter_mut().enumerate() {
        assignment.topology_assignment = write_placement(&replacement.to, index);
    }
    editor.status.unhealthy_nodes.clear();
    let message = format!("Moved the pods of unhealthy node(s): {}", replacement.hosts);
    editor.announce(Importance::Warning, "ReplacedNodes", message);
}

fn mark_for_deactivation(
    editor: &mut StatusEditor,
    record: &WorkloadRecord,
    cause: DeactivationCause,
) {
    let (message, event, note) = match cause {
        DeactivationCause::AdmissionCheck => {
            let rejections = checks_in(&record.status, CheckState::Rejected);
            (
                rejections.clone(),
                "AdmissionCheckRejected",
                format!("Deactivated due to {rejections}"),
            )
        }
        DeactivationCause::MaximumExecutionTimeExceeded => {
            let limit = record.spec.max_execution_seconds.unwrap_or_default();
            (
                "exceeding the maximum execution time".into(),
                cause.name(),
                format!("The maximum execution time ({limit}s) exceeded"),
            )
        }
        DeactivationCause::RequeuingLimitExceeded | DeactivationCause::Other => {
            let message = "exceeding the maximum number of re-queuing retries";
            (message.into(), cause.name(), format!("Deactivated due to {message}"))
        }
    };
    editor.set(DEACTIVATION_TARGET, true, cause.name(), &message);
    editor.announce(Importance::Warning, event, note);
}

fn evict_inactive(editor: &mut StatusEditor, record: &WorkloadRecord) {
    if !record.is_evicted() {
        let target = record.true_condition(DEACTIVATION_TARGET);
        let why = target.map(|it| format!(" due to {}", it.message)).unwrap_or_default();
        let (cause, message) =
            (target.map_or("", |it| &it.reason), format!("The workload is deactivated{why}"));
        editor.evict(EvictionReason::Deactivated(None), cause, &message);
    }
    editor.status.conditions.retain(|it| it.type_ != DEACTIVATION_TARGET);
    editor.status.requeue_state = None;
}
