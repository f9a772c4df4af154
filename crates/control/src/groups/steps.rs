//! Writes to queued pods, and those to a Workload that only pods need.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{EVICTED, WAITING_FOR_REPLACEMENT_PODS};
use quotum_api::kueue::names::{MANAGED_FINALIZER, annotations, labels};
use serde_json::{Value, json};

use super::Group;
use super::member::{Belonging, Member, TERMINATION_TARGET};
use super::resize::{follow_parent, has_no_replicas, has_outgrown};
use super::stateful_sets::queue_added_replica;
use crate::jobs::{self, JobRecord, info_at_start, owner_reference};
use crate::pod_usage::no_room;
use crate::view::View;
use crate::workloads::{Owner, StatusEditor, WorkloadRecord};
use quotum_reconcile::Step;
use quotum_reconcile::{Change, Event, Importance, Name};

/// What a queued pod needs next.
pub(crate) enum PodStep {
    Write(Step),
    /// The pod may start in `pod_set` once its real size is paid for. An error says why it cannot start.
    Start {
        workload: Name,
        pod_set: Result<String, String>,
    },
}

pub(crate) fn pod_step(view: View, name: &Name) -> Option<PodStep> {
    let pod = view.groups.pods.get(name)?;
    let workload = pod.workload.as_ref()?;
    let (group, record) = (view.groups.groups.get(workload)?, view.workloads.get(workload));
    let own_record = if group.outsiders.contains(name) { None } else { record };
    if pod.meta.has(MANAGED_FINALIZER) && !is_still_needed(pod, group, own_record) {
        return Some(PodStep::Write(pod.meta.without(MANAGED_FINALIZER)));
    }
    if !pod.is_live() || (record.is_none() && !view.catalog.manages_jobs_in(&name.namespace)) {
        return None;
    }
    if group.surplus.contains(name) {
        let event = pod.meta.event(name.key(Kind::Pod), "ExcessPodDeleted", "Excess pod deleted");
        let event = Event { importance: Importance::Notable, ..event };
        let step = Step::from(Change::Delete).with_event(event);
        return (!view.pod_usage.is_being_listed()).then_some(PodStep::Write(step));
    }
    let is_owner = record.is_some_and(|it| it.spec.is_owned_by(&pod.meta.uid));
    let (reason, message) = match record {
        Some(it) if it.meta.is_deleting && (is_owner || !pod.is_gated) => {
            ("WorkloadDeleted".into(), "Workload is deleted")
        }
        Some(it)
            if it.may_run() && !it.is_finished() && !view.is_being_evicted(it) && pod.is_gated =>
        {
            return prepare_start(view, name, pod, (workload, it), group);
        }
        _ if pod.is_gated => return None,
        None => ("NoMatchingWorkload".into(), "Missing Workload"),
        Some(it) if it.may_run() => return None,
        Some(it) => match it.true_condition(EVICTED) {
            Some(evicted) => (format!("WorkloadEvictedDueTo{}", evicted.reason), &*evicted.message),
            None => ("NotAdmitted".into(), "Not admitted by cluster queue"),
        },
    };
    Some(PodStep::Write(stop_pod(view, name, pod, &reason, message)))
}

/// The next write that stops a pod. One that has started gets a condition that says why, before it is deleted.
fn stop_pod(view: View, name: &Name, pod: &Member, reason: &str, message: &str) -> Step {
    if pod.is_gated || pod.conditions.iter().any(|it| it == TERMINATION_TARGET) {
        return Step::from(Change::Delete).with_event(pod.meta.event(
            name.key(Kind::Pod),
            "Stopped",
            message,
        ));
    }
    let condition = json!({
        "type": TERMINATION_TARGET, "status": "True", "reason": reason, "message": message,
        "lastTransitionTime": view.context.stamp(&pod.meta).time(),
    });
    Step::from(match pod.conditions.is_empty() {
        true => Change::PatchStatus(json!({"conditions": [condition]})),
        false => Change::StatusOperations(vec![
            json!({"op": "add", "path": "/status/conditions/-", "value": condition}),
        ]),
    })
}

fn prepare_start(
    view: View,
    name: &Name,
    pod: &Member,
    (workload, record): (&Name, &WorkloadRecord),
    group: &Group,
) -> Option<PodStep> {
    let job = group.job.as_deref()?;
    if job.is_over() || (group.parent.is_some() && has_outgrown(view, workload, job, record)) {
        return None;
    }
    if let Some(step) = queue_added_replica(view, name, pod, job) {
        return Some(PodStep::Write(step));
    }
    let pod_set = match pod.pod_set(record) {
        _ if !is_for_pods(record, job) => {
            Err(format!("Workload {workload} belongs to something else"))
        }
        Some(set) if group.paid_for.contains(name) => Ok(set.name.clone()),
        Some(_) => Err(no_room(workload)),
        None => {
            Err(format!("its Workload {workload} has no room for a pod that needs what it does"))
        }
    };
    Some(PodStep::Start { workload: workload.clone(), pod_set })
}

/// The write that takes a pod's gate away, or why there can be none.
pub(crate) fn start_pod(
    view: View,
    name: &Name,
    workload: &Name,
    pod_set: &str,
) -> Result<Step, String> {
    let (Some(pod), Some(record)) = (view.groups.pods.get(name), view.workloads.get(workload))
    else {
        debug_assert!(false, "{name} is to start, and it or its Workload is gone");
        return Err("it is gone".into());
    };
    let (Some(assignment), Some(admission)) = (record.assignment(pod_set), record.reservation())
    else {
        return Err("its pod set has no quota".into());
    };
    let own = &pod.request.pod_sets[0].info;
    let mut info = info_at_start(view, own, assignment, workload, record)?;
    // With these, a Kueue that takes over knows the pod for one of its parent's.
    if let Belonging::AllPodsOfParent | Belonging::Replica { .. } = pod.belonging {
        let total = record.spec.pod_sets.iter().map(|set| u64::from(set.count)).sum::<u64>();
        let role = info.labels.get(labels::PODSET).cloned().unwrap_or_default();
        info.labels.insert(labels::MANAGED.into(), "true".into());
        if info.labels.contains_key(labels::LOCAL_QUEUE_NAME) {
            info.labels.insert(labels::QUEUE_NAME.into(), record.spec.local_queue.name.to_string());
        }
        info.annotations.extend(
            [
                (labels::POD_GROUP_NAME, workload.name.to_string()),
                (annotations::PREBUILT_WORKLOAD_NAME, workload.name.to_string()),
                (annotations::POD_GROUP_TOTAL_COUNT, total.to_string()),
                (annotations::POD_GROUP_SERVING, "true".into()),
                (annotations::ROLE_HASH, role),
            ]
            .map(|(key, value)| (key.to_owned(), value)),
        );
    }
    // Kueue goes by the hash alone, and that of the group may be an earlier release's.
    if matches!(pod.belonging, Belonging::Group { .. }) && pod.role() != pod_set {
        info.annotations.insert(annotations::ROLE_HASH.into(), pod_set.into());
    }
    let mut patch = own.patch_to(&info);
    patch["spec"]["schedulingGates"] = json!(info.gates);
    let message = format!("Admitted by clusterQueue {}", admission.cluster_queue);
    Ok(Step::from(Change::Patch(patch)).with_event(pod.meta.event(
        name.key(Kind::Pod),
        "Started",
        message,
    )))
}

/// The write that creates a group's Workload, or why there can be none. Absent if it is not due.
pub(crate) fn create_workload(view: View, name: &Name) -> Option<Result<Step, String>> {
    let group = view.groups.groups.get(name)?;
    let job = group.job.as_ref().filter(|it| !it.is_over() && it.pods == 0)?;
    let is_complete = group.shortfall == 0
        && (group.parent.is_some() || view.groups.gated_pods(name).next().is_some());
    let is_due = (is_complete || job.request.problem.is_some())
        && !has_no_replicas(job)
        && view.catalog.manages_jobs_in(&name.namespace);
    is_due.then(|| jobs::create_workload(view, job, name, owners_of(view, name, group, job)))
}

fn owners_of(view: View, name: &Name, group: &Group, job: &JobRecord) -> Vec<Value> {
    if group.parent.is_some() {
        return vec![owner_reference(&job.key, &job.meta.uid, false)];
    }
    let pods =
        view.groups.members(name).filter(|(name, pod)| !pod.meta.is_deleting && group.counts(name));
    pods.map(|(name, pod)| {
        owner_reference(&name.key(Kind::Pod), &pod.meta.uid, pod.belonging == Belonging::Alone)
    })
    .collect()
}

/// The next write that brings a Workload up to date with its gated pods.
pub(crate) fn follow_group(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    if record.meta.is_deleting {
        return None;
    }
    let group = view.groups.groups.get(name)?;
    let job = group.job.as_ref().filter(|job| !job.meta.is_deleting && is_for_pods(record, job))?;
    if group.parent.is_some() {
        return follow_parent(view, name, record, job);
    }
    // A Workload is collected once all its owners are gone, so replacements have to join them.
    let counted =
        view.groups.members(name).filter(|(name, pod)| pod.is_live() && group.counts(name));
    if let added @ 1.. = counted.filter(|(_, pod)| !record.spec.is_owned_by(&pod.meta.uid)).count()
    {
        let others = record.spec.other_owners().map(|it| json!(it));
        let owners: Vec<_> = others.chain(owners_of(view, name, group, job)).collect();
        let event = record.meta.event(
            name.key(Kind::Workload),
            "OwnerReferencesAdded",
            format!("Added {added} owner reference(s)"),
        );
        return Some(
            Step::from(Change::Patch(json!({"metadata": {"ownerReferences": owners}})))
                .with_event(event),
        );
    }
    let mut editor = StatusEditor::new(view, name, record);
    let evicted = record.true_condition(EVICTED);
    match (group.shortfall > 0, record.status.is_true(WAITING_FOR_REPLACEMENT_PODS)) {
        (true, false) => {
            let (reason, message) = evicted
                .map_or(("PodsFailed", "Some Failed pods need replacement"), |it| {
                    (&it.reason, &it.message)
                });
            editor.set(WAITING_FOR_REPLACEMENT_PODS, true, reason, message);
        }
        (false, true) => {
            editor.set(
                WAITING_FOR_REPLACEMENT_PODS,
                false,
                "PodsReady",
                "No pods need replacement",
            );
        }
        _ => return None,
    }
    editor.patch()
}

/// Whether a group may use a Workload. A tenant can give a group the name of any, and only one that
/// was made for pods, or for nothing in particular, is theirs to take.
pub(super) fn is_for_pods(record: &WorkloadRecord, job: &JobRecord) -> bool {
    match record.spec.owner {
        Owner::Pods { .. } => true,
        Owner::Job { .. } => false,
        Owner::Unmanaged => {
            (job.request.prebuilt.is_some() && !record.spec.is_orphan)
                || job.key.kind.serving().is_some()
        }
    }
}

/// Whether a pod still needs its finalizer, which keeps the object until its outcome has been acted on.
fn is_still_needed(pod: &Member, group: &Group, record: Option<&WorkloadRecord>) -> bool {
    let is_under_way = record.is_some_and(|it| !it.is_finished() && !it.meta.is_deleting);
    match (pod.outcome, &pod.belonging) {
        (None, _) => !pod.meta.is_deleting,
        (Some(_), Belonging::Alone) => {
            is_under_way
                && record.is_some_and(|it| {
                    !(it.spec.has_job() || it.spec.is_orphan) || it.spec.is_owned_by(&pod.meta.uid)
                })
        }
        (Some(true), Belonging::Group { is_serving: false, .. }) => {
            is_under_way
                && (group.has_staying_pods
                    || group.job.as_ref().is_some_and(|it| it.ending.is_some()))
        }
        (Some(_), _) => {
            let is_replaced = record
                .and_then(|it| pod.pod_set(it))
                .is_some_and(|it| !group.short_roles.contains(&it.name));
            is_under_way && !pod.meta.is_deleting && group.shortfall > 0 && !is_replaced
        }
    }
}
