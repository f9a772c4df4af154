//! Queue and cohort specs in the engine's terms.

use quotum_api::ResourceClass;
use quotum_api::kueue::{
    self, AdmissionMode, BorrowWithinCohortPolicy, ClusterQueuePreemption, FairSharing,
    FlavorFungibility, FlavorFungibilityPolicy, FlavorFungibilityPreference, QueueingStrategy,
    ReclaimWithinCohortPolicy, WithinClusterQueuePolicy,
};
use quotum_api::policies::Policies;
use quotum_engine::{
    BorrowerPreemption, CohortId, CohortSpec, FlavorResource, Fungibility, Preemption,
    PreemptionPolicy, QueueSpec, Quota, ResourceGroup, ResourceId,
};

use quotum_lifecycle::{Capacity, CheckRule, ClusterQueuePolicy};

use super::policies;
use crate::amounts::to_quota;

pub(super) fn queue(
    capacity: &mut Capacity,
    spec: &kueue::ClusterQueueSpec,
    policies: Policies,
    active: bool,
) -> QueueSpec {
    let mut preemption = preemption(&spec.preemption);
    // A long job would otherwise evict the newer short ones that the order has put before it.
    if policies.is_shortest_first == Some(true)
        && preemption.within_queue == PreemptionPolicy::LowerOrNewerEqualPriority
    {
        preemption.within_queue = PreemptionPolicy::LowerPriority;
    }

    let groups = spec.resource_groups.iter().map(|group| ResourceGroup {
        resources: group.covered_resources.iter().map(|name| capacity.resource(name)).collect(),
        flavors: group.flavors.iter().map(|flavor| capacity.flavor(&flavor.name)).collect(),
    });
    QueueSpec {
        groups: groups.collect(),
        cohort: parent(capacity, &spec.cohort_name),
        quotas: quotas(capacity, &spec.resource_groups),
        weight: weight(&spec.fair_sharing),
        active,
        strict_fifo: spec.queueing_strategy == QueueingStrategy::StrictFifo,
        preemption,
        policies: policies::for_engine(policies),
        fungibility: fungibility(&spec.flavor_fungibility),
        granted: Vec::new(),
        yielded: Vec::new(),
    }
}

/// The same queue, when it has GPUs only while nobody else wants them.
pub(super) fn yielding(capacity: &Capacity, spec: QueueSpec) -> QueueSpec {
    let is_of_gpus = |it: &ResourceId| {
        matches!(capacity.resource_type(*it).class, ResourceClass::Gpu | ResourceClass::Tflops)
    };
    let covered = spec.groups.iter().flat_map(|it| &it.resources).copied();
    let resources = covered.filter(is_of_gpus).collect();
    spec.yielding(resources)
}

/// The lifecycle's policy for a ClusterQueue, which is what its spec says apart from quotas.
pub(super) fn policy(
    capacity: &mut Capacity,
    spec: &kueue::ClusterQueueSpec,
    policies: Policies,
    is_active: bool,
    is_deleting: bool,
) -> ClusterQueuePolicy {
    let rules = spec.admission_checks_strategy.iter().flat_map(|it| &it.admission_checks);
    let checks = rules.map(|rule| CheckRule {
        name: rule.name.as_str().into(),
        on_flavors: rule.on_flavors.iter().map(|it| capacity.flavor(it)).collect(),
    });
    let mode = spec.admission_scope.as_ref().map(|it| it.admission_mode);
    ClusterQueuePolicy {
        is_active,
        is_deleting,
        stop_policy: spec.stop_policy,
        checks: checks.collect(),
        is_shortest_first: policies.is_shortest_first == Some(true),
        max_priority: policies.max_priority,
        ranks_by_usage: mode == Some(AdmissionMode::UsageBasedAdmissionFairSharing),
    }
}

pub(super) fn cohort(capacity: &mut Capacity, spec: &kueue::CohortSpec) -> CohortSpec {
    CohortSpec {
        parent: parent(capacity, &spec.parent_name),
        quotas: quotas(capacity, &spec.resource_groups),
        weight: weight(&spec.fair_sharing),
    }
}

fn parent(capacity: &mut Capacity, name: &Option<String>) -> Option<CohortId> {
    name.as_deref().filter(|name| !name.is_empty()).map(|name| capacity.cohort(name))
}

pub(super) fn weight(fair_sharing: &Option<FairSharing>) -> f64 {
    fair_sharing.as_ref().map_or(1.0, |it| it.weight.to_f64())
}

pub(super) fn quotas(
    capacity: &mut Capacity,
    groups: &[kueue::ResourceGroup],
) -> Vec<(FlavorResource, Quota)> {
    let mut quotas = Vec::new();
    for flavor in groups.iter().flat_map(|group| &group.flavors) {
        for resource in &flavor.resources {
            let amount = |quantity| to_quota(&resource.name, quantity);
            let pair = FlavorResource {
                resource: capacity.resource(&resource.name),
                flavor: capacity.flavor(&flavor.name),
            };
            let quota = Quota {
                nominal: amount(resource.nominal_quota),
                borrowing_limit: resource.borrowing_limit.map(amount),
                lending_limit: resource.lending_limit.map(amount),
            };
            quotas.push((pair, quota));
        }
    }
    quotas
}

fn preemption(spec: &ClusterQueuePreemption) -> Preemption {
    let borrowing = &spec.borrow_within_cohort;
    let max_priority = borrowing.max_priority_threshold.unwrap_or(i32::MAX);
    Preemption {
        within_queue: match spec.within_cluster_queue {
            WithinClusterQueuePolicy::Never => PreemptionPolicy::Nobody,
            WithinClusterQueuePolicy::LowerPriority => PreemptionPolicy::LowerPriority,
            WithinClusterQueuePolicy::LowerOrNewerEqualPriority => {
                PreemptionPolicy::LowerOrNewerEqualPriority
            }
        },
        within_cohort: match spec.reclaim_within_cohort {
            ReclaimWithinCohortPolicy::Never => PreemptionPolicy::Nobody,
            ReclaimWithinCohortPolicy::LowerPriority => PreemptionPolicy::LowerPriority,
            ReclaimWithinCohortPolicy::Any => PreemptionPolicy::Anybody,
        },
        while_borrowing: (borrowing.policy == BorrowWithinCohortPolicy::LowerPriority)
            .then_some(BorrowerPreemption { max_priority }),
    }
}

pub(super) fn fungibility(spec: &FlavorFungibility) -> Fungibility {
    Fungibility {
        stop_at_borrowing: spec.when_can_borrow == FlavorFungibilityPolicy::MayStopSearch,
        stop_at_preemption: spec.when_can_preempt == FlavorFungibilityPolicy::MayStopSearch,
        prefer_preemption: spec.preference
            == Some(FlavorFungibilityPreference::PreemptionOverBorrowing),
    }
}
