use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FairSharing, StopPolicy, is_default};
use crate::Quantity;
use crate::schema::markers::{by_name, by_type, object_name};

/// A namespace's way into a ClusterQueue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueue {
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: LocalQueueSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: LocalQueueStatus,
}

/// Where a LocalQueue leads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueSpec {
    /// The ClusterQueue that supplies the quota. It cannot be changed.
    #[schemars(transform = object_name)]
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_queue: String,
    #[serde(default)]
    pub stop_policy: StopPolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<FairSharing>,
}

/// What a LocalQueue holds at present.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LocalQueueStatus {
    /// Active says whether the queue can admit workloads.
    #[schemars(length(max = 16), transform = by_type)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many workloads wait for quota.
    pub pending_workloads: i32,
    /// How many workloads hold quota.
    pub reserving_workloads: i32,
    /// How many workloads are admitted and not finished.
    pub admitted_workloads: i32,
    /// The quota held by workloads with a reservation.
    #[schemars(length(max = 64), transform = by_name)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flavors_reservation: Vec<LocalQueueFlavorUsage>,
    /// The quota held by admitted workloads.
    #[schemars(length(max = 64), transform = by_name)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flavors_usage: Vec<LocalQueueFlavorUsage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<LocalQueueFairSharingStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueFlavorUsage {
    /// The name of the flavor.
    #[schemars(transform = object_name)]
    pub name: String,
    /// The amount of each resource.
    #[schemars(length(max = 64), transform = by_name)]
    pub resources: Vec<LocalQueueResourceUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueResourceUsage {
    /// The name of the resource.
    pub name: String,
    /// The amount held.
    #[serde(default)]
    pub total: Quantity,
}

/// How a LocalQueue stands against the others of its ClusterQueue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueFairSharingStatus {
    /// Always zero, since LocalQueues do not borrow.
    pub weighted_share: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission_fair_sharing_status: Option<LocalQueueAdmissionFairSharingStatus>,
}

/// Past usage, which fades with time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueAdmissionFairSharingStatus {
    /// The decayed usage of each resource.
    pub consumed_resources: BTreeMap<String, Quantity>,
    /// When usage was last sampled.
    pub last_update: Time,
}
