//! The quota tree: what each queue and cohort owns, lends, uses and can still get.

mod share;
mod structure;

use std::iter;

pub use share::Share;
pub use structure::MAX_DEPTH;

use crate::work::count_steps;
use crate::{Admission, Amount, FlavorId, FlavorResource, QueueId, QuotaNodeId, ResourceId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub nominal: Amount,
    pub borrowing_limit: Option<Amount>,
    pub lending_limit: Option<Amount>,
}

/// One quota node's figures for one flavor resource.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    pub flavor_resource: FlavorResource,
    /// How many of the node and its children declare the flavor resource, or have a node under them that does. Usage
    /// can outlive that.
    listings: u32,
    /// The node's own quota, plus what its children lend.
    pub quota: Amount,
    /// The part of the quota that the quota node never lends.
    pub kept: Amount,
    pub borrowing_limit: Amount,
    /// The usage. For a cohort, it is what its children use beyond what they keep.
    pub usage: Amount,
    /// How many quota nodes under this one keep some quota.
    keepers: u32,
}

impl Cell {
    const fn empty(flavor_resource: FlavorResource) -> Self {
        Self {
            flavor_resource,
            keepers: 0,
            listings: 0,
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

/// The cell of any flavor resource that a quota node has never had.
static ABSENT: Cell =
    Cell::empty(FlavorResource { resource: ResourceId::PODS, flavor: FlavorId(0) });

#[derive(Clone, Debug, Default)]
struct QuotaNode {
    declared: structure::Declared,
    children: Vec<QuotaNodeId>,
    /// The children that are cohorts.
    cohorts: Vec<QuotaNodeId>,
    /// The root of its tree. Absent at or under a cycle, and too deep in a tree.
    root: Option<QuotaNodeId>,
    /// The parent. Absent where `root` is, so that a walk upwards always ends.
    parent: Option<QuotaNodeId>,
    height: u32,
    /// The cells, sorted by flavor resource.
    cells: Vec<Cell>,
    /// The most that the quota node could ever give its children, over all flavors.
    lendable: Vec<(ResourceId, f64)>,
    /// The node is in the list of those whose usage has changed.
    has_changed: bool,
    /// The share and the ledger's generation that it is of, until the node's usage changes.
    share: std::cell::Cell<Option<(u64, Share)>>,
}

impl QuotaNode {
    #[inline]
    fn position(&self, flavor_resource: FlavorResource) -> Result<usize, usize> {
        self.cells.binary_search_by_key(&flavor_resource.packed(), |it| it.flavor_resource.packed())
    }

    #[inline]
    fn cell_mut(&mut self, flavor_resource: FlavorResource) -> &mut Cell {
        let is_first = self.cells.first().is_some_and(|it| it.flavor_resource == flavor_resource);
        let index =
            if is_first { Ok(0) } else { self.position(flavor_resource) }.unwrap_or_else(|at| {
                self.cells.insert(at, Cell::empty(flavor_resource));
                at
            });
        &mut self.cells[index]
    }
}

/// How far up the tree a request has to reach.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reach {
    /// The borrow level: 0 within the queue's own quota, else the height of the cohort that covers
    /// it.
    pub borrow_level: u32,
    pub below_root: bool,
}

/// The state of the list of changed quota nodes at some moment.
#[derive(Clone, Copy)]
pub(crate) struct Changes {
    listed: usize,
    popped: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    nodes: Vec<QuotaNode>,
    changed: Vec<QuotaNodeId>,
    /// How many changed quota nodes have ever been popped.
    popped: u64,
    /// Where the last cell was found. The next is nearly always at the same position of some node.
    last_position: std::cell::Cell<usize>,
    /// A number that goes up whenever some quota or parent changes, and with it perhaps every share.
    pub generation: u64,
}

impl Ledger {
    /// The next quota node whose usage or holders have changed.
    pub fn pop_changed(&mut self) -> Option<QuotaNodeId> {
        let node = self.changed.pop()?;
        self.nodes[node.index()].has_changed = false;
        self.popped += 1;
        Some(node)
    }

    pub fn changes(&self) -> Changes {
        Changes { listed: self.changed.len(), popped: self.popped }
    }

    /// Forgets changes that have all been undone, unless one was popped meanwhile and so has been seen.
    pub fn forget_changes_since(&mut self, Changes { listed, popped }: Changes) {
        if popped == self.popped {
            for node in self.changed.drain(listed..) {
                self.nodes[node.index()].has_changed = false;
            }
        }
    }

    #[inline]
    pub fn cell(&self, node: impl Into<QuotaNodeId>, flavor_resource: FlavorResource) -> &Cell {
        count_steps(1);
        let node = &self.nodes[node.into().index()];
        let last = node.cells.get(self.last_position.get());
        last.filter(|it| it.flavor_resource == flavor_resource).unwrap_or_else(|| {
            let found = node.position(flavor_resource).inspect(|at| self.last_position.set(*at));
            found.map_or(&ABSENT, |at| &node.cells[at])
        })
    }

    pub fn cells(&self, node: impl Into<QuotaNodeId>) -> &[Cell] {
        &self.nodes[node.into().index()].cells
    }

    pub fn root(&self, node: impl Into<QuotaNodeId>) -> Option<QuotaNodeId> {
        self.nodes[node.into().index()].root
    }

    pub fn parent(&self, node: impl Into<QuotaNodeId>) -> Option<QuotaNodeId> {
        self.nodes[node.into().index()].parent
    }

    /// A quota node, and all that are under it.
    pub fn subtree(&self, top: QuotaNodeId) -> Vec<QuotaNodeId> {
        let (mut all, mut visited) = (vec![top], 0);
        while let Some(node) = all.get(visited) {
            let children = self.nodes[node.index()].children.iter();
            all.extend(children.filter(|child| self.parent(**child).is_some()));
            visited += 1;
        }
        all
    }

    /// The quota node, then each cohort above it.
    pub fn path(&self, node: impl Into<QuotaNodeId>) -> impl Iterator<Item = QuotaNodeId> + Clone {
        iter::successors(Some(node.into()), |at| self.parent(*at))
    }

    /// The queue and each cohort above it but the root, each with its parent.
    pub fn edges(&self, queue: QueueId) -> impl Iterator<Item = (QuotaNodeId, QuotaNodeId)> {
        self.path(queue).map_while(|node| Some((node, self.parent(node)?)))
    }

    /// Adds usage to a queue, or with a negative amount takes it away. The queue counts as changed even by nothing,
    /// since its holders have.
    pub fn charge(&mut self, queue: QueueId, flavor_resource: FlavorResource, mut amount: Amount) {
        let mut next = Some(QuotaNodeId::from(queue));
        while let Some(at) = next {
            count_steps(1);
            let node = &mut self.nodes[at.index()];
            if !std::mem::replace(&mut node.has_changed, true) {
                self.changed.push(at);
            }
            if amount == Amount::ZERO {
                break;
            }
            node.share.set(None);
            let cell = node.cell_mut(flavor_resource);
            let before = cell.shared_usage();
            cell.usage += amount;
            amount = cell.shared_usage() - before;
            next = node.parent;
        }
    }

    /// What a queue could be given now.
    pub fn available(&self, queue: QueueId, flavor_resource: FlavorResource) -> Amount {
        self.headroom(queue.into(), flavor_resource).max(Amount::ZERO)
    }

    /// What a node could still use. It is negative where a quota was lowered beneath its usage.
    fn headroom(&self, node: QuotaNodeId, flavor_resource: FlavorResource) -> Amount {
        let cell = self.cell(node, flavor_resource);
        let Some(parent) = self.parent(node) else { return cell.quota - cell.usage };
        let allowed = cell.quota - cell.kept - cell.shared_usage() + cell.borrowing_limit;
        cell.unused_kept() + allowed.min(self.headroom(parent, flavor_resource))
    }

    /// The quota node whose own limit leaves a queue the least: one that may borrow no more, or the
    /// root.
    pub fn binding(&self, queue: QueueId, flavor_resource: FlavorResource) -> QuotaNodeId {
        let binds = |node: &QuotaNodeId| {
            let cell = self.cell(*node, flavor_resource);
            self.parent(*node).is_none_or(|parent| {
                self.headroom(*node, flavor_resource) - cell.unused_kept()
                    < self.headroom(parent, flavor_resource)
            })
        };
        self.path(queue).find(binds).unwrap_or(queue.into())
    }

    /// What a quota node could be given if nothing ran.
    pub fn maximum(&self, node: QuotaNodeId, flavor_resource: FlavorResource) -> Amount {
        let cell = self.cell(node, flavor_resource);
        let Some(parent) = self.parent(node) else { return cell.quota };
        (cell.kept + self.maximum(parent, flavor_resource)).min(cell.quota + cell.borrowing_limit)
    }

    /// For the queue and each cohort above it, whether its own subtree's quota covers this amount.
    pub fn coverage(
        &self,
        queue: QueueId,
        flavor_resource: FlavorResource,
        amount: Amount,
    ) -> impl Iterator<Item = bool> {
        self.path(queue).scan(amount, move |rest, node| {
            let cell = self.cell(node, flavor_resource);
            let covers = cell.usage + *rest <= cell.quota;
            *rest = (*rest - cell.unused_kept()).max(Amount::ZERO);
            Some(covers)
        })
    }

    /// How many steps up from its queue, short of the root, is the first subtree whose own quota covers a whole request.
    pub fn covered_at(&self, wanted: &Admission) -> Option<usize> {
        let covers = |step: &usize| {
            wanted.totals().all(|(flavor_resource, amount)| {
                self.coverage(wanted.queue, flavor_resource, amount).nth(*step) == Some(true)
            })
        };
        (0..self.path(wanted.queue).count() - 1).find(covers)
    }

    /// The greatest amount that has [coverage](Self::coverage) somewhere below the root.
    pub fn most_covered(&self, queue: QueueId, flavor_resource: FlavorResource) -> Amount {
        let (mut kept_below, mut most) = (Amount::ZERO, Amount::ZERO);
        for (node, _) in self.edges(queue) {
            let cell = self.cell(node, flavor_resource);
            if cell.usage <= cell.quota {
                most = most.max(cell.quota - cell.usage + kept_below);
            }
            kept_below += cell.unused_kept();
        }
        most
    }

    pub fn reach(&self, queue: QueueId, flavor_resource: FlavorResource, amount: Amount) -> Reach {
        let mut top = QuotaNodeId::from(queue);
        for (node, covers) in self.path(queue).zip(self.coverage(queue, flavor_resource, amount)) {
            top = node;
            if covers {
                break;
            }
        }
        Reach {
            borrow_level: self.nodes[top.index()].height,
            below_root: self.parent(top).is_some(),
        }
    }

    pub fn within_nominal(
        &self,
        queue: QueueId,
        flavor_resource: FlavorResource,
        amount: Amount,
    ) -> bool {
        let cell = self.cell(queue, flavor_resource);
        cell.usage + amount <= cell.quota
    }

    /// Whether a quota node uses more than it has and may borrow.
    pub fn is_overdrawn(&self, node: QuotaNodeId, flavor_resource: FlavorResource) -> bool {
        let cell = self.cell(node, flavor_resource);
        cell.usage > cell.quota + self.parent(node).map_or(Amount::ZERO, |_| cell.borrowing_limit)
    }

    pub fn borrows(&self, node: impl Into<QuotaNodeId>, flavor_resource: FlavorResource) -> bool {
        let cell = self.cell(node, flavor_resource);
        cell.usage > cell.quota
    }
}
