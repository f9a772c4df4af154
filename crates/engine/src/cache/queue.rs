//! What the scheduler keeps for each queue between cycles.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::assign::LastTriedFlavors;
use crate::local_queue_groups::LocalQueueGroups;
use crate::{Admission, QueueSpec, QuotaReservation, Second, WorkloadId};

#[derive(Clone, Default)]
pub(crate) struct Queue {
    pub spec: QueueSpec,
    pub pending: LocalQueueGroups,
    pub holders: BTreeSet<VictimOrder>,
    pub head_state: Option<HeadState>,
    /// The last head that was committed had victims, and left them because another head needed the same room.
    pub has_skipped_preemption: bool,
    /// The queue is in its tree's `backlog`.
    pub listed: bool,
}

/// A holder's rank as a victim. Those already leaving sort first, then the lowest priority, then
/// the one that has run for the shortest time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VictimOrder {
    pub staying: bool,
    pub priority: i32,
    since: Reverse<Second>,
    id: Reverse<WorkloadId>,
}

impl VictimOrder {
    pub fn new(id: WorkloadId, priority: i32, reserved: &QuotaReservation) -> Self {
        Self {
            staying: !reserved.evicted,
            priority,
            since: Reverse(reserved.since),
            id: Reverse(id),
        }
    }

    pub fn id(&self) -> WorkloadId {
        self.id.0
    }
}

/// What a head carries from one cycle into the next.
#[derive(Clone, Debug)]
pub(crate) struct HeadState {
    pub workload: WorkloadId,
    pub last_tried: LastTriedFlavors,
    /// The head has just evicted others, and no other head may take the room before it.
    pub goes_first: bool,
    /// The admission that the head evicted for.
    pub cleared: Option<Admission>,
    /// The number of attempts in a row that have failed.
    pub failures: u32,
}

impl HeadState {
    pub fn new(workload: WorkloadId) -> Self {
        let (last_tried, goes_first, cleared) = Default::default();
        Self { workload, last_tried, goes_first, cleared, failures: 0 }
    }
}
