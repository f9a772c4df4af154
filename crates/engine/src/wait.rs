//! Why a workload waits, with the numbers.

use crate::{
    Amount, FlavorId, FlavorResource, LimitExceeded, PlacementFailure, ResourceId, Taint,
    WorkloadId,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub cause: WaitCause,
    /// What keeps it from starting at full size with nobody evicted.
    pub shortages: Vec<Shortage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitCause {
    QueueInactive,
    /// It would not fit even if nothing ran.
    NeverFits,
    /// Others hold what it needs, and it may not evict enough of them.
    NoRoom,
    /// Evictions would make room, but would turn a ring of them once more.
    PreemptionBanned,
    /// Victims have been told to stop.
    Preempting {
        victims: usize,
    },
    /// It evicted none of those whose room it will get.
    AwaitingVictims {
        victims: usize,
    },
    /// It could start, but the head of its queue blocks it.
    Behind {
        head: WorkloadId,
    },
    /// It could start, but the room is held for the head of another queue, which is strict.
    HeldFor {
        head: WorkloadId,
    },
    /// It could start, and has lost its turn or has yet to get one.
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
    /// The pod set asks for closeness, and the flavor has no topology.
    NoTopology(FlavorId),
    /// It asks for none, and the queue has other flavors for such pod sets.
    TopologyOnly(FlavorId),
    MissingLevel(FlavorId, String),
    /// Its resources come from no flavor with a topology, or from several.
    NotOneTopology,
    /// Slices must lie within the level asked of the whole, and each layer within the one before.
    SlicesDoNotNest,
    Unplaced(PlacementFailure),
    /// With the flavor, if another might draw less.
    OverLimit(LimitExceeded, Option<FlavorId>),
    /// `earlier` is what the workload's previous pod sets took.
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
