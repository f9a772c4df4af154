//! Quota and fair sharing, which queues and cohorts describe alike.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Quantity;
use crate::schema::markers::{by_name, object_name};

/// Resources that a pod set must get from one and the same flavor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceGroup {
    /// The resources in this group, such as cpu or nvidia.com/gpu.
    #[schemars(length(min = 1, max = 64))]
    pub covered_resources: Vec<String>,
    /// The flavors that provide them, in the order in which they are tried.
    #[schemars(length(min = 1, max = 64), transform = by_name)]
    pub flavors: Vec<FlavorQuotas>,
}

/// The quota in one flavor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorQuotas {
    /// The name of the ResourceFlavor.
    #[schemars(transform = object_name)]
    pub name: String,
    /// One entry for each covered resource, in the same order.
    #[schemars(length(min = 1, max = 64), transform = by_name)]
    pub resources: Vec<ResourceQuota>,
}

/// The quota for one resource in one flavor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceQuota {
    /// The name of the resource.
    pub name: String,
    /// The amount owned.
    pub nominal_quota: Quantity,
    /// How much may be borrowed on top of that. Unlimited if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub borrowing_limit: Option<Quantity>,
    /// How much of it others may borrow while it is idle. All of it if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lending_limit: Option<Quantity>,
}

/// Standing in the competition for spare quota.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FairSharing {
    /// Twice the weight earns twice the share; zero always comes last.
    #[serde(default = "default_weight")]
    pub weight: Quantity,
}

fn default_weight() -> Quantity {
    Quantity::ONE
}

impl Default for FairSharing {
    fn default() -> Self {
        FairSharing { weight: default_weight() }
    }
}

/// The share of spare quota in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FairSharingStatus {
    /// The largest borrowed fraction of any resource, in thousandths, divided by the weight.
    pub weighted_share: i64,
}

/// Quotas that Kueue v0.20 works out from capacity. They are stored, and have no effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EffectiveQuotas {
    pub orchestrator_ref: OrchestratorRef,
    #[schemars(length(max = 16))]
    pub resource_groups: Vec<ResourceGroup>,
}

/// The object that manages effective quotas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OrchestratorRef {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
    pub kind: String,
    pub name: String,
}
