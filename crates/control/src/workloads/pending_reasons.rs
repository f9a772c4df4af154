//! The reasons of a false `QuotaReserved` condition. A feature gate chooses between the finer ones and the coarse.

use quotum_api::config::Gate;
use quotum_api::kueue::names::conditions::{ADMITTED, QUOTA_RESERVED};
use quotum_engine::{FlavorId, Obstacle, QueueSpec, Shortage, State, Wait, WaitCause, WorkloadId};
use quotum_lifecycle::NotQueuedReason;

use super::WorkloadRecord;
use crate::explain::WaitReason;
use crate::view::View;

/// The reason of a false `Admitted` condition on a Workload that holds no quota.
pub(super) const NO_RESERVATION: &str = "NoReservation";

#[derive(Clone, Copy)]
pub(crate) struct PendingReason {
    fine: &'static str,
    coarse: &'static str,
}

impl PendingReason {
    pub const ON_HOLD: Self = Self { fine: "OnHold", coarse: "OnHold" };
    pub const GATED: Self = Self { fine: "AdmissionGated", coarse: "AdmissionGated" };
    const OVER_BUDGET: Self = Self { fine: "OverBudget", coarse: "OverBudget" };
    pub const PENDING_EVALUATION: Self = Self::pending("PendingEvaluation");
    pub const SUSPENDED: Self = Self { fine: "Suspended", coarse: "Inadmissible" };
    pub const MISCONFIGURED: Self = Self { fine: "Misconfigured", coarse: "Inadmissible" };

    const fn pending(fine: &'static str) -> Self {
        Self { fine, coarse: "Pending" }
    }

    pub fn name(self, is_fine: bool) -> &'static str {
        if is_fine { self.fine } else { self.coarse }
    }

    /// The reason to write. Absent if the Workload's state has a condition of its own, or is another controller's to
    /// report.
    pub(super) fn of(view: View, id: WorkloadId, reason: &WaitReason) -> Option<Self> {
        use NotQueuedReason as NotQueued;
        let is_fine = view.configuration().is_on(Gate::UnadmittedWorkloadsObservability);
        Some(match reason {
            WaitReason::NotQueued(reason) => match reason {
                NotQueued::Deactivated if is_fine => Self::pending("Deactivated"),
                NotQueued::Deleting
                | NotQueued::Deactivated
                | NotQueued::OnHold
                | NotQueued::BackingOff(_) => return None,
                NotQueued::Gated(_) => Self::GATED,
                NotQueued::OverBudget(_) => Self::OVER_BUDGET,
                NotQueued::FailedChecks => Self::PENDING_EVALUATION,
                NotQueued::NamespaceMismatch | NotQueued::PodsRefused(_) => {
                    Self::pending(Self::MISCONFIGURED.fine)
                }
                NotQueued::LocalQueueStopped | NotQueued::ClusterQueueInactive => Self::SUSPENDED,
                NotQueued::Invalid(_)
                | NotQueued::Unsupported(_)
                | NotQueued::LocalQueueMissing
                | NotQueued::ClusterQueueMissing => Self::MISCONFIGURED,
            },
            _ if view.lifecycle.is_blocked() => {
                Self { fine: "WaitingForPodsReady", coarse: "Waiting" }
            }
            WaitReason::Quota(wait) => match &view.capacity().workload(id)?.state {
                State::Pending { queue, .. } => {
                    Self::in_queue(wait, view.capacity().queue_spec(*queue))
                }
                _ => Self::PENDING_EVALUATION,
            },
            _ => Self::PENDING_EVALUATION,
        })
    }

    fn in_queue(wait: &Wait, queue: &QueueSpec) -> Self {
        Self::pending(match wait.cause {
            WaitCause::QueueInactive => Self::SUSPENDED.fine,
            WaitCause::Behind { .. } | WaitCause::LostRace => Self::PENDING_EVALUATION.fine,
            WaitCause::QuotaBegins { .. } => "WaitingForQuota",
            WaitCause::Preempting { .. } | WaitCause::AwaitingVictims { .. } => {
                "WaitingForPreemptedWorkloads"
            }
            WaitCause::NeverFits
            | WaitCause::NoRoom
            | WaitCause::PreemptionBanned
            | WaitCause::HeldFor { .. }
            | WaitCause::Reserved { .. }
            | WaitCause::ReservedFor { .. }
            | WaitCause::MinRunTime { .. }
            | WaitCause::QuotaEnds { .. } => {
                match wait.shortages.iter().filter_map(|it| misfit_of(it, queue)).max() {
                    Some(Misfit::Topology) => "TopologyPlacementFailed",
                    Some(Misfit::Quota) | None => "WaitingForQuota",
                    Some(Misfit::Maximum) => "ExceedsMaxQuota",
                    Some(Misfit::Flavor) => "NoMatchingFlavor",
                }
            }
        })
    }
}

/// Whether a Workload that is in its queue still says that it is kept out, or has a coarse reason where the finer ones
/// are on.
pub(super) fn has_outdated_reason(view: View, record: &WorkloadRecord) -> bool {
    let said = record.status.condition(QUOTA_RESERVED).filter(|it| it.status == "False");
    said.is_some_and(|said| {
        let is_fine = view.configuration().is_on(Gate::UnadmittedWorkloadsObservability);
        let mut kept_out =
            [PendingReason::SUSPENDED, PendingReason::MISCONFIGURED, PendingReason::OVER_BUDGET]
                .into_iter();
        kept_out.any(|it| said.reason == it.fine || said.reason == it.coarse)
            || (is_fine && said.reason == PendingReason::PENDING_EVALUATION.coarse)
    })
}

/// How a pod set fails to fit in a flavor, from the mildest to the gravest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Misfit {
    Topology,
    Quota,
    Maximum,
    Flavor,
}

/// A pod set needs one flavor of every resource group, so the best flavor of the worst group counts.
fn misfit_of(shortage: &Shortage, queue: &QueueSpec) -> Option<Misfit> {
    let in_flavor = |flavor: &FlavorId| {
        let misfits = shortage.obstacles.iter().map(misfit);
        misfits.filter(|(only, _)| only.is_none_or(|it| it == *flavor)).map(|(_, it)| it).max()
    };
    let groups = queue.groups.iter().filter_map(|it| it.flavors.iter().map(in_flavor).min()?);
    let everywhere = shortage.obstacles.iter().map(misfit).filter(|(only, _)| only.is_none());
    groups.chain(everywhere.map(|(_, it)| it)).max()
}

/// The misfit that an obstacle is, with its flavor unless it concerns them all.
fn misfit(obstacle: &Obstacle) -> (Option<FlavorId>, Misfit) {
    match obstacle {
        Obstacle::Uncovered(_) => (None, Misfit::Flavor),
        Obstacle::Taint(it, _)
        | Obstacle::Affinity(it)
        | Obstacle::NoTopology(it)
        | Obstacle::TopologyOnly(it)
        | Obstacle::MissingLevel(it, _) => (Some(*it), Misfit::Flavor),
        Obstacle::NotOneTopology | Obstacle::SlicesDoNotNest => (None, Misfit::Topology),
        // Nodes that would do if they were empty count as quota that others hold.
        Obstacle::Unplaced(it) => {
            (Some(it.flavor), if it.at_most.is_some() { Misfit::Topology } else { Misfit::Quota })
        }
        Obstacle::OverLimit(it, flavor) => {
            (*flavor, if it.request > it.limit { Misfit::Maximum } else { Misfit::Quota })
        }
        Obstacle::OverMaximum { flavor_resource, .. } => {
            (Some(flavor_resource.flavor), Misfit::Maximum)
        }
        Obstacle::Short { flavor_resource, .. } => (Some(flavor_resource.flavor), Misfit::Quota),
    }
}

/// The reason and the underlying cause under which the metrics count a Workload that is not admitted.
pub(crate) fn why_unadmitted(record: &WorkloadRecord) -> (String, String) {
    let reason_of = |type_| record.status.condition(type_).map(|it| &*it.reason);
    let cause = match record.reservation() {
        Some(_) => "",
        None => reason_of(QUOTA_RESERVED).unwrap_or(PendingReason::PENDING_EVALUATION.fine),
    };
    (reason_of(ADMITTED).unwrap_or(NO_RESERVATION).into(), cause.into())
}
