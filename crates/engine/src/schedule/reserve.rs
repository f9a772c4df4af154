//! When in a round its tree's reserved starts are brought up to date, and the starts of preemptors that have to wait.

use super::starts_update::StartsUpdate;
use super::{PendingWorkload, Round, Verdict};
use crate::cache::Cache;
use crate::timeline::{ReservedStart, Timeline};
use crate::timer::Timer;
use crate::{Admission, Second, StartTime, WorkloadId};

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
        StartsUpdate { timeline: &mut timeline, cache, history: &tree.history, changed: tried };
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
    let due = round.cache.overdue_at(id);
    let Some(timeline) = round.cache.timelines.get_mut(round.root) else { return };
    timeline.drop_start(id, due);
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
