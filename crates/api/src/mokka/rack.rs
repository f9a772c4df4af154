use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};

use crate::schema::markers::{by_index, by_type, shaped};
use crate::shape::Shape;

wire_types! {
    /// One rack of an inventory. Only the controller writes it.
    struct SgpuRack {
        metadata: ObjectMeta = default,
        spec: RackSpec,
        status: RackStatus = default,
    }

    struct RackSpec {
        inventory_ref: InstanceReference,
        profile_ref: ProfileRevision,
        identity: RackIdentity,
        /// Every slot, bound or not.
        #[schemars(length(min = 1, max = 1024), transform = by_index)]
        nodes: Vec<RackNode>,
    }

    /// An object, as distinct from any later one of the same name.
    #[derive(Eq, Hash)]
    struct InstanceReference {
        #[schemars(length(min = 1))]
        name: String,
        #[schemars(length(min = 1))]
        uid: String,
    }

    /// The profile as it was when the rack was rendered.
    #[derive(Eq, Hash)]
    struct ProfileRevision {
        #[schemars(length(min = 1))]
        name: String,
        #[schemars(length(min = 1))]
        uid: String,
        #[schemars(range(min = 1))]
        generation: i64,
        /// A hash of the profile's spec.
        #[schemars(transform = shaped(Shape::Sha256))]
        revision: String,
    }

    #[derive(Eq, Hash)]
    struct RackIdentity {
        #[schemars(transform = shaped(Shape::DnsLabel))]
        rack_group: String,
        #[schemars(range(min = 0))]
        rack_index: i32,
        #[serde(rename = "fabricUUID")]
        #[schemars(extend("format" = "uuid"))]
        fabric_uuid: String,
        /// Always 0.
        #[serde(rename = "cliqueID")]
        #[schemars(range(min = 0, max = 0))]
        clique_id: i32,
    }

    /// A slot: the place of one machine in the rack.
    struct RackNode {
        #[schemars(range(min = 0, max = 1023))]
        index: i32,
        /// The Node that is bound to the slot. This is the only record of the binding.
        node_ref: Option<InstanceReference> = default,
        #[schemars(length(min = 1, max = 64), transform = by_index)]
        gpus: Vec<RackGpu>,
    }

    /// The identity of a GPU, which does not depend on the Node.
    #[derive(Eq, Hash)]
    struct RackGpu {
        #[schemars(range(min = 0, max = 63))]
        index: i32,
        #[schemars(transform = shaped(Shape::GpuUuid))]
        uuid: String,
        #[schemars(length(min = 1))]
        serial: String,
        #[schemars(range(min = 0))]
        minor_number: i32,
        #[schemars(transform = shaped(Shape::PciAddress))]
        pci_address: String,
        #[schemars(transform = shaped(Shape::RootComplex))]
        root_complex: String,
        #[schemars(range(min = 0))]
        numa_node: i32,
        #[schemars(range(min = 0))]
        host_processor_index: i32,
    }

    struct RackStatus {
        #[schemars(range(min = 0))]
        observed_generation: Option<i64> = default,
        /// Slots bound to a Node.
        #[schemars(range(min = 0))]
        assigned_nodes: Option<i32> = default,
        #[schemars(transform = by_type)]
        conditions: Vec<Condition> = default,
    }
}
