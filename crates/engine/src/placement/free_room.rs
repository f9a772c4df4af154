//! What each usable node has free, indexed for whoever stands in for kube-scheduler.
//!
//! Nodes are grouped by the flavors that include them. Each group is a binary tree in which a branch has the most that
//! any node under it has of each resource, so the roomiest node for a pod of any size is found without a scan.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{HOSTNAME, Node, NodeCapacity, Size};
use crate::work::count_steps;
use crate::{Amount, Flavor, FlavorId, FlavorResource, ResourceId};

#[derive(Clone)]
struct IndexedNode {
    name: Arc<str>,
    node: Arc<Node>,
    group: usize,
    /// The node's place in its group's tree.
    leaf: usize,
    has_changed: bool,
}

#[derive(Clone)]
struct Group {
    flavors: Vec<FlavorId>,
    /// The positions of its nodes among all, in the order of their names.
    members: Vec<usize>,
    /// The tree, with a row of amounts for each branch. The root is branch 1, and the children of `n` are `2n` and `2n + 1`.
    most: Vec<i64>,
    /// What all the nodes have free, by resource. A row is as long as this.
    totals: Vec<Amount>,
}

#[derive(Clone, Default)]
pub(crate) struct FreeRoom {
    /// The nodes, in the order of their names.
    nodes: Vec<IndexedNode>,
    groups: Vec<Group>,
    by_name: HashMap<Arc<str>, usize>,
    by_host: HashMap<Arc<str>, SmallVec<[usize; 1]>>,
    changed: Vec<usize>,
}

impl FreeRoom {
    /// Makes an index in which every node has yet to be [read](Self::catch_up).
    pub fn new<'a>(
        nodes: impl Iterator<Item = (&'a Arc<str>, &'a Arc<Node>)>,
        flavors: &[Flavor],
    ) -> Self {
        let (mut new, mut members) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for (at, (name, node)) in nodes.enumerate() {
            let including = flavors.iter().zip(0..).filter(|(it, _)| it.includes(node));
            let including: Vec<_> = including.map(|(_, index)| FlavorId(index)).collect();
            members.entry(including).or_default().push(at);
            let (name, node) = (name.clone(), node.clone());
            new.by_name.insert(name.clone(), at);
            if let Some(host) = node.labels.get(HOSTNAME) {
                new.by_host.entry(host.as_str().into()).or_default().push(at);
            }
            new.nodes.push(IndexedNode { name, node, group: 0, leaf: 0, has_changed: true });
            new.changed.push(at);
        }
        for (flavors, members) in members {
            let resources = members.iter().flat_map(|at| &new.nodes[*at].node.allocatable);
            let width = resources.map(|(it, _)| it.index() + 1).max().unwrap_or(0);
            let first_leaf = members.len().next_power_of_two();
            for (leaf, at) in (first_leaf..).zip(&members) {
                (new.nodes[*at].group, new.nodes[*at].leaf) = (new.groups.len(), leaf);
            }
            let (most, totals) = (vec![0; 2 * first_leaf * width], vec![Amount::ZERO; width]);
            new.groups.push(Group { flavors, members, most, totals });
        }
        new
    }

    /// Follows a change of a node, or its removal. Returns false if it has no place in the index, which is then of no use.
    pub fn follow(&mut self, name: &str, new: Option<&Arc<Node>>) -> bool {
        let Some(indexed) = self.by_name.get(name).map(|at| &mut self.nodes[*at]) else {
            return false;
        };
        if let Some(new) = new {
            let width = self.groups[indexed.group].totals.len();
            if new.labels != indexed.node.labels
                || new.allocatable.iter().any(|(it, _)| it.index() >= width)
            {
                return false;
            }
            indexed.node = new.clone();
        }
        self.note_node(name);
        true
    }

    pub fn note_node(&mut self, name: &str) {
        if let Some(&at) = self.by_name.get(name)
            && !std::mem::replace(&mut self.nodes[at].has_changed, true)
        {
            self.changed.push(at);
        }
    }

    pub fn note_host(&mut self, host: &str) {
        for &at in self.by_host.get(host).into_iter().flatten() {
            if !std::mem::replace(&mut self.nodes[at].has_changed, true) {
                self.changed.push(at);
            }
        }
    }

    /// Reads the nodes again that have been noted since the last call.
    pub fn catch_up<'a>(&mut self, capacity_of: impl Fn(&str) -> Option<NodeCapacity<'a>>) {
        for at in self.changed.drain(..) {
            let IndexedNode { name, group, leaf, has_changed, .. } = &mut self.nodes[at];
            *has_changed = false;
            let capacity = capacity_of(name).filter(|it| it.node.is_usable);
            let group = &mut self.groups[*group];
            for resource in (0..group.totals.len() as u32).map(ResourceId) {
                let free = capacity
                    .as_ref()
                    .map_or(0, |it| it.free(resource).get())
                    .clamp(0, i64::MAX.into());
                group.set(*leaf, resource.index(), free as i64);
            }
        }
    }

    /// See [`crate::Engine::roomiest_nodes`].
    pub fn roomiest(
        &self,
        flavors: &[FlavorId],
        size: &Size,
        suits: impl Fn(&Node) -> bool,
    ) -> impl Iterator<Item = (&Arc<str>, i64)> {
        // No node under a branch has room for more pods, or an earlier name, than its rank says.
        let rank = |index: usize, branch: usize| {
            let group = &self.groups[index];
            let pods = group.room_for(branch, size);
            (pods > 0).then(|| (pods, Reverse(group.first_under(branch)), index, branch))
        };
        let included = (0..self.groups.len())
            .filter(|index| flavors.iter().all(|it| self.groups[*index].flavors.contains(it)));
        let mut open: BinaryHeap<_> = included.filter_map(|index| rank(index, 1)).collect();
        std::iter::from_fn(move || {
            loop {
                count_steps(1);
                let (pods, Reverse(first), index, branch) = open.pop()?;
                let IndexedNode { name, node, leaf, .. } = &self.nodes[first];
                if branch != *leaf {
                    open.extend(
                        [2 * branch, 2 * branch + 1].into_iter().filter_map(|it| rank(index, it)),
                    );
                } else if suits(node) {
                    return Some((name, pods));
                }
            }
        })
    }

    /// See [`crate::Engine::free_on_nodes`].
    pub fn total(&self, wanted: &[FlavorResource]) -> Amount {
        let of_group = |group: &Group| {
            let included = wanted.iter().filter(|it| group.flavors.contains(&it.flavor));
            let mut resources: SmallVec<[_; 2]> = included.map(|it| it.resource.index()).collect();
            resources.retain(|it| group.totals.get(*it).is_some_and(|it| it.is_positive()));
            resources.sort_unstable();
            resources.dedup();
            if let [] | [_] = resources[..] {
                return resources.iter().map(|it| group.totals[*it]).sum();
            }
            count_steps(group.members.len());
            let rows = group.members.iter().map(|at| group.row(self.nodes[*at].leaf));
            rows.filter_map(|row| resources.iter().map(|it| row[*it]).max()).map(Amount::from).sum()
        };
        self.groups.iter().map(of_group).sum()
    }
}

impl Group {
    fn row(&self, branch: usize) -> &[i64] {
        &self.most[branch * self.totals.len()..][..self.totals.len()]
    }

    fn set(&mut self, leaf: usize, resource: usize, mut amount: i64) {
        let width = self.totals.len();
        self.totals[resource] += Amount::from(amount - self.most[leaf * width + resource]);
        let mut branch = leaf;
        while branch > 0
            && std::mem::replace(&mut self.most[branch * width + resource], amount) != amount
        {
            count_steps(1);
            amount = amount.max(self.most[(branch ^ 1) * width + resource]);
            branch /= 2;
        }
    }

    fn room_for(&self, branch: usize, size: &Size) -> i64 {
        let free = |it: &ResourceId| self.row(branch).get(it.index()).copied().unwrap_or(0);
        size.iter().filter_map(|(it, each)| free(it).checked_div(*each)).min().unwrap_or(0)
    }

    /// The position of the first node under a branch that has any.
    fn first_under(&self, branch: usize) -> usize {
        let first_leaf = self.members.len().next_power_of_two();
        self.members[(branch << (first_leaf.ilog2() - branch.ilog2())) - first_leaf]
    }
}
