//! Working out a tree's reserved starts: making them, moving them earlier, and mending those that cannot be kept.

use super::backfill::has_choice;
use super::earliest::StartSearch;
use crate::cache::Cache;
use crate::run_time::End;
use crate::timeline::{Future, Point, ReservedStart, Timeline};
use crate::tree::History;
use crate::{QueueId, Second, StartTime, WorkloadId};

/// The least time after which a workload is looked at again for which no start could be found.
const PASS_OVER_SECONDS: i64 = 60;

pub(super) struct StartsUpdate<'a> {
    pub timeline: &'a mut Timeline,
    pub cache: &'a mut Cache,
    pub history: &'a History,
    /// The workloads whose reasons to wait have changed.
    pub changed: &'a mut Vec<WorkloadId>,
}

impl StartsUpdate<'_> {
    fn search(&mut self) -> StartSearch<'_> {
        StartSearch { timeline: self.timeline, cache: self.cache, history: self.history }
    }

    /// Finds a new time for the first start that cannot be kept. Those after it give way, in the order of their times.
    /// Returns whether there was one.
    pub fn mend(&mut self) -> bool {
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
            let is_overdue = self
                .cache
                .overdue_at(id)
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
                    self.timeline.drop_start(id, self.cache.overdue_at(id));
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
        // A start that lacks room is impossible for certain if no holder can be evicted for it.
        let is_first_certain = !has_changes && !timeline.has_evictable();
        let (mut future, mut crowded) = (Future::new(timeline, cache, dated, &[]), Vec::new());
        while (crowded.is_empty() || !is_first_certain)
            && let Some((_, point)) = future.pass_point(End::UNKNOWN, cache)
        {
            let Point::ReservedStart(index) = point else { continue };
            let wanted = &timeline.starts[index].admission;
            if has_changes || !cache.capacity.without([wanted], |it| it.fits(wanted, None)) {
                crowded.push(&timeline.starts[index]);
            }
        }
        future.end(cache);
        let mut search = StartSearch { timeline, cache, history: self.history };
        let is_impossible = |it: &&_| is_first_certain || !search.is_possible(it, has_changes);
        crowded.into_iter().find(is_impossible)?.time.second()
    }

    /// Looks for an earlier time for each start. Returns whether any has moved.
    pub fn move_earlier(&mut self) -> bool {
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
        let is_overdue = || self.cache.overdue_at(start.workload).is_some_and(|(_, at)| at <= now);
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
        let old = &mut self.timeline.starts[index];
        if old.time != new.time || old.admission != new.admission {
            self.changed.push(new.workload);
        }
        let (is_announced, needs) = (old.is_announced, std::mem::take(&mut old.needs));
        *old = ReservedStart { is_announced, needs, ..new };
    }

    /// Gives starts to those that are due one. Returns whether there was any.
    pub fn add_overdue(&mut self) -> bool {
        let (now, before) = (self.cache.now, self.changed.len());
        while let Some(id) = self.timeline.overdue.pop_passed_over(now) {
            self.timeline.wait_for_start(id, self.cache.overdue_at(id));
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
                all.get(&(self.cache.overdue_at(head)?.1, head))?
            } else {
                all.first()?
            };
            Some((starts.count_of(id), *first, id))
        });
        offers.min().map(|(_, due, queue)| (queue, due))
    }
}
