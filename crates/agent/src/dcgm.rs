//! Readings under the DCGM exporter's names and labels.
//!
//! The page is in Prometheus's older text format, because OpenMetrics would add `_total` to the
//! names of the counters.

use std::fmt::Write;

use jiff::Timestamp;
use quotum_fleet::{Gpu, Machine, Reading};

use crate::outlet::Hosts;

pub const FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

struct Sensors<'a> {
    machine: &'a Machine,
    gpu: &'a Gpu,
    now: Reading,
}

/// A metric: its name after `DCGM_FI_`, its help text, and how to get its value.
type Metric = (&'static str, &'static str, fn(&Sensors) -> f64);

const GAUGES: &[Metric] = &[
    ("DEV_GPU_UTIL", "GPU utilization (in %).", |it| it.now.gpu_percent.into()),
    ("DEV_MEM_COPY_UTIL", "Memory utilization (in %).", |it| it.now.memory_percent.into()),
    ("DEV_ENC_UTIL", "Encoder utilization (in %).", unused),
    ("DEV_DEC_UTIL", "Decoder utilization (in %).", unused),
    ("DEV_FB_USED", "Memory in use (in MiB).", |it| mebibytes(it.now.used_bytes)),
    ("DEV_FB_FREE", "Free memory (in MiB).", |it| mebibytes(it.now.free_bytes)),
    ("DEV_FB_RESERVED", "Reserved memory (in MiB).", |it| mebibytes(it.machine.reserved_bytes())),
    ("DEV_GPU_TEMP", "GPU temperature (in C).", |it| it.now.gpu_celsius.into()),
    ("DEV_MEMORY_TEMP", "Memory temperature (in C).", |it| it.now.memory_celsius.into()),
    ("DEV_POWER_USAGE", "Power draw (in W).", |it| watts(it.now.power_milliwatts)),
    ("DEV_POWER_MGMT_LIMIT", "Power limit (in W).", |it| {
        watts(it.machine.power_limit_milliwatts())
    }),
    ("DEV_SM_CLOCK", "SM clock (in MHz).", |it| it.now.clocks_mhz.sm.into()),
    ("DEV_MEM_CLOCK", "Memory clock (in MHz).", |it| it.now.clocks_mhz.memory.into()),
    ("DEV_VIDEO_CLOCK", "Video clock (in MHz).", |it| it.now.clocks_mhz.video.into()),
    ("DEV_PSTATE", "Performance state.", |it| it.gpu.runtime.performance_state.into()),
    ("DEV_CLOCKS_EVENT_REASONS", "What holds the clocks down.", |it| {
        it.now.clock_event_reasons() as f64
    }),
    ("DEV_ROW_REMAP_FAILURE", "Whether remapping a row has failed.", unused),
    ("DEV_VGPU_LICENSE_STATUS", "vGPU licence status.", unused),
    ("PROF_GR_ENGINE_ACTIVE", "Share of time that the GPU is busy.", |it| {
        share(it.now.gpu_percent)
    }),
    ("PROF_PIPE_TENSOR_ACTIVE", "The same for its tensor cores.", |it| share(it.now.gpu_percent)),
    ("PROF_DRAM_ACTIVE", "The same for its memory.", |it| share(it.now.memory_percent)),
    ("PROF_PCIE_TX_BYTES", "Bytes sent over PCIe each second.", unused),
    ("PROF_PCIE_RX_BYTES", "Bytes received over PCIe each second.", unused),
];

const COUNTERS: &[Metric] = &[
    ("DEV_TOTAL_ENERGY_CONSUMPTION", "Energy used (in mJ).", |it| it.now.energy_millijoules as f64),
    ("DEV_ECC_SBE_VOL_TOTAL", "Corrected ECC errors.", |it| it.now.corrected_ecc_errors as f64),
    ("DEV_ECC_DBE_VOL_TOTAL", "Uncorrected ECC errors.", |it| it.now.uncorrected_ecc_errors as f64),
    ("DEV_PCIE_REPLAY_COUNTER", "PCIe retries.", unused),
    ("DEV_NVLINK_BANDWIDTH_TOTAL", "Traffic on all NVLinks.", unused),
    ("DEV_CORRECTABLE_REMAPPED_ROWS", "Rows remapped for correctable errors.", unused),
    ("DEV_UNCORRECTABLE_REMAPPED_ROWS", "Rows remapped for uncorrectable errors.", unused),
];

/// The page of metrics. A Failed GPU has its Xid, and no other series.
pub fn page(hosts: &Hosts, now: Timestamp) -> String {
    let gpus = hosts.iter().flat_map(|(node, machine)| {
        machine.gpus.iter().map(move |gpu| {
            let sensors = machine.read(gpu, now).map(|now| Sensors { machine, gpu, now });
            (labels(node, machine, gpu), sensors)
        })
    });
    let (gpus, mut page): (Vec<_>, _) = (gpus.collect(), String::new());
    let mut family = |name, help, kind, value: &dyn Fn(Option<&Sensors>) -> Option<f64>| {
        _ = writeln!(page, "# HELP DCGM_FI_{name} {help}\n# TYPE DCGM_FI_{name} {kind}");
        for (labels, sensors) in &gpus {
            if let Some(value) = value(sensors.as_ref()) {
                _ = writeln!(page, "DCGM_FI_{name}{{{labels}}} {value}");
            }
        }
    };
    family("DEV_XID_ERRORS", "The last Xid error.", "gauge", &|sensors| {
        Some(if sensors.is_some() { 0.0 } else { Reading::XID_OF_FAILURE as f64 })
    });
    for (kind, metrics) in [("gauge", GAUGES), ("counter", COUNTERS)] {
        for (name, help, value) in metrics {
            family(name, help, kind, &|sensors| sensors.map(value));
        }
    }
    page
}

fn labels(node: &str, machine: &Machine, gpu: &Gpu) -> String {
    let driver = machine.profile.software.as_ref().map_or("", |it| &it.driver_version);
    let labels = [
        ("gpu", &*gpu.identity.index.to_string()),
        ("UUID", &gpu.identity.uuid),
        ("pci_bus_id", &gpu.bus_id()),
        ("device", &format!("nvidia{}", gpu.identity.minor_number)),
        ("modelName", machine.gpu_name()),
        ("Hostname", node),
        ("DCGM_FI_DRIVER_VERSION", driver),
    ]
    .map(|(name, value)| {
        let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        format!("{name}=\"{value}\"")
    });
    labels.join(",")
}

/// The value of a metric that no profile or policy can change. Dashboards expect the series all the same.
fn unused(_: &Sensors) -> f64 {
    0.0
}

fn mebibytes(bytes: u64) -> f64 {
    (bytes >> 20) as f64
}

fn watts(milliwatts: i64) -> f64 {
    milliwatts as f64 / 1000.0
}

fn share(percent: i32) -> f64 {
    f64::from(percent) / 100.0
}
