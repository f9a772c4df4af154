//! Persistence, compute, ECC, accounting and MIG modes. No change is ever pending.

use quotum_api::mokka::{ComputeMode, MigCapability};

use crate::boundary::Out;
use crate::device::{Device, Handle, enabled};
use crate::error::{Error, given, unsigned};

export! {
    fn nvmlDeviceGetPersistenceMode(gpu: Handle, mode: Out<u32>) {
        mode.put(enabled(gpu.open()?.runtime().persistence))
    }
    fn nvmlDeviceGetAccountingMode(gpu: Handle, mode: Out<u32>) {
        mode.put(enabled(gpu.open()?.runtime().accounting))
    }
    fn nvmlDeviceGetComputeMode(gpu: Handle, mode: Out<u32>) {
        mode.put(match gpu.open()?.runtime().compute {
            ComputeMode::Default => 0,
            ComputeMode::Prohibited => 2,
            ComputeMode::Exclusive => 3,
        })
    }
    fn nvmlDeviceGetEccMode(gpu: Handle, current: Out<u32>, pending: Out<u32>) {
        let mode = enabled(gpu.open()?.runtime().ecc);
        current.put(mode).and(pending.put(mode))
    }
    /// Answers no, since a simulated GPU is a whole GPU on a board of its own, with no display and no hypervisor.
    fn nvmlDeviceGetDisplayMode | nvmlDeviceGetDisplayActive | nvmlDeviceGetMultiGpuBoard
        | nvmlDeviceGetVirtualizationMode | nvmlDeviceIsMigDeviceHandle(
        gpu: Handle, answer: Out<u32>,
    ) {
        gpu.open().and_then(|_| answer.put(0))
    }

    fn nvmlDeviceGetMigMode(gpu: Handle, current: Out<u32>, pending: Out<u32>) {
        let gpu = gpu.open()?;
        let mode = given(mig(&gpu).map(|_| enabled(gpu.runtime().mig)))?;
        current.put(mode).and(pending.put(mode))
    }
    fn nvmlDeviceGetMaxMigDeviceCount(gpu: Handle, count: Out<u32>) {
        count.put(mig(&gpu.open()?).map_or(0, |it| unsigned(it.max_gpu_instances)))
    }
    /// Finds no MIG instance, since none is ever created.
    fn nvmlDeviceGetMigDeviceHandleByIndex(gpu: Handle, index: u32, _: Out<Handle>) {
        let instances = unsigned(given(mig(&gpu.open()?))?.max_gpu_instances);
        Err(if index < instances { Error::NotFound } else { Error::InvalidArgument })
    }
}

fn mig(gpu: &Device) -> Option<&MigCapability> {
    gpu.hardware().capabilities.as_ref()?.mig.as_ref().filter(|it| it.supported)
}
