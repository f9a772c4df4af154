//! What budgets need of the lifecycle: to hear of each change of a workload, and to keep one out of its queue.

use quotum_engine::WorkloadId;

use super::Lifecycle;
use crate::BudgetHold;
use crate::engine_state::Quota;

impl Lifecycle {
    /// Starts to list the workloads that change, beginning with all that there are.
    pub fn list_changes(&mut self) {
        self.indexes.changed = Some(self.ids().collect());
    }

    pub fn has_listed_changes(&self) -> bool {
        self.indexes.changed.as_ref().is_some_and(|it| !it.is_empty())
    }

    /// The workloads that may have changed or gone since the last call, in the order of their arrival.
    pub fn take_listed_changes(&mut self) -> Vec<WorkloadId> {
        let mut all = self.indexes.changed.as_mut().map(std::mem::take).unwrap_or_default();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Keeps a workload out of its queue for a budget, or ends that. A reservation that is not written yet is taken back.
    /// Returns whether anything has changed.
    pub fn set_budget_hold(&mut self, id: WorkloadId, hold: Option<BudgetHold>) -> bool {
        let has_changed = std::mem::replace(&mut self.entries[id].budget_hold, hold) != hold;
        if has_changed {
            self.sync(id, Quota::Unchanged);
            self.mark_due(id);
        }
        has_changed
    }

    /// Takes back a preemption of the last round, as if it had never been decided.
    pub fn take_back_preemption(&mut self, preemptor: WorkloadId, victim: WorkloadId) {
        self.cancel_preemption(victim);
        self.capacity.engine.forget_evictions_of([preemptor, victim]);
    }
}
