//! All that the HTML report and the dashboard show. A part that was not asked for is absent.

use serde::Serialize;

use crate::{Plan, Rightsizing, Status, Summary};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Overview {
    pub summary: Option<Summary>,
    pub timeline: Timeline,
    pub moment: Moment,
    pub rightsizing: Option<Rightsizing>,
    pub plan: Option<Plan>,
    /// Sentences that say what the page could not know.
    pub unknown: Vec<String>,
}

/// GPUs over time.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Timeline {
    /// Seconds since 1970, at which each interval starts and the last one ends.
    pub times: Vec<i64>,
    /// The series of each ClusterQueue.
    pub teams: Vec<Series>,
    /// All nominal quota, that of cohorts included.
    pub capacity: Vec<f64>,
}

/// The GPUs that one ClusterQueue uses and owns, with a figure for each interval.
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
    /// The first few waiting jobs of each queue.
    pub waiting: Vec<WaitingJob>,
}

/// Nodes that are drawn together: those of a rack, or else of a zone or a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rack {
    pub name: String,
    pub nodes: Vec<NodeLoad>,
}

/// The GPUs of one Node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeLoad {
    pub name: String,
    pub used: u32,
    pub free: u32,
    /// The GPUs that have failed, or are on a Node that takes no work.
    pub out: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WaitingJob {
    pub job: String,
    pub queue: String,
    /// The job's place in its queue, counted from 1.
    pub position: usize,
    /// The category of `message`, such as `NoRoom`.
    pub reason: String,
    pub message: String,
}
