//! The parts of the configuration that the lifecycle and the engine follow.

use quotum_api::config::{
    Configuration, Gate, PreemptionStrategy, QuotaCheckStrategy, RequeuingStrategy,
    WaitForPodsReady,
};
use quotum_engine::{FairStrategy, Policy};

#[derive(Clone)]
pub(crate) struct Settings {
    /// The timeouts for pods to become ready, where their readiness is followed.
    pub pods_ready: Option<WaitForPodsReady>,
    pub requeuing: RequeuingStrategy,
    /// A workload is evicted if a node that it has lost cannot be replaced.
    pub evicts_for_lost_nodes: bool,
}

impl Settings {
    pub fn of(configuration: &Configuration) -> Self {
        Self {
            pods_ready: configuration.effective_wait_for_pods_ready().cloned(),
            requeuing: configuration.wait_for_pods_ready.requeuing_strategy.clone(),
            evicts_for_lost_nodes: configuration.is_on(Gate::TASFailedNodeReplacementFailFast),
        }
    }
}

pub(crate) fn engine_policy(configuration: &Configuration) -> Policy {
    let strategies = configuration.fair_sharing.iter().flat_map(|it| &it.preemption_strategies);
    let fair_strategies = strategies.map(|strategy| match strategy {
        PreemptionStrategy::LessThanOrEqualToFinalShare => FairStrategy::AtMostFinalShare,
        PreemptionStrategy::LessThanInitialShare => FairStrategy::BelowInitialShare,
    });
    let pods_ready = configuration.effective_wait_for_pods_ready();
    let strategy = &configuration.resources.quota_check_strategy;
    Policy {
        fair_strategies: fair_strategies.collect(),
        one_at_a_time: pods_ready.is_some_and(|it| it.block_admission),
        ignore_uncovered: *strategy == QuotaCheckStrategy::IgnoreUndeclared
            && configuration.is_on(Gate::QuotaCheckStrategy),
        orders_heads_by_age: !configuration.is_on(Gate::PrioritySortingWithinCohort),
        orders_heads_by_share_only: !configuration.is_on(Gate::FairSharingPrioritizeNonBorrowing),
        preempts_by_share_only: !configuration.is_on(Gate::FairSharingPreemptWithinNominal),
        packs_unconstrained_tightly: !configuration.is_on(Gate::TASProfileMixed),
        tries_every_class: false,
    }
}
