//! Why a workload is not queued, was evicted or was deactivated.

use std::fmt;

use jiff::Timestamp;
use quotum_engine::QuotaNodeId;

/// What keeps a workload out of its queue. Of several reasons, the first in this order is given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NotQueuedReason {
    Deleting,
    Deactivated,
    /// The controller of the workload's job is holding it back.
    OnHold,
    /// The controllers that are named here have yet to lift their gates from the workload.
    Gated(Box<str>),
    Invalid(Box<str>),
    LocalQueueMissing,
    LocalQueueStopped,
    ClusterQueueMissing,
    ClusterQueueInactive,
    /// The workload needs this feature, which quotum lacks.
    Unsupported(&'static str),
    /// The workload was evicted, and queues again at this time. Without a time, something must requeue it.
    BackingOff(Option<Timestamp>),
    FailedChecks,
    NamespaceMismatch,
    /// The API server would refuse the workload's pods.
    PodsRefused(Box<str>),
    OverBudget(BudgetHold),
}

/// The budget that keeps a workload out of its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BudgetHold {
    /// The ClusterQueue or the Cohort that has the budget.
    pub node: QuotaNodeId,
    pub cause: BudgetCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BudgetCause {
    /// The workload's time limit comes to more than is left, after the limits of those that run.
    TimeLimit,
    Spent,
    /// The workload could not start even in a period of which nothing is spent.
    TooSmall,
}

impl NotQueuedReason {
    /// Whether the status of a queue counts such a workload as pending.
    pub fn counts_as_pending(&self) -> bool {
        !matches!(
            self,
            Self::Deleting
                | Self::Deactivated
                | Self::OnHold
                | Self::Gated(_)
                | Self::LocalQueueMissing
                | Self::LocalQueueStopped
        )
    }
}

/// The reason of an `Evicted` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionReason {
    Preempted,
    NodeFailures,
    /// The job has come to need more than the workload pays for.
    Outgrown,
    /// The API server keeps refusing to start the job.
    StartRefused,
    LocalQueueStopped,
    ClusterQueueStopped,
    AdmissionCheck,
    PodsReadyTimeout,
    /// The workload was deactivated. There is a cause if a controller did that, and none if a person did.
    Deactivated(Option<DeactivationCause>),
    /// Another controller gave a reason of its own.
    Other,
}

/// Why a controller deactivates a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeactivationCause {
    AdmissionCheck,
    MaximumExecutionTimeExceeded,
    RequeuingLimitExceeded,
    /// Another controller gave a cause of its own.
    Other,
}

impl EvictionReason {
    const WITHOUT_CAUSE: [Self; 8] = [
        Self::Preempted,
        Self::NodeFailures,
        Self::Outgrown,
        Self::StartRefused,
        Self::LocalQueueStopped,
        Self::ClusterQueueStopped,
        Self::AdmissionCheck,
        Self::PodsReadyTimeout,
    ];

    /// Reads the reason of an `Evicted` or a `Requeued` condition.
    pub fn parse(reason: &str) -> Self {
        if let Some(rest) = reason.strip_prefix(Self::Deactivated(None).name()) {
            return Self::Deactivated(rest.strip_prefix("DueTo").map(DeactivationCause::parse));
        }
        Self::WITHOUT_CAUSE.into_iter().find(|it| it.name() == reason).unwrap_or(Self::Other)
    }

    /// The name under which `status.schedulingStats` counts it, which leaves out the cause.
    pub fn name(self) -> &'static str {
        match self {
            Self::Preempted => "Preempted",
            Self::NodeFailures => "NodeFailures",
            Self::Outgrown => "Outgrown",
            Self::StartRefused => "StartRefused",
            Self::LocalQueueStopped => "LocalQueueStopped",
            Self::ClusterQueueStopped => "ClusterQueueStopped",
            Self::AdmissionCheck => "AdmissionCheck",
            Self::PodsReadyTimeout => "PodsReadyTimeout",
            Self::Deactivated(_) => "Deactivated",
            Self::Other => "Other",
        }
    }

    /// Whether the workload is back in its queue as soon as its pods have stopped.
    pub fn requeues_at_once(self) -> bool {
        matches!(self, Self::Preempted | Self::NodeFailures | Self::Outgrown | Self::StartRefused)
    }

    pub fn is_for_execution_time(self) -> bool {
        self == Self::Deactivated(Some(DeactivationCause::MaximumExecutionTimeExceeded))
    }
}

impl DeactivationCause {
    /// Reads the reason of a `DeactivationTarget` condition.
    pub fn parse(cause: &str) -> Self {
        [Self::AdmissionCheck, Self::MaximumExecutionTimeExceeded, Self::RequeuingLimitExceeded]
            .into_iter()
            .find(|it| it.name() == cause)
            .unwrap_or(Self::Other)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::AdmissionCheck => "AdmissionCheck",
            Self::MaximumExecutionTimeExceeded => "MaximumExecutionTimeExceeded",
            Self::RequeuingLimitExceeded => "RequeuingLimitExceeded",
            Self::Other => "Other",
        }
    }
}

/// Writes the reason as an `Evicted` condition has it.
impl fmt::Display for EvictionReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Deactivated(Some(cause)) => write!(formatter, "DeactivatedDueTo{}", cause.name()),
            _ => formatter.write_str(self.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_reads_back_as_it_was_written() {
        let causes = [None, Some(DeactivationCause::RequeuingLimitExceeded)];
        let deactivations = causes.map(EvictionReason::Deactivated);
        for reason in EvictionReason::WITHOUT_CAUSE.into_iter().chain(deactivations) {
            assert_eq!(EvictionReason::parse(&reason.to_string()), reason);
        }
    }

    #[test]
    fn reasons_of_other_controllers_keep_their_class() {
        let foreign = EvictionReason::Deactivated(Some(DeactivationCause::Other));
        assert_eq!(EvictionReason::parse("DeactivatedDueToBudget"), foreign);
        assert_eq!(EvictionReason::parse("FlavorMigration"), EvictionReason::Other);
    }
}
