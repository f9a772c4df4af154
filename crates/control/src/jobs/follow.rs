//! Writes to a Workload that follow from what its job does.

use quotum_api::config::Gate;
use quotum_api::kueue::names::annotations;
use quotum_api::kueue::names::conditions::{FINISHED, PODS_READY, QUOTA_RESERVED};
use quotum_api::kueue::{PriorityClassKind, ReclaimablePod};
use serde_json::json;

use super::JobRecord;
use super::run::infos_at_start;
use super::time_limit::follow_run;
use crate::groups::is_starting_pods;
use crate::view::View;
use crate::workloads::{Owner, PendingReason, PodSetDigest, StatusEditor, WorkloadRecord};
use quotum_lifecycle::{EvictionReason, Readiness};
use quotum_reconcile::Step;
use quotum_reconcile::{Change, Name};

const OWNER_NOT_FOUND: &str = "OwnerNotFound";
const JOB_ON_HOLD: &str = "Job is on hold";

/// Finishes a Workload whose job is over, and removes the finalizer of one that is being deleted.
pub(crate) fn ending_step(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    let (job, is_owned) = (view.job_of(record), record.spec.owner != Owner::Unmanaged);
    let is_gone = match job {
        Some(job) => job.meta.is_deleting && !has_pods(view, name, job),
        None => record.spec.is_orphan || (is_owned && record.job_deadline <= view.now()),
    };
    let ending = job.and_then(|job| job.ending.as_ref());
    if view.pays_for_pods(name, record) {
        let has_ended = (is_gone || ending.is_some()) && !record.meta.is_deleting;
        return if has_ended { keep_only_remaining_pods(view, name, record) } else { None };
    }
    if record.meta.is_deleting {
        let is_idle = job.is_some_and(|job| {
            has_stopped(view, name, job) && !view.groups.has_pods_to_delete(name, record)
        });
        let is_free = is_gone || is_idle || ending.is_some() || !is_owned;
        return if is_free { record.meta.set_finalizer(false) } else { None };
    }
    let (reason, message) = match ending {
        Some(ending) => (if ending.succeeded { "Succeeded" } else { "Failed" }, &*ending.message),
        None if is_gone => (OWNER_NOT_FOUND, "The workload's owner no longer exists"),
        None => return None,
    };
    let mut editor = StatusEditor::new(view, name, record);
    if record.spec.is_for_one_pod && ending.is_none() && record.reservation().is_some() {
        editor.release_for_good();
    }
    editor.finish(reason, message);
    editor.events.extend(job.map(|job| {
        job.meta.event(
            job.key.clone(),
            "FinishedWorkload",
            format!("Workload '{name}' is declared finished"),
        )
    }));
    editor.patch()
}

/// Whether a job has pods that hold resources. The job's own count covers pods that the watch of pods has yet to show,
/// but it also goes on counting a pod on a lost node, which holds nothing.
fn has_pods(view: View, name: &Name, job: &JobRecord) -> bool {
    let usage = view.pod_usage.of(name);
    let lost = || view.pod_usage.lost_by(&job.meta.uid, view.now()).max(usage.lost as usize);
    usage.holding > 0 || (job.pods > 0 && (job.is_of_pods() || job.pods as usize > lost()))
}

/// Gives back the quota of all pods but those that an ended job has left running.
fn keep_only_remaining_pods(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    let usage = view.pod_usage.of(name);
    // Terminating pods are soon gone, and a parent's pods may get a new owner.
    if usage.staying == 0 || view.groups.pods_of(name).next().is_some() {
        return None;
    }
    let sets = record.spec.pod_sets.iter().enumerate();
    let unused = sets.filter_map(|(index, set)| spare(set, u32::MAX, usage.in_set(index)));
    let mut editor = StatusEditor::new(view, name, record);
    note_reclaimable(unused.collect(), &mut editor);
    editor.patch()
}

/// Whether a finished Workload has to be deleted: its name is needed again, or nothing would garbage-collect it.
pub(crate) fn is_in_the_way(view: View, name: &Name, record: &WorkloadRecord) -> bool {
    let was_abandoned =
        record.true_condition(FINISHED).is_some_and(|it| it.reason == OWNER_NOT_FOUND);
    let job = view.job_of(record);
    match &record.spec.owner {
        Owner::Pods { has_parent: true, .. } => was_abandoned,
        Owner::Pods { .. } => {
            view.groups.has_newcomers(name, record)
                && job.is_some_and(|it| it.request.prebuilt.is_none())
        }
        _ => was_abandoned && job.is_some_and(|it| !it.meta.is_deleting && it.ending.is_none()),
    }
}

/// Whether a job has stopped. It counts as running while a write that starts it may still take effect.
pub(crate) fn has_stopped(view: View, name: &Name, job: &JobRecord) -> bool {
    let is_starting = match job.is_of_pods() {
        true => is_starting_pods(view, name),
        false => view.context.work_queue.is_in_doubt(&job.key),
    };
    job.is_suspended && !job.is_stopping && !has_pods(view, name, job) && !is_starting
}

/// The next write that brings a Workload up to date with its job.
pub(crate) fn follow_job(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    let job = view.job_of(record)?;
    if record.meta.is_deleting || job.ending.is_some() {
        return None;
    }
    let reclaimable = reclaimable(view, name, job, record);
    let (is_reserved, request) = (record.reservation().is_some(), &job.request);
    let mut editor = StatusEditor::new(view, name, record);
    let is_redirected = job.is_suspended
        && request.prebuilt.is_none()
        && *record.spec.local_queue.name != request.queue_name;
    if job.is_on_hold != record.is_on_hold() && !job.is_of_pods() && job.can_be_on_hold() {
        match job.is_on_hold {
            true if has_pods(view, name, job) => return None,
            true => editor.put_on_hold(JOB_ON_HOLD),
            false => {
                editor.unreserve(PendingReason::PENDING_EVALUATION, "Job is no longer on hold");
            }
        }
    } else if is_reserved && record.is_evicted() {
        // A raised deadline has to be written before the Workload can be admitted again.
        if let Some(step) = follow_run(view, name, record) {
            return Some(step);
        }
        if !has_stopped(view, name, job) {
            return None;
        }
        editor.release();
        note_reclaimable(reclaimable, &mut editor);
    } else if !is_reserved && reclaimable != record.status.reclaimable_pods {
        // This comes first, since no pod set may shrink below its reclaimable count.
        note_reclaimable(reclaimable, &mut editor);
    } else if !job.matches(record) || is_redirected {
        return catch_up_with(view, job, name, record);
    } else if is_reserved && job.wants_back(record) {
        editor.evict(
            EvictionReason::Outgrown,
            "",
            "Its job needs quota again that it had given back",
        );
    } else if let Some(step) =
        copy_from_job(view, job, name, record).or_else(|| follow_run(view, name, record))
    {
        return Some(step);
    } else if job.is_suspended
        && record.may_run()
        && !view.pays_for_pods(name, record)
        && let Err(conflict) = infos_at_start(view, job, name, record)
    {
        editor.finish("FailedToStart", &conflict);
    } else {
        note_readiness(view, job, record, &mut editor);
        note_reclaimable(reclaimable, &mut editor);
    }
    editor.patch()
}

/// Updates, deletes or finishes a Workload that no longer describes its job.
fn catch_up_with(
    view: View,
    job: &JobRecord,
    name: &Name,
    record: &WorkloadRecord,
) -> Option<Step> {
    let request = &job.request;
    if !has_stopped(view, name, job) || request.problem.is_some() {
        return None;
    }
    if request.prebuilt.is_some() {
        let mut editor = StatusEditor::new(view, name, record);
        editor.finish("OutOfSync", "The prebuilt workload is out of sync with its user job");
        return editor.patch();
    }
    let mut patch = if job.is_of_pods() { json!({}) } else { request.patch_for(record) };
    patch["spec"]["queueName"] = json!(Some(&request.queue_name).filter(|it| !it.is_empty()));
    let (change, reason, verb) = match record.reservation() {
        // Deleting the Workload of gated pods would delete them too.
        Some(_) if job.is_of_pods() => return None,
        Some(_) => (Change::Delete, "DeletedWorkload", "Deleted"),
        None => (Change::Patch(patch), "UpdatedWorkload", "Updated"),
    };
    let event =
        job.meta.event(job.key.clone(), reason, format!("{verb} not matching Workload: {name}"));
    Some(Step::from(change).with_event(event))
}

fn note_readiness(view: View, job: &JobRecord, record: &WorkloadRecord, editor: &mut StatusEditor) {
    if view.configuration().effective_wait_for_pods_ready().is_none() {
        return;
    }
    if !record.is_admitted() {
        // Somebody else may have taken the reservation away.
        if record.id.is_some_and(|id| view.lifecycle.status(id).pods != Readiness::Starting) {
            editor.wait_for_start();
        }
    } else if record.may_run()
        && !job.is_suspended
        && job.is_ready != record.status.is_true(PODS_READY)
    {
        editor.pods_ready(job.is_ready);
    } else {
        editor.expect_pods();
    }
}

fn copy_from_job(
    view: View,
    job: &JobRecord,
    name: &Name,
    record: &WorkloadRecord,
) -> Option<Step> {
    let (spec, request) = (&record.spec, Some(&job.request).filter(|it| it.prebuilt.is_none())?);
    let updated = |patch, message| {
        Step::from(Change::Patch(patch)).with_event(job.meta.event(
            job.key.clone(),
            "UpdatedWorkload",
            message,
        ))
    };
    if request.gated_by() != spec.gated_by.as_deref() {
        let patch = json!({"metadata": {"annotations": {annotations::ADMISSION_GATED_BY: request.gated_by()}}});
        let message =
            format!("Updated workload AdmissionGatedBy to {:?}", request.gated_by().unwrap_or(""));
        return Some(updated(patch, message));
    }
    let wanted = request
        .priority_class
        .as_ref()
        .filter(|it| it.kind == PriorityClassKind::WorkloadPriorityClass)?;
    let is_same_kind = spec.priority_class.as_ref().is_some_and(|it| it.kind == wanted.kind);
    if spec.priority_class.as_deref() == Some(wanted)
        || (record.reservation().is_some() && !is_same_kind)
    {
        return None;
    }
    let priority = view.catalog.priorities().value(wanted)?;
    let patch = json!({"spec": {"priorityClassRef": wanted, "priority": priority}});
    Some(updated(patch, format!("Updated workload priority class: {name}")))
}

/// The pods that the job says it no longer needs, as far as its actual pods confirm that.
fn reclaimable(
    view: View,
    name: &Name,
    job: &JobRecord,
    record: &WorkloadRecord,
) -> Vec<ReclaimablePod> {
    if !view.configuration().is_on(Gate::ReclaimablePods) {
        return Vec::new();
    }
    let (usage, own) = (view.pod_usage.of(name), &record.spec.pod_sets);
    let sets = job.request.pod_sets.iter().enumerate().filter_map(|(index, set)| {
        // A prebuilt Workload has its own names for a job's pod sets.
        let index = match job.is_of_pods() {
            true => own.iter().position(|it| it.name == set.name)?,
            false => index,
        };
        spare(own.get(index)?, set.reclaimable, usage.in_set(index))
    });
    sets.collect()
}

fn spare(set: &PodSetDigest, at_most: u32, in_use: u32) -> Option<ReclaimablePod> {
    let count = at_most.min(set.count.saturating_sub(in_use)).try_into().unwrap_or(i32::MAX);
    (count > 0).then(|| ReclaimablePod { name: set.name.clone(), count })
}

/// Writes the reclaimable pods. Their counts never fall while the Workload holds quota.
fn note_reclaimable(present: Vec<ReclaimablePod>, editor: &mut StatusEditor) {
    let status = &mut editor.status;
    if !status.is_true(QUOTA_RESERVED) {
        status.reclaimable_pods = present;
        return;
    }
    for set in present {
        match status.reclaimable_pods.iter_mut().find(|it| it.name == set.name) {
            Some(known) => known.count = known.count.max(set.count),
            None => status.reclaimable_pods.push(set),
        }
    }
}
