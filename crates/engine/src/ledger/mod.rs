//! The quota tree: what each queue and cohort owns, lends, uses and can still get.

mod share;
mod structure;

use std::iter;

pub use share::Share;
pub use structure::MAX_DEPTH;

use crate::{Amount, FlavorResource, QueueId, QuotaNodeId, ResourceId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub nominal: Amount,
    pub borrowing_limit: Option<Amount>,
    pub lending_limit: Option<Amount>,
}

/// One account's figures for one pair.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    pub flavor_resource: FlavorResource,
    /// Some account in the subtree declares the pair. Usage can outlive that.
    listed: bool,
    /// Its own quota, plus what its children lend.
    pub quota: Amount,
    /// The part of the quota that it never lends.
    pub kept: Amount,
    pub borrowing_limit: Amount,
    /// For a cohort, what its children use beyond what they keep.
    pub usage: Amount,
}

impl Cell {
    fn empty(pair: FlavorResource) -> Self {
        Self {
            flavor_resource: pair,
            listed: false,
            quota: Amount::ZERO,
            kept: Amount::ZERO,
            borrowing_limit: Amount::UNLIMITED,
            usage: Amount::ZERO,
        }
    }

    /// The usage that the parent sees.
    fn shared_usage(&self) -> Amount {
        (self.usage - self.kept).max(Amount::ZERO)
    }

    fn unused_kept(&self) -> Amount {
        (self.kept - self.usage).max(Amount::ZERO)
    }
}

#[derive(Clone, Debug, Default)]
struct Account {
    declared: structure::Declared,
    children: Vec<QuotaNodeId>,
    /// Absent at or under a cycle, and too deep in a tree.
    root: Option<QuotaNodeId>,
    /// Absent where `root` is, so that a walk upwards always ends.
    parent: Option<QuotaNodeId>,
    height: u32,
    /// Sorted by pair.
    cells: Vec<Cell>,
    /// The most that it could ever hand its children, over all flavors.
    lendable: Vec<(ResourceId, f64)>,
}

impl Account {
    fn cell_mut(&mut self, pair: FlavorResource) -> &mut Cell {
        let index = self
            .cells
            .binary_search_by_key(&pair, |cell| cell.flavor_resource)
            .unwrap_or_else(|at| {
                self.cells.insert(at, Cell::empty(pair));
                at
            });
        &mut self.cells[index]
    }
}

/// How far up the tree a request has to reach.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reach {
    /// 0 within the queue's own quota, else the height of the cohort that covers it.
    pub level: u32,
    pub below_root: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    accounts: Vec<Account>,
}

impl Ledger {
    pub fn cell(&self, account: impl Into<QuotaNodeId>, pair: FlavorResource) -> Cell {
        let cells = &self.accounts[account.into().index()].cells;
        let found = cells.binary_search_by_key(&pair, |cell| cell.flavor_resource);
        found.map_or_else(|_| Cell::empty(pair), |index| cells[index])
    }

    pub fn cells(&self, account: impl Into<QuotaNodeId>) -> &[Cell] {
        &self.accounts[account.into().index()].cells
    }

    pub fn root(&self, account: impl Into<QuotaNodeId>) -> Option<QuotaNodeId> {
        self.accounts[account.into().index()].root
    }

    pub fn parent(&self, account: impl Into<QuotaNodeId>) -> Option<QuotaNodeId> {
        self.accounts[account.into().index()].parent
    }

    pub fn children(&self, account: QuotaNodeId) -> impl Iterator<Item = QuotaNodeId> {
        let children = self.accounts[account.index()].children.iter().copied();
        children.filter(|child| self.parent(*child).is_some())
    }

    /// The account, then each cohort above it.
    pub fn path(
        &self,
        account: impl Into<QuotaNodeId>,
    ) -> impl Iterator<Item = QuotaNodeId> + Clone {
        iter::successors(Some(account.into()), |at| self.parent(*at))
    }

    /// Adds usage to a queue, or with a negative amount takes it away.
    pub fn charge(&mut self, queue: QueueId, pair: FlavorResource, mut amount: Amount) {
        let mut next = Some(QuotaNodeId::from(queue));
        while let Some(at) = next.filter(|_| amount != Amount::ZERO) {
            let account = &mut self.accounts[at.index()];
            let cell = account.cell_mut(pair);
            let before = cell.shared_usage();
            cell.usage += amount;
            amount = cell.shared_usage() - before;
            next = account.parent;
        }
    }

    /// What a queue could be given now.
    pub fn available(&self, queue: QueueId, pair: FlavorResource) -> Amount {
        self.headroom(queue.into(), pair).max(Amount::ZERO)
    }

    /// Negative where a quota was lowered beneath its usage.
    fn headroom(&self, account: QuotaNodeId, pair: FlavorResource) -> Amount {
        let cell = self.cell(account, pair);
        let Some(parent) = self.parent(account) else { return cell.quota - cell.usage };
        let allowed = cell.quota - cell.kept - cell.shared_usage() + cell.borrowing_limit;
        cell.unused_kept() + allowed.min(self.headroom(parent, pair))
    }

    /// The account whose own limit leaves a queue the least: one that may borrow no more, or the root.
    pub fn binding(&self, queue: QueueId, pair: FlavorResource) -> QuotaNodeId {
        let binds = |account: &QuotaNodeId| {
            let cell = self.cell(*account, pair);
            self.parent(*account).is_none_or(|parent| {
                self.headroom(*account, pair) - cell.unused_kept() < self.headroom(parent, pair)
            })
        };
        self.path(queue).find(binds).unwrap_or(queue.into())
    }

    /// What an account could be given if nothing ran.
    pub fn maximum(&self, account: QuotaNodeId, pair: FlavorResource) -> Amount {
        let cell = self.cell(account, pair);
        let Some(parent) = self.parent(account) else { return cell.quota };
        (cell.kept + self.maximum(parent, pair)).min(cell.quota + cell.borrowing_limit)
    }

    /// For the queue and each cohort above it: does its own subtree's quota cover this amount?
    pub fn coverage(
        &self,
        queue: QueueId,
        pair: FlavorResource,
        amount: Amount,
    ) -> impl Iterator<Item = bool> {
        self.path(queue).scan(amount, move |rest, account| {
            let cell = self.cell(account, pair);
            let covers = cell.usage + *rest <= cell.quota;
            *rest = (*rest - cell.unused_kept()).max(Amount::ZERO);
            Some(covers)
        })
    }

    pub fn reach(&self, queue: QueueId, pair: FlavorResource, amount: Amount) -> Reach {
        let mut top = QuotaNodeId::from(queue);
        for (account, covers) in self.path(queue).zip(self.coverage(queue, pair, amount)) {
            top = account;
            if covers {
                break;
            }
        }
        Reach { level: self.accounts[top.index()].height, below_root: self.parent(top).is_some() }
    }

    pub fn within_nominal(&self, queue: QueueId, pair: FlavorResource, amount: Amount) -> bool {
        let cell = self.cell(queue, pair);
        cell.usage + amount <= cell.quota
    }

    pub fn borrows(&self, account: impl Into<QuotaNodeId>, pair: FlavorResource) -> bool {
        let cell = self.cell(account, pair);
        cell.usage > cell.quota
    }
}
