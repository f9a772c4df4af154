//! Workloads and where each stands.

use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::{Amount, Charge, FlavorResource, LocalQueueGroup, Placement, QueueId, RunTime, Shape};

/// Seconds since any epoch. Kubernetes keeps no finer time, and a restart must change no order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Second(pub i64);

impl Second {
    pub fn after(self, seconds: u32) -> Self {
        Self(self.0.saturating_add(seconds.into()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub priority: i32,
    pub queued_at: Second,
    /// What is known of the run time. It is boxed, and absent if nothing is, since most workloads say nothing.
    pub run_time: Option<Box<RunTime>>,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// The workload is neither in a queue nor holding quota.
    NotQueued,
    Pending {
        queue: QueueId,
        shape: Shape,
    },
    /// The reservation is boxed, since it is large and most of a backlog has none.
    Reserved(Box<QuotaReservation>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaReservation {
    pub admission: Admission,
    pub since: Second,
    /// The workload has been told to stop. Its quota stays charged until the caller says that it
    /// has.
    pub evicted: bool,
    /// The workload could not be made to stop, so nobody evicts it or counts on its room.
    pub is_unstoppable: bool,
    pub local_queue_group: LocalQueueGroup,
    /// The shape that the workload would queue with after an eviction. Absent if it would not come straight back.
    pub requeues_as: Option<Shape>,
}

impl QuotaReservation {
    pub fn new(admission: Admission, since: Second, shape: &Shape) -> Self {
        let (local_queue_group, requeues_as) = (shape.local_queue_group(), Some(shape.clone()));
        Self {
            admission,
            since,
            evicted: false,
            is_unstoppable: false,
            local_queue_group,
            requeues_as,
        }
    }
}

/// The quota that a workload is given.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub queue: QueueId,
    /// The number of pods in each pod set.
    pub counts: SmallVec<[u32; 4]>,
    pub grants: SmallVec<[Grant; 2]>,
    /// The charges to namespace limits, sorted, with each limit once.
    pub charges: Vec<Charge>,
    /// The placements of the pod sets whose flavor has a topology, in the order of the pod sets.
    pub placements: Arc<[Placement]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grant {
    pub pod_set: usize,
    pub flavor_resource: FlavorResource,
    pub amount: Amount,
}

impl Admission {
    /// An admission of quota alone, for no pod in particular.
    pub fn of(queue: QueueId, grants: impl IntoIterator<Item = Grant>) -> Self {
        let (counts, charges, placements) = Default::default();
        Self { queue, counts, grants: grants.into_iter().collect(), charges, placements }
    }

    /// The part of a grant that is for some of its pod set's pods.
    pub fn part_for(&self, grant: &Grant, pods: u32) -> Amount {
        match self.counts.get(grant.pod_set) {
            Some(all) if pods < *all => Amount::new(grant.amount.get() / i128::from(*all)) * pods,
            _ => grant.amount,
        }
    }

    /// Moves the admission out, and leaves an empty one in the same queue.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::of(self.queue, []))
    }

    /// Whether it takes anything that other trees can take too.
    pub(crate) fn is_shared(&self) -> bool {
        !self.placements.is_empty() || !self.charges.is_empty()
    }

    /// Whether both take room in some domain, or of some namespace limit.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let own = self.placements.iter().flat_map(|it| &it.domains).map(|it| &it.0);
        let own: HashSet<_> = own.collect();
        other.placements.iter().flat_map(|it| &it.domains).any(|it| own.contains(&it.0))
            || self.charges.iter().any(|(own, _)| other.charges.iter().any(|it| it.0 == *own))
    }

    /// Puts the grants in the one order in which equal admissions compare equal.
    pub fn sort(&mut self) {
        self.grants.sort_unstable_by_key(|grant| (grant.pod_set, grant.flavor_resource));
    }

    pub fn amount_of(&self, flavor_resource: FlavorResource) -> Amount {
        self.grants
            .iter()
            .filter(|grant| grant.flavor_resource == flavor_resource)
            .map(|grant| grant.amount)
            .sum()
    }

    /// The amount of each flavor resource, summed over the pod sets.
    pub fn totals(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        let is_first = |index: usize, flavor_resource| {
            self.grants[..index].iter().all(|it| it.flavor_resource != flavor_resource)
        };
        (self.grants.iter().enumerate())
            .filter(move |(index, grant)| is_first(*index, grant.flavor_resource))
            .map(|(_, grant)| (grant.flavor_resource, self.amount_of(grant.flavor_resource)))
    }
}

impl Workload {
    #[inline]
    pub fn run_time(&self) -> &RunTime {
        self.run_time.as_deref().unwrap_or(&RunTime::UNKNOWN)
    }

    pub fn queue(&self) -> Option<QueueId> {
        match &self.state {
            State::NotQueued => None,
            State::Pending { queue, .. } => Some(*queue),
            State::Reserved(reserved) => Some(reserved.admission.queue),
        }
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.state, State::Pending { .. })
    }

    pub fn quota_reservation(&self) -> Option<&QuotaReservation> {
        match &self.state {
            State::Reserved(reserved) => Some(reserved),
            _ => None,
        }
    }
}
