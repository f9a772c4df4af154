//! Memory, utilization, temperatures and error counts.

use crate::boundary::{InOut, Out, Versioned};
use crate::device::{Device, Handle};
use crate::error::{Error, Result, given, positive, unsigned};
use crate::layouts::{Memory, MemoryV2, TemperatureV1, Utilization};

const SAMPLING_MICROS: u32 = 1_000_000;

export! {
    /// This older call counts reserved memory as used.
    fn nvmlDeviceGetMemoryInfo(gpu: Handle, memory: Out<Memory>) {
        let gpu = gpu.open()?;
        let (total, free) = (total_bytes(&gpu), gpu.reading.free_bytes);
        memory.put(Memory { total, free, used: total - free })
    }
    fn nvmlDeviceGetMemoryInfo_v2(gpu: Handle, memory: Versioned) {
        let gpu = gpu.open()?;
        memory.put(2, |version| MemoryV2 {
            version,
            total: total_bytes(&gpu),
            reserved: gpu.machine.reserved_bytes(),
            free: gpu.reading.free_bytes,
            used: gpu.reading.used_bytes,
        })
    }
    fn nvmlDeviceGetBAR1MemoryInfo(gpu: Handle, memory: Out<Memory>) {
        let total = given(gpu.open()?.hardware().memory.bar1_capacity)?.ceil_units().max(0) as u64;
        memory.put(Memory { total, free: total, used: 0 })
    }

    fn nvmlDeviceGetUtilizationRates(gpu: Handle, rates: Out<Utilization>) {
        let reading = gpu.open()?.reading;
        let [gpu, memory] = [reading.gpu_percent, reading.memory_percent].map(unsigned);
        rates.put(Utilization { gpu, memory })
    }
    /// Reports no use, since only the compute engines are ever busy.
    fn nvmlDeviceGetEncoderUtilization | nvmlDeviceGetDecoderUtilization
        | nvmlDeviceGetJpgUtilization | nvmlDeviceGetOfaUtilization(
        gpu: Handle, percent: Out<u32>, period: Out<u32>,
    ) {
        gpu.open()?;
        percent.put(0).and(period.put(SAMPLING_MICROS))
    }
    /// Lists no processes, since none ever runs on a simulated GPU.
    fn nvmlDeviceGetComputeRunningProcesses | nvmlDeviceGetComputeRunningProcesses_v2
        | nvmlDeviceGetComputeRunningProcesses_v3 | nvmlDeviceGetGraphicsRunningProcesses
        | nvmlDeviceGetGraphicsRunningProcesses_v2 | nvmlDeviceGetGraphicsRunningProcesses_v3
        | nvmlDeviceGetMPSComputeRunningProcesses | nvmlDeviceGetMPSComputeRunningProcesses_v2
        | nvmlDeviceGetMPSComputeRunningProcesses_v3(gpu: Handle, count: InOut<u32>, _: usize) {
        gpu.open().and_then(|_| count.set(0))
    }
    fn nvmlDeviceGetProcessUtilization(gpu: Handle, _: usize, count: InOut<u32>, _: u64) {
        gpu.open().and_then(|_| count.set(0)).and(Err(Error::NotFound))
    }

    fn nvmlDeviceGetTemperature(gpu: Handle, sensor: u32, celsius: Out<u32>) {
        celsius.put(unsigned(temperature(&gpu.open()?, sensor)?))
    }
    fn nvmlDeviceGetTemperatureV(gpu: Handle, query: Versioned) {
        let (gpu, sensor) = (gpu.open()?, query.argument::<TemperatureV1>(1)?);
        let celsius = temperature(&gpu, sensor)?;
        query.put(1, |version| TemperatureV1 { version, sensor, celsius })
    }
    fn nvmlDeviceGetTemperatureThreshold(gpu: Handle, threshold: u32, celsius: Out<u32>) {
        let thermal = given(gpu.open()?.hardware().thermal.clone())?;
        celsius.put(positive(match threshold {
            0 => thermal.shutdown_threshold_celsius,
            1 => thermal.slowdown_threshold_celsius,
            3 => thermal.max_operating_celsius,
            // The current acoustic threshold is what nvidia-smi calls the target.
            5 => thermal.target_celsius,
            2 | 4 | 6 | 7 => return Err(Error::NotSupported),
            _ => return Err(Error::InvalidArgument),
        })?)
    }

    /// Volatile and aggregate counts are the same, since the driver is never reloaded.
    fn nvmlDeviceGetTotalEccErrors(gpu: Handle, kind: u32, counter: u32, count: Out<u64>) {
        let gpu = gpu.open()?;
        match (kind, counter) {
            (0 | 1, 0 | 1) => count.put(gpu.ecc_errors(kind == 0)?),
            _ => Err(Error::InvalidArgument),
        }
    }
}

fn total_bytes(gpu: &Device) -> u64 {
    gpu.machine.reserved_bytes() + gpu.reading.used_bytes + gpu.reading.free_bytes
}

/// The reading of a temperature sensor. The second is the hottest point of the die, which is all of one temperature
/// here.
fn temperature(gpu: &Device, sensor: u32) -> Result<i32> {
    if sensor <= 1 { Ok(gpu.reading.gpu_celsius) } else { Err(Error::InvalidArgument) }
}
