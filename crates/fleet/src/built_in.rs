//! Profiles that need no object. An SGPURackProfile of the same name takes the place of one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::mokka::SgpuRackProfile;
use serde_json::{Value, json};

struct Hardware {
    name: &'static str,
    /// The short name, the name in NVML, and the architecture.
    model: [&'static str; 3],
    compute_capability: [i32; 2],
    cuda_cores: i32,
    /// The capacity, the reserved memory and the BAR1 memory.
    memory_mib: [i32; 3],
    bus_width_bits: i32,
    /// The PCI device and subsystem IDs.
    pci_ids: [&'static str; 2],
    pci_generation: i32,
    /// The PCI bus of each GPU.
    buses: &'static [u8],
    numa_nodes: usize,
    /// The idle draw, the lowest power limit and the default limit.
    watts: [i64; 3],
    /// The idle, highest operating, slowdown and shutdown temperatures.
    celsius: [i32; 4],
    /// The highest graphics, memory and video clocks.
    max_mhz: [i32; 3],
    /// The driver and CUDA versions.
    versions: [&'static str; 2],
    mig_instances: i32,
    nodes_per_rack: usize,
    nvlink: Option<NvLink>,
}

struct NvLink {
    generation: i32,
    links: i32,
    megabytes_per_second: i32,
    switches: i32,
    spans_rack: bool,
}

const NVLINK_5: NvLink =
    NvLink { generation: 5, links: 18, megabytes_per_second: 53125, switches: 4, spans_rack: true };

const H100: Hardware = Hardware {
    name: "builtin-h100",
    model: ["H100", "NVIDIA H100 80GB HBM3", "Hopper"],
    compute_capability: [9, 0],
    cuda_cores: 16896,
    memory_mib: [81559, 480, 131_072],
    bus_width_bits: 5120,
    pci_ids: ["2330", "16c1"],
    pci_generation: 5,
    buses: &[0x1a, 0x1b, 0x4a, 0x4b, 0x8a, 0x8b, 0xca, 0xcb],
    numa_nodes: 2,
    watts: [95, 200, 700],
    celsius: [34, 83, 87, 92],
    max_mhz: [1980, 2619, 1545],
    versions: ["580.105.08", "13.0"],
    mig_instances: 7,
    nodes_per_rack: 4,
    nvlink: Some(NvLink {
        generation: 4,
        megabytes_per_second: 26562,
        spans_rack: false,
        ..NVLINK_5
    }),
};

const A100: Hardware = Hardware {
    name: "builtin-a100",
    model: ["A100", "NVIDIA A100-SXM4-40GB", "Ampere"],
    compute_capability: [8, 0],
    cuda_cores: 6912,
    memory_mib: [40960, 518, 65536],
    pci_ids: ["20b0", "134f"],
    pci_generation: 4,
    buses: &[0x07, 0x0f, 0x47, 0x4e, 0x87, 0x90, 0xb7, 0xbd],
    watts: [72, 100, 400],
    celsius: [33, 83, 87, 92],
    max_mhz: [1410, 1215, 1290],
    versions: ["570.148.08", "12.8"],
    nvlink: Some(NvLink {
        generation: 3,
        links: 12,
        megabytes_per_second: 25781,
        switches: 6,
        spans_rack: false,
    }),
    ..H100
};

const B200: Hardware = Hardware {
    name: "builtin-b200",
    model: ["B200", "NVIDIA B200", "Blackwell"],
    compute_capability: [10, 0],
    cuda_cores: 18432,
    memory_mib: [183_359, 728, 262_144],
    bus_width_bits: 8192,
    pci_ids: ["2901", "1999"],
    watts: [130, 200, 1000],
    celsius: [35, 85, 90, 95],
    max_mhz: [1965, 3996, 1965],
    nvlink: Some(NvLink { switches: 0, spans_rack: false, ..NVLINK_5 }),
    ..H100
};

const GB200: Hardware = Hardware {
    name: "builtin-gb200-nvl72",
    model: ["GB200", "NVIDIA GB200", "Blackwell"],
    memory_mib: [189_471, 742, 262_144],
    pci_ids: ["2941", "2046"],
    pci_generation: 6,
    buses: &[0x0a, 0x0b, 0x4a, 0x4b],
    watts: [145, 200, 1200],
    celsius: [36, 85, 90, 95],
    max_mhz: [2062, 3996, 1890],
    versions: ["580.173.02", "13.0"],
    nodes_per_rack: 18,
    nvlink: Some(NVLINK_5),
    ..B200
};

const GB300: Hardware = Hardware {
    name: "builtin-gb300-nvl72",
    model: ["GB300", "NVIDIA GB300", "Blackwell"],
    compute_capability: [10, 3],
    cuda_cores: 21632,
    memory_mib: [284_208, 947, 524_288],
    pci_ids: ["31c2", "21f1"],
    watts: [175, 200, 1400],
    celsius: [38, 85, 90, 95],
    max_mhz: [2070, 3996, 1912],
    ..GB200
};

const L40S: Hardware = Hardware {
    name: "builtin-l40s",
    model: ["L40S", "NVIDIA L40S", "Ada Lovelace"],
    compute_capability: [8, 9],
    cuda_cores: 18176,
    memory_mib: [46068, 609, 65536],
    bus_width_bits: 384,
    pci_ids: ["26b9", "1851"],
    pci_generation: 4,
    buses: &[0x17, 0x18, 0x31, 0x32, 0xb1, 0xb2, 0xca, 0xcb],
    numa_nodes: 2,
    watts: [45, 100, 350],
    celsius: [32, 89, 93, 96],
    max_mhz: [2520, 9001, 1965],
    versions: ["595.91.07", "13.2"],
    mig_instances: 0,
    nodes_per_rack: 4,
    nvlink: None,
};

const T4: Hardware = Hardware {
    name: "builtin-t4",
    model: ["T4", "Tesla T4", "Turing"],
    compute_capability: [7, 5],
    cuda_cores: 2560,
    memory_mib: [15360, 448, 256],
    bus_width_bits: 256,
    pci_ids: ["1eb8", "12a2"],
    pci_generation: 3,
    buses: &[0x3b, 0x86, 0xaf, 0xd8],
    numa_nodes: 1,
    watts: [12, 60, 70],
    celsius: [30, 89, 93, 96],
    max_mhz: [1590, 5001, 1470],
    ..L40S
};

const ALL: [Hardware; 7] = [A100, H100, B200, GB200, GB300, L40S, T4];

pub fn names() -> [&'static str; 7] {
    ALL.map(|hardware| hardware.name)
}

/// The built-in profile with this name, which also serves as its UID.
pub fn profile(name: &str) -> Option<SgpuRackProfile> {
    let hardware = ALL.iter().find(|hardware| hardware.name == name)?;
    let metadata =
        ObjectMeta { name: Some(name.into()), uid: Some(name.into()), ..ObjectMeta::default() };
    Some(SgpuRackProfile { metadata, spec: serde_json::from_value(hardware.spec()).ok()? })
}

impl Hardware {
    fn spec(&self) -> Value {
        let [driver, cuda] = self.versions;
        let cuda_major = cuda.split('.').next().unwrap_or(cuda);
        let idle = self.celsius[0];
        json!({
            "rack": {"nodesPerRack": self.nodes_per_rack},
            "node": {"gpus": self.gpus(), "topology": self.topology()},
            "software": {
                "driverVersion": driver,
                "nvmlVersion": format!("{cuda_major}.{driver}"),
                "cudaVersion": cuda,
            },
            "defaults": {"runtime": {"telemetry": {
                "power": {"mode": "Pattern", "drawMilliWatts": self.watts[0] * 1000},
                "temperature": {"gpuCelsius": idle, "memoryCelsius": idle},
            }}},
        })
    }

    fn gpus(&self) -> Value {
        let [product, product_name, architecture] = self.model;
        let [major, minor] = self.compute_capability;
        let [capacity, reserved, bar1] = self.memory_mib.map(|mib| format!("{mib}Mi"));
        let [_, lowest, limit] = self.watts.map(|watts| watts * 1000);
        let [_, operating, slowdown, shutdown] = self.celsius;
        let [graphics, memory, video] = self.max_mhz;
        json!({
            "count": self.buses.len(),
            "model": {
                "vendor": "NVIDIA", "product": product, "productName": product_name,
                "architecture": architecture,
                "computeCapability": {"major": major, "minor": minor},
                "cores": {"cuda": self.cuda_cores},
            },
            "memory": {
                "capacity": capacity, "reserved": reserved, "bar1Capacity": bar1,
                "busWidthBits": self.bus_width_bits,
            },
            "pci": {
                "vendorID": "10de", "deviceID": self.pci_ids[0],
                "subsystemVendorID": "10de", "subsystemDeviceID": self.pci_ids[1],
                "maxLink": {"generation": self.pci_generation, "width": 16},
            },
            "power": {
                "managementSupported": true,
                "limitsMilliWatts": {"minimum": lowest, "default": limit, "maximum": limit},
            },
            "thermal": {
                "maxOperatingCelsius": operating,
                "slowdownThresholdCelsius": slowdown,
                "shutdownThresholdCelsius": shutdown,
            },
            "clocks": {
                "maximumMHz": {"graphics": graphics, "sm": graphics, "memory": memory, "video": video},
                "supported": [{"memoryMHz": memory, "graphicsMHz": [graphics]}],
            },
            "capabilities": {
                "mig": {"supported": self.mig_instances > 0, "maxGPUInstances": self.mig_instances},
            },
        })
    }

    fn topology(&self) -> Value {
        let per_numa_node = self.buses.len() / self.numa_nodes;
        let slots = self.buses.iter().enumerate().map(|(index, bus)| {
            let numa_node = index / per_numa_node;
            let root_bus = self.buses[numa_node * per_numa_node] & 0xc0;
            json!({
                "index": index,
                "pciAddress": format!("0000:{bus:02x}:00.0"),
                "rootComplex": format!("pci0000:{root_bus:02x}"),
                "numaNode": numa_node,
                "hostProcessorIndex": numa_node,
            })
        });
        let fabric = self.nvlink.as_ref().map(|link| {
            let (scope, nodes) =
                if link.spans_rack { ("Rack", self.nodes_per_rack) } else { ("Node", 1) };
            json!({
                "type": "NVLink", "generation": link.generation, "linksPerGPU": link.links,
                "bandwidthPerLinkMBps": link.megabytes_per_second,
                "c2cSupported": link.spans_rack,
                "domain": {"scope": scope, "gpuCount": nodes * self.buses.len()},
                "switches": {"visiblePerNode": link.switches},
            })
        });
        json!({"gpuSlots": slots.collect::<Vec<_>>(), "gpuFabric": fabric})
    }
}
