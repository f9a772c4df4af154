//! What is kept of a Node.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use quotum_engine::{HOSTNAME, Node, Site};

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
}

impl Control {
    pub(crate) fn set_node(&mut self, name: &Name, node: Option<core::Node>) {
        let new = node.map(|node| self.digest_node(name, node));
        if self.placing.nodes.get(&name.name) == new.as_ref() {
            return;
        }
        self.engine.set_node(&name.name, new.as_ref().map(|it| it.node.clone()));
        let old_host = self.placing.nodes.remove(&name.name).and_then(|old| old.host());
        let hosts = &mut self.placing.hosts;
        if let Some(host) = old_host.as_ref().filter(|host| hosts.get(*host) == Some(&name.name)) {
            hosts.remove(host);
        }
        if let Some(new) = new {
            hosts.extend(new.host().map(|host| (host, name.name.clone())));
            self.placing.nodes.insert(name.name.clone(), new);
        }
        let Some(site) = old_host.map(Site::Host) else { return };
        let residents = self.workloads.iter().filter(|(_, record)| {
            let hold = record.id.and_then(|id| self.engine.workload(id)?.hold());
            let mut sites =
                hold.iter().flat_map(|it| &*it.admission.placements).flat_map(|it| &it.sites);
            sites.any(|(it, _)| *it == site)
        });
        self.placing.to_review.extend(residents.map(|(name, _)| name.clone()));
    }

    fn digest_node(&mut self, name: &Name, node: core::Node) -> NodeRecord {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let ready = status.conditions.iter().flatten().find(|it| it.type_ == "Ready");
        let is_ready = ready.map(|it| it.status == "True");
        let mut labels = node.metadata.labels.unwrap_or_default();
        labels.insert(NODE_NAME_FIELD.into(), name.name.to_string());
        let node = Node {
            labels,
            taints: spec.taints.iter().flatten().filter_map(hard_taint).collect(),
            allocatable: to_capacities(&mut self.engine, &resource_list(&status.allocatable)),
            is_usable: is_ready == Some(true) && spec.unschedulable != Some(true),
        };
        NodeRecord { node: Arc::new(node), is_ready }
    }

    pub(super) fn node_of(&self, host: &str) -> Option<&NodeRecord> {
        self.placing.nodes.get(self.placing.hosts.get(host)?)
    }
}
