//! The workloads whose nodes have to be checked.

use std::collections::BTreeSet;

use quotum_engine::WorkloadId;

#[derive(Clone, Default)]
pub(crate) struct NodeChecks {
    /// Workloads that may have lost a node.
    due: BTreeSet<WorkloadId>,
    /// Workloads that have lost a node, and wait for evicted workloads to leave another node.
    awaiting_room: BTreeSet<WorkloadId>,
}

impl NodeChecks {
    pub fn check(&mut self, id: WorkloadId) {
        self.due.insert(id);
    }

    pub fn await_room(&mut self, id: WorkloadId) {
        self.awaiting_room.insert(id);
    }

    /// Marks the workloads that await room to be checked again, since one that they wait for may have changed.
    pub fn check_those_awaiting_room(&mut self) {
        if !self.awaiting_room.is_empty() {
            self.due.append(&mut self.awaiting_room);
        }
    }

    /// Takes the earliest workload, in the order of arrival, that has to be checked.
    pub fn pop(&mut self) -> Option<WorkloadId> {
        self.due.pop_first()
    }
}
