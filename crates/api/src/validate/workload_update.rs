//! What a Workload may no longer change once it holds quota.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::metadata;
use crate::Quantity;
use crate::kueue::names::conditions::{ADMITTED, QUOTA_RESERVED};
use crate::kueue::{
    Admission, CheckState, PodSet, PriorityClassKind, Workload, WorkloadSpec, WorkloadStatus,
};
use crate::place::Place;

const RESERVED: &str = "cannot be changed while the workload holds quota";

pub(super) fn check(at: Place, old: &Workload, new: &Workload) {
    let stays = |condition| old.status.is_true(condition) && new.status.is_true(condition);
    metadata::check_gates_update(at.field("metadata"), &old.metadata, &new.metadata);
    if old.status.is_true(QUOTA_RESERVED) {
        check_pod_sets(at.field("spec.podSets"), &old.spec.pod_sets, &new.spec.pod_sets);
        at.field("spec.priorityClassRef")
            .require(frozen_class(&old.spec) == frozen_class(&new.spec), RESERVED);
    }
    if stays(QUOTA_RESERVED) {
        at.field("spec.queueName").require(old.spec.queue_name == new.spec.queue_name, RESERVED);
        at.field("status.reclaimablePods").require(
            metadata::is_elastic(&new.metadata) || reclaims_no_fewer(&old.status, &new.status),
            "cannot shrink while the workload holds quota",
        );
    }
    if stays(ADMITTED) {
        at.field("spec.maximumExecutionTimeSeconds").require(
            old.spec.maximum_execution_time_seconds == new.spec.maximum_execution_time_seconds,
            "cannot be changed while the workload is admitted",
        );
    }
    check_status(at.field("status"), &old.status, &new.status);
}

fn check_pod_sets(at: Place, old: &[PodSet], new: &[PodSet]) {
    if old.len() != new.len() {
        return at.fail(RESERVED);
    }
    for (at, (old, new)) in at.items(old.iter().zip(new)).filter(|(_, (old, new))| old != new) {
        at.field("count")
            .require(new.count <= old.count, "cannot grow while the workload holds quota");
        at.require(
            means_the_same(&json!(old), &json!(PodSet { count: old.count, ..new.clone() }), false),
            RESERVED,
        );
    }
}

/// Whether two values differ only in spelling. Go clients rewrite what they read: `1000m` comes back as `1`, and empty
/// blocks come and go.
fn means_the_same(old: &Value, new: &Value, is_amount: bool) -> bool {
    match (old, new) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let keys: BTreeSet<_> =
                [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
            keys.into_iter().all(|key| {
                let is_amount = is_amount
                    || matches!(key.as_str(), "requests" | "limits" | "overhead" | "sizeLimit");
                means_the_same(&old[key], &new[key], is_amount)
            })
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len()
                && old.iter().zip(new).all(|(old, new)| means_the_same(old, new, false))
        }
        (Value::Array(items), Value::Null) | (Value::Null, Value::Array(items)) => items.is_empty(),
        (Value::String(old), Value::String(new)) if is_amount => {
            old.parse::<Quantity>() == new.parse()
        }
        _ => old == new,
    }
}

/// The part of a Workload's priority class that may not change. One WorkloadPriorityClass may replace another, but a
/// PriorityClass is also the pods'.
fn frozen_class(spec: &WorkloadSpec) -> Option<(PriorityClassKind, Option<&str>)> {
    let class = spec.priority_class_ref.as_ref()?;
    Some((class.kind, (class.kind == PriorityClassKind::PriorityClass).then_some(&class.name)))
}

fn reclaims_no_fewer(old: &WorkloadStatus, new: &WorkloadStatus) -> bool {
    old.reclaimable_pods.iter().all(|old| {
        new.reclaimable_pods.iter().any(|new| new.name == old.name && new.count >= old.count)
    })
}

fn check_status(at: Place, old: &WorkloadStatus, new: &WorkloadStatus) {
    if let (Some(old), Some(new)) = (&old.admission, &new.admission) {
        at.field("admission")
            .require(grants_the_same(old, new), "can be set or removed, but not edited");
    }
    if let (Some(old), Some(new)) = (&old.cluster_name, &new.cluster_name) {
        at.field("clusterName").require(old == new, "can be set or removed, but not changed");
    }
    for (at, new) in at.field("admissionChecks").items(&new.admission_checks) {
        if let Some(old) = old.admission_checks.iter().find(|old| old.name == new.name)
            && [old.state, new.state] == [CheckState::Ready; 2]
        {
            at.field("podSetUpdates").require(
                old.pod_set_updates == new.pod_set_updates,
                "cannot be changed while the check is Ready",
            );
        }
    }
}

/// Compares everything but placement, which may come late or be repaired.
fn grants_the_same(old: &Admission, new: &Admission) -> bool {
    old.cluster_queue == new.cluster_queue
        && old.pod_set_assignments.len() == new.pod_set_assignments.len()
        && old.pod_set_assignments.iter().zip(&new.pod_set_assignments).all(|(old, new)| {
            (&old.name, old.count, &old.flavors, &old.resource_usage)
                == (&new.name, new.count, &new.flavors, &new.resource_usage)
        })
}
