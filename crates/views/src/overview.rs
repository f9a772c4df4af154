//! All that the report and the dashboard show.

use serde::Serialize;

use crate::{Plan, Rightsizing, Status, Summary};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Overview {
    pub summary: Option<Summary>,
    pub timeline: Timeline,
    pub moment: Moment,
    pub rightsizing: Option<Rightsizing>,
    pub plan: Option<Plan>,
}

/// GPUs over time.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Timeline {
    /// Seconds since 1970, at which each step starts and the last one ends.
    pub times: Vec<i64>,
    pub teams: Vec<Series>,
    /// All nominal quota, that of cohorts included.
    pub capacity: Vec<f64>,
}

/// The mean in each step.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Series {
    pub name: String,
    pub used: Vec<f64>,
    pub quota: Vec<f64>,
}

/// The cluster at one time.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Moment {
    pub status: Status,
    pub racks: Vec<Rack>,
    /// The first few of each queue.
    pub waiting: Vec<WaitingJob>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rack {
    pub name: String,
    pub nodes: Vec<NodeLoad>,
}

/// In GPUs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeLoad {
    pub name: String,
    pub used: u32,
    pub free: u32,
    /// Failed, or on a Node that takes no work.
    pub out: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WaitingJob {
    pub job: String,
    pub queue: String,
    pub position: usize,
    pub reason: String,
    pub message: String,
}
