//! What a change would do. `docs/plan.md` defines each field.

use serde::Serialize;

use crate::{Delays, Edit, Figures};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub at: String,
    /// The later times at which parts of the change apply.
    pub later_at: Vec<String>,
    pub quotas: Vec<Edit>,
    /// The objects that the change deletes, each as its kind and name.
    pub deletes: Vec<String>,
    pub starts: Vec<String>,
    pub evicts: Vec<String>,
    /// The same starts and evictions, for each time at which there are any.
    pub timeline: Vec<Effects>,
    /// Those of the evicted jobs that lose a Node or a GPU.
    pub interrupts: Vec<String>,
    /// Jobs that the change leaves with no way to start.
    pub strands: Vec<String>,
    /// ClusterQueues that could no longer run their jobs.
    pub deactivates: Vec<String>,
    /// LocalQueues that could no longer run their jobs.
    pub locks_out: Vec<String>,
    /// The QuotaGrants that would be rejected, other than those that are already and stay as they are.
    pub rejects: Vec<RejectedGrant>,
    /// Whether there are Nodes to compare quota with.
    pub nodes_modelled: bool,
    /// Quota that would exceed the hardware by more than it does now.
    pub overcommits: Vec<Hardware>,
    /// GPUs that no quota would cover, if they are more than now.
    pub beyond_quota: Vec<Hardware>,
    /// A comparison for each queue, if there is a job log to replay.
    pub teams: Vec<Comparison<Figures>>,
    /// The same for each size of job.
    pub sizes: Vec<Comparison<Delays>>,
}

/// The jobs that one part of a change starts and evicts.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Effects {
    pub at: String,
    pub starts: Vec<String>,
    pub evicts: Vec<String>,
}

/// A QuotaGrant, with the reason and the message of its `Accepted` condition.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RejectedGrant {
    pub name: String,
    pub reason: String,
    pub message: String,
}

/// The quota of some flavors that share Nodes, and what those Nodes have. Amounts are Kubernetes quantities.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hardware {
    pub flavors: Vec<String>,
    pub resource: String,
    pub quota: String,
    pub allocatable: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison<Side> {
    pub name: String,
    pub before: Side,
    pub after: Side,
}
