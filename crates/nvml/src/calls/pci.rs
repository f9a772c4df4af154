//! The PCI bus. A link always runs at its best, and carries no traffic.

use quotum_api::mokka::PciLink;

use crate::boundary::{Out, Versioned};
use crate::device::Handle;
use crate::error::{Result, given, positive};
use crate::layouts::{PciAddress, PciInfo, PciInfoExtV1, PciInfoV1, inline_text};

/// The PCI class and subclass of a 3D display controller.
const CLASS: [u32; 2] = [3, 2];
const BUS_TYPE_PCI_EXPRESS: u32 = 2;

export! {
    fn nvmlDeviceGetPciInfo | nvmlDeviceGetPciInfo_v2(gpu: Handle, info: Out<PciInfoV1>) {
        info.put(own_info(gpu)?.older)
    }
    fn nvmlDeviceGetPciInfo_v3(gpu: Handle, info: Out<PciInfo>) { info.put(own_info(gpu)?) }
    fn nvmlDeviceGetPciInfoExt(gpu: Handle, info: Versioned) {
        let (PciInfo { older, bus_id }, [base_class, subclass]) = (own_info(gpu)?, CLASS);
        let address = older.address;
        info.put(1, |version| PciInfoExtV1 { version, address, base_class, subclass, bus_id })
    }
    fn nvmlDeviceGetBusType(gpu: Handle, bus: Out<u32>) {
        gpu.open().and_then(|_| bus.put(BUS_TYPE_PCI_EXPRESS))
    }
    fn nvmlDeviceGetMaxPcieLinkGeneration | nvmlDeviceGetGpuMaxPcieLinkGeneration
        | nvmlDeviceGetCurrPcieLinkGeneration(gpu: Handle, generation: Out<u32>) {
        generation.put(positive(link(gpu)?.generation)?)
    }
    fn nvmlDeviceGetMaxPcieLinkWidth | nvmlDeviceGetCurrPcieLinkWidth(
        gpu: Handle, lanes: Out<u32>,
    ) {
        lanes.put(positive(link(gpu)?.width)?)
    }
    fn nvmlDeviceGetPcieThroughput(gpu: Handle, _: u32, kilobytes: Out<u32>) {
        gpu.open().and_then(|_| kilobytes.put(0))
    }
    fn nvmlDeviceGetPcieReplayCounter(gpu: Handle, count: Out<u32>) {
        gpu.open().and_then(|_| count.put(0))
    }
}

fn link(gpu: Handle) -> Result<PciLink> {
    given(gpu.open()?.hardware().pci.max_link.clone())
}

fn own_info(gpu: Handle) -> Result<PciInfo> {
    let gpu = gpu.open()?;
    let pci = &gpu.hardware().pci;
    let pair = |device: &str, vendor: &str| {
        let [device, vendor] = [device, vendor].map(|id| hexadecimal(id).unwrap_or(0) & 0xffff);
        device << 16 | vendor
    };
    Ok(info(
        given(bus_numbers(&gpu.identity().pci_address))?,
        pair(&pci.device_id, &pci.vendor_id),
        pair(&pci.subsystem_device_id, &pci.subsystem_vendor_id),
    ))
}

pub fn info(numbers: [u32; 4], device_and_vendor: u32, subsystem_and_vendor: u32) -> PciInfo {
    let [domain, bus, device, function] = numbers;
    let rest = format!("{bus:02X}:{device:02X}.{function:X}");
    let short_bus_id = inline_text(&format!("{:04X}:{rest}", domain & 0xffff));
    let address = PciAddress { domain, bus, device, device_and_vendor, subsystem_and_vendor };
    PciInfo {
        older: PciInfoV1 { short_bus_id, address },
        bus_id: inline_text(&format!("{domain:08X}:{rest}")),
    }
}

/// Reads a PCI address as domain, bus, device and function. The first and the last may be left out.
pub fn bus_numbers(address: &str) -> Option<[u32; 4]> {
    let (rest, function) = address.split_once('.').unwrap_or((address, "0"));
    let (rest, device) = rest.rsplit_once(':')?;
    let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
    Some([hexadecimal(domain)?, hexadecimal(bus)?, hexadecimal(device)?, hexadecimal(function)?])
}

fn hexadecimal(text: &str) -> Option<u32> {
    u32::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}
