//! A GPU's settings once every layer has had its say.

use quotum_api::mokka::{
    ClockRates, ComputeMode, DeviceState, PatternType, PercentRange, ProfileSpec, RuntimeState,
    RuntimeTelemetry, TelemetryMode, Toggle,
};
use serde::{Deserialize, Serialize};

const IDLE_CELSIUS: i32 = 35;
const IDLE_SHARE_OF_LIMIT: i64 = 8;
/// The slowest performance state that NVML knows.
const LAST_PERFORMANCE_STATE: u8 = 15;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    pub device_state: DeviceState,
    pub persistence: Toggle,
    pub compute: ComputeMode,
    pub mig: Toggle,
    pub ecc: Toggle,
    pub accounting: Toggle,
    /// The number of the performance state, such as 0 for P0.
    pub performance_state: u8,
    pub utilization_mode: TelemetryMode,
    pub pattern: PatternType,
    pub gpu_percent: PercentRange,
    pub memory_percent: PercentRange,
    pub power_mode: TelemetryMode,
    pub draw_milliwatts: i64,
    pub temperature_mode: TelemetryMode,
    pub gpu_celsius: i32,
    pub memory_celsius: i32,
    pub clocks_mhz: ClockRates,
}

impl Runtime {
    /// An idle, healthy GPU at full clocks, under the profile's defaults.
    pub(crate) fn of(profile: &ProfileSpec) -> Self {
        let mut runtime = Self {
            device_state: DeviceState::Healthy,
            persistence: Toggle::Enabled,
            compute: ComputeMode::Default,
            mig: Toggle::Disabled,
            ecc: Toggle::Enabled,
            accounting: Toggle::Disabled,
            performance_state: 0,
            utilization_mode: TelemetryMode::Pattern,
            pattern: PatternType::Steady,
            gpu_percent: PercentRange::default(),
            memory_percent: PercentRange::default(),
            power_mode: TelemetryMode::Fixed,
            draw_milliwatts: power_limit(profile) / IDLE_SHARE_OF_LIMIT,
            temperature_mode: TelemetryMode::Fixed,
            gpu_celsius: IDLE_CELSIUS,
            memory_celsius: IDLE_CELSIUS,
            clocks_mhz: profile
                .node
                .gpus
                .clocks
                .as_ref()
                .and_then(|it| it.maximum_mhz)
                .unwrap_or_default(),
        };
        profile.defaults.iter().flat_map(|it| &it.runtime).for_each(|it| runtime.overlay(it));
        runtime
    }

    pub(crate) fn overlay(&mut self, layer: &RuntimeState) {
        set(&mut self.device_state, layer.device_state);
        if let Some(modes) = &layer.modes {
            set(&mut self.persistence, modes.persistence);
            set(&mut self.compute, modes.compute);
            set(&mut self.mig, modes.mig);
            set(&mut self.ecc, modes.ecc);
            set(&mut self.accounting, modes.accounting);
        }
        layer.telemetry.iter().for_each(|telemetry| self.overlay_telemetry(telemetry));
    }

    fn overlay_telemetry(&mut self, layer: &RuntimeTelemetry) {
        let state = layer.performance_state.as_ref().and_then(|it| it.strip_prefix('P'));
        let state = state.map(|it| it.parse().unwrap_or(u8::MAX).min(LAST_PERFORMANCE_STATE));
        set(&mut self.performance_state, state);
        if let Some(utilization) = &layer.utilization {
            set(&mut self.utilization_mode, utilization.mode);
            if let Some(pattern) = &utilization.pattern {
                set(&mut self.pattern, pattern.r#type);
                set(&mut self.gpu_percent, pattern.gpu_percent);
                set(&mut self.memory_percent, pattern.memory_percent);
            }
        }
        if let Some(power) = &layer.power {
            set(&mut self.power_mode, power.mode);
            set(&mut self.draw_milliwatts, power.draw_milli_watts);
        }
        if let Some(temperature) = &layer.temperature {
            set(&mut self.temperature_mode, temperature.mode);
            set(&mut self.gpu_celsius, temperature.gpu_celsius);
            set(&mut self.memory_celsius, temperature.memory_celsius);
        }
        if let Some(clocks) = &layer.clocks {
            set(&mut self.clocks_mhz.graphics, clocks.graphics_mhz);
            set(&mut self.clocks_mhz.sm, clocks.sm_mhz);
            set(&mut self.clocks_mhz.memory, clocks.memory_mhz);
            set(&mut self.clocks_mhz.video, clocks.video_mhz);
        }
    }
}

/// The power limit of each GPU in milliwatts, or 0 if the profile gives none.
pub(crate) fn power_limit(profile: &ProfileSpec) -> i64 {
    let limits = profile.node.gpus.power.as_ref().and_then(|it| it.limits_milli_watts.as_ref());
    limits.map_or(0, |it| if it.default > 0 { it.default } else { it.maximum.max(0) })
}

fn set<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}
