//! The starts that pending workloads have been promised.

use std::cell::OnceCell;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crate::needs::Needs;
use crate::run_time::End;
use crate::{Admission, QueueId, RunTime, Second, Shape, WorkloadId};

/// How many starts a tree reserves. Each costs a look at every holder when room is freed.
const MAX_STARTS: usize = 8;

/// The same for queues that have none yet, so that one queue's backlog leaves the others their turn.
const MAX_STARTS_OF_ALL_QUEUES: usize = 32;

/// When a reserved start is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartTime {
    /// Time limits free the room by this time.
    At(Second),
    /// The room is held by workloads without a time limit. It is kept as it is freed.
    Unknown,
    /// The workload's victims have had their minimum run time by then. Free room is kept meanwhile.
    AfterMinRunTime(Second),
}

impl StartTime {
    pub fn second(self) -> Option<Second> {
        match self {
            Self::At(at) | Self::AfterMinRunTime(at) => Some(at),
            Self::Unknown => None,
        }
    }

    /// The time in a form that sorts, with one that is not known last.
    pub(crate) fn end(self) -> End {
        self.second().map_or(End::UNKNOWN, End::at)
    }
}

/// Room that is kept for a pending workload. It is charged only while a [`super::Future`] has reached it.
#[derive(Clone)]
pub(crate) struct ReservedStart {
    pub workload: WorkloadId,
    pub time: StartTime,
    pub admission: Admission,
    /// What the admission was worked out for. Absent if it has to be worked out again.
    pub planned_for: Option<(Shape, RunTime)>,
    /// The workload is pending. A start outlasts that until its round ends, since a round can take a start back.
    pub is_waiting: bool,
    /// The start has outlasted a round, so users may have been told of it.
    pub is_announced: bool,
    /// The workload's needs, which are asked whenever room is freed. An edit of it, a queue or a flavor clears them.
    pub needs: OnceCell<Arc<Needs>>,
}

impl ReservedStart {
    pub fn new(
        workload: WorkloadId,
        time: StartTime,
        mut admission: Admission,
        planned_for: Option<(Shape, RunTime)>,
    ) -> Self {
        admission.sort();
        let (is_waiting, is_announced, needs) = (true, false, OnceCell::new());
        Self { workload, time, admission, planned_for, is_waiting, is_announced, needs }
    }

    pub fn is_dated(&self) -> bool {
        matches!(self.time, StartTime::At(_))
    }

    pub fn is_due(&self, now: Second) -> bool {
        matches!(self.time, StartTime::At(at) if at <= now)
    }

    /// The time from which the room is kept, and the time at which it is free again.
    pub fn period(&self, now: Second) -> (Second, End) {
        let run_time = self.planned_for.as_ref().map(|it| it.1).unwrap_or_default();
        match self.time {
            StartTime::At(at) => (at.max(now), run_time.end(at.max(now))),
            StartTime::AfterMinRunTime(at) => (now, run_time.end(at.max(now))),
            StartTime::Unknown => (now, run_time.end(now).max(End::UNKNOWN)),
        }
    }

    /// Whether `wanted` is just the room that it keeps.
    pub fn is_for(&self, wanted: &Admission) -> bool {
        let Admission { queue, counts, grants, placements, .. } = &self.admission;
        (*queue, counts, placements) == (wanted.queue, &wanted.counts, &wanted.placements)
            && grants.len() == wanted.grants.len()
            && wanted.grants.iter().all(|it| grants.contains(it))
    }

    /// Whether it keeps anything of a kind that `wanted` takes.
    pub fn competes_with(&self, wanted: &Admission) -> bool {
        let own = &self.admission;
        (own.grants.iter())
            .any(|it| it.amount.is_positive() && wanted.amount_of(it.flavor_resource).is_positive())
            || !(own.placements.is_empty() || wanted.placements.is_empty())
            || !(own.charges.is_empty() || wanted.charges.is_empty())
    }
}

/// One tree's reserved starts, in the order in which they were made.
#[derive(Clone, Default)]
pub(crate) struct ReservedStarts(Vec<ReservedStart>);

impl Deref for ReservedStarts {
    type Target = Vec<ReservedStart>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for ReservedStarts {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl ReservedStarts {
    pub fn position_of(&self, id: WorkloadId) -> Option<usize> {
        self.iter().position(|it| it.workload == id)
    }

    pub fn of(&self, id: WorkloadId) -> Option<&ReservedStart> {
        self.iter().find(|it| it.workload == id)
    }

    /// Whether the present round has started a workload that had been told of its start.
    pub fn is_being_made(&self, id: WorkloadId) -> bool {
        self.of(id).is_some_and(|it| it.is_announced && !it.is_waiting)
    }

    /// Adds a start. Those that have been made are dropped if they are many, so that a long round stays linear.
    pub fn add(&mut self, start: ReservedStart) {
        if self.len() >= 2 * MAX_STARTS_OF_ALL_QUEUES {
            self.retain(|it| it.is_waiting || it.is_announced);
        }
        self.push(start);
    }

    pub fn count_of(&self, queue: QueueId) -> usize {
        self.waiting().filter(|it| it.admission.queue == queue).count()
    }

    /// Whether some queue could be given a further start.
    pub fn has_room(&self) -> bool {
        self.waiting().count() < MAX_STARTS_OF_ALL_QUEUES
    }

    pub fn has_room_for(&self, queue: QueueId) -> bool {
        self.waiting().count() < MAX_STARTS || (self.count_of(queue) == 0 && self.has_room())
    }

    /// Whether a start is the oldest or the next of those that compete with it.
    pub fn is_leading(&self, index: usize) -> bool {
        let own = &self[index];
        let competes = |it: &ReservedStart| it.is_waiting && it.competes_with(&own.admission);
        let is_sooner = |it: &&ReservedStart| it.is_dated() && it.time.second() < own.time.second();
        !self[..index].iter().any(competes)
            || (own.is_dated() && !self.iter().filter(is_sooner).any(competes))
    }

    pub fn next_time_after(&self, now: Second) -> Option<Second> {
        self.waiting().filter_map(|it| it.time.second()).filter(|at| *at > now).min()
    }

    /// The positions of the starts that a workload has to leave room for. One that has a start of its own yields to the
    /// earlier ones, and to every promised time.
    pub fn binding(&self, id: WorkloadId) -> impl Iterator<Item = usize> + Clone {
        let own = self.position_of(id).unwrap_or(usize::MAX);
        (0..self.len()).filter(move |&index| {
            let start = &self[index];
            start.is_waiting
                && start.planned_for.is_some()
                && (index < own || (index > own && start.is_dated()))
        })
    }

    fn waiting(&self) -> impl Iterator<Item = &ReservedStart> {
        self.iter().filter(|it| it.is_waiting)
    }
}
