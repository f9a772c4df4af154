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
    pub queues: Vec<QueueSummary>,
    pub never_started: Vec<NeverStarted>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QueueSummary {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub finished: u64,
    pub unfinished: u64,
    /// How many jobs started. The waits are measured on these.
    pub started: u64,
    pub evictions: u64,
    /// The GPU-hours of the runs that finished.
    pub gpu_hours: f64,
    pub mean_wait_seconds: f64,
    pub median_wait_seconds: f64,
    pub p95_wait_seconds: f64,
    pub owned_gpu_hours: f64,
    pub borrowed_gpu_hours: f64,
    pub lost_gpu_hours: f64,
    /// The GPU-hours that were held, divided by the GPU-hours of nominal quota. Absent without such quota.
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
