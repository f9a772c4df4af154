//! The Workload that a Job should have.

use quotum_api::Kind;
use quotum_api::kueue::names::{DEFAULT_POD_SET, RESOURCE_IN_USE_FINALIZER, annotations, labels};
use quotum_api::kueue::{PodSetTopologyRequest, PriorityClassRef};
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use super::JobRecord;
use crate::workloads::WorkloadRecord;
use crate::write::Step;
use crate::{Change, Control, Name};

const MAX_PREFIX_BYTES: usize = 247;
const RANK_LABEL: &str = "batch.kubernetes.io/job-completion-index";

/// The name that Kueue would give it, so that either controller finds the other's work.
fn workload_name(job: &Name, uid: &str) -> Name {
    let prefix = format!("job-{}", job.name);
    let digest = Sha1::digest(format!("Job\nbatch\n{}\n{uid}", job.name));
    let suffix = u32::from_be_bytes([0, digest[0], digest[1], digest[2]]) >> 4;
    job.sibling(&format!(
        "{}-{suffix:05x}",
        &prefix[..prefix.floor_char_boundary(MAX_PREFIX_BYTES)]
    ))
}

impl JobRecord {
    pub(super) fn pod_sets(&self) -> Value {
        let mut pod_set = json!({
            "name": DEFAULT_POD_SET,
            "count": self.count,
            "template": serde_json::from_str::<Value>(&self.template).unwrap_or_default(),
            "topologyRequest": self.topology_request(),
        });
        if let Some(min_count) = self.min_count {
            pod_set["minCount"] = min_count.into();
        }
        json!([pod_set])
    }

    fn topology_request(&self) -> PodSetTopologyRequest {
        let text = |key: &str| self.steering.annotations.get(key).cloned();
        let layers = text(annotations::PODSET_SLICE_REQUIRED_TOPOLOGY_CONSTRAINTS);
        PodSetTopologyRequest {
            required: text(annotations::PODSET_REQUIRED_TOPOLOGY),
            preferred: text(annotations::PODSET_PREFERRED_TOPOLOGY),
            unconstrained: text(annotations::PODSET_UNCONSTRAINED_TOPOLOGY)
                .and_then(|it| it.parse().ok()),
            pod_set_group_name: text(annotations::PODSET_GROUP_NAME),
            pod_set_slice_required_topology: text(annotations::PODSET_SLICE_REQUIRED_TOPOLOGY),
            pod_set_slice_size: text(annotations::PODSET_SLICE_SIZE).and_then(|it| it.parse().ok()),
            podset_slice_required_topology_constraints: layers
                .and_then(|it| serde_json::from_str(&it).ok())
                .unwrap_or_default(),
            pod_index_label: Some(RANK_LABEL.into()),
            ..PodSetTopologyRequest::default()
        }
    }

    /// Whether the Workload pays for what this Job would run.
    pub(super) fn matches(&self, workload: &WorkloadRecord) -> bool {
        let [set] = &workload.spec.pod_sets[..] else { return false };
        // A start changes the template and perhaps the count, until a stop has undone that.
        let was_started =
            workload.reservation().is_some() || !self.is_suspended || self.is_stopping;
        let is_shrunk =
            was_started && set.min_count.is_some() && Some(self.count) == admitted_count(workload);
        set.needs.resources == self.needs.resources
            && (set.count == self.count || is_shrunk || self.is_stopping)
            && set.min_count == self.min_count
            && workload.spec.max_execution_seconds == self.max_execution_seconds
            && (was_started
                || (set.needs == self.needs && set.steering.as_deref() == Some(&self.steering)))
    }
}

pub(super) fn admitted_count(workload: &WorkloadRecord) -> Option<u32> {
    workload.reservation()?.pod_set_assignments.first()?.count?.try_into().ok()
}

impl Control {
    pub(super) fn priority_of(
        &self,
        job: &JobRecord,
    ) -> Result<(Option<PriorityClassRef>, i32), String> {
        let Some(class) = job.priority_class.clone().or_else(|| self.priorities.default_class())
        else {
            return Ok((None, 0));
        };
        match self.priorities.value(&class) {
            Some(value) => Ok((Some(class), value)),
            None => Err(format!("{:?} {} doesn't exist", class.kind, class.name)),
        }
    }

    /// Why a managed Job has no Workload.
    pub fn obstacle_to_workload(&self, name: &Name) -> Option<String> {
        self.create_workload(name, self.jobs.get(name)?).err()
    }

    pub(super) fn create_workload(&self, name: &Name, job: &JobRecord) -> Result<Step, String> {
        if let Some(flaw) = &job.flaw {
            return Err(format!("The job is invalid: {flaw}"));
        }
        let (class, priority) = self.priority_of(job)?;
        let workload = workload_name(name, &job.meta.uid);
        if self.workloads.contains_key(&workload) {
            return Err(format!("Workload {workload} exists and belongs to something else"));
        }
        let mut labels = job.copied_labels.clone();
        labels.insert(labels::JOB_UID.into(), job.meta.uid.to_string());
        let mut object = json!({
            "apiVersion": Kind::Workload.api_version(),
            "kind": Kind::Workload.name(),
            "metadata": {
                "name": workload.name,
                "namespace": workload.namespace,
                "labels": labels,
                "finalizers": [RESOURCE_IN_USE_FINALIZER],
                "ownerReferences": [{
                    "apiVersion": Kind::Job.api_version(),
                    "kind": Kind::Job.name(),
                    "name": name.name,
                    "uid": job.meta.uid,
                    "controller": true,
                    "blockOwnerDeletion": true,
                }],
            },
            "spec": {"active": true, "priority": priority, "podSets": job.pod_sets()},
        });
        for (part, field, value) in [
            (
                "metadata",
                "annotations",
                (!job.copied_annotations.is_empty()).then(|| json!(job.copied_annotations)),
            ),
            ("spec", "queueName", (!job.queue_name.is_empty()).then(|| json!(job.queue_name))),
            ("spec", "priorityClassRef", class.map(|it| json!(it))),
            ("spec", "maximumExecutionTimeSeconds", job.max_execution_seconds.map(Value::from)),
        ] {
            value.into_iter().for_each(|value| object[part][field] = value);
        }
        let notice = job.meta.notice(
            name.key(Kind::Job),
            "CreatedWorkload",
            format!("Created Workload: {workload}"),
        );
        Ok(Step {
            change: Change::Create(object),
            creates: Some(workload.key(Kind::Workload)),
            notices: vec![notice],
        })
    }
}
