//! Making the reserved starts that have become possible.
//!
//! It comes when the tree is otherwise at rest, so that owners have had their turn.

use std::sync::Arc;

use super::backfill::has_choice;
use super::bounds::Bounds;
use super::earliest::StartSearch;
use super::{PendingWorkload, Round, Verdict, reserve};
use crate::cache::Cache;
use crate::needs::Needs;
use crate::timeline::{ReservedStart, ReservedStarts};
use crate::{Admission, PreemptionReason, StartTime, WorkloadId};

type Victims = Vec<(WorkloadId, PreemptionReason)>;

/// Starts the first workload with a reserved start that can, and returns whether the tree needs another cycle.
pub(super) fn start_one(round: &mut Round) -> bool {
    if reserve::update(round) {
        return true;
    }
    let count = round.cache.timelines.get(round.root).map_or(0, |it| it.starts.len());
    for index in 0..count {
        let Some(start) = worth_a_try(round, index) else { continue };
        let Some((admission, victims)) = way_in(round, &start) else {
            if !matches!(start.time, StartTime::AfterMinRunTime(_)) {
                continue;
            }
            reserve::drop_start(round, start.workload);
            return true;
        };
        let key = round.cache.key_of(start.workload);
        for (victim, reason) in victims {
            round.evict(victim, (key.id, reason));
            round.release(victim, false);
            round.request_retry();
            // A victim that has just made its own start has used it up.
            if reason == PreemptionReason::ReservedStart {
                reserve::drop_start(round, victim);
            }
        }
        round.start(key.id, admission);
        round.tree.note_start(key);
        round.note_ready(start.admission.queue);
        return true;
    }
    false
}

fn worth_a_try(round: &mut Round, index: usize) -> Option<ReservedStart> {
    let cache = &*round.cache;
    let starts = &cache.timelines.get(round.root)?.starts;
    let start = starts.get(index).filter(|it| it.is_waiting)?;
    match start.time {
        StartTime::At(at) | StartTime::AfterMinRunTime(at) if at <= cache.now => {
            return cache.spec(start.admission.queue).active.then(|| start.clone());
        }
        StartTime::AfterMinRunTime(_) => return None,
        // As for any other workload, only freed room is a reason to try again.
        _ if start.is_announced && !round.has_freed => return None,
        StartTime::At(_) if !may_start_early(start, starts, cache) => return None,
        _ => {}
    }
    round.cache.refresh_borrowers();
    let cache = &*round.cache;
    let start = &cache.timelines.get(round.root)?.starts[index];
    let (queue, key, shape) = cache.pending(start.workload)?;
    let spec = Some(cache.spec(queue)).filter(|it| it.active)?;
    let needs = || Arc::new(Needs::of(shape, spec, &cache.policy, &cache.capacity.inventory));
    Bounds::new(cache, queue)
        .failure(key, start.needs.get_or_init(needs))
        .is_none()
        .then(|| start.clone())
}

/// Whether a right to preempt could let a start be made before its time. One that needs no right has been moved to the present.
fn may_start_early(start: &ReservedStart, all: &ReservedStarts, cache: &Cache) -> bool {
    let (wanted, own) = (&start.admission, &cache.workloads[start.workload]);
    let (preemption, is_free) =
        (cache.spec(wanted.queue).preemption, cache.capacity.has_quota_for(wanted));
    let may_be_passed = |it: &ReservedStart| {
        it.is_waiting
            && (it.admission.queue != wanted.queue
                || cache.workloads[it.workload].priority < own.priority)
    };
    preemption.evicts()
        && (!is_free
            || own.run_time().is_evictable
            || wanted.is_shared()
            || all.iter().any(may_be_passed)
            || start.planned_for.as_ref().is_none_or(|(shape, _)| has_choice(shape, wanted, cache)))
}

fn way_in(round: &mut Round, start: &ReservedStart) -> Option<(Admission, Victims)> {
    let (queue, key, shape) = round.cache.pending(start.workload)?;
    let shape = shape.clone();
    let (assignment, verdict) = round.planner().plan(PendingWorkload::new(queue, key, &shape));
    let as_reserved = match verdict {
        Verdict::Fits => None,
        _ if start.is_due(round.cache.now) => evictable_in_the_way(round, start, shape.may_evict()),
        _ => None,
    };
    if let Some(victims) = as_reserved {
        let victims = victims.into_iter().map(|it| (it, PreemptionReason::ReservedStart));
        return Some((start.admission.clone(), victims.collect()));
    }
    let victims = match verdict {
        Verdict::Fits => Vec::new(),
        Verdict::Preempts(victims) => victims,
        Verdict::TooEarly(at) => {
            reserve::wait_for_min_run_time(round, key.id, at, &assignment.admission);
            return None;
        }
        _ => return None,
    };

    Some((assignment.admission, victims))
}

/// The holders, none of them needless, that have to be evicted for a start to be made as it was reserved. Absent if
/// others are in its way too.
fn evictable_in_the_way(
    round: &mut Round,
    start: &ReservedStart,
    may_evict: bool,
) -> Option<Vec<WorkloadId>> {
    let fits = |cache: &mut Cache| cache.capacity.fits(&start.admission, None);
    if fits(round.cache) {
        return Some(Vec::new());
    }
    let history = &round.tree.history;
    let taken = round.cache.with_timeline(start.admission.queue, |timeline, cache| {
        let holders = timeline.evictable_for(cache.age_of(start.workload));
        let mut taken = StartSearch { timeline, cache, history }.vacate_evictable(
            start.workload,
            holders,
            fits,
        );
        let does_fit = fits(cache);
        for index in (0..taken.len()).rev().filter(|_| does_fit) {
            let spared = taken.remove(index);
            cache.occupy(spared);
            if !fits(cache) {
                cache.vacate(spared);
                taken.insert(index, spared);
            }
        }
        taken.iter().for_each(|it| cache.occupy(*it));
        does_fit.then_some(taken)
    });
    taken.flatten().filter(|_| may_evict)
}
