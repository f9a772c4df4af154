//! Finding whom to evict. A search changes the room as it goes, and leaves it as it was.

mod classical;
mod fair;

use std::collections::btree_set;

use crate::cache::{Queue, VictimOrder, Workloads};
use crate::capacity::Capacity;
use crate::pending_queue::QueueKey;
use crate::placement::PlacementRequest;
use crate::{
    Admission, Amount, FlavorResource, Grant, LocalQueueGroup, Policy, PreemptionPolicy, QueueId,
    QueueSpec, QuotaReservation, WorkloadId,
};

/// What gave the preemptor the right to evict.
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

/// A search for victims on behalf of one pending workload.
pub(crate) struct Search<'a> {
    pub capacity: &'a mut Capacity,
    pub policy: &'a Policy,
    pub queues: &'a [Queue],
    pub workloads: &'a Workloads,
    pub queue: QueueId,
    pub key: QueueKey,
    /// The holders that may not be evicted because of the history of evictions, sorted.
    pub spared: &'a [WorkloadId],
    pub may_evict: bool,
    /// The workload takes only what its queue's nominal quota covers.
    pub within_nominal: bool,
}

/// What the victims must make room for.
#[derive(Clone, Copy)]
struct Goal<'g> {
    wanted: &'g Admission,
    request: Option<&'g PlacementRequest>,
    contested: &'g [FlavorResource],
    spared: &'g [WorkloadId],
}

impl<'a> Search<'a> {
    pub fn spec(&self) -> &'a QueueSpec {
        &self.queues[self.queue.index()].spec
    }

    /// A set of victims, none of them needless, whose eviction lets `wanted` in.
    pub fn victims(
        &mut self,
        wanted: &Admission,
        request: Option<&PlacementRequest>,
        contested: &[FlavorResource],
    ) -> Option<Vec<Victim<'a>>> {
        if !self.may_evict {
            return None;
        }
        let goal = Goal { wanted, request, contested, spared: self.spared };
        if self.policy.is_fair() { self.fair(goal) } else { self.classical(goal) }
    }

    /// The victims for one amount, as if nothing else were wanted.
    pub fn victims_for(
        &mut self,
        flavor_resource: FlavorResource,
        amount: Amount,
    ) -> Option<Vec<Victim<'a>>> {
        self.victims(
            &Admission::of(self.queue, [Grant { pod_set: 0, flavor_resource, amount }]),
            None,
            &[flavor_resource],
        )
    }

    /// The holders of one queue that the preemptor's policy allows, in victim order.
    fn candidates<'g>(&self, queue: QueueId, goal: Goal<'g>) -> Candidates<'a, 'g> {
        let preemption = self.spec().preemption;
        let own = queue == self.queue;
        let policy = if own { preemption.within_queue } else { preemption.within_cohort };
        let priority = i64::from(self.key.priority.0);
        let source = &self.queues[queue.index()];
        let max_priority = match policy {
            PreemptionPolicy::Nobody => None,
            PreemptionPolicy::LowerPriority => Some(priority - 1),
            PreemptionPolicy::LowerOrNewerEqualPriority => Some(priority),
            PreemptionPolicy::Anybody => Some(i64::MAX),
        };
        let mut holders =
            if max_priority.is_some() { source.holders.iter() } else { Default::default() };
        let mut ranked = Vec::new();
        if source.pending.is_ranked() {
            let local_queue_group = |it: &VictimOrder| {
                self.workloads
                    .quota_reservation(it.id())
                    .map_or(LocalQueueGroup::NONE, |it| it.local_queue_group)
            };
            let usage = |it: &VictimOrder| source.pending.usage(local_queue_group(it));
            ranked.extend(holders.by_ref().filter(|it| Some(it.priority.into()) <= max_priority));
            ranked.sort_by(|a: &VictimOrder, b| {
                a.staying.cmp(&b.staying).then(usage(b).total_cmp(&usage(a)))
            });
        }
        Candidates {
            holders,
            ranked: ranked.into_iter(),
            workloads: self.workloads,
            goal,
            max_priority: max_priority.unwrap_or_default(),
            newer_than: (policy == PreemptionPolicy::LowerOrNewerEqualPriority).then_some(self.key),
        }
    }

    /// Ends a search, in which the victims `taken` have been uncharged. If they are enough, each but the last is spared
    /// if the rest still are, latest first.
    fn minimize(
        &mut self,
        mut taken: Vec<Victim<'a>>,
        is_enough: impl Fn(&mut Capacity) -> bool,
    ) -> Option<Vec<Victim<'a>>> {
        let success = !taken.is_empty() && is_enough(self.capacity);
        let offered = if success { taken.len() - 1 } else { 0 };
        for index in (0..offered).rev() {
            self.capacity.occupy(taken[index].admission);
            if is_enough(self.capacity) {
                taken.remove(index);
            } else {
                self.capacity.vacate(taken[index].admission);
            }
        }
        for victim in &taken {
            self.capacity.occupy(victim.admission);
        }
        success.then_some(taken)
    }
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    order: VictimOrder,
    admission: &'a Admission,
}

impl<'a> Candidate<'a> {
    fn into_victim(self, reason: PreemptionReason) -> Victim<'a> {
        Victim { id: self.order.id(), admission: self.admission, reason }
    }
}

#[derive(Clone)]
struct Candidates<'a, 'g> {
    holders: btree_set::Iter<'a, VictimOrder>,
    /// The order that replaces `holders` under admission fair sharing: the LocalQueue group that
    /// has used most gives first.
    ranked: std::vec::IntoIter<VictimOrder>,
    workloads: &'a Workloads,
    goal: Goal<'g>,
    max_priority: i64,
    /// The preemptor's key, if at its priority only workloads queued after it are candidates.
    newer_than: Option<QueueKey>,
}

impl<'a> Iterator for Candidates<'a, '_> {
    type Item = Candidate<'a>;

    fn next(&mut self) -> Option<Candidate<'a>> {
        loop {
            let order = self.holders.next().copied().or_else(|| self.ranked.next())?;
            if i64::from(order.priority) > self.max_priority {
                // Holders that stay are sorted by priority, so none after this one qualifies.
                if order.staying && self.ranked.len() == 0 {
                    return None;
                }
                continue;
            }
            let workload = &self.workloads[order.id()];
            let Some(QuotaReservation { admission, is_unstoppable, .. }) =
                workload.quota_reservation()
            else {
                debug_assert!(false, "a listed holder holds quota");
                continue;
            };
            let is_older = self.newer_than.is_some_and(|key| {
                order.priority == key.priority.0 && workload.queued_at <= key.queued_at
            });
            let is_spared = order.staying && self.goal.spared.binary_search(&order.id()).is_ok();
            let helps =
                admission.grants.iter().any(|it| self.goal.contested.contains(&it.flavor_resource));
            if helps && !is_older && !is_spared && !is_unstoppable {
                return Some(Candidate { order, admission });
            }
        }
    }
}
