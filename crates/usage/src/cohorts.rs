//! What each ClusterQueue lends to its cohort, worked out from specs and statuses.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::Quantity;
use quotum_api::kueue::{ClusterQueue, Cohort, FlavorUsage, ResourceGroup};

use crate::pool::Cell;
use crate::quota::{reservation, with_flavor};
use crate::tree_loans::{LoanChanges, TreeLoans};

/// The queues that are in a cohort, and the cohorts above them.
#[derive(Clone, Default)]
pub struct Cohorts {
    members: BTreeMap<MemberName, Member>,
    /// The members of each cohort, by its name. The cohort need not exist as an object.
    children: BTreeMap<String, BTreeSet<MemberName>>,
    /// The loans of the trees in which only use has changed since they were worked out, by root.
    trees: BTreeMap<String, TreeLoans>,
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
    pub(crate) cells: BTreeMap<String, Cell>,
    pub(crate) has_waiting_jobs: bool,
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
    /// The part of `tree_use` that is the queue's own use of what it never lends.
    pub kept_use: i64,
    /// The update of the tree's loans that `tree_use` is from.
    pub update: u64,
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

    /// Whether the two differ only in use and in whether jobs wait.
    fn has_same_terms(&self, other: &Self) -> bool {
        let terms = |(name, cell)| (name, Cell { used: 0, ..Cell::clone(cell) });
        self.parent == other.parent
            && self.cells.iter().map(terms).eq(other.cells.iter().map(terms))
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
    /// The roots of the trees whose loans [`Self::set`] would drop, to be worked out afresh.
    pub fn outdated_by(&self, name: &MemberName, member: Option<&Member>) -> Vec<String> {
        let old = self.members.get(name);
        if old.zip(member).is_some_and(|(old, new)| old.has_same_terms(new)) || old == member {
            return Vec::new();
        }
        let own = if let MemberName::Cohort(own) = name { Some(own) } else { None };
        let cohorts = old.into_iter().chain(member).filter_map(|it| it.parent.as_ref()).chain(own);
        cohorts.map(|it| self.root_of(it).into()).collect()
    }

    pub(crate) fn tree(&self, root: &str) -> Option<&TreeLoans> {
        self.trees.get(root)
    }

    /// Takes in a queue or a cohort, and returns the cohorts whose trees have changed. `member` is absent if it has
    /// gone.
    pub fn set(&mut self, name: &MemberName, member: Option<Member>) -> Vec<String> {
        if self.members.get(name) == member.as_ref() {
            return Vec::new();
        }
        for root in self.outdated_by(name, member.as_ref()) {
            self.trees.remove(&root);
        }
        if let (MemberName::Queue(queue), Some(member)) = (name, &member)
            && let Some(root) = member.parent.as_ref().map(|it| self.root_of(it).to_owned())
            && let Some(tree) = self.trees.get_mut(&root)
        {
            tree.set_use(queue, member);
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

    /// Whether a queue is beneath a cohort, however far down.
    pub fn is_beneath(&self, queue: &str, cohort: &str) -> bool {
        let parent = |name: MemberName| self.members.get(&name)?.parent.as_deref();
        let above = std::iter::successors(parent(MemberName::Queue(queue.into())), |it| {
            parent(MemberName::Cohort((*it).into()))
        });
        above.take(self.members.len()).any(|it| it == cohort)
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

    /// Works out the loans under a root again. The time is in milliseconds.
    pub(crate) fn update(&mut self, root: &str, now: i64) -> LoanChanges {
        let mut tree = self.trees.remove(root).unwrap_or_else(|| self.new_tree(root));
        let changes = tree.update(now);
        if tree.queues().next().is_some() {
            self.trees.insert(root.into(), tree);
        }
        changes
    }

    fn new_tree(&self, root: &str) -> TreeLoans {
        let top = MemberName::Cohort(root.into());
        let (mut nodes, mut next) = (vec![(0, &top)], 0);
        while let Some((_, name)) = nodes.get(next) {
            if let MemberName::Cohort(cohort) = name {
                let children = self.children.get(cohort).into_iter().flatten();
                nodes.extend(children.filter(|it| **it != top).map(|name| (next, name)));
            }
            next += 1;
        }
        let members = nodes.into_iter().map(|(parent, name)| {
            let queue = if let MemberName::Queue(queue) = name { Some(queue) } else { None };
            (parent, queue, self.members.get(name))
        });
        TreeLoans::new(root, &members.collect::<Vec<_>>())
    }
}
