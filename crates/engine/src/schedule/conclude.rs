//! The end of a round: putting back what is really held, and saying what is to change.

use super::deferred::DeferredStart;
use super::round::Change;
use super::{Decision, PendingWorkload, Round, Verdict};
use crate::pending_queue::QueueKey;
use crate::{Engine, Lifetime, QuotaNodeId, QuotaReservation, Reservation, State, WorkloadId};

/// What a round gave a workload.
struct Start {
    workload: WorkloadId,
    reserved: QuotaReservation,
    /// The workload is a victim, and has to stop where it is first.
    is_move: bool,
}

impl Engine {
    /// Turns a round into decisions, and returns whether the tree needs another round.
    pub(super) fn conclude(&mut self, mut round: Round, decisions: &mut Vec<Decision>) -> bool {
        let starts = self.evict_victims(&mut round, decisions);
        let (mut deferred, mut is_due) = self.announce_what_fits(&round, starts, decisions);
        if round.began_with_victims && !self.policy.one_at_a_time {
            is_due |= self.start_elsewhere(&round, &mut deferred, decisions);
        }
        for start in deferred {
            self.trees[round.root.index()].deferred.add(start);
        }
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
            self.forget_entry_costs(id);
            let is_move = change.is_leaving();
            if let Some(order) = change.started {
                let reserved = self.workloads.quota_reservation(id).cloned();
                debug_assert!(reserved.is_some(), "a workload that has started holds quota");
                starts.extend(
                    reserved.map(|reserved| (order, Start { workload: id, reserved, is_move })),
                );
            }
            let held = match &change.held {
                Some(held) if is_move => held,
                _ => {
                    round.tried.push(id);
                    continue;
                }
            };
            let is_ready = self.is_active(id);
            self.trees[round.root.index()].deferred.note_leaving(id, is_ready);
            self.set_state(
                id,
                State::Reserved(QuotaReservation { evicted: true, ..held.clone() }),
                false,
            );
            if !held.evicted
                && let Some(by) = change.evicted_by
            {
                let history = &mut self.trees[round.root.index()].history;
                history.note_decision((by.0, id), &self.workloads);
                let (preemptor, reason) = round.beneficiary(self, id, by);
                if preemptor != by.0 {
                    round.evictions.push((preemptor, id));
                }
                decisions.push(Decision::Evicted { victim: id, preemptor, reason });
            }
        }
        starts.sort_unstable_by_key(|(order, _)| *order);
        starts.into_iter().map(|(_, start)| start).collect()
    }

    /// Takes the round's entry costs off a workload's LocalQueue group. The caller counts them now.
    fn forget_entry_costs(&mut self, id: WorkloadId) {
        let (queue, group) = match &self.workloads[id].state {
            State::Reserved(reserved) => (reserved.admission.queue, reserved.local_queue_group),
            State::Pending { queue, shape } => (*queue, shape.local_queue_group()),
            State::NotQueued => return,
        };
        self.queues[queue.index()].pending.forget_entries(group);
    }

    /// Announces the starts that fit now. Returns the rest, and whether any of those waits only for
    /// admission to be unblocked.
    fn announce_what_fits(
        &mut self,
        round: &Round,
        mut starts: Vec<Start>,
        decisions: &mut Vec<Decision>,
    ) -> (Vec<DeferredStart>, bool) {
        if !self.policy.one_at_a_time && self.trees[round.root.index()].deferred.is_empty() {
            decisions.extend(starts.iter().map(|it| Decision::Reserved(it.workload)));
            return (Vec::new(), false);
        }
        // The room that has been freed so far goes to the preemptors that cleared it.
        if round.changes.values().any(Change::is_leaving) {
            starts.sort_by_cached_key(|it| !round.has_cleared_its_room(it.workload));
        }
        // Each start is judged beside the victims and the starts before it.
        for start in starts.iter().filter(|it| !it.is_move) {
            self.capacity.vacate(&start.reserved.admission);
        }
        let (mut deferred, mut is_due) = (Vec::new(), false);
        for Start { workload, reserved, is_move } in starts {
            let QuotaReservation { admission, requeues_as: Some(shape), .. } = reserved else {
                debug_assert!(false, "a start keeps the shape that it was pending with");
                continue;
            };
            if !is_move {
                let fits = self.capacity.fits(&admission, None);
                self.capacity.occupy(&admission);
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
            let (victims, inventory_generation) =
                (victims.collect(), self.capacity.inventory.generation);
            deferred.push(DeferredStart {
                workload,
                shape,
                admission,
                victims,
                inventory_generation,
            });
        }
        (deferred, is_due)
    }

    /// Starts newcomers in another flavor or on other nodes that are free, rather than have them
    /// wait for the victims of others. Returns whether any started: its room is then offered again.
    fn start_elsewhere(
        &mut self,
        round: &Round,
        deferred: &mut Vec<DeferredStart>,
        decisions: &mut Vec<Decision>,
    ) -> bool {
        let is_newcomer = |start: &DeferredStart| {
            start.victims.is_empty() && !round.resumed.contains(&start.workload)
        };
        if !deferred.iter().any(is_newcomer) {
            return false;
        }
        let reservation = |start: &DeferredStart| {
            Reservation::new(start.workload, Lifetime::Round, start.admission.clone())
        };
        for start in deferred.iter() {
            self.capacity.reserve(reservation(start));
        }
        let before = deferred.len();
        deferred.retain(|start| {
            if !is_newcomer(start) {
                return true;
            }
            self.capacity.release(start.workload, Lifetime::Round);
            let has_started = self.start_in_free_room(start, round.root);
            if has_started {
                decisions.push(Decision::Reserved(start.workload));
            } else {
                self.capacity.reserve(reservation(start));
            }
            !has_started
        });
        self.capacity.release_all(Lifetime::Round);
        if deferred.len() < before {
            self.request_retry(round.root);
        }
        deferred.len() < before
    }

    fn start_in_free_room(&mut self, start: &DeferredStart, root: QuotaNodeId) -> bool {
        let (id, queue) = (start.workload, start.admission.queue);
        if !self.workloads[id].is_pending() {
            return false;
        }
        let (key, shape) =
            (QueueKey::new(id, &self.workloads[id]), &start.shape.without_preemption());
        let (found, verdict) = self.planner(root).plan(PendingWorkload::new(queue, key, shape));
        let mut admission = found.admission;
        // The workload must not give up pods, or its own quota for some that can be taken back.
        let is_worse = admission.counts < start.admission.counts
            || (self.capacity.within_nominal(&start.admission)
                && !self.capacity.within_nominal(&admission));
        if verdict != Verdict::Fits || is_worse {
            return false;
        }
        admission.sort();
        self.set_state(
            id,
            State::Reserved(QuotaReservation::new(admission, self.now, &start.shape)),
            false,
        );
        true
    }
}
