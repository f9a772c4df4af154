//! The next write that a Workload needs.

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::annotations::POD_CHARGES;
use quotum_api::kueue::{DelayedTopologyRequestState, UnhealthyNode};

use quotum_lifecycle::{Eviction, Phase, Transition, UnreserveReason};
use quotum_reconcile::{Change, Name, Step};
use serde_json::json;

use super::failed_writes::stop_deadline;
use super::retention::{job_removal_time, removal_time};

use super::{Owner, StatusEditor, WorkloadEditor, WorkloadRecord, preemption, transitions};

use crate::pod_usage::PodUsage;
use crate::pods::write_charges;
use crate::view::View;
use crate::{groups, jobs};

/// The most entries that the schema allows in `status.unhealthyNodes`.
const MAX_UNHEALTHY_NODES: usize = 8;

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
            .or_else(|| list_unhealthy_nodes(view, name, record))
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
        true => [removal_time(view.configuration(), record), None, None, None, None],
        false => [
            awaits_job.then_some(record.job_deadline),
            job_removal_time(view.configuration(), record),
            stop_deadline(view, name, record),
            jobs::end_of_admitted_limit(view, name, record),
            record.refusals.as_ref().and_then(|it| it.next_change(view.now())),
        ],
    };
    deadlines.into_iter().flatten().filter(|at| *at > view.now()).min()
}

fn finished_step(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    let is_expired = removal_time(view.configuration(), record).is_some_and(|at| at <= view.now());
    let is_over = is_expired || jobs::is_in_the_way(view, name, record);
    let event = is_expired.then(|| {
        record.meta.event(
            name.key(Kind::Workload),
            "Deleted",
            "Deleted finished workload due to elapsed retention",
        )
    });
    let delete = (is_over && !record.meta.is_deleting)
        .then(|| Step { events: Vec::from_iter(event), ..Change::Delete.into() });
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
            let mut editor = StatusEditor::new(view, name, record);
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

/// The write that lists the Workload's lost nodes in `status.unhealthyNodes`, or takes those off that have returned.
fn list_unhealthy_nodes(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    let lost = view.lifecycle.lost_hosts(record.id?);
    let lost = &lost[..lost.len().min(MAX_UNHEALTHY_NODES)];
    if record.status.unhealthy_nodes.iter().map(|it| &it.name).eq(lost) {
        return None;
    }
    let mut editor = StatusEditor::new(view, name, record);
    editor.status.unhealthy_nodes =
        lost.iter().map(|it| UnhealthyNode { name: it.clone() }).collect();
    // Only a patch clears what another manager wrote.
    if lost.is_empty() { editor.patch() } else { editor.apply() }
}

fn write_new_priority(record: &WorkloadRecord) -> Option<Step> {
    let priority = record.new_priority.filter(|it| *it != record.spec.priority)?;
    Some(Change::Patch(json!({"spec": {"priority": priority}})).into())
}
