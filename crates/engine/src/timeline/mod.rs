//! What is known of each tree's future: when its holders end, which starts are reserved, and how its quotas change.
//!
//! Only a tree with a policy that needs it has a timeline, so the others pay nothing for it.

mod all;
mod backfill_order;
mod conflict;
mod future;
mod overdue;
mod reserved_start;

use std::collections::BTreeSet;

use crate::run_time::End;
use crate::{
    FlavorResource, QueueId, Quota, QuotaNodeId, QuotaReservation, Second, Workload, WorkloadId,
};
pub(crate) use all::Timelines;
use backfill_order::BackfillOrder;
pub(crate) use conflict::{Conflict, Run};
pub(crate) use future::{Future, Point};
use overdue::Overdue;
pub use reserved_start::StartTime;
pub(crate) use reserved_start::{ReservedStart, ReservedStarts};

/// Since when a workload has waited, and the workload. The oldest sorts first.
pub(crate) type Age = (Second, WorkloadId);

/// New quotas that the caller will set at a later time.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaChange {
    pub at: Second,
    /// The time from which a workload without a time limit counts as running past the change. Absent if it never does.
    pub applies_to_unlimited_from: Option<Second>,
    /// The quotas, each of which its quota node declares already.
    pub quotas: Vec<(QuotaNodeId, FlavorResource, Quota)>,
}

#[derive(Clone, Default)]
pub(crate) struct Timeline {
    /// The holders, by the time at which each is gone.
    ends: BTreeSet<(End, WorkloadId)>,
    /// The holders that can be evicted for a reserved start, by the time since which each has waited.
    evictable: BTreeSet<Age>,
    pub starts: ReservedStarts,
    /// The changes of this tree's quotas, in the order in which they are made.
    pub quota_changes: Vec<QuotaChange>,
    pub overdue: Overdue,
    pub backfill_order: BackfillOrder,
    /// Room has been freed, so a reserved start may be possible earlier.
    pub has_freed: bool,
    /// Something has taken room without regard to the reserved starts, so one may no longer be possible.
    pub needs_check: bool,
    /// Room may be gone for good, so a start that is not known may never be possible.
    pub has_lost_room: bool,
    /// The first time at which a minimum run time ends that a workload waits for.
    pub retry_at: Option<Second>,
}

impl Timeline {
    /// Whether nothing in the future can keep a workload from starting.
    pub fn is_clear(&self) -> bool {
        self.starts.is_empty() && self.quota_changes.is_empty()
    }

    /// The holders that can be evicted for a workload: those that have waited less long than it has.
    pub fn evictable_for(&self, waiting: Age) -> impl Iterator<Item = WorkloadId> {
        self.evictable.range(waiting..).map(|(_, id)| *id).filter(move |it| *it != waiting.1)
    }

    pub fn has_known_end(&self) -> bool {
        self.ends.first().is_some_and(|it| it.0 < End::UNKNOWN)
    }

    pub fn has_evictable(&self) -> bool {
        !self.evictable.is_empty()
    }

    /// When time alone gives the tree something to decide.
    pub fn wake_at(&self, now: Second) -> Option<Second> {
        // A start may have been kept from moving earlier, so no holder need end at its time.
        let start = self.starts.next_time_after(now);
        let overdue = self.overdue.next_time().filter(|_| self.starts.has_room());
        [start, overdue, self.retry_at].into_iter().flatten().min()
    }

    /// Takes a workload's start away. It gets another when it is `due` one.
    pub fn drop_start(&mut self, id: WorkloadId, due: Option<(QueueId, Second)>) {
        self.starts.retain(|it| it.workload != id);
        self.wait_for_start(id, due);
    }

    pub fn wait_for_start(&mut self, id: WorkloadId, due: Option<(QueueId, Second)>) {
        if let Some((queue, at)) = due {
            self.overdue.insert(queue, (at, id));
        }
    }

    fn add_holder(&mut self, id: WorkloadId, workload: &Workload, held: &QuotaReservation) {
        let end = end_of(workload, held);
        self.ends.insert((end, id));
        self.has_lost_room |= end == End::NEVER;
        // An owner may take what a start was to borrow after a change of quota.
        self.needs_check |= !self.quota_changes.is_empty();
        if workload.run_time().is_evictable && !held.evicted {
            self.evictable.insert((workload.queued_at, id));
        }
    }

    fn remove_holder(&mut self, id: WorkloadId, workload: &Workload, held: &QuotaReservation) {
        let was_listed = self.ends.remove(&(end_of(workload, held), id));
        debug_assert!(was_listed, "a holder is on its tree's timeline");
        self.evictable.remove(&(workload.queued_at, id));
        // The round after an eviction has counted the victim as gone already.
        self.has_freed |= !held.evicted;
    }
}

fn end_of(workload: &Workload, held: &QuotaReservation) -> End {
    let run_time = workload.run_time();
    match held {
        QuotaReservation { is_unstoppable: true, .. } => End::NEVER,
        QuotaReservation { evicted: true, .. } => End::at(Second(i64::MIN)),
        _ => run_time.end(held.since.after(run_time.seconds_to_admission)),
    }
}
