//! What is kept of a Node.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use quotum_api::meta::{annotation, created, label};
use quotum_api::mokka::names::annotations::ASSIGNMENT;
use quotum_api::mokka::names::labels::{ASSIGNED, CLIQUE, ELIGIBLE};
use quotum_api::{Kind, Quantity};
use quotum_reconcile::{Context, Name};

use crate::Assignment;
use crate::labels::{Labels, SIMULATED, describes_hardware};
use super::allocation::Standing;
use super::bindings::Binding;
use super::projection::Projection;
use super::{FleetReconciler, virtual_nodes};

/// The resources that we may set, GPUs first. Only a virtual Node gets the others from us.
pub(super) const RESOURCES: [&str; 3] = ["nvidia.com/gpu", "cpu", "memory"];
/// In the order of [`RESOURCES`], in whole units.
pub(super) type Amounts = [Option<i64>; 3];

#[derive(Clone)]
pub(super) struct NodeRecord {
    pub seen: Seen,
    /// Absent while it is not counted in the census.
    pub standing: Option<Standing>,
    pub projection: Projection,
}

#[derive(Clone, PartialEq)]
pub(super) struct Seen {
    pub uid: Arc<str>,
    pub created: Timestamp,
    pub is_virtual: bool,
    pub is_deleting: bool,
    pub has_kubelet: bool,
    /// The labels that selectors see, if it is eligible. Ours are not among them, or a binding
    /// could undo its own reason.
    pub offer: Option<Labels>,
    /// The labels that describe its GPUs, whoever set them.
    pub hardware: Arc<Labels>,
    pub assigned: Option<Box<str>>,
    pub clique: Option<Box<str>>,
    pub assignment: Option<Box<str>>,
    pub capacity: Amounts,
    pub allocatable: Amounts,
    /// For a new virtual Node: its taints, less the one that it was given for being new.
    pub taints_once_ready: Option<Vec<Taint>>,
}

impl Seen {
    pub fn is_simulated(&self) -> bool {
        self.hardware.contains_key(SIMULATED)
    }

    pub fn has_real_gpus(&self) -> bool {
        let has_gpus = self.capacity[0] > Some(0) || !self.hardware.is_empty();
        has_gpus && !self.is_simulated() && !self.is_virtual
    }

    /// Its annotation, if that was written for this very Node.
    pub fn own_assignment(&self) -> Option<Assignment> {
        Assignment::parse(self.assignment.as_ref()?, &self.uid)
    }

    pub fn shows(&self, binding: &Binding) -> bool {
        let own = self.own_assignment();
        own.is_some_and(|it| *it.rack.name == *binding.rack.name && it.node_index == binding.slot)
    }
}

impl FleetReconciler {
    pub(super) fn set_node(&mut self, name: &Name, node: Option<&Node>, context: &mut Context) {
        match (node.map(|node| self.digest_node(node)), self.nodes.get_mut(name)) {
            (Some(seen), Some(record)) if record.seen == seen => return,
            (Some(seen), Some(record)) => record.seen = seen,
            (Some(seen), None) => {
                // A virtual Node waits in no line, so its rack has to come for it.
                let home = virtual_nodes::place(name).filter(|_| seen.is_virtual);
                home.iter().for_each(|(rack, _)| context.mark(Kind::SgpuRack, rack));
                let record =
                    NodeRecord { seen, standing: None, projection: Projection::Incomplete };
                self.nodes.insert(name.clone(), Box::new(record));
            }
            (None, _) => {
                self.restand(name, context);
                self.set_standing(name, None);
                self.nodes.remove(name);
            }
        }
        self.restand(name, context);
    }

    fn digest_node(&mut self, node: &Node) -> Seen {
        let (meta, status) = (&node.metadata, node.status.as_ref());
        let labels = || meta.labels.iter().flatten();
        let (is_virtual, is_simulated) =
            (virtual_nodes::is_virtual_node(meta), label(meta, SIMULATED).is_some());
        let offer = (!is_virtual && label(meta, ELIGIBLE) == Some("true")).then(|| {
            let theirs = labels().filter(|(key, _)| !(is_simulated && describes_hardware(key)));
            theirs.map(|(key, value)| (key.clone(), value.clone())).collect()
        });
        let assignment = annotation(meta, ASSIGNMENT);
        let is_new = is_virtual && assignment.is_none();
        Seen {
            uid: meta.uid.as_deref().unwrap_or("").into(),
            created: created(meta),
            is_virtual,
            is_deleting: meta.deletion_timestamp.is_some(),
            has_kubelet: !is_virtual
                && status
                    .and_then(|it| it.node_info.as_ref())
                    .is_some_and(|it| !it.kubelet_version.is_empty()),
            offer,
            hardware: self.share(labels().filter(|(key, _)| describes_hardware(key)).collect()),
            assigned: label(meta, ASSIGNED).map(Into::into),
            clique: label(meta, CLIQUE).map(Into::into),
            assignment: assignment.map(Into::into),
            capacity: amounts(status.and_then(|it| it.capacity.as_ref())),
            allocatable: amounts(status.and_then(|it| it.allocatable.as_ref())),
            taints_once_ready: virtual_nodes::taints_once_ready(node).filter(|_| is_new),
        }
    }

    fn share(&mut self, labels: Vec<(&String, &String)>) -> Arc<Labels> {
        /// Each real GPU node has a timestamp of its own, and these would make the search long.
        const MAX_SETS: usize = 128;
        if let Some(set) = self.label_sets.iter().find(|set| set.iter().eq(labels.iter().copied()))
        {
            return set.clone();
        }
        let set: Arc<Labels> =
            Arc::new(labels.into_iter().map(|(key, value)| (key.clone(), value.clone())).collect());
        self.label_sets.truncate(MAX_SETS);
        self.label_sets.insert(0, set.clone());
        set
    }
}

fn amounts(list: Option<&BTreeMap<String, QuantityText>>) -> Amounts {
    RESOURCES.map(|name| Some(list?.get(name)?.0.parse::<Quantity>().ok()?.ceil_units()))
}
