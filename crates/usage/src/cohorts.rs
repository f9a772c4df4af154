//! What each ClusterQueue lends to its cohort, worked out from specs and statuses.
//!
//! Quota is pooled, so a loan has no particular lender. Loans are put down to a cohort's own quota
//! first, and then to its members in proportion to what each has to spare. Together the shares cover
//! all that is borrowed, so any number of lenders can be cut to their own use plus their share.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::Quantity;
use quotum_api::kueue::{ClusterQueue, Cohort, FlavorUsage, ResourceGroup};

use crate::quota::{reservation, with_flavor};

/// The queues that are in a cohort, and the cohorts above them.
#[derive(Clone, Default)]
pub struct Cohorts {
    members: BTreeMap<MemberName, Member>,
    /// The members of each cohort, by its name. The cohort need not exist as an object.
    children: BTreeMap<String, BTreeSet<MemberName>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemberName {
    Cohort(String),
    Queue(String),
}

#[derive(Clone, PartialEq)]
pub struct Member {
    parent: Option<String>,
    /// The member's quotas, by the name of the line.
    cells: BTreeMap<String, Cell>,
    has_waiting_jobs: bool,
}

/// The quota, the limits and the use of one resource in one flavor, in thousandths.
#[derive(Clone, Copy, Default, PartialEq)]
struct Cell {
    nominal: i128,
    borrowing_limit: Option<i128>,
    lending_limit: Option<i128>,
    used: i128,
}

/// What one queue lends to the rest of its cohort tree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lending {
    /// The cohort at the top of the tree.
    pub root: String,
    /// Whether jobs wait in another queue that could borrow more from this one.
    pub has_waiting_borrower: bool,
    pub(crate) loans: BTreeMap<String, Loan>,
}

/// What one queue lends of one line of its quota, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Loan {
    pub lent: i64,
    /// Whether the limits let any other queue borrow this quota.
    pub is_offered: bool,
    /// The use of all that the queue's quota is pooled with, and `tree_quota` the quota of the same. What others never
    /// lend is left out.
    pub tree_use: i64,
    pub tree_quota: i64,
}

/// A member in a list that has every parent before its children.
struct Node<'a> {
    name: &'a MemberName,
    member: Option<&'a Member>,
    parent: usize,
}

impl Member {
    pub fn queue(ClusterQueue { spec, status, .. }: &ClusterQueue) -> Self {
        Self {
            parent: spec.cohort_name.clone(),
            cells: cells(&spec.resource_groups, &status.flavors_reservation),
            has_waiting_jobs: status.pending_workloads > 0,
        }
    }

    pub fn cohort(Cohort { spec, .. }: &Cohort) -> Self {
        let cells = cells(&spec.resource_groups, &[]);
        Self { parent: spec.parent_name.clone(), cells, has_waiting_jobs: false }
    }
}

fn cells(groups: &[ResourceGroup], reserved: &[FlavorUsage]) -> BTreeMap<String, Cell> {
    let thousandths = |amount: Quantity| i128::from(amount.ceil_milli().max(0));
    let mut cells = BTreeMap::new();
    for flavor in groups.iter().flat_map(|it| &it.flavors) {
        for resource in &flavor.resources {
            let cell = Cell {
                nominal: thousandths(resource.nominal_quota),
                borrowing_limit: resource.borrowing_limit.map(thousandths),
                lending_limit: resource.lending_limit.map(thousandths),
                used: reservation(reserved, &flavor.name, &resource.name).map_or(0, thousandths),
            };
            cells.insert(with_flavor(&format!("requests.{}", resource.name), &flavor.name), cell);
        }
    }
    cells
}

impl Lending {
    /// Whether another queue may borrow any of its quota.
    pub fn is_offered(&self) -> bool {
        self.loans.values().any(|it| it.is_offered)
    }

    /// Whether the two differ in use alone, and not in any quota or limit that bears on a cut.
    pub fn has_same_terms(&self, other: &Self) -> bool {
        let terms = |it: &Loan| (it.is_offered, it.tree_quota);
        self.loans.values().map(terms).eq(other.loans.values().map(terms))
    }
}

impl Cohorts {
    /// Takes in a queue or a cohort, and returns the cohorts whose trees have changed. `member` is absent if it has
    /// gone.
    pub fn set(&mut self, name: &MemberName, member: Option<Member>) -> Vec<String> {
        if self.members.get(name) == member.as_ref() {
            return Vec::new();
        }
        let mut changed = Vec::new();
        if let Some(parent) = self.members.remove(name).and_then(|it| it.parent) {
            if self.children.get_mut(&parent).is_some_and(|it| it.remove(name) && it.is_empty()) {
                self.children.remove(&parent);
            }
            changed.push(parent);
        }
        if let Some(member) = member {
            if let Some(parent) = &member.parent {
                self.children.entry(parent.clone()).or_default().insert(name.clone());
                changed.push(parent.clone());
            }
            self.members.insert(name.clone(), member);
        }
        if let MemberName::Cohort(own) = name {
            changed.push(own.clone());
        }
        changed
    }

    /// The cohort at the top of this one's tree. In a cycle, the least name stands for the top.
    pub fn root_of<'a>(&'a self, cohort: &'a str) -> &'a str {
        let (mut path, mut last) = (vec![cohort], cohort);
        while let Some(parent) =
            self.members.get(&MemberName::Cohort(last.into())).and_then(|it| it.parent.as_deref())
        {
            if let Some(start) = path.iter().position(|it| *it == parent) {
                return path[start..].iter().copied().fold(parent, Ord::min);
            }
            path.push(parent);
            last = parent;
        }
        last
    }

    /// What each queue under a root lends, with the queue's name.
    pub fn lending_under(&self, root: &str) -> Vec<(String, Lending)> {
        let top = MemberName::Cohort(root.into());
        let mut nodes = vec![Node { name: &top, member: self.members.get(&top), parent: 0 }];
        let mut next = 0;
        while let Some(node) = nodes.get(next) {
            if let MemberName::Cohort(cohort) = node.name {
                let children = self.children.get(cohort).into_iter().flatten();
                nodes.extend(children.filter(|it| **it != top).map(|name| Node {
                    name,
                    member: self.members.get(name),
                    parent: next,
                }));
            }
            next += 1;
        }
        let mut all = vec![Lending { root: root.into(), ..Lending::default() }; nodes.len()];
        let lines = nodes.iter().filter_map(|it| it.member).flat_map(|it| it.cells.keys());
        for line in lines.collect::<BTreeSet<_>>() {
            Pool::new(&nodes, line).describe(line, &mut all);
        }
        let queues = nodes.iter().zip(all).filter_map(|(node, lending)| match node.name {
            MemberName::Queue(name) => Some((name.clone(), lending)),
            MemberName::Cohort(_) => None,
        });
        queues.collect()
    }
}

/// One line of quota throughout one tree, pooled with Kueue's arithmetic. Each list is in the order of the nodes.
#[derive(Clone)]
struct Pool<'a> {
    nodes: &'a [Node<'a>],
    cells: Vec<Option<Cell>>,
    /// What each node could still lend to its parent.
    spare: Vec<i128>,
    /// What each node takes from its parent.
    borrowed: Vec<i128>,
    /// The quota and the use of each node, with what its children share.
    totals: Vec<(i128, i128)>,
}

impl<'a> Pool<'a> {
    fn new(nodes: &'a [Node<'a>], line: &str) -> Self {
        let cells: Vec<_> = nodes.iter().map(|it| it.member?.cells.get(line).copied()).collect();
        let own = |at: usize| cells[at].unwrap_or_default();
        let mut totals: Vec<_> =
            (0..nodes.len()).map(|at| (own(at).nominal, own(at).used)).collect();
        let (mut spare, mut borrowed) = (vec![0; nodes.len()], vec![0; nodes.len()]);
        for at in (1..nodes.len()).rev() {
            let (quota, used) = totals[at];
            let kept = own(at).lending_limit.map_or(0, |it| (quota - it).max(0));
            (spare[at], borrowed[at]) = ((quota - used.max(kept)).max(0), (used - quota).max(0));
            let parent = &mut totals[nodes[at].parent];
            *parent = (parent.0 + quota - kept, parent.1 + (used - kept).max(0));
        }
        Self { nodes, cells, spare, borrowed, totals }
    }

    fn describe(&self, line: &str, all: &mut [Lending]) {
        let narrow = |amount: i128| amount.try_into().unwrap_or(i64::MAX);
        let lent = self.loans();
        let is_offered = self.within_reach(|_| true, |_, limit| limit > 0);
        let is_wanted =
            self.within_reach(|it| it.has_waiting_jobs, |at, limit| self.borrowed[at] < limit);
        for (at, cell) in self.cells.iter().enumerate() {
            let Some(cell) = cell else { continue };
            let is_offered = is_offered[at] && cell.nominal > 0;
            let [tree_quota, tree_use] = self.pooled_with(at, cell, &lent).map(narrow);
            let loan = Loan { lent: narrow(lent[at]), is_offered, tree_use, tree_quota };
            all[at].loans.insert(line.into(), loan);
            all[at].has_waiting_borrower |= is_offered && is_wanted[at];
        }
    }

    /// The quota and the use of a node and of the highest cohort that may lend all that it lends.
    fn pooled_with(&self, at: usize, own: &Cell, lent: &[i128]) -> [i128; 2] {
        let mut top = self.nodes[at].parent;
        while top > 0 && self.cells[top].is_none_or(|it| it.lending_limit.is_none()) {
            top = self.nodes[top].parent;
        }
        let kept = own.lending_limit.map_or(0, |it| (own.nominal - it).max(0));
        let (quota, used) = self.totals[top];
        [quota + kept, used + lent[top] + own.used.min(kept)]
    }

    /// What others use of each node's quota.
    fn loans(&self) -> Vec<i128> {
        let count = self.nodes.len();
        let (mut owed, mut pool, mut lent) = (vec![0; count], vec![0; count], vec![0; count]);
        for (at, node) in self.nodes.iter().enumerate() {
            owed[at] -= self.cells[at].map_or(0, |it| it.nominal);
            owed[node.parent] += self.borrowed[at];
            pool[node.parent] += self.spare[at];
        }
        for (at, Node { parent, .. }) in self.nodes.iter().enumerate() {
            let (rest, spare) = (owed[*parent].clamp(0, pool[*parent]), self.spare[at]);
            if spare == 0 {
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
        asks: impl Fn(&Member) -> bool,
        is_below_limit: impl Fn(usize, i128) -> bool,
    ) -> Vec<bool> {
        let count = self.nodes.len();
        let (mut borrows, mut borrowing_children) = (vec![false; count], vec![0; count]);
        for (at, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let has_demand = match node.name {
                MemberName::Queue(_) => self.cells[at].is_some() && node.member.is_some_and(&asks),
                MemberName::Cohort(_) => borrowing_children[at] > 0,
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
