//! What a workload's pods are charged and where they may run, for objects and rows alike.

use quotum_api::Quantity;
use quotum_api::config::Gate;
use quotum_api::tensor_fusion::Ask;
use quotum_engine::{PodSet, QueueId};
use quotum_lifecycle::{Capacity, NotQueuedReason};
use quotum_pods::{Limits, PodResources, ResourceList, combine};
use quotum_reconcile::Name;

use crate::amounts::to_amounts;
use crate::catalog::Catalog;
use crate::limits::NamespaceLimits;
use crate::pods::{Footprint, Scope};

/// What one pod of a pod set asks for.
pub(crate) struct PodRequest<'a> {
    pub resources: &'a PodResources,
    pub gpus: Option<Ask>,
    /// The least that the pod is charged, where containers are added to its template.
    pub least_charge: Option<&'a ResourceList>,
    /// What the scopes of ResourceQuotas see of the pod. Absent for a pod that exists while it waits, since they have
    /// charged it already.
    pub scope: Option<&'a Scope>,
    /// The pod takes just the part of a GPU that it asks for. A real pod would take a whole one.
    pub shares_gpus: bool,
}

/// Works out the charges of one workload's pod sets.
pub(crate) struct Charger<'a> {
    catalog: &'a Catalog,
    limits: &'a mut NamespaceLimits,
    capacity: &'a mut Capacity,
    local_queue: &'a Name,
    queue: Option<QueueId>,
    limit_ranges: Limits,
    /// The first reason for which the API server would refuse the pods.
    refusal: Option<String>,
}

impl<'a> Charger<'a> {
    /// A charger for a workload of this LocalQueue. `queue` is the ClusterQueue whose quota the workload holds, or else
    /// would wait for.
    pub fn new(
        catalog: &'a Catalog,
        limits: &'a mut NamespaceLimits,
        capacity: &'a mut Capacity,
        local_queue: &'a Name,
        queue: Option<QueueId>,
    ) -> Self {
        let limit_ranges = catalog.namespaces().limits_in(&local_queue.namespace);
        Self { catalog, limits, capacity, local_queue, queue, limit_ranges, refusal: None }
    }

    /// Fills in what each pod of the set is charged and takes of a node, and drops what the feature gates turn off.
    pub fn charge(&mut self, set: &mut PodSet, request: PodRequest) {
        let configuration = self.catalog.configuration();
        // A start with no pods would do nothing.
        set.min_count = set
            .min_count
            .filter(|_| configuration.is_on(Gate::PartialAdmission))
            .map(|it| it.max(1));
        if !configuration.is_on(Gate::TopologyAwareScheduling) {
            (set.topology_request, set.group) = (None, None);
        }
        let pod = self.catalog.namespaces().with_defaults(request.resources, &self.limit_ranges);
        let (mut total, mut charge) = (pod.total(), pod.charge(&configuration.resources));
        if self.refusal.is_none() {
            self.refusal = self.limit_ranges.check(&pod, &total).err();
        }
        if let Some(least) = request.least_charge {
            let mut least = self.covered_part_of(least);
            combine(&mut charge, &least, Quantity::max);
            least.retain(|name, _| name == "cpu" || name == "memory");
            combine(&mut total, &least, Quantity::max);
        }
        let [on_node, per_pod] = [&total, &charge].map(|list| {
            let mut amounts = to_amounts(self.capacity, list);
            for ((resource, amount), quantity) in amounts.iter_mut().zip(list.values()) {
                if request.shares_gpus && self.capacity.resource_type(*resource).is_gpu() {
                    *amount = quantity.ceil_milli();
                }
            }
            amounts
        });
        (set.on_node, set.per_pod) = ((on_node != per_pod).then_some(on_node), per_pod);
        let footprint = || request.scope.map(|scope| Footprint::of(&pod, scope.clone()));
        let (namespace, gpus) = (&self.local_queue.namespace, request.gpus.as_ref());
        let breach = self.limits.charge(set, namespace, self.queue, gpus, footprint, self.capacity);
        self.refusal = self.refusal.take().or(breach);
    }

    /// What keeps a workload with these pods, in this namespace, out of its queue.
    pub fn why_not_queued(self) -> Option<NotQueuedReason> {
        let namespace = &self.local_queue.namespace;
        // A row that names a ClusterQueue is in no namespace.
        let queue = self.catalog.quotas().cluster_queue_of(self.local_queue);
        if queue.is_some_and(|queue| !self.catalog.admits_from(queue, namespace)) {
            return Some(NotQueuedReason::NamespaceMismatch);
        }
        self.refusal.map(|why| NotQueuedReason::PodsRefused(why.into()))
    }

    /// The part of a charge that the queue covers. The rest is dropped, since a resource that the template does not
    /// show must not make a workload inadmissible.
    fn covered_part_of(&mut self, charge: &ResourceList) -> ResourceList {
        let mut covered = charge.clone();
        covered.retain(|name, _| {
            let resource = self.capacity.resource(name);
            self.queue.is_some_and(|it| self.capacity.queue_spec(it).covers(resource))
        });
        covered
    }
}
