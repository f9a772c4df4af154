//! The nodes, and what is used of them.
//!
//! Usage is kept by node and by site, and mirrored in the leaves of every layout. A layout is drawn
//! again only after a node has come, gone or been relabelled; everything else changes it in place.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::hosts::Hosts;
use super::layout::{Amounts, Layout, Leaf, LeafId, View};
use super::{Domain, HOSTNAME, Node, Placement, Size};
use crate::{Amount, Flavor, FlavorId, ResourceId};

type Leaves = SmallVec<[LeafId; 2]>;

/// Why a pod is on a node, other than for a workload that is placed there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodAccounting {
    Foreign,
    /// Its workload has let go of the room. Others avoid it if they can, and otherwise wait for it.
    Departing,
    /// It is placed in a pool, which counts it already. This says only which node it took.
    Pooled,
}

#[derive(Clone, Default)]
struct Slot {
    /// Absent where only pods name the node.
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
    pub fn free(&self, resource: ResourceId) -> Amount {
        let taken: Amount = self.taken.iter().flatten().map(|it| it.of(resource)).sum();
        self.node.amount_of(resource) - taken
    }
}

#[derive(Clone, Default)]
pub(crate) struct Floor {
    pub flavors: Vec<Flavor>,
    slots: BTreeMap<Arc<str>, Slot>,
    placed: HashMap<Domain, Amounts>,
    /// By flavor.
    layouts: Vec<Option<Layout>>,
    hosts: Hosts,
    leaves_by_host: HashMap<Arc<str>, Leaves>,
    /// Goes up when a node's labels or taints change, after which old placements may be wrong.
    pub edition: u64,
    is_stale: bool,
    departing_pods: i64,
}

impl Floor {
    pub fn set_flavor(&mut self, id: FlavorId, flavor: Flavor) {
        let old = std::mem::replace(&mut self.flavors[id.0 as usize], flavor);
        self.is_stale |= old.topology.is_some() || self.flavors[id.0 as usize].topology.is_some();
    }

    /// Returns the flavors whose room may have changed.
    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) -> Vec<FlavorId> {
        let old = self.slots.get(name).and_then(|slot| slot.node.clone());
        if old == node {
            return Vec::new();
        }
        let both = old.as_ref().zip(node.as_ref());
        let host_moved = self.hosts.replace(name, old.as_deref(), node.as_deref());
        let is_redrawn = host_moved || both.is_none_or(|(old, new)| old.labels != new.labels);
        self.is_stale |= is_redrawn;
        self.edition += u64::from(is_redrawn || both.is_some_and(|(a, b)| a.taints != b.taints));
        // The hostname may now stand for a node of another flavor.
        let hosts = old.iter().chain(&node).filter_map(|it| it.labels.get(HOSTNAME));
        let heirs = hosts.filter_map(|host| self.node_at(host).map(|(_, node)| node));
        let concerned = old.iter().chain(&node).chain(heirs);
        let has = |flavor: &Flavor| concerned.clone().any(|it| flavor.includes(it));
        let touched =
            self.flavors.iter().zip(0..).filter(|(it, _)| it.topology.is_some() && has(it));
        let touched = touched.map(|(_, index)| FlavorId(index)).collect();
        self.edit_slot(name, |slot| slot.node = node);
        touched
    }

    /// The node that a hostname stands for, and its name.
    pub fn node_at(&self, host: &str) -> Option<(&Arc<str>, &Arc<Node>)> {
        let name = self.hosts.node_at(host)?;
        Some((name, self.slots.get(name)?.node.as_ref()?))
    }

    /// Whether more is placed or claimed on a host than its node has in all.
    pub(super) fn is_oversubscribed(&self, site: &Domain, size: &Size) -> bool {
        let Domain::Host(host) = site else { return false };
        self.node_at(host).zip(self.placed.get(site)).is_some_and(|((_, node), placed)| {
            size.iter().any(|(resource, _)| placed.of(*resource) > node.amount_of(*resource))
        })
    }

    /// Returns the flavors that see the node.
    pub fn charge_node(
        &mut self,
        name: &str,
        tenancy: PodAccounting,
        size: &Size,
        pods: i64,
    ) -> Vec<FlavorId> {
        self.departing_pods += if tenancy == PodAccounting::Departing { pods } else { 0 };
        let mut seen_by = Vec::new();
        self.edit_slot(name, |slot| {
            seen_by.extend(slot.leaves.iter().map(|(flavor, _)| *flavor));
            match tenancy {
                PodAccounting::Foreign => slot.foreign.add(size, pods),
                PodAccounting::Departing => slot.departing.add(size, pods),
                PodAccounting::Pooled => slot.pooled.add(size, pods),
            }
        });
        seen_by
    }

    fn edit_slot(&mut self, name: &str, change: impl FnOnce(&mut Slot)) {
        let (name, mut slot) =
            self.slots.remove_entry(name).unwrap_or_else(|| (name.into(), Slot::default()));
        self.mirror(&slot, -1);
        change(&mut slot);
        self.mirror(&slot, 1);
        let is_empty = [&slot.foreign, &slot.departing, &slot.pooled].iter().all(|it| it.is_zero());
        if slot.node.is_some() || !is_empty {
            self.slots.insert(name, slot);
        }
    }

    /// Adds a node to its leaves, or takes it out.
    fn mirror(&mut self, slot: &Slot, sign: i64) {
        let Some(node) = slot.node.as_ref().filter(|it| it.is_usable && !self.is_stale) else {
            return;
        };
        self.edit_leaves(&slot.leaves, |leaf| {
            leaf.node = node.clone();
            if sign > 0 {
                leaf.usable_nodes.push(node.clone());
            } else if let Some(at) = leaf.usable_nodes.iter().position(|it| Arc::ptr_eq(it, node)) {
                leaf.usable_nodes.swap_remove(at);
            }
            leaf.spare.add(&node.allocatable, sign);
            leaf.spare.add_all(&slot.foreign, -sign);
            leaf.departing.add_all(&slot.departing, sign);
        });
    }

    /// `sign` is 1 to occupy the sites, and -1 to vacate them.
    pub fn charge(&mut self, placement: &Placement, sign: i64) {
        for (site, count) in &placement.domains {
            let pods = sign * i64::from(*count);
            let total = self.placed.entry(site.clone()).or_default();
            total.add(&placement.size, pods);
            if total.is_zero() {
                self.placed.remove(site);
            }
            self.edit_leaves(&self.leaves_under(site), |leaf| {
                leaf.placed.add(&placement.size, pods);
            });
        }
    }

    /// Takes room out of every view, for the length of one question.
    pub(super) fn set_aside(&mut self, size: &Size, sites: &[(Domain, u32)], sign: i64) {
        for (site, count) in sites {
            let pods = sign * i64::from(*count);
            self.edit_leaves(&self.leaves_under(site), |leaf| leaf.spare.add(size, -pods));
        }
    }

    /// Whether exactly these sites have the room.
    pub fn holds(&mut self, placements: &[Placement]) -> bool {
        if placements.is_empty() {
            return true;
        }
        self.refresh();
        placements.iter().for_each(|it| self.charge(it, 1));
        let holds = placements.iter().all(|Placement { size, domains: sites, .. }| {
            let has_room = |leaf: &Leaf| {
                size.iter()
                    .all(|(it, each)| *each <= 0 || leaf.free(*it, View::Soon) >= Amount::ZERO)
            };
            sites.iter().all(|(site, _)| self.leaf_at(site).is_some_and(has_room))
        });
        placements.iter().for_each(|it| self.charge(it, -1));
        holds
    }

    /// Whether pods that are on their way out still take room that has been given to others.
    pub fn is_obstructed(&mut self, site: &Domain, size: &Size) -> bool {
        self.refresh();
        let is_short = |leaf: &Leaf, it| {
            leaf.departing.of(it).is_positive() && leaf.free(it, View::Now) < Amount::ZERO
        };
        self.leaf_at(site).is_some_and(|leaf| size.iter().any(|(it, _)| is_short(leaf, *it)))
    }

    pub fn has_departing_pods(&self) -> bool {
        self.departing_pods > 0
    }

    pub fn flavors_under(&self, placements: &[Placement]) -> Vec<FlavorId> {
        let sites = placements.iter().flat_map(|it| &it.domains);
        sites.flat_map(|(site, _)| self.leaves_under(site)).map(|(flavor, _)| flavor).collect()
    }

    /// In the order of their names.
    pub fn nodes(&self) -> impl Iterator<Item = NodeCapacity<'_>> {
        self.slots.iter().filter_map(|(name, slot)| {
            let node = slot.node.as_deref()?;
            let host = node.labels.get(HOSTNAME).filter(|_| !self.placed.is_empty());
            let placed = host.and_then(|it| self.placed.get(&Domain::Host(it.as_str().into())));
            Some(NodeCapacity {
                name,
                node,
                taken: [Some(&slot.foreign), Some(&slot.departing), Some(&slot.pooled), placed],
            })
        })
    }

    pub(super) fn layout(&mut self, flavor: FlavorId) -> Option<&mut Layout> {
        self.refresh();
        self.layouts.get_mut(flavor.0 as usize)?.as_mut()
    }

    /// The leaf that is this site, in the layout of one flavor.
    pub(super) fn leaf_in(&self, flavor: FlavorId, site: &Domain) -> Option<u32> {
        let leaves = self.leaves_under(site);
        leaves.iter().find(|(it, _)| *it == flavor).map(|(_, leaf)| *leaf)
    }

    fn leaf_at(&self, site: &Domain) -> Option<&Leaf> {
        let is_host = matches!(site, Domain::Host(_));
        self.leaves_under(site).iter().find_map(|(flavor, leaf)| {
            let tree = &self.layouts[flavor.0 as usize].as_ref()?.tree;
            (tree.has_hosts == is_host).then(|| &tree.leaves[*leaf as usize])
        })
    }

    /// The leaves whose room a pod at this site takes. For a pool, its own comes first.
    fn leaves_under(&self, site: &Domain) -> Leaves {
        let leaves = match site {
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
            if let Some(layout) = &mut self.layouts[flavor.0 as usize] {
                change(layout.edit(*leaf));
            }
        }
    }

    pub(super) fn refresh(&mut self) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        let mut slots = std::mem::take(&mut self.slots);
        let is_host = slots.iter().filter_map(|(name, slot)| {
            Some(self.hosts.stands_for_its_hostname(name, slot.node.as_ref()?))
        });
        let is_host: Vec<_> = is_host.collect();
        let mut present: Vec<_> = slots.values_mut().filter(|slot| slot.node.is_some()).collect();
        let nodes: Vec<_> = present.iter().filter_map(|slot| slot.node.clone()).collect();
        present.iter_mut().for_each(|slot| slot.leaves.clear());
        let layouts = self.flavors.iter().zip(0..).map(|(flavor, index)| {
            let assign = |node: usize, leaf| present[node].leaves.push((FlavorId(index), leaf));
            Some(Layout::new(flavor, flavor.topology.as_ref()?, &nodes, &is_host, assign))
        });
        self.layouts = layouts.collect();

        self.leaves_by_host.clear();
        for (slot, node) in present.iter().zip(&nodes) {
            self.mirror(slot, 1);
            self.link_pools(&slot.leaves);
            if let Some(host) = node.labels.get(HOSTNAME) {
                self.leaves_by_host
                    .entry(host.as_str().into())
                    .or_default()
                    .extend(slot.leaves.clone());
            }
        }
        self.slots = slots;
        let placed = std::mem::take(&mut self.placed);
        for (site, amounts) in &placed {
            self.edit_leaves(&self.leaves_under(site), |leaf| leaf.placed.add_all(amounts, 1));
        }
        self.placed = placed;
    }

    /// Nobody knows which node of a pool its pods take, so they count in each pool that shares one.
    fn link_pools(&mut self, of_one_node: &[LeafId]) {
        let is_pool = |(flavor, _): &LeafId| {
            self.layouts[flavor.0 as usize].as_ref().is_some_and(|it| !it.tree.has_hosts)
        };
        let pools: Leaves = of_one_node.iter().copied().filter(is_pool).collect();
        for own in &pools {
            self.edit_leaves(&[*own], |leaf| {
                for pool in [own].into_iter().chain(&pools) {
                    leaf.overlaps.extend((!leaf.overlaps.contains(pool)).then_some(*pool));
                }
            });
        }
    }
}
