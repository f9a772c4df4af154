//! What the cluster has to give: quotas, flavors, nodes and the limits of namespaces.

use std::ops::Deref;
use std::sync::Arc;

use quotum_api::{Quantity, Resource};
use quotum_engine::{
    Admission, Amount, CohortId, CohortSpec, Domain, Engine, Flavor, FlavorId, FlavorResource,
    LimitId, NamespaceLimit, Node, PodAccounting, Policy, QueueId, QueueSpec, Quota, QuotaChange,
    QuotaNodeId, ResourceId, Size, WorkloadId,
};

/// The engine, as code outside the lifecycle may use it: to ask anything, and to set everything but its workloads.
#[derive(Clone)]
pub struct Capacity {
    pub(crate) engine: Engine,
    /// What each resource is, by its id.
    resources: Vec<Resource>,
}

impl Deref for Capacity {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl Capacity {
    pub(crate) fn new(policy: Policy) -> Self {
        let engine = Engine::new(policy);
        Self { resources: vec![Resource::of(engine.resource_name(ResourceId::PODS))], engine }
    }

    pub fn resource(&mut self, name: &str) -> ResourceId {
        let id = self.engine.resource(name);
        if id.index() == self.resources.len() {
            self.resources.push(Resource::of(name));
        }
        id
    }

    pub fn resource_type(&self, id: ResourceId) -> Resource {
        self.resources[id.index()]
    }

    pub fn quantity(&self, resource: ResourceId, amount: Amount) -> Quantity {
        self.resource_type(resource).unit.quantity(amount.get())
    }

    /// The quota and the nodes that a workload holds.
    pub fn admission(&self, id: WorkloadId) -> Option<&Admission> {
        Some(&self.engine.workload(id)?.quota_reservation()?.admission)
    }

    pub fn flavor(&mut self, name: &str) -> FlavorId {
        self.engine.flavor(name)
    }

    pub fn queue(&mut self, name: &str) -> QueueId {
        self.engine.queue(name)
    }

    pub fn cohort(&mut self, name: &str) -> CohortId {
        self.engine.cohort(name)
    }

    pub fn set_flavor(&mut self, id: FlavorId, flavor: Flavor) {
        self.engine.set_flavor(id, flavor);
    }

    /// See [`Engine::set_queue`].
    pub fn set_queue(&mut self, id: QueueId, spec: QueueSpec) -> Vec<QuotaNodeId> {
        self.engine.set_queue(id, spec)
    }

    /// See [`Engine::set_cohort`].
    pub fn set_cohort(&mut self, id: CohortId, spec: &CohortSpec) -> Vec<QuotaNodeId> {
        self.engine.set_cohort(id, spec)
    }

    /// See [`Engine::set_quota_changes`].
    pub fn set_quota_changes(&mut self, changes: Vec<QuotaChange>) {
        self.engine.set_quota_changes(changes);
    }

    /// See [`Engine::overdraft_with`].
    pub fn overdraft_with(
        &mut self,
        root: QuotaNodeId,
        of: FlavorResource,
        quotas: Vec<(QuotaNodeId, Quota)>,
    ) -> Amount {
        self.engine.overdraft_with(root, of, quotas)
    }

    /// See [`Engine::take_skipped`].
    pub fn take_skipped(&mut self, most_of_each_queue: usize) -> Vec<WorkloadId> {
        self.engine.take_skipped(most_of_each_queue)
    }

    pub fn add_limit(&mut self) -> LimitId {
        self.engine.add_limit()
    }

    pub fn set_limit(&mut self, id: LimitId, limit: NamespaceLimit) {
        self.engine.set_limit(id, limit);
    }

    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) {
        self.engine.set_node(name, node);
    }

    /// See [`Engine::charge_node`].
    pub fn charge_node(&mut self, name: &str, accounting: PodAccounting, size: &Size, pods: i64) {
        self.engine.charge_node(name, accounting, size, pods);
    }

    /// See [`Engine::roomiest_nodes`].
    pub fn roomiest_nodes(
        &mut self,
        flavors: &[FlavorId],
        size: &Size,
        suits: impl Fn(&Node) -> bool,
    ) -> impl Iterator<Item = (&Arc<str>, i64)> {
        self.engine.roomiest_nodes(flavors, size, suits)
    }

    /// See [`Engine::free_on_nodes`].
    pub fn free_on_nodes(&mut self, wanted: &[FlavorResource]) -> Amount {
        self.engine.free_on_nodes(wanted)
    }

    /// See [`Engine::is_obstructed`].
    pub fn is_obstructed(&mut self, domain: &Domain, size: &Size) -> bool {
        self.engine.is_obstructed(domain, size)
    }
}
