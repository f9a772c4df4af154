//! What is kept of a Node.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use quotum_api::Quantity;
use quotum_api::meta::{annotation, created, label};
use quotum_api::mokka::names::annotations::ASSIGNMENT;
use quotum_api::mokka::names::labels::{ASSIGNED, CLIQUE, ELIGIBLE};
use quotum_api::platform::names::NVIDIA_GPU;
use quotum_reconcile::Name;

use super::bindings::Binding;
use super::projection::Projection;
use super::virtual_nodes;
use crate::Assignment;
use crate::labels::{Labels, SIMULATED, describes_hardware};

/// The resources that quotum may set on a Node, GPUs first. Only a virtual Node gets the others from quotum.
pub(super) const RESOURCES: [&str; 3] = [NVIDIA_GPU, "cpu", "memory"];
/// Amounts of [`RESOURCES`], in that order and in whole units.
pub(super) type Amounts = [Option<i64>; 3];

/// Which groups a Node could join.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Eligibility {
    /// The groups that the Node matches, as a bit mask.
    pub groups: u64,
    /// Whether the Node has no slot, and none that is meant for it.
    pub is_free: bool,
}

impl Eligibility {
    pub fn is_ambiguous(self) -> bool {
        self.is_free && self.groups.count_ones() > 1
    }

    /// The one group in which the Node waits for a slot.
    pub fn waits_for(self) -> Option<usize> {
        (self.is_free && self.groups.is_power_of_two()).then(|| self.groups.ilog2() as usize)
    }
}

#[derive(Clone)]
pub(super) struct NodeRecord {
    pub digest: NodeDigest,
    /// The groups under which the Node is counted, if it is.
    pub eligibility: Option<Eligibility>,
    pub projection: Projection,
}

#[derive(Clone, PartialEq)]
pub(super) struct NodeDigest {
    pub uid: Arc<str>,
    pub created: Timestamp,
    pub is_virtual: bool,
    pub is_deleting: bool,
    pub has_kubelet: bool,
    /// The labels that selectors see, if the Node is eligible. Those that quotum sets are left out, or binding a Node
    /// could make it stop matching.
    pub selectable_labels: Option<Labels>,
    /// The labels that describe its GPUs, whoever set them.
    pub hardware: Arc<Labels>,
    pub assigned: Option<Box<str>>,
    pub clique: Option<Box<str>>,
    pub assignment: Option<Box<str>>,
    pub capacity: Amounts,
    pub allocatable: Amounts,
    /// The taints of a new virtual Node, without the `not-ready` taint that it was given for being new.
    pub taints_once_ready: Option<Vec<Taint>>,
}

impl NodeDigest {
    pub fn is_simulated(&self) -> bool {
        self.hardware.contains_key(SIMULATED)
    }

    pub fn has_real_gpus(&self) -> bool {
        let has_gpus = self.capacity[0] > Some(0) || !self.hardware.is_empty();
        has_gpus && !self.is_simulated() && !self.is_virtual
    }

    /// The assignment in its annotation, if that was written for this very Node.
    pub fn own_assignment(&self) -> Option<Assignment> {
        Assignment::parse(self.assignment.as_ref()?, &self.uid)
    }

    pub fn shows(&self, binding: &Binding) -> bool {
        let own = self.own_assignment();
        own.is_some_and(|it| *it.rack.name == *binding.rack.name && it.node_index == binding.slot)
    }
}

/// The Nodes, and how many of them match which groups.
#[derive(Clone, Default)]
pub(super) struct Nodes {
    records: HashMap<Name, Box<NodeRecord>>,
    counts: BTreeMap<Eligibility, i32>,
    /// The groups whose counts have changed, as a bit mask.
    recounted: u64,
    /// Shared sets of labels, since the Nodes of one group have the same.
    label_sets: Vec<Arc<Labels>>,
}

impl Nodes {
    pub fn get(&self, name: &Name) -> Option<&NodeRecord> {
        self.records.get(name).map(|it| &**it)
    }

    #[expect(clippy::disallowed_methods, reason = "the names are sorted")]
    pub fn sorted_names(&self) -> Vec<Name> {
        let mut names: Vec<_> = self.records.keys().cloned().collect();
        names.sort_unstable();
        names
    }

    /// Takes in a version of a Node, and returns whether its digest has changed.
    pub fn observe(&mut self, name: &Name, node: &Node) -> bool {
        let digest = self.digest_node(node);
        match self.records.get_mut(name) {
            Some(record) if record.digest == digest => return false,
            Some(record) => record.digest = digest,
            None => {
                let record =
                    NodeRecord { digest, eligibility: None, projection: Projection::Incomplete };
                self.records.insert(name.clone(), Box::new(record));
            }
        }
        true
    }

    /// Drops a Node, which must no longer be counted.
    pub fn remove(&mut self, name: &Name) {
        let removed = self.records.remove(name);
        debug_assert!(removed.is_none_or(|it| it.eligibility.is_none()));
    }

    pub fn set_projection(&mut self, name: &Name, projection: Projection) {
        if let Some(node) = self.records.get_mut(name) {
            node.projection = projection;
        }
    }

    /// Counts a Node anew. If that changes anything, returns its creation time and the old value.
    pub fn set_eligibility(
        &mut self,
        name: &Name,
        new: Option<Eligibility>,
    ) -> Option<(Timestamp, Option<Eligibility>)> {
        let node = self.records.get_mut(name).filter(|node| node.eligibility != new)?;
        let old = std::mem::replace(&mut node.eligibility, new);
        for (eligibility, change) in [(old, -1), (new, 1)] {
            let Some(eligibility) = eligibility else { continue };
            *self.counts.entry(eligibility).or_default() += change;
            self.recounted |= eligibility.groups;
        }
        Some((node.digest.created, old))
    }

    pub fn reset_counts(&mut self) {
        self.counts.clear();
        self.records.values_mut().for_each(|node| node.eligibility = None);
        self.recounted = u64::MAX;
    }

    pub fn take_recounted_groups(&mut self) -> u64 {
        std::mem::take(&mut self.recounted)
    }

    /// How many Nodes match any of the groups and pass the test.
    pub fn count(&self, groups: u64, test: impl Fn(Eligibility) -> bool) -> i32 {
        let matching = self.counts.iter().filter(|(it, _)| it.groups & groups != 0 && test(**it));
        matching.map(|(_, count)| count).sum()
    }

    fn digest_node(&mut self, node: &Node) -> NodeDigest {
        let (meta, status) = (&node.metadata, node.status.as_ref());
        let labels = || meta.labels.iter().flatten();
        let (is_virtual, is_simulated) =
            (virtual_nodes::is_virtual_node(meta), label(meta, SIMULATED).is_some());
        let selectable_labels = (!is_virtual && label(meta, ELIGIBLE) == Some("true")).then(|| {
            let theirs = labels().filter(|(key, _)| !(is_simulated && describes_hardware(key)));
            theirs.map(|(key, value)| (key.clone(), value.clone())).collect()
        });
        let assignment = annotation(meta, ASSIGNMENT);
        let is_new = is_virtual && assignment.is_none();
        NodeDigest {
            uid: meta.uid.as_deref().unwrap_or("").into(),
            created: created(meta),
            is_virtual,
            is_deleting: meta.deletion_timestamp.is_some(),
            has_kubelet: !is_virtual
                && status
                    .and_then(|it| it.node_info.as_ref())
                    .is_some_and(|it| !it.kubelet_version.is_empty()),
            selectable_labels,
            hardware: self.share(labels().filter(|(key, _)| describes_hardware(key)).collect()),
            assigned: label(meta, ASSIGNED).map(Into::into),
            clique: label(meta, CLIQUE).map(Into::into),
            assignment: assignment.map(Into::into),
            capacity: amounts(status.and_then(|it| it.capacity.as_ref())),
            allocatable: amounts(status.and_then(|it| it.allocatable.as_ref())),
            taints_once_ready: if is_new { virtual_nodes::taints_once_ready(node) } else { None },
        }
    }

    fn share(&mut self, labels: Vec<(&String, &String)>) -> Arc<Labels> {
        /// The most sets of labels that are kept. Each real GPU node has a timestamp label of its own, and those sets
        /// would make the search long.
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
