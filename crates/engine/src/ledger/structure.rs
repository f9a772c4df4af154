//! Edits to the shape of the tree and to its quotas.

use super::{Account, Cell, Ledger, Quota};
use crate::{Amount, FlavorResource, QueueId, QuotaNodeId};

/// The most cohorts above a queue. Anything deeper is stopped, like the members of a cycle.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Declared {
    parent: Option<QuotaNodeId>,
    quotas: Vec<(FlavorResource, Quota)>,
    pub weight: f64,
    is_queue: bool,
    /// Only active queues give their cohort a height.
    active: bool,
}

impl Ledger {
    pub fn open(&mut self, is_queue: bool) -> QuotaNodeId {
        let id = QuotaNodeId(self.accounts.len() as u32);
        let declared = Declared { is_queue, weight: 1.0, ..Declared::default() };
        self.accounts.push(Account { declared, root: Some(id), ..Account::default() });
        id
    }

    pub fn as_queue(&self, id: QuotaNodeId) -> Option<QueueId> {
        self.accounts[id.index()].declared.is_queue.then_some(QueueId(id.0))
    }

    pub fn declared_quotas(&self) -> impl Iterator<Item = &(FlavorResource, Quota)> {
        self.accounts.iter().flat_map(|account| &account.declared.quotas)
    }

    pub fn quotas_of(&self, account: QuotaNodeId) -> &[(FlavorResource, Quota)] {
        &self.accounts[account.index()].declared.quotas
    }

    /// Redefines an account. Returns every account whose tree this touched.
    pub fn declare(
        &mut self,
        id: QuotaNodeId,
        parent: Option<QuotaNodeId>,
        quotas: &[(FlavorResource, Quota)],
        weight: f64,
        active: bool,
    ) -> Vec<QuotaNodeId> {
        let declared = &mut self.accounts[id.index()].declared;
        let left = declared.parent.filter(|old| Some(*old) != parent);
        let joined = parent.filter(|new| Some(*new) != declared.parent);
        *declared = Declared { parent, quotas: quotas.to_vec(), weight, active, ..*declared };
        if let Some(cohort) = left {
            self.accounts[cohort.index()].children.retain(|child| *child != id);
        }
        if let Some(cohort) = joined {
            self.accounts[cohort.index()].children.push(id);
        }

        let mut touched = Vec::new();
        for account in left.into_iter().chain([id]) {
            match self.find_root(account) {
                Some(root) => {
                    self.sum_up(root, root, 0, &mut touched);
                    self.hand_down(root, root);
                }
                None => self.uproot(account, &mut touched),
            }
        }
        touched
    }

    fn find_root(&self, mut account: QuotaNodeId) -> Option<QuotaNodeId> {
        for _ in 0..=MAX_DEPTH {
            match self.accounts[account.index()].declared.parent {
                Some(parent) => account = parent,
                None => return Some(account),
            }
        }
        None
    }

    /// Cuts a subtree off. Its queues go on counting their own usage.
    fn uproot(&mut self, top: QuotaNodeId, touched: &mut Vec<QuotaNodeId>) {
        let mut pending = vec![top];
        while let Some(id) = pending.pop() {
            self.reset_cells(id);
            let account = &mut self.accounts[id.index()];
            account.parent = None;
            // What is already cut off has no rooted descendant, and this ends the walk of a cycle.
            if account.root.take().is_some() {
                pending.extend(&account.children);
            }
            touched.push(id);
        }
    }

    fn reset_cells(&mut self, id: QuotaNodeId) {
        let account = &mut self.accounts[id.index()];
        let is_queue = account.declared.is_queue;
        account.cells.retain(|cell| is_queue && cell.usage != Amount::ZERO);
        for cell in &mut account.cells {
            *cell = Cell { usage: cell.usage, ..Cell::empty(cell.flavor_resource) };
        }
        for index in 0..account.declared.quotas.len() {
            let (pair, quota) = account.declared.quotas[index];
            let cell = account.cell_mut(pair);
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
        let mut account = std::mem::take(&mut self.accounts[id.index()]);
        account.root = Some(root);
        account.parent = account.declared.parent;
        account.height = 0;
        for index in 0..account.children.len() {
            let child = account.children[index];
            if depth == MAX_DEPTH {
                self.uproot(child, all);
                continue;
            }
            self.sum_up(child, root, depth + 1, all);
            let child = &self.accounts[child.index()];
            if child.declared.active {
                account.height = account.height.max(child.height + 1);
            }
            for below in &child.cells {
                let cell = account.cell_mut(below.flavor_resource);
                cell.listed |= below.listed;
                cell.quota += below.quota - below.kept;
                cell.usage += below.shared_usage();
            }
        }
        for index in 0..account.declared.quotas.len() {
            let (pair, quota) = account.declared.quotas[index];
            let cell = account.cell_mut(pair);
            cell.kept = quota
                .lending_limit
                .map_or(Amount::ZERO, |limit| (cell.quota - limit).max(Amount::ZERO));
        }
        self.accounts[id.index()] = account;
    }

    fn hand_down(&mut self, id: QuotaNodeId, root: QuotaNodeId) {
        if self.accounts[id.index()].declared.is_queue {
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
        self.accounts[id.index()].lendable = lendable.collect();
        for child in self.children(id).collect::<Vec<_>>() {
            self.hand_down(child, root);
        }
    }
}
