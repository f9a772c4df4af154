//! What it takes to explain a wait, and to try a remedy on a copy of the engine.

use crate::{Decision, Engine, FlavorResource, QueueId, Quota, QuotaNodeId, Second, WorkloadId};

impl Engine {
    /// The quotas that the account itself declares.
    pub fn quotas_of(&self, id: impl Into<QuotaNodeId>) -> &[(FlavorResource, Quota)] {
        self.room.ledger.quotas_of(id.into())
    }

    /// The account whose limit keeps the queue from more: one that may borrow no more, or the root.
    pub fn binding_node(&self, queue: QueueId, pair: FlavorResource) -> QuotaNodeId {
        self.room.ledger.binding(queue, pair)
    }

    pub fn holders(&self, queue: QueueId) -> impl Iterator<Item = WorkloadId> {
        self.queues[queue.index()].holders.iter().map(|it| it.id())
    }

    /// How many are evicted, if the workload gets its quota with no time passing but for victims to stop.
    pub fn cost_of_start(mut self, id: WorkloadId, now: Second) -> Option<u64> {
        (self.is_blocked, self.policy.one_at_a_time) = (false, false);
        let holders = self.queues.iter().flat_map(|it| &it.holders);
        let mut leaving: Vec<_> = holders.filter(|it| !it.staying).map(|it| it.id()).collect();
        let (mut decisions, mut victims) = (Vec::new(), 0);
        loop {
            leaving.drain(..).for_each(|victim| self.remove(victim));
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
