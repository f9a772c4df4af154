//! Finding whom to evict. A search changes the room as it goes, and leaves it as it was.

mod borrowers;
mod classical;
mod fair;
mod fair_pass;
mod granted;
mod min_run_time;
mod overdraft;
mod rights;
mod yielding;

use std::collections::btree_set;

use crate::cache::{Queue, VictimOrder, Workloads, YieldingQueues};
use crate::capacity::Capacity;
use crate::pending_queue::QueueKey;
use crate::placement::PlacementRequest;
use crate::tree::Spared;
use crate::work::count_steps;
use crate::{
    Admission, Amount, FlavorResource, Grant, LocalQueueGroup, Policy, PreemptionPolicy, QueueId,
    QueuePolicies, QueueSpec, QuotaNodeId, QuotaReservation, ResourceId, Second, Workload,
    WorkloadId,
};
pub(crate) use borrowers::Borrowers;
pub(crate) use min_run_time::MinRunTimes;
pub(crate) use overdraft::overdraft_victims;
pub(crate) use rights::Rights;

/// What gave the preemptor the right to evict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PreemptionReason {
    Priority,
    Reclamation,
    FairSharing,
    ReclamationWhileBorrowing,
    /// The victim had said that it can be evicted for a reserved start.
    ReservedStart,
    /// The preemptor has quota from a grant, and needs the victim's nodes to use it.
    QuotaGrant,
    /// The victim's queue yields, and the preemptor's does not.
    OverBudget,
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
    pub borrowers: &'a Borrowers,
    pub yielding: &'a YieldingQueues,
    /// The present, and who has yet to have a minimum run time. Absent where no queue has such policies.
    pub time: Option<(Second, &'a MinRunTimes)>,
    pub queue: QueueId,
    pub key: QueueKey,
    /// The holders that may not be evicted because of the history of evictions.
    pub spared: Option<&'a Spared<'a>>,
    pub may_evict: bool,
    /// The workload takes only what its queue's nominal quota covers.
    pub within_nominal: bool,
    /// The last search for one amount. For a workload that wants nothing else, the final search would repeat it.
    pub last_search: Option<LastSearch<'a>>,
}

/// An amount that victims were looked for, and those that were found.
type LastSearch<'a> = ((FlavorResource, Amount), Option<Vec<Victim<'a>>>);

/// What the victims must make room for.
type Goal<'g> = &'g GoalParts<'g>;

struct GoalParts<'g> {
    preemptor: QueueKey,
    wanted: &'g Admission,
    request: Option<&'g PlacementRequest>,
    contested: &'g [FlavorResource],
    spared: Option<&'g Spared<'g>>,
    /// What the search needs for the policies of the victims' queues. Absent where no queue has any.
    policies: Option<(Second, &'g MinRunTimes, Rights)>,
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
        let is_one_amount =
            request.is_none() && wanted.charges.is_empty() && wanted.grants.len() == 1;
        if let Some((asked, victims)) = self.last_search.take()
            && is_one_amount
            && asked == (wanted.grants[0].flavor_resource, wanted.grants[0].amount)
            && contested == [asked.0]
        {
            return victims;
        }
        let policies = self.time.map(|(now, min_run_times)| {
            (
                now,
                min_run_times,
                Rights::of(self.key, wanted, self.spec(), self.policy, &self.capacity.ledger),
            )
        });
        let goal = &GoalParts {
            preemptor: self.key,
            wanted,
            request,
            contested,
            spared: self.spared,
            policies,
        };
        match self.has_yielding_holders() {
            true => self.yielding_first(goal, |it| it.by_policy(goal)),
            false => self.by_policy(goal),
        }
    }

    fn by_policy(&mut self, goal: Goal) -> Option<Vec<Victim<'a>>> {
        let by_policy = if self.policy.is_fair() { self.fair(goal) } else { self.classical(goal) };
        by_policy.or_else(|| self.for_granted_quota(goal))
    }

    /// The victims for one amount, as if nothing else were wanted.
    pub fn victims_for(
        &mut self,
        flavor_resource: FlavorResource,
        amount: Amount,
    ) -> Option<Vec<Victim<'a>>> {
        let wanted = Admission::of(self.queue, [Grant { pod_set: 0, flavor_resource, amount }]);
        let victims = self.victims(&wanted, None, &[flavor_resource]);
        self.last_search = Some(((flavor_resource, amount), victims.clone()));
        victims
    }

    fn borrows(&self, quota_node: QuotaNodeId, goal: Goal) -> bool {
        goal.contested.iter().any(|it| self.capacity.ledger.borrows(quota_node, *it))
    }

    /// The holders of one queue that the preemptor's policy allows, in the order in which they are taken.
    fn candidates<'g>(&self, queue: QueueId, goal: Goal<'g>) -> Candidates<'a, 'g> {
        let mut candidates = self.in_victim_order(queue, goal);
        let pending = &self.queues[queue.index()].pending;
        let by_loss = self.time.filter(|_| candidates.policies.prefers_least_loss);
        if pending.is_ranked() || by_loss.is_some() {
            let usage = |it: &VictimOrder| {
                let reserved = self.workloads.quota_reservation(it.id());
                pending.usage(reserved.map_or(LocalQueueGroup::NONE, |it| it.local_queue_group))
            };
            let mut ranked: Vec<_> = candidates.by_ref().map(|it| it.order).collect();
            if let Some((now, _)) = by_loss {
                ranked.iter_mut().for_each(|it| *it = it.by_loss(&self.workloads[it.id()], now));
                ranked.sort_unstable();
            }
            ranked.sort_by(|a, b| a.staying.cmp(&b.staying).then(usage(b).total_cmp(&usage(a))));
            (candidates.holders, candidates.ranked) = (Default::default(), ranked.into_iter());
        }
        candidates
    }

    fn in_victim_order<'g>(&self, queue: QueueId, goal: Goal<'g>) -> Candidates<'a, 'g> {
        let preemption = self.spec().preemption;
        let own = queue == self.queue;
        self.allowed_by(
            if own { preemption.within_queue } else { preemption.within_cohort },
            queue,
            goal,
        )
    }

    fn allowed_by<'g>(
        &self,
        policy: PreemptionPolicy,
        queue: QueueId,
        goal: Goal<'g>,
    ) -> Candidates<'a, 'g> {
        let max_priority = policy.max_priority(self.key);
        let holders = max_priority.map(|_| self.queues[queue.index()].holders.iter());
        Candidates {
            holders: holders.unwrap_or_default(),
            ranked: Default::default(),
            workloads: self.workloads,
            goal,
            max_priority: max_priority.unwrap_or_default(),
            policies: &self.queues[queue.index()].spec.policies,
            max_overdue_priority: goal
                .policies
                .map_or(i64::MAX, |it| it.2.max_priority_in(queue, &self.capacity.ledger)),
            policy,
            yielded: &self.queues[queue.index()].spec.yielded,
            takes_yielding: false,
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
    policy: PreemptionPolicy,
    /// The policies of the holders' queue.
    policies: &'a QueuePolicies,
    /// The highest priority of a victim that had waited for its queue's `reserve-after` when it started.
    max_overdue_priority: i64,
    /// The resources that the holders' queue yields.
    yielded: &'a [ResourceId],
    /// The candidates are the holders of those resources, and not the others. A search takes the two apart.
    takes_yielding: bool,
}

impl Candidates<'_, '_> {
    /// Whether its queue's policies keep a holder from being preempted.
    #[inline]
    fn is_exempt(&self, id: WorkloadId, holder: &Workload, held: &QuotaReservation) -> bool {
        self.goal.policies.is_some_and(|(now, min_run_times, _)| {
            let was_overdue = self.policies.overdue_at(holder).is_some_and(|at| at <= held.since);
            (was_overdue && !held.evicted && i64::from(holder.priority) > self.max_overdue_priority)
                || min_run_times.spares(id, holder, self.policies, now)
        })
    }
}

impl<'a> Iterator for Candidates<'a, '_> {
    type Item = Candidate<'a>;

    fn next(&mut self) -> Option<Candidate<'a>> {
        loop {
            let order = self.holders.next().copied().or_else(|| self.ranked.next())?;
            count_steps(1);
            if i64::from(order.priority) > self.max_priority {
                // Holders that stay are sorted by priority, so none after this one qualifies.
                if order.staying && self.ranked.len() == 0 {
                    return None;
                }
                continue;
            }
            let workload = &self.workloads[order.id()];
            let Some(held @ QuotaReservation { admission, is_unstoppable, .. }) =
                workload.quota_reservation()
            else {
                debug_assert!(false, "a listed holder holds quota");
                continue;
            };
            let is_spared =
                || order.staying && self.goal.spared.is_some_and(|it| it.contains(order.id()));
            let helps =
                admission.grants.iter().any(|it| self.goal.contested.contains(&it.flavor_resource));
            let is_yielded = |it: &Grant| {
                self.yielded.contains(&it.flavor_resource.resource) && it.amount.is_positive()
            };
            let yields = !self.yielded.is_empty() && admission.grants.iter().any(is_yielded);
            if helps
                && yields == self.takes_yielding
                && self.policy.allows(self.goal.preemptor, workload)
                && !is_unstoppable
                && !is_spared()
                && !self.is_exempt(order.id(), workload, held)
            {
                return Some(Candidate { order, admission });
            }
        }
    }
}
