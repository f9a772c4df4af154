//! The inputs and questions that concern nodes.

use std::sync::Arc;

use crate::{
    Admission, Domain, Engine, Lifetime, Node, NodeCapacity, NodeFilter, Placement, PodAccounting,
    Reservation, ReservationContents, Shape, Size, WorkloadId,
};

impl Engine {
    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) {
        let touched = self.capacity.inventory.set_node(name, node);
        self.retry_flavor_users(touched);
    }

    /// Adds pods that no placement accounts for, or with a negative count takes them away.
    pub fn charge_node(&mut self, name: &str, accounting: PodAccounting, size: &Size, pods: i64) {
        let seen_by = self.capacity.inventory.charge_node(name, accounting, size, pods);
        if pods < 0 && accounting == PodAccounting::Foreign {
            self.retry_flavor_users(seen_by);
        }
    }

    /// The nodes, in the order of their names.
    pub fn nodes(&self) -> impl Iterator<Item = NodeCapacity<'_>> {
        self.capacity.inventory.nodes()
    }

    /// The name of the one node that a hostname stands for.
    pub fn node_at(&self, host: &str) -> Option<&Arc<str>> {
        self.capacity.inventory.node_at(host).map(|(name, _)| name)
    }

    /// A pod set's own filter, with the tolerations that its flavors add.
    pub fn filter_for(
        &self,
        own: &NodeFilter,
        pod_set: usize,
        admission: &Admission,
    ) -> NodeFilter {
        self.capacity.inventory.filter_for(own, pod_set, admission)
    }

    /// Whether a pod that is placed there would still find departing ones in its way.
    pub fn is_obstructed(&mut self, domain: &Domain, size: &Size) -> bool {
        self.capacity.inventory.has_departing_pods()
            && self.capacity.inventory.is_obstructed(domain, size)
    }

    /// A holder's placements with the pods of the `lost` domains moved, if all of them can be. It
    /// evicts nobody and changes nothing.
    pub fn replace_nodes(
        &mut self,
        id: WorkloadId,
        shape: &Shape,
        lost: &[Domain],
    ) -> Option<Arc<[Placement]>> {
        let admission = &self.workloads.quota_reservation(id)?.admission;
        Some(self.capacity.inventory.replace_nodes(shape, admission, lost)?.into())
    }

    /// Whether a holder's lost nodes can be replaced once the holders that have been told to stop
    /// are gone.
    pub fn can_replace_nodes_soon(
        &mut self,
        id: WorkloadId,
        shape: &Shape,
        lost: &[Domain],
    ) -> bool {
        let leaving =
            self.queues.iter().flat_map(|it| it.holders.iter().take_while(|it| !it.staying));
        let leaving = leaving.filter_map(|it| self.workloads.quota_reservation(it.id()));
        let leaving = leaving.filter(|it| !it.is_unstoppable).map(|it| &it.admission);
        self.workloads.quota_reservation(id).is_some_and(|reserved| {
            self.capacity.without(leaving, |it| {
                it.inventory.replace_nodes(shape, &reserved.admission, lost).is_some()
            })
        })
    }

    /// Keeps a holder's lost domains charged while its move could still come to nothing.
    pub fn set_former_domains(&mut self, id: WorkloadId, domains: Option<&Arc<[Placement]>>) {
        let lifetime = Lifetime::UntilReleased;
        let new = domains.map(|it| Reservation {
            owner: id,
            lifetime,
            contents: ReservationContents::Nodes(it.clone()),
        });
        if self.capacity.reservation(id, lifetime) == new.as_ref() {
            return;
        }
        if let Some(old) = self.capacity.release(id, lifetime) {
            self.retry_domain_users(old.placements());
        }
        if let Some(new) = new {
            self.capacity.reserve(new);
        }
    }

    /// What waiting workloads would be given if only their pods could be placed.
    pub fn unplaced(&self) -> impl Iterator<Item = &Admission> {
        self.unplaced.values().filter(|wanted| self.capacity.has_quota_for(wanted))
    }
}
