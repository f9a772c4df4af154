use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Admission, PodSetAssignment};
use crate::Quantity;
use crate::schema::markers::{by_cause, by_name, by_type, pod_set_name};

/// Where a workload is in its life.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadStatus {
    /// QuotaReserved, Admitted, Evicted, Finished and the steps between them.
    #[schemars(length(max = 16), transform = by_type)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<Admission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue_state: Option<RequeueState>,
    /// Pods that have ended for good and need no more quota.
    #[schemars(length(max = 18), transform = by_name)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reclaimable_pods: Vec<ReclaimablePod>,
    /// The state of each admission check that applies.
    #[schemars(length(max = 8), transform = by_name)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub admission_checks: Vec<AdmissionCheckState>,
    /// What a waiting workload would be charged.
    #[schemars(length(max = 18), transform = by_name)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resource_requests: Vec<PodSetRequest>,
    /// The time spent admitted before the current admission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accumulated_past_execution_time_seconds: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduling_stats: Option<SchedulingStats>,
    /// The worker clusters on which admission is being tried.
    #[schemars(length(max = 20), inner(length(max = 256)))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nominated_cluster_names: Vec<String>,
    /// The worker cluster that admitted the workload.
    #[schemars(length(max = 256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// Assigned nodes that have failed and need replacing.
    #[schemars(length(max = 8), transform = by_name)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unhealthy_nodes: Vec<UnhealthyNode>,
    /// The position of each preemption gate.
    #[schemars(length(max = 8), transform = by_name)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preemption_gates: Vec<PreemptionGateState>,
}

impl WorkloadStatus {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the condition is present and true.
    pub fn is_true(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }

    /// The pods of a pod set of `count` that still need quota: all but the reclaimable ones.
    pub fn needed_pods(&self, pod_set: &str, count: u32) -> u32 {
        let reclaimable = self.reclaimable_pods.iter().find(|it| it.name == pod_set);
        count.saturating_sub(reclaimable.map_or(0, |it| it.count.try_into().unwrap_or(0)))
    }

    /// The pods of a pod set of `count` that hold quota: those that were admitted and still need
    /// it.
    pub fn charged_pods(&self, assignment: &PodSetAssignment, count: u32) -> u32 {
        self.needed_pods(&assignment.name, count).min(assignment.admitted_pods(count))
    }
}

/// The backoff after an eviction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequeueState {
    /// How many times the workload has backed off.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<i32>,
    /// When it returns to the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReclaimablePod {
    /// The name of the pod set.
    #[schemars(transform = pod_set_name)]
    pub name: String,
    /// How many of its pods need no more quota.
    #[schemars(range(min = 0))]
    pub count: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckState {
    /// The name of the AdmissionCheck.
    #[schemars(length(max = 316))]
    pub name: String,
    pub state: CheckState,
    /// When the state last changed.
    pub last_transition_time: Time,
    /// Why the check is in this state, for people to read.
    #[schemars(length(max = 32768))]
    pub message: String,
    /// How long to stay out of the queue after a Retry.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue_after_seconds: Option<i32>,
    /// How many times the check has asked for a retry.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_count: Option<i32>,
    /// What to add to the pods when they start.
    #[schemars(length(max = 18))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pod_set_updates: Vec<PodSetUpdate>,
}

/// The verdict so far. Retry evicts the workload and Rejected deactivates it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum CheckState {
    #[default]
    Pending,
    Ready,
    Retry,
    Rejected,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSetUpdate {
    /// The name of the pod set.
    #[schemars(transform = pod_set_name)]
    pub name: String,
    /// Labels to add.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to add.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Node selector entries to add.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Tolerations to add.
    #[schemars(length(max = 8))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSetRequest {
    /// The name of the pod set.
    #[schemars(transform = pod_set_name)]
    pub name: String,
    /// The amount of each resource, for all the pods together.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, Quantity>,
}

/// Counts of what has happened to the workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulingStats {
    /// The evictions so far, by cause.
    #[schemars(length(max = 256), transform = by_cause)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evictions: Vec<WorkloadSchedulingStatsEviction>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadSchedulingStatsEviction {
    /// The reason on the Evicted condition.
    #[schemars(length(max = 316))]
    pub reason: String,
    /// A finer cause, or empty.
    #[schemars(length(max = 316))]
    pub underlying_cause: String,
    /// How many such evictions there were.
    #[schemars(range(min = 0))]
    pub count: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnhealthyNode {
    /// The name of the node.
    #[schemars(length(max = 63))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreemptionGateState {
    /// The name of the gate.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    pub position: PreemptionGatePosition,
    /// When the position last changed.
    pub last_transition_time: Time,
}

/// Whether the gate lets the workload preempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PreemptionGatePosition {
    Closed,
    Open,
}
