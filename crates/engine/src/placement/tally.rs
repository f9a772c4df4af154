//! How many pods and slices of one kind each domain has room for.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::Size;
use super::layout::{DomainTree, Leaf, View};
use crate::work::count_steps;
use crate::{Node, NodeFilter};

/// A kind of pod, and how it is sliced.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Query {
    pub size: Size,
    /// The pod's filter, with the flavor's tolerations.
    pub filter: NodeFilter,
    /// The depth and size of each layer, widest first. Pods that are not sliced are slices of one
    /// at the last depth.
    pub layers: Vec<(usize, u64)>,
}

impl Query {
    pub fn slice_depth(&self) -> usize {
        self.layers[0].0
    }

    pub fn slice_size(&self) -> u64 {
        self.layers[0].1
    }

    /// The number of pods that go together to a domain of this depth, below the slices.
    pub fn inner_unit(&self, depth: usize) -> u64 {
        let layer = self.layers.iter().position(|(own, _)| depth <= *own);
        layer.filter(|index| *index > 0).map_or(1, |index| self.layers[index].1)
    }

    /// The number of pods, up to `room`, that the filter allows in a leaf. Nobody knows which nodes
    /// of a pool are taken, so those that it allows count as empty.
    pub fn allowed_in(&self, leaf: &Leaf, room: u64) -> u64 {
        let nodes = || leaf.usable_nodes.iter();
        let is_allowed = |node: &&Arc<Node>| self.filter.exclusion(node).is_none();
        if room == 0 || nodes().all(|it| is_allowed(&it)) {
            return room;
        }
        let pods_on = |node: &Arc<Node>| {
            let each = self.size.iter().filter(|(_, each)| *each > 0);
            each.map(|(it, each)| node.amount_of(*it).get() / i128::from(*each)).min().unwrap_or(0)
        };
        let most: i128 = nodes().filter(is_allowed).map(pods_on).sum();
        room.min(most.try_into().unwrap_or(u64::MAX))
    }

    pub fn slices_in(&self, depth: usize, pods: u64, sum_below: impl FnOnce() -> u64) -> u64 {
        match depth.cmp(&self.slice_depth()) {
            Ordering::Less => sum_below(),
            Ordering::Equal => pods / self.slice_size(),
            Ordering::Greater => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Count {
    pub pods: u64,
    pub slices: u64,
}

/// The domains of one depth that have room for a slice, as their slices, pods and index.
pub(super) type ByRoom = BTreeSet<(u64, u64, u32)>;

#[derive(Clone)]
pub(super) struct Tally {
    /// The counts, indexed by depth and domain.
    pub counts: Vec<Vec<Count>>,
    pub changes_seen: Option<usize>,
    units: Vec<u64>,
    /// The domains in order, indexed by depth. A depth is kept in order only once that has been asked for.
    pub by_room: Vec<Option<ByRoom>>,
}

impl Tally {
    pub fn empty(tree: &DomainTree, query: &Query) -> Self {
        let counts = tree.domains.iter().map(|it| vec![Count::default(); it.len()]).collect();
        let units = (0..=tree.depth()).map(|depth| query.inner_unit(depth)).collect();
        Self { counts, changes_seen: None, units, by_room: vec![None; tree.domains.len()] }
    }

    pub fn recount(&mut self, tree: &DomainTree, query: &Query, view: View, leaf: u32) {
        let (mut depth, mut index) = (tree.depth(), leaf as usize);
        let leaf = &tree.leaves[index];
        let pods = query.allowed_in(leaf, leaf.room_for(&query.size, &[], view));
        let mut new = Count { pods, slices: query.slices_in(depth, pods, || 0) };
        loop {
            let old = std::mem::replace(&mut self.counts[depth][index], new);
            count_steps(1);
            if let Some(by_room) = self.by_room[depth].as_mut().filter(|_| old != new) {
                by_room.remove(&(old.slices, old.pods, index as u32));
                by_room.extend((new.slices > 0).then_some((new.slices, new.pods, index as u32)));
            }
            if depth == 0 || old == new {
                return;
            }
            let whole = |count: Count| match self.units[depth] {
                1 => count.pods,
                unit => count.pods - count.pods % unit,
            };
            let parent = tree.domains[depth][index].parent as usize;
            let above = self.counts[depth - 1][parent];
            let pods = above.pods - whole(old) + whole(new);
            let slices =
                query.slices_in(depth - 1, pods, || above.slices - old.slices + new.slices);
            (depth, index, new) = (depth - 1, parent, Count { pods, slices });
        }
    }

    pub fn any_has(&mut self, depth: usize, slices: u64) -> bool {
        self.sort(depth).last().is_some_and(|(most, ..)| *most >= slices)
    }

    pub fn sort(&mut self, depth: usize) -> &ByRoom {
        self.by_room[depth].get_or_insert_with(|| {
            count_steps(self.counts[depth].len());
            let with_room = self.counts[depth].iter().zip(0..).filter(|(it, _)| it.slices > 0);
            with_room.map(|(it, domain)| (it.slices, it.pods, domain)).collect()
        })
    }

    /// What each domain has room for beside one pod of the leader's. Absent where that does not
    /// fit.
    pub fn beside(
        &self,
        tree: &DomainTree,
        query: &Query,
        view: View,
        leader: &Query,
    ) -> Vec<Vec<Option<Count>>> {
        let leaves = tree.leaves.iter().map(|leaf| {
            let can_lead = leader.allowed_in(leaf, leaf.room_for(&leader.size, &[], view)) > 0;
            let room = can_lead.then(|| leaf.room_for(&query.size, &leader.size, view))?;
            let pods = query.allowed_in(leaf, room);
            Some(Count { pods, slices: query.slices_in(tree.depth(), pods, || 0) })
        });
        let mut led = vec![Vec::new(); tree.depth()];
        led.push(leaves.collect());
        for depth in (0..tree.depth()).rev() {
            let domains = tree.domains[depth].iter().zip(&self.counts[depth]);
            let counts = domains.map(|(domain, plain)| {
                let unit = self.units[depth + 1];
                let losses = domain.children.clone().filter_map(|child| {
                    let (plain, led) =
                        (self.counts[depth + 1][child as usize], led[depth + 1][child as usize]?);
                    Some((plain.slices - led.slices, (plain.pods / unit - led.pods / unit) * unit))
                });
                let (lost_slices, lost_pods) = losses.min()?;
                let pods = plain.pods - lost_pods;
                Some(Count {
                    pods,
                    slices: query.slices_in(depth, pods, || plain.slices - lost_slices),
                })
            });
            led[depth] = counts.collect();
        }
        led
    }
}
