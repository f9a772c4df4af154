//! The inputs and questions that concern nodes.

use std::sync::Arc;

use crate::{
    AccountId, Admission, Engine, FlavorId, Node, NodeFilter, NodeRoom, Placement, Shape, Site,
    Size, Tenancy, WorkloadId,
};

impl Engine {
    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) {
        let touched = self.room.floor.set_node(name, node);
        self.wake_users(touched);
    }

    /// Adds pods that no placement accounts for, or with a negative count takes them away.
    pub fn charge_node(&mut self, name: &str, tenancy: Tenancy, size: &Size, pods: i64) {
        let seen_by = self.room.floor.charge_node(name, tenancy, size, pods);
        if pods < 0 && tenancy == Tenancy::Foreign {
            self.wake_users(seen_by);
        }
    }

    /// In the order of their names.
    pub fn nodes(&self) -> impl Iterator<Item = NodeRoom<'_>> {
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
    pub fn is_obstructed(&mut self, site: &Site, size: &Size) -> bool {
        self.room.floor.has_departing_pods() && self.room.floor.is_obstructed(site, size)
    }

    /// A holder's placements with the pods of the `lost` sites moved, if all of them can be. It
    /// evicts nobody and changes nothing.
    pub fn mended(
        &mut self,
        id: WorkloadId,
        shape: &Shape,
        lost: &[Site],
    ) -> Option<Arc<[Placement]>> {
        let admission = &self.workloads.hold(id)?.admission;
        Some(self.room.floor.mend(shape, admission, lost)?.into())
    }

    /// Keeps a holder's lost sites charged while its move could still come to nothing.
    pub fn set_former_sites(&mut self, id: WorkloadId, sites: Option<&Arc<[Placement]>>) {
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

    pub(crate) fn release_claimed_nodes(&mut self, root: AccountId) -> Vec<Arc<[Placement]>> {
        let claimed = std::mem::take(&mut self.trees[root.index()].claimed_nodes);
        claimed.iter().flat_map(|it| &**it).for_each(|it| self.room.floor.charge(it, -1));
        claimed
    }

    /// `before` is what was claimed before the tree's last cycle.
    pub(crate) fn hold_claimed_nodes(&mut self, root: AccountId, before: &[Arc<[Placement]>]) {
        let tree = &mut self.trees[root.index()];
        let turns = tree.backlog.iter().filter_map(|id| self.queues[id.index()].turn.as_ref());
        let claims =
            turns.filter_map(|turn| Some(&turn.claim.as_ref()?.admission.as_ref()?.placements));
        tree.claimed_nodes = claims.filter(|it| !it.is_empty()).cloned().collect();
        tree.claimed_nodes.iter().flat_map(|it| &**it).for_each(|it| self.room.floor.charge(it, 1));
        let given_up = before.iter().filter(|it| !tree.claimed_nodes.contains(it));
        let flavors: Vec<_> = given_up.flat_map(|it| self.room.floor.flavors_under(it)).collect();
        for flavor in flavors {
            for index in 0..self.flavor_users[flavor.0 as usize].len() {
                let user = self.flavor_users[flavor.0 as usize][index];
                if self.room.ledger.root(user) != Some(root) {
                    self.stir(user, true);
                }
            }
        }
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

    pub(crate) fn wake_around(&mut self, freed: &[Placement]) {
        self.wake_users(self.room.floor.flavors_under(freed));
    }
}
