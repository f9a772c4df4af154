//! Finding whom to evict. A search changes the room as it goes, and leaves it as it was.

mod classical;
mod fair;

use std::collections::btree_set;

use crate::line::Place;
use crate::placement::Gang;
use crate::queue::{Exposure, Queue};
use crate::room::Room;
use crate::workload::Workloads;
use crate::{
    Admission, Amount, FlavorResource, Grant, LocalQueueGroup, Policy, PreemptionPolicy, QueueId,
    QueueSpec, QuotaReservation, WorkloadId,
};

/// What gave the preemptor the right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PreemptionReason {
    Priority,
    Reclamation,
    FairSharing,
    ReclamationWhileBorrowing,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Victim<'a> {
    pub id: WorkloadId,
    pub admission: &'a Admission,
    pub reason: PreemptionReason,
}

/// One waiting workload's view of the world.
pub(crate) struct Search<'a> {
    pub room: &'a mut Room,
    pub policy: &'a Policy,
    pub queues: &'a [Queue],
    pub workloads: &'a Workloads,
    pub queue: QueueId,
    pub place: Place,
    /// Sorted. Holders that the history of evictions puts out of its reach.
    pub spared: &'a [WorkloadId],
    pub may_evict: bool,
    /// It takes only what its queue's nominal quota covers.
    pub within_nominal: bool,
}

/// What the victims must make room for.
#[derive(Clone, Copy)]
struct Goal<'g> {
    wanted: &'g Admission,
    gang: Option<&'g Gang>,
    contested: &'g [FlavorResource],
    spared: &'g [WorkloadId],
}

impl<'a> Search<'a> {
    pub fn spec(&self) -> &'a QueueSpec {
        &self.queues[self.queue.index()].spec
    }

    /// A set with no needless member whose eviction lets `wanted` in.
    pub fn victims(
        &mut self,
        wanted: &Admission,
        gang: Option<&Gang>,
        contested: &[FlavorResource],
    ) -> Option<Vec<Victim<'a>>> {
        self.may_evict.then_some(())?;
        let goal = Goal { wanted, gang, contested, spared: self.spared };
        if self.policy.is_fair() { self.fair(goal) } else { self.classical(goal) }
    }

    /// The victims for one amount, as if nothing else were wanted.
    pub fn victims_for(&mut self, pair: FlavorResource, amount: Amount) -> Option<Vec<Victim<'a>>> {
        self.victims(
            &Admission::of(self.queue, [Grant { pod_set: 0, flavor_resource: pair, amount }]),
            None,
            &[pair],
        )
    }

    /// The holders of one queue that the preemptor's policy allows, most exposed first.
    fn candidates<'g>(&self, queue: QueueId, goal: Goal<'g>) -> Candidates<'a, 'g> {
        let preemption = self.spec().preemption;
        let own = queue == self.queue;
        let policy = if own { preemption.within_queue } else { preemption.within_cohort };
        let priority = i64::from(self.place.priority.0);
        let source = &self.queues[queue.index()];
        let max_priority = match policy {
            PreemptionPolicy::Nobody => None,
            PreemptionPolicy::LowerPriority => Some(priority - 1),
            PreemptionPolicy::LowerOrNewerEqualPriority => Some(priority),
            PreemptionPolicy::Anybody => Some(i64::MAX),
        };
        let mut holders = max_priority.map_or_else(Default::default, |_| source.holders.iter());
        let mut ranked = Vec::new();
        if source.line.is_ranked() {
            let lane = |it: &Exposure| {
                self.workloads
                    .hold(it.id())
                    .map_or(LocalQueueGroup::NONE, |it| it.local_queue_group)
            };
            let usage = |it: &Exposure| source.line.usage(lane(it));
            ranked.extend(holders.by_ref().filter(|it| Some(it.priority.into()) <= max_priority));
            ranked.sort_by(|a: &Exposure, b| {
                a.staying.cmp(&b.staying).then(usage(b).total_cmp(&usage(a)))
            });
        }
        Candidates {
            holders,
            ranked: ranked.into_iter(),
            workloads: self.workloads,
            goal,
            max_priority: max_priority.unwrap_or_default(),
            newer_than: (policy == PreemptionPolicy::LowerOrNewerEqualPriority)
                .then_some(self.place),
        }
    }

    /// Ends a search, with the victims `taken` out of the room. If they are enough, each but the
    /// last is offered back, latest first.
    fn conclude(
        &mut self,
        mut taken: Vec<Victim<'a>>,
        is_enough: impl Fn(&mut Room) -> bool,
    ) -> Option<Vec<Victim<'a>>> {
        let success = !taken.is_empty() && is_enough(self.room);
        let offered = if success { taken.len() - 1 } else { 0 };
        for index in (0..offered).rev() {
            self.room.occupy(taken[index].admission);
            if is_enough(self.room) {
                taken.remove(index);
            } else {
                self.room.vacate(taken[index].admission);
            }
        }
        taken.iter().for_each(|victim| self.room.occupy(victim.admission));
        success.then_some(taken)
    }
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    exposure: Exposure,
    admission: &'a Admission,
}

impl<'a> Candidate<'a> {
    fn on(self, ground: PreemptionReason) -> Victim<'a> {
        Victim { id: self.exposure.id(), admission: self.admission, reason: ground }
    }
}

#[derive(Clone)]
struct Candidates<'a, 'g> {
    holders: btree_set::Iter<'a, Exposure>,
    /// In place of `holders` under admission fair sharing: the lane that has used most gives first.
    ranked: std::vec::IntoIter<Exposure>,
    workloads: &'a Workloads,
    goal: Goal<'g>,
    max_priority: i64,
    /// At this place's priority, only workloads queued after it.
    newer_than: Option<Place>,
}

impl<'a> Iterator for Candidates<'a, '_> {
    type Item = Candidate<'a>;

    fn next(&mut self) -> Option<Candidate<'a>> {
        loop {
            let exposure = self.holders.next().copied().or_else(|| self.ranked.next())?;
            if i64::from(exposure.priority) > self.max_priority {
                // Those that stay are sorted by priority, so none after this one qualifies.
                if exposure.staying && self.ranked.len() == 0 {
                    return None;
                }
                continue;
            }
            let workload = &self.workloads[exposure.id()];
            let QuotaReservation { admission, is_unstoppable, .. } =
                workload.quota_reservation()?;
            let is_senior = self.newer_than.is_some_and(|place| {
                exposure.priority == place.priority.0 && workload.queued_at <= place.queued_at
            });
            let is_spared =
                exposure.staying && self.goal.spared.binary_search(&exposure.id()).is_ok();
            let helps =
                admission.grants.iter().any(|it| self.goal.contested.contains(&it.flavor_resource));
            if helps && !is_senior && !is_spared && !is_unstoppable {
                return Some(Candidate { exposure, admission });
            }
        }
    }
}
