//! Which workloads are placed on which hosts, and whose nodes have to be checked.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_engine::{Domain, Placement, WorkloadId};

#[derive(Clone, Default)]
pub(crate) struct PlacedWorkloads {
    by_host: HashMap<Arc<str>, BTreeSet<WorkloadId>>,
    /// Workloads that may have lost a node.
    to_check: BTreeSet<WorkloadId>,
    /// Workloads that have lost a node, and wait for evicted workloads to leave another node.
    awaiting_room: BTreeSet<WorkloadId>,
}

fn hosts(placements: &[Placement]) -> impl Iterator<Item = &Arc<str>> {
    placements.iter().flat_map(|it| &it.domains).filter_map(|(domain, _)| match domain {
        Domain::Host(host) => Some(host),
        Domain::Pool(_) => None,
    })
}

impl PlacedWorkloads {
    pub fn insert(&mut self, id: WorkloadId, placements: &[Placement]) {
        for host in hosts(placements) {
            self.by_host.entry(host.clone()).or_default().insert(id);
        }
    }

    pub fn remove(&mut self, id: WorkloadId, placements: &[Placement]) {
        for host in hosts(placements) {
            if self.by_host.get_mut(host).is_some_and(|all| all.remove(&id) && all.is_empty()) {
                self.by_host.remove(host);
            }
        }
    }

    pub fn check(&mut self, id: WorkloadId) {
        self.to_check.insert(id);
    }

    pub fn check_host(&mut self, host: &str) {
        self.to_check.extend(self.by_host.get(host).into_iter().flatten());
    }

    pub fn await_room(&mut self, id: WorkloadId) {
        self.awaiting_room.insert(id);
    }

    /// Marks the workloads that await room to be checked again, since one that they wait for may have changed.
    pub fn check_those_awaiting_room(&mut self) {
        if !self.awaiting_room.is_empty() {
            self.to_check.append(&mut self.awaiting_room);
        }
    }

    /// Takes the earliest workload, in the order of arrival, that has to be checked.
    pub fn pop(&mut self) -> Option<WorkloadId> {
        self.to_check.pop_first()
    }
}
