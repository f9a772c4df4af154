//! Asking for rounds, and finding the trees that freed room concerns.

use crate::{Charge, Engine, FlavorId, LimitId, Placement, QuotaNodeId};

impl Engine {
    /// Asks for a round in this node's tree, unless the tree has nothing to decide.
    pub(crate) fn request_round(&mut self, node: impl Into<QuotaNodeId>) {
        self.request(node.into(), false);
    }

    /// Asks for a round in which the tree's inadmissible workloads are tried again.
    pub(crate) fn request_retry(&mut self, node: impl Into<QuotaNodeId>) {
        self.request(node.into(), true);
    }

    fn request(&mut self, node: QuotaNodeId, retry: bool) {
        let Some(root) = self.capacity.ledger.root(node) else { return };
        let tree = &mut self.trees[root.index()];
        if tree.backlog.is_empty() && tree.deferred.is_empty() && !tree.is_due {
            return;
        }
        tree.retry_due |= retry;
        tree.idle_states.clear();
        if !std::mem::replace(&mut tree.is_due, true) {
            self.due.push(root);
        }
    }

    /// Retries every tree that shares the nodes or namespace limits that were freed.
    pub(crate) fn retry_sharers(&mut self, placements: &[Placement], charges: &[Charge]) {
        self.retry_domain_users(placements);
        for (id, _) in charges {
            self.retry_limit_users(*id);
        }
    }

    /// Retries the sharers other than `root`, whose own round has offered the room already.
    pub(crate) fn retry_other_trees(
        &mut self,
        root: QuotaNodeId,
        placements: &[Placement],
        charges: &[Charge],
    ) {
        let was_due = self.trees[root.index()].retry_due;
        self.retry_sharers(placements, charges);
        self.trees[root.index()].retry_due = was_due;
    }

    pub(crate) fn retry_domain_users(&mut self, freed: &[Placement]) {
        self.retry_flavor_users(self.capacity.inventory.flavors_under(freed));
    }

    pub(crate) fn retry_flavor_users(&mut self, mut flavors: Vec<FlavorId>) {
        flavors.sort_unstable();
        flavors.dedup();
        for flavor in flavors {
            for index in 0..self.flavor_users[flavor.index()].len() {
                self.request_retry(self.flavor_users[flavor.index()][index]);
            }
        }
    }

    pub(crate) fn retry_limit_users(&mut self, id: LimitId) {
        for index in 0..self.capacity.limits.users(id).len() {
            self.request_retry(self.capacity.limits.users(id)[index]);
        }
    }
}
