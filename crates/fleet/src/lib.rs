//! Simulated GPUs: racks, runtime policies and telemetry, with no I/O and no clock.
//!
//! 1. [`Declared`] collects profiles, inventories and policies.
//! 2. [`Declared::plan`] says which groups of racks there are, and [`Declared::judge`] which
//!    policies hold.
//! 3. [`Declared::machine`] is all that is to be known of one slot's GPUs, as a [`Machine`].
//! 4. [`Machine::read`] is what a GPU's sensors show at a given time.
//!
//! [`FleetReconciler`] writes the racks and the Nodes that follow from this. [`KubeletReconciler`]
//! acts as the kubelet of the virtual ones.

mod assignment;
pub mod built_in;
mod declared;
pub mod identity;
mod kubelet;
pub mod labels;
mod machine;
mod plan;
mod policy;
mod profile;
mod reconciler;
mod runtime;
pub mod state_file;
mod telemetry;

pub use assignment::{Assignment, ProfileInstance};
pub use declared::Declared;
pub use kubelet::KubeletReconciler;
pub use machine::{Gpu, Machine, Machines, Slot};
pub use plan::{Fault, Group, Inventory, Plan};
pub use policy::{Policy, Rulings};
pub use profile::Profile;
pub use reconciler::{FleetReconciler, is_virtual_node};
pub use runtime::Runtime;
pub use telemetry::Reading;
