//! Nodes, the pods on them, and keeping both true to each Workload's topology assignment.
//!
//! A change to any of the three puts the Workload up for review. Reviews run before the next
//! decision or write, so a burst of pods costs one.

mod assignment;
mod lost;
mod nodes;
mod pods;
mod route;

pub(crate) use assignment::{read_placement, topology_request, write_placement};
pub(crate) use lost::lost_domains;
pub(crate) use nodes::Nodes;
pub(crate) use pods::PlacedPods;
