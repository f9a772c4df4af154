//! What a Workload is made from, whatever the kind of job.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec};
use quotum_api::annotations::{MANAGED_BY, POD_CHARGES};
use quotum_api::kueue::names::annotations;
use quotum_api::kueue::names::controllers::MULTI_KUEUE;
use quotum_api::kueue::{PodSetTopologyRequest, PriorityClassRef};
use quotum_engine::Labels;
use quotum_lifecycle::RunSpec;
use quotum_pods::ResourceList;
use serde_json::{Value, json};

use crate::pods::{Needs, PodSetInfo, write_charges};
use crate::workloads::WorkloadRecord;

#[derive(Clone)]
pub(crate) struct Request {
    pub created: Timestamp,
    pub priority_class: Option<PriorityClassRef>,
    pub queue_name: String,
    pub copied_labels: Labels,
    pub copied_annotations: Labels,
    pub max_execution_seconds: Option<i32>,
    pub run: RunSpec,
    /// The name of the job's Workload, if somebody else makes it.
    pub prebuilt: Option<String>,
    pub pod_sets: Vec<RequestedSet>,
    pub problem: Option<String>,
}

#[derive(Clone)]
pub(crate) struct RequestedSet {
    pub name: String,
    pub count: u32,
    pub min_count: Option<u32>,
    /// How many pods will not be needed again.
    pub reclaimable: u32,
    pub needs: Arc<Needs>,
    /// The least that a pod is charged, where the job's controller adds to the template.
    pub least_charge: Option<Box<ResourceList>>,
    pub info: PodSetInfo,
    pub rank_label: Option<&'static str>,
    /// The label that says which subgroup of the pod set a pod is in, and the number of subgroups.
    pub parts: Option<(&'static str, u32)>,
    pub(super) priority_class: Option<String>,
    /// The template as JSON, which takes a fraction of the memory of a decoded one.
    pub(super) template: Arc<str>,
    /// The template's JSON pointer and all its fields as written, for a kind of job that has a description.
    pub source: Option<Arc<(String, String)>>,
}

impl Request {
    pub(super) fn managed_by(mut self, controller: Option<&str>) -> Self {
        if controller == Some(MULTI_KUEUE) {
            self.copied_annotations.insert(MANAGED_BY.into(), MULTI_KUEUE.into());
        }
        self
    }

    /// The same request, for a job whose own controller ends each run after this long.
    pub(super) fn with_deadline(mut self, seconds: Option<i64>) -> Self {
        self.run.deadline_seconds =
            seconds.and_then(|it| u32::try_from(it.max(1)).ok()?.try_into().ok());
        self
    }

    pub fn gated_by(&self) -> Option<&str> {
        let gates = self.copied_annotations.get(annotations::ADMISSION_GATED_BY);
        gates.map(String::as_str).filter(|gates| !gates.is_empty())
    }

    /// The name of the Workload that started the job, as an annotation on its templates gives it.
    pub fn started_by(&self) -> Option<&str> {
        self.pod_sets
            .iter()
            .find_map(|set| set.info.annotations.get(annotations::WORKLOAD))
            .map(String::as_str)
    }

    /// The merge patch that gives a Workload without quota these pod sets.
    pub fn patch_for(&self, workload: &WorkloadRecord) -> Value {
        let mut patch = json!({"spec": {
            "podSets": self.written_pod_sets(),
            "maximumExecutionTimeSeconds": self.max_execution_seconds,
        }});
        let (charges, spec) = (self.written_charges(), &workload.spec);
        let has_charges = spec.pod_sets.iter().any(|it| it.least_charge.is_some());
        if (has_charges || charges.is_some()) && !spec.has_unreadable_charges {
            patch["metadata"] = json!({"annotations": {POD_CHARGES: charges}});
        }
        patch
    }

    /// The value of the Workload's `POD_CHARGES` annotation, if it needs one.
    pub fn written_charges(&self) -> Option<String> {
        let sets = self.pod_sets.iter();
        let charges = sets.filter_map(|it| Some((it.name.clone(), *it.least_charge.clone()?)));
        write_charges(charges.collect())
    }

    /// The pod sets as a Workload lists them.
    pub fn written_pod_sets(&self) -> Value {
        self.pod_sets.iter().map(RequestedSet::written).collect()
    }
}

impl RequestedSet {
    /// Drops the template, for a job that no Workload is made from.
    pub fn forget_template(&mut self) {
        (self.template, self.source, self.info) = Default::default();
    }

    /// Drops the bulk of the template, for a pod whose Workload exists already.
    pub fn shorten_template(&mut self) {
        if let Ok(mut template) = serde_json::from_str::<PodTemplateSpec>(&self.template) {
            template.spec.iter_mut().for_each(keep_what_schedules);
            self.template = serde_json::to_string(&template).unwrap_or_default().into();
        }
    }

    fn written(&self) -> Value {
        let template = serde_json::from_str::<Value>(&self.template).unwrap_or_default();
        let mut pod_set = json!({"name": self.name, "count": self.count, "template": template});
        let request = self.topology_request();
        if request != PodSetTopologyRequest::default() {
            pod_set["topologyRequest"] = json!(request);
        }
        if let Some(min_count) = self.min_count {
            pod_set["minCount"] = min_count.into();
        }
        pod_set
    }

    pub fn asks_for_topology(&self) -> bool {
        self.topology_request() != PodSetTopologyRequest::default()
    }

    fn topology_request(&self) -> PodSetTopologyRequest {
        let text = |key: &str| self.info.annotations.get(key).cloned();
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
            pod_index_label: self.rank_label.map(Into::into),
            sub_group_index_label: self.parts.map(|(label, _)| label.into()),
            sub_group_count: self.parts.and_then(|(_, count)| count.try_into().ok()),
        }
    }
}

/// Drops the bulk of a pod, which has no bearing on what it is charged or where it can run.
pub(crate) fn keep_what_schedules(pod: &mut PodSpec) {
    pod.volumes = None;
    for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
        let Container { name, image, resources, restart_policy, .. } = std::mem::take(container);
        *container = Container { name, image, resources, restart_policy, ..Container::default() };
    }
}
