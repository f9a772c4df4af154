//! Mokka's kinds at `mokka.nvidia.com/v1alpha1`: simulated GPUs.
//!
//! The comments on these types are also the descriptions in the generated CRDs. A profile's
//! revision is a hash of its JSON, so the order of its fields is part of the wire format.

mod gpu;
mod inventory;
pub mod names;
mod policy;
mod profile;
mod rack;
mod runtime;

pub use crate::validate::fleet::{inventory_faults, profile_faults};
pub use gpu::*;
pub use inventory::*;
pub use policy::*;
pub use profile::*;
pub use rack::*;
pub use runtime::*;
