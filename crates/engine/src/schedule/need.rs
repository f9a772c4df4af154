//! Skipping the part of a long queue that certainly cannot start.
//!
//! Jobs that differ only in memory or priority are in different equivalence classes, and trying
//! each of them whenever room is freed would make a backlog cost its square. So a class that fails
//! goes into a bucket for the one thing that it cannot get, and the first in a bucket is tried for
//! all.

use super::plan::{PendingWorkload, Planner};
use crate::cache::Queue;
use crate::pending_queue::Need;
use crate::preempt::Search;
use crate::{Amount, FlavorId, FlavorResource};

/// The most classes that a queue tries one by one, which lets heads meet in the same cycles as in
/// Kueue.
const LONG_QUEUE: usize = 32;

/// Something that the head asks for and can neither find nor clear, even on its own.
pub(super) fn unmet_need(planner: &mut Planner, head: PendingWorkload) -> Option<Need> {
    // The answer must hold for those behind the head, so none of its own restrictions apply.
    let mut search = planner.search(head.queue, head.key);
    let Queue { spec, pending, .. } = &search.queues[head.queue.index()];
    if spec.strict_fifo || pending.class_count() <= LONG_QUEUE {
        return None;
    }
    for set in head.shape.pod_sets().iter().filter(|set| set.variants.is_empty()) {
        for &(resource, each) in &set.per_pod {
            let Some(group) = spec.group_of(resource) else { continue };
            let Some(amount) = round_down(Amount::from(each) * set.fewest_pods()) else {
                continue;
            };
            let allows =
                |id: &FlavorId| set.filter.may_take(*id, search.capacity.inventory.flavor(*id));
            let flavors = group.flavors.iter().copied().filter(allows).collect();
            let need = Need { resource, amount, flavors };
            if !need.flavors.iter().any(|it| can_get(&mut search, &need, *it)) {
                return Some(need);
            }
        }
    }
    None
}

fn can_get(search: &mut Search, need: &Need, flavor: FlavorId) -> bool {
    let (queue, flavor_resource) =
        (search.queue, FlavorResource { resource: need.resource, flavor });
    need.amount <= search.capacity.ledger.available(queue, flavor_resource)
        || search.victims_for(flavor_resource, need.amount).is_some()
}

/// Keeps three binary digits, so that similar amounts share a bucket.
fn round_down(amount: Amount) -> Option<Amount> {
    let dropped = amount.get().checked_ilog2()?.saturating_sub(2);
    Some(Amount::new(amount.get() >> dropped << dropped))
}
