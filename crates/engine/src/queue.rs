//! What the scheduler keeps for each queue and each tree between cycles.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::assign::Bookmarks;
use crate::history::History;
use crate::lanes::Lanes;
use crate::schedule::{Claims, Owners, SecondLooks};
use crate::{Admission, QueueId, QueueSpec, QuotaReservation, Second, WorkloadId};

#[derive(Clone, Default)]
pub(crate) struct Queue {
    pub spec: QueueSpec,
    pub line: Lanes,
    pub holders: BTreeSet<Exposure>,
    pub turn: Option<Turn>,
    /// It is in its tree's `backlog`.
    pub listed: bool,
}

/// Sorts holders in the order in which they are given up: those already leaving, then the lowest
/// priority, then the one that has run for the shortest time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Exposure {
    pub staying: bool,
    pub priority: i32,
    since: Reverse<Second>,
    id: Reverse<WorkloadId>,
}

impl Exposure {
    pub fn new(id: WorkloadId, priority: i32, hold: &QuotaReservation) -> Self {
        Self { staying: !hold.evicted, priority, since: Reverse(hold.since), id: Reverse(id) }
    }

    pub fn id(&self) -> WorkloadId {
        self.id.0
    }
}

/// What a head carries from one cycle into the next.
#[derive(Clone, Debug)]
pub(crate) struct Turn {
    pub workload: WorkloadId,
    pub bookmarks: Bookmarks,
    /// It has just evicted, and no other head may come between it and the room.
    pub goes_first: bool,
    /// What it evicted for.
    pub cleared: Option<Admission>,
    /// Attempts in a row that found no way in.
    pub failures: u32,
}

impl Turn {
    pub fn new(workload: WorkloadId) -> Self {
        let (bookmarks, goes_first, cleared) = Default::default();
        Self { workload, bookmarks, goes_first, cleared, failures: 0 }
    }
}

/// Trees share nothing, so each is scheduled alone and only when something in it changed.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    /// Its queues that have had workloads waiting since they were last looked at.
    pub backlog: Vec<QueueId>,
    /// It needs a round, or is in one.
    pub is_due: bool,
    /// Room may have appeared, so parked workloads get another try after the next cycle.
    pub wake_due: bool,
    /// Fingerprints of the heads after each cycle since the last that achieved anything.
    pub idle_states: Vec<u64>,
    pub second_looks: SecondLooks,
    pub history: History,
    pub owners: Owners,
    pub claims: Claims,
}
