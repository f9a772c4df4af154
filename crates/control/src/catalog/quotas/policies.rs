//! The policies that hold for a ClusterQueue: its own, and else those of the nearest Cohort above it.

use quotum_api::policies::Policies;
use quotum_engine::{MAX_DEPTH, QueuePolicies};
use quotum_lifecycle::Capacity;

use super::{ClusterQueueRecord, Quotas};

/// What one object's annotations say.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Annotated {
    pub policies: Policies,
    pub mistakes: Vec<String>,
}

impl Annotated {
    pub fn read(meta: &k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta) -> Self {
        let (policies, mistakes) = Policies::read(meta);
        Self { policies, mistakes }
    }
}

pub(super) fn in_force(
    queue: &ClusterQueueRecord,
    quotas: &Quotas,
    capacity: &Capacity,
) -> Policies {
    let first = queue.spec.cohort_name.as_deref().and_then(|it| quotas.cohorts.get(it));
    let above =
        std::iter::successors(first, |it| quotas.cohorts.get(capacity.name_of(it.spec.parent?)));
    above.take(MAX_DEPTH).fold(queue.annotated.policies, |own, it| own.or(it.annotated.policies))
}

pub(super) fn for_engine(policies: Policies) -> QueuePolicies {
    QueuePolicies {
        reserve_after_seconds: policies.reserve_after.flatten(),
        min_run_seconds: policies.min_run_time.unwrap_or(0),
        prefers_least_loss: policies.prefers_least_loss == Some(true),
    }
}
