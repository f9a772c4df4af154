//! The next write that a Workload needs.

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::annotations::POD_CHARGES;
use quotum_api::kueue::DelayedTopologyRequestState;
use quotum_api::kueue::names::conditions::QUOTA_RESERVED;
use quotum_engine::{State, WaitCause};
use quotum_lifecycle::{Eviction, NotQueuedReason, Phase, Transition, UnreserveReason};
use quotum_reconcile::{Change, Importance, Name, Step};
use serde_json::json;

use super::failed_writes::stop_deadline;
use super::retention::{job_removal_time, removal_time};
use super::stored::WaitsFor;
use super::{
    Owner, StatusEditor, WorkloadEditor, WorkloadRecord, admission, preemption, transitions,
};
use crate::explain::{self, Explanation, WaitReason};
use crate::pod_usage::PodUsage;
use crate::pods::write_charges;
use crate::view::View;
use crate::{groups, jobs};

/// The next write that starts, stops or frees something, for a Workload that exists.
pub(crate) fn next_step(editor: &mut WorkloadEditor, name: &Name, pods: &PodUsage) -> Option<Step> {
    let transition =
        editor.workloads.id_of(name).and_then(|id| editor.lifecycle.next_transition(id));
    let deadline = next_deadline(editor.view(pods), name, editor.workloads.get(name)?);
    editor.context.work_queue.set_deadline(&name.key(Kind::Workload), deadline);

    let (view, record) = (editor.view(pods), editor.workloads.get(name)?);
    if record.is_finished() {
        return finished_step(view, name, record);
    }
    // A Workload that is not its job's, or whose job is over, gets no further in its life.
    let ending = || {
        (jobs::adopt_prebuilt(view, name, record))
            .or_else(|| jobs::delete_duplicate(view, name, record))
            .or_else(|| jobs::ending_step(view, name, record))
    };
    // Others wait for a decision to be carried out, and quota stays charged until it is.
    let decision = || {
        let urgent = transition.as_ref().filter(|it| it.is_urgent())?;
        let is_preemption = matches!(urgent, Transition::Evict(Eviction::Preempted { .. }));
        let annotation = if is_preemption { preemption::store(record) } else { None };
        annotation.or_else(|| transitions::write(view, name, record, urgent))
    };
    // What the job says comes before timeouts, since it may say that its pods are ready.
    let from_job = || {
        (write_least_charges(record))
            .or_else(|| clear_unhealthy_nodes(view, name, record))
            .or_else(|| groups::follow_group(view, name, record))
            .or_else(|| jobs::follow_job(view, name, record))
    };
    ending()
        .or_else(decision)
        .or_else(from_job)
        .or_else(|| other_transition(view, name, record, transition.as_ref()))
        .or_else(|| write_new_priority(record))
}

/// The next moment at which time alone changes something for a Workload, apart from the lifecycle's timers.
fn next_deadline(view: View, name: &Name, record: &WorkloadRecord) -> Option<Timestamp> {
    let awaits_job = record.spec.owner != Owner::Unmanaged && view.job_of(record).is_none();
    let deadlines = match record.is_finished() {
        true => [removal_time(view.configuration(), record), None, None, None],
        false => [
            awaits_job.then_some(record.job_deadline),
            job_removal_time(view.configuration(), record),
            stop_deadline(view, name, record),
            record.refusals.as_ref().and_then(|it| it.next_change(view.now())),
        ],
    };
    deadlines.into_iter().flatten().filter(|at| *at > view.now()).min()
}

fn finished_step(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    let is_over = removal_time(view.configuration(), record).is_some_and(|at| at <= view.now())
        || jobs::is_in_the_way(view, name, record);
    let delete = (is_over && !record.meta.is_deleting).then(|| Change::Delete.into());
    record.meta.set_finalizer(false).or(delete)
}

fn other_transition(
    view: View,
    name: &Name,
    record: &WorkloadRecord,
    transition: Option<&Transition>,
) -> Option<Step> {
    let awaits_checks = matches!(view.lifecycle.status(record.id?).phase, Phase::Reserved { .. });
    let mut assignments = record.reservation().into_iter().flat_map(|it| &it.pod_set_assignments);
    let is_unplaced = assignments
        .any(|it| it.delayed_topology_request == Some(DelayedTopologyRequestState::Pending));
    match transition {
        None | Some(Transition::Admit { .. }) if awaits_checks && is_unplaced => {
            transitions::write(
                view,
                name,
                record,
                &Transition::Unreserve(UnreserveReason::TopologyDelayed),
            )
        }
        None if awaits_checks => {
            let mut editor = StatusEditor::new(name, record, view.context);
            transitions::point_out_unsupported_checks(view, &mut editor);
            editor.patch()
        }
        _ => transitions::write(view, name, record, transition?),
    }
}

fn write_least_charges(record: &WorkloadRecord) -> Option<Step> {
    if !record.has_unwritten_charges || record.spec.has_unreadable_charges {
        return None;
    }
    let sets = record.spec.pod_sets.iter();
    let charges = sets.filter_map(|it| Some((it.name.clone(), *it.least_charge.clone()?)));
    let annotations = json!({POD_CHARGES: write_charges(charges.collect())});
    Some(Change::Patch(json!({"metadata": {"annotations": annotations}})).into())
}

/// The write that clears `status.unhealthyNodes`. Kueue lists a node there before it replaces it, and quotum finds lost
/// nodes itself.
fn clear_unhealthy_nodes(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    if record.status.unhealthy_nodes.is_empty() {
        return None;
    }
    let mut editor = StatusEditor::new(name, record, view.context);
    editor.status.unhealthy_nodes.clear();
    editor.patch()
}

fn write_new_priority(record: &WorkloadRecord) -> Option<Step> {
    let priority = record.new_priority.filter(|it| *it != record.spec.priority)?;
    Some(Change::Patch(json!({"spec": {"priority": priority}})).into())
}

/// Whether there may be something to say about why a Workload waits. As in Kueue, one that has
/// never been the head of its queue gets no message, so a long backlog costs no writes.
pub(crate) fn has_report(view: View, record: &WorkloadRecord) -> bool {
    let state = record.id.and_then(|id| view.capacity().workload(id)).map(|it| &it.state);
    record.was_tried
        || state == Some(&State::NotQueued)
        || record.refusals.as_ref().is_some_and(|it| it.is_unwritable)
}

/// The write that says on a waiting Workload why it waits.
pub(crate) fn next_report(
    editor: &mut WorkloadEditor,
    name: &Name,
    pods: &PodUsage,
) -> Option<Step> {
    let (view, record) = (editor.view(pods), editor.workloads.get(name)?);
    let id = record.id?;
    let has_quota = view.lifecycle.reservation(id).is_some() || record.reservation().is_some();
    if has_quota || !(has_report(view, record) || view.lifecycle.is_blocked()) {
        return None;
    }
    let explanation = explain::for_condition(editor, id, pods)?;
    let reason = condition_reason(&explanation.reason, editor.lifecycle.is_blocked())?;
    let step = write_why_it_waits(editor.view(pods), name, reason, explanation);
    if step.is_none() {
        editor.record_mut(name).was_tried = false;
    }
    step
}

/// The reason of the false `QuotaReserved` condition. Absent if the Workload's state has a condition of its own, or is
/// another controller's to report.
fn condition_reason(reason: &WaitReason, is_blocked: bool) -> Option<&'static str> {
    use NotQueuedReason as NotQueued;
    Some(match reason {
        WaitReason::NotQueued(reason) => match reason {
            NotQueued::Deleting
            | NotQueued::Deactivated
            | NotQueued::OnHold
            | NotQueued::BackingOff(_) => return None,
            NotQueued::Gated(_) => "AdmissionGated",
            NotQueued::FailedChecks | NotQueued::NamespaceMismatch | NotQueued::PodsRefused(_) => {
                "Pending"
            }
            _ => "Inadmissible",
        },
        _ if is_blocked => "Waiting",
        _ => "Pending",
    })
}

fn write_why_it_waits(view: View, name: &Name, reason: &str, why: Explanation) -> Option<Step> {
    let record = view.workloads.get(name)?;
    let waits_for = match &why.reason {
        WaitReason::Quota(wait) if wait.cause == WaitCause::PreemptionBanned => {
            Some(WaitsFor::EndOfPreemptionBan)
        }
        WaitReason::Quota(wait) if matches!(wait.cause, WaitCause::Preempting { .. }) => {
            Some(WaitsFor::Victims)
        }
        _ => None,
    };
    if record.may_be_annotated()
        && let Some(step) = record.spec.stored.before_message(&record.status, waits_for)
    {
        return Some(step);
    }
    let mut editor = StatusEditor::new(name, record, view.context);
    editor.set(QUOTA_RESERVED, false, reason, &why.message);
    if let WaitReason::Quota(_) = why.reason {
        editor.status.resource_requests =
            admission::requests(view.capacity(), &view.lifecycle.spec(record.id?).shape);
    }
    if record.status.condition(QUOTA_RESERVED).is_none_or(|old| old.reason != reason) {
        let importance = match why.reason {
            WaitReason::NotQueued(
                NotQueuedReason::Invalid(_) | NotQueuedReason::Unsupported(_),
            ) => Importance::Warning,
            _ => Importance::Routine,
        };
        editor.announce(importance, reason, why.message);
    }
    editor.apply()
}
