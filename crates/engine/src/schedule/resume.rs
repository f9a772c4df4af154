//! The beginning of a round: the victims of earlier rounds count as gone, and the deferred starts
//! take their place.

use super::{PendingWorkload, Round, Verdict};
use crate::pending_queue::QueueKey;
use crate::tree::{DeferredStart, Preemptor, Unfinished};
use crate::{Admission, Lifetime, State};

pub(super) fn resume_deferred(round: &mut Round) {
    let Unfinished { starts, mut preemptors, leaving, ready, tried, has_newcomer } =
        round.tree.deferred.take();
    (round.tried, round.began_with_victims) = (tried, !leaving.is_empty());
    for id in leaving {
        let held = round.cache.workloads.quota_reservation(id);
        let is_stopping = held.is_some_and(|it| it.evicted && !it.is_unstoppable);
        if is_stopping && round.cache.root_of(id) == Some(round.root) {
            round.release(id, true);
        } else {
            round.request_retry();
        }
    }
    for id in ready {
        round.retry_class_of(id);
    }
    for start in starts {
        let stands = !has_newcomer || !start.victims.is_empty();
        if stands && let Some(admission) = renewed(round, &start) {
            round.evictions.extend(start.victims.iter().map(|it| (start.workload, *it)));
            round.start(start.workload, admission);
            round.resumed.push(start.workload);
            round.check_reserved_starts();
        } else {
            round.tried.push(start.workload);
            preemptors.extend(start.into_preemptor());
            round.request_retry();
        }
    }
    // A preemptor that has moved to another tree gains nothing from the room in this one.
    preemptors.retain(|it| round.cache.root_of(it.workload) == Some(round.root));
    // A preemptor that is a victim itself was evicted for the sake of those that are not.
    preemptors.sort_by_key(|it| {
        let workload = round.cache.workloads.get(it.workload);
        (
            round.changes.contains_key(&it.workload),
            workload.map(|own| QueueKey::new(it.workload, own)),
        )
    });
    preemptors.retain(|it| !start_in_cleared_room(round, it));
    for preemptor in preemptors.iter().rev() {
        round.cache.let_go_first(preemptor.workload, None);
        if let Some((queue, ..)) = round.cache.pending(preemptor.workload) {
            round.note_ready(queue);
        }
    }
}

/// Starts a preemptor in free room of the flavors that it cleared. Returns whether there was
/// any.
fn start_in_cleared_room(round: &mut Round, preemptor: &Preemptor) -> bool {
    let id = preemptor.workload;
    let Some((queue, key, shape)) = round.cache.pending(id) else { return false };
    let shape = shape.without_preemption();
    let pending = PendingWorkload::new(queue, key, &shape);
    let (assignment, verdict) = round.planner().plan_in(pending, &preemptor.flavors);
    if verdict != Verdict::Fits || !round.cache.spec(pending.queue).active {
        return false;
    }
    round.evictions.extend(preemptor.victims.iter().map(|it| (id, *it)));
    round.start(id, assignment.admission);
    true
}

/// The admission of a deferred start, if the workload still asks for it and it still fits.
fn renewed(round: &mut Round, start: &DeferredStart) -> Option<Admission> {
    let (queue, shape) = (start.admission.queue, start.shape.clone());
    if round.cache.workloads.get(start.workload)?.state != (State::Pending { queue, shape }) {
        return None;
    }
    let (inventory, mut wanted) = (&mut round.cache.capacity.inventory, start.admission.clone());
    if !wanted.placements.is_empty() && start.inventory_generation != inventory.generation {
        let request = inventory.request(&start.shape, &wanted).ok()??;
        wanted.placements = inventory.place(&request)?.into();
    }
    // Later starts of other trees left room for this one, but are charged on top of their
    // victims.
    let is_deferred = |lifetime| matches!(lifetime, Lifetime::UntilNextRound(_));
    let fits = if start.admission.is_shared() {
        round.cache.capacity.fits_ignoring(&wanted, is_deferred)
    } else {
        round.cache.capacity.fits(&wanted, None)
    };
    fits.then_some(wanted)
}
