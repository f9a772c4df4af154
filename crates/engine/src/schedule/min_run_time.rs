//! When a preemptor can start whose victims have yet to have their minimum run time.

use super::plan::{Bounds, PendingWorkload, Planner, Verdict};
use crate::Second;
use crate::assign::Assignment;

impl Planner<'_> {
    /// The first way in that the end of minimum run times opens, if the last search has passed over any holder for that.
    pub(super) fn after_min_run_times(
        &mut self,
        pending: PendingWorkload,
        bounds: Bounds,
    ) -> Option<(Box<Assignment>, Verdict)> {
        let mut earliest =
            self.cache.min_run_times.first_end.take().filter(|_| !bounds.is_sure_to_fail)?;
        let (mut assignment, mut latest) = self.plan_as_of(Second(i64::MAX), pending, bounds)?;
        while earliest < latest {
            let middle = Second(earliest.0 + (latest.0 - earliest.0) / 2);
            match self.plan_as_of(middle, pending, bounds) {
                Some(found) => (assignment, latest) = found,
                None => earliest = self.cache.min_run_times.first_end.take().unwrap_or(latest),
            }
        }
        assignment.last_tried.clear();
        (latest > self.cache.now).then_some((assignment, Verdict::TooEarly(latest)))
    }

    /// The way in at a later time if nothing else changed, and when the last of its victims may be preempted.
    fn plan_as_of(
        &mut self,
        time: Second,
        pending: PendingWorkload,
        bounds: Bounds,
    ) -> Option<(Box<Assignment>, Second)> {
        self.cache.min_run_times.first_end.take();
        self.cache.min_run_times.as_of = Some(time);
        let (assignment, verdict) = self.plan_under(pending, bounds);
        self.cache.min_run_times.as_of = None;
        let cache = &*self.cache;
        let ends = verdict.victims().filter_map(|id| {
            let victim = &cache.workloads[id];
            cache.min_run_times.end_of(id, victim, &cache.spec(victim.queue()?).policies)
        });
        let last = ends.max().unwrap_or(cache.now);
        verdict.can_start().then_some((assignment, last))
    }
}
