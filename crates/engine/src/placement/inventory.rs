//! The nodes, and what is used of them.
//!
//! Usage is kept by node and by domain, and mirrored in the leaves of every layout. A layout is
//! rebuilt only after a node has come, gone or been relabelled; everything else changes it in
//! place.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::free_room::FreeRoom;
use super::hosts::Hosts;
use super::layout::{Amounts, Layout, Leaf, LeafId, View};
use super::{Domain, HOSTNAME, Node, Placement, Size};
use crate::work::count_steps;
use crate::{Amount, Flavor, FlavorId, ResourceId};

type Leaves = SmallVec<[LeafId; 2]>;

/// Why a pod is on a node, other than for a workload that is placed there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodAccounting {
    Foreign,
    /// The pod's workload has given the room back. Others avoid it if they can, and otherwise wait for it.
    Departing,
    /// The pod is placed in a pool, which counts it already. This says only which node it took.
    Pooled,
}

#[derive(Clone, Default)]
struct NodeEntry {
    /// The node. Absent if it is known only because pods are bound to it.
    node: Option<Arc<Node>>,
    foreign: Amounts,
    departing: Amounts,
    pooled: Amounts,
    leaves: Leaves,
}

/// A node, and what is taken of it by anything.
pub struct NodeCapacity<'a> {
    pub name: &'a Arc<str>,
    pub node: &'a Node,
    taken: [Option<&'a Amounts>; 4],
}

impl NodeCapacity<'_> {
    #[inline]
    pub fn free(&self, resource: ResourceId) -> Amount {
        let taken: Amount = self.taken.iter().flatten().map(|it| it.of(resource)).sum();
        self.node.amount_of(resource) - taken
    }
}

#[derive(Clone, Default)]
pub(crate) struct NodeInventory {
    /// The flavors, indexed by id.
    flavors: Vec<Flavor>,
    entries: BTreeMap<Arc<str>, NodeEntry>,
    placed: HashMap<Domain, Amounts>,
    /// The layouts, indexed by flavor.
    layouts: Vec<Option<Layout>>,
    hosts: Hosts,
    leaves_by_host: HashMap<Arc<str>, Leaves>,
    /// A number that goes up when a node's labels or taints change, after which old placements may
    /// be wrong.
    pub generation: u64,
    is_stale: bool,
    /// See [`crate::Policy::packs_unconstrained_tightly`].
    pub packs_unconstrained_tightly: bool,
    departing_pods: i64,
    /// The index of free room. Absent until it is asked for, and again after a flavor has changed, or a node has come or been relabelled.
    free_room: Option<FreeRoom>,
}

impl NodeInventory {
    pub fn flavor(&self, id: FlavorId) -> &Flavor {
        &self.flavors[id.index()]
    }

    pub fn add_flavor(&mut self) {
        self.flavors.push(Flavor::default());
        self.free_room = None;
    }

    pub fn set_flavor(&mut self, id: FlavorId, flavor: Flavor) {
        let old = std::mem::replace(&mut self.flavors[id.0 as usize], flavor);
        self.free_room = None;
        self.is_stale |= old.topology.is_some() || self.flavors[id.0 as usize].topology.is_some();
    }

    /// Sets or removes a node, and returns the flavors whose room may have changed.
    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) -> Vec<FlavorId> {
        let old = self.entries.get(name).and_then(|entry| entry.node.clone());
        if old == node {
            return Vec::new();
        }
        self.free_room.take_if(|it| !it.follow(name, node.as_ref()));
        let both = old.as_ref().zip(node.as_ref());
        let host_moved = self.hosts.replace(name, old.as_deref(), node.as_deref());
        let needs_rebuild = host_moved || both.is_none_or(|(old, new)| old.labels != new.labels);
        self.is_stale |= needs_rebuild;
        self.generation +=
            u64::from(needs_rebuild || both.is_some_and(|(a, b)| a.taints != b.taints));
        // The hostname may now stand for a node of another flavor.
        let hosts = old.iter().chain(&node).filter_map(|it| it.labels.get(HOSTNAME));
        let successors = hosts.filter_map(|host| self.node_at(host).map(|(_, node)| node));
        let concerned = old.iter().chain(&node).chain(successors);
        let has = |flavor: &Flavor| concerned.clone().any(|it| flavor.includes(it));
        let touched =
            self.flavors.iter().zip(0..).filter(|(it, _)| it.topology.is_some() && has(it));
        let touched = touched.map(|(_, index)| FlavorId(index)).collect();
        self.edit_entry(name, |entry| entry.node = node);
        touched
    }

    /// The node that a hostname stands for, and its name.
    pub fn node_at(&self, host: &str) -> Option<(&Arc<str>, &Arc<Node>)> {
        let name = self.hosts.node_at(host)?;
        Some((name, self.entries.get(name)?.node.as_ref()?))
    }

    /// Whether more is placed or reserved on a host than its node has in all.
    pub(super) fn is_oversubscribed(&self, domain: &Domain, size: &Size) -> bool {
        let Domain::Host(host) = domain else { return false };
        self.node_at(host).zip(self.placed.get(domain)).is_some_and(|((_, node), placed)| {
            size.iter().any(|(resource, _)| placed.of(*resource) > node.amount_of(*resource))
        })
    }

    /// Charges pods to a node, and returns the flavors that see it.
    pub fn charge_node(
        &mut self,
        name: &str,
        accounting: PodAccounting,
        size: &Size,
        pods: i64,
    ) -> Vec<FlavorId> {
        self.departing_pods += if accounting == PodAccounting::Departing { pods } else { 0 };
        self.free_room.iter_mut().for_each(|it| it.note_node(name));
        let mut seen_by = Vec::new();
        self.edit_entry(name, |entry| {
            seen_by.extend(entry.leaves.iter().map(|(flavor, _)| *flavor));
            match accounting {
                PodAccounting::Foreign => entry.foreign.add(size, pods),
                PodAccounting::Departing => entry.departing.add(size, pods),
                PodAccounting::Pooled => entry.pooled.add(size, pods),
            }
        });
        seen_by
    }

    fn edit_entry(&mut self, name: &str, change: impl FnOnce(&mut NodeEntry)) {
        let (name, mut entry) =
            self.entries.remove_entry(name).unwrap_or_else(|| (name.into(), NodeEntry::default()));
        self.mirror(&entry, -1);
        change(&mut entry);
        self.mirror(&entry, 1);
        let is_empty =
            [&entry.foreign, &entry.departing, &entry.pooled].iter().all(|it| it.is_zero());
        if entry.node.is_some() || !is_empty {
            self.entries.insert(name, entry);
        }
    }

    /// Adds a node to its leaves, or takes it out.
    fn mirror(&mut self, entry: &NodeEntry, sign: i64) {
        let Some(node) = &entry.node else { return };
        if !node.is_usable || self.is_stale {
            return;
        }
        self.edit_leaves(&entry.leaves, |leaf| {
            leaf.node = node.clone();
            if sign > 0 {
                leaf.usable_nodes.push(node.clone());
            } else if let Some(at) = leaf.usable_nodes.iter().position(|it| Arc::ptr_eq(it, node)) {
                leaf.usable_nodes.swap_remove(at);
            }
            leaf.spare.add(&node.allocatable, sign);
            leaf.spare.add_all(&entry.foreign, -sign);
            leaf.departing.add_all(&entry.departing, sign);
        });
    }

    /// Charges a placement. `sign` is 1 to occupy the domains, and -1 to vacate them.
    pub fn charge(&mut self, placement: &Placement, sign: i64) {
        for (domain, count) in &placement.domains {
            let pods = sign * i64::from(*count);
            if let (Some(free_room), Domain::Host(host)) = (&mut self.free_room, domain) {
                free_room.note_host(host);
            }
            let total = self.placed.entry(domain.clone()).or_default();
            total.add(&placement.size, pods);
            if total.is_zero() {
                self.placed.remove(domain);
            }
            self.edit_leaves(&self.leaves_under(domain), |leaf| {
                leaf.placed.add(&placement.size, pods);
            });
        }
    }

    /// Takes room out of every view, for the length of one question.
    pub(super) fn exclude(&mut self, size: &Size, domains: &[(Domain, u32)], sign: i64) {
        for (domain, count) in domains {
            let pods = sign * i64::from(*count);
            self.edit_leaves(&self.leaves_under(domain), |leaf| leaf.spare.add(size, -pods));
        }
    }

    /// Whether exactly these domains have the room.
    pub fn holds(&mut self, placements: &[Placement]) -> bool {
        if placements.is_empty() {
            return true;
        }
        self.refresh();
        for placement in placements {
            self.charge(placement, 1);
        }
        let holds = placements.iter().all(|Placement { size, domains, .. }| {
            let has_room = |leaf: &Leaf| {
                size.iter()
                    .all(|(it, each)| *each <= 0 || leaf.free(*it, View::Soon) >= Amount::ZERO)
            };
            domains.iter().all(|(domain, _)| self.leaf_at(domain).is_some_and(has_room))
        });
        for placement in placements {
            self.charge(placement, -1);
        }
        holds
    }

    /// Whether pods that are on their way out still take room that has been given to others.
    pub fn is_obstructed(&mut self, domain: &Domain, size: &Size) -> bool {
        self.refresh();
        let is_short = |leaf: &Leaf, it| {
            leaf.departing.of(it).is_positive() && leaf.free(it, View::Now) < Amount::ZERO
        };
        self.leaf_at(domain).is_some_and(|leaf| size.iter().any(|(it, _)| is_short(leaf, *it)))
    }

    pub fn has_departing_pods(&self) -> bool {
        self.departing_pods > 0
    }

    pub fn flavors_under(&mut self, placements: &[Placement]) -> Vec<FlavorId> {
        if !placements.is_empty() {
            self.refresh();
        }
        let domains = placements.iter().flat_map(|it| &it.domains);
        domains
            .flat_map(|(domain, _)| self.leaves_under(domain))
            .map(|(flavor, _)| flavor)
            .collect()
    }

    /// The nodes, in the order of their names.
    pub fn nodes(&self) -> impl Iterator<Item = NodeCapacity<'_>> {
        self.entries.iter().filter_map(|(name, entry)| self.capacity_of(name, entry))
    }

    pub fn node(&self, name: &str) -> Option<NodeCapacity<'_>> {
        let (name, entry) = self.entries.get_key_value(name)?;
        self.capacity_of(name, entry)
    }

    #[inline]
    fn capacity_of<'a>(
        &'a self,
        name: &'a Arc<str>,
        entry: &'a NodeEntry,
    ) -> Option<NodeCapacity<'a>> {
        count_steps(1);
        let node = entry.node.as_deref()?;
        let host = if self.placed.is_empty() { None } else { node.labels.get(HOSTNAME) };
        let placed = host.and_then(|it| self.placed.get(&Domain::Host(it.as_str().into())));
        let taken = [Some(&entry.foreign), Some(&entry.departing), Some(&entry.pooled), placed];
        Some(NodeCapacity { name, node, taken })
    }

    pub fn free_room(&mut self) -> &FreeRoom {
        let mut index = self.free_room.take().unwrap_or_else(|| {
            let nodes =
                self.entries.iter().filter_map(|(name, it)| Some((name, it.node.as_ref()?)));
            FreeRoom::new(nodes, &self.flavors)
        });
        index.catch_up(|name| self.node(name));
        self.free_room.insert(index)
    }

    pub(super) fn layout(&mut self, flavor: FlavorId) -> Option<&mut Layout> {
        self.refresh();
        self.layouts.get_mut(flavor.0 as usize)?.as_mut()
    }

    /// The leaf that is this domain, in the layout of one flavor.
    pub(super) fn leaf_in(&self, flavor: FlavorId, domain: &Domain) -> Option<u32> {
        let leaves = self.leaves_under(domain);
        leaves.iter().find(|(it, _)| *it == flavor).map(|(_, leaf)| *leaf)
    }

    fn leaf_at(&self, domain: &Domain) -> Option<&Leaf> {
        let is_host = matches!(domain, Domain::Host(_));
        self.leaves_under(domain).iter().find_map(|(flavor, leaf)| {
            let tree = &self.layouts[flavor.index()].as_ref()?.tree;
            (tree.has_hosts == is_host).then(|| &tree.leaves[*leaf as usize])
        })
    }

    /// The leaves whose room a pod at this domain takes. For a pool, its own comes first.
    fn leaves_under(&self, domain: &Domain) -> Leaves {
        let leaves = match domain {
            _ if self.is_stale => None,
            Domain::Host(name) => self.leaves_by_host.get(name).map(|it| &it[..]),
            Domain::Pool(pool) => pool.flavors.iter().find_map(|flavor| {
                let tree = &self.layouts.get(flavor.0 as usize)?.as_ref()?.tree;
                Some(&tree.leaves[tree.find(&pool.values)? as usize].overlaps[..])
            }),
        };
        leaves.unwrap_or_default().into()
    }

    fn edit_leaves(&mut self, leaves: &[LeafId], mut change: impl FnMut(&mut Leaf)) {
        for (flavor, leaf) in leaves {
            if let Some(layout) = &mut self.layouts[flavor.index()] {
                change(layout.edit(*leaf));
            }
        }
    }

    pub(super) fn refresh(&mut self) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        let mut entries = std::mem::take(&mut self.entries);
        let is_host = entries.iter().filter_map(|(name, entry)| {
            Some(self.hosts.stands_for_its_hostname(name, entry.node.as_ref()?))
        });
        let is_host: Vec<_> = is_host.collect();
        let mut present: Vec<_> =
            entries.values_mut().filter(|entry| entry.node.is_some()).collect();
        let nodes: Vec<_> = present.iter().filter_map(|entry| entry.node.clone()).collect();
        for entry in &mut present {
            entry.leaves.clear();
        }
        let layouts = self.flavors.iter().zip(0..).map(|(flavor, index)| {
            let assign = |node: usize, leaf| present[node].leaves.push((FlavorId(index), leaf));
            Some(Layout::new(flavor, flavor.topology.as_ref()?, &nodes, &is_host, assign))
        });
        self.layouts = layouts.collect();

        self.leaves_by_host.clear();
        for (entry, node) in present.iter().zip(&nodes) {
            self.mirror(entry, 1);
            self.link_pools(&entry.leaves);
            if let Some(host) = node.labels.get(HOSTNAME) {
                self.leaves_by_host
                    .entry(host.as_str().into())
                    .or_default()
                    .extend(entry.leaves.clone());
            }
        }
        self.entries = entries;
        let placed = std::mem::take(&mut self.placed);
        for (domain, amounts) in &placed {
            self.edit_leaves(&self.leaves_under(domain), |leaf| leaf.placed.add_all(amounts, 1));
        }
        self.placed = placed;
    }

    /// Links the pools that share a node. Nobody knows which node of a pool its pods take, so they
    /// count in each of them.
    fn link_pools(&mut self, of_one_node: &[LeafId]) {
        let is_pool = |(flavor, _): &LeafId| {
            self.layouts[flavor.index()].as_ref().is_some_and(|it| !it.tree.has_hosts)
        };
        let pools: Leaves = of_one_node.iter().copied().filter(is_pool).collect();
        for own in &pools {
            self.edit_leaves(&[*own], |leaf| {
                for pool in [own].into_iter().chain(&pools) {
                    if !leaf.overlaps.contains(pool) {
                        leaf.overlaps.push(*pool);
                    }
                }
            });
        }
    }
}
