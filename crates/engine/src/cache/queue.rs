//! What the scheduler keeps for each queue between cycles.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use smallvec::SmallVec;

use crate::assign::LastTriedFlavors;
use crate::local_queue_groups::LocalQueueGroups;
use crate::{Admission, FlavorResource, QueueSpec, QuotaReservation, Second, Workload, WorkloadId};

#[derive(Clone, Default)]
pub(crate) struct Queue {
    pub spec: QueueSpec,
    /// Each resource of each flavor of each of the spec's groups.
    pub flavor_resources: SmallVec<[FlavorResource; 2]>,
    pub pending: LocalQueueGroups,
    pub holders: BTreeSet<VictimOrder>,
    pub head_state: Option<HeadState>,
    pub lookahead: Lookahead,
    /// The last head that was committed had victims, and left them because another head needed the same room.
    pub has_skipped_preemption: bool,
    /// The queue is in the cache's `skipping_queues`.
    pub has_skipped_classes: bool,
    /// The queue is in its tree's `backlog`.
    pub is_in_backlog: bool,
    /// The queue is in its tree's `ready`.
    pub is_listed_as_ready: bool,
}

impl Queue {
    /// A rank that no victim from this queue comes before. Losses change with time, so under `least-loss` it is a bound.
    pub fn first_victim(&self) -> Option<VictimOrder> {
        let first = *self.holders.first()?;
        let is_by_loss = self.spec.policies.prefers_least_loss;
        Some(if is_by_loss {
            VictimOrder { since: Reverse(Second(i64::MAX)), ..first }
        } else {
            first
        })
    }

    pub fn set_spec(&mut self, spec: QueueSpec) {
        self.flavor_resources.clear();
        for group in &spec.groups {
            for &flavor in &group.flavors {
                self.flavor_resources.extend(
                    group.resources.iter().map(|&resource| FlavorResource { resource, flavor }),
                );
            }
        }
        self.pending.forget_needs();
        if spec.strict_fifo {
            self.pending.retry();
            self.pending.clear_sticky();
        }
        self.spec = spec;
    }
}

/// What is known of the ready classes at the front of a queue, which are sure to fail.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lookahead {
    /// The cache's generation in which the two counts hold.
    pub generation: u64,
    /// How many ready classes are left after those.
    pub after_failing: usize,
    /// How many are left after the first of those that take one cycle each.
    pub after_one_cycle: usize,
    /// A class that was skipped since the last retry may have to be looked at again after a start.
    pub may_lapse: bool,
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

    /// The rank under `least-loss`: that of a holder of one GPU which has run for long enough to lose as much.
    pub fn by_loss(self, holder: &Workload, now: Second) -> Self {
        let since = holder.quota_reservation().map_or(now, |it| it.since);
        Self {
            since: Reverse(Second(now.0.saturating_sub(holder.run_time().loss(since, now)))),
            ..self
        }
    }

    /// Whether this holder or a later one may have at most this priority. Those that stay are sorted by it.
    pub fn may_lead_to(&self, max_priority: i64) -> bool {
        !self.staying || i64::from(self.priority) <= max_priority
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
    pub cleared: Option<Box<Admission>>,
    /// The number of attempts in a row that have failed.
    pub failures: u32,
}

impl HeadState {
    pub fn new(workload: WorkloadId) -> Self {
        let (last_tried, goes_first, cleared) = Default::default();
        Self { workload, last_tried, goes_first, cleared, failures: 0 }
    }
}
