//! Device handles, and the GPU behind one at the moment of a call.

use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::mokka::{GpuFabric, Gpus, RackGpu, Toggle};
use quotum_fleet::{Gpu, Machine, Reading, Runtime};

use crate::driver;
use crate::error::{Error, Result, given};

/// A GPU's handle, which is its index plus one so that none is null. It is never followed as a pointer.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    /// The handle of the GPU at an index. It fails for a GPU that does not answer.
    pub fn of(index: usize) -> Result<Self> {
        let handle = Self(index.wrapping_add(1));
        handle.open().map(|_| handle)
    }

    pub fn find(is_meant: impl Fn(&Gpu) -> bool) -> Result<Self> {
        Self::of(driver::machine()?.gpus.iter().position(is_meant).ok_or(Error::NotFound)?)
    }

    pub fn open(self) -> Result<Device> {
        let (machine, index) = (driver::machine()?, self.0.wrapping_sub(1));
        let gpu = machine.gpus.get(index).ok_or(Error::InvalidArgument)?;
        let reading = machine.read(gpu, Timestamp::now()).ok_or(Error::GpuIsLost)?;
        Ok(Device { machine, index, reading })
    }
}

pub struct Device {
    pub machine: Arc<Machine>,
    pub index: usize,
    pub reading: Reading,
}

impl Device {
    pub fn gpu(&self) -> &Gpu {
        &self.machine.gpus[self.index]
    }

    pub fn identity(&self) -> &RackGpu {
        &self.gpu().identity
    }

    pub fn runtime(&self) -> &Runtime {
        &self.gpu().runtime
    }

    pub fn hardware(&self) -> &Gpus {
        &self.machine.profile.node.gpus
    }

    pub fn fabric(&self) -> Result<&GpuFabric> {
        given(self.machine.profile.node.topology.gpu_fabric.as_ref())
    }

    /// The count of corrected or uncorrected ECC errors. It is not supported while ECC is off.
    pub fn ecc_errors(&self, are_corrected: bool) -> Result<u64> {
        let Reading { corrected_ecc_errors, uncorrected_ecc_errors, .. } = self.reading;
        let count = if are_corrected { corrected_ecc_errors } else { uncorrected_ecc_errors };
        given((self.runtime().ecc == Toggle::Enabled).then_some(count))
    }
}

/// A toggle as NVML's `nvmlEnableState_t`.
pub fn enabled(toggle: Toggle) -> u32 {
    (toggle == Toggle::Enabled).into()
}
