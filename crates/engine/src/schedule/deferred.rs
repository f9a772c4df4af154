//! Deferred starts: those that a round has decided and that have to wait, mostly for victims to
//! stop.
//!
//! Between rounds the engine shows what is really held. The next round begins where the last one
//! ended: with the victims gone and the deferred starts in their place.

use super::{PendingWorkload, Round, Verdict};
use crate::pending_queue::QueueKey;
use crate::queue::HeadState;
use crate::{
    Admission, Engine, FlavorId, Lifetime, QuotaNodeId, Reservation, Shape, State, Workload,
    WorkloadId,
};

#[derive(Clone)]
pub(super) struct DeferredStart {
    pub workload: WorkloadId,
    pub shape: Shape,
    pub admission: Admission,
    /// The workloads that it evicted, whether or not they have to stop in the end.
    pub victims: Vec<WorkloadId>,
    /// The generation of the inventory in which the admission was placed.
    pub inventory_generation: u64,
}

/// A preemptor whose deferred start has to be worked out again, after a restart or a change.
#[derive(Clone)]
struct Preemptor {
    workload: WorkloadId,
    victims: Vec<WorkloadId>,
    /// The flavors in which it has cleared room.
    flavors: Vec<FlavorId>,
}

#[derive(Clone, Default)]
pub(crate) struct DeferredStarts {
    /// The starts, in the order in which they were decided.
    starts: Vec<DeferredStart>,
    preemptors: Vec<Preemptor>,
    /// The evicted holders whose room the last round counted as free, sorted.
    leaving: Vec<WorkloadId>,
    /// The members of `leaving` that were ready to be tried when that round ended.
    ready: Vec<WorkloadId>,
    /// Victims that have stopped and are pending again. A round has tried them already.
    returned: Vec<WorkloadId>,
    /// A workload has arrived, and may come before the starts that evicted nobody.
    has_newcomer: bool,
}

impl DeferredStarts {
    pub fn is_empty(&self) -> bool {
        self.starts.is_empty() && self.preemptors.is_empty() && self.leaving.is_empty()
    }

    pub fn note_newcomer(&mut self) {
        self.has_newcomer = true;
    }

    pub(super) fn add(&mut self, start: DeferredStart) {
        self.starts.push(start);
    }

    pub fn note_leaving(&mut self, id: WorkloadId, is_ready: bool) {
        if let Err(at) = self.leaving.binary_search(&id) {
            self.leaving.insert(at, id);
        }
        if is_ready {
            self.ready.push(id);
        }
    }

    /// Records that a victim is pending again. Returns whether the last round counted on it to
    /// stop.
    pub fn note_return(&mut self, id: WorkloadId) -> bool {
        let Ok(at) = self.leaving.binary_search(&id) else { return false };
        self.returned.push(self.leaving.remove(at));
        true
    }

    pub fn workloads(&self) -> impl Iterator<Item = WorkloadId> {
        self.starts.iter().map(|it| it.workload)
    }

    /// A workload's own victims that have yet to stop.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        let deferred = self.starts.iter().map(|it| (it.workload, &it.victims));
        let all = deferred.chain(self.preemptors.iter().map(|it| (it.workload, &it.victims)));
        let own = all.filter(|(it, _)| *it == id).flat_map(|(_, victims)| victims);
        own.copied().filter(|it| self.leaving.binary_search(it).is_ok()).collect()
    }

    /// The number of holders that have yet to stop, if this workload's start is deferred.
    pub fn awaited_by(&self, id: WorkloadId) -> usize {
        if self.workloads().any(|it| it == id) { self.leaving.len() } else { 0 }
    }

    /// Records an eviction from before a restart. `cleared` is what the victim holds.
    fn note_preemptor(&mut self, id: WorkloadId, victim: WorkloadId, cleared: Option<&Admission>) {
        let at = self.preemptors.iter().position(|it| it.workload == id).unwrap_or_else(|| {
            self.preemptors.push(Preemptor {
                workload: id,
                victims: Vec::new(),
                flavors: Vec::new(),
            });
            self.preemptors.len() - 1
        });
        self.preemptors[at].victims.push(victim);
        let grants = cleared.into_iter().flat_map(|it| &it.grants);
        self.preemptors[at].flavors.extend(grants.map(|it| it.flavor_resource.flavor));
    }
}

impl DeferredStart {
    fn into_preemptor(self) -> Option<Preemptor> {
        let flavors = self.admission.grants.iter().map(|it| it.flavor_resource.flavor).collect();
        let Self { workload, victims, .. } = self;
        (!victims.is_empty()).then_some(Preemptor { workload, victims, flavors })
    }
}

/// Whether an admission takes anything that other trees can take too.
fn is_shared(admission: &Admission) -> bool {
    !admission.placements.is_empty() || !admission.charges.is_empty()
}

impl Engine {
    pub(super) fn resume_deferred(&mut self, round: &mut Round) {
        let DeferredStarts { starts, mut preemptors, leaving, ready, returned, has_newcomer } =
            std::mem::take(&mut self.trees[round.root.index()].deferred);
        (round.tried, round.began_with_victims) = (returned, !leaving.is_empty());
        for id in leaving {
            match self.workloads.quota_reservation(id) {
                Some(reserved) if reserved.evicted && !reserved.is_unstoppable => {
                    round.release(self, id, true);
                }
                _ => self.request_retry(round.root),
            }
        }
        for id in ready {
            if let Some(own @ Workload { state: State::Pending { queue, shape }, .. }) =
                self.workloads.get(id)
            {
                self.queues[queue.index()]
                    .pending
                    .of(shape)
                    .retry_class(QueueKey::new(id, own), shape);
            }
        }
        for start in starts {
            let stands = !has_newcomer || !start.victims.is_empty();
            if stands && let Some(admission) = self.renewed(&start) {
                round.evictions.extend(start.victims.iter().map(|it| (start.workload, *it)));
                round.start(self, start.workload, admission);
                round.resumed.push(start.workload);
            } else {
                preemptors.extend(start.into_preemptor());
                self.request_retry(round.root);
            }
        }
        // A preemptor that is a victim itself was evicted for the sake of those that are not.
        preemptors.sort_by_key(|it| {
            let workload = self.workloads.get(it.workload);
            (
                round.changes.contains_key(&it.workload),
                workload.map(|own| QueueKey::new(it.workload, own)),
            )
        });
        preemptors.retain(|it| !self.start_in_cleared_room(round, it));
        for preemptor in preemptors.iter().rev() {
            self.let_go_first(preemptor.workload, None);
        }
    }

    /// Starts a preemptor in free room of the flavors that it cleared. Returns whether there was
    /// any.
    fn start_in_cleared_room(&mut self, round: &mut Round, preemptor: &Preemptor) -> bool {
        let id = preemptor.workload;
        let Some(workload) = self.workloads.get(id) else { return false };
        let State::Pending { queue, shape } = &workload.state else { return false };
        let shape = shape.without_preemption();
        let pending = PendingWorkload::new(*queue, QueueKey::new(id, workload), &shape);
        let (assignment, verdict) = self.planner(round.root).plan_in(pending, &preemptor.flavors);
        if verdict != Verdict::Fits || !self.queue_spec(pending.queue).active {
            return false;
        }
        round.evictions.extend(preemptor.victims.iter().map(|it| (id, *it)));
        round.start(self, id, assignment.admission);
        true
    }

    /// The admission of a deferred start, if the workload still asks for it and it still fits.
    fn renewed(&mut self, start: &DeferredStart) -> Option<Admission> {
        let (queue, shape) = (start.admission.queue, start.shape.clone());
        if self.workloads.get(start.workload)?.state != (State::Pending { queue, shape }) {
            return None;
        }
        let (inventory, mut wanted) = (&mut self.capacity.inventory, start.admission.clone());
        if !wanted.placements.is_empty() && start.inventory_generation != inventory.generation {
            let request = inventory.request(&start.shape, &wanted).ok()??;
            wanted.placements = inventory.place(&request)?.into();
        }
        // Later starts of other trees left room for this one, but are charged on top of their
        // victims.
        let is_deferred = |lifetime| matches!(lifetime, Lifetime::UntilNextRound(_));
        let fits = if is_shared(&wanted) {
            self.capacity.fits_ignoring(&wanted, is_deferred)
        } else {
            self.capacity.fits(&wanted, None)
        };
        fits.then_some(wanted)
    }

    /// Drops the deferred starts of trees whose quotas or flavors have changed. Preemptors and
    /// victims stay what they are, in whichever tree they now belong to.
    pub(crate) fn drop_deferred(&mut self, roots: &[QuotaNodeId]) {
        let (mut preemptors, mut leaving) = (Vec::new(), Vec::new());
        for root in roots {
            for freed in self.capacity.release_all(Lifetime::UntilNextRound(*root)) {
                self.retry_sharers(freed.placements(), freed.charges());
            }
            let old = std::mem::take(&mut self.trees[root.index()].deferred);
            preemptors.extend(old.starts.into_iter().filter_map(DeferredStart::into_preemptor));
            preemptors.extend(old.preemptors);
            leaving.extend(old.leaving);
        }
        for preemptor in preemptors {
            if let Some(deferred) = self.deferred_starts_around(preemptor.workload) {
                deferred.preemptors.push(preemptor);
            }
        }
        for id in leaving {
            self.count_as_gone(id);
        }
    }

    /// Restores, after a restart, that `preemptor` had evicted `victim` and is to get its room.
    pub fn restore_preemption(&mut self, preemptor: Option<WorkloadId>, victim: WorkloadId) {
        self.count_as_gone(victim);
        let waits = |id: &WorkloadId| {
            self.workloads.get(*id).is_some_and(Workload::is_pending)
                || self.workloads.is_leaving(*id)
        };
        let Some(preemptor) = preemptor.filter(waits) else { return };
        let held = self
            .workloads
            .quota_reservation(victim)
            .filter(|it| it.evicted)
            .map(|it| it.admission.clone());
        let queue = self.workloads[preemptor].queue();
        if let Some(root) = queue.and_then(|it| self.capacity.ledger.root(it)) {
            let tree = &mut self.trees[root.index()];
            tree.history.note_eviction(preemptor, victim);
            tree.deferred.note_preemptor(preemptor, victim, held.as_ref());
        }
    }

    /// Lets the next round give away the room of a holder that is stopping.
    fn count_as_gone(&mut self, id: WorkloadId) {
        let Some(reserved) = self.workloads.quota_reservation(id).filter(|it| it.evicted) else {
            return;
        };
        let queue = reserved.admission.queue;
        if let Some(deferred) = self.deferred_starts_around(id) {
            deferred.note_leaving(id, false);
        }
        self.request_retry(queue);
    }

    /// The deferred starts of the workload's tree.
    fn deferred_starts_around(&mut self, id: WorkloadId) -> Option<&mut DeferredStarts> {
        let root = self.capacity.ledger.root(self.workloads.get(id)?.queue()?)?;
        Some(&mut self.trees[root.index()].deferred)
    }

    /// Answers a question without counting the tree's deferred starts on top of their victims.
    pub(crate) fn without_deferred<T>(
        &mut self,
        root: QuotaNodeId,
        ask: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let released = self.capacity.release_all(Lifetime::UntilNextRound(root));
        let answer = ask(self);
        for reservation in released {
            self.capacity.reserve(reservation);
        }
        answer
    }

    /// Reserves the nodes and namespace limits of the tree's deferred starts, and offers other
    /// trees what was reserved `before` the round and no longer is. Quota needs no reservation,
    /// since no other tree can take it.
    pub(super) fn reserve_deferred(&mut self, root: QuotaNodeId, mut before: Vec<Reservation>) {
        let lifetime = Lifetime::UntilNextRound(root);
        for start in &self.trees[root.index()].deferred.starts {
            if is_shared(&start.admission) {
                let shared = Admission { grants: Default::default(), ..start.admission.clone() };
                self.capacity.reserve(Reservation::new(start.workload, lifetime, shared));
            }
        }
        let after = self.capacity.reservations_with(lifetime);
        before.retain(|old| after.iter().all(|new| new.contents != old.contents));
        for freed in before {
            self.retry_other_trees(root, freed.placements(), freed.charges());
        }
    }

    /// Makes a preemptor the head of its queue in the next cycle, to be committed before other
    /// heads.
    pub(super) fn let_go_first(&mut self, id: WorkloadId, cleared: Option<Admission>) {
        let Some(workload) = self.workloads.get(id) else { return };
        let State::Pending { queue, shape } = &workload.state else { return };
        let queue = &mut self.queues[queue.index()];
        if !queue.spec.strict_fifo {
            queue.pending.make_sticky(QueueKey::new(id, workload), shape);
        }
        queue.head_state = Some(HeadState { goes_first: true, cleared, ..HeadState::new(id) });
    }
}
