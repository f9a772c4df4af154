//! NVML's structs, each named after its C type. `tests/e2e/nvml_clients.py` reads them all
//! through NVIDIA's own Python bindings.

use crate::device::Handle;

#[repr(C)]
pub struct Memory {
    pub total: u64,
    pub free: u64,
    pub used: u64,
}

#[repr(C)]
pub struct MemoryV2 {
    pub version: u32,
    pub total: u64,
    pub reserved: u64,
    pub free: u64,
    pub used: u64,
}

#[repr(C)]
pub struct Utilization {
    pub gpu: u32,
    pub memory: u32,
}

#[repr(C)]
pub struct TemperatureV1 {
    pub version: u32,
    pub sensor: u32,
    pub celsius: i32,
}

/// The older and shorter PCI struct. Callers of the two older functions have room for no more than this.
#[repr(C)]
pub struct PciInfoV1 {
    pub short_bus_id: [u8; 16],
    pub address: PciAddress,
}

#[repr(C)]
pub struct PciInfo {
    pub older: PciInfoV1,
    pub bus_id: [u8; 32],
}

#[repr(C)]
pub struct PciInfoExtV1 {
    pub version: u32,
    pub address: PciAddress,
    pub base_class: u32,
    pub subclass: u32,
    pub bus_id: [u8; 32],
}

/// The run of fields that the PCI structs share.
#[repr(C)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u32,
    pub device: u32,
    pub device_and_vendor: u32,
    pub subsystem_and_vendor: u32,
}

#[repr(C)]
pub struct GpuFabricInfo {
    pub cluster_uuid: [u8; 16],
    pub status: u32,
    pub clique_id: u32,
    /// The state. It is one byte in C, with padding, and four in the Python bindings. This suits both.
    pub state: u32,
}

#[repr(C)]
pub struct GpuFabricInfoV2 {
    pub version: u32,
    pub info: GpuFabricInfo,
    pub health_mask: u32,
}

#[repr(C)]
pub struct GpuFabricInfoV3 {
    pub older: GpuFabricInfoV2,
    pub health_summary: u8,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Field {
    pub id: u32,
    /// For a field of one link, which link.
    pub scope: u32,
}

#[repr(C)]
pub struct FieldValue {
    pub field: Field,
    pub timestamp_micros: i64,
    pub latency_micros: i64,
    pub value_type: u32,
    pub code: u32,
    /// The value, which is a union in C.
    pub value: [u8; 8],
}

#[repr(C)]
pub struct EventData {
    pub device: Handle,
    pub event_type: u64,
    pub data: u64,
    pub gpu_instance: u32,
    pub compute_instance: u32,
}

/// A string in an array, cut short if need be.
pub fn inline_text<const LENGTH: usize>(text: &str) -> [u8; LENGTH] {
    let mut array = [0; LENGTH];
    array.iter_mut().take(LENGTH - 1).zip(text.bytes()).for_each(|(place, byte)| *place = byte);
    array
}
