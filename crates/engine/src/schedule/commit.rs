//! Committing heads one after another, each against what the earlier ones left.

use super::nominal_override::may_fit_nominal;
use super::nominate::Head;
use super::recheck::RetryCause;
use super::{PendingWorkload, Round, Verdict};
use crate::assign::Assignment;
use crate::queue::HeadState;
use crate::{Admission, Engine, PreemptionPolicy, PreemptionReason, QuotaNodeId, WorkloadId};

/// The most failed attempts in a row for one head. Scans of several resource groups can resume out
/// of step and never end together.
const MAX_FAILURES: u32 = 256;

pub(super) struct Commit<'a> {
    root: QuotaNodeId,
    round: &'a mut Round,
    /// The room that preemptors and stuck heads wait for, charged for this cycle only.
    promised: Vec<Admission>,
    /// The victims that some head of this cycle counts on, sorted.
    victims: Vec<WorkloadId>,
    progress: bool,
}

impl<'a> Commit<'a> {
    pub fn new(round: &'a mut Round) -> Self {
        Self { root: round.root, round, promised: Vec::new(), victims: Vec::new(), progress: false }
    }

    /// Commits one head. `has_competitors` says whether a later head could take what this one waits
    /// for.
    pub fn head(&mut self, engine: &mut Engine, mut head: Head, has_competitors: bool) {
        let id = head.key.id;
        let is_held_back = self.replan_if_race_lost(engine, &mut head)
            && !head.verdict.can_start()
            && !self.promised.is_empty();
        if is_held_back {
            self.await_held_nodes(engine, &head);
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
            Verdict::NoFit => self.fail(engine, head, false),
            Verdict::Stuck => {
                let spec = &engine.queues[head.assignment.admission.queue.index()].spec;
                if has_competitors
                    && let Some(held) = head.assignment.held_room(spec, &mut engine.capacity)
                {
                    self.promise(engine, held);
                }
                self.fail(engine, head, false);
            }
            Verdict::Banned => {
                engine.trees[self.root.index()].history.note_banned(id, &engine.workloads);
                self.fail(engine, head, true);
            }
        }
        self.round.tried.push(id);
    }

    /// Ends the cycle. Returns whether any head started or became inadmissible, and the victims.
    pub fn finish(self, engine: &mut Engine) -> (bool, Vec<WorkloadId>) {
        for admission in self.promised.iter() {
            engine.capacity.vacate(admission);
        }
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

    /// Has the head rechecked after a time, since nothing may ever finish to have it retried.
    fn await_held_nodes(&self, engine: &mut Engine, head: &Head) {
        let (rechecks, queue) =
            (&mut engine.trees[self.root.index()].rechecks, head.assignment.admission.queue);
        if rechecks.mark(head.key, queue, &head.shape, RetryCause::HeldNodes) {
            engine.node_holds.begin(self.root, self.round.now);
        }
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
                || engine.capacity.without(&self.promised, |it| it.fits(wanted, None)))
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
        self.promise(engine, head.assignment.admission);
    }

    fn promise(&mut self, engine: &mut Engine, admission: Admission) {
        engine.capacity.occupy(&admission);
        self.promised.push(admission);
    }

    /// Keeps a failed head while it has flavors left to try. After that it becomes inadmissible, or
    /// blocks its queue.
    fn fail(&mut self, engine: &mut Engine, head: Head, alone: bool) {
        let Head { key, shape, head_state, assignment, need, .. } = head;
        let queue = &mut engine.queues[assignment.admission.queue.index()];
        let skipped_flavors = !head_state.last_tried.is_empty();
        let next = HeadState { last_tried: assignment.last_tried, ..HeadState::new(key.id) };
        if queue.spec.strict_fifo {
            queue.head_state = (skipped_flavors || !next.last_tried.is_empty()).then_some(next);
        } else if !next.last_tried.is_empty() && head_state.failures < MAX_FAILURES {
            queue.head_state = Some(HeadState { failures: head_state.failures + 1, ..next });
        } else {
            let policy = queue.spec.preemption;
            let may_evict =
                [policy.within_queue, policy.within_cohort] != [PreemptionPolicy::Nobody; 2];
            // A head that lacks only quota waits for the next event, as in Kueue.
            let needs_more_than_quota = assignment.unplaced.is_some()
                || assignment.placement_request.is_some()
                || shape.all_charges().next().is_some();
            let tree = &mut engine.trees[self.root.index()];
            if may_fit_nominal(
                &engine.capacity.ledger,
                assignment.admission.queue,
                &queue.spec,
                &shape,
            ) {
                tree.overrides.mark(key, assignment.admission.queue, &shape);
            }
            let rechecks = &mut tree.rechecks;
            let mut mark = |cause| rechecks.mark(key, assignment.admission.queue, &shape, cause);
            if skipped_flavors {
                mark(RetryCause::SkippedFlavors);
            }
            if alone || (may_evict && needs_more_than_quota) {
                mark(RetryCause::NoVictims);
            }
            if alone {
                queue.pending.of(&shape).mark_inadmissible_alone(key, &shape);
            } else if let Some(need) = need {
                queue.pending.of(&shape).put_in_bucket(need, key, &shape);
            } else {
                queue.pending.of(&shape).mark_class_inadmissible(key, &shape);
            }
            self.progress = true;
        }
    }
}
