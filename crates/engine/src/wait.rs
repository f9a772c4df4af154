//! Why a workload waits, with the numbers.

use crate::{
    Amount, FlavorId, FlavorResource, LimitExceeded, PlacementFailure, QueueSpec, ResourceId,
    Second, Taint, WorkloadId,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub cause: WaitCause,
    /// What keeps the workload from starting at full size with nobody evicted.
    pub shortages: Vec<Shortage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitCause {
    QueueInactive,
    /// The workload would not fit even if nothing ran.
    NeverFits,
    /// Others hold what the workload needs, and it may not evict enough of them.
    NoRoom,
    /// Evictions would make room, but would repeat a loop of evictions.
    PreemptionBanned,
    /// Victims have been told to stop.
    Preempting {
        victims: usize,
    },
    /// The workload will get the room of victims that others evicted.
    AwaitingVictims {
        victims: usize,
    },
    /// The workload could start, but the head of its queue blocks it.
    Behind {
        head: WorkloadId,
    },
    /// The workload could start, but the room is held for the head of another queue, which is
    /// strict.
    HeldFor {
        head: WorkloadId,
    },
    /// Room is kept for the workload. It starts by this time, which is unknown if holders without a time limit have the room.
    Reserved {
        at: Option<Second>,
        /// It would evict others now, but for a preemption ban.
        is_banned: bool,
    },
    /// The workload could start, but would still run when the room is needed for a reserved start.
    ReservedFor {
        owner: WorkloadId,
        at: Option<Second>,
    },
    /// The workload can preempt at this time, when its victims have had their minimum run time.
    MinRunTime {
        until: Second,
    },
    /// The workload could start, but would still run when the quota that it needs is taken away.
    QuotaEnds {
        at: Second,
    },
    /// The workload is too large for its queue until that gains quota at this time.
    QuotaBegins {
        at: Second,
    },
    /// The workload could start, but another head came first or it has yet to be tried.
    LostRace,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shortage {
    pub pod_set: String,
    pub obstacles: Vec<Obstacle>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Uncovered(ResourceId),
    Taint(FlavorId, Taint),
    Affinity(FlavorId),
    /// The pod set has a topology request, and the flavor has no topology.
    NoTopology(FlavorId),
    /// The pod set has no topology request, and the queue has other flavors for such pod sets.
    TopologyOnly(FlavorId),
    MissingLevel(FlavorId, String),
    /// The pod set's resources come from no flavor with a topology, or from several.
    NotOneTopology,
    /// Slices must lie within the level asked of the whole, and each layer within the one before.
    SlicesDoNotNest,
    Unplaced(PlacementFailure),
    /// A namespace limit has no room. The flavor is given if another might be charged less.
    OverLimit(LimitExceeded, Option<FlavorId>),
    /// The request is more than the queue could ever get. `earlier` is what the workload's previous
    /// pod sets took.
    OverMaximum {
        flavor_resource: FlavorResource,
        earlier: Amount,
        request: Amount,
        maximum: Amount,
    },
    Short {
        flavor_resource: FlavorResource,
        missing: Amount,
    },
}

impl Shortage {
    /// Whether some resource group has no flavor that only lacks unused quota.
    pub(crate) fn is_hopeless(&self, spec: &QueueSpec) -> bool {
        let rules_out = |flavor: &FlavorId| {
            self.obstacles.iter().any(|obstacle| match obstacle {
                Obstacle::Taint(it, _)
                | Obstacle::Affinity(it)
                | Obstacle::NoTopology(it)
                | Obstacle::TopologyOnly(it)
                | Obstacle::MissingLevel(it, _) => it == flavor,
                Obstacle::Unplaced(it) => it.flavor == *flavor && it.at_most.is_some(),
                Obstacle::OverLimit(it, only) => {
                    it.request > it.limit && only.is_none_or(|it| it == *flavor)
                }
                Obstacle::NotOneTopology | Obstacle::SlicesDoNotNest => true,
                Obstacle::OverMaximum { flavor_resource, .. } => flavor_resource.flavor == *flavor,
                Obstacle::Uncovered(_) | Obstacle::Short { .. } => false,
            })
        };
        self.obstacles.iter().any(|it| matches!(it, Obstacle::Uncovered(_)))
            || spec.groups.iter().any(|group| group.flavors.iter().all(rules_out))
    }
}
