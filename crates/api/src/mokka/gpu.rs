//! The part of a profile that describes one GPU.

use std::collections::BTreeMap;

use crate::Quantity;
use crate::schema::markers::set;

wire_types! {
    /// The GPUs of a node, which are all alike.
    struct Gpus {
        /// How many each node has.
        #[schemars(range(min = 1, max = 64))]
        count: i32,
        model: GpuModel,
        memory: GpuMemory,
        pci: GpuPci,
        power: Option<GpuPower> = default,
        thermal: Option<GpuThermal> = default,
        clocks: Option<GpuClocks> = default,
        capabilities: Option<GpuCapabilities> = default,
    }

    /// What the GPU is.
    struct GpuModel {
        vendor: String = default,
        /// The maker's short name, such as GB300.
        product: String = default,
        /// The name that NVML reports.
        product_name: String = default,
        /// Such as Hopper.
        architecture: String = default,
        compute_capability: Option<ComputeCapability> = default,
        cores: Option<GpuCores> = default,
        board: Option<GpuBoard> = default,
        firmware: Option<GpuFirmware> = default,
    }

    /// The CUDA feature level.
    struct ComputeCapability {
        major: i32,
        minor: i32,
    }

    struct GpuCores {
        cuda: i32 = default,
    }

    struct GpuBoard {
        part_number: String = default,
    }

    struct GpuFirmware {
        vbios_version: String = default,
        gsp_version: String = default,
        #[serde(rename = "infoROM")]
        info_rom: Option<InfoRom> = default,
    }

    struct InfoRom {
        image_version: String = default,
        oem_object_version: String = default,
        ecc_object_version: String = default,
        power_object_version: String = default,
    }

    /// The memory of one GPU.
    struct GpuMemory {
        capacity: Quantity,
        /// The part of the capacity that the driver keeps.
        reserved: Option<Quantity> = default,
        bar1_capacity: Option<Quantity> = default,
        bus_width_bits: i32 = default,
    }

    /// How the GPU appears on the PCI bus. Identifiers are hexadecimal.
    struct GpuPci {
        #[serde(rename = "vendorID")]
        vendor_id: String = default,
        #[serde(rename = "deviceID")]
        device_id: String = default,
        #[serde(rename = "subsystemVendorID")]
        subsystem_vendor_id: String = default,
        #[serde(rename = "subsystemDeviceID")]
        subsystem_device_id: String = default,
        max_link: Option<PciLink> = default,
    }

    struct PciLink {
        generation: i32 = default,
        /// In lanes.
        width: i32 = default,
    }

    struct GpuPower {
        /// Whether the power limit can be read and set.
        management_supported: bool = default,
        limits_milli_watts: Option<PowerLimits> = default,
    }

    struct PowerLimits {
        minimum: i64 = default,
        default: i64 = default,
        maximum: i64 = default,
    }

    struct GpuThermal {
        target_celsius: i32 = default,
        max_operating_celsius: i32 = default,
        slowdown_threshold_celsius: i32 = default,
        shutdown_threshold_celsius: i32 = default,
    }

    struct GpuClocks {
        #[serde(rename = "maximumMHz")]
        maximum_mhz: Option<ClockRates> = default,
        /// The graphics clocks that go with each memory clock.
        supported: Vec<SupportedClocks> = default,
    }

    #[derive(Copy)]
    struct ClockRates {
        graphics: i32 = default,
        sm: i32 = default,
        memory: i32 = default,
        video: i32 = default,
    }

    struct SupportedClocks {
        #[serde(rename = "memoryMHz")]
        memory_mhz: i32,
        #[serde(rename = "graphicsMHz")]
        #[schemars(transform = set)]
        graphics_mhz: Vec<i32>,
    }

    struct GpuCapabilities {
        mig: Option<MigCapability> = default,
        /// Further features, by qualified name. Each becomes a Node label.
        attributes: BTreeMap<String, CapabilityAttribute> = default,
    }

    /// Whether, and into how many instances, the GPU can be partitioned.
    struct MigCapability {
        supported: bool = default,
        #[serde(rename = "maxGPUInstances")]
        max_gpu_instances: i32 = default,
    }

    /// A value of one type: give exactly one field.
    struct CapabilityAttribute {
        bool: Option<bool> = default,
        int: Option<i64> = default,
        string: String = default,
        #[schemars(transform = set)]
        strings: Vec<String> = default,
    }
}
