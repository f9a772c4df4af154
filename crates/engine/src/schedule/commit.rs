//! Committing heads one after another, each against what the earlier ones left.

use super::Decision;
use super::nominate::{Applicant, Head, Verdict};
use super::second_look::Doubt;
use crate::assign::Assignment;
use crate::placement::View;
use crate::queue::{Claim, Turn};
use crate::{
    AccountId, Admission, Engine, Grant, Ground, Hold, Second, State, Victims, WorkloadId,
};

/// Scans of several groups can resume out of step and never end together.
const MAX_FAILURES: u32 = 256;

pub(super) struct Commit<'a> {
    root: AccountId,
    now: Second,
    decisions: &'a mut Vec<Decision>,
    /// Charged for this cycle only: what preemptors and stuck heads are waiting for.
    promised: Vec<Admission>,
    /// Sorted. Victims that some head of this cycle counts on.
    claimed: Vec<WorkloadId>,
    progress: bool,
}

impl<'a> Commit<'a> {
    pub fn new(root: AccountId, now: Second, decisions: &'a mut Vec<Decision>) -> Self {
        Self { root, now, decisions, promised: Vec::new(), claimed: Vec::new(), progress: false }
    }

    /// `has_rivals` says whether a later head could take what this one waits for.
    pub fn head(&mut self, engine: &mut Engine, mut head: Head, has_rivals: bool) {
        let id = head.place.id;
        if engine.is_blocked {
            engine.queues[head.assignment.admission.queue.index()].turn = Some(head.turn);
            return self.decisions.push(Decision::Tried(id));
        }
        self.place_again_if_outrun(engine, &mut head);
        let Assignment { admission, unplaced, .. } = &head.assignment;
        if head.verdict == Verdict::Stuck && unplaced.is_some() {
            engine.unplaced.insert(id, admission.clone());
        }
        match std::mem::replace(&mut head.verdict, Verdict::NoFit) {
            Verdict::Fits if self.can_reserve(engine, &head.assignment.admission) => {
                engine.trees[self.root.index()].second_looks.note_start(head.place);
                return self.reserve(engine, id, head.assignment.admission);
            }
            Verdict::Preempts { victims, insists }
                if self.still_fits(engine, &head.assignment.admission, &victims) =>
            {
                self.preempt(engine, head, &victims, insists);
            }
            Verdict::Fits | Verdict::Preempts { .. } => {
                let bookmarks = head.assignment.bookmarks;
                let turn = Turn { bookmarks, outrun: true, ..Turn::new(id) };
                engine.queues[head.assignment.admission.queue.index()].turn = Some(turn);
            }
            Verdict::NoFit => self.fail(engine, head, false),
            Verdict::Stuck => {
                if has_rivals {
                    self.hold_capacity(engine, &head);
                }
                self.fail(engine, head, false);
            }
            Verdict::Refused => {
                engine.trees[self.root.index()].history.note_refusal(id, &engine.workloads);
                self.fail(engine, head, true);
            }
        }
        self.decisions.push(Decision::Tried(id));
    }

    /// Withdraws the promises. Returns whether anyone was reserved, evicted or parked.
    pub fn finish(self, engine: &mut Engine) -> bool {
        self.promised.iter().for_each(|admission| engine.room.vacate(admission));
        self.progress
    }

    /// Heads are placed against the same state, so they tend to choose the same nodes. One that
    /// finds no others parks, which leaves held nodes to their claimant until the next change.
    fn place_again_if_outrun(&self, engine: &mut Engine, head: &mut Head) {
        let wanted = &head.assignment.admission;
        let victims = match &head.verdict {
            _ if wanted.placements.is_empty() => return,
            Verdict::Preempts { victims, .. } => &victims[..],
            _ => &[],
        };
        let quota = Admission::of(wanted.queue, wanted.grants.clone());
        if self.still_fits(engine, wanted, victims) || !self.still_fits(engine, &quota, victims) {
            return;
        }
        let Head { place, shape, turn, .. } = &*head;
        let applicant = Applicant {
            root: self.root,
            queue: wanted.queue,
            place: *place,
            shape,
            bookmarks: &turn.bookmarks,
        };
        (head.assignment, head.verdict) = engine.plan(applicant);
    }

    fn still_fits(
        &self,
        engine: &mut Engine,
        wanted: &Admission,
        own: &[(WorkloadId, Ground)],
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

    fn reserve(&mut self, engine: &mut Engine, id: WorkloadId, mut admission: Admission) {
        admission.sort();
        if engine.room.within_nominal(&admission) {
            engine.trees[self.root.index()].history.note_start_within_nominal(id);
        }
        engine.exit(id);
        engine.workloads[id].state =
            State::Holding(Hold { admission, since: self.now, evicted: false });
        engine.enter(id, false);
        engine.is_blocked = engine.policy.one_at_a_time;
        self.decisions.push(Decision::Reserved(id));
        self.progress = true;
    }

    fn preempt(
        &mut self,
        engine: &mut Engine,
        head: Head,
        victims: &[(WorkloadId, Ground)],
        insists: bool,
    ) {
        let preemptor = head.place.id;
        if insists {
            engine.trees[self.root.index()].history.note_insistence(preemptor);
        }
        for &(victim, ground) in victims {
            if engine.workloads.is_leaving(victim) {
                continue;
            }
            engine.exit(victim);
            if let State::Holding(hold) = &mut engine.workloads[victim].state {
                hold.evicted = true;
            }
            engine.enter(victim, false);
            engine.trees[self.root.index()].history.note_eviction(preemptor, victim);
            self.decisions.push(Decision::Evicted { victim, preemptor, ground });
            self.progress = true;
        }

        let admission = head.assignment.admission;
        let victims: Vec<_> = victims.iter().map(|(id, _)| *id).collect();
        self.claimed.extend(&victims);
        self.claimed.sort_unstable();
        let queue = &mut engine.queues[admission.queue.index()];
        if !queue.spec.strict_fifo {
            queue.line.pin(head.place, &head.shape);
        }
        let floor_edition = engine.room.floor.edition;
        let claim = Some(Claim { admission: Some(admission.clone()), victims, floor_edition });
        queue.turn = Some(Turn { claim, ..Turn::new(preemptor) });
        self.promise(engine, admission);
    }

    /// A head that could not take its quota back later keeps others from borrowing it now.
    fn hold_capacity(&mut self, engine: &mut Engine, head: &Head) {
        let Admission { queue, .. } = head.assignment.admission;
        if engine.queues[queue.index()].spec.preemption.within_cohort == Victims::Anybody {
            return;
        }
        let grants = head.assignment.admission.totals().map(|(pair, wanted)| {
            let cell = engine.room.ledger.cell(queue, pair);
            let extra = if head.assignment.level > 0 { cell.borrowing_limit } else { 0 };
            Grant { pod_set: 0, pair, amount: wanted.min(cell.quota + extra - cell.usage).max(0) }
        });
        let mut held = Admission::of(queue, grants);
        if let Some(gang) = &head.assignment.gang {
            held.placements =
                engine.room.floor.place_in(gang, View::Cleared).unwrap_or_default().into();
        }
        self.promise(engine, held);
    }

    fn promise(&mut self, engine: &mut Engine, admission: Admission) {
        engine.room.occupy(&admission);
        self.promised.push(admission);
    }

    /// The head stays while it has flavors left to try. After that it parks, or blocks its queue.
    fn fail(&mut self, engine: &mut Engine, head: Head, alone: bool) {
        let Head { place, shape, turn, assignment, need, .. } = head;
        let queue = &mut engine.queues[assignment.admission.queue.index()];
        let skipped_flavors = !turn.bookmarks.is_empty();
        let next = Turn { bookmarks: assignment.bookmarks, ..Turn::new(place.id) };
        if queue.spec.strict_fifo {
            queue.turn = (skipped_flavors || !next.bookmarks.is_empty()).then_some(next);
        } else if !next.bookmarks.is_empty() && turn.failures < MAX_FAILURES {
            queue.turn = Some(Turn { outrun: turn.outrun, failures: turn.failures + 1, ..next });
        } else {
            let policy = queue.spec.preemption;
            let may_evict = [policy.within_queue, policy.within_cohort] != [Victims::Nobody; 2];
            // One that lacks only quota waits for the next event, as in Kueue.
            let needs_more_than_quota = assignment.unplaced.is_some()
                || assignment.gang.is_some()
                || shape.all_draws().next().is_some();
            let looks = &mut engine.trees[self.root.index()].second_looks;
            let mut mark = |doubt| looks.mark(place, assignment.admission.queue, &shape, doubt);
            if turn.outrun && skipped_flavors {
                mark(Doubt::Outrun);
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
