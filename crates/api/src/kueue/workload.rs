use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{WorkloadStatus, is_default, names};
use crate::schema::markers::{by_name, object_name, pod_set_name};

/// A request for quota: the pods of one job, which are admitted together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    #[serde(default)]
    pub metadata: ObjectMeta,
    pub spec: WorkloadSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: WorkloadStatus,
}

/// What a workload asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadSpec {
    /// The pods, in groups of identical ones.
    #[schemars(length(min = 1, max = 18), transform = by_name)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pod_sets: Vec<PodSet>,
    /// The LocalQueue to wait in.
    #[schemars(transform = object_name)]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub queue_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_ref: Option<PriorityClassRef>,
    /// Higher goes first. Zero if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// False evicts the workload and keeps it out of the queue.
    pub active: bool,
    /// The workload is deactivated once it has been admitted for this long in all.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maximum_execution_time_seconds: Option<i32>,
    /// Gates that must all be open before the workload may preempt others.
    #[schemars(length(max = 8), transform = by_name)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preemption_gates: Vec<PreemptionGate>,
}

impl Default for WorkloadSpec {
    fn default() -> Self {
        WorkloadSpec {
            pod_sets: Vec::new(),
            queue_name: String::new(),
            priority_class_ref: None,
            priority: None,
            active: true,
            maximum_execution_time_seconds: None,
            preemption_gates: Vec::new(),
        }
    }
}

/// A number of identical pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSet {
    /// A name that is unique within the workload.
    #[serde(default = "default_pod_set_name")]
    #[schemars(transform = pod_set_name)]
    pub name: String,
    /// What each pod looks like.
    pub template: PodTemplateSpec,
    /// How many pods there are.
    #[serde(default = "default_count")]
    #[schemars(range(min = 0))]
    pub count: i32,
    /// The fewest pods worth starting with, if not all of them fit.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_count: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_request: Option<PodSetTopologyRequest>,
}

pub(super) fn default_pod_set_name() -> String {
    names::DEFAULT_POD_SET.to_owned()
}

fn default_count() -> i32 {
    1
}

impl Default for PodSet {
    fn default() -> Self {
        PodSet {
            name: default_pod_set_name(),
            template: PodTemplateSpec::default(),
            count: default_count(),
            min_count: None,
            topology_request: None,
        }
    }
}

/// How close together the pods of a set must be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSetTopologyRequest {
    /// All pods must share one domain of this level.
    #[schemars(length(max = 63))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required: Option<String>,
    /// All pods should share one domain of this level, or else of a wider one.
    #[schemars(length(max = 63))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preferred: Option<String>,
    /// The pods may go wherever there is room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unconstrained: Option<bool>,
    /// The pod label that holds a pod's rank.
    #[schemars(length(max = 317))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_index_label: Option<String>,
    /// The pod label that holds the index of a pod's subgroup.
    #[schemars(length(max = 317))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_group_index_label: Option<String>,
    /// How many subgroups there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_group_count: Option<i32>,
    /// Pod sets with the same group name get the same flavors and are placed together.
    #[schemars(length(max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set_group_name: Option<String>,
    /// Each slice of the pod set must stay within one domain of this level.
    #[schemars(length(max = 63))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set_slice_required_topology: Option<String>,
    /// How many pods make a slice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set_slice_size: Option<i32>,
    /// Slices within slices, from the widest level to the narrowest.
    #[schemars(length(max = 3))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub podset_slice_required_topology_constraints: Vec<PodsetSliceRequiredTopologyConstraint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodsetSliceRequiredTopologyConstraint {
    /// The level within which each slice must stay.
    #[schemars(length(min = 1, max = 63))]
    pub topology: String,
    /// How many pods make a slice.
    #[schemars(range(min = 1))]
    pub size: i32,
}

/// The class that the priority came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PriorityClassRef {
    pub group: PriorityClassGroup,
    pub kind: PriorityClassKind,
    /// The name of the class.
    #[schemars(transform = object_name)]
    pub name: String,
}

impl PriorityClassRef {
    pub fn new(kind: PriorityClassKind, name: impl Into<String>) -> Self {
        PriorityClassRef { group: kind.group(), kind, name: name.into() }
    }
}

/// The API group of the class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassGroup {
    #[serde(rename = "kueue.x-k8s.io")]
    Kueue,
    #[serde(rename = "scheduling.k8s.io")]
    Scheduling,
}

/// The kind of the class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassKind {
    WorkloadPriorityClass,
    PriorityClass,
}

impl PriorityClassKind {
    pub fn group(self) -> PriorityClassGroup {
        match self {
            PriorityClassKind::WorkloadPriorityClass => PriorityClassGroup::Kueue,
            PriorityClassKind::PriorityClass => PriorityClassGroup::Scheduling,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreemptionGate {
    /// The name of the gate.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
}

/// Reads the value of the annotation that adds to a Workload's priority.
pub fn parse_priority_boost(text: &str) -> Result<i32, &'static str> {
    text.parse().map_err(|_| "must be a valid signed integer")
}
