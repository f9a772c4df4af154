//! The inputs and questions that concern nodes.

use std::sync::Arc;

use crate::{
    Admission, Domain, Engine, FlavorId, Node, NodeCapacity, NodeFilter, Placement, PodAccounting,
    QuotaNodeId, Shape, Size, WorkloadId,
};

impl Engine {
    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) {
        let touched = self.room.floor.set_node(name, node);
        self.wake_users(touched);
    }

    /// Adds pods that no placement accounts for, or with a negative count takes them away.
    pub fn charge_node(&mut self, name: &str, tenancy: PodAccounting, size: &Size, pods: i64) {
        let seen_by = self.room.floor.charge_node(name, tenancy, size, pods);
        if pods < 0 && tenancy == PodAccounting::Foreign {
            self.wake_users(seen_by);
        }
    }

    /// In the order of their names.
    pub fn nodes(&self) -> impl Iterator<Item = NodeCapacity<'_>> {
        self.room.floor.nodes()
    }

    /// The name of the one node that a hostname stands for.
    pub fn node_at(&self, host: &str) -> Option<&Arc<str>> {
        self.room.floor.node_at(host).map(|(name, _)| name)
    }

    /// A pod set's own filter, with the tolerations that its flavors add.
    pub fn filter_for(
        &self,
        own: &NodeFilter,
        pod_set: usize,
        admission: &Admission,
    ) -> NodeFilter {
        self.room.floor.filter_for(own, pod_set, admission)
    }

    /// Whether a pod that is placed there would still find departing ones in its way.
    pub fn is_obstructed(&mut self, site: &Domain, size: &Size) -> bool {
        self.room.floor.has_departing_pods() && self.room.floor.is_obstructed(site, size)
    }

    /// A holder's placements with the pods of the `lost` sites moved, if all of them can be. It
    /// evicts nobody and changes nothing.
    pub fn replace_nodes(
        &mut self,
        id: WorkloadId,
        shape: &Shape,
        lost: &[Domain],
    ) -> Option<Arc<[Placement]>> {
        let admission = &self.workloads.hold(id)?.admission;
        Some(self.room.floor.mend(shape, admission, lost)?.into())
    }

    /// Whether it can be mended once the holders that have been told to stop are gone.
    pub fn can_replace_nodes_soon(
        &mut self,
        id: WorkloadId,
        shape: &Shape,
        lost: &[Domain],
    ) -> bool {
        let leaving =
            self.queues.iter().flat_map(|it| it.holders.iter().take_while(|it| !it.staying));
        let leaving = leaving.filter_map(|it| self.workloads.hold(it.id()));
        let leaving = leaving.filter(|it| !it.is_unstoppable).map(|it| &it.admission);
        self.workloads.hold(id).is_some_and(|hold| {
            self.room.without(leaving, |it| it.floor.mend(shape, &hold.admission, lost).is_some())
        })
    }

    /// Keeps a holder's lost sites charged while its move could still come to nothing.
    pub fn set_former_domains(&mut self, id: WorkloadId, sites: Option<&Arc<[Placement]>>) {
        if self.former_sites.get(&id) == sites {
            return;
        }
        if let Some(old) = self.former_sites.remove(&id) {
            old.iter().for_each(|it| self.room.floor.charge(it, -1));
            self.wake_around(&old);
        }
        if let Some(new) = sites {
            new.iter().for_each(|it| self.room.floor.charge(it, 1));
            self.former_sites.insert(id, new.clone());
        }
    }

    /// What waiting workloads would be given if only their pods could be placed.
    pub fn unplaced(&self) -> impl Iterator<Item = &Admission> {
        self.unplaced.values().filter(|wanted| self.room.has_quota_for(wanted))
    }

    /// Wakes every tree that shares its nodes or ceilings.
    pub(crate) fn wake_sharers(&mut self, freed: &Admission) {
        self.wake_around(&freed.placements);
        self.wake_under(&freed.charges);
    }

    pub(crate) fn wake_other_trees(&mut self, root: QuotaNodeId, freed: &Admission) {
        let was_due = self.trees[root.index()].wake_due;
        self.wake_sharers(freed);
        self.trees[root.index()].wake_due = was_due;
    }

    /// Nodes are shared by every tree that has a flavor on them.
    pub(crate) fn wake_users(&mut self, mut flavors: Vec<FlavorId>) {
        flavors.sort_unstable();
        flavors.dedup();
        for flavor in flavors {
            for index in 0..self.flavor_users[flavor.0 as usize].len() {
                self.stir(self.flavor_users[flavor.0 as usize][index], true);
            }
        }
    }

    fn wake_around(&mut self, freed: &[Placement]) {
        self.wake_users(self.room.floor.flavors_under(freed));
    }
}
