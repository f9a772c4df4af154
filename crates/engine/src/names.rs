//! The names behind the ids of resources, flavors, queues and cohorts.

use foldhash::HashMap;

use crate::{FlavorId, QuotaNodeId, ResourceId};

#[derive(Clone)]
pub(crate) struct Names {
    resources: Numbering,
    flavors: Numbering,
    /// The names of queues and cohorts, indexed by quota node.
    quota_node_names: Vec<Box<str>>,
    /// The ids of cohorts, then of queues, by name. The two kinds may share a name.
    quota_nodes: [HashMap<Box<str>, QuotaNodeId>; 2],
}

impl Names {
    pub fn new() -> Self {
        let (mut resources, flavors, quota_node_names, quota_nodes): (Numbering, _, _, _) =
            Default::default();
        resources.number("pods");
        Self { resources, flavors, quota_node_names, quota_nodes }
    }

    pub fn resource(&mut self, name: &str) -> ResourceId {
        ResourceId(self.resources.number(name).0)
    }

    /// A flavor's id, and whether the name is new.
    pub fn flavor(&mut self, name: &str) -> (FlavorId, bool) {
        let (number, is_new) = self.flavors.number(name);
        (FlavorId(number), is_new)
    }

    /// The id of a queue or a cohort. `add` makes the node for a name that is new.
    pub fn quota_node(
        &mut self,
        name: &str,
        is_queue: bool,
        add: impl FnOnce() -> QuotaNodeId,
    ) -> QuotaNodeId {
        let known = &mut self.quota_nodes[usize::from(is_queue)];
        if let Some(id) = known.get(name) {
            return *id;
        }
        let id = add();
        known.insert(name.into(), id);
        self.quota_node_names.push(name.into());
        id
    }

    pub fn of_resource(&self, id: ResourceId) -> &str {
        &self.resources.names[id.index()]
    }

    pub fn of_flavor(&self, id: FlavorId) -> &str {
        &self.flavors.names[id.index()]
    }

    pub fn of_quota_node(&self, id: QuotaNodeId) -> &str {
        &self.quota_node_names[id.index()]
    }
}

#[derive(Clone, Default)]
struct Numbering {
    numbers: HashMap<Box<str>, u32>,
    names: Vec<Box<str>>,
}

impl Numbering {
    /// A name's number, and whether the name is new.
    fn number(&mut self, name: &str) -> (u32, bool) {
        if let Some(number) = self.numbers.get(name) {
            return (*number, false);
        }
        let number = self.names.len() as u32;
        self.numbers.insert(name.into(), number);
        self.names.push(name.into());
        (number, true)
    }
}
