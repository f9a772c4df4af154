//! What is kept of a Node.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use quotum_api::mokka::names::labels::ASSIGNED;
use quotum_engine::{Domain, HOSTNAME, Node, NodeLabels};

use crate::amounts::to_capacities;
use crate::pods::{NODE_NAME_FIELD, hard_taint, resource_list};
use crate::{Control, Name};

#[derive(PartialEq)]
pub(super) struct NodeRecord {
    pub node: Arc<Node>,
    /// Absent without the condition.
    pub is_ready: Option<bool>,
}

impl NodeRecord {
    fn host(&self) -> Option<Arc<str>> {
        self.node.labels.get(HOSTNAME).map(|host| host.as_str().into())
    }

    /// Such a node loses GPUs only when it is told to, and no kubelet fails the pods that had them.
    pub fn has_simulated_gpus(&self) -> bool {
        self.node.labels.get(ASSIGNED).is_some_and(|it| it == "true")
    }
}

impl Control {
    pub(crate) fn set_node(&mut self, name: &Name, node: Option<core::Node>) {
        let new = node.map(|node| self.digest_node(name, node));
        if self.placing.nodes.get(&name.name) == new.as_ref() {
            return;
        }
        self.pod_usage.review_node(&name.name);
        if new.as_ref().is_some_and(NodeRecord::has_simulated_gpus) {
            self.placing.to_review.append(&mut self.placing.strayed);
        }
        let new_host = new.as_ref().and_then(NodeRecord::host);
        // A newcomer matters to running workloads only if another node has its hostname.
        let shared_host = new_host.filter(|host| self.engine.node_at(host).is_some());
        self.engine.set_node(&name.name, new.as_ref().map(|it| it.node.clone()));
        let old = match new {
            Some(new) => self.placing.nodes.insert(name.name.clone(), new),
            None => self.placing.nodes.remove(&name.name),
        };
        let hosts = old.and_then(|old| old.host()).into_iter().chain(shared_host);
        let changed: Vec<_> = hosts.map(Domain::Host).collect();
        if changed.is_empty() {
            return;
        }
        let residents = self.workloads.iter().filter(|(_, record)| {
            let hold = record.id.and_then(|id| self.engine.workload(id)?.quota_reservation());
            let mut sites =
                hold.iter().flat_map(|it| &*it.admission.placements).flat_map(|it| &it.domains);
            sites.any(|(it, _)| changed.contains(it))
        });
        self.placing.to_review.extend(residents.map(|(name, _)| name.clone()));
    }

    fn digest_node(&mut self, name: &Name, node: core::Node) -> NodeRecord {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let ready = status.conditions.iter().flatten().find(|it| it.type_ == "Ready");
        let is_ready = ready.map(|it| it.status == "True");
        let mut labels = node.metadata.labels.unwrap_or_default();
        labels.insert(NODE_NAME_FIELD.into(), name.name.to_string());
        // Its own earlier version, or else the node that is named most like it.
        let mut up_to_it = self.placing.nodes.range::<Arc<str>, _>(..=&name.name);
        let neighbour = up_to_it.next_back().or(self.placing.nodes.first_key_value());
        let labels = match neighbour {
            Some((_, it)) => NodeLabels::beside(&it.node.labels, labels),
            None => labels.into_iter().collect(),
        };
        let node = Node {
            labels,
            taints: spec.taints.iter().flatten().filter_map(hard_taint).collect(),
            allocatable: to_capacities(&mut self.engine, &resource_list(&status.allocatable)),
            is_usable: is_ready == Some(true) && spec.unschedulable != Some(true),
        };
        NodeRecord { node: Arc::new(node), is_ready }
    }

    pub(super) fn node_of(&self, host: &str) -> Option<&NodeRecord> {
        self.placing.nodes.get(self.engine.node_at(host)?)
    }
}
