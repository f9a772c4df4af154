//! Who has to leave a node that has less than is placed on it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::layout::Amounts;
use crate::cache::Cache;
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
    let mut occupants: BTreeMap<_, BTreeMap<_, Amounts>> = full
        .filter(|domain| may_move(id, domain))
        .map(|domain| (domain, BTreeMap::new()))
        .collect();
    if occupants.is_empty() {
        return Vec::new();
    }
    for holder in cache.queues.iter().flat_map(|queue| &queue.holders).map(|it| it.id()) {
        let workload = &cache.workloads[holder];
        let Some(reserved) = workload.quota_reservation().filter(|it| !it.evicted) else {
            continue;
        };
        for placement in &*reserved.admission.placements {
            for (domain, pods) in &placement.domains {
                let Some(others) = occupants.get_mut(domain) else { continue };
                let rank =
                    (may_move(holder, domain), Reverse(workload.priority), reserved.since, holder);
                others.entry(rank).or_default().add(&placement.size, (*pods).into());
            }
        }
    }
    occupants.retain(|domain, occupants| {
        let Domain::Host(host) = domain else { return false };
        let Some((_, node)) = inventory.node_at(host) else { return false };
        let mut kept = Amounts::default();
        occupants.iter().any(|((may_move, .., holder), amounts)| {
            let is_short = |it: ResourceId| kept.of(it) + amounts.of(it) > node.amount_of(it);
            let leaves = *may_move && amounts.resources().any(is_short);
            kept.add_all(amounts, (!leaves).into());
            leaves && *holder == id
        })
    });
    occupants.into_keys().cloned().collect()
}
