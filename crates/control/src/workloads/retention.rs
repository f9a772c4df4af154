//! When finished Workloads and deactivated jobs are deleted.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use quotum_api::GoDuration;
use quotum_api::config::Configuration;
use quotum_api::kueue::names::conditions::{EVICTED, FINISHED};
use quotum_lifecycle::EvictionReason;

use super::WorkloadRecord;

fn after(condition: &Condition, wait: GoDuration) -> Timestamp {
    condition.last_transition_time.0.saturating_add(wait.0).unwrap_or(Timestamp::MAX)
}

/// When a finished Workload is deleted.
pub(super) fn removal_time(
    configuration: &Configuration,
    record: &WorkloadRecord,
) -> Option<Timestamp> {
    let wait = configuration.object_retention_policies.workloads.after_finished?;
    Some(after(record.true_condition(FINISHED)?, wait))
}

/// When a Workload's job is deleted.
pub(crate) fn job_removal_time(
    configuration: &Configuration,
    record: &WorkloadRecord,
) -> Option<Timestamp> {
    let evicted = record.true_condition(EVICTED)?;
    let reason = EvictionReason::parse(&evicted.reason);
    Some(after(evicted, job_retention(configuration, reason, record.spec.active)?))
}

/// How long after this eviction a job is deleted. Only a job that a controller deactivated is deleted, and never one
/// that a person did.
pub(crate) fn job_retention(
    configuration: &Configuration,
    reason: EvictionReason,
    is_active: bool,
) -> Option<GoDuration> {
    let wait = configuration.object_retention_policies.workloads.after_deactivated_by_kueue?;
    (matches!(reason, EvictionReason::Deactivated(Some(_))) && !is_active).then_some(wait)
}
