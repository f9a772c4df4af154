//! Who has to leave a node that has less than is placed on it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::layout::Amounts;
use crate::{Domain, Engine, ResourceId, WorkloadId};

impl Engine {
    /// The hosts that no longer have room for a holder's pods. On each, those who may not move
    /// stay, and then whoever fits, by priority and age.
    pub fn over_allocated_domains(
        &self,
        id: WorkloadId,
        may_move: impl Fn(WorkloadId, &Domain) -> bool,
    ) -> Vec<Domain> {
        let floor = &self.room.floor;
        let own = self.workloads.hold(id).into_iter().flat_map(|it| &*it.admission.placements);
        let full = own.flat_map(|placement| {
            let sites = placement.domains.iter().map(|(site, _)| site);
            sites.filter(|site| floor.is_oversubscribed(site, &placement.size))
        });
        let mut residents: BTreeMap<_, BTreeMap<_, Amounts>> =
            full.filter(|site| may_move(id, site)).map(|site| (site, BTreeMap::new())).collect();
        if residents.is_empty() {
            return Vec::new();
        }
        for holder in self.queues.iter().flat_map(|queue| &queue.holders).map(|it| it.id()) {
            let workload = &self.workloads[holder];
            let Some(hold) = workload.quota_reservation().filter(|it| !it.evicted) else {
                continue;
            };
            for placement in &*hold.admission.placements {
                for (site, pods) in &placement.domains {
                    let Some(others) = residents.get_mut(site) else { continue };
                    let rank =
                        (may_move(holder, site), Reverse(workload.priority), hold.since, holder);
                    others.entry(rank).or_default().add(&placement.size, (*pods).into());
                }
            }
        }
        residents.retain(|site, residents| {
            let Domain::Host(host) = site else { return false };
            let Some((_, node)) = floor.node_at(host) else { return false };
            let mut kept = Amounts::default();
            residents.iter().any(|((may_move, .., holder), amounts)| {
                let is_short = |it: ResourceId| kept.of(it) + amounts.of(it) > node.amount_of(it);
                let leaves = *may_move && amounts.resources().any(is_short);
                kept.add_all(amounts, (!leaves).into());
                leaves && *holder == id
            })
        });
        residents.into_keys().cloned().collect()
    }
}
