//! One line of quota throughout one cohort tree, pooled with Kueue's arithmetic.
//!
//! Quota is pooled, so a loan has no particular lender. Loans are put down to a cohort's own quota
//! first, and then to its members in proportion to what each has to spare. Together the shares cover
//! all that is borrowed, so any number of lenders can be cut to their own use plus their share.

/// The quota, the limits and the use of one resource in one flavor, in thousandths.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Cell {
    pub nominal: i128,
    pub borrowing_limit: Option<i128>,
    pub lending_limit: Option<i128>,
    pub used: i128,
}

/// A member in a list that has every parent before its children.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub parent: usize,
    pub is_queue: bool,
    pub has_waiting_jobs: bool,
}

/// Each list is in the order of the nodes.
pub(crate) struct Pool<'a> {
    nodes: &'a [Node],
    cells: &'a [Option<Cell>],
    /// What each node could still lend to its parent.
    spare: Vec<i128>,
    /// What each node takes from its parent.
    borrowed: Vec<i128>,
    /// The quota and the use of each node, with what its children share.
    pub totals: Vec<(i128, i128)>,
}

impl<'a> Pool<'a> {
    pub fn new(nodes: &'a [Node], cells: &'a [Option<Cell>]) -> Self {
        let own = |cell: &Option<Cell>| cell.as_ref().map_or((0, 0), |it| (it.nominal, it.used));
        let mut totals: Vec<_> = cells.iter().map(own).collect();
        let (mut spare, mut borrowed) = (vec![0; nodes.len()], vec![0; nodes.len()]);
        for at in (1..nodes.len()).rev() {
            let (quota, used) = totals[at];
            let kept = cells[at].as_ref().map_or(0, |it| it.kept_of(quota));
            (spare[at], borrowed[at]) = ((quota - used.max(kept)).max(0), (used - quota).max(0));
            let parent = &mut totals[nodes[at].parent];
            *parent = (parent.0 + quota - kept, parent.1 + (used - kept).max(0));
        }
        Self { nodes, cells, spare, borrowed, totals }
    }

    /// For each node, whether the limits let some queue outside it borrow its quota.
    pub fn offered(&self) -> Vec<bool> {
        self.within_reach(|_| true, |_, limit| limit > 0)
    }

    /// For each node, whether jobs wait in some queue outside it that could borrow more of its quota.
    pub fn wanted(&self) -> Vec<bool> {
        self.within_reach(|it| it.has_waiting_jobs, |at, limit| self.borrowed[at] < limit)
    }

    /// The highest cohort that may lend all that a node lends.
    pub fn top_of(&self, at: usize) -> usize {
        let mut top = self.nodes[at].parent;
        while top > 0 && self.cells[top].is_none_or(|it| it.lending_limit.is_none()) {
            top = self.nodes[top].parent;
        }
        top
    }

    /// What others use of each node's quota.
    pub fn loans(&self) -> Vec<i128> {
        let count = self.nodes.len();
        let (mut owed, mut pool, mut lent) = (vec![0; count], vec![0; count], vec![0; count]);
        for (at, node) in self.nodes.iter().enumerate() {
            owed[at] -= self.cells[at].map_or(0, |it| it.nominal);
            owed[node.parent] += self.borrowed[at];
            pool[node.parent] += self.spare[at];
        }
        for (at, Node { parent, .. }) in self.nodes.iter().enumerate() {
            let (rest, spare) = (owed[*parent].clamp(0, pool[*parent]), self.spare[at]);
            if spare == 0 || rest == 0 {
                continue;
            }
            // Whole GPUs are lent whole. Rounding up leaves no more than the others can cover.
            let step = if rest % 1000 == 0 { 1000 } else { 1 };
            let share = rest.saturating_mul(spare).unsigned_abs();
            let steps = share.div_ceil((pool[*parent] * step).unsigned_abs());
            lent[at] = i128::try_from(steps).map_or(spare, |it| it.saturating_mul(step).min(spare));
            lent[at] = lent[at].min(rest);
            owed[*parent] = rest - lent[at];
            pool[*parent] -= spare;
            owed[at] += lent[at];
        }
        lent
    }

    /// For each node, whether some queue outside it both `asks` and is allowed by the limits to borrow its quota.
    fn within_reach(
        &self,
        asks: impl Fn(&Node) -> bool,
        is_below_limit: impl Fn(usize, i128) -> bool,
    ) -> Vec<bool> {
        let count = self.nodes.len();
        let (mut borrows, mut borrowing_children) = (vec![false; count], vec![0; count]);
        for (at, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let has_demand = match node.is_queue {
                true => self.cells[at].is_some() && asks(node),
                false => borrowing_children[at] > 0,
            };
            let limit = self.cells[at].and_then(|it| it.borrowing_limit);
            borrows[at] = has_demand && limit.is_none_or(|it| is_below_limit(at, it));
            borrowing_children[node.parent] += usize::from(borrows[at]);
        }
        let mut reached = vec![false; count];
        for (at, Node { parent, .. }) in self.nodes.iter().enumerate().skip(1) {
            let has_borrowing_sibling = borrowing_children[*parent] > usize::from(borrows[at]);
            let lends = self.cells[at].is_none_or(|it| it.lending_limit != Some(0));
            reached[at] = lends && (has_borrowing_sibling || reached[*parent]);
        }
        reached
    }
}

impl Cell {
    /// The part of a quota that is never lent.
    pub fn kept_of(&self, quota: i128) -> i128 {
        self.lending_limit.map_or(0, |it| (quota - it).max(0))
    }
}
