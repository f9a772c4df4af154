//! Power draw and its limits.

use quotum_api::mokka::PowerLimits;

use crate::boundary::Out;
use crate::device::{Device, Handle};
use crate::error::{Result, given, positive, unsigned};

export! {
    fn nvmlDeviceGetPowerUsage(gpu: Handle, milliwatts: Out<u32>) {
        milliwatts.put(unsigned(gpu.open()?.reading.power_milliwatts))
    }
    fn nvmlDeviceGetTotalEnergyConsumption(gpu: Handle, millijoules: Out<u64>) {
        millijoules.put(gpu.open()?.reading.energy_millijoules)
    }
    fn nvmlDeviceGetPowerManagementMode(gpu: Handle, mode: Out<u32>) {
        mode.put(given(gpu.open()?.hardware().power.as_ref())?.management_supported.into())
    }
    /// A limit is enforced even where it cannot be managed.
    fn nvmlDeviceGetEnforcedPowerLimit(gpu: Handle, milliwatts: Out<u32>) {
        milliwatts.put(positive(gpu.open()?.machine.power_limit_milliwatts())?)
    }
    fn nvmlDeviceGetPowerManagementLimit | nvmlDeviceGetPowerManagementDefaultLimit(
        gpu: Handle, milliwatts: Out<u32>,
    ) {
        milliwatts.put(managed_limit(&gpu.open()?)?)
    }
    fn nvmlDeviceGetPowerManagementLimitConstraints(gpu: Handle, least: Out<u32>, most: Out<u32>) {
        let gpu = gpu.open()?;
        let limits = managed_limits(&gpu)?;
        least.put(unsigned(limits.minimum)).and(most.put(positive(limits.maximum)?))
    }
}

pub fn managed_limits(gpu: &Device) -> Result<&PowerLimits> {
    let power = gpu.hardware().power.as_ref().filter(|it| it.management_supported);
    given(given(power)?.limits_milli_watts.as_ref())
}

pub fn managed_limit(gpu: &Device) -> Result<u32> {
    managed_limits(gpu).and(positive(gpu.machine.power_limit_milliwatts()))
}
