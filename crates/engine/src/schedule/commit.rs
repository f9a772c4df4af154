//! Committing heads one after another, each against what the earlier ones left.

use super::Round;
use super::nominate::{Applicant, Head, Verdict};
use super::second_look::Doubt;
use crate::assign::Assignment;
use crate::queue::Turn;
use crate::{Admission, Engine, PreemptionPolicy, PreemptionReason, QuotaNodeId, WorkloadId};

/// Scans of several groups can resume out of step and never end together.
const MAX_FAILURES: u32 = 256;

pub(super) struct Commit<'a> {
    root: QuotaNodeId,
    round: &'a mut Round,
    /// Charged for this cycle only: what preemptors and stuck heads are waiting for.
    promised: Vec<Admission>,
    /// Sorted. Victims that some head of this cycle counts on.
    claimed: Vec<WorkloadId>,
    progress: bool,
}

impl<'a> Commit<'a> {
    pub fn new(round: &'a mut Round) -> Self {
        Self { root: round.root, round, promised: Vec::new(), claimed: Vec::new(), progress: false }
    }

    /// `has_rivals` says whether a later head could take what this one waits for.
    pub fn head(&mut self, engine: &mut Engine, mut head: Head, has_rivals: bool) {
        let id = head.place.id;
        let is_held_back = self.place_again_if_outrun(engine, &mut head)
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
            Verdict::Fits if self.can_reserve(engine, &head.assignment.admission) => {
                let tree = &mut engine.trees[self.root.index()];
                tree.second_looks.note_start(head.place);
                tree.owners.note_start();
                self.progress = true;
                self.round.cycles.has_new_shares |= engine.policy.is_fair()
                    && !engine.room.within_nominal(&head.assignment.admission);
                return self.round.start(engine, id, head.assignment.admission);
            }
            Verdict::Preempts(victims)
                if self.still_fits(engine, &head.assignment.admission, &victims) =>
            {
                self.preempt(engine, head, &victims);
            }
            Verdict::Fits | Verdict::Preempts(_) => {
                let bookmarks = head.assignment.bookmarks;
                let turn = Turn { bookmarks, ..Turn::new(id) };
                engine.queues[head.assignment.admission.queue.index()].turn = Some(turn);
            }
            Verdict::NoFit => self.fail(engine, head, false),
            Verdict::Stuck => {
                let spec = &engine.queues[head.assignment.admission.queue.index()].spec;
                if has_rivals && let Some(held) = head.assignment.held(spec, &mut engine.room) {
                    self.promise(engine, held);
                }
                self.fail(engine, head, false);
            }
            Verdict::Refused => {
                engine.trees[self.root.index()].history.note_refusal(id, &engine.workloads);
                self.fail(engine, head, true);
            }
        }
        self.round.tried.push(id);
    }

    /// Withdraws the promises. Returns whether anyone was started or parked, and the victims.
    pub fn finish(self, engine: &mut Engine) -> (bool, Vec<WorkloadId>) {
        self.promised.iter().for_each(|admission| engine.room.vacate(admission));
        (self.progress, self.claimed)
    }

    /// Heads are placed against the same state, so they tend to choose the same nodes. Returns
    /// whether this one could have started, and had to choose again.
    fn place_again_if_outrun(&self, engine: &mut Engine, head: &mut Head) -> bool {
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
        let Head { place, shape, turn, .. } = &*head;
        let applicant = Applicant {
            root: self.root,
            queue: wanted.queue,
            place: *place,
            shape,
            bookmarks: &turn.bookmarks,
        };
        (head.assignment, head.verdict) = engine.plan(applicant);
        could_start
    }

    /// The head is about to park, and nothing may ever finish to wake it.
    fn await_held_nodes(&self, engine: &mut Engine, head: &Head) {
        let (looks, queue) =
            (&mut engine.trees[self.root.index()].second_looks, head.assignment.admission.queue);
        if looks.mark(head.place, queue, &head.shape, Doubt::HeldNodes) {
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
        let victims = own.clone().chain(&self.claimed).filter_map(|id| engine.workloads.hold(*id));
        own.clone().all(|id| self.claimed.binary_search(id).is_err())
            && engine
                .room
                .without(victims.map(|hold| &hold.admission), |room| room.fits(wanted, None))
    }

    /// Victims have not left yet, so a reservation must also fit beside them.
    fn can_reserve(&self, engine: &mut Engine, wanted: &Admission) -> bool {
        self.still_fits(engine, wanted, &[])
            && (self.claimed.is_empty()
                || engine.room.without(&self.promised, |it| it.fits(wanted, None)))
    }

    fn preempt(
        &mut self,
        engine: &mut Engine,
        head: Head,
        victims: &[(WorkloadId, PreemptionReason)],
    ) {
        for &(victim, ground) in victims {
            self.round.evict(engine, victim, (head.place.id, ground));
            self.claimed.push(victim);
        }
        self.claimed.sort_unstable();
        engine.let_go_first(head.place.id, Some(head.assignment.admission.clone()));
        self.promise(engine, head.assignment.admission);
    }

    fn promise(&mut self, engine: &mut Engine, admission: Admission) {
        engine.room.occupy(&admission);
        self.promised.push(admission);
    }

    /// The head stays while it has flavors left to try. After that it parks, or blocks its queue.
    fn fail(&mut self, engine: &mut Engine, head: Head, alone: bool) {
        let Head { place, shape, turn, assignment, need, .. } = head;
        let may_be_owner = engine.may_be_owner(assignment.admission.queue, &shape);
        let queue = &mut engine.queues[assignment.admission.queue.index()];
        let skipped_flavors = !turn.bookmarks.is_empty();
        let next = Turn { bookmarks: assignment.bookmarks, ..Turn::new(place.id) };
        if queue.spec.strict_fifo {
            queue.turn = (skipped_flavors || !next.bookmarks.is_empty()).then_some(next);
        } else if !next.bookmarks.is_empty() && turn.failures < MAX_FAILURES {
            queue.turn = Some(Turn { failures: turn.failures + 1, ..next });
        } else {
            let policy = queue.spec.preemption;
            let may_evict =
                [policy.within_queue, policy.within_cohort] != [PreemptionPolicy::Nobody; 2];
            // One that lacks only quota waits for the next event, as in Kueue.
            let needs_more_than_quota = assignment.unplaced.is_some()
                || assignment.gang.is_some()
                || shape.all_draws().next().is_some();
            let tree = &mut engine.trees[self.root.index()];
            if may_be_owner {
                tree.owners.mark(place, assignment.admission.queue, &shape);
            }
            let looks = &mut tree.second_looks;
            let mut mark = |doubt| looks.mark(place, assignment.admission.queue, &shape, doubt);
            if skipped_flavors {
                mark(Doubt::SkippedFlavors);
            }
            if alone || (may_evict && needs_more_than_quota) {
                mark(Doubt::NoGround);
            }
            if alone {
                queue.line.of(&shape).park_alone(place, &shape);
            } else if let Some(need) = need {
                queue.line.of(&shape).file_under(need, place, &shape);
            } else {
                queue.line.of(&shape).park_with_look_alikes(place, &shape);
            }
            self.progress = true;
        }
    }
}
