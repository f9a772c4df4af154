//! Planning in a tree that has a timeline. A workload starts only if it delays no reserved start, and does not run into
//! a change of quota.

use smallvec::SmallVec;

use super::plan::{Bounds, PendingWorkload, Planner, Verdict};
use crate::assign::Assignment;
use crate::cache::Cache;
use crate::preempt::Rights;
use crate::run_time::End;
use crate::timeline::{Conflict, Future, Run, Timeline};
use crate::{Admission, Amount, QueueId, QuotaReservation, Shape, StartTime, WorkloadId};

type Plan = (Box<Assignment>, Verdict);

/// A start that is about to be made.
#[derive(Clone, Copy)]
pub(super) struct Start<'a> {
    pub workload: WorkloadId,
    pub wanted: &'a Admission,
    /// The holders that make way for it, sorted. They have been uncharged.
    pub gone: &'a [WorkloadId],
    pub run: Run,
}

impl<'a> Start<'a> {
    pub fn now(
        workload: WorkloadId,
        wanted: &'a Admission,
        gone: &'a [WorkloadId],
        cache: &Cache,
    ) -> Self {
        Self { workload, wanted, gone, run: Run::new(cache.now, workload, cache) }
    }

    /// The reserved starts that take room during the run. One that the run can be evicted for still counts if it has a time,
    /// since it may leave the run alone and take the room of a later one.
    fn binding(self, timeline: &Timeline, cache: &Cache) -> SmallVec<[usize; 8]> {
        let binds = |index: &usize| {
            let start = &timeline.starts[*index];
            start.time.second().is_none_or(|at| End::at(at) < self.run.end)
                && (start.is_dated() || !self.run.can_be_evicted_for(start.workload, cache))
        };
        timeline.starts.binding(self.workload).filter(binds).collect()
    }

    /// What the run is in the way of. With `rights`, only that to which it has to give way.
    fn conflict_in(
        self,
        timeline: &Timeline,
        rights: Option<Rights>,
        cache: &mut Cache,
    ) -> Option<Conflict> {
        let own = timeline.starts.of(self.workload).filter(|it| it.planned_for.is_some());
        // The others have left room for a start that is made as it was reserved.
        if own.is_some_and(|it| it.is_due(cache.now) && it.is_for(self.wanted)) {
            return None;
        }

        let (mut binding, mut granted) = (self.binding(timeline, cache), Vec::new());
        binding.retain(|index| {
            let start = &timeline.starts[*index];
            let is_granted = rights.is_some()
                && has_granted(self.wanted.queue, &start.admission, &granted, cache);
            granted.extend(is_granted.then_some(&start.admission));
            let passed = rights
                .filter(|_| !is_granted)
                .map(|it| it.max_priority_in(start.admission.queue, &cache.capacity.ledger));
            start.competes_with(self.wanted)
                && passed.is_none_or(|it| i64::from(cache.workloads[start.workload].priority) > it)
        });
        if binding.is_empty() && timeline.quota_changes.is_empty() {
            return None;
        }
        let mut future = Future::new(timeline, cache, binding.into_iter(), self.gone);
        let conflict = future.conflict(self.run, self.wanted, cache).map(|conflict| {
            // Room that is kept from now on is needed only when the victims may go.
            match conflict.with.and_then(|it| timeline.starts.of(it)).map(|it| it.time) {
                Some(StartTime::AfterMinRunTime(at)) => Conflict { at, ..conflict },
                _ => conflict,
            }
        });
        future.end(cache);
        conflict
    }

    /// What keeps the start from being made. If it has the right to delay a reserved start, those are checked again.
    pub fn conflict(self, cache: &mut Cache) -> Option<Conflict> {
        cache.with_timeline(self.wanted.queue, |timeline, cache| {
            self.conflict_in(timeline, None, cache)?;
            let conflict = self.conflict_in(timeline, Some(self.rights(cache)), cache);
            timeline.needs_check |= conflict.is_none();
            conflict
        })?
    }

    fn rights(self, cache: &Cache) -> Rights {
        let (spec, ledger) = (cache.spec(self.wanted.queue), &cache.capacity.ledger);
        Rights::of(cache.key_of(self.workload), self.wanted, spec, &cache.policy, ledger)
    }
}

/// Whether a queue has granted the quota for some reserved room. Its own quota then gives it no right to the nodes.
/// The room has to be within the recipient's nominal quota beside the `earlier` rooms, or it is borrowed.
fn has_granted(queue: QueueId, room: &Admission, earlier: &[&Admission], cache: &Cache) -> bool {
    let is_nominal = |(of, amount): (_, Amount)| {
        let taken = earlier.iter().filter(|it| it.queue == room.queue).map(|it| it.amount_of(of));
        cache.capacity.ledger.within_nominal(room.queue, of, amount + taken.sum())
    };
    let mut granted = cache.spec(room.queue).granted.iter();
    granted.any(|it| it.from == queue.into() && room.amount_of(it.flavor_resource).is_positive())
        && room.totals().all(is_nominal)
}

/// Whether victims would delay an announced start if they kept running. Their preemptors may have been let into reserved
/// room only because they were gone.
pub(super) fn delay_announced_start(
    victims: &[WorkloadId],
    held: &[QuotaReservation],
    cache: &mut Cache,
) -> bool {
    let Some(queue) = held.first().map(|it| it.admission.queue) else { return false };
    let delays = cache.with_timeline(queue, |timeline, cache| {
        victims.iter().for_each(|id| cache.vacate(*id));
        held.iter().for_each(|it| cache.capacity.occupy(&it.admission));
        let delays = victims.iter().zip(held).any(|(id, held)| {
            let starts = timeline.starts.binding(*id).filter(|index| {
                let start = &timeline.starts[*index];
                start.is_announced && start.is_dated() && start.competes_with(&held.admission)
            });
            let (run, mut future) =
                (Run::of_holder(*id, held, cache), Future::new(timeline, cache, starts, victims));
            cache.capacity.vacate(&held.admission);
            let conflict = future.conflict(run, &held.admission, cache);
            cache.capacity.occupy(&held.admission);
            future.end(cache);
            conflict.is_some_and(|it| it.with.is_some())
        });
        held.iter().for_each(|it| cache.capacity.vacate(&it.admission));
        victims.iter().for_each(|id| cache.occupy(*id));
        delays
    });
    delays == Some(true)
}

/// Whether a workload could be given anything other than this admission.
pub(super) fn has_choice(shape: &Shape, wanted: &Admission, cache: &Cache) -> bool {
    !wanted.placements.is_empty()
        || shape.slack().is_some()
        || cache.spec(wanted.queue).groups.iter().any(|it| it.flavors.len() > 1)
}

impl Planner<'_> {
    /// Turns the best way in for the present into the best that the timeline allows.
    #[inline]
    pub(super) fn keep_to_timeline(
        &mut self,
        pending: PendingWorkload,
        bounds: Bounds,
        plan: Plan,
    ) -> Plan {
        if !self.cache.timelines.is_in_use() {
            return plan;
        }
        if !plan.1.can_start() {
            return self.after_min_run_times(pending, bounds).unwrap_or(plan);
        }
        if self.cache.timeline_of(pending.queue).is_none_or(Timeline::is_clear) {
            return plan;
        }
        let (mut assignment, verdict) = plan;
        let mut victims: SmallVec<[_; 4]> = verdict.victims().collect();
        victims.sort_unstable();
        let mut start = Start::now(pending.key.id, &assignment.admission, &victims, self.cache);
        // A workload that the nominal override starts is protected, and so could not be evicted.
        start.run.evictable_since.take_if(|_| bounds.within_nominal);

        victims.iter().for_each(|id| self.cache.vacate(*id));
        let conflicts = self.cache.with_timeline(pending.queue, |timeline, cache| {
            let any = start.conflict_in(timeline, None, cache)?;
            let rights = start.rights(cache);
            let binding = match rights.passes_nobody() {
                true => Some(any),
                false => start.conflict_in(timeline, Some(rights), cache),
            };
            timeline.needs_check |= binding.is_none();
            Some(binding)
        });
        victims.iter().for_each(|id| self.cache.occupy(*id));
        let Some(binding) = conflicts.flatten() else { return (assignment, verdict) };

        // Even a workload that may delay a reserved start goes elsewhere, if that costs it nothing.
        let is_no_worse = |other: &Assignment, cache: &Cache| {
            other.admission.counts >= assignment.admission.counts
                && (cache.capacity.within_nominal(&other.admission)
                    || !cache.capacity.within_nominal(start.wanted))
        };
        match (self.plan_elsewhere(pending, bounds, start), binding) {
            (Some(other), _) if binding.is_some() || is_no_worse(&other, self.cache) => {
                (other, Verdict::Fits)
            }
            (_, Some(conflict)) => {
                assignment.last_tried.clear();
                (assignment, Verdict::Conflicts(conflict))
            }
            _ => (assignment, verdict),
        }
    }

    /// A way in that evicts nobody, in other flavors, on other nodes or with fewer pods, which is in nobody's way.
    fn plan_elsewhere(
        &mut self,
        pending: PendingWorkload,
        bounds: Bounds,
        start: Start,
    ) -> Option<Box<Assignment>> {
        if !has_choice(pending.shape, start.wanted, self.cache) {
            return None;
        }
        let history = self.history;
        self.cache.with_timeline(pending.queue, |timeline, cache| {
            let binding = start.binding(timeline, cache).into_iter();
            let mut future = Future::new(timeline, cache, binding, &[]);
            let other = Planner::for_free_room(cache, history).plan_beside(
                pending,
                bounds,
                start.run,
                &mut future,
            );
            future.end(cache);
            let start = Start { wanted: &other.as_ref()?.admission, gone: &[], ..start };
            start.conflict_in(timeline, None, cache).is_none().then_some(other)?
        })?
    }

    /// The best way into the room that is free at the future's position, and that no later point of it needs.
    pub(super) fn plan_beside(
        &mut self,
        pending: PendingWorkload,
        bounds: Bounds,
        run: Run,
        future: &mut Future,
    ) -> Option<Box<Assignment>> {
        let left = future.room_to_leave(run, pending.queue, self.cache);
        self.cache.capacity.occupy(&left);
        // The room that is left alone is charged to the queue itself, and would count as its usage.
        let found = self.plan_in_free_room(pending, Bounds { within_nominal: false, ..bounds });
        self.cache.capacity.vacate(&left);
        found.filter(|it| {
            !bounds.within_nominal || self.cache.capacity.within_nominal(&it.admission)
        })
    }
}

/// The other members of a workload's class that may not have its conflict.
pub(super) fn other_members(
    (queue, shape, priority): (QueueId, &Shape, i32),
    conflict: Conflict,
    cache: &Cache,
) -> SmallVec<[WorkloadId; 3]> {
    let Some(timeline) = cache.timeline_of(queue) else { return SmallVec::new() };
    let after = conflict.with.map(|id| cache.age_of(id));
    let seconds = conflict.at.0.saturating_sub(cache.now.0);
    timeline.backfill_order.candidates(
        (queue, shape, priority),
        seconds,
        after,
        conflict.with.is_none(),
    )
}
