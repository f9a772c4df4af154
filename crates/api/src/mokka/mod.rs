//! Mokka's kinds at `mokka.nvidia.com/v1alpha1`: simulated GPUs.
//!
//! The comments on these types are also the descriptions in the generated CRDs. A profile's
//! revision is a hash of its JSON, so the order of its fields is part of the wire format.

/// Declares wire types. A field marked `= default` may be absent, and is left out when it is empty.
macro_rules! wire_types {
    ($($(#[$outer:meta])* struct $name:ident {
        $($(#[$inner:meta])* $field:ident: $type:ty $(= $default:ident)?,)*
    })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $(#[$outer])*
        pub struct $name {$(
            $(#[$inner])*
            $(#[serde($default, skip_serializing_if = "crate::kueue::is_default")])?
            pub $field: $type,
        )*}
    )*};
}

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
