//! Edits to the shape of the tree and to its quotas.

use super::{Cell, Ledger, Quota, QuotaNode};
use crate::{Amount, CohortId, CohortSpec, FlavorResource, QueueId, QueueSpec, QuotaNodeId};

/// The most cohorts above a queue. Anything deeper is stopped, like the members of a cycle.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Declared {
    parent: Option<QuotaNodeId>,
    quotas: Vec<(FlavorResource, Quota)>,
    pub weight: f64,
    is_queue: bool,
    /// Whether the node is active. Only active queues give their cohort a height.
    active: bool,
}

impl Cell {
    /// Counts a child's cell as `new` in place of `old`.
    fn replace_child(&mut self, old: &Self, new: &Self) {
        self.listings = self.listings + new.listings.min(1) - old.listings.min(1);
        let keepers = |it: &Self| it.keepers + u32::from(it.kept.is_positive());
        self.keepers = self.keepers + keepers(new) - keepers(old);
        self.quota += (new.quota - new.kept) - (old.quota - old.kept);
        self.usage += new.shared_usage() - old.shared_usage();
    }

    fn keep_beyond(&mut self, lending_limit: Option<Amount>) {
        self.kept = lending_limit.map_or(Amount::ZERO, |it| (self.quota - it).max(Amount::ZERO));
    }
}

impl Ledger {
    pub fn add_node(&mut self, is_queue: bool) -> QuotaNodeId {
        let id = QuotaNodeId(self.nodes.len() as u32);
        let declared = Declared { is_queue, weight: 1.0, ..Declared::default() };
        self.generation += 1;
        self.nodes.push(QuotaNode { declared, root: Some(id), ..QuotaNode::default() });
        id
    }

    pub fn as_queue(&self, id: QuotaNodeId) -> Option<QueueId> {
        self.nodes[id.index()].declared.is_queue.then_some(QueueId(id.0))
    }

    pub fn declared_quotas(&self) -> impl Iterator<Item = &(FlavorResource, Quota)> {
        self.nodes.iter().flat_map(|node| &node.declared.quotas)
    }

    pub fn quotas_of(&self, node: QuotaNodeId) -> &[(FlavorResource, Quota)] {
        &self.nodes[node.index()].declared.quotas
    }

    /// Redefines a queue. It costs the number of cohorts in its tree, however many queues those have.
    pub fn declare_queue(&mut self, queue: QueueId, spec: &QueueSpec) {
        let (id, old_root) = (queue.into(), self.root(queue));
        self.add_to_cohorts(id, -1);
        let left = self.parent(id);
        self.link(id, spec.cohort.map(Into::into), &spec.quotas, spec.weight, spec.active);
        match self.find_root(id) {
            Some(root) => self.sum_up(id, root, 0, &mut Vec::new()),
            None => self.detach(id, &mut Vec::new()),
        }
        self.add_to_cohorts(id, 1);
        for cohort in [left, self.parent(id)].into_iter().flatten() {
            self.update_heights(cohort);
        }
        for root in [old_root, self.root(id)].into_iter().flatten() {
            self.set_lendable(root, root);
        }
    }

    /// Redefines a cohort. Returns every quota node whose tree this touched.
    pub fn declare_cohort(&mut self, id: CohortId, spec: &CohortSpec) -> Vec<QuotaNodeId> {
        let id = id.into();
        let left = self.link(id, spec.parent.map(Into::into), &spec.quotas, spec.weight, true);
        let mut touched = Vec::new();
        for node in left.into_iter().chain([id]) {
            match self.find_root(node) {
                Some(root) => {
                    self.sum_up(root, root, 0, &mut touched);
                    self.set_lendable(root, root);
                }
                None => self.detach(node, &mut touched),
            }
        }
        touched
    }

    /// Records a definition, and moves the node to its parent. Returns the cohort that it has left.
    fn link(
        &mut self,
        id: QuotaNodeId,
        parent: Option<QuotaNodeId>,
        quotas: &[(FlavorResource, Quota)],
        weight: f64,
        active: bool,
    ) -> Option<QuotaNodeId> {
        self.generation += 1;
        let declared = &mut self.nodes[id.index()].declared;
        let left = declared.parent.filter(|old| Some(*old) != parent);
        let joined = parent.filter(|new| Some(*new) != declared.parent);
        *declared = Declared { parent, quotas: quotas.to_vec(), weight, active, ..*declared };
        let is_cohort = !declared.is_queue;
        if let Some(QuotaNode { children, cohorts, .. }) =
            left.map(|it| &mut self.nodes[it.index()])
        {
            children.retain(|child| *child != id);
            cohorts.retain(|child| *child != id);
        }
        if let Some(QuotaNode { children, cohorts, .. }) =
            joined.map(|it| &mut self.nodes[it.index()])
        {
            children.push(id);
            cohorts.extend(is_cohort.then_some(id));
        }
        left
    }

    /// Adds what a queue lends and uses to the cohorts above it, or with a `sign` of -1 takes that out.
    fn add_to_cohorts(&mut self, queue: QuotaNodeId, sign: i64) {
        for index in 0..self.cells(queue).len() {
            let own = self.cells(queue)[index];
            let none = Cell::empty(own.flavor_resource);
            let (old, new) = if sign > 0 { (none, own) } else { (own, none) };
            self.pass_up(queue, old, new);
        }
    }

    /// Has the cohorts above a quota node count its cell as `new` in place of `old`.
    fn pass_up(&mut self, from: QuotaNodeId, mut old: Cell, mut new: Cell) {
        let (flavor_resource, mut next) = (new.flavor_resource, self.parent(from));
        while let Some(cohort) = next {
            let node = &mut self.nodes[cohort.index()];
            let declared = node.declared.quotas.iter().rfind(|it| it.0 == flavor_resource);
            let lending_limit = declared.and_then(|(_, quota)| quota.lending_limit);
            let cell = node.cell_mut(flavor_resource);
            let before = *cell;
            cell.replace_child(&old, &new);
            cell.keep_beyond(lending_limit);
            (old, new, next) = (before, *cell, node.parent);
            if new.listings == 0 && new.usage == Amount::ZERO {
                node.cells.retain(|it| it.flavor_resource != flavor_resource);
            }
        }
    }

    /// Replaces a quota that a node declares, and returns the old one. Shares do not follow, so it is only for the length
    /// of a question about what fits.
    pub fn swap_quota(
        &mut self,
        id: QuotaNodeId,
        flavor_resource: FlavorResource,
        new: Quota,
    ) -> Quota {
        let node = &mut self.nodes[id.index()];
        let Some((_, declared)) =
            node.declared.quotas.iter_mut().rfind(|it| it.0 == flavor_resource)
        else {
            return new;
        };
        let old = std::mem::replace(declared, new);
        let cell = node.cell_mut(flavor_resource);
        let before = *cell;
        cell.quota += new.nominal - old.nominal;
        cell.borrowing_limit = new.borrowing_limit.unwrap_or(Amount::UNLIMITED);
        cell.keep_beyond(new.lending_limit);
        let after = *cell;
        self.pass_up(id, before, after);
        old
    }

    /// Works out the heights of a cohort and those above it again.
    fn update_heights(&mut self, cohort: QuotaNodeId) {
        let mut next = Some(cohort);
        while let Some(id) = next {
            let node = &self.nodes[id.index()];
            let counts = |it: &&QuotaNode| it.declared.active && it.parent.is_some();
            let mut children = node.children.iter().rev().map(|it| &self.nodes[it.index()]);
            let cohorts = node.cohorts.iter().map(|it| &self.nodes[it.index()]);
            let highest =
                cohorts.filter(counts).chain(children.find(counts)).map(|it| it.height + 1);
            next = node.parent;
            self.nodes[id.index()].height = highest.max().unwrap_or(0);
        }
    }

    fn find_root(&self, mut node: QuotaNodeId) -> Option<QuotaNodeId> {
        for _ in 0..=MAX_DEPTH {
            match self.nodes[node.index()].declared.parent {
                Some(parent) => node = parent,
                None => return Some(node),
            }
        }
        None
    }

    /// Cuts a subtree off. Its queues go on counting their own usage.
    fn detach(&mut self, top: QuotaNodeId, touched: &mut Vec<QuotaNodeId>) {
        let mut pending = vec![top];
        while let Some(id) = pending.pop() {
            self.reset_cells(id);
            let node = &mut self.nodes[id.index()];
            node.parent = None;
            // What is already cut off has no rooted descendant, and this ends the walk of a cycle.
            if node.root.take().is_some() {
                pending.extend(&node.children);
            }
            touched.push(id);
        }
    }

    fn reset_cells(&mut self, id: QuotaNodeId) {
        let node = &mut self.nodes[id.index()];
        let is_queue = node.declared.is_queue;
        node.cells.retain(|cell| is_queue && cell.usage != Amount::ZERO);
        for cell in &mut node.cells {
            *cell = Cell { usage: cell.usage, ..Cell::empty(cell.flavor_resource) };
        }
        for index in 0..node.declared.quotas.len() {
            let (flavor_resource, quota) = node.declared.quotas[index];
            let cell = node.cell_mut(flavor_resource);
            cell.listings = 1;
            cell.quota = quota.nominal;
            cell.borrowing_limit = quota.borrowing_limit.unwrap_or(Amount::UNLIMITED);
        }
    }

    fn sum_up(
        &mut self,
        id: QuotaNodeId,
        root: QuotaNodeId,
        depth: usize,
        all: &mut Vec<QuotaNodeId>,
    ) {
        self.reset_cells(id);
        all.push(id);
        let mut node = std::mem::take(&mut self.nodes[id.index()]);
        node.root = Some(root);
        node.parent = node.declared.parent;
        node.height = 0;
        for index in 0..node.children.len() {
            let child = node.children[index];
            if depth == MAX_DEPTH {
                self.detach(child, all);
                continue;
            }
            self.sum_up(child, root, depth + 1, all);
            let child = &self.nodes[child.index()];
            if child.declared.active {
                node.height = node.height.max(child.height + 1);
            }
            for below in &child.cells {
                node.cell_mut(below.flavor_resource)
                    .replace_child(&Cell::empty(below.flavor_resource), below);
            }
        }
        for index in 0..node.declared.quotas.len() {
            let (flavor_resource, quota) = node.declared.quotas[index];
            node.cell_mut(flavor_resource).keep_beyond(quota.lending_limit);
        }
        self.nodes[id.index()] = node;
    }

    fn set_lendable(&mut self, id: QuotaNodeId, root: QuotaNodeId) {
        if self.nodes[id.index()].declared.is_queue {
            return;
        }
        let by_resource = self
            .cells(root)
            .chunk_by(|a, b| a.flavor_resource.resource == b.flavor_resource.resource);
        let lendable = by_resource.map(|cells| {
            let total: Amount =
                cells.iter().map(|cell| self.maximum(id, cell.flavor_resource)).sum();
            (cells[0].flavor_resource.resource, total.to_f64())
        });
        self.nodes[id.index()].lendable = lendable.collect();
        for child in self.nodes[id.index()].cohorts.clone() {
            if self.parent(child).is_some() {
                self.set_lendable(child, root);
            }
        }
    }
}
