//! The changes by which a workload moves through its life.

use std::sync::Arc;

use quotum_engine::{PreemptionReason, Second, WorkloadId};

use crate::{DeactivationCause, EvictionReason};

/// One change of a workload. For a Workload object it is one write.
#[derive(Clone, Debug, PartialEq)]
pub enum Transition {
    /// The workload takes the quota that the engine has reserved, and is admitted if no check stands in the way.
    /// `requeue` ends a backoff whose cause has passed.
    Reserve { at: Second, checks: Vec<Arc<str>>, requeue: Option<RequeueReason> },
    /// The workload's admission checks become these, and it is admitted if all have passed.
    Admit { checks: Vec<Arc<str>> },
    /// The workload gives back quota on which nothing runs.
    Unreserve(UnreserveReason),
    /// The workload is told to stop. It keeps its quota until it has stopped.
    Evict(Eviction),
    /// The pods on the workload's lost nodes move to other nodes.
    ReplaceNodes,
    /// The first step of a deactivation, which records the cause.
    MarkForDeactivation(DeactivationCause),
    /// The second step of a deactivation, which turns `spec.active` off.
    Deactivate,
    /// The third step of a deactivation, which evicts. It is the only step if a person has turned `spec.active` off.
    EvictInactive,
    /// The workload's backoff ends.
    Requeue(RequeueReason),
    /// The time until which the workload backs off has passed, and it is not yet or no longer waiting for that.
    ClearBackoff,
    /// The workload's pods have all become ready, or are no longer so. Only the keeper knows when.
    PodsReady(bool),
    /// The workload was evicted and its pods have stopped, so it gives its quota back. Only the keeper knows when.
    Release,
}

impl Transition {
    /// Whether it carries out a decision on which other workloads wait. Such a transition goes
    /// before anything that the keeper has to say of the workload's job.
    pub fn is_urgent(&self) -> bool {
        match self {
            Self::Evict(Eviction::AdmissionCheck { .. } | Eviction::PodsReadyTimeout { .. }) => {
                false
            }
            Self::Reserve { .. } | Self::Evict(_) | Self::EvictInactive | Self::ReplaceNodes => {
                true
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Eviction {
    Preempted {
        preemptor: WorkloadId,
        reason: PreemptionReason,
    },
    /// Another controller or an earlier leader reserved quota that was already in use.
    Revoked,
    /// A QuotaGrant has begun or ended, and has taken away quota that the workload used.
    QuotaMoved,
    /// These hosts are lost, and nothing can replace them.
    NodeFailures {
        hosts: String,
    },
    /// The job has come to need more than the workload pays for. The text says how.
    Outgrown(String),
    StartRefused,
    LocalQueueStopped,
    ClusterQueueStopped,
    /// A check has asked for a retry, perhaps not before some time.
    AdmissionCheck {
        retry_at: Option<Second>,
    },
    /// The workload's pods have not become ready, or have not recovered. It backs off for the `count`th time.
    PodsReadyTimeout {
        was_ready: bool,
        count: i32,
        retry_at: Second,
    },
}

impl Eviction {
    pub fn reason(&self) -> EvictionReason {
        match self {
            // The last two count as preemptions so that the workload keeps its place in the queue.
            Self::Preempted { .. } | Self::Revoked | Self::QuotaMoved => EvictionReason::Preempted,
            Self::NodeFailures { .. } => EvictionReason::NodeFailures,
            Self::Outgrown(_) => EvictionReason::Outgrown,
            Self::StartRefused => EvictionReason::StartRefused,
            Self::LocalQueueStopped => EvictionReason::LocalQueueStopped,
            Self::ClusterQueueStopped => EvictionReason::ClusterQueueStopped,
            Self::AdmissionCheck { .. } => EvictionReason::AdmissionCheck,
            Self::PodsReadyTimeout { .. } => EvictionReason::PodsReadyTimeout,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreserveReason {
    /// One of the workload's queues was stopped or deleted before it was admitted.
    LocalQueueStopped,
    LocalQueueDeleted,
    ClusterQueueStopped,
    ClusterQueueDeleted,
    /// Kueue reserved the workload's quota without placing its pods, and quotum does both at once.
    TopologyDelayed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequeueReason {
    LocalQueueRestarted,
    ClusterQueueRestarted,
    Reactivated,
    BackoffFinished,
}
