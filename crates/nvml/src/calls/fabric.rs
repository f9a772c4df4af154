//! NVLink and the fabric. Every link is up, and leads to a switch.

use quotum_api::mokka::GpuFabric;

use super::pci;
use crate::boundary::{Out, Versioned};
use crate::device::{Device, Handle};
use crate::error::{Error, Result, unsigned};
use crate::layouts::{GpuFabricInfo, GpuFabricInfoV2, GpuFabricInfoV3, PciInfo, PciInfoV1};

const REMOTE_IS_SWITCH: u32 = 2;
/// The PCI domain of the switches. No profile says where they are, so they get one to themselves.
const SWITCH_DOMAIN: u32 = 0xfffe;
const SWITCH_DEVICE_AND_VENDOR: u32 = 0x22a3_10de;
const UNSEEN_ADDRESS: [u32; 4] = [u32::MAX, 0xff, 0xff, 0];

const STATE_COMPLETED: u32 = 3;
const HEALTHY: u8 = 1;
const PEER_OK: u32 = 0;
const PEER_NOT_SUPPORTED: u32 = 5;

export! {
    fn nvmlDeviceGetNvLinkState(gpu: Handle, link: u32, is_active: Out<u32>) {
        with_link(&gpu.open()?, link).and_then(|_| is_active.put(1))
    }
    fn nvmlDeviceGetNvLinkVersion(gpu: Handle, link: u32, number: Out<u32>) {
        number.put(version(with_link(&gpu.open()?, link)?))
    }
    fn nvmlDeviceGetNvLinkCapability(gpu: Handle, link: u32, capability: u32, has: Out<u32>) {
        let reaches_host = with_link(&gpu.open()?, link)?.c2c_supported;
        has.put(u32::from(match capability {
            // Access and atomics between peers, and that there is such a link.
            0 | 2 | 5 => true,
            // The same with the host's memory.
            1 | 3 => reaches_host,
            // SLI.
            4 => false,
            _ => return Err(Error::InvalidArgument),
        }))
    }
    fn nvmlDeviceGetNvLinkErrorCounter(gpu: Handle, link: u32, _: u32, count: Out<u64>) {
        with_link(&gpu.open()?, link).and_then(|_| count.put(0))
    }
    fn nvmlDeviceGetNvLinkRemoteDeviceType(gpu: Handle, link: u32, kind: Out<u32>) {
        with_link(&gpu.open()?, link).and_then(|_| kind.put(REMOTE_IS_SWITCH))
    }
    fn nvmlDeviceGetNvLinkRemotePciInfo(gpu: Handle, link: u32, info: Out<PciInfoV1>) {
        info.put(switch(gpu, link)?.older)
    }
    fn nvmlDeviceGetNvLinkRemotePciInfo_v2(gpu: Handle, link: u32, info: Out<PciInfo>) {
        info.put(switch(gpu, link)?)
    }
    fn nvmlDeviceGetP2PStatus(one: Handle, other: Handle, capability: u32, status: Out<u32>) {
        let has_fabric = other.open().and(one.open())?.fabric().is_ok();
        status.put(match capability {
            // NVLink and atomics.
            2 | 3 if !has_fabric => PEER_NOT_SUPPORTED,
            0..=4 => PEER_OK,
            _ => return Err(Error::InvalidArgument),
        })
    }
    fn nvmlDeviceGetC2cModeInfoV(gpu: Handle, is_enabled: Out<u32>) {
        is_enabled.put(gpu.open()?.fabric()?.c2c_supported.into())
    }

    fn nvmlDeviceGetGpuFabricInfo(gpu: Handle, info: Out<GpuFabricInfo>) {
        info.put(membership(&gpu.open()?))
    }
    fn nvmlDeviceGetGpuFabricInfoV(gpu: Handle, info: Versioned) {
        let gpu = gpu.open()?;
        let older = |version| GpuFabricInfoV2 { version, info: membership(&gpu), health_mask: 0 };
        let health_summary = if gpu.fabric().is_ok() { HEALTHY } else { 0 };
        let newer = |version| GpuFabricInfoV3 { older: older(version), health_summary };
        info.put(2, older).or_else(|_| info.put(3, newer))
    }
}

/// The fabric, if the GPU has that link to it.
pub fn with_link(gpu: &Device, link: u32) -> Result<&GpuFabric> {
    let fabric = gpu.fabric()?;
    if link < unsigned(fabric.links_per_gpu) { Ok(fabric) } else { Err(Error::InvalidArgument) }
}

/// NVML's number for the fabric's NVLink version. Its numbers count 2.2 and 3.1 as versions too.
pub fn version(fabric: &GpuFabric) -> u32 {
    match unsigned(fabric.generation) {
        generation @ ..=2 => generation,
        3 => 4,
        generation => generation + 2,
    }
}

/// The PCI address of the switch at the end of a link. Links are given to the visible switches in turn.
fn switch(gpu: Handle, link: u32) -> Result<PciInfo> {
    let gpu = gpu.open()?;
    let switches = with_link(&gpu, link)?.switches.as_ref();
    Ok(match link.checked_rem(switches.map_or(0, |it| unsigned(it.visible_per_node))) {
        Some(switch) => pci::info([SWITCH_DOMAIN, switch, 0, 0], SWITCH_DEVICE_AND_VENDOR, 0),
        None => pci::info(UNSEEN_ADDRESS, 0, 0),
    })
}

/// The fabric and the clique that a GPU is in, which agree with the Node's clique label. Without a fabric it is all
/// zeros, as on a real GPU.
fn membership(gpu: &Device) -> GpuFabricInfo {
    let uuid = u128::from_str_radix(&gpu.machine.fabric_uuid.replace('-', ""), 16);
    let (uuid, clique_id, state) = match (gpu.fabric(), uuid) {
        (Ok(_), Ok(uuid)) => (uuid, unsigned(gpu.machine.clique_id), STATE_COMPLETED),
        _ => (0, 0, 0),
    };
    GpuFabricInfo { cluster_uuid: uuid.to_be_bytes(), status: 0, clique_id, state }
}
