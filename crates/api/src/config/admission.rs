//! Settings that decide which jobs are managed, and when they start, stop and go.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::GoDuration;
use crate::jobs::{framework, known_kinds};
use crate::schema::markers::each;
use crate::shape::Shape;

const DEFAULT_PODS_READY_TIMEOUT_SECONDS: i64 = 30 * 60;
const DEFAULT_SAMPLING_INTERVAL_SECONDS: i64 = 5 * 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Integrations {
    /// The kinds of job to manage. By default, all that quotum knows.
    #[serde(deserialize_with = "unless_empty")]
    pub frameworks: Vec<String>,
    /// Kinds of job that another controller makes Workloads for, as Kind.version.group.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub external_frameworks: Vec<String>,
    /// The labels that a Workload inherits from its job.
    #[schemars(transform = each(Shape::LabelName))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub label_keys_to_copy: Vec<String>,
}

impl Default for Integrations {
    fn default() -> Self {
        Integrations {
            frameworks: known_kinds().filter_map(framework).map(Into::into).collect(),
            external_frameworks: Vec::new(),
            label_keys_to_copy: Vec::new(),
        }
    }
}

/// Evicts admitted workloads whose pods do not become ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WaitForPodsReady {
    #[serde(deserialize_with = "unless_zero::<DEFAULT_PODS_READY_TIMEOUT_SECONDS, _>")]
    pub timeout: GoDuration,
    /// How long lost readiness may last: as long as the timeout if absent, for ever if zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovery_timeout: Option<GoDuration>,
    /// A setting of Kueue v0.20, which has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unscheduled_timeout: Option<GoDuration>,
    /// Admit nothing while any admitted workload is not ready.
    pub block_admission: bool,
    pub requeuing_strategy: RequeuingStrategy,
}

impl Default for WaitForPodsReady {
    fn default() -> Self {
        WaitForPodsReady {
            timeout: GoDuration::from_secs(DEFAULT_PODS_READY_TIMEOUT_SECONDS),
            recovery_timeout: None,
            unscheduled_timeout: None,
            block_admission: false,
            requeuing_strategy: RequeuingStrategy::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RequeuingStrategy {
    pub timestamp: RequeuingTimestamp,
    /// The workload is deactivated after this many timeouts. Never, if absent.
    #[schemars(range(min = 0))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff_limit_count: Option<i32>,
    #[schemars(range(min = 0))]
    pub backoff_base_seconds: i32,
    #[schemars(range(min = 0))]
    pub backoff_max_seconds: i32,
}

impl Default for RequeuingStrategy {
    fn default() -> Self {
        RequeuingStrategy {
            timestamp: RequeuingTimestamp::default(),
            backoff_limit_count: None,
            backoff_base_seconds: 60,
            backoff_max_seconds: 3600,
        }
    }
}

/// The time that gives a workload its place in the queue after a timeout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum RequeuingTimestamp {
    #[default]
    Eviction,
    Creation,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FairSharing {
    /// The tests that justify a preemption, in the order in which they are tried.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preemption_strategies: Vec<PreemptionStrategy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PreemptionStrategy {
    LessThanOrEqualToFinalShare,
    LessThanInitialShare,
}

/// Orders the LocalQueues of a ClusterQueue by their past usage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AdmissionFairSharing {
    pub usage_half_life_time: GoDuration,
    #[serde(deserialize_with = "unless_zero::<DEFAULT_SAMPLING_INTERVAL_SECONDS, _>")]
    pub usage_sampling_interval: GoDuration,
    /// Resources that are not listed weigh 1.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resource_weights: BTreeMap<String, f64>,
}

impl Default for AdmissionFairSharing {
    fn default() -> Self {
        AdmissionFairSharing {
            usage_half_life_time: GoDuration::default(),
            usage_sampling_interval: GoDuration::from_secs(DEFAULT_SAMPLING_INTERVAL_SECONDS),
            resource_weights: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ObjectRetentionPolicies {
    pub workloads: WorkloadRetentionPolicy,
}

/// When to delete what is over. Never, if absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadRetentionPolicy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_finished: Option<GoDuration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_deactivated_by_kueue: Option<GoDuration>,
}

/// Reads a duration for which zero, as in Go, asks for the default.
fn unless_zero<'de, const DEFAULT_SECONDS: i64, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<GoDuration, D::Error> {
    let duration = GoDuration::deserialize(deserializer)?;
    Ok(if duration.0.is_zero() { GoDuration::from_secs(DEFAULT_SECONDS) } else { duration })
}

/// Reads a list of frameworks, for which an empty one asks for the default.
fn unless_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let frameworks = Vec::deserialize(deserializer)?;
    Ok(if frameworks.is_empty() { Integrations::default().frameworks } else { frameworks })
}
