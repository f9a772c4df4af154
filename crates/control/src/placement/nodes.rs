//! What is kept of each Node.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use quotum_api::mokka::names::labels::ASSIGNED;
use quotum_engine::{Domain, HOSTNAME, Node, NodeFilter, NodeLabels};
use quotum_lifecycle::{Capacity, Lifecycle};
use quotum_pods::{NODE_NAME_FIELD, hard_taint, resource_list};

use crate::amounts::to_allocatable;

/// How long a Node may be unready when the gate `TASReplaceNodeOnPodTermination` is off.
const UNREADY_FOR: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, PartialEq)]
pub(super) struct NodeRecord {
    pub node: Arc<Node>,
    /// What the Node's `Ready` condition says, if it has one.
    pub is_ready: Option<bool>,
    /// When the Node stopped being ready, if it has.
    pub unready_since: Option<Timestamp>,
}

impl NodeRecord {
    pub fn host(&self) -> Option<&str> {
        self.node.labels.get(HOSTNAME).map(String::as_str)
    }

    pub fn given_up_at(&self) -> Option<Timestamp> {
        self.unready_since?.checked_add(UNREADY_FOR).ok()
    }

    /// Whether its GPUs are simulated. Such a node loses GPUs only when it is told to, and no
    /// kubelet fails the pods that had them.
    pub fn has_simulated_gpus(&self) -> bool {
        self.node.labels.get(ASSIGNED).is_some_and(|it| it == "true")
    }
}

#[derive(Clone, Default)]
pub(crate) struct Nodes(BTreeMap<Arc<str>, NodeRecord>);

impl Nodes {
    /// Takes in a Node, or its deletion. Returns whether anything that is kept of it has changed.
    pub fn set(
        &mut self,
        name: &Arc<str>,
        node: Option<&core::Node>,
        lifecycle: &mut Lifecycle,
    ) -> bool {
        let new = node.map(|node| self.digest(name, node, lifecycle.capacity_mut()));
        if self.0.get(name) == new.as_ref() {
            return false;
        }
        // A newcomer matters to running workloads only if another node has its hostname.
        if let Some(host) = new.as_ref().and_then(NodeRecord::host)
            && lifecycle.capacity().node_at(host).is_some()
        {
            lifecycle.check_nodes_on(host);
        }
        lifecycle.capacity_mut().set_node(name, new.as_ref().map(|it| it.node.clone()));
        let old = match new {
            Some(new) => self.0.insert(name.clone(), new),
            None => self.0.remove(name),
        };
        if let Some(host) = old.as_ref().and_then(NodeRecord::host) {
            lifecycle.check_nodes_on(host);
        }
        lifecycle.check_those_awaiting_room();
        true
    }

    pub fn check_workloads_on(&self, node: &str, lifecycle: &mut Lifecycle) {
        if let Some(host) = self.0.get(node).and_then(NodeRecord::host) {
            lifecycle.check_nodes_on(host);
        }
    }

    /// When an unready Node is given up, where its pods are not waited for.
    pub fn given_up_at(&self, node: &str) -> Option<Timestamp> {
        self.0.get(node)?.given_up_at()
    }

    /// Whether the Node is gone, or its kubelet no longer reports.
    pub fn has_lost(&self, node: &str) -> bool {
        self.0.get(node).is_none_or(|it| it.is_ready == Some(false))
    }

    pub fn has_simulated_gpus(&self, node: &str) -> bool {
        self.0.get(node).is_some_and(NodeRecord::has_simulated_gpus)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.0.iter().map(|(name, it)| (&**name, &*it.node))
    }

    pub(super) fn get(&self, node: &str) -> Option<&NodeRecord> {
        self.0.get(node)
    }

    /// The one node that a hostname stands for.
    pub(super) fn at(&self, host: &str, capacity: &Capacity) -> Option<&NodeRecord> {
        self.0.get(capacity.node_at(host)?)
    }

    /// Whether a new pod could not start on the domain's node, or not stay there.
    pub(super) fn is_unhealthy(
        &self,
        domain: &Domain,
        filter: &NodeFilter,
        capacity: &Capacity,
    ) -> bool {
        let Domain::Host(host) = domain else { return false };
        let node = self.at(host, capacity).filter(|it| it.is_ready == Some(true));
        node.is_none_or(|it| filter.barring_taint(&it.node).is_some())
    }

    fn digest(&self, name: &Arc<str>, node: &core::Node, capacity: &mut Capacity) -> NodeRecord {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let mut conditions = status.into_iter().flat_map(|it| &it.conditions).flatten();
        let ready = conditions.find(|it| it.type_ == "Ready");
        let is_ready = ready.map(|it| it.status == "True");
        let unready_since = ready
            .filter(|it| it.status != "True")
            .map(|it| it.last_transition_time.as_ref().map(|it| it.0).unwrap_or_default());
        let mut labels = node.metadata.labels.clone().unwrap_or_default();
        labels.insert(NODE_NAME_FIELD.into(), name.to_string());
        // The labels are shared with its own earlier version, or else with the node next to it by name.
        let neighbour =
            self.0.range::<Arc<str>, _>(..=name).next_back().or(self.0.first_key_value());
        let labels = match neighbour {
            Some((_, it)) => NodeLabels::beside(&it.node.labels, labels),
            None => labels.into_iter().collect(),
        };
        let allocatable = status.map(|it| resource_list(&it.allocatable)).unwrap_or_default();
        let node = Node {
            labels,
            taints: spec
                .into_iter()
                .flat_map(|it| &it.taints)
                .flatten()
                .filter_map(hard_taint)
                .collect(),
            allocatable: to_allocatable(capacity, &allocatable),
            is_ready: is_ready == Some(true),
            is_usable: is_ready == Some(true)
                && spec.is_none_or(|it| it.unschedulable != Some(true)),
        };
        NodeRecord { node: Arc::new(node), is_ready, unready_since }
    }
}
