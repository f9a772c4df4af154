//! Who has to leave a node that has less than is placed on it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::layout::Amounts;
use crate::cache::Cache;
use crate::work::count_steps;
use crate::{Domain, ResourceId, WorkloadId};

/// See [`crate::Engine::over_allocated_domains`].
pub(crate) fn over_allocated_domains(
    cache: &Cache,
    id: WorkloadId,
    may_move: impl Fn(WorkloadId, &Domain) -> bool,
) -> Vec<Domain> {
    let inventory = &cache.capacity.inventory;
    let own =
        cache.workloads.quota_reservation(id).into_iter().flat_map(|it| &*it.admission.placements);
    let full = own.flat_map(|placement| {
        let domains = placement.domains.iter().map(|(domain, _)| domain);
        domains.filter(|domain| inventory.is_oversubscribed(domain, &placement.size))
    });
    let full: BTreeSet<_> = full.filter(|domain| may_move(id, domain)).collect();
    let lost = full.into_iter().filter(|it| must_leave(cache, id, it, |id| may_move(id, it)));
    lost.cloned().collect()
}

fn must_leave(
    cache: &Cache,
    id: WorkloadId,
    domain: &Domain,
    may_move: impl Fn(WorkloadId) -> bool,
) -> bool {
    let Domain::Host(host) = domain else { return false };
    let Some((_, node)) = cache.capacity.inventory.node_at(host) else { return false };
    let occupants = cache.holders_on(host).iter().filter_map(|&holder| {
        count_steps(1);
        let workload = &cache.workloads[holder];
        let reserved = workload.quota_reservation().filter(|it| !it.evicted)?;
        let mut amounts = Amounts::default();
        for placement in &*reserved.admission.placements {
            for (_, pods) in placement.domains.iter().filter(|(it, _)| it == domain) {
                amounts.add(&placement.size, (*pods).into());
            }
        }
        Some(((may_move(holder), Reverse(workload.priority), reserved.since, holder), amounts))
    });
    let mut occupants: Vec<_> = occupants.collect();
    occupants.sort_unstable_by_key(|(rank, _)| *rank);
    let mut kept = Amounts::default();
    occupants.iter().any(|((may_move, .., holder), amounts)| {
        let is_short = |it: ResourceId| kept.of(it) + amounts.of(it) > node.amount_of(it);
        let leaves = *may_move && amounts.resources().any(is_short);
        kept.add_all(amounts, (!leaves).into());
        leaves && *holder == id
    })
}
