//! What a round has changed so far, none of which the caller has been told.

use std::collections::BTreeMap;

use super::backfill::delay_announced_start;
use super::plan::Planner;
use crate::cache::Cache;
use crate::pending_queue::QueueKey;
use crate::timer::TimerTable;
use crate::tree::CohortTree;
use crate::{
    Admission, PreemptionReason, QueueId, QuotaNodeId, QuotaReservation, Shape, State, Workload,
    WorkloadId,
};

/// What has become of one workload.
pub(super) struct Change {
    /// What the workload really holds.
    pub held: Option<QuotaReservation>,
    /// The workload's latest preemptor.
    pub evicted_by: Option<(WorkloadId, PreemptionReason)>,
    /// The latest preemptor, even if the workload has been put back since.
    displaced_by: Option<(WorkloadId, PreemptionReason)>,
    /// The workload's position among the round's starts, while it holds quota that it got in the
    /// round.
    pub started: Option<usize>,
    /// The workload has been put back once although the round had given it something else.
    was_put_back: bool,
}

/// One round of one tree. It can reach no other tree, so it makes none due.
pub(crate) struct Round<'a> {
    pub(super) root: QuotaNodeId,
    pub(super) cache: &'a mut Cache,
    pub(super) tree: &'a mut CohortTree,
    pub(super) timers: &'a mut TimerTable,

    /// The changes are boxed, or every round would allocate and move a node of eleven.
    pub(super) changes: BTreeMap<WorkloadId, Box<Change>>,
    pub(super) tried: Vec<WorkloadId>,
    /// The preemptor and victim of each eviction, including those of the deferred starts that the
    /// round began with.
    pub(super) evictions: Vec<(WorkloadId, WorkloadId)>,
    /// The workloads whose deferred starts the round began with.
    pub(super) resumed: Vec<WorkloadId>,
    /// The victims of an earlier round had yet to stop.
    pub(super) began_with_victims: bool,
    /// Fingerprints of the heads after each cycle since anything last changed.
    pub(super) idle_states: Vec<u64>,
    /// The number of starts and evictions when reserved starts were last mended.
    pub(super) mended_after: Option<usize>,
    /// The same when none of them could be moved earlier.
    pub(super) settled_after: Option<usize>,
    /// Room has been freed, or a reserved start has changed.
    pub(super) has_freed: bool,
    starts: usize,
}

impl<'a> Round<'a> {
    pub fn new(
        root: QuotaNodeId,
        cache: &'a mut Cache,
        tree: &'a mut CohortTree,
        timers: &'a mut TimerTable,
    ) -> Self {
        cache.forget_lookaheads();
        let (changes, tried, evictions, resumed, idle_states) = Default::default();
        Self {
            root,
            cache,
            tree,
            timers,
            changes,
            tried,
            evictions,
            resumed,
            began_with_victims: false,
            idle_states,
            mended_after: None,
            settled_after: None,
            has_freed: false,
            starts: 0,
        }
    }

    /// A number that goes up with each start and each eviction.
    pub fn progress(&self) -> usize {
        self.starts + self.evictions.len()
    }

    pub fn planner(&mut self) -> Planner<'_> {
        Planner::new(self.cache, &self.tree.history)
    }

    /// Has the inadmissible workloads tried again after the next cycle.
    pub fn request_retry(&mut self) {
        self.tree.request_retry();
        self.idle_states.clear();
    }

    /// Changes the state of a workload of this tree.
    pub fn set_state(&mut self, id: WorkloadId, state: State, inadmissible: bool) {
        debug_assert!(
            self.cache.root_of(id).is_none_or(|it| it == self.root),
            "a round has left its tree"
        );
        if let State::Pending { queue, .. } = state {
            self.tree.note_ready(queue, &mut self.cache.queues);
            self.idle_states.clear();
        }
        self.cache.set_state(id, state, inadmissible);
    }

    /// Has the reserved starts checked, since room is taken without regard to them.
    pub fn check_reserved_starts(&mut self) {
        if let Some(timeline) = self.cache.timelines.get_mut(self.root) {
            timeline.needs_check = true;
        }
    }

    /// Makes a pending workload ready to be tried, with the rest of its class.
    pub fn retry_class_of(&mut self, id: WorkloadId) {
        let Some((queue, key, shape)) = self.cache.pending(id) else { return };
        let shape = &shape.clone();
        self.retry_class(queue, key, shape);
    }

    pub fn retry_class(&mut self, queue: QueueId, key: QueueKey, shape: &Shape) {
        self.cache.queues[queue.index()].pending.of(shape).retry_class(key, shape);
        self.cache.forget_lookaheads();
        self.note_ready(queue);
    }

    /// Lists a queue as ready, unless it has moved to another tree.
    pub fn note_ready(&mut self, queue: QueueId) {
        if self.cache.capacity.ledger.root(queue) == Some(self.root) {
            self.tree.note_ready(queue, &mut self.cache.queues);
        }
    }

    fn change(&mut self, id: WorkloadId) -> &mut Change {
        self.changes.entry(id).or_insert_with(|| {
            Box::new(Change {
                held: self.cache.workloads.quota_reservation(id).cloned(),
                evicted_by: None,
                displaced_by: None,
                started: None,
                was_put_back: false,
            })
        })
    }

    pub fn start(&mut self, id: WorkloadId, mut admission: Admission) {
        let State::Pending { shape, .. } = &self.cache.workloads[id].state else {
            debug_assert!(false, "only a pending workload starts");
            return;
        };
        admission.sort();
        let reserved = QuotaReservation::new(admission, self.cache.now, shape);
        if self.cache.spec(reserved.admission.queue).policies.min_run_seconds > 0 {
            self.cache.min_run_times.unannounced.insert(id);
        }
        self.starts += 1;
        self.change(id).started = Some(self.starts);
        self.cache.queues[reserved.admission.queue.index()].pending.charge_entry(&reserved, 1.0);
        self.set_state(id, State::Reserved(Box::new(reserved)), false);
    }

    /// Records an eviction. The victim keeps its quota until it is [released](Self::release).
    pub fn evict(&mut self, victim: WorkloadId, by: (WorkloadId, PreemptionReason)) {
        self.evictions.push((by.0, victim));
        if !self.cache.workloads.is_leaving(victim) {
            let change = self.change(victim);
            // A second eviction in one round undoes only a start that was never announced.
            let first = change.evicted_by.filter(|it| it.1 == PreemptionReason::ReservedStart);
            (change.evicted_by, change.displaced_by) = (first.or(Some(by)), Some(by));
            self.tree.history.note_eviction((by.0, victim), &self.cache.workloads);
        }
    }

    /// The workload for which a victim has to stop. Its preemptor may have been evicted in turn, or
    /// have been a victim that keeps running after all. The room then goes to whoever evicted that
    /// one.
    pub fn beneficiary(
        &self,
        victim: WorkloadId,
        first: (WorkloadId, PreemptionReason),
    ) -> (WorkloadId, PreemptionReason) {
        let chain = std::iter::successors(Some(first), |(id, reason)| {
            let (next, own) = self.changes.get(id)?.displaced_by?;
            let inherits =
                *reason == PreemptionReason::Priority && own != PreemptionReason::ReservedStart;
            Some((next, if inherits { own } else { *reason }))
        });
        let starts = |id| self.changes.get(&id).is_some_and(|it| it.started.is_some());
        let found = chain.take(self.changes.len()).find(|(id, _)| *id != victim && starts(*id));
        let queue = |id| self.cache.workloads.get(id).and_then(Workload::queue);
        match found {
            _ if first.1 == PreemptionReason::ReservedStart => (found.unwrap_or(first).0, first.1),
            Some((id, _)) if queue(id) == queue(victim) => (id, PreemptionReason::Priority),
            _ => found.unwrap_or(first),
        }
    }

    /// Whether a workload has victims, and all of them had stopped when the round began.
    pub fn has_cleared_its_room(&self, id: WorkloadId) -> bool {
        let has_stopped = |victim| self.changes.get(victim).is_none_or(|it| it.held.is_none());
        let mut own = self.evictions.iter().filter(|(preemptor, _)| *preemptor == id).peekable();
        own.peek().is_some() && own.all(|(_, victim)| has_stopped(victim))
    }

    /// Counts a holder as stopped, and makes it pending if it will queue again.
    pub fn release(&mut self, id: WorkloadId, inadmissible: bool) {
        let is_new = self.change(id).started.take().is_some();
        let Some(reserved) = self.cache.workloads.quota_reservation(id) else { return };
        let queue = reserved.admission.queue;
        if is_new {
            self.cache.queues[queue.index()].pending.charge_entry(reserved, -1.0);
        }
        let state = reserved.requeues_as.clone().map(|shape| State::Pending { queue, shape });
        self.set_state(id, state.unwrap_or(State::NotQueued), inadmissible);
    }

    /// Puts back the victims whose own room is free at the end. Returns whether there was any: its
    /// return changes shares and heads, so the round needs another cycle.
    pub fn spare_needless_victims(&mut self) -> bool {
        if self.evictions.is_empty() {
            return false;
        }
        let (mut any, mut has_freed) = (false, false);
        loop {
            let victims = self.changes.iter().filter(|(_, it)| it.evicted_by.is_some());
            let victims = victims.filter_map(|(id, it)| {
                let held = it.held.as_ref().filter(|it| !it.evicted)?;
                let given = self.cache.workloads.quota_reservation(*id).map(|it| &it.admission);
                let is_same = given == Some(&held.admission);
                (is_same || !it.was_put_back).then_some((*id, given.is_some() && !is_same))
            });
            let victims: Vec<_> = victims.collect();
            // Victims that have swapped rooms with each other can only go back together.
            let moved: Vec<_> = victims.iter().filter(|it| it.1).map(|it| it.0).collect();
            let mut any_put_back = moved.len() > 1 && self.put_back(&moved);
            has_freed |= any_put_back;
            for (id, has_moved) in victims {
                if self.put_back(&[id]) {
                    any_put_back = true;
                    has_freed |= has_moved;
                }
            }
            if !any_put_back {
                break;
            }
            any = true;
        }
        if has_freed {
            self.request_retry();
        } else if any {
            self.idle_states.clear();
        }
        any
    }

    /// Gives these victims what they really hold, if all of that fits.
    fn put_back(&mut self, ids: &[WorkloadId]) -> bool {
        let held = |id| self.changes.get(id).filter(|it| it.evicted_by.is_some())?.held.clone();
        let Some(held) = ids.iter().map(held).collect::<Option<Vec<_>>>() else { return false };
        let given = ids
            .iter()
            .filter_map(|id| self.cache.workloads.quota_reservation(*id))
            .map(|it| &it.admission);
        let wanted: Vec<_> = held.iter().map(|it| &it.admission).collect();
        let takes_other_room = !given.clone().eq(wanted.iter().copied());
        if !self.cache.capacity.without(given, |capacity| capacity.all_fit(&wanted))
            || (takes_other_room && delay_announced_start(ids, &held, self.cache))
        {
            return false;
        }
        self.check_reserved_starts();
        for (id, held) in ids.iter().zip(held) {
            let is_same = self
                .cache
                .workloads
                .quota_reservation(*id)
                .is_some_and(|it| it.admission == held.admission);
            if !is_same {
                self.tree.history.unprotect(*id);
            }
            self.release(*id, true);
            self.cache.min_run_times.unannounced.remove(id);
            self.set_state(*id, State::Reserved(Box::new(held)), false);
            let change = self.change(*id);
            (change.evicted_by, change.was_put_back) = (None, change.was_put_back || !is_same);
        }
        true
    }
}

impl Change {
    /// Whether the workload really holds quota that the round counts as free.
    pub fn is_leaving(&self) -> bool {
        self.held.as_ref().is_some_and(|it| it.evicted || self.evicted_by.is_some())
    }
}
