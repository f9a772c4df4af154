//! Why a workload is pending, worked out on demand by the code that decides.

use super::plan::{PendingWorkload, Planner, Verdict};
use crate::assign::LastTriedFlavors;
use crate::cache::{Cache, Queue};
use crate::run_time::End;
use crate::timeline::{Conflict, Future};
use crate::tree::CohortTree;
use crate::{Admission, Lifetime, QuotaNodeId, Second, StartTime, Wait, WaitCause, WorkloadId};

/// Explains the waits in one tree. It leaves the cache as it found it.
pub(crate) struct WaitExplainer<'a> {
    pub root: QuotaNodeId,
    pub cache: &'a mut Cache,
    pub tree: &'a CohortTree,
}

impl WaitExplainer<'_> {
    pub fn explain(mut self, id: WorkloadId) -> Option<Wait> {
        let (queue, key, shape) = self.cache.pending(id)?;
        let shape = shape.clone();
        let pending = PendingWorkload::new(queue, key, &shape);
        // The tree's deferred starts would count on top of their victims.
        let released = self.cache.capacity.release_all(Lifetime::UntilNextRound(self.root));
        let shortages = self.planner().shortages(pending, 0);
        for reservation in released {
            self.cache.capacity.reserve(reservation);
        }
        Some(Wait { cause: self.cause(pending), shortages })
    }

    fn planner(&mut self) -> Planner<'_> {
        Planner::new(self.cache, &self.tree.history)
    }

    fn cause(&mut self, pending: PendingWorkload) -> WaitCause {
        let queue = &self.cache.queues[pending.queue.index()];
        if let victims @ 1.. = self.tree.deferred.victims_of(pending.key.id).len() {
            return WaitCause::Preempting { victims };
        }
        let deferred = &self.tree.deferred;
        if let victims @ 1.. = deferred.awaited_by(pending.key.id) {
            return WaitCause::AwaitingVictims { victims };
        }
        // A ban can concern a workload whose start is deferred, which planning does not see.
        if !deferred.starts().is_empty() && queue.pending.is_banned(pending.key) {
            return WaitCause::PreemptionBanned;
        }
        let head = queue.pending.head().map(|(head, _)| head.id);
        match self.reserved_start(pending.key.id) {
            Some(StartTime::AfterMinRunTime(until)) => return WaitCause::MinRunTime { until },
            Some(time) => {
                let is_banned = self.tree.history.spared_by(None).is_some()
                    && self.planner().plan(pending).1 == Verdict::Banned;
                return WaitCause::Reserved { at: time.second(), is_banned };
            }
            None => {}
        }
        let (assignment, verdict) = self.planner().plan(pending);
        match verdict {
            Verdict::Conflicts(Conflict { with: Some(owner), .. }) => WaitCause::ReservedFor {
                owner,
                at: self.reserved_start(owner).and_then(StartTime::second),
            },
            Verdict::Conflicts(Conflict { at, with: None }) => WaitCause::QuotaEnds { at },
            Verdict::TooEarly(until) => WaitCause::MinRunTime { until },
            Verdict::Fits | Verdict::Preempts(_) => match head {
                Some(head) if head != pending.key.id => WaitCause::Behind { head },
                _ => (self.head_that_holds_room(&assignment.admission))
                    .map_or(WaitCause::LostRace, |head| WaitCause::HeldFor { head }),
            },
            Verdict::Banned => WaitCause::PreemptionBanned,
            Verdict::Stuck => WaitCause::NoRoom,
            Verdict::NoFit => {
                if !self.never_fits(pending) {
                    return WaitCause::NoRoom;
                }
                self.first_change_that_fits(pending)
                    .map_or(WaitCause::NeverFits, |at| WaitCause::QuotaBegins { at })
            }
        }
    }

    fn reserved_start(&self, id: WorkloadId) -> Option<StartTime> {
        Some(self.cache.timelines.get(self.root)?.starts.of(id)?.time)
    }

    fn never_fits(&mut self, pending: PendingWorkload) -> bool {
        let slack = pending.shape.slack().map_or(0, |(_, most)| most);
        let at_smallest = self.planner().shortages(pending, slack);
        let spec = self.cache.spec(pending.queue);
        at_smallest.iter().any(|it| it.is_hopeless(spec)) && !self.fits_other_flavors_alone(pending)
    }

    /// The time of the first change of quota after which a workload would fit if nothing ran.
    fn first_change_that_fits(&mut self, pending: PendingWorkload) -> Option<Second> {
        let holders = self
            .cache
            .timeline_of(pending.queue)
            .filter(|it| !it.quota_changes.is_empty())
            .map(|_| self.cache.holders_under(self.root));
        let (mut holders, history) = (holders?, &self.tree.history);
        holders.sort_unstable();
        holders.iter().for_each(|id| self.cache.vacate(*id));
        let found = self.cache.with_timeline(pending.queue, |timeline, cache| {
            let (mut future, mut found) = (Future::new(timeline, cache, 0..0, &holders), None);
            while found.is_none()
                && let Some((at, _)) = future.pass_point(End::UNKNOWN, cache)
            {
                let plan = Planner::for_free_room(cache, history)
                    .plan_in_free_room(pending, Default::default());
                found = plan.map(|_| at);
            }
            future.end(cache);
            found
        });
        holders.iter().for_each(|id| self.cache.occupy(*id));
        found?
    }

    /// Whether a workload would start with nothing running, at any of the tries that it gets. A pod set may have no hope
    /// only because an earlier one has taken its flavor.
    fn fits_other_flavors_alone(&mut self, pending: PendingWorkload) -> bool {
        let groups = &self.cache.spec(pending.queue).groups;
        let flavors = groups.iter().map(|it| it.flavors.len()).max().unwrap_or(0);
        let sets = pending.shape.pod_sets().len();
        if sets < 2 || flavors < 2 {
            return false;
        }
        let holders = self.cache.holders_under(self.root).into_iter();
        let held: Vec<_> = holders
            .filter_map(|id| Some(self.cache.workloads.quota_reservation(id)?.admission.clone()))
            .collect();
        held.iter().for_each(|it| self.cache.capacity.vacate(it));
        let mut last_tried = LastTriedFlavors::new();
        let answer = (0..sets * flavors).any(|_| {
            let (assignment, verdict) =
                self.planner().plan(PendingWorkload { last_tried: &last_tried, ..pending });
            last_tried = assignment.last_tried;
            verdict != Verdict::NoFit
        });
        held.iter().for_each(|it| self.cache.capacity.occupy(it));
        answer
    }

    /// The stuck head of a strict queue, if `wanted` does not fit beside the room that it holds.
    fn head_that_holds_room(&mut self, wanted: &Admission) -> Option<WorkloadId> {
        self.tree.backlog().iter().copied().filter(|it| *it != wanted.queue).find_map(|queue| {
            let Queue { spec, pending, .. } = &self.cache.queues[queue.index()];
            if !spec.strict_fifo || !spec.active {
                return None;
            }
            let (key, shape) = pending.head()?;
            let shape = &shape.clone();
            let (assignment, verdict) =
                self.planner().plan(PendingWorkload::new(queue, key, shape));
            if verdict != Verdict::Stuck {
                return None;
            }
            let held = assignment
                .held_room(&self.cache.queues[queue.index()].spec, &mut self.cache.capacity)?;
            (!self.cache.capacity.with(&held, |capacity| capacity.fits(wanted, None)))
                .then_some(key.id)
        })
    }
}
