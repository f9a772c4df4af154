//! The members of each equivalence class, by how likely each is to be backfilled.
//!
//! Time limits are no part of a class, or nearly every workload would be alone in its own. So when the first of a class
//! would run into reserved room, this finds the others that may not.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::Age;
use crate::{QueueId, Second, Shape, TimeLimit, Workload, WorkloadId};

/// An equivalence class. Two shapes can share a fingerprint, which costs only a try.
type Class = (QueueId, u64, i32);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// The workload is evictable, and has waited since this time.
    Evictable(Second),
    Limited(u32),
    Unlimited,
}

/// An absent workload sorts before all others, and begins a search.
#[derive(Clone, Default)]
pub(crate) struct BackfillOrder(BTreeSet<(Class, Rank, Option<WorkloadId>)>);

impl BackfillOrder {
    pub fn set(&mut self, id: WorkloadId, workload: &Workload, class: Class, is_pending: bool) {
        let run_time = workload.run_time();
        let by_limit = match run_time.limit {
            TimeLimit::Seconds(limit) => Rank::Limited(limit),
            TimeLimit::Absent | TimeLimit::Endless => Rank::Unlimited,
        };
        let by_age = run_time.is_evictable.then_some(Rank::Evictable(workload.queued_at));
        for entry in [by_limit].into_iter().chain(by_age).map(|rank| (class, rank, Some(id))) {
            if is_pending {
                self.0.insert(entry)
            } else {
                self.0.remove(&entry)
            };
        }
    }

    /// The members that are worth a try: the one with the shortest limit if that is at most `seconds`, the first evictable
    /// one that came after `after`, and the first without a limit if such a one `may_be_unlimited`.
    pub fn candidates(
        &self,
        (queue, shape, priority): (QueueId, &Shape, i32),
        seconds: i64,
        after: Option<Age>,
        may_be_unlimited: bool,
    ) -> SmallVec<[WorkloadId; 3]> {
        let class = (queue, shape.fingerprint(), priority);
        let first = |rank, after| {
            let mut from = self.0.range((class, rank, after)..).filter(|it| it.2 != after);
            from.next().filter(|it| it.0 == class).and_then(|it| Some((it.1, it.2?)))
        };
        let shortest = first(Rank::Limited(0), None)
            .filter(|it| matches!(it.0, Rank::Limited(limit) if i64::from(limit) <= seconds));
        let since = Rank::Evictable(after.map_or(Second(i64::MIN), |it| it.0));
        let evictable =
            first(since, after.map(|it| it.1)).filter(|it| matches!(it.0, Rank::Evictable(_)));
        let unlimited = may_be_unlimited.then(|| first(Rank::Unlimited, None)).flatten();
        [shortest, evictable, unlimited].into_iter().flatten().map(|(_, id)| id).collect()
    }
}
