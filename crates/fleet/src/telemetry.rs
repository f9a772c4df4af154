//! What a GPU's sensors show, as a function of its identity, its state and the time.
//!
//! The arithmetic is on integers, so every reader on every platform sees the same figures.

use jiff::Timestamp;
use quotum_api::mokka::{
    ClockRates, DeviceState, PatternType, PercentRange, TelemetryMode, Toggle,
};
use serde::Serialize;

use crate::runtime::power_limit;
use crate::{Gpu, Machine, Runtime};

/// The period with which simulated load and temperature repeat: one wave, or one burst and the pause after it.
const PERIOD_SECONDS: i64 = 60;
const SWING_CELSIUS: i64 = 5;
const SECONDS_PER_CORRECTED_ERROR: u64 = 1;
const SECONDS_PER_UNCORRECTED_ERROR: u64 = 600;
/// A whole, since shares are counted in thousandths.
const WHOLE: i64 = 1000;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reading {
    pub gpu_percent: i32,
    pub memory_percent: i32,
    /// The memory in use. With `free_bytes` and the profile's reserved memory, it adds up to the GPU's capacity.
    pub used_bytes: u64,
    pub free_bytes: u64,
    pub power_milliwatts: i64,
    /// The energy used: the mean draw of the present settings, times the time since the machine was powered on.
    pub energy_millijoules: u64,
    pub gpu_celsius: i32,
    pub memory_celsius: i32,
    pub clocks_mhz: ClockRates,
    pub is_throttled: bool,
    pub corrected_ecc_errors: u64,
    pub uncorrected_ecc_errors: u64,
}

impl Reading {
    /// Why the clocks are held down, as NVML's bit mask, which DCGM uses too.
    pub fn clock_event_reasons(&self) -> u64 {
        let idle = if self.gpu_percent == 0 { Self::IDLE } else { 0 };
        idle | if self.is_throttled { Self::HARDWARE_SLOWDOWN } else { 0 }
    }

    pub const IDLE: u64 = 1;
    pub const HARDWARE_SLOWDOWN: u64 = 8;
    /// The Xid error of a GPU that has fallen off the bus, as a Failed one has.
    pub const XID_OF_FAILURE: u64 = 79;
}

impl Machine {
    /// The readings of a GPU, which are the same throughout one second. Absent for a Failed GPU, which does not answer.
    pub fn read(&self, gpu: &Gpu, now: Timestamp) -> Option<Reading> {
        let runtime = &gpu.runtime;
        let is_degraded = match runtime.device_state {
            DeviceState::Failed => return None,
            state => state == DeviceState::Degraded,
        };
        let (seed, second) = (seed(&gpu.identity.uuid), now.as_second());
        // Each GPU is at its own point of the period, or a rack would pulse as one.
        let phase = (second + (seed % PERIOD_SECONDS as u64) as i64).rem_euclid(PERIOD_SECONDS);
        let percent = |range, stream: u64| {
            let chance = (mix(mix(seed ^ stream) ^ second as u64) % (WHOLE as u64 + 1)) as i64;
            within(range, load(runtime, phase, chance))
        };
        let (gpu_percent, memory_percent) =
            (percent(runtime.gpu_percent, 1), percent(runtime.memory_percent, 2));
        let swing = match runtime.temperature_mode {
            TelemetryMode::Fixed => 0,
            TelemetryMode::Pattern => (SWING_CELSIUS * sine(phase) / WHOLE) as i32,
        };
        let seconds_since = |start: Timestamp| (second - start.as_second()).max(0) as u64;
        let counts_errors = is_degraded && runtime.ecc == Toggle::Enabled;
        let faulty_seconds = if counts_errors { seconds_since(gpu.state_since) + 1 } else { 0 };
        let usable = self.usable_bytes();
        let used_bytes = (u128::from(usable) * memory_percent as u128 / 100) as u64;
        let mean_draw = self.draw(runtime, within(runtime.gpu_percent, WHOLE / 2));
        Some(Reading {
            gpu_percent,
            memory_percent,
            used_bytes,
            free_bytes: usable - used_bytes,
            power_milliwatts: self.draw(runtime, gpu_percent),
            energy_millijoules: (mean_draw as u64).saturating_mul(seconds_since(self.powered_on)),
            gpu_celsius: runtime.gpu_celsius.saturating_add(swing),
            memory_celsius: runtime.memory_celsius.saturating_add(swing),
            clocks_mhz: if is_degraded {
                throttled(runtime.clocks_mhz)
            } else {
                runtime.clocks_mhz
            },
            is_throttled: is_degraded,
            corrected_ecc_errors: faulty_seconds / SECONDS_PER_CORRECTED_ERROR,
            uncorrected_ecc_errors: faulty_seconds / SECONDS_PER_UNCORRECTED_ERROR,
        })
    }

    fn usable_bytes(&self) -> u64 {
        self.profile.node.gpus.memory.capacity.ceil_units().max(0) as u64 - self.reserved_bytes()
    }

    fn draw(&self, runtime: &Runtime, gpu_percent: i32) -> i64 {
        let idle = runtime.draw_milliwatts.max(0);
        let headroom = (power_limit(&self.profile) - idle).max(0);
        match runtime.power_mode {
            TelemetryMode::Fixed => idle,
            TelemetryMode::Pattern => {
                idle + (i128::from(headroom) * i128::from(gpu_percent) / 100) as i64
            }
        }
    }
}

/// How far up its range a utilization is, in thousandths. `chance` is uniform, and new every second.
fn load(runtime: &Runtime, phase: i64, chance: i64) -> i64 {
    match (runtime.utilization_mode, runtime.pattern) {
        (TelemetryMode::Fixed, _) => WHOLE / 2,
        (_, PatternType::Steady) => chance,
        (_, PatternType::Bursty) if phase < PERIOD_SECONDS / 2 => WHOLE - chance / 4,
        (_, PatternType::Bursty) => chance / 4,
        (_, PatternType::Wave) => (WHOLE + sine(phase)) / 2,
    }
}

/// The percentage that lies `share` thousandths of the way up a range. The ends of a range may come in either order.
fn within(range: PercentRange, share: i64) -> i32 {
    let [one, other] = [range.minimum, range.maximum].map(|end| i64::from(end.clamp(0, 100)));
    (one.min(other) + ((one - other).abs() * share + WHOLE / 2) / WHOLE) as i32
}

/// The sine of a phase of the period, in thousandths, by Bhaskara's approximation.
fn sine(phase: i64) -> i64 {
    let half = PERIOD_SECONDS / 2;
    let bulge = (phase % half) * (half - phase % half);
    let height = WHOLE * 16 * bulge / (5 * half * half - 4 * bulge);
    if phase < half { height } else { -height }
}

/// The clocks under a hardware slowdown, which halves those of the core and leaves that of the memory.
fn throttled(clocks: ClockRates) -> ClockRates {
    ClockRates {
        graphics: clocks.graphics / 2,
        sm: clocks.sm / 2,
        video: clocks.video / 2,
        ..clocks
    }
}

fn seed(uuid: &str) -> u64 {
    uuid.bytes().fold(0, |seed, byte| mix(seed ^ u64::from(byte)))
}

/// One step of SplitMix64.
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
