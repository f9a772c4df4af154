//! The end of a round: putting back what is really held, and saying what is to change.

use smallvec::SmallVec;

use super::{Decision, PendingWorkload, Round, Verdict, reserve};
use crate::tree::DeferredStart;
use crate::{Lifetime, QuotaReservation, Reservation, State, WorkloadId};

/// What a round gave a workload.
struct Start {
    workload: WorkloadId,
    reserved: QuotaReservation,
    /// The workload is a victim, and has to stop where it is first.
    is_move: bool,
}

/// What a round means for the next.
#[derive(Default)]
pub(crate) struct Outcome {
    /// The tree needs another round.
    pub is_due: bool,
    /// A workload has started whose pods have to be ready before another may.
    pub blocks_admission: bool,
}

/// Turns a round into decisions.
pub(super) struct Conclusion<'a, 'd> {
    round: Round<'a>,
    decisions: &'d mut Vec<Decision>,
    outcome: Outcome,
}

impl<'a, 'd> Conclusion<'a, 'd> {
    pub fn new(round: Round<'a>, decisions: &'d mut Vec<Decision>) -> Self {
        Self { round, decisions, outcome: Outcome::default() }
    }

    pub fn run(mut self, is_cut_short: bool) -> Outcome {
        self.outcome.is_due = is_cut_short;
        let starts = self.evict_victims();
        let mut deferred = self.announce_what_fits(starts);
        if self.round.began_with_victims && !self.round.cache.policy.one_at_a_time {
            self.start_elsewhere(&mut deferred);
        }
        reserve::end_round(&mut self.round, is_cut_short);
        let Round { cache, tree, mut tried, .. } = self.round;
        for start in deferred {
            tree.deferred.add(start);
        }
        tried.sort_unstable();
        tried.dedup();
        tried.retain(|id| cache.pending(*id).is_some());
        self.decisions.extend(tried.into_iter().map(Decision::Tried));
        self.outcome
    }

    /// Charges the victims again. Returns the starts, in the order in which they were decided.
    fn evict_victims(&mut self) -> Vec<Start> {
        let mut starts = Vec::new();
        let changed: SmallVec<[_; 4]> = self.round.changes.keys().copied().collect();
        for id in changed {
            self.forget_entry_costs(id);
            let change = &self.round.changes[&id];
            let (is_move, evicted_by) = (change.is_leaving(), change.evicted_by);
            if let Some(order) = change.started {
                let reserved = self.round.cache.workloads.quota_reservation(id).cloned();
                debug_assert!(reserved.is_some(), "a workload that has started holds quota");
                starts.extend(
                    reserved.map(|reserved| (order, Start { workload: id, reserved, is_move })),
                );
            }
            let held = match &change.held {
                Some(held) if is_move => held.clone(),
                _ => {
                    self.round.tried.push(id);
                    continue;
                }
            };
            let was_evicted = held.evicted;
            let is_ready = self.round.cache.is_active(id);
            self.round.tree.deferred.note_leaving(id, is_ready);
            self.round.set_state(
                id,
                State::Reserved(Box::new(QuotaReservation { evicted: true, ..held })),
                false,
            );
            if !was_evicted && let Some(by) = evicted_by {
                let history = &mut self.round.tree.history;
                history.note_decision((by.0, id), &self.round.cache.workloads);
                let (preemptor, reason) = self.round.beneficiary(id, by);
                if preemptor != by.0 {
                    self.round.evictions.push((preemptor, id));
                }
                self.decisions.push(Decision::Evicted { victim: id, preemptor, reason });
            }
        }
        starts.sort_unstable_by_key(|(order, _)| *order);
        starts.into_iter().map(|(_, start)| start).collect()
    }

    /// Takes the round's entry costs off a workload's LocalQueue group. The caller counts them now.
    fn forget_entry_costs(&mut self, id: WorkloadId) {
        let (queue, group) = match &self.round.cache.workloads[id].state {
            State::Reserved(reserved) => (reserved.admission.queue, reserved.local_queue_group),
            State::Pending { queue, shape } => (*queue, shape.local_queue_group()),
            State::NotQueued => return,
        };
        self.round.cache.queues[queue.index()].pending.forget_entries(group);
    }

    /// Announces the starts that fit now, and returns the rest.
    fn announce_what_fits(&mut self, mut starts: Vec<Start>) -> Vec<DeferredStart> {
        if !self.round.cache.policy.one_at_a_time && self.round.tree.deferred.is_empty() {
            self.decisions.extend(starts.iter().map(|it| Decision::Reserved(it.workload)));
            return Vec::new();
        }
        // The room that has been freed so far goes to the preemptors that cleared it.
        if self.round.changes.values().any(|it| it.is_leaving()) {
            starts.sort_by_cached_key(|it| !self.round.has_cleared_its_room(it.workload));
        }
        // Each start is judged beside the victims and the starts before it.
        for start in starts.iter().filter(|it| !it.is_move) {
            self.round.cache.capacity.vacate(&start.reserved.admission);
        }
        let mut deferred = Vec::new();
        for Start { workload, reserved, is_move } in starts {
            let QuotaReservation { admission, requeues_as: Some(shape), .. } = reserved else {
                debug_assert!(false, "a start keeps the shape that it was pending with");
                continue;
            };
            if !is_move {
                let fits = self.round.cache.capacity.fits(&admission, None);
                self.round.cache.capacity.occupy(&admission);
                if fits && !self.outcome.blocks_admission {
                    self.outcome.blocks_admission = self.round.cache.policy.one_at_a_time;
                    self.decisions.push(Decision::Reserved(workload));
                    continue;
                }
                // A start that fits waits only for admission to be unblocked.
                self.outcome.is_due |= fits;
                let waiting = State::Pending { queue: admission.queue, shape: shape.clone() };
                self.round.set_state(workload, waiting, false);
            }
            let victims = self.round.evictions.iter().filter(|it| it.0 == workload).map(|it| it.1);
            let (victims, inventory_generation) =
                (victims.collect(), self.round.cache.capacity.inventory.generation);
            deferred.push(DeferredStart {
                workload,
                shape,
                admission,
                victims,
                inventory_generation,
            });
        }
        deferred
    }

    /// Starts newcomers in another flavor or on other nodes that are free, rather than have them
    /// wait for the victims of others. The room that they were to get is then offered again.
    fn start_elsewhere(&mut self, deferred: &mut Vec<DeferredStart>) {
        let resumed = std::mem::take(&mut self.round.resumed);
        let is_newcomer =
            |start: &DeferredStart| start.victims.is_empty() && !resumed.contains(&start.workload);
        if !deferred.iter().any(is_newcomer) {
            return;
        }
        let reservation = |start: &DeferredStart| {
            Reservation::new(start.workload, Lifetime::Round, start.admission.clone())
        };
        for start in deferred.iter() {
            self.round.cache.capacity.reserve(reservation(start));
        }
        let before = deferred.len();
        deferred.retain(|start| {
            if !is_newcomer(start) {
                return true;
            }
            self.round.cache.capacity.release(start.workload, Lifetime::Round);
            let has_started = self.start_in_free_room(start);
            if has_started {
                self.decisions.push(Decision::Reserved(start.workload));
            } else {
                self.round.cache.capacity.reserve(reservation(start));
            }
            !has_started
        });
        self.round.cache.capacity.release_all(Lifetime::Round);
        if deferred.len() < before {
            self.round.request_retry();
            self.outcome.is_due = true;
        }
    }

    fn start_in_free_room(&mut self, start: &DeferredStart) -> bool {
        let id = start.workload;
        let Some((queue, key, _)) = self.round.cache.pending(id) else { return false };
        let shape = &start.shape.without_preemption();
        let (found, verdict) = self.round.planner().plan(PendingWorkload::new(queue, key, shape));
        let mut admission = found.admission;
        // The workload must not give up pods, or its own quota for some that can be taken back.
        let is_worse = admission.counts < start.admission.counts
            || (self.round.cache.capacity.within_nominal(&start.admission)
                && !self.round.cache.capacity.within_nominal(&admission));
        if verdict != Verdict::Fits || is_worse {
            return false;
        }
        admission.sort();
        self.round.set_state(
            id,
            State::Reserved(Box::new(QuotaReservation::new(
                admission,
                self.round.cache.now,
                &start.shape,
            ))),
            false,
        );
        true
    }
}
