//! Skipping the part of a long queue that certainly cannot start.
//!
//! Jobs that differ only in memory or priority are in different equivalence classes, and trying
//! each of them whenever room is freed would make a backlog cost its square. So a class that fails
//! goes into a bucket for the one thing that it cannot get, and the first in a bucket is tried for
//! all.

use crate::pending_queue::{Need, QueueKey};
use crate::preempt::Search;
use crate::queue::Queue;
use crate::{Amount, Engine, FlavorId, FlavorResource, PodSet, QueueId, Shape};

/// The number of classes up to which a queue's are tried one by one, which lets heads meet in the
/// same cycles as in Kueue.
const LONG_QUEUE: usize = 32;

impl Engine {
    /// Something that the head asks for and can neither find nor clear, even on its own.
    pub(super) fn unmet_need(
        &mut self,
        queue: QueueId,
        key: QueueKey,
        shape: &Shape,
    ) -> Option<Need> {
        let Queue { spec, pending, .. } = &self.queues[queue.index()];
        if spec.strict_fifo || pending.class_count() <= LONG_QUEUE {
            return None;
        }
        let mut search = Search {
            capacity: &mut self.capacity,
            policy: &self.policy,
            queues: &self.queues,
            workloads: &self.workloads,
            queue,
            key,
            spared: &[],
            // The answer must hold for those behind the head, which may be allowed to evict.
            may_evict: true,
            within_nominal: false,
        };
        let allows = |set: &PodSet, id: FlavorId| {
            let flavor = &self.flavors[id.0 as usize];
            set.filter.may_take(id, flavor)
        };
        let sets = shape.pod_sets().iter().filter(|set| set.variants.is_empty());
        let requests = sets.flat_map(|set| set.per_pod.iter().map(move |it| (set, *it)));
        let mut needs = requests.filter_map(|(set, (resource, each))| {
            let group = spec.groups.iter().find(|group| group.resources.contains(&resource))?;
            let fewest = set.min_count.map_or(set.count, |it| it.min(set.count));
            let flavors = group.flavors.iter().copied().filter(|id| allows(set, *id)).collect();
            let amount = round_down(Amount::from(each) * fewest)?;
            Some(Need { resource, amount, flavors })
        });
        needs.find(|need| need.flavors.iter().all(|it| !can_get(&mut search, need, *it)))
    }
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
