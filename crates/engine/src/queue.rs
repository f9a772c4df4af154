//! What the scheduler keeps for each queue and each tree between cycles.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::assign::Bookmarks;
use crate::history::History;
use crate::lanes::Lanes;
use crate::schedule::SecondLooks;
use crate::{Admission, Hold, Placement, QueueId, QueueSpec, Second, WorkloadId};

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
    pub fn new(id: WorkloadId, priority: i32, hold: &Hold) -> Self {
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
    pub claim: Option<Claim>,
    /// It could have started, but another head came first.
    pub outrun: bool,
    /// Attempts in a row that found no way in.
    pub failures: u32,
}

impl Turn {
    pub fn new(workload: WorkloadId) -> Self {
        Self { workload, bookmarks: Bookmarks::new(), claim: None, outrun: false, failures: 0 }
    }
}

/// A preemptor's right to the room that its victims are leaving.
#[derive(Clone, Debug, Default)]
pub(crate) struct Claim {
    /// Absent in a claim restored after a restart.
    pub admission: Option<Admission>,
    pub victims: Vec<WorkloadId>,
    /// That of the nodes on which the admission was placed.
    pub floor_edition: u64,
}

/// Trees share nothing, so each is scheduled alone and only when something in it changed.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    /// Its queues that have had workloads waiting since they were last looked at.
    pub backlog: Vec<QueueId>,
    pub cycle_due: bool,
    /// Room may have appeared, so parked workloads get another try after the next cycle.
    pub wake_due: bool,
    /// Fingerprints of the heads after each cycle since the last that achieved anything.
    pub idle_states: Vec<u64>,
    pub second_looks: SecondLooks,
    pub history: History,
    /// Where its preemptors will go. Charged between its cycles, to keep other trees out.
    pub claimed_nodes: Vec<Arc<[Placement]>>,
}
