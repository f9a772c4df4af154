//! QuotaGrant: quota with dates.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kueue::is_default;
use crate::schema::markers::{by_flavor_and_name, by_type, object_name, shaped};
use crate::shape::Shape;
use crate::{GoDuration, Quantity};

pub const GROUP: &str = "quotum.dev";
/// The type of the condition that says whether a grant can be honoured.
pub const ACCEPTED: &str = "Accepted";
/// The reason of that condition while a deleted grant waits for its finalizer.
pub const DELETED: &str = "Deleted";
/// The finalizer that keeps a grant until its quota has gone back.
pub const FINALIZER: &str = "quotum.dev/return-quota";
pub const MAX_RESOURCES: usize = 16;

/// Quota that a ClusterQueue has between two dates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaGrant {
    #[serde(default)]
    pub metadata: ObjectMeta,
    pub spec: QuotaGrantSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: QuotaGrantStatus,
}

/// Who gets how much, from whom and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaGrantSpec {
    /// The ClusterQueue that gets the quota.
    #[schemars(transform = object_name)]
    pub cluster_queue: String,
    /// Whose quota it is. Absent for new hardware.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<GrantSource>,
    pub start: Time,
    pub end: Time,
    /// For this long before the start, jobs that have no time limit are kept off the granted quota.
    #[serde(default = "default_lead_time")]
    pub lead_time: GoDuration,
    #[schemars(length(min = 1, max = MAX_RESOURCES), transform = by_flavor_and_name)]
    pub resources: Vec<GrantedResource>,
}

fn default_lead_time() -> GoDuration {
    GoDuration::from_secs(24 * 3600)
}

/// A ClusterQueue or a Cohort that gives up quota, or gets it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct GrantSource {
    pub kind: GrantSourceKind,
    #[schemars(transform = object_name)]
    pub name: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum GrantSourceKind {
    ClusterQueue,
    Cohort,
}

/// An amount of one resource in one flavor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GrantedResource {
    #[schemars(transform = object_name)]
    pub flavor: String,
    #[schemars(transform = shaped(Shape::LabelName))]
    pub name: String,
    pub quantity: Quantity,
}

/// What one ClusterQueue or Cohort gives to a grant from a Cohort.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GrantShare {
    pub from: GrantSource,
    pub resource: GrantedResource,
}

/// Quota that moves from one ClusterQueue or Cohort to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GrantTransfer {
    /// Absent for new hardware.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<GrantSource>,
    pub to: GrantSource,
    pub resource: GrantedResource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GrantPhase {
    Scheduled,
    Active,
    Ended,
    Rejected,
}

wire_types! {
    /// How a grant stands at present.
    struct QuotaGrantStatus {
        phase: Option<GrantPhase> = default,
        #[schemars(transform = by_type)]
        conditions: Vec<Condition> = default,
        shares: Vec<GrantShare> = default,
        /// What a scheduled or active grant moves.
        transfers: Vec<GrantTransfer> = default,
        /// The quota that has moved to another cohort tree, and is withheld there until evicted jobs have stopped.
        pending_transfers: Vec<GrantTransfer> = default,
    }
}
