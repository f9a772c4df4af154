//! What it takes to explain a wait, and to try a remedy on a copy of the engine.

use crate::{Decision, Engine, FlavorResource, QueueId, Quota, QuotaNodeId, Second, WorkloadId};

impl Engine {
    /// The quotas that the quota node itself declares.
    pub fn quotas_of(&self, id: impl Into<QuotaNodeId>) -> &[(FlavorResource, Quota)] {
        self.capacity.ledger.quotas_of(id.into())
    }

    /// The quota node whose limit keeps the queue from more: one that may borrow no more, or the
    /// root.
    pub fn binding_node(&self, queue: QueueId, flavor_resource: FlavorResource) -> QuotaNodeId {
        self.capacity.ledger.binding(queue, flavor_resource)
    }

    pub fn holders(&self, queue: QueueId) -> impl Iterator<Item = WorkloadId> {
        self.queues[queue.index()].holders.iter().map(|it| it.id())
    }

    /// The number of evictions it takes for the workload to get its quota, if victims stop at once
    /// and nothing else changes.
    pub fn cost_of_start(mut self, id: WorkloadId, now: Second) -> Option<u64> {
        (self.is_blocked, self.policy.one_at_a_time) = (false, false);
        let holders = self.queues.iter().flat_map(|it| &it.holders);
        let mut leaving: Vec<_> = holders.filter(|it| !it.staying).map(|it| it.id()).collect();
        let (mut decisions, mut victims) = (Vec::new(), 0);
        loop {
            for victim in leaving.drain(..) {
                self.remove(victim);
            }
            if !self.decision_due() {
                return None;
            }
            self.decide(now, &mut decisions);
            for decision in decisions.drain(..) {
                match decision {
                    Decision::Reserved(it) if it == id => return Some(victims),
                    Decision::Evicted { victim, .. } => {
                        leaving.push(victim);
                        victims += 1;
                    }
                    _ => {}
                }
            }
        }
    }
}
