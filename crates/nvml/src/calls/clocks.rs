//! Clocks, and what holds them down.

use std::cmp::Reverse;

use quotum_api::mokka::{ClockRates, GpuClocks};
use quotum_fleet::Reading;

use crate::boundary::{Array, InOut, Out};
use crate::device::Handle;
use crate::error::{Error, Result, given, positive, unsigned};

export! {
    fn nvmlDeviceGetClockInfo(gpu: Handle, clock: u32, mhz: Out<u32>) {
        mhz.put(unsigned(rate(gpu.open()?.reading.clocks_mhz, clock)?))
    }
    fn nvmlDeviceGetMaxClockInfo | nvmlDeviceGetMaxCustomerBoostClock(
        gpu: Handle, clock: u32, mhz: Out<u32>,
    ) {
        mhz.put(maximum(gpu, clock)?)
    }
    fn nvmlDeviceGetClock(gpu: Handle, clock: u32, which: u32, mhz: Out<u32>) {
        let current = unsigned(rate(gpu.open()?.reading.clocks_mhz, clock)?);
        match which {
            0 => mhz.put(current),
            // Application clocks.
            1 | 2 => Err(Error::NotSupported),
            3 => mhz.put(maximum(gpu, clock)?),
            _ => Err(Error::InvalidArgument),
        }
    }
    fn nvmlDeviceGetSupportedMemoryClocks(gpu: Handle, count: InOut<u32>, mhz: Array<u32>) {
        mhz.list(&count, fastest_first(clocks(gpu)?.supported.iter().map(|it| it.memory_mhz)))
    }
    fn nvmlDeviceGetSupportedGraphicsClocks(
        gpu: Handle, memory_mhz: u32, count: InOut<u32>, mhz: Array<u32>,
    ) {
        let mut supported = clocks(gpu)?.supported.into_iter();
        let meant = supported.find(|it| unsigned(it.memory_mhz) == memory_mhz);
        mhz.list(&count, fastest_first(meant.ok_or(Error::NotFound)?.graphics_mhz.into_iter()))
    }

    fn nvmlDeviceGetPerformanceState | nvmlDeviceGetPowerState(gpu: Handle, state: Out<u32>) {
        state.put(gpu.open()?.runtime().performance_state.into())
    }
    fn nvmlDeviceGetCurrentClocksEventReasons | nvmlDeviceGetCurrentClocksThrottleReasons(
        gpu: Handle, reasons: Out<u64>,
    ) {
        reasons.put(gpu.open()?.reading.clock_event_reasons())
    }
    fn nvmlDeviceGetSupportedClocksEventReasons | nvmlDeviceGetSupportedClocksThrottleReasons(
        gpu: Handle, reasons: Out<u64>,
    ) {
        gpu.open().and_then(|_| reasons.put(Reading::IDLE | Reading::HARDWARE_SLOWDOWN))
    }
}

fn clocks(gpu: Handle) -> Result<GpuClocks> {
    given(gpu.open()?.hardware().clocks.clone())
}

fn maximum(gpu: Handle, clock: u32) -> Result<u32> {
    positive(rate(given(clocks(gpu)?.maximum_mhz)?, clock)?)
}

fn rate(rates: ClockRates, clock: u32) -> Result<i32> {
    let in_order = [rates.graphics, rates.sm, rates.memory, rates.video];
    in_order.get(clock as usize).copied().ok_or(Error::InvalidArgument)
}

fn fastest_first(rates: impl Iterator<Item = i32>) -> Vec<u32> {
    let mut rates: Vec<_> = rates.map(unsigned).collect();
    rates.sort_unstable_by_key(|rate| Reverse(*rate));
    rates
}
