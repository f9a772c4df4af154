use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, ObjectMeta};

use crate::schema::markers::{by_id, by_type};

wire_types! {
    /// Simulated racks, and the Nodes that may stand in for their machines.
    struct SgpuInventory {
        metadata: ObjectMeta = default,
        spec: InventorySpec,
        status: InventoryStatus = default,
    }

    struct InventorySpec {
        /// All inventories together may have 64 groups, 100,000 racks and 100,000 nodes.
        #[schemars(length(min = 1, max = 64), transform = by_id)]
        rack_groups: Vec<RackGroup>,
    }

    /// Racks of one profile.
    struct RackGroup {
        /// A DNS label, unique in the inventory.
        #[schemars(length(min = 1, max = 63))]
        id: String,
        /// How many racks.
        #[schemars(range(min = 1, max = 100_000))]
        count: i32,
        profile_ref: ProfileReference,
        placement: Option<RackPlacement> = default,
    }

    struct ProfileReference {
        /// An SGPURackProfile, or else one of the built-in profiles.
        #[schemars(length(min = 1))]
        name: String,
    }

    struct RackPlacement {
        /// Which of the Nodes labelled `mokka.nvidia.com/sgpu-node: "true"` the group takes.
        #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
        node_selector: Option<LabelSelector> = default,
    }

    struct InventoryStatus {
        /// The ids of the groups, joined by commas.
        rack_groups_summary: String = default,
        capacity: Option<InventoryCapacity> = default,
        usage: Option<InventoryUsage> = default,
        #[schemars(transform = by_id)]
        rack_groups: Vec<RackGroupStatus> = default,
        #[schemars(transform = by_type)]
        conditions: Vec<Condition> = default,
    }

    struct RackGroupStatus {
        id: String,
        profile_name: String,
        capacity: InventoryCapacity,
        usage: InventoryUsage,
    }

    /// What the groups whose profile is resolved amount to.
    #[derive(Copy)]
    struct InventoryCapacity {
        racks: i32,
        nodes: i32,
        gpus: i32,
    }

    #[derive(Copy)]
    struct InventoryUsage {
        /// Eligible Nodes that a selector matches.
        requested_nodes: i32,
        /// Slots bound to a Node that exists.
        allocated_nodes: i32,
        /// Slots that are free.
        available_nodes: i32,
        /// Nodes that match one group and wait for a slot in it.
        pending_nodes: i32,
    }
}
