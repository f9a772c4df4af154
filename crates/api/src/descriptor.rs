//! ResourceQuotaDescriptor, which says what a quota is for and how full it should be. The comments
//! on its types are also the descriptions in the generated CRD.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::markers::{by_type, percentages};
use crate::{GoDuration, Quantity};

pub const GROUP: &str = "quotamanagement.usagemetricscollector.sigs.k8s.io";

pub const OUT_OF_POLICY: &str = "OutOfPolicy";
pub const RIGHTSIZE_SCHEDULED: &str = "RightsizeScheduled";
pub const RIGHTSIZED: &str = "Rightsized";

/// Amounts by the keys of a ResourceQuota, as in `requests.cpu`.
pub type Amounts = BTreeMap<String, Quantity>;

wire_types! {
    /// What a quota is for, and how much of it should be in use at its peak.
    struct ResourceQuotaDescriptor {
        metadata: ObjectMeta = default,
        spec: DescriptorSpec = default,
        status: DescriptorStatus = default,
    }

    struct DescriptorSpec {
        /// The quota. Without this, it is the one with the descriptor's own name.
        resource_quota_ref: QuotaRef = default,
        /// A URL that gives the background.
        issue: String = default,
        allocation_strategy: AllocationStrategy,
        target_allocations_policy: Targets = default,
    }

    struct QuotaRef {
        name: String = default,
    }

    /// How the quota is used. Exactly the member that the type names is set.
    struct AllocationStrategy {
        /// `Constant`, `Periodic`, `Delayed` or `DisasterRecovery`.
        allocation_strategy_type: String,
        constant: Option<Constant> = default,
        periodic: Option<Periodic> = default,
        delayed: Option<Delayed> = default,
        disaster_recovery: Option<DisasterRecovery> = default,
    }

    /// In use for all or most of the day.
    struct Constant {
        /// If false, the quota is reported on and never cut.
        constant_allocated: bool,
    }

    /// Idle between runs.
    struct Periodic {
        /// How often it meets its targets. The window is at least this long.
        interval: GoDuration,
    }

    /// Held for a launch.
    struct Delayed {
        /// It is exempt until then, and its window starts then.
        #[schemars(required)]
        expected_usage_date: Option<Time>,
    }

    /// Capacity to fail over to.
    struct DisasterRecovery {
        /// Whether pods hold it all the time. If not, it is exempt.
        always_allocated: bool,
    }

    /// By resource, the percentage of the quota that peak use should reach. 0 exempts it.
    struct Targets {
        #[schemars(transform = percentages)]
        limits_target_percent: BTreeMap<String, i32> = default,
        /// A resource that is missing here takes its target for limits.
        #[schemars(transform = percentages)]
        requests_target_percent: BTreeMap<String, i32> = default,
    }

    struct DescriptorStatus {
        observation_window_start: Option<Time> = default,
        observation_window_end: Option<Time> = default,
        observation_window_length: Option<GoDuration> = default,
        /// Whether the quota carries `quotum.dev/rightsizing: enabled`.
        quota_rightsizing_enabled: Option<bool> = default,
        /// Absent until enough has been observed.
        policy_state: Option<PolicyState> = default,
        /// How long a cut is announced before it is made.
        grace_period_length: Option<GoDuration> = default,
        scheduled_rightsize_date: Option<Time> = default,
        actual_quota: Amounts = default,
        /// What the quota would become.
        proposed_quota: Amounts = default,
        /// The highest values that the quota had before it was cut.
        pre_rightsize_quota: Amounts = default,
        max_used_quota: Amounts = default,
        /// Weighted by time.
        p95_used_quota: Amounts = default,
        /// Weighted by time.
        avg_used_quota: Amounts = default,
        last_rightsize_time: Option<Time> = default,
        #[schemars(transform = by_type)]
        conditions: Vec<Condition> = default,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PolicyState {
    InPolicy,
    OutOfPolicy,
}

impl DescriptorStatus {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.type_ == type_)
    }
}
