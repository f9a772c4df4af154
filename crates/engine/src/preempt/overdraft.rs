//! Whom to evict when a quota has been taken away that is in use.

use std::cmp::Reverse;

use crate::cache::{Cache, VictimOrder};
use crate::ledger::Ledger;
use crate::{FlavorResource, QueueId, QuotaNodeId, WorkloadId};

/// The holders, none of them needless, without which nothing under `root` uses more of these flavor resources than it
/// may. Those that are stopping already count as gone.
pub(crate) fn overdraft_victims(
    cache: &mut Cache,
    root: QuotaNodeId,
    of: &[FlavorResource],
) -> Vec<WorkloadId> {
    let nodes = cache.capacity.ledger.subtree(root);
    let mut leaving = cache.holders_under(root);
    leaving.retain(|id| cache.workloads.is_leaving(*id));
    leaving.iter().for_each(|id| cache.vacate(*id));

    let mut victims = Vec::new();
    // A queue's own excess is also part of its cohort's, so the lower nodes come first.
    for (&node, &flavor_resource) in
        nodes.iter().rev().flat_map(|node| of.iter().map(move |it| (node, it)))
    {
        if cache.capacity.ledger.is_overdrawn(node, flavor_resource) {
            take_from(cache, node, flavor_resource, &mut victims);
        }
    }
    for index in (0..victims.len()).rev() {
        cache.occupy(victims[index]);
        let Cache { capacity, workloads, .. } = &*cache;
        let held = workloads.quota_reservation(victims[index]).map(|it| &it.admission);
        let is_needed = held.is_some_and(|held| {
            let mut taken = of.iter().filter(|it| held.amount_of(**it).is_positive());
            taken.any(|it| {
                capacity.ledger.path(held.queue).any(|node| capacity.ledger.is_overdrawn(node, *it))
            })
        });
        if is_needed {
            cache.vacate(victims[index]);
        } else {
            victims.remove(index);
        }
    }
    leaving.iter().chain(&victims).for_each(|id| cache.occupy(*id));
    victims
}

/// Uncharges holders of the borrowers under a node, until it is within its limit. Evictable ones go first.
fn take_from(
    cache: &mut Cache,
    node: QuotaNodeId,
    flavor_resource: FlavorResource,
    victims: &mut Vec<WorkloadId>,
) {
    let ledger = &cache.capacity.ledger;
    let queues = ledger.subtree(node).into_iter().filter_map(|it| ledger.as_queue(it));
    let candidates = |queue: QueueId| {
        let holders = cache.queues[queue.index()].holders.iter().filter_map(|it| {
            let holder = &cache.workloads[it.id()];
            let held = holder.quota_reservation().filter(|it| !it.evicted)?;
            let helps = held.admission.amount_of(flavor_resource).is_positive()
                && !victims.contains(&it.id());
            helps.then_some((!holder.run_time().is_evictable, cache.victim_order(it.id())?))
        });
        let mut holders: Vec<(bool, VictimOrder)> = holders.collect();
        holders.sort_unstable_by_key(|it| Reverse(*it));
        (queue, holders)
    };
    let mut queues: Vec<_> = queues.map(candidates).collect();
    let borrows = |ledger: &Ledger, queue| {
        ledger
            .path(queue)
            .take_while(|it| *it != node)
            .all(|it| ledger.borrows(it, flavor_resource))
    };
    while cache.capacity.ledger.is_overdrawn(node, flavor_resource) {
        let ledger = &cache.capacity.ledger;
        let givers = queues
            .iter_mut()
            .filter(|(queue, holders)| !holders.is_empty() && borrows(ledger, *queue));
        let first = givers.min_by_key(|(queue, holders)| {
            let share = cache.policy.is_fair().then(|| Reverse(ledger.share((*queue).into())));
            holders.last().map(|(is_kept, order)| (*is_kept, share, *order))
        });
        let Some((_, victim)) = first.and_then(|(_, holders)| holders.pop()) else { return };
        cache.vacate(victim.id());
        victims.push(victim.id());
    }
}
