use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FairSharing, FairSharingStatus, ResourceGroup, is_default};
use crate::Quantity;
use crate::schema::markers::{by_name, by_type, each, object_name, set};
use crate::shape::Shape;

/// A pool of quota, and the rules by which workloads get it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterQueue {
    #[serde(default)]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: ClusterQueueSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: ClusterQueueStatus,
}

/// The quota and policies of a ClusterQueue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterQueueSpec {
    /// The quota that the queue owns. No resource or flavor may be in two groups.
    #[schemars(length(max = 16))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resource_groups: Vec<ResourceGroup>,
    /// The cohort within which the queue borrows and lends.
    #[schemars(transform = object_name)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cohort_name: Option<String>,
    #[serde(default)]
    pub queueing_strategy: QueueingStrategy,
    /// The namespaces that may use the queue: all if empty, none if absent.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    #[serde(default)]
    pub flavor_fungibility: FlavorFungibility,
    #[serde(default)]
    pub preemption: ClusterQueuePreemption,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission_checks_strategy: Option<AdmissionChecksStrategy>,
    #[serde(default)]
    pub stop_policy: StopPolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<FairSharing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission_scope: Option<AdmissionScope>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrent_admission_policy: Option<ConcurrentAdmissionPolicy>,
}

/// Whether a workload that does not fit holds up those behind it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum QueueingStrategy {
    #[serde(rename = "StrictFIFO")]
    StrictFifo,
    #[default]
    #[serde(rename = "BestEffortFIFO")]
    BestEffortFifo,
}

/// Hold stops new admissions; HoldAndDrain also evicts what is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum StopPolicy {
    #[default]
    None,
    Hold,
    HoldAndDrain,
}

/// When to settle for a flavor, and when to look at the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FlavorFungibility {
    /// What to do with a flavor that fits only by borrowing.
    pub when_can_borrow: FlavorFungibilityPolicy,
    /// What to do with a flavor that fits only by preempting.
    pub when_can_preempt: FlavorFungibilityPolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preference: Option<FlavorFungibilityPreference>,
}

impl Default for FlavorFungibility {
    fn default() -> Self {
        FlavorFungibility {
            when_can_borrow: FlavorFungibilityPolicy::MayStopSearch,
            when_can_preempt: FlavorFungibilityPolicy::TryNextFlavor,
            preference: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum FlavorFungibilityPolicy {
    MayStopSearch,
    TryNextFlavor,
}

/// Which is the lesser evil when every flavor needs borrowing or preemption.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum FlavorFungibilityPreference {
    BorrowingOverPreemption,
    PreemptionOverBorrowing,
}

/// Which running workloads a waiting one may evict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterQueuePreemption {
    pub reclaim_within_cohort: ReclaimWithinCohortPolicy,
    pub borrow_within_cohort: BorrowWithinCohort,
    pub within_cluster_queue: WithinClusterQueuePolicy,
}

/// Which borrowers a workload may evict to get back its queue's own quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ReclaimWithinCohortPolicy {
    #[default]
    Never,
    LowerPriority,
    Any,
}

/// Which workloads of its own queue a workload may evict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum WithinClusterQueuePolicy {
    #[default]
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
}

/// Preemption on behalf of a workload that has to borrow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BorrowWithinCohort {
    pub policy: BorrowWithinCohortPolicy,
    /// Workloads above this priority are spared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_priority_threshold: Option<i32>,
}

/// Which borrowers a workload may evict in order to borrow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum BorrowWithinCohortPolicy {
    #[default]
    Never,
    LowerPriority,
}

/// The checks that a workload must pass once it has quota.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionChecksStrategy {
    /// The checks, each with the flavors that it applies to.
    #[schemars(length(min = 1, max = 64), transform = by_name)]
    pub admission_checks: Vec<AdmissionCheckStrategyRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckStrategyRule {
    /// The name of the AdmissionCheck.
    #[schemars(length(max = 316))]
    pub name: String,
    /// The flavors that need the check. All of them if empty.
    #[schemars(length(max = 64), transform = each(Shape::DnsSubdomain), transform = set)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on_flavors: Vec<String>,
}

/// How the LocalQueues of a ClusterQueue share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionScope {
    pub admission_mode: AdmissionMode,
}

/// Whether LocalQueues that have used less go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum AdmissionMode {
    UsageBasedAdmissionFairSharing,
    NoAdmissionFairSharing,
}

/// Lets a workload try for several flavors at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConcurrentAdmissionPolicy {
    pub migration: ConcurrentAdmissionMigration,
}

/// Moving a running workload to a better flavor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConcurrentAdmissionMigration {
    pub mode: ConcurrentAdmissionMigrationMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraints: Option<ConcurrentAdmissionConstraints>,
}

/// Whether an admitted workload keeps trying for the flavors listed before its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrentAdmissionMigrationMode {
    TryPreferredFlavors,
    RetainFirstAdmission,
}

/// Limits on where a workload moves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConcurrentAdmissionConstraints {
    /// The last flavor in the list that is worth a move.
    #[schemars(transform = object_name)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_acceptable_flavor_name: Option<String>,
}

/// What a ClusterQueue holds at present.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterQueueStatus {
    /// Active says whether the queue can admit workloads.
    #[schemars(length(max = 16), transform = by_type)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The quota held by workloads with a reservation.
    #[schemars(length(max = 64), transform = by_name)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flavors_reservation: Vec<FlavorUsage>,
    /// The quota held by admitted workloads.
    #[schemars(length(max = 64), transform = by_name)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flavors_usage: Vec<FlavorUsage>,
    /// How many workloads wait for quota.
    pub pending_workloads: i32,
    /// How many workloads hold quota.
    pub reserving_workloads: i32,
    /// How many workloads are admitted and not finished.
    pub admitted_workloads: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<FairSharingStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effective_quotas: Option<super::EffectiveQuotas>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorUsage {
    /// The name of the flavor.
    #[schemars(transform = object_name)]
    pub name: String,
    /// The amount of each resource.
    #[schemars(length(max = 64), transform = by_name)]
    pub resources: Vec<ResourceUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceUsage {
    /// The name of the resource.
    pub name: String,
    /// The amount held, borrowed or not.
    #[serde(default)]
    pub total: Quantity,
    /// The part of the total that is above the nominal quota.
    #[serde(default)]
    pub borrowed: Quantity,
}
