//! Questions about the engine's state. None of them changes a later decision.

use std::sync::Arc;

use super::Engine;
use crate::placement::over_allocated_domains;
use crate::schedule::WaitExplainer;
use crate::{
    Admission, Amount, Decision, Domain, Flavor, FlavorId, FlavorResource, LimitId, NamespaceLimit,
    Node, NodeCapacity, NodeFilter, Placement, Policy, QueueId, QueueSpec, Quota, QuotaNodeId,
    Reservation, ResourceId, Second, Shape, Share, Size, Wait, WaitCause, Workload, WorkloadId,
};

/// A quota node's quota and usage of one flavor resource. For a cohort, both count only what its
/// children share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuotaUsage {
    pub flavor_resource: FlavorResource,
    pub quota: Amount,
    pub usage: Amount,
    /// The part of the quota that the quota node never lends.
    pub kept: Amount,
}

/// Quotas and workloads.
impl Engine {
    pub fn policy(&self) -> &Policy {
        &self.cache.policy
    }

    pub fn resource_name(&self, id: ResourceId) -> &str {
        self.names.of_resource(id)
    }

    pub fn flavor_name(&self, id: FlavorId) -> &str {
        self.names.of_flavor(id)
    }

    pub fn name_of(&self, id: impl Into<QuotaNodeId>) -> &str {
        self.names.of_quota_node(id.into())
    }

    /// The queue that a quota node is, unless it is a cohort.
    pub fn as_queue(&self, id: QuotaNodeId) -> Option<QueueId> {
        self.cache.capacity.ledger.as_queue(id)
    }

    pub fn flavor_spec(&self, id: FlavorId) -> &Flavor {
        self.cache.capacity.inventory.flavor(id)
    }

    pub fn queue_spec(&self, id: QueueId) -> &QueueSpec {
        self.cache.spec(id)
    }

    pub fn workload(&self, id: WorkloadId) -> Option<&Workload> {
        self.cache.workloads.get(id)
    }

    /// The quota node, then each cohort above it.
    pub fn path(&self, id: impl Into<QuotaNodeId>) -> impl Iterator<Item = QuotaNodeId> {
        self.cache.capacity.ledger.path(id)
    }

    /// Whether the node has a root. It has none at or under a cycle of cohorts, or beyond
    /// [`crate::MAX_DEPTH`].
    pub fn is_rooted(&self, id: impl Into<QuotaNodeId>) -> bool {
        self.cache.capacity.ledger.root(id).is_some()
    }

    /// Whether the queue's last head left its victims alone because another head needed the same room.
    pub fn has_skipped_preemption(&self, id: QueueId) -> bool {
        self.cache.queues[id.index()].has_skipped_preemption
    }

    pub fn share(&self, id: impl Into<QuotaNodeId>) -> Share {
        self.cache.capacity.ledger.share(id.into())
    }

    pub fn quota_usages(&self, id: impl Into<QuotaNodeId>) -> impl Iterator<Item = QuotaUsage> {
        let cells = self.cache.capacity.ledger.cells(id).iter();
        cells.map(|cell| QuotaUsage {
            flavor_resource: cell.flavor_resource,
            quota: cell.quota,
            usage: cell.usage,
            kept: cell.kept,
        })
    }

    /// A number that goes up whenever a queue or a cohort is defined anew.
    pub fn quota_generation(&self) -> u64 {
        self.cache.capacity.ledger.generation
    }

    /// Every nominal quota that a queue or a cohort declares.
    pub fn nominal_quotas(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.cache
            .capacity
            .ledger
            .declared_quotas()
            .map(|(flavor_resource, quota)| (*flavor_resource, quota.nominal))
    }

    pub fn usage(&self, id: impl Into<QuotaNodeId>, flavor_resource: FlavorResource) -> Amount {
        self.cache.capacity.ledger.cell(id, flavor_resource).usage
    }

    /// The room that is set aside beyond what holders have.
    pub fn reservations(&self) -> &[Reservation] {
        self.cache.capacity.reservations()
    }

    pub fn pending_count(&self, queue: QueueId) -> usize {
        self.cache.queues[queue.index()].pending.len()
    }

    pub fn holder_count(&self, queue: QueueId) -> usize {
        self.cache.queues[queue.index()].holders.len()
    }

    /// Whether a workload is pending and ready to be tried, rather than inadmissible.
    pub fn is_active(&self, id: WorkloadId) -> bool {
        self.cache.is_active(id)
    }

    /// Whether a workload of this queue is to start once victims have stopped.
    pub fn awaits_victims(&self, queue: QueueId) -> bool {
        let root = self.cache.capacity.ledger.root(queue);
        root.is_some_and(|root| {
            self.trees[root].deferred.starts().iter().any(|it| it.admission.queue == queue)
        })
    }

    /// Whether a workload holds something that it could not be given now.
    pub fn is_over_capacity(&mut self, id: WorkloadId) -> bool {
        let admission =
            self.cache.workloads.quota_reservation(id).map(|reserved| &reserved.admission);
        admission.is_some_and(|held| {
            !self.cache.capacity.without([held], |capacity| capacity.fits(held, None))
        })
    }

    /// A queue's pending workloads, in the order of service.
    pub fn pending(&self, queue: QueueId) -> Vec<WorkloadId> {
        let mut all = self.cache.queues[queue.index()].pending.in_order();
        if let Some(root) = self.cache.capacity.ledger.root(queue) {
            let first: Vec<_> = self.trees[root].deferred.workloads().collect();
            all.sort_by_key(|id| first.iter().position(|it| it == id).unwrap_or(usize::MAX));
        }
        all
    }

    /// The holders that have been told to stop for this workload.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        self.cache.root_of(id).map_or(Vec::new(), |root| self.trees[root].deferred.victims_of(id))
    }

    /// Why a workload is pending, if it is. The answer is worked out on demand by the code that
    /// decides.
    pub fn why_pending(&mut self, id: WorkloadId) -> Option<Wait> {
        self.cache.build_timelines();
        let (queue, ..) = self.cache.pending(id)?;
        match self.cache.root_of(id) {
            Some(root) if self.queue_spec(queue).active => {
                WaitExplainer { root, cache: &mut self.cache, tree: &self.trees[root] }.explain(id)
            }
            _ => Some(Wait { cause: WaitCause::QueueInactive, shortages: Vec::new() }),
        }
    }

    pub fn limit(&self, id: LimitId) -> NamespaceLimit {
        self.cache.capacity.limits.spec(id)
    }

    /// What holders and reservations are charged under a limit.
    pub fn limit_usage(&self, id: LimitId) -> Amount {
        self.cache.capacity.limits.charged(id)
    }

    /// The quotas that the quota node itself declares.
    pub fn quotas_of(&self, id: impl Into<QuotaNodeId>) -> &[(FlavorResource, Quota)] {
        self.cache.capacity.ledger.quotas_of(id.into())
    }

    /// The quota node whose limit keeps the queue from more: one that may borrow no more, or the
    /// root.
    pub fn binding_node(&self, queue: QueueId, flavor_resource: FlavorResource) -> QuotaNodeId {
        self.cache.capacity.ledger.binding(queue, flavor_resource)
    }

    /// The most that a queue could hold if no other held anything.
    pub fn maximum(&self, queue: QueueId, flavor_resource: FlavorResource) -> Amount {
        self.cache.capacity.ledger.maximum(queue.into(), flavor_resource)
    }

    pub fn holders(&self, queue: QueueId) -> impl Iterator<Item = WorkloadId> {
        self.cache.queues[queue.index()].holders.iter().map(|it| it.id())
    }

    /// The number of evictions it takes for the workload to get its quota, if victims stop at once
    /// and nothing else changes.
    pub fn cost_of_start(mut self, id: WorkloadId, now: Second) -> Option<u64> {
        (self.is_blocked, self.cache.policy.one_at_a_time) = (false, false);
        let mut leaving = self.cache.leaving();
        let (mut decisions, mut victims) = (Vec::new(), 0);
        loop {
            for victim in leaving.drain(..) {
                self.remove(victim);
            }
            if !self.decision_due() {
                return None;
            }
            self.decide(now, &mut decisions);
            for decision in decisions.drain(..) {
                match decision {
                    Decision::Reserved(it) if it == id => return Some(victims),
                    Decision::Evicted { victim, .. } => {
                        leaving.push(victim);
                        victims += 1;
                    }
                    _ => {}
                }
            }
        }
    }
}

/// Nodes.
impl Engine {
    /// The nodes, in the order of their names.
    pub fn nodes(&self) -> impl Iterator<Item = NodeCapacity<'_>> {
        self.cache.capacity.inventory.nodes()
    }

    /// The usable nodes that are in all these flavors, `suit`, and have room for a pod of this size. Each comes with how
    /// many it has room for: the roomiest first, and then by name.
    pub fn roomiest_nodes(
        &mut self,
        flavors: &[FlavorId],
        size: &Size,
        suits: impl Fn(&Node) -> bool,
    ) -> impl Iterator<Item = (&Arc<str>, i64)> {
        self.cache.capacity.inventory.free_room().roomiest(flavors, size, suits)
    }

    /// What the usable nodes of these flavors have free. A node that has several of the resources counts with the one that
    /// it has most of.
    pub fn free_on_nodes(&mut self, wanted: &[FlavorResource]) -> Amount {
        self.cache.capacity.inventory.free_room().total(wanted)
    }

    pub fn node(&self, name: &str) -> Option<NodeCapacity<'_>> {
        self.cache.capacity.inventory.node(name)
    }

    /// The name of the one node that a hostname stands for.
    pub fn node_at(&self, host: &str) -> Option<&Arc<str>> {
        self.cache.capacity.inventory.node_at(host).map(|(name, _)| name)
    }

    /// A pod set's own filter, with the tolerations that its flavors add.
    pub fn filter_for(
        &self,
        own: &NodeFilter,
        pod_set: usize,
        admission: &Admission,
    ) -> NodeFilter {
        self.cache.capacity.inventory.filter_for(own, pod_set, admission)
    }

    /// Whether a pod that is placed there would still find departing ones in its way.
    pub fn is_obstructed(&mut self, domain: &Domain, size: &Size) -> bool {
        self.cache.capacity.inventory.has_departing_pods()
            && self.cache.capacity.inventory.is_obstructed(domain, size)
    }

    /// A holder's placements with the pods of the `lost` domains moved, if all of them can be. It
    /// evicts nobody and changes nothing.
    pub fn replace_nodes(
        &mut self,
        id: WorkloadId,
        shape: &Shape,
        lost: &[Domain],
    ) -> Option<Arc<[Placement]>> {
        let admission = &self.cache.workloads.quota_reservation(id)?.admission;
        Some(self.cache.capacity.inventory.replace_nodes(shape, admission, lost)?.into())
    }

    /// Whether a holder's lost nodes can be replaced once the holders that have been told to stop
    /// are gone.
    pub fn can_replace_nodes_soon(
        &mut self,
        id: WorkloadId,
        shape: &Shape,
        lost: &[Domain],
    ) -> bool {
        let leaving = self.cache.leaving();
        let leaving = leaving.iter().filter_map(|id| self.cache.workloads.quota_reservation(*id));
        let leaving = leaving.filter(|it| !it.is_unstoppable).map(|it| &it.admission);
        self.cache.workloads.quota_reservation(id).is_some_and(|reserved| {
            self.cache.capacity.without(leaving, |it| {
                it.inventory.replace_nodes(shape, &reserved.admission, lost).is_some()
            })
        })
    }

    /// The hosts that no longer have room for a holder's pods. On each, those who may not move
    /// stay, and then whoever fits, by priority and age.
    pub fn over_allocated_domains(
        &self,
        id: WorkloadId,
        may_move: impl Fn(WorkloadId, &Domain) -> bool,
    ) -> Vec<Domain> {
        over_allocated_domains(&self.cache, id, may_move)
    }

    /// The holders that are placed on a host, in no particular order.
    pub fn holders_on(&self, host: &str) -> &[WorkloadId] {
        self.cache.holders_on(host)
    }

    /// For each queue, the least of each flavor resource that a pending workload would be given if only its pods could be placed.
    pub fn smallest_unplaced(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.cache.smallest_unplaced()
    }
}
