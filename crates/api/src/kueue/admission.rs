//! The record of the quota that a workload was given.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TopologyAssignment;
use super::workload::default_pod_set_name;
use crate::Quantity;
use crate::schema::markers::{by_name, object_name, pod_set_name};

/// The quota that the workload holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    /// The ClusterQueue that is charged.
    #[schemars(transform = object_name)]
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_queue: String,
    /// What each pod set was given.
    #[schemars(length(max = 18), transform = by_name)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pod_set_assignments: Vec<PodSetAssignment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSetAssignment {
    /// The name of the pod set.
    #[serde(default = "default_pod_set_name")]
    #[schemars(transform = pod_set_name)]
    pub name: String,
    /// The flavor of each resource.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub flavors: BTreeMap<String, String>,
    /// The amount of each resource, for all the pods together.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resource_usage: BTreeMap<String, Quantity>,
    /// How many pods were admitted. The pod set's count if absent.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_assignment: Option<TopologyAssignment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delayed_topology_request: Option<DelayedTopologyRequestState>,
}

impl PodSetAssignment {
    /// How many pods were admitted, of a pod set of `count`.
    pub fn admitted_pods(&self, count: u32) -> u32 {
        self.count.and_then(|it| it.try_into().ok()).unwrap_or(count)
    }
}

/// Whether placement still waits for an admission check to provide the nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DelayedTopologyRequestState {
    Pending,
    Ready,
}
