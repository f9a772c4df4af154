//! Why a job waits, as a typed reason and in words.

mod messages;
mod placement;
mod plain;
mod shortages;
mod timeline;

use quotum_api::kueue::CheckState;
use quotum_engine::{Wait, WaitCause, WorkloadId};
use quotum_lifecycle::{BudgetCause, BudgetHold, NotQueuedReason, Phase, Status};

use crate::pod_usage::PodUsage;
use crate::view::View;
use crate::workloads::WorkloadEditor;
pub(crate) use plain::sentences;

const STANDS_ASIDE: &str =
    "the Kueue component is Unmanaged, so admission is left to the Kueue operator";

/// Why a job has not started. Conditions, `explain`, the summary and the dashboard all show this.
#[derive(Clone, Debug, PartialEq)]
pub enum WaitReason {
    /// A webhook refused to create the job.
    Refused,
    /// The job has no Workload, and gets none as things are.
    NoWorkload,
    /// The `Kueue` component leaves admission to the Kueue operator's Kueue.
    StandsAside,
    NotQueued(NotQueuedReason),
    /// The job is in its queue, and waits for quota.
    Quota(Wait),
    /// The job has quota, and its admission checks have yet to pass.
    AdmissionChecks,
    /// The job is admitted, and no nodes have room for its pods.
    NoNodes {
        never_fits: bool,
    },
    /// The job is admitted, and nothing that is modelled keeps its pods from starting.
    PodsStarting,
    /// The job is a pod that waits for its namespace's GPU quota.
    GpuQuota {
        never_fits: bool,
    },
    /// The job is being stopped, has no replicas, or is suspended outside every queue.
    NotStarted,
}

/// The kinds of reason that the summary groups jobs by, from the most lasting to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitCategory {
    /// The job would not fit even if nothing ran.
    NeverFits,
    /// The job or its queue has to be changed first.
    Inadmissible,
    /// Somebody is holding the job back on purpose.
    Held,
    NoRoom,
    /// Other jobs are ahead of it in the queue.
    InLine,
    /// The job waits for the workloads that it has preempted to stop.
    Preempting,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub reason: WaitReason,
    /// The reason in words, for people only.
    pub message: String,
}

impl WaitReason {
    pub fn category(&self) -> WaitCategory {
        use NotQueuedReason as NotQueued;
        match self {
            Self::Refused | Self::NoWorkload => WaitCategory::Inadmissible,
            Self::StandsAside | Self::AdmissionChecks | Self::PodsStarting | Self::NotStarted => {
                WaitCategory::Held
            }
            Self::NotQueued(NotQueued::OverBudget(BudgetHold {
                cause: BudgetCause::TooSmall,
                ..
            })) => WaitCategory::NeverFits,
            Self::NotQueued(
                NotQueued::Deleting
                | NotQueued::OverBudget(_)
                | NotQueued::Deactivated
                | NotQueued::OnHold
                | NotQueued::Gated(_)
                | NotQueued::BackingOff(_)
                | NotQueued::FailedChecks,
            ) => WaitCategory::Held,
            Self::NotQueued(_) => WaitCategory::Inadmissible,
            Self::NoNodes { never_fits: true } | Self::GpuQuota { never_fits: true } => {
                WaitCategory::NeverFits
            }
            Self::NoNodes { .. } | Self::GpuQuota { .. } => WaitCategory::NoRoom,
            Self::Quota(wait) => match wait.cause {
                WaitCause::QueueInactive => WaitCategory::Inadmissible,
                WaitCause::NeverFits => WaitCategory::NeverFits,
                WaitCause::NoRoom
                | WaitCause::PreemptionBanned
                | WaitCause::Reserved { .. }
                | WaitCause::MinRunTime { .. }
                | WaitCause::QuotaBegins { .. } => WaitCategory::NoRoom,
                WaitCause::Preempting { .. } => WaitCategory::Preempting,
                WaitCause::AwaitingVictims { .. }
                | WaitCause::Behind { .. }
                | WaitCause::HeldFor { .. }
                | WaitCause::ReservedFor { .. }
                | WaitCause::QuotaEnds { .. }
                | WaitCause::LostRace => WaitCategory::InLine,
            },
        }
    }

    /// Whether the job would not start even if nothing else ran.
    pub fn never_fits(&self) -> bool {
        *self == Self::Refused || self.category() == WaitCategory::NeverFits
    }

    /// Whether its LocalQueue or its ClusterQueue is missing or admits nothing.
    pub fn is_fault_of_queue(&self) -> bool {
        use NotQueuedReason as NotQueued;
        match self {
            Self::NotQueued(reason) => matches!(
                reason,
                NotQueued::LocalQueueMissing
                    | NotQueued::LocalQueueStopped
                    | NotQueued::ClusterQueueMissing
                    | NotQueued::ClusterQueueInactive
            ),
            Self::Quota(wait) => wait.cause == WaitCause::QueueInactive,
            _ => false,
        }
    }
}

impl WaitCategory {
    /// The name that the summary's JSON has for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::NeverFits => "NeverFits",
            Self::Inadmissible => "Inadmissible",
            Self::Held => "Held",
            Self::NoRoom => "NoRoom",
            Self::InLine => "InLine",
            Self::Preempting => "Preempting",
        }
    }
}

impl Explanation {
    pub fn new(reason: WaitReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub(crate) fn stands_aside() -> Self {
        Self::new(WaitReason::StandsAside, STANDS_ASIDE)
    }
}

/// Why a workload is not admitted, whether it is an object or a row. Absent if it is.
pub(crate) fn reason(
    editor: &mut WorkloadEditor,
    id: WorkloadId,
    pods: &PodUsage,
) -> Option<WaitReason> {
    let wait = editor.lifecycle.why_pending(id);
    let view = editor.view(pods);
    if let Some(reason) = view.lifecycle.why_not_queued(id) {
        return Some(WaitReason::NotQueued(reason));
    }
    if let Phase::Reserved { .. } | Phase::Evicting { admitted_at: None, .. } =
        view.lifecycle.status(id).phase
    {
        return Some(WaitReason::AdmissionChecks);
    }
    let wait = wait?;
    Some(if view.catalog.stands_aside() {
        WaitReason::StandsAside
    } else {
        WaitReason::Quota(wait)
    })
}

/// Why a Workload is not admitted, in the words of its conditions. Those are Kueue's, since programs match them.
pub(crate) fn for_condition(
    editor: &mut WorkloadEditor,
    id: WorkloadId,
    pods: &PodUsage,
) -> Option<Explanation> {
    let reason = reason(editor, id, pods)?;
    let view = editor.view(pods);
    let message = match &reason {
        WaitReason::NotQueued(reason) => messages::not_queued(view, id, reason),
        WaitReason::Quota(wait) => messages::pending(view, id, wait),
        other => sentences(view, id, other, &|_| None).join("; "),
    };
    Some(Explanation { reason, message })
}

/// A message about the first check that has not passed and needs a feature of Kueue which quotum lacks, if any.
pub(crate) fn unanswered_check(view: View, status: &Status) -> Option<String> {
    let open = status.checks.iter().filter(|it| it.state != CheckState::Ready);
    view.catalog.quotas().references().unsupported_check(open.map(|it| &*it.name))
}
