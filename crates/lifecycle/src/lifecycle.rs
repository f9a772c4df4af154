//! Keeping the engine true to each workload's spec and status.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::config::Configuration;
use quotum_api::kueue::LocalQueueAdmissionFairSharingStatus;
use quotum_engine::{
    Admission, Decision, Domain, Placement, QueueId, QuotaReservation, Second, Shape, State, Wait,
    Workload, WorkloadId,
};

use crate::counts::{Column, Counts};
use crate::engine_state::{Quota, counted_as, next_state, pending_state, reserved_state};
use crate::entry::{Entries, Entry, Unwritten};
use crate::fairness::UsageFairness;
use crate::placed::PlacedWorkloads;
use crate::rules::Rules;
use crate::settings::{Settings, engine_policy};
use crate::timers::Timers;
use crate::{
    Capacity, ClusterQueuePolicy, Count, Counted, Eviction, Keeper, LocalQueueId, LocalQueuePolicy,
    NotQueuedReason, Queues, Readiness, Spec, Status, Transition,
};

/// New places for the pods of a workload's lost nodes. Both are charged until the status shows it.
#[derive(Clone)]
pub struct NodeReplacement {
    /// The placements, with only the lost domains.
    from: Arc<[Placement]>,
    pub to: Arc<[Placement]>,
    /// The lost hosts, separated by commas.
    pub hosts: String,
}

/// Every workload that has not finished, and the engine that decides among them.
#[derive(Clone)]
pub struct Lifecycle {
    settings: Settings,
    now: Timestamp,
    capacity: Capacity,
    queues: Queues,
    entries: Entries,
    counts: Counts,
    /// Absent unless admission fair sharing is configured.
    fairness: Option<UsageFairness>,
    placed: PlacedWorkloads,
    timers: Timers,
    /// The workloads that may need a transition, by keeper.
    due: [VecDeque<WorkloadId>; 2],
    /// How many workloads block admission, because they hold quota and their pods are not ready.
    blocking: usize,
}

/// Time and queues.
impl Lifecycle {
    pub fn new(configuration: &Configuration, now: Timestamp) -> Self {
        Self {
            settings: Settings::of(configuration),
            now,
            capacity: Capacity::new(engine_policy(configuration)),
            queues: Queues::default(),
            entries: Entries::default(),
            counts: Counts::default(),
            fairness: configuration.admission_fair_sharing.clone().map(UsageFairness::new),
            placed: PlacedWorkloads::default(),
            timers: Timers::default(),
            due: Default::default(),
            blocking: 0,
        }
    }

    pub fn capacity(&self) -> &Capacity {
        &self.capacity
    }

    pub fn capacity_mut(&mut self) -> &mut Capacity {
        &mut self.capacity
    }

    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    /// Every workload has been added, and nobody else decides. Usage is counted from now on.
    pub fn lead(&mut self) {
        self.sample_usage();
    }

    /// Moves time on. It must not run backwards.
    pub fn advance(&mut self, now: Timestamp) {
        debug_assert!(now >= self.now, "time has run backwards");
        self.now = now;
        while let Some(id) = self.timers.pop_due(now) {
            self.sync(id, Quota::Unchanged);
            self.mark_due(id);
        }
        self.capacity.engine.advance(self.second());
        if self.next_sample().is_some_and(|at| at <= now) {
            self.sample_usage();
        }
    }

    /// When a timer of a workload or of the engine is next due.
    pub fn next_timer(&self) -> Option<Timestamp> {
        let of_engine = self.capacity.wake_at().and_then(|at| Timestamp::from_second(at.0).ok());
        self.timers.next().into_iter().chain(of_engine).min()
    }

    /// When the usage of LocalQueues is next sampled. Unlike timers, samples never end.
    pub fn next_sample(&self) -> Option<Timestamp> {
        self.fairness.as_ref()?.next_sample()
    }

    pub fn add_local_queue(&mut self) -> LocalQueueId {
        self.queues.add_local()
    }

    /// The keepers have to update the LocalQueue's workloads before the next decision.
    pub fn set_local_queue(&mut self, id: LocalQueueId, policy: Option<LocalQueuePolicy>) {
        self.queues.set_local(id, policy);
        match (&mut self.fairness, policy) {
            (Some(fairness), Some(_)) => fairness.add_queue(id, self.now),
            (Some(fairness), None) => fairness.remove_queue(id),
            (None, _) => {}
        }
        self.rank(id);
    }

    /// The keepers have to update the ClusterQueue's workloads before the next decision.
    pub fn set_cluster_queue(&mut self, id: QueueId, policy: Option<ClusterQueuePolicy>) {
        self.queues.set_cluster(id, policy);
        if self.fairness.is_some() {
            let feeds_it = |local: &LocalQueueId| self.queues.fed_by(Some(*local)) == Some(id);
            let feeders: Vec<_> = self.queues.local_ids().filter(feeds_it).collect();
            feeders.into_iter().for_each(|local| self.rank(local));
        }
    }

    /// Takes a LocalQueue's past usage from its status. It has no effect on a leader.
    pub fn restore_usage(&mut self, id: LocalQueueId, of: &LocalQueueAdmissionFairSharingStatus) {
        if let Some(fairness) = &mut self.fairness {
            fairness.restore(id, of, self.now);
        }
    }

    /// What a LocalQueue's status should say of its past usage.
    pub fn usage_of(&self, id: LocalQueueId) -> Option<&LocalQueueAdmissionFairSharingStatus> {
        self.fairness.as_ref()?.last_sample(id)
    }

    pub fn cluster_queue_count(&self, id: QueueId) -> &Count {
        self.counts.cluster.get(id.index())
    }

    pub fn local_queue_count(&self, id: LocalQueueId) -> &Count {
        self.counts.local.get(id.index())
    }

    /// The queues whose counts or usage have changed since the last call.
    pub fn take_changed_queues(&mut self) -> (Vec<LocalQueueId>, Vec<QueueId>) {
        (self.counts.local.take_changed(), self.counts.cluster.take_changed())
    }

    fn second(&self) -> Second {
        Second(self.now.as_second())
    }

    fn rank(&mut self, id: LocalQueueId) {
        if let Some(fairness) = &self.fairness {
            fairness.rank(id, self.counts.local.get(id.index()), &self.queues, &mut self.capacity);
        }
    }

    fn sample_usage(&mut self) {
        let Some(fairness) = &mut self.fairness else { return };
        fairness.schedule_sample(self.now);
        for id in self.queues.local_ids() {
            let count = self.counts.local.get(id.index());
            fairness.decay(id, count, self.now, &self.capacity);
            fairness.rank(id, count, &self.queues, &mut self.capacity);
            if fairness.sample(id, self.now) {
                self.counts.local.edit(id, id.index());
            }
        }
    }
}

/// What keepers say of their workloads. An id must not be used once it has been removed.
impl Lifecycle {
    /// Adds a workload. `admission` is the quota that it holds, if its status has any.
    pub fn add(
        &mut self,
        keeper: Keeper,
        spec: Spec,
        status: Status,
        admission: Option<Admission>,
    ) -> WorkloadId {
        let rules = self.rules_for(&spec, &status);
        let (queue, deadline) = (rules.queue(), rules.next_deadline());
        let state = match admission {
            Some(admission) => reserved_state(&rules, &queue, admission, false),
            None => pending_state(&queue, &spec),
        };
        let workload = Workload { priority: spec.priority, queued_at: rules.queued_at(), state };
        let counted = counted_as(&rules, &queue, &workload.state);
        let id = self.capacity.engine.add(workload);
        let unwritten = Unwritten::default();
        let entry =
            Entry { id, keeper, spec, status, unwritten, counted: None, blocks_admission: false };
        self.entries.insert(entry);
        self.count(id, counted);
        self.update_blocking(id);
        self.timers.set(id, deadline);
        self.check_nodes_of(id);
        id
    }

    /// Takes in what a Workload now says. `admission` is the quota that it holds.
    pub fn observe(
        &mut self,
        id: WorkloadId,
        spec: Spec,
        status: Status,
        admission: Option<Admission>,
    ) {
        let entry = &mut self.entries[id];
        (entry.spec, entry.status) = (spec, status);
        if let Some(written) = &admission {
            let is_written =
                |new: &Placement| written.placements.iter().any(|it| it.domains == new.domains);
            entry.unwritten.node_replacement.take_if(|it| it.to.iter().all(is_written));
        }
        self.sync(id, Quota::Observed(admission));
        self.set_timer(id);
        self.check_nodes_of(id);
    }

    /// Changes the spec of a row, which keeps its status and its quota.
    pub fn set_spec(&mut self, id: WorkloadId, spec: Spec) {
        let status = self.entries[id].status.clone();
        let held = status.phase.reserved_at().and(self.reservation(id));
        let admission = held.map(|it| it.admission.clone());
        self.observe(id, spec, status, admission);
        self.mark_due(id);
    }

    /// Carries out a transition of a row.
    pub fn apply(&mut self, id: WorkloadId, transition: &Transition) {
        let now = self.second();
        let entry = &mut self.entries[id];
        debug_assert_eq!(entry.keeper, Keeper::Row, "an object changes only by being observed");
        entry.status.apply(transition, now);
        match transition {
            Transition::Deactivate => entry.spec.active = false,
            Transition::ReplaceNodes => entry.unwritten.node_replacement = None,
            _ => {}
        }
        self.sync(id, Quota::Unchanged);
    }

    /// The workload has finished or is gone.
    pub fn remove(&mut self, id: WorkloadId) {
        self.uncount(id);
        self.blocking -= usize::from(self.entries[id].blocks_admission);
        self.entries.remove(id);
        self.timers.set(id, None);
        self.capacity.engine.remove(id);
        self.capacity.engine.set_blocked(self.blocking > 0);
        self.placed.check_those_awaiting_room();
    }

    /// Decides on an eviction, unless one is under way.
    pub fn evict(&mut self, id: WorkloadId, eviction: Eviction) {
        let entry = &mut self.entries[id];
        if entry.status.evicted.is_none() && entry.unwritten.eviction.is_none() {
            entry.unwritten.eviction = Some(Box::new(eviction));
            self.sync(id, Quota::Unchanged);
            self.mark_due(id);
        }
    }

    /// Takes back a preemption that could not be written.
    pub fn cancel_preemption(&mut self, id: WorkloadId) {
        let unwritten = &mut self.entries[id].unwritten;
        unwritten.eviction.take_if(|it| matches!(**it, Eviction::Preempted { .. }));
        self.sync(id, Quota::Unchanged);
    }

    /// See [`quotum_engine::Engine::restore_preemption`].
    pub fn restore_preemption(&mut self, preemptor: Option<WorkloadId>, victim: WorkloadId) {
        self.capacity.engine.restore_preemption(preemptor, victim);
    }

    /// See [`quotum_engine::Engine::restore_preemption_ban`].
    pub fn restore_preemption_ban(&mut self, id: WorkloadId) {
        self.capacity.engine.restore_preemption_ban(id);
    }
}

/// Decisions.
impl Lifecycle {
    /// Runs one round of the engine, and appends what it decided to `decisions`.
    pub fn decide(&mut self, decisions: &mut Vec<Decision>, has_time: &dyn Fn() -> bool) {
        let first = decisions.len();
        self.capacity.engine.decide_while(self.second(), decisions, has_time);
        for decision in &decisions[first..] {
            match *decision {
                Decision::Reserved(id) => {
                    let entry = &mut self.entries[id];
                    entry.unwritten.reservation = Some(entry.spec.shape.clone());
                    let counted =
                        entry.counted.map(|it| Counted { column: Column::Reserved, ..it });
                    debug_assert!(counted.is_some(), "a workload was reserved from no queue");
                    self.uncount(id);
                    self.count(id, counted);
                    self.update_blocking(id);
                    self.mark_due(id);
                }
                Decision::Evicted { victim, preemptor, reason } => {
                    let eviction = Eviction::Preempted { preemptor, reason };
                    self.entries[victim].unwritten.eviction = Some(Box::new(eviction));
                    self.placed.check_those_awaiting_room();
                    self.mark_due(victim);
                }
                Decision::Tried(_) => {}
            }
        }
        self.capacity.engine.set_blocked(self.blocking > 0);
    }

    /// The next workload of a keeper that a decision or a timer has touched.
    pub fn pop_due(&mut self, keeper: Keeper) -> Option<WorkloadId> {
        loop {
            let id = self.due[keeper as usize].pop_front()?;
            if self.entries.get(id).is_some() {
                return Some(id);
            }
        }
    }

    /// The transition that a workload needs now. A keeper asks until there is none, which is when
    /// the workload's timer is set.
    pub fn next_transition(&mut self, id: WorkloadId) -> Option<Transition> {
        let next =
            self.rules(id).next_transition(&self.entries[id].unwritten, self.reservation(id));
        if next.is_none() {
            self.set_timer(id);
        }
        next
    }

    /// Puts a workload up to be checked for lost nodes, if it is placed on any.
    pub fn check_nodes_of(&mut self, id: WorkloadId) {
        if self.reservation(id).is_some_and(|it| !it.admission.placements.is_empty()) {
            self.placed.check(id);
        }
    }

    /// Puts the workloads that are placed on a host up to be checked for lost nodes.
    pub fn check_nodes_on(&mut self, host: &str) {
        self.placed.check_host(host);
    }

    /// The next workload that may have lost a node. Its answer goes to [`Self::replace_nodes`].
    pub fn pop_node_check(&mut self) -> Option<WorkloadId> {
        loop {
            let id = self.placed.pop()?;
            if self.entries.get(id).is_some() {
                return Some(id);
            }
        }
    }

    /// Moves the pods of the `lost` domains, which are sorted, or else evicts the workload.
    pub fn replace_nodes(&mut self, id: WorkloadId, lost: &[Domain]) {
        let Entry { spec, status, unwritten, .. } = &self.entries[id];
        let is_settled = status.phase.reserved_at().is_some()
            && status.evicted.is_none()
            && unwritten.eviction.is_none()
            && unwritten.node_replacement.is_none();
        if lost.is_empty() || !is_settled {
            return;
        }
        let engine = &mut self.capacity.engine;
        let hosts = lost.iter().flat_map(Domain::values).collect::<Vec<_>>().join(",");
        let Some(to) = engine.replace_nodes(id, &spec.shape, lost) else {
            return match engine.can_replace_nodes_soon(id, &spec.shape, lost) {
                true => self.placed.await_room(id),
                false => self.evict(id, Eviction::NodeFailures { hosts }),
            };
        };
        let Some(admission) = self.reservation(id).map(|it| it.admission.clone()) else {
            return debug_assert!(false, "nodes were replaced for a workload that has none");
        };
        let only_lost = |mut placement: Placement| {
            placement.domains.retain(|(domain, _)| lost.binary_search(domain).is_ok());
            placement
        };
        let from = admission.placements.iter().cloned().map(only_lost).collect();
        self.entries[id].unwritten.node_replacement =
            Some(Box::new(NodeReplacement { from, to, hosts }));
        self.sync(id, Quota::Observed(Some(admission)));
        self.mark_due(id);
    }
}

/// Questions.
impl Lifecycle {
    pub fn spec(&self, id: WorkloadId) -> &Spec {
        &self.entries[id].spec
    }

    pub fn status(&self, id: WorkloadId) -> &Status {
        &self.entries[id].status
    }

    /// The quota that the engine holds for a workload, whether or not its status shows that yet.
    pub fn reservation(&self, id: WorkloadId) -> Option<&QuotaReservation> {
        self.capacity.workload(id)?.quota_reservation()
    }

    /// The shape for which quota has been reserved, until the status shows the reservation.
    pub fn unwritten_reservation(&self, id: WorkloadId) -> Option<&Shape> {
        self.entries[id].unwritten.reservation.as_ref()
    }

    /// An eviction that has been decided, until the status shows it.
    pub fn unwritten_eviction(&self, id: WorkloadId) -> Option<&Eviction> {
        self.entries[id].unwritten.eviction.as_deref()
    }

    /// A replacement of nodes that has been decided, until the status shows it.
    pub fn unwritten_node_replacement(&self, id: WorkloadId) -> Option<&NodeReplacement> {
        self.entries[id].unwritten.node_replacement.as_deref()
    }

    /// Absent if the workload is in its queue or holds quota.
    pub fn why_not_queued(&self, id: WorkloadId) -> Option<NotQueuedReason> {
        match self.capacity.workload(id)?.state {
            State::NotQueued => self.rules(id).queue().err(),
            _ => None,
        }
    }

    /// See [`quotum_engine::Engine::why_pending`].
    pub fn why_pending(&mut self, id: WorkloadId) -> Option<Wait> {
        self.capacity.engine.why_pending(id)
    }

    /// Whether a workload holds something that it could not be given now.
    pub fn is_over_capacity(&mut self, id: WorkloadId) -> bool {
        self.capacity.engine.is_over_capacity(id)
    }

    /// Whether admission waits for the pods of workloads that already hold quota.
    pub fn is_blocked(&self) -> bool {
        self.blocking > 0
    }

    pub fn follows_readiness(&self) -> bool {
        self.settings.pods_ready.is_some()
    }

    /// Every workload, in no particular order.
    pub fn ids(&self) -> impl Iterator<Item = WorkloadId> {
        self.entries.iter().map(|entry| entry.id)
    }

    /// Every workload that the status of some queue counts.
    pub fn counted(&self) -> impl Iterator<Item = (WorkloadId, Counted)> {
        self.entries.iter().filter_map(|entry| Some((entry.id, entry.counted?)))
    }
}

/// Keeping the engine and the counts up to date.
impl Lifecycle {
    fn rules_for<'a>(&'a self, spec: &'a Spec, status: &'a Status) -> Rules<'a> {
        Rules { settings: &self.settings, queues: &self.queues, now: self.now, spec, status }
    }

    fn rules(&self, id: WorkloadId) -> Rules<'_> {
        let entry = &self.entries[id];
        self.rules_for(&entry.spec, &entry.status)
    }

    fn set_timer(&mut self, id: WorkloadId) {
        self.timers.set(id, self.rules(id).next_deadline());
    }

    fn mark_due(&mut self, id: WorkloadId) {
        self.due[self.entries[id].keeper as usize].push_back(id);
    }

    /// Tells the engine where a workload stands, given its status and what is yet to be written.
    fn sync(&mut self, id: WorkloadId, quota: Quota) {
        let Self { settings, now, capacity, queues, entries, .. } = self;
        let Entry { spec, status, unwritten, counted: was_counted, .. } = &mut entries[id];
        let Some(old) = capacity.workload(id) else {
            return debug_assert!(false, "the engine has lost a workload");
        };
        let rules = Rules { settings, queues, now: *now, spec, status };

        let queue = rules.queue();
        let state = next_state(&rules, &queue, unwritten, &old.state, quota);
        let counted = counted_as(&rules, &queue, state.as_ref().unwrap_or(&old.state));
        let (priority, queued_at) = (spec.priority, rules.queued_at());
        let former = unwritten.node_replacement.as_ref().map(|it| it.from.clone());

        let has_other_quota = match (&old.state, &state) {
            (State::Reserved(old), Some(State::Reserved(new))) => old.admission != new.admission,
            _ => false,
        };
        let is_recounted = counted != *was_counted || has_other_quota;
        let is_new_admission = was_counted.map(|it| it.column) == Some(Column::Reserved)
            && counted.map(|it| it.column) == Some(Column::Admitted);
        let has_changed = state.is_some() || (priority, queued_at) != (old.priority, old.queued_at);
        let new = has_changed.then(|| Workload {
            priority,
            queued_at,
            state: state.unwrap_or_else(|| old.state.clone()),
        });

        if is_recounted {
            self.uncount(id);
        }
        if let Some(new) = new {
            self.capacity.engine.update(id, new);
        }
        self.capacity.engine.set_former_domains(id, former.as_ref());
        if is_new_admission {
            self.charge_entry(id);
        }
        if is_recounted {
            self.count(id, counted);
        }
        self.update_blocking(id);
        self.placed.check_those_awaiting_room();
    }

    fn charge_entry(&mut self, id: WorkloadId) {
        let Some(fairness) = &mut self.fairness else { return };
        let held = self.capacity.workload(id).and_then(Workload::quota_reservation);
        if let (Some(local), Some(held)) = (self.entries[id].spec.local_queue, held) {
            fairness.charge_entry(local, &held.admission, &self.capacity);
        }
    }

    /// Takes a workload off the counts. It has to come before the engine's quota for it changes.
    fn uncount(&mut self, id: WorkloadId) {
        if let Some(old) = self.entries[id].counted.take() {
            self.add_to_counts(id, old, -1);
        }
    }

    fn count(&mut self, id: WorkloadId, counted: Option<Counted>) {
        self.entries[id].counted = counted;
        if let Some(new) = counted {
            self.add_to_counts(id, new, 1);
        }
    }

    fn add_to_counts(&mut self, id: WorkloadId, counted: Counted, sign: i64) {
        let held = counted.holds_quota().then(|| self.capacity.workload(id)).flatten();
        let admission = held.and_then(Workload::quota_reservation).map(|it| &it.admission);
        match admission {
            Some(admission) if sign > 0 => self.placed.insert(id, &admission.placements),
            Some(admission) => self.placed.remove(id, &admission.placements),
            None => {}
        }
        let (Some(fairness), Some(local)) = (&mut self.fairness, counted.local_queue) else {
            return self.counts.add(counted, admission, sign);
        };
        fairness.decay(local, self.counts.local.get(local.index()), self.now, &self.capacity);
        self.counts.add(counted, admission, sign);
        self.rank(local);
    }

    fn update_blocking(&mut self, id: WorkloadId) {
        if self.capacity.policy().one_at_a_time {
            let entry = &mut self.entries[id];
            let blocks = entry.counted.is_some_and(Counted::holds_quota)
                && entry.status.pods != Readiness::Ready;
            self.blocking += usize::from(blocks);
            self.blocking -= usize::from(std::mem::replace(&mut entry.blocks_admission, blocks));
            self.capacity.engine.set_blocked(self.blocking > 0);
        }
    }
}
