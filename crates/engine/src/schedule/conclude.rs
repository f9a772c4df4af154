//! The end of a round: putting back what is really held, and saying what is to change.

use super::claims::Claim;
use super::{Applicant, Decision, Round, Verdict};
use crate::engine::place;
use crate::{Engine, QuotaNodeId, QuotaReservation, Second, State, WorkloadId};

/// What a round gave a workload.
struct Start {
    workload: WorkloadId,
    hold: QuotaReservation,
    /// It is a victim, and has to stop where it is first.
    is_move: bool,
}

impl Engine {
    /// Returns whether the tree needs another round.
    pub(super) fn conclude(&mut self, mut round: Round, decisions: &mut Vec<Decision>) -> bool {
        let starts = self.evict_victims(&mut round, decisions);
        let (mut claims, mut is_due) = self.reserve_what_fits(&round, starts, decisions);
        if round.began_with_victims && !self.policy.one_at_a_time {
            is_due |= self.reserve_elsewhere(&round, &mut claims, decisions);
        }
        claims.into_iter().for_each(|it| self.trees[round.root.index()].claims.add(it));
        round.tried.sort_unstable();
        round.tried.dedup();
        let waits = |id: &WorkloadId| self.workloads.get(*id).is_some_and(|it| it.is_pending());
        decisions.extend(round.tried.into_iter().filter(waits).map(Decision::Tried));
        is_due
    }

    /// Charges the victims again. Returns the starts, in the order in which they were decided.
    fn evict_victims(&mut self, round: &mut Round, decisions: &mut Vec<Decision>) -> Vec<Start> {
        let mut starts = Vec::new();
        for (&id, change) in &round.changes {
            let lane = match &self.workloads[id].state {
                State::Reserved(hold) => Some((hold.admission.queue, hold.local_queue_group)),
                State::Pending { queue, shape } => Some((*queue, shape.local_queue_group())),
                State::NotQueued => None,
            };
            lane.into_iter()
                .for_each(|(it, lane)| self.queues[it.index()].line.forget_entries(lane));
            let is_move = change.is_leaving();
            let start = |order| Some((order, self.workloads.hold(id)?.clone()));
            let start = change.started.and_then(start);
            starts
                .extend(start.map(|(order, hold)| (order, Start { workload: id, hold, is_move })));
            let Some(held) = change.held.as_ref().filter(|_| is_move) else {
                round.tried.push(id);
                continue;
            };
            let is_ready = self.is_active(id);
            self.trees[round.root.index()].claims.note_leaving(id, is_ready);
            self.set_state(
                id,
                State::Reserved(QuotaReservation { evicted: true, ..held.clone() }),
                false,
            );
            if let Some(by) = change.evicted_by.filter(|_| !held.evicted) {
                let history = &mut self.trees[round.root.index()].history;
                history.note_decision((by.0, id), &self.workloads);
                let (preemptor, ground) = round.beneficiary(self, id, by);
                round.evictions.extend((preemptor != by.0).then_some((preemptor, id)));
                decisions.push(Decision::Evicted { victim: id, preemptor, reason: ground });
            }
        }
        starts.sort_unstable_by_key(|(order, _)| *order);
        starts.into_iter().map(|(_, start)| start).collect()
    }

    /// Returns the rest, and whether any of those waits only for admission to be unblocked.
    fn reserve_what_fits(
        &mut self,
        round: &Round,
        starts: Vec<Start>,
        decisions: &mut Vec<Decision>,
    ) -> (Vec<Claim>, bool) {
        if !self.policy.one_at_a_time && self.trees[round.root.index()].claims.is_empty() {
            decisions.extend(starts.iter().map(|it| Decision::Reserved(it.workload)));
            return (Vec::new(), false);
        }
        // Each is judged beside the victims and the starts before it.
        starts.iter().filter(|it| !it.is_move).for_each(|it| self.room.vacate(&it.hold.admission));
        let (mut claims, mut is_due) = (Vec::new(), false);
        for Start { workload, hold: QuotaReservation { admission, requeues_as, .. }, is_move } in
            starts
        {
            let Some(shape) = requeues_as else { continue };
            if !is_move {
                let fits = self.room.fits(&admission, None);
                self.room.occupy(&admission);
                if fits && !self.is_blocked {
                    self.is_blocked = self.policy.one_at_a_time;
                    decisions.push(Decision::Reserved(workload));
                    continue;
                }
                is_due |= fits;
                let waiting = State::Pending { queue: admission.queue, shape: shape.clone() };
                self.set_state(workload, waiting, false);
            }
            let victims = round.evictions.iter().filter(|it| it.0 == workload).map(|it| it.1);
            let (victims, floor_edition) = (victims.collect(), self.room.floor.edition);
            claims.push(Claim { workload, shape, admission, victims, floor_edition });
        }
        (claims, is_due)
    }

    /// A newcomer does not wait for the victims of others if another flavor or other nodes are
    /// free. Returns whether any gave up its claim, whose room is then offered again.
    fn reserve_elsewhere(
        &mut self,
        round: &Round,
        claims: &mut Vec<Claim>,
        decisions: &mut Vec<Decision>,
    ) -> bool {
        let before = claims.len();
        claims.iter().for_each(|it| self.room.occupy(&it.admission));
        claims.retain(|claim| {
            if !claim.victims.is_empty() || round.resumed.contains(&claim.workload) {
                return true;
            }
            self.room.vacate(&claim.admission);
            let starts = self.start_in_free_room(claim, round.root, round.now);
            match starts {
                true => decisions.push(Decision::Reserved(claim.workload)),
                false => self.room.occupy(&claim.admission),
            }
            !starts
        });
        claims.iter().for_each(|it| self.room.vacate(&it.admission));
        if claims.len() < before {
            self.stir(round.root, true);
        }
        claims.len() < before
    }

    fn start_in_free_room(&mut self, claim: &Claim, root: QuotaNodeId, now: Second) -> bool {
        let (id, queue) = (claim.workload, claim.admission.queue);
        if !self.workloads[id].is_pending() {
            return false;
        }
        let (place, shape) = (place(id, &self.workloads[id]), &claim.shape.without_preemption());
        let (found, verdict) = self.plan(Applicant { root, queue, place, shape, bookmarks: &[] });
        let mut admission = found.admission;
        // It would be giving up its own quota for some that can be taken back.
        let is_worse = admission.counts < claim.admission.counts
            || (self.room.within_nominal(&claim.admission)
                && !self.room.within_nominal(&admission));
        if verdict != Verdict::Fits || is_worse {
            return false;
        }
        admission.sort();
        self.set_state(
            id,
            State::Reserved(QuotaReservation::new(admission, now, &claim.shape)),
            false,
        );
        true
    }
}
