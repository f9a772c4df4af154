//! What ends the wait of a head that could not start, and the rechecks for the events that free no
//! room.

use std::sync::Arc;

use super::backfill::has_choice;
use super::nominal_override::may_fit_nominal;
use super::nominate::Head;
use super::plan::Planner;
use super::{PendingWorkload, Round, Verdict, skip};
use crate::Second;
use crate::cache::{Cache, Queue};
use crate::needs::Needs;
use crate::timer::Timer;
use crate::tree::Recheck;

/// An event after which an inadmissible workload is looked at again.
///
/// A workload waits for exactly one of the first two, which decides who becomes inadmissible with
/// it. It may wait for some of the others too, and the first event ends the wait.
pub(super) enum Until {
    /// Room is freed or a quota changes. The workload's equivalence class waits with it.
    RoomFreed,

    /// The history of evictions allows it victims, or room is freed. The workload waits alone.
    BanEnds,
    /// Another workload starts. One that borrows, or uses up the queue's quota, can give it a
    /// reason to evict.
    AnyStart,
    /// The tree comes to rest. The last attempt began after a flavor that may have room by then.
    TreeAtRest,
    /// The nominal override can start it.
    FitsNominal,
    /// This time comes.
    Time(Second),
}

/// Makes a head inadmissible, until the first event that could let it start.
pub(super) fn make_inadmissible(round: &mut Round, head: &Head, is_banned: bool) {
    let (queue, assignment) = (head.queue(), &head.assignment);
    let spec = round.cache.spec(queue);

    // A head that lacks only quota waits for room to be freed, as in Kueue.
    let may_gain_victims = spec.preemption.evicts()
        && (assignment.unplaced.is_some()
            || assignment.placement_request.is_some()
            || head.shape.all_charges().next().is_some());
    // A head that is within its nominal quota, and has no other way in, has been judged as an owner already.
    let is_judged = matches!(head.verdict, Verdict::Conflicts(_))
        && round.cache.capacity.within_nominal(&assignment.admission)
        && !has_choice(&head.shape, &assignment.admission, round.cache);
    if !is_judged && may_fit_nominal(&round.cache.capacity.ledger, queue, spec, &head.shape) {
        wait(round, head, Until::FitsNominal);
    }
    if !head.head_state.last_tried.is_empty() {
        wait(round, head, Until::TreeAtRest);
    }
    if may_gain_victims {
        wait(round, head, Until::AnyStart);
    }
    wait(round, head, if is_banned { Until::BanEnds } else { Until::RoomFreed });
}

/// Records a head where the event will find it.
///
/// Only a head's first entry makes the rechecks due or sets a timer. Otherwise a head that
/// always loses a race would keep its tree from resting.
pub(super) fn wait(round: &mut Round, head: &Head, until: Until) {
    let (queue, key, shape) = (head.queue(), head.key, &head.shape);
    let (tree, Cache { queues, policy, capacity, .. }) = (&mut *round.tree, &mut *round.cache);
    let Queue { spec, pending, .. } = &mut queues[queue.index()];
    let recheck =
        |may_evict_to_borrow| Recheck { queue, shape: shape.clone(), may_evict_to_borrow };
    match until {
        Until::RoomFreed => {
            let needs = || Arc::new(Needs::of(shape, spec, policy, &capacity.inventory));
            pending.of(shape).mark_class_inadmissible(key, shape, needs);
        }
        Until::BanEnds => {
            pending.of(shape).mark_inadmissible_alone(key, shape);
            tree.rechecks.insert(key, recheck(true));
        }
        Until::AnyStart => {
            tree.rechecks.insert(key, recheck(true));
        }
        Until::TreeAtRest => {
            if tree.rechecks.insert(key, recheck(false)) {
                tree.rechecks.make_due();
            } else {
                tree.rechecks.note_loser();
            }
        }
        Until::FitsNominal => tree.overrides.mark(key, queue, shape),
        Until::Time(at) => {
            tree.rechecks.note_loser();
            if tree.rechecks.insert(key, recheck(false)) {
                round.timers.set(Timer::Recheck(round.root), at);
            }
        }
    }
}

/// Retries the workloads that are due for a recheck and can start now. Returns whether there was
/// any.
pub(super) fn recheck(round: &mut Round) -> bool {
    if !round.tree.rechecks.take_due() {
        return false;
    }
    let skipped = skip::lapsed(round).into_iter().filter(|(.., is_rechecked)| *is_rechecked);
    let skipped: Vec<_> = skipped
        .map(|(key, queue, shape, _)| (key, Recheck { queue, shape, may_evict_to_borrow: true }))
        .collect();
    let (cache, tree) = (&mut *round.cache, &*round.tree);
    let mut startable = Vec::new();
    for (&key, &Recheck { queue, ref shape, may_evict_to_borrow }) in
        tree.rechecks.all().chain(skipped.iter().map(|(key, it)| (key, it)))
    {
        let (assignment, verdict) =
            Planner::new(cache, &tree.history).plan(PendingWorkload::new(queue, key, shape));
        let may_evict = may_evict_to_borrow || cache.capacity.within_nominal(&assignment.admission);
        if verdict == Verdict::Fits || (verdict.can_start() && may_evict) {
            startable.push((queue, key, shape.clone()));
        }
    }
    for (queue, key, shape) in &startable {
        round.retry_class(*queue, *key, shape);
    }
    !startable.is_empty()
}
