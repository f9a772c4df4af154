//! Keeping the Workload of a StatefulSet, or of a LeaderWorkerSet's replica, at its parent's size.

use quotum_engine::NodeFilter;
use quotum_lifecycle::EvictionReason;
use serde_json::json;

use crate::jobs::{JobRecord, has_stopped, owner_reference};
use crate::view::View;
use crate::workloads::{PendingReason, StatusEditor, WorkloadRecord};
use quotum_reconcile::Step;
use quotum_reconcile::{Change, Name};

/// The next write that brings a Workload up to date with its parent.
///
/// A parent with no replicas keeps its Workload, on hold and without quota. So does one that has
/// outgrown its reservation, until the Workload has its new size.
pub(super) fn follow_parent(
    view: View,
    name: &Name,
    record: &WorkloadRecord,
    job: &JobRecord,
) -> Option<Step> {
    // An earlier Kueue's Workload, or an earlier parent's, would go with its own owners.
    let is_inherited = record.spec.job_uid_label.as_ref() != Some(&job.meta.uid);
    if is_inherited && !record.spec.owner_references.iter().any(|it| *it.uid == *job.meta.uid) {
        let owners = [owner_reference(&job.key, &job.meta.uid, false)];
        return Some(Change::Patch(json!({"metadata": {"ownerReferences": owners}})).into());
    }
    let mut editor = StatusEditor::new(view, name, record);
    if has_no_replicas(job) {
        if !record.is_on_hold() && has_stopped(view, name, job) {
            editor.put_on_hold("It has no replicas");
        }
    } else if record.reservation().is_none() {
        if let Some(step) = update(job, record) {
            return Some(step);
        }
        if record.is_on_hold() {
            editor.unreserve(PendingReason::PENDING_EVALUATION, "Its size has changed");
        }
    } else if !has_outgrown(view, name, job, record) {
        return shrink(view, name, job, record);
    } else if !record.is_evicted() {
        editor.evict(
            EvictionReason::Outgrown,
            "",
            "Its server needs more than it was admitted with",
        );
    } else if has_stopped(view, name, job) {
        editor.release();
        editor.put_on_hold("Its size is changing");
    }
    editor.patch()
}

/// Whether a parent needs more than its Workload pays for. A changed template counts only once a
/// pod has been made from it.
pub(super) fn has_outgrown(
    view: View,
    name: &Name,
    job: &JobRecord,
    record: &WorkloadRecord,
) -> bool {
    let (ours, theirs) = (&job.request.pod_sets, &record.spec.pod_sets);
    let pairs = || ours.iter().zip(theirs);
    let is_reshaped = ours.len() != theirs.len()
        || pairs().any(|(ours, set)| ours.needs.resources != set.needs.resources)
        || pairs().enumerate().any(|(index, (ours, set))| {
            needs_other_nodes(view, record, index, &ours.needs.filter, &set.needs.filter)
        });
    job.request.problem.is_none()
        && (pairs().any(|(ours, set)| ours.count > record.paid_count(set))
            || (is_reshaped && view.groups.gated_pods(name).next().is_some()))
}

/// Whether a parent that was recreated asks for other nodes than its Workload does. Not every difference counts,
/// because an earlier Kueue made the Workload from a pod, to which webhooks add.
fn needs_other_nodes(
    view: View,
    record: &WorkloadRecord,
    pod_set: usize,
    new: &NodeFilter,
    old: &NodeFilter,
) -> bool {
    if new == old {
        return false;
    }
    let hold = record.id.and_then(|id| view.lifecycle.reservation(id));
    let grants = hold.iter().flat_map(|it| &it.admission.grants);
    let is_narrower = new.selector.iter().any(|it| !old.selector.contains(it))
        || (!new.affinity.is_empty() && new.affinity != old.affinity);
    grants.filter(|it| it.pod_set == pod_set).map(|it| it.flavor_resource.flavor).any(|id| {
        let flavor = view.capacity().flavor_spec(id);
        !new.may_take(id, flavor) || (flavor.topology.is_some() && is_narrower)
    })
}

/// Gives back the quota of replicas that are no longer wanted, once they have stopped.
fn shrink(view: View, name: &Name, job: &JobRecord, record: &WorkloadRecord) -> Option<Step> {
    let sets = job.request.pod_sets.iter().zip(&record.spec.pod_sets).enumerate();
    let smaller = sets.filter(|(index, (ours, set))| {
        let present = view.groups.members(name).filter(|(pod_name, pod)| {
            (pod.is_waiting() || view.pod_usage.holds(pod_name, view.now()))
                && pod.pod_set(record).is_some_and(|it| it.name == set.name)
        });
        ours.count < set.count
            && present.count() <= ours.count as usize
            && view.pod_usage.of(name).in_set(*index) <= ours.count
    });
    let operations = smaller.map(|(index, (ours, _))| {
        json!({"op": "add", "path": format!("/spec/podSets/{index}/count"), "value": ours.count})
    });
    let operations: Vec<_> = operations.collect();
    (!operations.is_empty() && job.request.problem.is_none())
        .then(|| Change::Operations(operations).into())
}

pub(super) fn has_no_replicas(job: &JobRecord) -> bool {
    job.request.problem.is_none() && job.request.pod_sets.iter().all(|set| set.count == 0)
}

/// The write that copies a parent's pod sets to its Workload, which holds no quota.
fn update(job: &JobRecord, record: &WorkloadRecord) -> Option<Step> {
    let request = Some(&job.request).filter(|it| it.problem.is_none())?;
    let ours = request.pod_sets.iter().map(|it| (it.count, &it.needs.resources, &it.needs.filter));
    let theirs =
        record.spec.pod_sets.iter().map(|it| (it.count, &it.needs.resources, &it.needs.filter));
    (ours.ne(theirs) || request.max_execution_seconds != record.spec.max_execution_seconds)
        .then(|| Change::Patch(request.patch_for(record)).into())
}
