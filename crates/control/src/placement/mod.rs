//! Nodes, the pods on them, and keeping both true to each Workload's topology assignment.
//!
//! A change to any of the three puts the Workload up for review. Reviews run before the next
//! decision or write, so a burst of pods costs one.

mod assignment;
mod lost;
mod mend;
mod nodes;
mod pods;
mod route;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

pub(crate) use assignment::{closeness, read_placement, write_placement};
pub(crate) use mend::NodeReplacement;
use nodes::NodeRecord;
use pods::PodRecord;

use crate::{Control, Name};

#[derive(Default)]
pub(crate) struct Placing {
    nodes: BTreeMap<Arc<str>, NodeRecord>,
    /// Those that are bound or belong to a Workload, until they end.
    pods: HashMap<Name, Box<PodRecord>>,
    /// Pods by their Workload.
    members: HashMap<Name, BTreeSet<Name>>,
    to_review: BTreeSet<Name>,
    /// Workloads that have lost a node, and wait for evicted ones to leave another.
    awaiting_room: BTreeSet<Name>,
    /// Workloads with a pod that waits for departing ones to go.
    obstructed: BTreeSet<Name>,
    /// Workloads with a pod left on a node that they have given up, and that may return as simulated.
    strayed: BTreeSet<Name>,
}

impl Placing {
    /// Whether the Node is gone, or its kubelet no longer reports.
    pub fn has_lost(&self, node: &str) -> bool {
        self.nodes.get(node).is_none_or(|it| it.is_ready == Some(false))
    }

    pub fn node_names(&self) -> Vec<Name> {
        self.nodes.keys().map(|name| Name::global(name)).collect()
    }
}

impl Control {
    /// Until this is so, no Node has any bearing on a decision.
    pub fn needs_nodes(&self) -> bool {
        self.ceilings.need_machines
            || self.pod_usage.needs_nodes()
            || self.quotas.flavors.values().any(|(_, flavor)| flavor.topology_name.is_some())
    }

    pub(crate) fn review_later(&mut self, workload: &Name) {
        // It may be the one that they wait for.
        self.placing.to_review.append(&mut self.placing.awaiting_room);
        let hold = self.standing(workload).and_then(|it| it.quota_reservation());
        if self.placing.members.contains_key(workload)
            || hold.is_some_and(|it| !it.admission.placements.is_empty())
        {
            self.placing.to_review.insert(workload.clone());
        }
    }

    pub(crate) fn review_placements(&mut self) {
        while let Some(workload) = self.placing.to_review.pop_first() {
            self.mend(&workload);
            self.route_pods(&workload);
        }
    }
}
