//! The strings that Mokka puts on objects.

pub const GROUP: &str = "mokka.nvidia.com";

pub const INVENTORY_FINALIZER: &str = "mokka.nvidia.com/inventory-cleanup";
pub const RACK_FINALIZER: &str = "mokka.nvidia.com/rack-cleanup";

pub mod labels {
    /// Offers a Node for binding, while it is `true`.
    pub const ELIGIBLE: &str = "mokka.nvidia.com/sgpu-node";
    pub const ASSIGNED: &str = "mokka.nvidia.com/sgpu-assigned";
    pub const CLIQUE: &str = "nvidia.com/gpu.clique";

    pub const INVENTORY: &str = "mokka.nvidia.com/inventory";
    pub const RACK_GROUP: &str = "mokka.nvidia.com/rack-group";
    pub const RACK_INDEX: &str = "mokka.nvidia.com/rack-index";
}

pub mod annotations {
    /// On a Node: the slot that it is bound to.
    pub const ASSIGNMENT: &str = "mokka.nvidia.com/sgpu-assignment";
    pub const INVENTORY_UID: &str = "mokka.nvidia.com/inventory-uid";
}
