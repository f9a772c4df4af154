//! Writes to a job: starting and stopping it.

use quotum_api::Kind;
use quotum_api::config::Gate;
use quotum_api::jobs::set_field;
use quotum_api::kueue::names::conditions::EVICTED;
use quotum_api::kueue::names::{annotations, labels};
use quotum_api::kueue::{CheckState, PodSetAssignment};
use serde_json::{Value, json};

use super::without_workload::{needs_own_workload, step_without_workload};
use super::workload::{admitted_count, create_own_workload};
use super::{JobRecord, JobStep, workload_of_job};
use crate::pods::PodSetInfo;
use crate::view::View;
use crate::workloads::{WorkloadRecord, job_removal_time};
use quotum_reconcile::Step;
use quotum_reconcile::{Change, Key, Name};

const MAX_LABEL_BYTES: usize = 63;

/// What a job needs next.
pub(crate) fn next_step(view: View, key: &Key) -> Option<JobStep> {
    let job = view.jobs.get(key).filter(|job| !job.meta.is_deleting)?;
    let workload =
        workload_of_job(view, job).and_then(|name| Some((name, view.workloads.get(name)?)));
    let record = workload.map(|(_, record)| record);
    let removal_time = record.and_then(|it| job_removal_time(view.configuration(), it));
    if removal_time.is_some_and(|at| at <= view.now()) {
        let event = job.meta.event(
            key.clone(),
            "Deleted",
            "Deleted job: deactivation retention period expired",
        );
        return Some(JobStep::Write(Step::from(Change::Delete).with_event(event)));
    }
    if job.ending.is_some() || (job.is_on_hold && job.pods == 0) {
        return None;
    }
    if workload.is_none() && !needs_own_workload(view, job) {
        return step_without_workload(view, job);
    }
    let may_run = record.is_some_and(|it| job.may_run_on(it));
    let step = match workload {
        _ if !job.is_suspended && may_run => return None,
        _ if !job.is_suspended => suspend(job, record),
        // The API server lets a template change only in a Job that shows no start.
        _ if job.has_start_time => Change::PatchStatus(json!({"startTime": null})).into(),
        _ if job.is_stopping => restore(job, record).into(),
        Some((name, record)) if may_run && !view.is_being_evicted(record) => {
            start(view, job, name, record)?
        }
        Some((_, record)) => {
            return pending_checks(record).map(|it| JobStep::Tell("UpdatedAdmissionCheck", it));
        }
        None => match create_own_workload(view, job) {
            Ok(step) => step,
            Err(why) => {
                let is_taken =
                    job.request.prebuilt.is_none() && view.workloads.contains(&job.workload());
                return Some(JobStep::LacksWorkload {
                    why,
                    waits_for: is_taken.then(|| job.workload()),
                });
            }
        },
    };
    Some(JobStep::Write(step))
}

/// What the checks that a reservation waits for have said, if anything.
fn pending_checks(record: &WorkloadRecord) -> Option<String> {
    record.reservation()?;
    let checks = record
        .status
        .admission_checks
        .iter()
        .filter(|it| it.state == CheckState::Pending && !it.message.is_empty());
    let said: Vec<_> = checks.map(|it| format!("{}: {}", it.name, it.message)).collect();
    (!said.is_empty()).then(|| said.join("; "))
}

fn start(view: View, job: &JobRecord, workload: &Name, record: &WorkloadRecord) -> Option<Step> {
    let queue = &record.reservation()?.cluster_queue;
    let infos = infos_at_start(view, job, workload, record).ok().filter(|it| !it.is_empty())?;
    let event =
        job.meta.event(job.key.clone(), "Started", format!("Admitted by clusterQueue {queue}"));
    Some(Step::from(set(job, false, &infos, admitted_count(record))).with_event(event))
}

/// The labels, annotations, selector, tolerations and gates of each of the job's templates once it is started.
pub(super) fn infos_at_start(
    view: View,
    job: &JobRecord,
    workload: &Name,
    record: &WorkloadRecord,
) -> Result<Vec<PodSetInfo>, String> {
    let sets = job.request.pod_sets.iter().enumerate();
    let infos = sets.map(|(index, set)| {
        let name = if job.is_of_pods() {
            Some(&set.name)
        } else {
            record.spec.pod_sets.get(index).map(|it| &it.name)
        };
        match name.and_then(|name| record.assignment(name)) {
            Some(assignment) => info_at_start(view, &set.info, assignment, workload, record),
            None => Ok(set.info.clone()),
        }
    });
    infos.collect()
}

/// A template's own labels, selector and tolerations, with what its flavors and checks add.
pub(crate) fn info_at_start(
    view: View,
    own: &PodSetInfo,
    assignment: &PodSetAssignment,
    workload: &Name,
    record: &WorkloadRecord,
) -> Result<PodSetInfo, String> {
    let mut info = own.clone();
    let references = view.catalog.quotas().references();
    for flavor in assignment.flavors.values().filter_map(|it| Some(&references.flavor(it)?.spec)) {
        let (node_selector, tolerations) = (flavor.node_labels.clone(), flavor.tolerations.clone());
        info.merge(PodSetInfo { node_selector, tolerations, ..PodSetInfo::default() })?;
    }
    let updates = record.status.admission_checks.iter().flat_map(|it| &it.pod_set_updates);
    for update in updates.filter(|update| update.name == assignment.name).cloned() {
        info.merge(PodSetInfo {
            labels: update.labels,
            annotations: update.annotations,
            node_selector: update.node_selector,
            tolerations: update.tolerations,
            gates: Vec::new(),
        })?;
    }
    if assignment.topology_assignment.is_some() {
        info.gate_for_topology();
    }
    info.annotations.insert(annotations::WORKLOAD.into(), workload.name.to_string());
    for (key, name) in [
        (labels::PODSET, &*assignment.name),
        (labels::LOCAL_QUEUE_NAME, &*record.spec.local_queue.name),
        (labels::CLUSTER_QUEUE_NAME, record.reservation().map_or("", |it| &it.cluster_queue)),
    ] {
        if name.len() <= MAX_LABEL_BYTES
            && (key == labels::PODSET || view.configuration().is_on(Gate::AssignQueueLabelsForPods))
        {
            info.labels.insert(key.into(), name.into());
        }
    }
    Ok(info)
}

fn suspend(job: &JobRecord, workload: Option<&WorkloadRecord>) -> Step {
    let (reason, message) = match workload {
        None => ("Stopped", "Missing Workload; unable to restore pod templates"),
        Some(workload) if workload.meta.is_deleting => ("Stopped", "Workload is deleted"),
        Some(workload) if !job.matches(workload) => ("Stopped", "No matching Workload"),
        Some(workload) => (workload.true_condition(EVICTED))
            .map_or(("Suspended", "Not admitted by cluster queue"), |it| ("Stopped", &it.message)),
    };
    let change = match job.key.kind {
        Kind::Job => Change::Patch(
            json!({"metadata": {"annotations": {annotations::STOPPING: "true"}}, "spec": {"suspend": true}}),
        ),
        _ => restore(job, workload),
    };
    Step::from(change).with_event(job.meta.event(job.key.clone(), reason, message))
}

/// The write that suspends a job and restores its templates. Without a Workload to restore them from, they lose at
/// least the annotation that names the Workload which started them.
fn restore(job: &JobRecord, workload: Option<&WorkloadRecord>) -> Change {
    let recorded = workload.map_or(&[][..], |it| &it.spec.pod_sets);
    let infos = job.request.pod_sets.iter().enumerate().map(|(index, set)| {
        let same =
            recorded.get(index).filter(|it| it.name == set.name || job.request.prebuilt.is_some());
        let mut info = same.and_then(|it| it.info.as_deref()).unwrap_or(&set.info).clone();
        info.annotations.remove(annotations::WORKLOAD);
        info
    });
    let mut change =
        set(job, true, &infos.collect::<Vec<_>>(), recorded.first().map(|it| it.count));
    if let Change::Patch(patch) = &mut change {
        patch["metadata"] = json!({"annotations": {annotations::STOPPING: null}});
    }
    change
}

/// Sets the suspend flag and what a start adds to each template. Only a Job that allows partial
/// admission is resized to `count`.
pub(super) fn set(
    job: &JobRecord,
    suspend: bool,
    infos: &[PodSetInfo],
    count: Option<u32>,
) -> Change {
    let mut changes =
        job.request.pod_sets.iter().zip(infos).map(|(set, it)| (set, set.info.patch_to(it)));
    let Kind::Custom(kind) = job.key.kind else {
        let mut spec = json!({"suspend": suspend});
        if let Some((set, patch)) = changes.next() {
            spec["template"] = patch;
            if let Some(count) =
                count.filter(|count| set.min_count.is_some() && *count != set.count)
            {
                spec["parallelism"] = count.into();
                if job.completions_follow_parallelism {
                    spec["completions"] = count.into();
                }
            }
        }
        return Change::Patch(json!({"spec": spec}));
    };
    // A merge patch would replace whole lists, such as that of a JobSet's jobs.
    let templates = changes.filter(|(_, patch)| *patch != json!({})).filter_map(|(set, patch)| {
        let (pointer, written) = set.source.as_deref()?;
        let mut template: Value = serde_json::from_str(written).ok()?;
        json_patch::merge(&mut template, &patch);
        Some(json!({"op": "add", "path": pointer, "value": template}))
    });
    let mut operations: Vec<_> = templates.collect();
    if operations.is_empty() {
        let mut patch = json!({});
        set_field(&mut patch, &kind.suspend, suspend.into());
        return Change::Patch(patch);
    }
    operations.push(json!({"op": "add", "path": kind.suspend_pointer(), "value": suspend}));
    Change::Operations(operations)
}
