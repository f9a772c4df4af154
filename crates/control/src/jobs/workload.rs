//! The Workload that a job should have.

use quotum_api::Kind;
use quotum_api::annotations::POD_CHARGES;
use quotum_api::kueue::PriorityClassRef;
use quotum_api::kueue::names::{RESOURCE_IN_USE_FINALIZER, labels};
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use super::time_limit::run_annotations;
use super::without_workload::needs_own_workload;
use super::{JobRecord, Request, workload_of_job};
use crate::view::View;
use crate::workloads::WorkloadRecord;
use quotum_reconcile::Step;
use quotum_reconcile::{Change, Key, Name};

const MAX_PREFIX_BYTES: usize = 247;

/// The name that Kueue would give a job's Workload, so that either controller finds the other's work.
pub(crate) fn workload_name(kind: Kind, job: &Name, uid: &str) -> Name {
    let prefix = format!("{}-{}", kind.name().to_lowercase(), job.name);
    let digest = Sha1::digest(format!("{kind}\n{}\n{}\n{uid}", kind.group(), job.name));
    let suffix = u32::from_be_bytes([0, digest[0], digest[1], digest[2]]) >> 4;
    job.sibling(&format!(
        "{}-{suffix:05x}",
        &prefix[..prefix.floor_char_boundary(MAX_PREFIX_BYTES)]
    ))
}

pub(crate) fn owner_reference(owner: &Key, uid: &str, is_controller: bool) -> Value {
    let (kind, name) = (owner.kind, &owner.name.name);
    let mut reference =
        json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": name, "uid": uid});
    if is_controller {
        (reference["controller"], reference["blockOwnerDeletion"]) = (true.into(), true.into());
    }
    reference
}

impl JobRecord {
    pub fn may_run_on(&self, workload: &WorkloadRecord) -> bool {
        workload.may_run()
            && !workload.is_finished()
            && self.matches(workload)
            && !self.wants_back(workload)
    }

    /// Whether the Workload pays for what this job would run.
    pub(super) fn matches(&self, workload: &WorkloadRecord) -> bool {
        let (request, theirs) = (&self.request, &workload.spec.pod_sets);
        // Pods are checked one by one. What cannot be read is left as it is.
        if self.is_of_pods() || request.pod_sets.is_empty() {
            return true;
        }
        // A start changes the templates and perhaps the count, until a stop has undone that.
        let was_started =
            workload.reservation().is_some() || !self.is_suspended || self.is_stopping;
        let is_prebuilt = request.prebuilt.is_some();
        theirs.len() == request.pod_sets.len()
            && (is_prebuilt || workload.spec.max_execution_seconds == request.max_execution_seconds)
            && request.pod_sets.iter().zip(theirs).all(|(ours, set)| {
                let admitted = set.min_count.and(admitted_count(workload));
                let has_same_count = match admitted {
                    Some(admitted) if !self.is_suspended => ours.count == admitted,
                    _ => ours.count == set.count || Some(ours.count) == admitted,
                };
                let is_same = || {
                    set.name == ours.name
                        && set.needs == ours.needs
                        && set.info.as_deref() == Some(&ours.info)
                };
                set.needs.resources == ours.needs.resources
                    && (has_same_count || self.is_stopping)
                    && set.min_count == ours.min_count
                    && (was_started || is_prebuilt || is_same())
            })
    }

    /// Whether the job again needs pods whose quota it has given back, as a restarted JobSet does.
    pub(super) fn wants_back(&self, workload: &WorkloadRecord) -> bool {
        let mut sets = self.request.pod_sets.iter().zip(&workload.spec.pod_sets);
        !self.is_of_pods()
            && sets.any(|(ours, set)| {
                let needed = workload.needed_count(set);
                needed < set.count && ours.count.saturating_sub(ours.reclaimable) > needed
            })
    }
}

pub(super) fn admitted_count(workload: &WorkloadRecord) -> Option<u32> {
    workload.reservation()?.pod_set_assignments.first()?.count?.try_into().ok()
}

fn priority_of(view: View, request: &Request) -> Result<(Option<PriorityClassRef>, i32), String> {
    let Some(class) =
        request.priority_class.clone().or_else(|| view.catalog.priorities().default_class())
    else {
        return Ok((None, 0));
    };
    match view.catalog.priorities().value(&class) {
        Some(value) => Ok((Some(class), value)),
        None => Err(format!("{:?} {} doesn't exist", class.kind, class.name)),
    }
}

/// Why a managed job has no Workload.
pub(crate) fn obstacle_to_workload(view: View, key: &Key) -> Option<String> {
    let job = view.jobs.get(key)?;
    if !needs_own_workload(view, job) || workload_of_job(view, job).is_some() {
        return None;
    }
    let stands_aside =
        view.catalog.stands_aside().then(|| crate::Explanation::stands_aside().message);
    create_own_workload(view, job).err().or(stands_aside)
}

pub(super) fn create_own_workload(view: View, job: &JobRecord) -> Result<Step, String> {
    create_workload(
        view,
        job,
        &job.workload(),
        vec![owner_reference(&job.key, &job.meta.uid, true)],
    )
}

pub(crate) fn create_workload(
    view: View,
    job: &JobRecord,
    workload: &Name,
    owners: Vec<Value>,
) -> Result<Step, String> {
    let request = &job.request;
    if let Some(problem) = &request.problem {
        return Err(format!("The job cannot be queued: {problem}"));
    }
    if request.prebuilt.is_some() {
        return Err(format!(
            "Waiting for the prebuilt Workload {workload}, which must have no other owner"
        ));
    }
    let (class, priority) = priority_of(view, request)?;
    if view.workloads.contains(workload) {
        return Err(format!("Workload {workload} exists and belongs to something else"));
    }
    let mut labels = request.copied_labels.clone();
    labels.extend((owners.len() == 1).then(|| (labels::JOB_UID.into(), job.meta.uid.to_string())));
    let mut object = json!({
        "apiVersion": Kind::Workload.api_version(),
        "kind": Kind::Workload.name(),
        "metadata": {
            "name": workload.name,
            "namespace": workload.namespace,
            "labels": labels,
            "finalizers": [RESOURCE_IN_USE_FINALIZER],
            "ownerReferences": owners,
        },
        "spec": {"active": true, "priority": priority, "podSets": request.written_pod_sets()},
    });
    let (mut annotations, queue_name) = (request.copied_annotations.clone(), &request.queue_name);
    annotations.extend(run_annotations(&request.run));
    annotations.extend(request.written_charges().map(|it| (POD_CHARGES.into(), it)));
    for (part, field, value) in [
        ("metadata", "annotations", (!annotations.is_empty()).then(|| json!(annotations))),
        ("spec", "queueName", (!queue_name.is_empty()).then(|| json!(queue_name))),
        ("spec", "priorityClassRef", class.map(|it| json!(it))),
        ("spec", "maximumExecutionTimeSeconds", request.max_execution_seconds.map(Value::from)),
    ] {
        if let Some(value) = value {
            object[part][field] = value;
        }
    }
    let event =
        job.meta.event(job.key.clone(), "CreatedWorkload", format!("Created Workload: {workload}"));
    Ok(Step {
        change: Change::Create(object),
        creates: Some(workload.key(Kind::Workload)),
        events: vec![event],
    })
}

/// Deletes a Workload whose job has another, since both would hold quota for the same pods.
pub(crate) fn delete_duplicate(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    let job = view.job_of(record)?;
    if record.spec.unsupported.is_some()
        || job.is_of_pods()
        || workload_of_job(view, job) == Some(name)
    {
        return None;
    }
    if record.meta.is_deleting {
        return record.meta.set_finalizer(false);
    }
    let message = format!("Deleted not matching Workload: {name}");
    let event = job.meta.event(job.key.clone(), "DeletedWorkload", message);
    Some(Step::from(Change::Delete).with_event(event))
}

/// Makes a job the owner of the Workload that was built for it.
pub(crate) fn adopt_prebuilt(view: View, name: &Name, record: &WorkloadRecord) -> Option<Step> {
    let job = view.jobs.get(view.jobs.prebuilt_for.get(name)?)?;
    if !record.spec.is_unowned() || !needs_own_workload(view, job) {
        return None;
    }
    let owner = owner_reference(&job.key, &job.meta.uid, true);
    let owners = record.spec.other_owners().map(|it| json!(it)).chain([owner]);
    let metadata = json!({"ownerReferences": owners.collect::<Vec<_>>(), "labels": {labels::JOB_UID: job.meta.uid}});
    Some(Change::Patch(json!({"metadata": metadata})).into())
}
