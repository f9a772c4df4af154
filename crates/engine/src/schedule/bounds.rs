//! The most that a workload could get in its queue, by any means. A class that needs more is sure to fail.
//!
//! Each bound errs upwards. One that is too high costs a try, and one that is too low would change a decision.

use std::cell::OnceCell;
use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::cache::{Cache, Queue};
use crate::needs::{GroupNeed, Needs};
use crate::pending_queue::QueueKey;

use crate::work::count_steps;
use crate::{
    Amount, FlavorResource, PreemptionPolicy, QueueId, QuotaNodeId, ResourceId, Second, Share,
};

/// The most holders that are added up. With more to evict, a try is unlikely to fail, and cheaper than the sum.
const MAX_SUMMED_HOLDERS: usize = 64;

/// What is known of a class that is sure to fail.
#[derive(Clone, Copy)]
pub(super) struct Failure {
    pub takes_one_cycle: bool,
    /// A start may let it in although no room is freed, and it would then be looked at again.
    pub may_lapse: bool,
}

/// The bounds on one flavor resource. A request starts only if all of it is within the same one of the last three.
#[derive(Clone, Copy)]
struct Bound {
    resource: ResourceId,
    available: Amount,
    /// With victims from the queue itself alone, and from those that yield.
    within_queue: Amount,
    /// By taking back what the queue, or a cohort above it, has lent.
    by_reclaiming: Amount,
    /// By evicting others in order to borrow, or to use quota that is granted.
    by_borrowing: Amount,
}

/// The part of a workload's key that decides whom it may evict. A lower one may evict all that a higher one may.
type Rights = (Reverse<i32>, Second);

/// The bounds of one queue as things stand. They are worked out when they are first needed.
pub(super) struct Bounds<'a> {
    cache: &'a Cache,
    queue: QueueId,
    /// The rights that the rest is for.
    rights: Option<Rights>,
    /// The bounds, in the order of [`Queue::flavor_resources`].
    bounds: SmallVec<[Bound; 4]>,
    has_own_victims: bool,
    /// The highest priority of a victim from another queue. Absent if there can be none.
    max_priority: Option<i64>,
    has_other_victims: OnceCell<bool>,
}

impl<'a> Bounds<'a> {
    /// The cache's borrowers must be up to date.
    pub fn new(cache: &'a Cache, queue: QueueId) -> Self {
        let (rights, bounds, has_own_victims, max_priority, has_other_victims) = Default::default();
        Self { cache, queue, rights, bounds, has_own_victims, max_priority, has_other_victims }
    }

    /// How a class fails, if it is sure to. It is cheapest to ask in the order of service.
    #[inline]
    pub fn failure(&mut self, key: QueueKey, needs: &Needs) -> Option<Failure> {
        count_steps(1);
        let preemption = self.cache.spec(self.queue).preemption;
        let uses = |policy| [preemption.within_queue, preemption.within_cohort].contains(&policy);
        let by_age = uses(PreemptionPolicy::LowerOrNewerEqualPriority);
        let rights = (
            if preemption.evicts() { key.priority } else { Reverse(0) },
            if by_age { key.queued_at } else { Second(0) },
        );
        if self.rights.is_some_and(|known| known <= rights) {
            let failure = self.judge(needs);
            if failure.is_some() || self.rights == Some(rights) {
                return failure;
            }
        }
        self.rights = Some(rights);
        self.work_out(key);
        self.judge(needs)
    }

    fn judge(&self, needs: &Needs) -> Option<Failure> {
        let over_limit = self.is_over_limit(needs);
        if over_limit && needs.fails_in_one_cycle {
            return Some(Failure { takes_one_cycle: true, may_lapse: needs.is_rechecked });
        }
        let mut failure =
            over_limit.then_some(Failure { takes_one_cycle: false, may_lapse: needs.is_rechecked });
        for need in &needs.groups {
            let fits = |bound: fn(&Bound) -> Amount| self.fits(need, bound);
            let could_reclaim = fits(|it| it.by_reclaiming);
            // A class of several cycles is looked at again in ways that a skipped one is not.
            if (could_reclaim && (!need.fails_in_one_cycle || self.has_other_victims()))
                || fits(|it| it.within_queue)
                || fits(|it| it.by_borrowing)
            {
                continue;
            }
            let may_lapse = needs.is_rechecked || could_reclaim;
            failure = Some(Failure { takes_one_cycle: need.fails_in_one_cycle, may_lapse });
            if need.fails_in_one_cycle {
                break;
            }
        }
        failure
    }

    #[inline]
    fn fits(&self, need: &GroupNeed, bound: fn(&Bound) -> Amount) -> bool {
        need.fits(|index| bound(&self.bounds[index]))
    }

    /// Whether a namespace limit has no room, and no victim will be credited to it. Only a lack of quota calls for victims.
    fn is_over_limit(&self, needs: &Needs) -> bool {
        let has_quota = || {
            needs.totals.iter().all(|(resource, total)| {
                self.bounds.iter().all(|it| it.resource != *resource || *total <= it.available)
            })
        };
        self.cache.capacity.limits.exceeded(&needs.charges).any(|it| {
            !it.credits_victims
                || has_quota()
                || !(self.has_own_victims || self.has_other_victims())
        })
    }

    fn has_other_victims(&self) -> bool {
        *self.has_other_victims.get_or_init(|| !self.other_victims(self.max_priority).is_empty())
    }

    fn work_out(&mut self, key: QueueKey) {
        let (cache, queue) = (self.cache, self.queue);
        let (ledger, spec) = (&cache.capacity.ledger, cache.spec(queue));
        let own = self.own_victims(key);
        let yielding = || cache.yielding.to(queue, &cache.queues, ledger);
        let has_yielding = yielding().next().is_some();
        // Neither those that yield nor the victims for a grant depend on a policy.
        let has_grant = !spec.granted.is_empty();
        self.has_own_victims =
            has_yielding || has_grant || own.as_ref().is_none_or(|it| !it.is_empty());
        let freed = |wanted| match &own {
            Some(own) => own.iter().find(|(it, _)| *it == wanted).map_or(Amount::ZERO, |it| it.1),
            None => ledger.cell(queue, wanted).usage,
        };
        let max_priority = spec.preemption.within_cohort.max_priority(key);
        (self.max_priority, self.has_other_victims) = (max_priority, OnceCell::new());
        let others = self.other_victims(max_priority.filter(|_| cache.policy.is_fair()));
        let evicts_to_borrow = spec.preemption.while_borrowing.is_some() && {
            let while_borrowing = spec.preemption.max_priority_while_borrowing(key);
            !self.other_victims(max_priority.min(Some(while_borrowing))).is_empty()
        };

        let root = ledger.root(queue).filter(|_| !others.is_empty());
        let is_strict =
            root.is_some_and(|it| cache.borrowers.does_every_victim_lower_shares(it, ledger));

        self.bounds.clear();
        for &it in &cache.queues[queue.index()].flavor_resources {
            let available = ledger.available(queue, it);
            let (cell, covered) = (ledger.cell(queue, it), ledger.most_covered(queue, it));
            let (by_reclaiming, by_borrowing) = if max_priority.is_none() {
                (Amount::ZERO, Amount::ZERO)
            } else if cache.policy.is_fair() {
                let within = others.iter().filter_map(|(ours, highest)| {
                    Some(ledger.most_within_share(queue, it, *ours, (*highest)?, is_strict, freed))
                });
                (covered.max(available), within.max().unwrap_or_default())
            } else {
                let nominal = cell.quota - cell.usage + freed(it);
                (
                    covered.max(nominal),
                    if evicts_to_borrow { Amount::UNLIMITED } else { Amount::ZERO },
                )
            };
            // What a policy allows depends on shares and on who borrows, which change when those that yield are gone.
            let (yielded, by_borrowing) = match has_yielding {
                true if spec.preemption.evicts() || has_grant => (Amount::ZERO, Amount::UNLIMITED),
                true => (yielding().map(|of| ledger.cell(of, it).usage).sum(), by_borrowing),
                false if has_grant => (Amount::ZERO, by_borrowing.max(cell.quota - cell.usage)),
                false => (Amount::ZERO, by_borrowing),
            };
            self.bounds.push(Bound {
                resource: it.resource,
                available,
                within_queue: available + freed(it) + yielded,
                by_reclaiming,
                by_borrowing: match by_borrowing.is_positive() {
                    true => by_borrowing.min(ledger.maximum(queue.into(), it)),
                    false => by_borrowing,
                },
            });
        }
    }

    /// What the holders that a workload may evict in its own queue have. Absent if they are too many to add up.
    fn own_victims(&self, key: QueueKey) -> Option<SmallVec<[(FlavorResource, Amount); 4]>> {
        let Queue { spec, holders, .. } = &self.cache.queues[self.queue.index()];
        let mut all = SmallVec::<[(FlavorResource, Amount); 4]>::new();
        let Some(max_priority) = spec.preemption.within_queue.max_priority(key) else {
            return Some(all);
        };
        let holders = holders.iter().take_while(|it| it.may_lead_to(max_priority));
        let mut summed = 0;
        for holder in holders {
            count_steps(1);
            let workload = &self.cache.workloads[holder.id()];
            if !spec.preemption.within_queue.allows(key, workload) {
                continue;
            }
            summed += 1;
            if summed > MAX_SUMMED_HOLDERS {
                return None;
            }
            for grant in workload.quota_reservation().iter().flat_map(|it| &it.admission.grants) {
                match all.iter_mut().find(|(it, _)| *it == grant.flavor_resource) {
                    Some((_, total)) => *total += grant.amount,
                    None => all.push((grant.flavor_resource, grant.amount)),
                }
            }
        }
        Some(all)
    }

    /// The quota nodes of the queue's path that have a sibling with a holder of at most this priority to give. Under fair
    /// sharing, each has the highest share of such a sibling.
    fn other_victims(
        &self,
        max_priority: Option<i64>,
    ) -> SmallVec<[(QuotaNodeId, Option<Share>); 4]> {
        let Some(max_priority) = max_priority else { return SmallVec::new() };
        let Cache { capacity, queues, borrowers, .. } = self.cache;
        let has_holder = |node: QuotaNodeId| {
            max_priority == i64::MAX
                || queues[node.index()]
                    .holders
                    .first()
                    .is_none_or(|it| it.may_lead_to(max_priority))
        };
        let mut all = SmallVec::new();
        for edge in capacity.ledger.edges(self.queue) {
            if let Some(first) = borrowers.first(edge, max_priority, &capacity.ledger, &has_holder)
            {
                all.push((edge.0, first.share.map(|it| it.0)));
            }
        }
        all
    }
}
