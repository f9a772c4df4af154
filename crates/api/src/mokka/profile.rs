use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Gpus, RuntimeState};
use crate::Quantity;
use crate::schema::markers::{by_index, shaped};
use crate::shape::Shape;

wire_types! {
    /// The hardware of one kind of simulated rack.
    struct SgpuRackProfile {
        metadata: ObjectMeta = default,
        spec: ProfileSpec,
    }

    struct ProfileSpec {
        rack: RackShape,
        node: NodeTemplate,
        software: Option<Software> = default,
        defaults: Option<ProfileDefaults> = default,
    }

    struct RackShape {
        #[schemars(range(min = 1, max = 1024))]
        nodes_per_rack: i32,
    }

    /// What every node of the rack has.
    struct NodeTemplate {
        gpus: Gpus,
        host: Option<Host> = default,
        topology: NodeTopology,
    }

    /// The machine around the GPUs. A virtual Node takes its CPU and memory from this.
    struct Host {
        cpu: Option<HostCpu> = default,
        memory: Option<HostMemory> = default,
    }

    struct HostCpu {
        vendor: String = default,
        product: String = default,
        architecture: String = default,
        cores: i32 = default,
    }

    struct HostMemory {
        capacity: Quantity,
        #[serde(rename = "coherentWithGPU")]
        coherent_with_gpu: bool = default,
    }

    /// How the GPUs are connected.
    struct NodeTopology {
        /// One for each GPU, indexed from 0.
        #[schemars(length(min = 1, max = 64), transform = by_index)]
        gpu_slots: Vec<GpuSlot>,
        gpu_fabric: Option<GpuFabric> = default,
        network: Option<Network> = default,
    }

    struct GpuSlot {
        #[schemars(range(min = 0, max = 63))]
        index: i32,
        #[schemars(transform = shaped(Shape::PciAddress))]
        pci_address: String,
        #[schemars(transform = shaped(Shape::RootComplex))]
        root_complex: String,
        numa_node: i32 = default,
        host_processor_index: i32 = default,
    }

    /// The links between GPUs.
    struct GpuFabric {
        /// Such as NVLink.
        r#type: String = default,
        generation: i32 = default,
        #[serde(rename = "linksPerGPU")]
        links_per_gpu: i32 = default,
        #[serde(rename = "bandwidthPerLinkMBps")]
        bandwidth_per_link_mbps: i64 = default,
        /// Whether the CPU has a coherent link to the GPUs.
        c2c_supported: bool = default,
        domain: Option<FabricDomain> = default,
        switches: Option<FabricSwitches> = default,
    }

    /// Which GPUs reach each other over the fabric.
    struct FabricDomain {
        scope: Option<FabricScope> = default,
        gpu_count: i32 = default,
    }

    struct FabricSwitches {
        visible_per_node: i32 = default,
    }

    /// The network adapters. Give all five fields.
    struct Network {
        r#type: String = default,
        adapter_model: String = default,
        firmware_version: String = default,
        link_speed_gbps: i32 = default,
        #[serde(rename = "adaptersPerGPU")]
        adapters_per_gpu: i32 = default,
    }

    /// The versions that the simulated driver reports.
    struct Software {
        driver_version: String = default,
        nvml_version: String = default,
        cuda_version: String = default,
    }

    struct ProfileDefaults {
        /// The state of a GPU, where no policy says otherwise.
        runtime: Option<RuntimeState> = default,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FabricScope {
    Node,
    Rack,
    Cluster,
}
