//! Committing heads one after another, each against what the earlier ones left.

use super::backfill::Start;
use super::nominate::Head;
use super::order::CommitOrder;
use super::until::{self, Until};
use super::{PendingWorkload, Round, Verdict, reserve};
use crate::assign::Assignment;
use crate::cache::HeadState;
use crate::{Admission, Lifetime, PreemptionReason, Reservation, Second, WorkloadId};

/// The most failed attempts in a row for one head. Scans of several resource groups can resume out
/// of step and never end together.
const MAX_FAILURES: u32 = 256;

/// How long nodes stay empty for a stuck head. Kueue leaves them until something finishes.
const NODE_HOLD_SECONDS: i64 = 60;

/// What the heads of one cycle have achieved.
#[derive(Default)]
pub(super) struct Committed {
    /// The victims that some head counts on, sorted.
    pub victims: Vec<WorkloadId>,
    /// Some head has started or become inadmissible.
    pub progress: bool,
    /// Under fair sharing, some head has started on borrowed quota.
    pub has_new_shares: bool,
}

pub(super) struct Commit<'r, 'a> {
    round: &'r mut Round<'a>,
    done: Committed,
    /// An earlier head has changed the future against which all were planned.
    has_changed_future: bool,
}

impl<'r, 'a> Commit<'r, 'a> {
    pub fn new(round: &'r mut Round<'a>) -> Self {
        Self { round, done: Committed::default(), has_changed_future: false }
    }

    /// Commits the heads in their order, and ends the cycle.
    pub fn all(mut self, mut heads: Vec<Head>) -> Committed {
        let mut order = CommitOrder::new(&heads, self.round.cache);
        let mut competitors = heads.iter().filter(|it| it.verdict.can_start()).count();
        while let Some(index) = order.next(&heads, self.round.cache) {
            competitors -= usize::from(heads[index].verdict.can_start());
            self.head(&mut heads[index], competitors > 0);
        }
        self.round.cache.capacity.release_all(Lifetime::Cycle);
        self.done
    }

    /// Commits one head. `has_competitors` says whether a later head could take what this one waits
    /// for.
    fn head(&mut self, head: &mut Head, has_competitors: bool) {
        let id = head.key.id;
        let is_held_back = self.replan_if_race_lost(head)
            && !head.verdict.can_start()
            && !self.round.cache.capacity.reservations_with(Lifetime::Cycle).is_empty();
        if is_held_back {
            // Nothing may ever finish to have this head retried.
            let at = Second(self.round.cache.now.0.saturating_add(NODE_HOLD_SECONDS));
            until::wait(self.round, head, Until::Time(at));
        }
        let Assignment { admission, unplaced, .. } = &*head.assignment;
        if head.verdict == Verdict::Stuck && unplaced.is_some() {
            self.round.cache.note_unplaced(id, admission);
        }
        self.round.cache.queues[head.queue().index()].has_skipped_preemption = false;

        match std::mem::replace(&mut head.verdict, Verdict::NoFit) {
            Verdict::Fits
                if self.can_start_now(&head.assignment.admission)
                    && self.is_still_clear(head, &[]) =>
            {
                self.round.tree.note_start(head.key);
                (self.done.progress, self.has_changed_future) = (true, true);
                self.done.has_new_shares |= self.round.cache.policy.is_fair()
                    && !self.round.cache.capacity.within_nominal(&head.assignment.admission);
                return self.round.start(id, head.assignment.admission.take());
            }
            Verdict::Preempts(victims)
                if self.still_fits(&head.assignment.admission, &victims)
                    && self.is_still_clear(head, &victims) =>
            {
                self.has_changed_future = true;
                self.preempt(head, &victims);
            }
            verdict @ (Verdict::Fits | Verdict::Preempts(_)) => {
                let queue = &mut self.round.cache.queues[head.queue().index()];
                queue.has_skipped_preemption = verdict != Verdict::Fits;
                let last_tried = std::mem::take(&mut head.assignment.last_tried);
                queue.head_state = Some(HeadState { last_tried, ..HeadState::new(id) });
            }
            verdict @ (Verdict::NoFit | Verdict::Conflicts(_)) => {
                head.verdict = verdict;
                self.fail(head, false);
            }
            Verdict::TooEarly(at) => {
                reserve::wait_for_min_run_time(self.round, id, at, &head.assignment.admission);
                self.has_changed_future = true;
                self.fail(head, false);
            }
            Verdict::Stuck => {
                let spec = &self.round.cache.queues[head.queue().index()].spec;
                if has_competitors
                    && let Some(held) =
                        head.assignment.held_room(spec, &mut self.round.cache.capacity)
                {
                    self.round.cache.capacity.reserve(Reservation::new(id, Lifetime::Cycle, held));
                }
                self.fail(head, false);
            }
            Verdict::Banned => {
                self.round.tree.history.note_banned(id, &self.round.cache.workloads);
                self.fail(head, true);
            }
        }
        self.round.tried.push(id);
    }

    /// Plans a head again if an earlier one took its nodes, which is likely: all are placed against
    /// the same state. Returns whether it could have started, and had to choose again.
    fn replan_if_race_lost(&mut self, head: &mut Head) -> bool {
        let wanted = &head.assignment.admission;
        let victims = match &head.verdict {
            _ if wanted.placements.is_empty() => return false,
            Verdict::Preempts(victims) => &victims[..],
            _ => &[],
        };
        let quota = Admission::of(wanted.queue, wanted.grants.clone());
        if self.still_fits(wanted, victims) || !self.still_fits(&quota, victims) {
            return false;
        }
        let could_start = head.verdict.can_start();
        let Head { key, shape, head_state, .. } = &*head;
        let pending = PendingWorkload {
            queue: wanted.queue,
            key: *key,
            shape,
            last_tried: &head_state.last_tried,
        };
        (head.assignment, head.verdict) = self.round.planner().plan(pending);
        could_start
    }

    fn still_fits(&mut self, wanted: &Admission, own: &[(WorkloadId, PreemptionReason)]) -> bool {
        let own = own.iter().map(|(id, _)| id);
        let victims = own
            .clone()
            .chain(&self.done.victims)
            .filter_map(|id| self.round.cache.workloads.quota_reservation(*id));
        own.clone().all(|id| self.done.victims.binary_search(id).is_err())
            && self
                .round
                .cache
                .capacity
                .without(victims.map(|reserved| &reserved.admission), |capacity| {
                    capacity.fits(wanted, None)
                })
    }

    /// Whether a head is in the way of no reserved start, now that the earlier heads have had their turn.
    fn is_still_clear(&mut self, head: &Head, own: &[(WorkloadId, PreemptionReason)]) -> bool {
        let cache = &mut *self.round.cache;
        if !self.has_changed_future
            || cache.timelines.get(self.round.root).is_none_or(|it| it.is_clear())
        {
            return true;
        }
        let mut gone: Vec<_> =
            own.iter().map(|(id, _)| *id).chain(self.done.victims.iter().copied()).collect();
        gone.sort_unstable();
        gone.iter().for_each(|id| cache.vacate(*id));
        let conflict =
            Start::now(head.key.id, &head.assignment.admission, &gone, cache).conflict(cache);
        gone.iter().for_each(|id| cache.occupy(*id));
        conflict.is_none()
    }

    /// Whether a head can start now. Victims have not left yet, so it must also fit beside them.
    fn can_start_now(&mut self, wanted: &Admission) -> bool {
        self.still_fits(wanted, &[])
            && (self.done.victims.is_empty()
                || self
                    .round
                    .cache
                    .capacity
                    .fits_ignoring(wanted, |lifetime| lifetime == Lifetime::Cycle))
    }

    fn preempt(&mut self, head: &mut Head, victims: &[(WorkloadId, PreemptionReason)]) {
        for &(victim, reason) in victims {
            self.round.evict(victim, (head.key.id, reason));
            self.done.victims.push(victim);
        }
        self.done.victims.sort_unstable();
        self.round.cache.let_go_first(head.key.id, Some(head.assignment.admission.clone()));
        self.round.cache.capacity.reserve(Reservation::new(
            head.key.id,
            Lifetime::Cycle,
            head.assignment.admission.take(),
        ));
    }

    /// Keeps a failed head while it has flavors left to try. After that it becomes inadmissible, or
    /// blocks its queue.
    fn fail(&mut self, head: &Head, is_banned: bool) {
        let queue = &mut self.round.cache.queues[head.queue().index()];
        let HeadState { last_tried, failures, .. } = &head.head_state;
        let has_flavors_left = !head.assignment.last_tried.is_empty();
        let next = || HeadState {
            last_tried: head.assignment.last_tried.clone(),
            ..HeadState::new(head.key.id)
        };
        if queue.spec.strict_fifo {
            let needs_another_try = has_flavors_left || !last_tried.is_empty();
            queue.head_state = needs_another_try.then(next);
        } else if has_flavors_left && *failures < MAX_FAILURES {
            queue.head_state = Some(HeadState { failures: failures + 1, ..next() });
        } else {
            until::make_inadmissible(self.round, head, is_banned);
            self.done.progress = true;
        }
    }
}
