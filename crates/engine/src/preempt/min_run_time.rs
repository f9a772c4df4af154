//! The holders that may not be preempted yet.

use std::cell::Cell;

use foldhash::HashSet;

use crate::{QueuePolicies, Second, Workload, WorkloadId};

#[derive(Clone, Default)]
pub(crate) struct MinRunTimes {
    /// The time at which to judge, for a question about a later one than the present.
    pub as_of: Option<Second>,
    /// The workloads that the present round has started. They do not run yet, so they have nothing to lose.
    pub unannounced: HashSet<WorkloadId>,
    /// The first time at which a holder that a search has passed over may be preempted.
    pub first_end: Cell<Option<Second>>,
}

impl MinRunTimes {
    /// When a holder has had its minimum run time. Absent if it has none.
    pub fn end_of(
        &self,
        id: WorkloadId,
        holder: &Workload,
        policies: &QueuePolicies,
    ) -> Option<Second> {
        let held =
            holder.quota_reservation().filter(|it| policies.min_run_seconds > 0 && !it.evicted)?;
        let start = held.since.after(holder.run_time().seconds_to_admission);
        (!self.unannounced.contains(&id)).then(|| start.after(policies.min_run_seconds))
    }

    pub fn spares(
        &self,
        id: WorkloadId,
        holder: &Workload,
        policies: &QueuePolicies,
        now: Second,
    ) -> bool {
        let end = self.end_of(id, holder, policies).filter(|it| *it > self.as_of.unwrap_or(now));
        self.first_end.set(end.into_iter().chain(self.first_end.get()).min());
        end.is_some()
    }
}
