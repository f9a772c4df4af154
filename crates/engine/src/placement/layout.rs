//! One flavor's nodes as a tree of domains, with what is left in each leaf.
//!
//! Depth 0 is a root above the topology's first level. Each depth is sorted by label values from
//! the top down, so an index is also the last word in any ordering of domains.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::tally::{Query, Tally};
use super::{HOSTNAME, Node, Size, Topology};
use crate::{Amount, Flavor, FlavorId, ResourceId};

/// Amounts, indexed by resource.
#[derive(Clone, Debug, Default)]
pub(super) struct Amounts(SmallVec<[Amount; 4]>);

impl Amounts {
    pub fn of(&self, resource: ResourceId) -> Amount {
        self.0.get(resource.0 as usize).copied().unwrap_or(Amount::ZERO)
    }

    pub fn add(&mut self, size: &[(ResourceId, i64)], times: i64) {
        for (resource, each) in size {
            *self.entry(resource.0 as usize) += Amount::from(*each) * times;
        }
    }

    pub fn add_all(&mut self, other: &Self, times: i64) {
        for (index, amount) in other.0.iter().enumerate() {
            *self.entry(index) += *amount * times;
        }
    }

    /// The resources of which there is some.
    pub fn resources(&self) -> impl Iterator<Item = ResourceId> {
        self.0
            .iter()
            .zip(0..)
            .filter(|(amount, _)| **amount > Amount::ZERO)
            .map(|(_, it)| ResourceId(it))
    }

    pub fn is_zero(&self) -> bool {
        self.0.iter().all(|amount| *amount == Amount::ZERO)
    }

    fn entry(&mut self, index: usize) -> &mut Amount {
        if self.0.len() <= index {
            self.0.resize(index + 1, Amount::ZERO);
        }
        &mut self.0[index]
    }
}

/// Which usage counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// All usage counts.
    Now,
    /// Pods that are on their way out do not count.
    Soon,
    /// No workload's pods count.
    Cleared,
}

/// A flavor, and a leaf of its layout.
pub(super) type LeafId = (FlavorId, u32);

#[derive(Clone)]
pub(super) struct Leaf {
    /// The first of its nodes, whose labels place it. A host has no other.
    pub node: Arc<Node>,
    pub name: Arc<str>,
    pub usable_nodes: SmallVec<[Arc<Node>; 1]>,
    /// What the leaf's usable nodes have, less what foreign pods take.
    pub spare: Amounts,
    pub placed: Amounts,
    pub departing: Amounts,
    /// The leaves that a pool overlaps: itself, and every pool of another flavor that shares a node
    /// with it.
    pub overlaps: Vec<LeafId>,
}

impl Leaf {
    pub fn free(&self, resource: ResourceId, view: View) -> Amount {
        let taken = match view {
            View::Now => self.placed.of(resource) + self.departing.of(resource),
            View::Soon => self.placed.of(resource),
            View::Cleared => Amount::ZERO,
        };
        self.spare.of(resource) - taken
    }

    /// How many pods fit, beside one of the size `beside`.
    pub fn room_for(&self, size: &Size, beside: &[(ResourceId, i64)], view: View) -> u64 {
        let room = size.iter().filter(|(_, each)| *each > 0).map(|(resource, each)| {
            let taken = beside.iter().find(|(it, _)| it == resource).map_or(0, |(_, it)| *it);
            let free = self.free(*resource, view) - Amount::from(taken);
            u64::try_from(free.get().max(0)).unwrap_or(u64::MAX) / each.unsigned_abs()
        });
        room.fold(u32::MAX.into(), u64::min)
    }
}

#[derive(Clone)]
pub(super) struct Branch {
    pub parent: u32,
    pub children: Range<u32>,
}

#[derive(Clone)]
pub(super) struct DomainTree {
    pub topology: Arc<Topology>,
    pub has_hosts: bool,
    /// The domains, indexed by depth. The last depth holds the leaves.
    pub domains: Vec<Vec<Branch>>,
    pub leaves: Vec<Leaf>,
}

impl DomainTree {
    pub fn depth(&self) -> usize {
        self.topology.levels.len()
    }

    pub fn ancestor(&self, leaf: u32, depth: usize) -> u32 {
        let above = self.domains[depth + 1..].iter().rev();
        above.fold(leaf, |index, domains| domains[index as usize].parent)
    }

    pub fn values_of<'a>(&'a self, leaf: &'a Leaf) -> impl Iterator<Item = &'a String> {
        self.topology.levels.iter().filter_map(|level| leaf.node.labels.get(level))
    }

    pub fn find(&self, values: &[String]) -> Option<u32> {
        let found = self.leaves.binary_search_by(|leaf| self.values_of(leaf).cmp(values));
        found.ok().map(|index| index as u32)
    }
}

#[derive(Clone)]
pub(super) struct Layout {
    pub tree: DomainTree,
    /// Nodes of the flavor that lack a level's label.
    pub unlabelled: u32,
    /// Leaves that have changed, for each tally to catch up on when it is next asked.
    changes: Vec<u32>,
    /// How many changes came before those in `changes`.
    forgotten: usize,
    /// The tallies, indexed by view.
    tallies: [HashMap<Arc<Query>, Tally>; 3],
}

/// The bound that keeps a layout's tallies to about 30 MiB.
const MAX_TALLIED_LEAVES: usize = 1 << 19;

impl Layout {
    /// Makes a layout with empty leaves. `assign` is told the leaf of each node, by its position in
    /// `nodes`. `is_host` says whether a node is the one that its hostname stands for.
    pub fn new(
        flavor: &Flavor,
        topology: &Arc<Topology>,
        nodes: &[Arc<Node>],
        is_host: &[bool],
        mut assign: impl FnMut(usize, u32),
    ) -> Self {
        let (levels, mut unlabelled) = (&topology.levels, 0);
        let members = nodes.iter().enumerate().filter(|(_, node)| flavor.includes(node));
        let paths = members.filter_map(|(position, node)| {
            let path: Option<Vec<_>> = levels.iter().map(|it| node.labels.get(it)).collect();
            unlabelled += u32::from(path.is_none());
            Some((path?, position))
        });
        let mut paths: Vec<_> = paths.collect();
        paths.sort_unstable();
        let has_hosts = levels.last().is_some_and(|level| level == HOSTNAME);
        paths.retain(|(_, position)| !has_hosts || is_host[*position]);

        let mut domains = vec![Vec::new(); levels.len() + 1];
        domains[0].push(Branch { parent: 0, children: 0..0 });
        let (mut leaves, mut previous) = (Vec::new(), &Vec::new());
        for (path, position) in &paths {
            let shared = path.iter().zip(previous).take_while(|(a, b)| a == b).count();
            for depth in shared + 1..=levels.len() {
                let parent = domains[depth - 1].len() - 1;
                let first_child = domains.get(depth + 1).map_or(0, Vec::len) as u32;
                domains[depth - 1][parent].children.end += 1;
                let children = first_child..first_child;
                domains[depth].push(Branch { parent: parent as u32, children });
            }
            if shared < levels.len() {
                let node = nodes[*position].clone();
                let name = path.last().map_or("", |it| it.as_str()).into();
                let (spare, placed, departing, overlaps) = Default::default();
                leaves.push(Leaf {
                    node,
                    name,
                    usable_nodes: SmallVec::new(),
                    spare,
                    placed,
                    departing,
                    overlaps,
                });
            }
            assign(*position, leaves.len() as u32 - 1);
            previous = path;
        }
        let tree = DomainTree { topology: topology.clone(), has_hosts, domains, leaves };
        Self { tree, unlabelled, changes: Vec::new(), forgotten: 0, tallies: Default::default() }
    }

    pub fn edit(&mut self, leaf: u32) -> &mut Leaf {
        // Past this, counting again is cheaper than catching up.
        if self.changes.len() > 2 * self.tree.leaves.len() {
            self.forgotten += self.changes.drain(..self.tree.leaves.len()).len();
        }
        self.changes.push(leaf);
        &mut self.tree.leaves[leaf as usize]
    }

    /// The tally for a query. It costs the number of leaves that changed since the same was last
    /// asked.
    pub fn tally(&mut self, query: &Arc<Query>, view: View) -> (&DomainTree, &mut Tally) {
        let (tree, tallies) = (&self.tree, &mut self.tallies[view as usize]);
        if tallies.len() * (tree.leaves.len() + 64) > MAX_TALLIED_LEAVES
            && !tallies.contains_key(query)
        {
            tallies.clear();
        }
        let tally = tallies.entry(query.clone()).or_insert_with(|| Tally::empty(tree, query));
        let seen = tally.changes_seen.replace(self.forgotten + self.changes.len());
        let recount = |leaf| tally.recount(tree, query, view, leaf);
        match seen.and_then(|seen| seen.checked_sub(self.forgotten)) {
            Some(seen) => self.changes[seen..].iter().copied().for_each(recount),
            None => (0..tree.leaves.len() as u32).for_each(recount),
        }
        (tree, tally)
    }
}
