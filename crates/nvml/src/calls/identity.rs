//! What a GPU is: its names, numbers and firmware.

use quotum_api::mokka::{GpuFirmware, InfoRom};

use crate::boundary::{Out, Text};
use crate::device::Handle;
use crate::error::{Error, Result, given, positive, unsigned};

const BRAND_NVIDIA: u32 = 14;
const GSP_VERSION_LENGTH: u32 = 64;

export! {
    fn nvmlDeviceGetName(gpu: Handle, name: Text, length: u32) {
        name.put(length, gpu.open()?.machine.gpu_name())
    }
    fn nvmlDeviceGetUUID(gpu: Handle, uuid: Text, length: u32) {
        uuid.put(length, &gpu.open()?.identity().uuid)
    }
    fn nvmlDeviceGetSerial(gpu: Handle, serial: Text, length: u32) {
        serial.put(length, &gpu.open()?.identity().serial)
    }
    fn nvmlDeviceGetIndex(gpu: Handle, index: Out<u32>) { index.put(gpu.open()?.index as u32) }
    fn nvmlDeviceGetMinorNumber(gpu: Handle, number: Out<u32>) {
        number.put(unsigned(gpu.open()?.identity().minor_number))
    }
    fn nvmlDeviceGetBrand(gpu: Handle, brand: Out<u32>) {
        gpu.open().and_then(|_| brand.put(BRAND_NVIDIA))
    }
    fn nvmlDeviceGetArchitecture(gpu: Handle, number: Out<u32>) {
        number.put(architecture(&gpu.open()?.hardware().model.architecture))
    }
    fn nvmlDeviceGetCudaComputeCapability(gpu: Handle, major: Out<i32>, minor: Out<i32>) {
        let capability = given(gpu.open()?.hardware().model.compute_capability.clone())?;
        major.put(capability.major).and(minor.put(capability.minor))
    }
    fn nvmlDeviceGetNumGpuCores(gpu: Handle, cores: Out<u32>) {
        cores.put(positive(given(gpu.open()?.hardware().model.cores.as_ref())?.cuda)?)
    }
    fn nvmlDeviceGetMemoryBusWidth(gpu: Handle, bits: Out<u32>) {
        bits.put(positive(gpu.open()?.hardware().memory.bus_width_bits)?)
    }
    fn nvmlDeviceGetBoardPartNumber(gpu: Handle, number: Text, length: u32) {
        number.put(length, &given(gpu.open()?.hardware().model.board.as_ref())?.part_number)
    }

    fn nvmlDeviceGetVbiosVersion(gpu: Handle, version: Text, length: u32) {
        version.put(length, &firmware(gpu)?.vbios_version)
    }
    fn nvmlDeviceGetGspFirmwareVersion(gpu: Handle, version: Text) {
        version.put(GSP_VERSION_LENGTH, &firmware(gpu)?.gsp_version)
    }
    fn nvmlDeviceGetGspFirmwareMode(gpu: Handle, is_enabled: Out<u32>, by_default: Out<u32>) {
        let has_firmware = u32::from(!firmware(gpu)?.gsp_version.is_empty());
        is_enabled.put(has_firmware).and(by_default.put(has_firmware))
    }
    fn nvmlDeviceGetInforomImageVersion(gpu: Handle, version: Text, length: u32) {
        version.put(length, &info_rom(gpu)?.image_version)
    }
    fn nvmlDeviceGetInforomVersion(gpu: Handle, object: u32, version: Text, length: u32) {
        let rom = info_rom(gpu)?;
        version.put(length, match object {
            0 => &rom.oem_object_version,
            1 => &rom.ecc_object_version,
            2 => &rom.power_object_version,
            3 => return Err(Error::NotSupported),
            _ => return Err(Error::InvalidArgument),
        })
    }
}

fn firmware(gpu: Handle) -> Result<GpuFirmware> {
    given(gpu.open()?.hardware().model.firmware.clone())
}

fn info_rom(gpu: Handle) -> Result<InfoRom> {
    given(firmware(gpu)?.info_rom)
}

fn architecture(name: &str) -> u32 {
    match name.to_lowercase().split([' ', '-']).next() {
        Some("kepler") => 2,
        Some("maxwell") => 3,
        Some("pascal") => 4,
        Some("volta") => 5,
        Some("turing") => 6,
        Some("ampere") => 7,
        Some("ada") => 8,
        Some("hopper") => 9,
        Some("blackwell") => 10,
        Some("rubin") => 13,
        _ => u32::MAX,
    }
}
