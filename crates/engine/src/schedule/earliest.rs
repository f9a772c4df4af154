//! The earliest time at which a workload can start, if holders end at their time limits.

use super::backfill::has_choice;
use super::plan::{Bounds, PendingWorkload, Planner};
use crate::cache::Cache;
use crate::needs::Needs;
use crate::preempt::Rights;
use crate::run_time::End;
use crate::timeline::{Future, ReservedStart, Run, Timeline};
use crate::tree::History;
use crate::{Admission, Second, StartTime, WorkloadId};

/// Searches one tree's future. It leaves the cache as it found it.
pub(super) struct StartSearch<'a> {
    pub timeline: &'a Timeline,
    pub cache: &'a mut Cache,
    pub history: &'a History,
}

impl StartSearch<'_> {
    /// The earliest start of a pending workload that delays no other. Absent if it would not fit even when all has ended
    /// that ever does.
    pub fn earliest(&mut self, id: WorkloadId) -> Option<ReservedStart> {
        self.earliest_before(id, End::NEVER)
    }

    /// The same, but only before a time. A start that is not known comes after every time but [`End::NEVER`].
    pub fn earliest_before(&mut self, id: WorkloadId, before: End) -> Option<ReservedStart> {
        let (queue, key, shape) = self.cache.pending(id)?;
        let (shape, run_time) = (shape.clone(), *self.cache.workloads[id].run_time());
        // A holder that stays when this workload starts must not then be in the way of another.
        let binding = self.timeline.starts.binding(id).map(|index| &self.timeline.starts[index]);
        let youngest = binding
            .filter(|it| it.is_dated())
            .map(|it| self.cache.age_of(it.workload))
            .fold(self.cache.age_of(id), Ord::max);
        // A holder that is only now keeping its promise would lose it.
        let holders = self
            .timeline
            .evictable_for(youngest)
            .filter(|it| !self.timeline.starts.is_being_made(*it));
        let found =
            self.with_future(id, holders, self.timeline.starts.binding(id), |search, future| {
                search.scan(PendingWorkload::new(queue, key, &shape), before, future)
            });
        let ((time, admission), planned_for) = (found?, Some((shape, run_time)));
        Some(ReservedStart::new(id, time, admission, planned_for))
    }

    /// Whether a start is possible as it was reserved, once the holders are gone that can be evicted for it. With
    /// `to_its_end`, it must also be in the way of nothing later.
    pub fn is_possible(&mut self, start: &ReservedStart, to_its_end: bool) -> bool {
        let (id, all) = (start.workload, &self.timeline.starts);
        let dated = all.binding(id).filter(|it| all[*it].is_dated());
        let holders = self.timeline.evictable_for(self.cache.age_of(id));
        self.with_future(id, holders, dated, |Self { cache, .. }, future| {
            let run = Run::reserved(start.period(cache.now).0, id, cache);
            future.advance_to(run.start, cache);
            cache.capacity.fits(&start.admission, None)
                && !(to_its_end && future.conflict(run, &start.admission, cache).is_some())
        })
    }

    /// Whether a start that is not known fits once all has ended that ever does.
    pub fn is_ever_possible(&mut self, start: &ReservedStart) -> bool {
        let holders = self.timeline.evictable_for(self.cache.age_of(start.workload));
        self.with_future(start.workload, holders, 0..0, |Self { cache, .. }, future| {
            while future.next_time().is_some() {
                future.step(cache);
            }
            cache.capacity.fits(&start.admission, None)
        })
    }

    /// Uncharges those of some evictable `holders` that can be evicted for a workload, in the order of victims, until
    /// they `are_enough`. An owner keeps its nominal quota, and a holder that could preempt the workload keeps its own.
    pub fn vacate_evictable(
        &mut self,
        id: WorkloadId,
        holders: impl Iterator<Item = WorkloadId>,
        are_enough: impl Fn(&mut Cache) -> bool,
    ) -> Vec<WorkloadId> {
        let (cache, mut gone) = (&mut *self.cache, Vec::new());
        let waiting = &cache.workloads[id];
        let (Some(queue), priority) = (waiting.queue(), i64::from(waiting.priority)) else {
            return gone;
        };
        let spared = self.history.spared_by(None);

        let holders =
            holders.filter(|it| spared.as_ref().is_none_or(|spared| !spared.contains(*it)));
        let mut in_order: Vec<_> = holders.filter_map(|it| cache.victim_order(it)).collect();
        in_order.sort_unstable_by_key(|it| (self.timeline.starts.is_being_made(it.id()), *it));
        for holder in in_order.into_iter().map(|it| it.id()) {
            cache.vacate(holder);
            let (ledger, key) = (&cache.capacity.ledger, cache.key_of(holder));
            let gives_way = cache.workloads.quota_reservation(holder).is_some_and(|held| {
                let (held, spec) = (&held.admission, cache.spec(held.admission.queue));
                Rights::of(key, held, spec, &cache.policy, ledger).max_priority_in(queue, ledger)
                    < priority
            });
            if !gives_way {
                cache.occupy(holder);
                continue;
            }
            gone.push(holder);
            if are_enough(cache) {
                break;
            }
        }
        gone
    }

    fn with_future<T>(
        &mut self,
        id: WorkloadId,
        holders: impl Iterator<Item = WorkloadId>,
        starts: impl Iterator<Item = usize>,
        ask: impl FnOnce(&mut Self, &mut Future) -> T,
    ) -> T {
        let mut gone = match self.timeline.has_evictable() {
            true => self.vacate_evictable(id, holders, |_| false),
            false => Vec::new(),
        };
        gone.sort_unstable();
        let mut future = Future::new(self.timeline, self.cache, starts, &gone);
        let answer = ask(self, &mut future);
        future.end(self.cache);
        gone.iter().for_each(|it| self.cache.occupy(*it));
        answer
    }

    fn scan(
        &mut self,
        pending: PendingWorkload,
        before: End,
        future: &mut Future,
    ) -> Option<(StartTime, Admission)> {
        let Cache { policy, capacity, now, .. } = &*self.cache;
        let old = self.timeline.starts.of(pending.key.id).filter(|it| it.planned_for.is_some());
        let needs = match old {
            Some(old) if !has_choice(pending.shape, &old.admission, self.cache) => None,
            _ => Some(Needs::of(
                pending.shape,
                self.cache.spec(pending.queue),
                policy,
                &capacity.inventory,
            )),
        };
        let mut time = End::at(*now);
        while let Some(at) = time.second().filter(|_| time < before) {
            future.advance_to(at, self.cache);
            let not_before = match self.try_at(at, pending, needs.as_ref(), old, future) {
                Ok(admission) => return Some((StartTime::At(at), admission)),
                Err(not_before) => not_before,
            };
            time = future.next_time()?.max(End::at(not_before));
        }
        // Any holder without a limit may be the next to end. The oldest are tried first, so that newcomers never move the room.
        while before == End::NEVER && future.next_time().is_some() {
            future.step(self.cache);
            if let Some(admission) = self.fit(pending, needs.as_ref(), None) {
                return Some((StartTime::Unknown, admission));
            }
        }
        None
    }

    /// The admission for a start at the future's position, or else a time before which there is none.
    fn try_at(
        &mut self,
        at: Second,
        pending: PendingWorkload,
        needs: Option<&Needs>,
        old: Option<&ReservedStart>,
        future: &mut Future,
    ) -> Result<Admission, Second> {
        let wanted = self.fit(pending, needs, old).ok_or(at)?;
        let run = Run::reserved(at, pending.key.id, self.cache);
        // The rest of the run is in room that is kept for it already.
        let kept_from = old
            .filter(|it| {
                it.is_dated() && it.is_for(&wanted) && self.timeline.quota_changes.is_empty()
            })
            .and_then(|it| it.time.second());
        let new_part = Run { end: kept_from.map_or(run.end, |it| run.end.min(End::at(it))), ..run };
        let Some(conflict) = future.conflict(new_part, &wanted, self.cache) else {
            return Ok(wanted);
        };
        if !has_choice(pending.shape, &wanted, self.cache) {
            return Err(conflict.at);
        }
        let mut planner = Planner::for_free_room(self.cache, self.history);
        let other =
            planner.plan_beside(pending, Bounds::default(), run, future).ok_or(at)?.admission;
        future.conflict(run, &other, self.cache).is_none().then_some(other).ok_or(at)
    }

    /// A way into the room that is free at the future's position. Without `needs`, only the `old` one will do.
    fn fit(
        &mut self,
        pending: PendingWorkload,
        needs: Option<&Needs>,
        old: Option<&ReservedStart>,
    ) -> Option<Admission> {
        let Cache { queues, capacity, .. } = &mut *self.cache;
        let flavor_resources = &queues[pending.queue.index()].flavor_resources;
        let available =
            |index: usize| capacity.ledger.available(pending.queue, flavor_resources[index]);
        if needs.is_some_and(|it| !it.groups.iter().all(|it| it.fits(available))) {
            return None;
        }
        if let Some(old) = old.filter(|it| capacity.fits(&it.admission, None)) {
            return Some(old.admission.clone());
        }
        needs?;
        let mut planner = Planner::for_free_room(self.cache, self.history);
        Some(planner.plan_in_free_room(pending, Bounds::default())?.admission)
    }
}
