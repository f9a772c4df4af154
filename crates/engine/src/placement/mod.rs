//! Where pods go.
//!
//! The [`NodeInventory`] holds the nodes and what is used of them. Each flavor with a topology sees
//! them through a `Layout`, a tree of domains, in which a `Tally` keeps how many pods of one size
//! each domain has room for. A [`PlacementRequest`] is what a workload needs placed, and `choose`
//! picks its domains.

mod allowed;
mod choose;
mod failure;
mod free_room;
mod hosts;
mod inventory;
mod layout;
mod overflow;
mod replace;
mod request;
mod tally;

use std::sync::Arc;

pub use failure::{Exclusion, PlacementFailure};
pub(crate) use inventory::NodeInventory;
pub use inventory::{NodeCapacity, PodAccounting};
pub(crate) use layout::View;
pub(crate) use overflow::over_allocated_domains;
pub(crate) use request::PlacementRequest;

use crate::{Amount, FlavorId, NodeLabels, ResourceId, Taint};

pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// What one pod takes of a node, or what a node has.
pub type Size = Vec<(ResourceId, i64)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub labels: NodeLabels,
    /// The taints that keep pods off. Other taints are left out.
    pub taints: Vec<Taint>,
    pub allocatable: Size,
    /// The node is ready, and not cordoned.
    pub is_usable: bool,
    /// The node's kubelet reports. Pods that are on a cordoned node run on if it does.
    pub is_ready: bool,
}

impl Node {
    pub fn amount_of(&self, resource: ResourceId) -> Amount {
        self.allocatable
            .iter()
            .find(|(it, _)| *it == resource)
            .map_or(Amount::ZERO, |(_, it)| (*it).into())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    pub name: String,
    /// The node labels that make the levels, from the widest to the narrowest.
    pub levels: Vec<String>,
}

/// How close together the pods of a set have to be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TopologyRequest {
    pub extent: Extent,
    /// The slice layers, widest first. Each cuts the pods into slices of a size that lie within one
    /// domain of a level.
    pub layers: Vec<(String, u32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Extent {
    #[default]
    Anywhere,
    Preferred(String),
    Required(String),
}

impl TopologyRequest {
    pub(crate) fn levels(&self) -> impl Iterator<Item = &String> {
        let whole = match &self.extent {
            Extent::Anywhere => None,
            Extent::Preferred(level) | Extent::Required(level) => Some(level),
        };
        whole.into_iter().chain(self.layers.iter().map(|(level, _)| level))
    }
}

/// A domain of the last level. It names no node or topology, so usage outlasts changes to both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Domain {
    Host(Arc<str>),
    Pool(Arc<NodePool>),
}

/// The nodes of a flavor that have the same value at every level.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodePool {
    /// All the flavors of the pod set, sorted. One of them has the topology.
    pub flavors: Vec<FlavorId>,
    pub values: Vec<String>,
}

impl Domain {
    /// The domain's label values, one for each of its placement's levels.
    pub fn values(&self) -> Vec<String> {
        match self {
            Self::Host(name) => vec![name.to_string()],
            Self::Pool(pool) => pool.values.clone(),
        }
    }
}

/// Where the pods of one set go.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub pod_set: usize,
    /// The labels that identify a domain: the hostname alone, where a topology ends in it.
    pub levels: Vec<String>,
    pub size: Size,
    /// The domains and their numbers of pods, in the order of the pods' ranks.
    pub domains: Vec<(Domain, u32)>,
}

impl Placement {
    /// The hostnames among the domains.
    pub fn hosts(&self) -> impl Iterator<Item = &Arc<str>> {
        self.domains.iter().filter_map(|(domain, _)| match domain {
            Domain::Host(host) => Some(host),
            Domain::Pool(_) => None,
        })
    }
}
