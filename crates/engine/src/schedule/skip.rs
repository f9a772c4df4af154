//! Skipping the equivalence classes that are sure to fail.
//!
//! Freed room is offered to every class of a tree, one class of each queue in a cycle. Which heads meet in a cycle can
//! decide who gets the room, so a skipped class still takes its cycle. But cycles in which every head is sure to fail are
//! counted instead of run. The decisions are those of trying every class, which a test checks.

use smallvec::SmallVec;

use super::Round;
use super::bounds::{Bounds, Failure};
use super::nominate::{Head, nominate};
use crate::cache::{Cache, Lookahead, Queue};
use crate::pending_queue::QueueKey;
use crate::{PreemptionPolicy, QueueId, Shape};

/// The cycles in which a queue's heads are sure to fail. `usize::MAX` stands for all that are to come.
#[derive(Clone, Copy)]
struct Failing {
    classes: usize,
    /// The first of those classes that are known to take one cycle each.
    of_one_cycle: usize,
}

impl Failing {
    const NONE: Self = Self { classes: 0, of_one_cycle: 0 };
}

/// The heads of the next cycle, before any has been planned.
pub(super) struct NextHeads {
    queues: SmallVec<[(QueueId, Failing); 8]>,
    /// The least over all queues, but for the strict ones that are known to fail.
    all: Failing,
    /// How many queues `all` is of.
    contenders: usize,
}

impl NextHeads {
    /// Looks ahead, by just one cycle if `is_single`. `have_strict_heads_failed` says that the heads of strict queues have failed, and
    /// that nothing has changed since.
    pub fn look_at(round: &mut Round, is_single: bool, have_strict_heads_failed: bool) -> Self {
        let mut queues = SmallVec::with_capacity(round.tree.ready().len());
        let (mut all, mut contenders) =
            (Failing { classes: usize::MAX, of_one_cycle: usize::MAX }, 0);
        for &id in round.tree.ready() {
            let Queue { spec, pending, head_state, .. } = &round.cache.queues[id.index()];
            if head_state.is_none() && !(spec.active && pending.has_ready()) {
                continue;
            }
            if spec.strict_fifo && have_strict_heads_failed && head_state.is_none() {
                queues.push((id, Failing::NONE));
                continue;
            }
            let is_afresh =
                head_state.as_ref().is_none_or(|it| !it.goes_first && it.last_tried.is_empty());
            let may_skip = is_afresh && spec.active && !spec.strict_fifo;
            let own = match may_skip && !round.cache.policy.tries_every_class {
                true => look_ahead(round.cache, id, if is_single { 1 } else { all.classes.max(1) }),
                false => Failing::NONE,
            };
            all.classes = all.classes.min(own.classes);
            all.of_one_cycle = all.of_one_cycle.min(own.of_one_cycle);
            contenders += 1;
            queues.push((id, own));
        }
        Self { queues, all, contenders }
    }

    /// Skips the cycles in which every head is sure to fail, or just one if `is_single`. Returns whether there was any.
    pub fn skip_cycles(&self, round: &mut Round, is_single: bool) -> bool {
        let Self { queues, all, contenders } = self;
        // Cycles need no counting if no head will meet another that can start. But a class of several cycles makes the
        // rechecks due, which a workload that has lost a race may be waiting for.
        let is_count_needless =
            (all.classes == usize::MAX || *contenders == 1) && !round.tree.rechecks.has_loser();
        let cycles = match is_count_needless {
            _ if is_single => all.of_one_cycle.min(1),
            true => all.classes,
            false => all.of_one_cycle,
        };
        if cycles == 0 || *contenders == 0 {
            return false;
        }
        for (id, _) in queues.iter().filter(|(_, own)| own.classes > 0) {
            skip(round, *id, cycles);
        }
        true
    }

    /// Nominates the heads that need a plan, and skips the others. Returns the heads, and whether any was skipped.
    pub fn nominate(&self, round: &mut Round) -> (Vec<Head>, bool) {
        let planned = self.queues.iter().filter(|(_, own)| own.of_one_cycle == 0);
        let (mut heads, mut has_skipped) = (Vec::with_capacity(planned.clone().count()), false);
        planned.for_each(|(id, own)| nominate(round, *id, own.classes > 0, &mut heads));
        let starters = heads.iter().filter(|it| it.verdict.can_start()).count();
        // A head that fails can still hold room, or stand for its cohort when heads are ordered by share.
        let may_hold_room = |cache: &Cache, id| {
            cache.spec(id).preemption.within_cohort != PreemptionPolicy::Anybody
        };
        let does_order_matter = round.cache.policy.is_fair()
            && (starters > 1 || self.queues.iter().any(|(id, _)| may_hold_room(round.cache, *id)));
        for &(id, _) in self.queues.iter().filter(|(_, own)| own.of_one_cycle > 0) {
            let is_nested = round.cache.capacity.ledger.parent(id) != Some(round.root);
            if starters > 0 && (may_hold_room(round.cache, id) || (does_order_matter && is_nested))
            {
                nominate(round, id, true, &mut heads);
            } else {
                skip(round, id, 1);
                has_skipped = true;
            }
        }
        (heads, has_skipped)
    }
}

/// Finds the queue's next classes that are sure to fail, up to `most` of them.
fn look_ahead(cache: &mut Cache, id: QueueId, most: usize) -> Failing {
    let Queue { spec, pending, lookahead, .. } = &cache.queues[id.index()];
    // The starts of other queues only lower the bounds, unless they can make victims.
    let outlasts_starts = !(lookahead.may_lapse
        || cache.policy.is_fair()
        || !cache.yielding.is_empty()
        || spec.preemption.while_borrowing.is_some());
    let oldest = if outlasts_starts { cache.last_freeing } else { cache.generation };
    let ready = pending.ready_count();
    if lookahead.generation < oldest || ready <= lookahead.after_failing {
        if ready == 0 || pending.has_sticky_head() {
            return Failing::NONE;
        }
        cache.refresh_borrowers();
        let (failing, may_lapse) = find_failing(cache, id, most);
        cache.queues[id.index()].lookahead = Lookahead {
            generation: cache.generation,
            after_failing: ready - failing.classes,
            after_one_cycle: ready - failing.of_one_cycle,
            may_lapse,
        };
    }
    let Lookahead { after_failing, after_one_cycle, .. } = cache.queues[id.index()].lookahead;
    let before = |left: usize| if left == 0 { usize::MAX } else { ready.saturating_sub(left) };
    Failing { classes: before(after_failing), of_one_cycle: before(after_one_cycle) }
}

/// Compares the queue's ready classes with its bounds. Returns those that fail, and whether any skipped class may lapse.
fn find_failing(cache: &Cache, id: QueueId, most: usize) -> (Failing, bool) {
    let (mut bounds, Queue { pending, lookahead, .. }) =
        (Bounds::new(cache, id), &cache.queues[id.index()]);
    let (mut failing, mut may_lapse, mut do_the_rest_fail) =
        (Failing::NONE, lookahead.may_lapse, false);
    pending.visit_ready(|class| {
        let key = class.first().0;
        // Later classes may evict no more than this one, so it is worth asking again from time to time.
        if !do_the_rest_fail
            && failing.classes > 1
            && failing.classes.is_power_of_two()
            && let Some(least) = pending.least_needs()
        {
            let lapses = least
                .iter()
                .try_fold(false, |any, it| Some(any | bounds.failure(key, it)?.may_lapse));
            (do_the_rest_fail, may_lapse) = (lapses.is_some(), may_lapse || lapses == Some(true));
        }
        let failure = match do_the_rest_fail && class.is_counted {
            true => Some(Failure { takes_one_cycle: true, may_lapse }),
            false => class.needs_if_tried().and_then(|it| bounds.failure(key, it)),
        };
        let Some(failure) = failure else {
            return false;
        };
        let is_unbroken = failure.takes_one_cycle && failing.of_one_cycle == failing.classes;
        failing.of_one_cycle += usize::from(is_unbroken);
        failing.classes += 1;
        may_lapse |= failure.may_lapse;
        failing.classes < most
    });
    (failing, may_lapse)
}

fn skip(round: &mut Round, id: QueueId, count: usize) {
    let queue = &mut round.cache.queues[id.index()];
    (queue.head_state, queue.has_skipped_preemption) = (None, false);
    queue.pending.skip(count);
    round.tree.may_lapse |= queue.lookahead.may_lapse;
    if !std::mem::replace(&mut queue.has_skipped_classes, true) {
        round.cache.skipping_queues.push(id);
    }
}

/// The first members of the skipped classes that are no longer sure to fail, each with whether a start has it rechecked.
pub(super) fn lapsed(round: &mut Round) -> Vec<(QueueKey, QueueId, Shape, bool)> {
    let mut all = Vec::new();
    if !round.tree.may_lapse {
        return all;
    }
    for &id in round.tree.backlog() {
        if !round.cache.queues[id.index()].lookahead.may_lapse {
            continue;
        }
        round.cache.refresh_borrowers();
        let mut bounds = Bounds::new(round.cache, id);
        for (class, needs) in round.cache.queues[id.index()].pending.skipped() {
            let (key, shape) = class.first();
            if let Some(needs) = needs.filter(|it| bounds.failure(key, it).is_none()) {
                all.push((key, id, shape.clone(), needs.is_rechecked));
            }
        }
    }
    all
}
