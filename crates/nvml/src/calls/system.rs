//! The library, the driver, and finding devices.

use quotum_api::mokka::Software;

use super::pci::bus_numbers;
use crate::boundary::{Argument, Out, Text};
use crate::device::Handle;
use crate::driver;
use crate::error::{Error, Result, given};

export! {
    fn nvmlInit | nvmlInit_v2() { driver::initialize() }
    fn nvmlInitWithFlags(_: u32) { driver::initialize() }
    fn nvmlShutdown() { driver::shut_down() }

    fn nvmlSystemGetDriverVersion(version: Text, length: u32) {
        version.put(length, &software()?.driver_version)
    }
    fn nvmlSystemGetNVMLVersion(version: Text, length: u32) {
        version.put(length, &software()?.nvml_version)
    }
    fn nvmlSystemGetCudaDriverVersion | nvmlSystemGetCudaDriverVersion_v2(version: Out<u32>) {
        version.put(given(cuda_number(&software()?.cuda_version))?)
    }

    fn nvmlDeviceGetCount | nvmlDeviceGetCount_v2(count: Out<u32>) {
        count.put(driver::machine()?.gpus.len() as u32)
    }
    /// A simulated machine has no S-class units, and excludes no GPU.
    fn nvmlUnitGetCount | nvmlGetExcludedDeviceCount(count: Out<u32>) {
        driver::machine().and_then(|_| count.put(0))
    }
    fn nvmlDeviceGetHandleByIndex | nvmlDeviceGetHandleByIndex_v2(index: u32, gpu: Out<Handle>) {
        gpu.put(Handle::of(index as usize)?)
    }
    fn nvmlDeviceGetHandleByUUID(uuid: Argument, gpu: Out<Handle>) {
        let uuid = uuid.get()?;
        gpu.put(Handle::find(|it| it.identity.uuid.eq_ignore_ascii_case(uuid))?)
    }
    fn nvmlDeviceGetHandleBySerial(serial: Argument, gpu: Out<Handle>) {
        let serial = serial.get()?;
        gpu.put(Handle::find(|it| it.identity.serial == serial)?)
    }
    fn nvmlDeviceGetHandleByPciBusId | nvmlDeviceGetHandleByPciBusId_v2(
        bus_id: Argument, gpu: Out<Handle>,
    ) {
        let meant = bus_numbers(bus_id.get()?).ok_or(Error::InvalidArgument)?;
        gpu.put(Handle::find(|it| bus_numbers(&it.identity.pci_address) == Some(meant))?)
    }
}

fn software() -> Result<Software> {
    given(driver::machine()?.profile.software.clone())
}

/// A CUDA version as NVML's number: 12.8 is 12080.
fn cuda_number(version: &str) -> Option<u32> {
    let mut parts = version.split('.').map(|part| part.parse::<u16>().ok().map(u32::from));
    Some(parts.next()?? * 1000 + parts.next().unwrap_or(Some(0))? * 10)
}
