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
    /// Free on nodes while a job that had quota, and asked for no more, waited. Absent without Nodes.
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
    /// The jobs that the waits are measured on.
    pub started: u64,
    pub evictions: u64,
    /// Of runs that finished.
    pub gpu_hours: f64,
    pub mean_wait_seconds: f64,
    pub median_wait_seconds: f64,
    pub p95_wait_seconds: f64,
    pub owned_gpu_hours: f64,
    pub borrowed_gpu_hours: f64,
    pub lost_gpu_hours: f64,
    /// GPU-hours held over GPU-hours of nominal quota. Absent without such quota.
    pub utilisation: Option<f64>,
}

/// Jobs of one queue that never started, for one reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NeverStarted {
    /// Absent if they name no queue that exists.
    pub queue: Option<String>,
    pub reason: String,
    pub message: String,
    pub jobs: u64,
    /// The first few.
    pub examples: Vec<String>,
}
