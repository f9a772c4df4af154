//! The outcome of a simulation. `docs/simulate.md` defines each figure.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub start: String,
    pub end: String,
    pub duration_seconds: f64,
    #[serde(flatten)]
    pub total: Figures,
    /// Whether the input has Nodes, so that a job starts only when its pods fit on them.
    pub nodes_modelled: bool,
    /// The GPU-hours that were free on nodes while a job waited that had quota and asked for no more. Absent without
    /// Nodes.
    pub stranded_gpu_hours: Option<f64>,

    /// The end of the period over which utilisation is measured.
    pub utilisation_end: String,
    pub queues: Vec<QueueSummary>,
    pub sizes: Vec<SizeSummary>,
    pub never_started: Vec<NeverStarted>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QueueSummary {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

/// The jobs that ask for more than half of `max_gpus`, and at most that many. At 0 they are those with less than one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SizeSummary {
    pub name: String,
    pub max_gpus: u64,
    #[serde(flatten)]
    pub delays: Delays,
}

/// The delays of some jobs. They are absent if there are jobs, and none of them has had a chance to be delayed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Delays {
    pub jobs: u64,
    /// The jobs that wait at the end, whose delays have yet to stop growing.
    pub waiting: u64,
    /// The jobs that could never fit, which are in no delay.
    pub never_fit: u64,
    pub mean_delay_seconds: Option<f64>,
    pub p95_delay_seconds: Option<f64>,
    pub max_delay_seconds: Option<f64>,
}

/// The waits that a log has recorded, and the simulated waits of the same jobs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedWaits {
    pub jobs: u64,
    pub mean_wait_seconds: f64,
    pub median_wait_seconds: f64,
    pub p95_wait_seconds: f64,
    pub simulated_mean_wait_seconds: f64,
    pub simulated_median_wait_seconds: f64,
    pub simulated_p95_wait_seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    #[serde(flatten)]
    pub delays: Delays,
    pub finished: u64,
    pub unfinished: u64,
    /// How many jobs started. The waits are measured on these.
    pub started: u64,
    pub evictions: u64,
    /// The runs that were lost to a Node or a GPU.
    pub interruptions: u64,
    /// The GPU-hours of the runs that finished.
    pub gpu_hours: f64,
    pub mean_wait_seconds: f64,
    pub median_wait_seconds: f64,
    pub p95_wait_seconds: f64,
    pub recorded: Option<RecordedWaits>,
    /// How long the evicted jobs had run. Absent if no run was stopped.
    pub min_victim_run_seconds: Option<f64>,
    pub median_victim_run_seconds: Option<f64>,
    pub max_victim_run_seconds: Option<f64>,
    pub owned_gpu_hours: f64,
    pub borrowed_gpu_hours: f64,
    pub lost_gpu_hours: f64,
    /// The GPU-hours that were held, divided by those of nominal quota, up to the last submission. Absent without quota.
    pub utilisation: Option<f64>,
}

/// Jobs of one queue that never started, for one reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NeverStarted {
    /// The jobs' queue. Absent if they name none that exists.
    pub queue: Option<String>,
    pub reason: String,
    pub message: String,
    pub jobs: u64,
    /// The names of the first few jobs.
    pub examples: Vec<String>,
}
