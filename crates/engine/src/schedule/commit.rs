//! Committing heads one after another, each against what the earlier ones left.

use super::nominate::Head;
use super::until::Until;
use super::{PendingWorkload, Round, Verdict};
use crate::assign::Assignment;
use crate::queue::HeadState;
use crate::{
    Admission, Engine, Lifetime, PreemptionReason, QuotaNodeId, Reservation, Second, WorkloadId,
};

/// The most failed attempts in a row for one head. Scans of several resource groups can resume out
/// of step and never end together.
const MAX_FAILURES: u32 = 256;

/// How long nodes stay empty for a stuck head. Kueue leaves them until something finishes.
const NODE_HOLD_SECONDS: i64 = 60;

pub(super) struct Commit<'a> {
    root: QuotaNodeId,
    round: &'a mut Round,
    /// The victims that some head of this cycle counts on, sorted.
    victims: Vec<WorkloadId>,
    progress: bool,
}

impl<'a> Commit<'a> {
    pub fn new(round: &'a mut Round) -> Self {
        Self { root: round.root, round, victims: Vec::new(), progress: false }
    }

    /// Commits one head. `has_competitors` says whether a later head could take what this one waits
    /// for.
    pub fn head(&mut self, engine: &mut Engine, mut head: Head, has_competitors: bool) {
        let id = head.key.id;
        let is_held_back = self.replan_if_race_lost(engine, &mut head)
            && !head.verdict.can_start()
            && !engine.capacity.reservations_with(Lifetime::Cycle).is_empty();
        if is_held_back {
            // Nothing may ever finish to have this head retried.
            let at = Second(engine.now.0.saturating_add(NODE_HOLD_SECONDS));
            engine.wait(self.root, &head, Until::Time(at));
        }
        let Assignment { admission, unplaced, .. } = &head.assignment;
        if head.verdict == Verdict::Stuck && unplaced.is_some() {
            engine.unplaced.insert(id, admission.clone());
        }
        match std::mem::replace(&mut head.verdict, Verdict::NoFit) {
            Verdict::Fits if self.can_start_now(engine, &head.assignment.admission) => {
                engine.trees[self.root.index()].note_start(head.key);
                self.progress = true;
                self.round.cycles.has_new_shares |= engine.policy.is_fair()
                    && !engine.capacity.within_nominal(&head.assignment.admission);
                return self.round.start(engine, id, head.assignment.admission);
            }
            Verdict::Preempts(victims)
                if self.still_fits(engine, &head.assignment.admission, &victims) =>
            {
                self.preempt(engine, head, &victims);
            }
            Verdict::Fits | Verdict::Preempts(_) => {
                let last_tried = head.assignment.last_tried;
                let head_state = HeadState { last_tried, ..HeadState::new(id) };
                engine.queues[head.assignment.admission.queue.index()].head_state =
                    Some(head_state);
            }
            Verdict::NoFit => self.fail(engine, &mut head, false),
            Verdict::Stuck => {
                let spec = &engine.queues[head.queue().index()].spec;
                if has_competitors
                    && let Some(held) = head.assignment.held_room(spec, &mut engine.capacity)
                {
                    engine.capacity.reserve(Reservation::new(id, Lifetime::Cycle, held));
                }
                self.fail(engine, &mut head, false);
            }
            Verdict::Banned => {
                engine.trees[self.root.index()].history.note_banned(id, &engine.workloads);
                self.fail(engine, &mut head, true);
            }
        }
        self.round.tried.push(id);
    }

    /// Ends the cycle. Returns whether any head started or became inadmissible, and the victims.
    pub fn finish(self, engine: &mut Engine) -> (bool, Vec<WorkloadId>) {
        engine.capacity.release_all(Lifetime::Cycle);
        (self.progress, self.victims)
    }

    /// Plans a head again if an earlier one took its nodes, which is likely: all are placed against
    /// the same state. Returns whether it could have started, and had to choose again.
    fn replan_if_race_lost(&self, engine: &mut Engine, head: &mut Head) -> bool {
        let wanted = &head.assignment.admission;
        let victims = match &head.verdict {
            _ if wanted.placements.is_empty() => return false,
            Verdict::Preempts(victims) => &victims[..],
            _ => &[],
        };
        let quota = Admission::of(wanted.queue, wanted.grants.clone());
        if self.still_fits(engine, wanted, victims) || !self.still_fits(engine, &quota, victims) {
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
        (head.assignment, head.verdict) = engine.planner(self.root).plan(pending);
        could_start
    }

    fn still_fits(
        &self,
        engine: &mut Engine,
        wanted: &Admission,
        own: &[(WorkloadId, PreemptionReason)],
    ) -> bool {
        let own = own.iter().map(|(id, _)| id);
        let victims = own
            .clone()
            .chain(&self.victims)
            .filter_map(|id| engine.workloads.quota_reservation(*id));
        own.clone().all(|id| self.victims.binary_search(id).is_err())
            && engine.capacity.without(victims.map(|reserved| &reserved.admission), |capacity| {
                capacity.fits(wanted, None)
            })
    }

    /// Whether a head can start now. Victims have not left yet, so it must also fit beside them.
    fn can_start_now(&self, engine: &mut Engine, wanted: &Admission) -> bool {
        self.still_fits(engine, wanted, &[])
            && (self.victims.is_empty()
                || engine.capacity.fits_ignoring(wanted, |lifetime| lifetime == Lifetime::Cycle))
    }

    fn preempt(
        &mut self,
        engine: &mut Engine,
        head: Head,
        victims: &[(WorkloadId, PreemptionReason)],
    ) {
        for &(victim, reason) in victims {
            self.round.evict(engine, victim, (head.key.id, reason));
            self.victims.push(victim);
        }
        self.victims.sort_unstable();
        engine.let_go_first(head.key.id, Some(head.assignment.admission.clone()));
        engine.capacity.reserve(Reservation::new(
            head.key.id,
            Lifetime::Cycle,
            head.assignment.admission,
        ));
    }

    /// Keeps a failed head while it has flavors left to try. After that it becomes inadmissible, or
    /// blocks its queue.
    fn fail(&mut self, engine: &mut Engine, head: &mut Head, is_banned: bool) {
        let queue = &mut engine.queues[head.queue().index()];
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
            engine.make_inadmissible(self.root, head, is_banned);
            self.progress = true;
        }
    }
}
