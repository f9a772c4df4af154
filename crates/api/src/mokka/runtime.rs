//! The settings of a running GPU, as profiles and policies give them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::markers::shaped;
use crate::shape::Shape;

wire_types! {
    /// Settings of a GPU. What is left out is inherited; zero is a value like any other.
    struct RuntimeState {
        /// A Degraded GPU is throttled and counts ECC errors. A Failed one cannot be allocated.
        device_state: Option<DeviceState> = default,
        modes: Option<RuntimeModes> = default,
        telemetry: Option<RuntimeTelemetry> = default,
    }

    struct RuntimeModes {
        persistence: Option<Toggle> = default,
        compute: Option<ComputeMode> = default,
        mig: Option<Toggle> = default,
        ecc: Option<Toggle> = default,
        accounting: Option<Toggle> = default,
    }

    /// What the sensors read.
    struct RuntimeTelemetry {
        /// From P0, the fastest, down.
        #[schemars(transform = shaped(Shape::PerformanceState))]
        performance_state: Option<String> = default,
        utilization: Option<UtilizationTelemetry> = default,
        power: Option<PowerTelemetry> = default,
        temperature: Option<TemperatureTelemetry> = default,
        clocks: Option<ClocksTelemetry> = default,
    }

    struct UtilizationTelemetry {
        /// Fixed holds the middle of each range.
        mode: Option<TelemetryMode> = default,
        pattern: Option<UtilizationPattern> = default,
    }

    struct UtilizationPattern {
        r#type: Option<PatternType> = default,
        gpu_percent: Option<PercentRange> = default,
        memory_percent: Option<PercentRange> = default,
    }

    /// It is inherited or replaced as one.
    #[derive(Copy)]
    struct PercentRange {
        #[schemars(range(min = 0, max = 100))]
        minimum: i32,
        #[schemars(range(min = 0, max = 100))]
        maximum: i32,
    }

    struct PowerTelemetry {
        /// Pattern rises with utilization, from the given draw to the power limit.
        mode: Option<TelemetryMode> = default,
        #[schemars(range(min = 0))]
        draw_milli_watts: Option<i64> = default,
    }

    struct TemperatureTelemetry {
        /// Pattern swings around the given temperatures.
        mode: Option<TelemetryMode> = default,
        gpu_celsius: Option<i32> = default,
        memory_celsius: Option<i32> = default,
    }

    struct ClocksTelemetry {
        #[serde(rename = "graphicsMHz")]
        #[schemars(range(min = 0))]
        graphics_mhz: Option<i32> = default,
        #[serde(rename = "smMHz")]
        #[schemars(range(min = 0))]
        sm_mhz: Option<i32> = default,
        #[serde(rename = "memoryMHz")]
        #[schemars(range(min = 0))]
        memory_mhz: Option<i32> = default,
        #[serde(rename = "videoMHz")]
        #[schemars(range(min = 0))]
        video_mhz: Option<i32> = default,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeviceState {
    Healthy,
    Degraded,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Toggle {
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ComputeMode {
    Default,
    Exclusive,
    Prohibited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TelemetryMode {
    Fixed,
    Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PatternType {
    Steady,
    Bursty,
    Wave,
}
