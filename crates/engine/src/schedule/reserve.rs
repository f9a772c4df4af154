//! Keeping a tree's reserved starts up to date: making them, moving them earlier, and mending those that cannot be kept.

use super::backfill::has_choice;
use super::earliest::StartSearch;
use super::{PendingWorkload, Round, Verdict};
use crate::cache::Cache;
use crate::run_time::End;
use crate::timeline::{Future, Point, ReservedStart, Timeline};
use crate::timer::Timer;
use crate::tree::History;
use crate::{Admission, QueueId, Second, StartTime, WorkloadId};

/// The least time after which a workload is looked at again for which no start could be found.
const PASS_OVER_SECONDS: i64 = 60;

/// Lets a round `resume` where the last one ended, and brings the reserved starts up to date. The last round has settled
/// them for its deferred starts, and moving one for those now could undo its work.
pub(super) fn begin_round(round: &mut Round, resume: impl FnOnce(&mut Round)) {
    let had_freed = round.cache.timelines.get(round.root).is_some_and(|it| it.has_freed);
    resume(round);
    round.settled_after = Some(round.progress());
    if let Some(timeline) = round.cache.timelines.get_mut(round.root) {
        timeline.has_freed = had_freed || round.tree.is_retry_due();
    }
    update(round);
}

/// Brings the reserved starts up to date. Returns whether that may have left room for another workload.
pub(super) fn update(round: &mut Round) -> bool {
    let (now, progress) = (round.cache.now, Some(round.progress()));
    let Some(timeline) = round.cache.timelines.get_mut(round.root) else { return false };
    let is_woken = timeline.retry_at.take_if(|at| *at <= now).is_some();
    // A round that evicts leaves no start that could still move, or the next one might undo its work.
    let is_unsettled = !round.evictions.is_empty() && round.settled_after != progress;
    let has_freed =
        (std::mem::take(&mut timeline.has_freed) || is_unsettled) && !timeline.starts.is_empty();
    if has_freed || is_woken {
        review_preemptors(round);
    }

    let Round { cache, tree, tried, root, mended_after, .. } = round;
    let Some(mut timeline) = cache.timelines.take(*root) else { return false };
    let mut update =
        Update { timeline: &mut timeline, cache, history: &tree.history, changed: tried };
    // Starts that cannot all be kept must not keep the round going.
    let has_mended = *mended_after != progress && update.mend();
    *mended_after = if has_mended { progress } else { *mended_after };
    let has_moved = (has_freed || has_mended) && update.move_earlier();
    let has_added = update.add_overdue();
    // A start that is evicted at a change of quota does not have to outlast it, but another beside it may.
    timeline.needs_check |= (has_moved || has_added) && !timeline.quota_changes.is_empty();
    cache.timelines.put_back(*root, timeline);
    round.settled_after = progress.filter(|_| !has_moved);
    let needs_retry = has_freed || has_mended || is_woken;
    round.has_freed |= needs_retry;
    if needs_retry {
        round.request_retry();
    }
    needs_retry
}

/// Wakes a preemptor when its victims may be preempted. Until then it keeps the free room that it needs, or each
/// newcomer would bring a new minimum run time for it to wait for.
pub(super) fn wait_for_min_run_time(
    round: &mut Round,
    id: WorkloadId,
    at: Second,
    admission: &Admission,
) {
    let Some((queue, _, shape)) = round.cache.pending(id) else { return };
    let planned_for = Some((shape.clone(), *round.cache.workloads[id].run_time()));
    let Some(Timeline { starts, retry_at, .. }) = round.cache.timelines.get_mut(round.root) else {
        return;
    };
    *retry_at = Some(retry_at.map_or(at, |it| it.min(at)));
    let (time, admission) = (StartTime::AfterMinRunTime(at), admission.clone());
    let start = ReservedStart::new(id, time, admission, planned_for);
    match starts.position_of(id) {
        Some(index) if matches!(starts[index].time, StartTime::AfterMinRunTime(_)) => {
            starts[index] = start;
        }
        None if starts.has_room_for(queue) => starts.add(start),
        _ => {}
    }
}

/// Plans again for those that wait for a minimum run time, and drops the starts of those that no longer do.
fn review_preemptors(round: &mut Round) {
    let starts = round.cache.timelines.get(round.root).into_iter().flat_map(|it| it.starts.iter());
    let preemptors =
        starts.filter(|it| it.is_waiting && matches!(it.time, StartTime::AfterMinRunTime(_)));
    for id in preemptors.map(|it| it.workload).collect::<Vec<_>>() {
        let Some((queue, key, shape)) = round.cache.pending(id) else { continue };
        let shape = shape.clone();
        match round.planner().plan(PendingWorkload::new(queue, key, &shape)) {
            (it, Verdict::TooEarly(at)) => wait_for_min_run_time(round, id, at, &it.admission),
            (it, verdict) if verdict.can_start() => {
                let Some(timeline) = round.cache.timelines.get_mut(round.root) else { continue };
                for start in timeline.starts.iter_mut().filter(|it| it.workload == id) {
                    start.time = StartTime::AfterMinRunTime(round.cache.now);
                    start.admission.clone_from(&it.admission);
                }
            }
            _ => drop_start(round, id),
        }
    }
}

/// Drops the start of a workload that is still pending. It gets another once it is overdue.
pub(super) fn drop_start(round: &mut Round, id: WorkloadId) {
    let due = overdue_at(id, round.cache);
    let Some(timeline) = round.cache.timelines.get_mut(round.root) else { return };
    timeline.starts.retain(|it| it.workload != id);
    if let Some((queue, at)) = due {
        timeline.overdue.insert(queue, (at, id));
    }
    round.tried.push(id);
    round.request_retry();
}

/// Drops the starts that have been made, and sets the tree's timer. It follows the conclusion of a round.
pub(super) fn end_round(round: &mut Round, is_cut_short: bool) {
    if !round.cache.timelines.is_in_use() {
        return;
    }
    round.cache.min_run_times.unannounced.clear();
    let Cache { timelines, workloads, now, .. } = &mut *round.cache;
    let wake_at = timelines.get_mut(round.root).and_then(|timeline| {
        // A victim keeps the start that the round gave it, or the next round would plan differently.
        timeline.starts.retain(|it| it.is_waiting || workloads.is_leaving(it.workload));
        timeline.starts.iter_mut().for_each(|it| it.is_announced = true);
        timeline.has_freed = is_cut_short;
        timeline.wake_at(*now).filter(|_| !round.tree.backlog().is_empty())
    });
    let old = std::mem::replace(&mut round.tree.wake_at, wake_at);
    round.timers.replace(Timer::Timeline(round.root), old, wake_at);
}

/// The queue of a pending workload, and when it has waited for that queue's `reserve-after`.
fn overdue_at(id: WorkloadId, cache: &Cache) -> Option<(QueueId, Second)> {
    let (queue, ..) = cache.pending(id)?;
    Some((queue, cache.spec(queue).policies.overdue_at(&cache.workloads[id])?))
}

struct Update<'a> {
    timeline: &'a mut Timeline,
    cache: &'a mut Cache,
    history: &'a History,
    /// The workloads whose reasons to wait have changed.
    changed: &'a mut Vec<WorkloadId>,
}

impl Update<'_> {
    fn search(&mut self) -> StartSearch<'_> {
        StartSearch { timeline: self.timeline, cache: self.cache, history: self.history }
    }

    /// Makes a workload without a start wait for one again, if it is still pending.
    fn put_back_overdue(&mut self, id: WorkloadId) {
        if let Some((queue, at)) = overdue_at(id, self.cache) {
            self.timeline.overdue.insert(queue, (at, id));
        }
    }

    /// Finds a new time for the first start that cannot be kept. Those after it give way, in the order of their times.
    /// Returns whether there was one.
    fn mend(&mut self) -> bool {
        let rank = |it: &ReservedStart| it.time.end();
        self.outdate_hopeless();
        let is_outdated = |it: &&ReservedStart| it.is_waiting && it.planned_for.is_none();
        let outdated = self.timeline.starts.iter().filter(is_outdated).map(rank).min();
        let impossible = self.first_impossible().map(End::at);
        let Some(from) = impossible.into_iter().chain(outdated).min() else {
            return false;
        };
        let mut all = Vec::new();
        for start in self.timeline.starts.iter_mut().filter(|it| it.is_waiting) {
            if start.planned_for.is_none() || (start.is_dated() && rank(start) >= from) {
                all.push(start.clone());
                start.planned_for = None;
            }
        }
        all.sort_by_key(rank);
        for old in all {
            let id = old.workload;
            let is_overdue = overdue_at(id, self.cache)
                .is_some_and(|(queue, at)| at <= self.cache.now && self.cache.spec(queue).active);
            let mut search = self.search();
            let found = match is_overdue {
                true if old.planned_for.is_some() && search.is_possible(&old, true) => Some(old),
                true => search.earliest(id),
                false => None,
            };
            let Some(index) = self.timeline.starts.position_of(id) else { continue };
            match found {
                Some(start) => self.replace(index, start),
                None => {
                    self.timeline.starts.remove(index);
                    self.put_back_overdue(id);
                    self.changed.push(id);
                }
            }
        }
        true
    }

    /// Has the starts worked out again that are not known and can never be made. They would keep all room for ever.
    fn outdate_hopeless(&mut self) {
        if !std::mem::take(&mut self.timeline.has_lost_room) {
            return;
        }
        for index in 0..self.timeline.starts.len() {
            let start = &self.timeline.starts[index];
            let mut search =
                StartSearch { timeline: self.timeline, cache: self.cache, history: self.history };
            if start.is_waiting
                && start.time == StartTime::Unknown
                && !search.is_ever_possible(start)
            {
                self.timeline.starts[index].planned_for = None;
            }
        }
    }

    /// The time of the first dated start that does not fit when it comes. Nodes and namespace limits change without notice.
    fn first_impossible(&mut self) -> Option<Second> {
        let (now, needs_check) = (self.cache.now, std::mem::take(&mut self.timeline.needs_check));
        let (timeline, cache) = (&*self.timeline, &mut *self.cache);
        let dated = (0..timeline.starts.len()).filter(|index| {
            let start = &timeline.starts[*index];
            start.is_waiting && start.is_dated() && start.planned_for.is_some()
        });
        let is_in_doubt = |index: usize| {
            let ReservedStart { time, admission, .. } = &timeline.starts[index];
            // An evictable holder can no longer be evicted once it is within its queue's quota.
            needs_check
                || time.second() < Some(now)
                || admission.is_shared()
                || timeline.has_evictable()
        };
        if !dated.clone().any(is_in_doubt) {
            return None;
        }
        // A start may run into a change of quota although it fits when it comes.
        let has_changes = !timeline.quota_changes.is_empty();
        let (mut future, mut crowded) = (Future::new(timeline, now, dated, &[]), Vec::new());
        while let Some((_, point)) = future.pass_point(End::UNKNOWN, cache) {
            let Point::ReservedStart(index) = point else { continue };
            let wanted = &timeline.starts[index].admission;
            if has_changes || !cache.capacity.without([wanted], |it| it.fits(wanted, None)) {
                crowded.push(&timeline.starts[index]);
            }
        }
        future.end(cache);
        let mut search = StartSearch { timeline, cache, history: self.history };
        crowded.into_iter().find(|it| !search.is_possible(it, has_changes))?.time.second()
    }

    /// Looks for an earlier time for each start. Returns whether any has moved.
    fn move_earlier(&mut self) -> bool {
        let mut has_moved = false;
        for index in 0..self.timeline.starts.len() {
            let id = self.timeline.starts[index].workload;
            if let Some(before) = self.worth_searching_before(index)
                && let Some(earlier) = self.search().earliest_before(id, before)
            {
                self.replace(index, earlier);
                has_moved = true;
            }
        }
        has_moved
    }

    /// How far to look for an earlier start. Only the oldest and the next of those that compete for some room are moved to
    /// any time. The others keep their promises unless they can be made now, which saves most of the searching.
    fn worth_searching_before(&self, index: usize) -> Option<End> {
        let (start, now) = (&self.timeline.starts[index], self.cache.now);
        let is_overdue = || overdue_at(start.workload, self.cache).is_some_and(|(_, at)| at <= now);
        if !start.is_waiting
            || start.is_due(now)
            || (matches!(start.time, StartTime::AfterMinRunTime(_)) && !is_overdue())
        {
            return None;
        }
        // A start without a time keeps room idle, so it gets one as soon as it can.
        let may_get_time = start.time == StartTime::Unknown && self.timeline.has_known_end();
        match may_get_time || self.timeline.starts.is_leading(index) {
            true => Some(start.time.end()),
            false => self.may_fit_now(start).then(|| End::at(now.after(1)).min(start.time.end())),
        }
    }

    fn may_fit_now(&self, start: &ReservedStart) -> bool {
        let wanted = &start.admission;
        self.cache.capacity.has_quota_for(wanted)
            || self.timeline.has_evictable()
            || start
                .planned_for
                .as_ref()
                .is_none_or(|(shape, _)| has_choice(shape, wanted, self.cache))
    }

    fn replace(&mut self, index: usize, new: ReservedStart) {
        let old = &self.timeline.starts[index];
        if old.time != new.time || old.admission != new.admission {
            self.changed.push(new.workload);
        }
        let is_announced = old.is_announced;
        self.timeline.starts[index] = ReservedStart { is_announced, ..new };
    }

    /// Gives starts to those that are due one. Returns whether there was any.
    fn add_overdue(&mut self) -> bool {
        let (now, before) = (self.cache.now, self.changed.len());
        while let Some(id) = self.timeline.overdue.pop_passed_over(now) {
            self.put_back_overdue(id);
        }
        self.timeline.overdue.advance(now);
        while let Some((queue, due @ (since, id))) = self.next_overdue() {
            self.timeline.overdue.remove(queue, due);
            if self.timeline.starts.of(id).is_some() {
                continue;
            }
            match self.search().earliest(id) {
                Some(start) => {
                    self.timeline.starts.add(start);
                    self.changed.push(id);
                }
                None => {
                    let pause = (now.0.saturating_sub(since.0) / 4).max(PASS_OVER_SECONDS);
                    self.timeline.overdue.pass_over(id, Second(now.0.saturating_add(pause)));
                }
            }
        }
        self.changed.len() > before
    }

    /// The workload that gets the next start: the oldest of those whose queues have the fewest. A strict queue offers
    /// only its head.
    fn next_overdue(&self) -> Option<(QueueId, (Second, WorkloadId))> {
        let Timeline { overdue, starts, .. } = &*self.timeline;
        let with_room = overdue.by_queue().filter(|(queue, _)| starts.has_room_for(*queue));
        let offers = with_room.filter_map(|(id, all)| {
            let queue = Some(&self.cache.queues[id.index()]).filter(|it| it.spec.active)?;
            let first = if queue.spec.strict_fifo {
                let head = queue.pending.head()?.0.id;
                all.get(&(overdue_at(head, self.cache)?.1, head))?
            } else {
                all.first()?
            };
            Some((starts.count_of(id), *first, id))
        });
        offers.min().map(|(_, due, queue)| (queue, due))
    }
}
