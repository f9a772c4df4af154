//! The rules that relate one field to another, and an object to its former self.
//!
//! Limits on single fields are in the schemas, which [`accept`](crate::accept) and an API server apply.

mod configuration;
mod custom_job;
pub(crate) mod fleet;
mod grant;
mod job;
mod metadata;
mod placement;
mod pod;
mod queued_pod;
mod quota;
#[cfg(test)]
mod tests;
mod topology_annotations;
mod workload;
mod workload_update;

use crate::config::{Configuration, Gate};
use crate::place::{Place, survey};
use crate::platform::names::COMPONENT;
use crate::{Kind, Object, Problem};
pub use queued_pod::validate_queued_pod;

const NEGATIVE: &str = "must not be negative";

/// Everything that is wrong with an object. This is cheap enough to call on every watch event.
pub fn validate(object: &Object) -> Vec<Problem> {
    survey(|at| {
        metadata::check(at.field("metadata"), object.kind(), object.metadata());
        let spec = at.field("spec");
        match object {
            Object::ResourceFlavor(flavor) => placement::check_flavor(spec, &flavor.spec),
            Object::Topology(topology) => placement::check_topology(spec, &topology.spec),
            Object::ClusterQueue(queue) => quota::check_cluster_queue(spec, &queue.spec),
            Object::Cohort(cohort) => quota::check_cohort(spec, &cohort.spec),
            Object::QuotaGrant(it) => grant::check(spec, &it.spec),
            Object::LocalQueue(queue) => {
                quota::check_weight(spec, queue.spec.fair_sharing.as_ref());
            }
            Object::AdmissionCheck(check) => {
                spec.field("controllerName")
                    .require(!check.spec.controller_name.is_empty(), "must not be empty");
            }
            Object::Workload(workload) => workload::check(at, workload),
            Object::Configuration(configuration) => configuration::check(at, configuration),
            Object::Job(job) => job::check(at, job),
            Object::Pod(pod) => custom_job::check_pod(at, pod),
            Object::Custom(job) => custom_job::check(at, job),
            Object::Node(node) => pod::check_node(at, node),
            Object::LimitRange(range) => pod::check_limit_range(at, range),
            Object::ResourceQuota(quota) => pod::check_resource_quota(at, quota),
            Object::RuntimeClass(class) => pod::check_runtime_class(at, class),
            Object::KueueComponent(component) => at.field("metadata.name").require(
                component.metadata.name.as_deref() == Some(COMPONENT),
                "must be default-kueue",
            ),
            // The other kinds have no rules here, or show their problems in their statuses.
            _ => {}
        }
    })
}

/// Everything that is wrong with a new object, including what only a feature gate forbids.
pub fn validate_creation(object: &Object, configuration: &Configuration) -> Vec<Problem> {
    let mut problems = validate(object);
    if object.kind() == Kind::Workload && configuration.is_on(Gate::PriorityBoost) {
        problems
            .extend(survey(|at| workload::check_boost(at.field("metadata"), object.metadata())));
    }
    problems
}

/// Everything that is wrong with a change: edits to what is frozen, and problems that `new` has
/// and `old` did not. Those it inherits are tolerated, or a finalizer could never be removed.
pub fn validate_update(old: &Object, new: &Object, configuration: &Configuration) -> Vec<Problem> {
    let mut problems = validate_creation(new, configuration);
    if !problems.is_empty() {
        let inherited = validate_creation(old, configuration);
        let is_strict = configuration.is_on(Gate::RejectUpdatesToCQWithInvalidOnFlavors)
            && quota::is_spec_edited(old, new);
        problems
            .retain(|it| !inherited.contains(it) || (is_strict && quota::is_about_on_flavors(it)));
    }
    problems.extend(survey(|at| check_frozen_fields(at, old, new, configuration)));
    problems
}

fn check_frozen_fields(at: Place, old: &Object, new: &Object, configuration: &Configuration) {
    const FROZEN: &str = "cannot be changed";
    match (old, new) {
        (Object::ResourceFlavor(old), Object::ResourceFlavor(new)) => {
            placement::check_flavor_update(at.field("spec"), &old.spec, &new.spec);
        }
        (Object::Topology(old), Object::Topology(new)) => {
            at.field("spec.levels").require(old.spec.levels == new.spec.levels, FROZEN);
        }
        (Object::LocalQueue(old), Object::LocalQueue(new)) => {
            at.field("spec.clusterQueue")
                .require(old.spec.cluster_queue == new.spec.cluster_queue, FROZEN);
        }
        (Object::AdmissionCheck(old), Object::AdmissionCheck(new)) => {
            at.field("spec.controllerName")
                .require(old.spec.controller_name == new.spec.controller_name, FROZEN);
        }
        (Object::PriorityClass(old), Object::PriorityClass(new)) => {
            at.field("value").require(old.value == new.value, FROZEN);
        }
        (Object::Workload(old), Object::Workload(new)) => workload_update::check(at, old, new),
        (Object::Pod(old), Object::Pod(new)) => custom_job::check_pod_update(at, old, new),
        (Object::Custom(old), Object::Custom(new)) => {
            custom_job::check_update(at, old, new, configuration);
        }
        (Object::Job(old), Object::Job(new)) => job::check_update(at, old, new),
        _ => at.field("kind").require(old.kind() == new.kind(), FROZEN),
    }
}
