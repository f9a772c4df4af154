//! Edits to the shape of the tree and to its quotas.

use super::{Cell, Ledger, Quota, QuotaNode};
use crate::{Amount, FlavorResource, QueueId, QuotaNodeId};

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

impl Ledger {
    pub fn add_node(&mut self, is_queue: bool) -> QuotaNodeId {
        let id = QuotaNodeId(self.nodes.len() as u32);
        let declared = Declared { is_queue, weight: 1.0, ..Declared::default() };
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

    /// Redefines a quota node. Returns every quota node whose tree this touched.
    pub fn declare(
        &mut self,
        id: QuotaNodeId,
        parent: Option<QuotaNodeId>,
        quotas: &[(FlavorResource, Quota)],
        weight: f64,
        active: bool,
    ) -> Vec<QuotaNodeId> {
        let declared = &mut self.nodes[id.index()].declared;
        let left = declared.parent.filter(|old| Some(*old) != parent);
        let joined = parent.filter(|new| Some(*new) != declared.parent);
        *declared = Declared { parent, quotas: quotas.to_vec(), weight, active, ..*declared };
        if let Some(cohort) = left {
            self.nodes[cohort.index()].children.retain(|child| *child != id);
        }
        if let Some(cohort) = joined {
            self.nodes[cohort.index()].children.push(id);
        }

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
            cell.listed = true;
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
                let cell = node.cell_mut(below.flavor_resource);
                cell.listed |= below.listed;
                cell.quota += below.quota - below.kept;
                cell.usage += below.shared_usage();
            }
        }
        for index in 0..node.declared.quotas.len() {
            let (flavor_resource, quota) = node.declared.quotas[index];
            let cell = node.cell_mut(flavor_resource);
            cell.kept = quota
                .lending_limit
                .map_or(Amount::ZERO, |limit| (cell.quota - limit).max(Amount::ZERO));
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
        for child in self.children(id).collect::<Vec<_>>() {
            self.set_lendable(child, root);
        }
    }
}
