//! What keepers can tell the lifecycle, and ask of it.

use std::collections::VecDeque;

use jiff::Timestamp;
use quotum_api::config::Configuration;
use quotum_api::kueue::LocalQueueAdmissionFairSharingStatus;
use quotum_engine::{
    Admission, Decision, Domain, FlavorResource, QueueId, QuotaNodeId, QuotaReservation, Second,
    Shape, StartTime, State, Wait, Workload, WorkloadId,
};

use crate::engine_state::{Quota, counted_as, pending_state, reserved_state};
use crate::entry::{Entries, Entry};
use crate::entry_editor::EntryEditor;
use crate::holding_changes::HoldingChanges;
use crate::indexes::Indexes;
use crate::node_checks::NodeChecks;
use crate::node_replacement::{Recovery, recovery};
use crate::past_runs::PastRuns;
use crate::rules::Rules;
use crate::run_times::{Ranking, boxed, similar_in_queue};
use crate::settings::{Settings, engine_policy};
use crate::timers::Timers;
use crate::{
    BudgetHold, Capacity, ClusterQueuePolicy, Counted, Eviction, Keeper, LocalQueueId,
    LocalQueuePolicy, NodeReplacement, NotQueuedReason, QueueUsage, Queues, Spec, Status,
    Transition,
};

/// Every workload that has not finished, and the engine that decides among them.
#[derive(Clone)]
pub struct Lifecycle {
    settings: Settings,
    now: Timestamp,
    capacity: Capacity,
    queues: Queues,
    entries: Entries,
    indexes: Indexes,
    node_checks: NodeChecks,
    past_runs: PastRuns,
    timers: Timers,
    /// The workloads that may need a transition, by keeper.
    due: [VecDeque<WorkloadId>; 2],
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
            indexes: Indexes::new(configuration.effective_admission_fair_sharing().cloned()),
            node_checks: NodeChecks::default(),
            past_runs: PastRuns::default(),
            timers: Timers::default(),
            due: Default::default(),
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

    pub fn usage(&self) -> &QueueUsage {
        &self.indexes.usage
    }

    /// Starts to lead, and counts usage from now on. Every workload must have been added, and nobody else may decide.
    pub fn lead(&mut self) {
        self.indexes.usage.lead(self.now, &self.queues, &mut self.capacity);
        // The finished jobs and the waiting ones were seen in any order.
        for id in self.ids().collect::<Vec<_>>() {
            if let Some(workload) = self.ranking(&self.rules(id)).with_new_estimate(id) {
                self.capacity.engine.update(id, workload);
            }
        }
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
        if self.indexes.usage.next_sample().is_some_and(|at| at <= now) {
            self.indexes.usage.sample(now, &self.queues, &mut self.capacity);
        }
    }

    /// When a timer of a workload or of the engine is next due.
    pub fn next_timer(&self) -> Option<Timestamp> {
        let of_engine = self.capacity.wake_at().and_then(|at| Timestamp::from_second(at.0).ok());
        self.timers.next().into_iter().chain(of_engine).min()
    }

    pub fn add_local_queue(&mut self) -> LocalQueueId {
        self.queues.add_local()
    }

    /// Sets a LocalQueue's policy, or removes the queue. The keepers have to update the LocalQueue's workloads before
    /// the next decision.
    pub fn set_local_queue(&mut self, id: LocalQueueId, policy: Option<LocalQueuePolicy>) {
        self.queues.set_local(id, policy);
        self.indexes.usage.set_exists(id, policy.is_some(), self.now);
        self.indexes.usage.rank(id, &self.queues, &mut self.capacity);
    }

    /// Sets a ClusterQueue's policy, or removes the queue. The keepers have to update the ClusterQueue's workloads
    /// before the next decision.
    pub fn set_cluster_queue(&mut self, id: QueueId, policy: Option<ClusterQueuePolicy>) {
        self.queues.set_cluster(id, policy);
        self.indexes.usage.rank_feeders_of(id, &self.queues, &mut self.capacity);
    }

    /// Takes a LocalQueue's past usage from its status. It has no effect on a leader.
    pub fn restore_usage(&mut self, id: LocalQueueId, of: &LocalQueueAdmissionFairSharingStatus) {
        self.indexes.usage.restore(id, of, self.now);
    }

    /// The queues whose counts or usage have changed since the last call.
    pub fn take_changed_queues(&mut self) -> (Vec<LocalQueueId>, Vec<QueueId>) {
        self.indexes.usage.take_changed()
    }

    pub fn holding_changes(&self) -> &HoldingChanges {
        &self.indexes.holding_changes
    }

    pub fn holding_changes_mut(&mut self) -> &mut HoldingChanges {
        &mut self.indexes.holding_changes
    }

    /// Starts to list the workloads that change, beginning with all that there are.
    pub fn list_changes(&mut self) {
        self.indexes.changed.start(self.entries.iter().map(|it| it.id));
    }

    pub fn has_listed_changes(&self) -> bool {
        !self.indexes.changed.is_empty()
    }

    /// The workloads that may have changed or gone since the last call, in the order of their arrival.
    pub fn take_listed_changes(&mut self) -> Vec<WorkloadId> {
        self.indexes.changed.take()
    }

    fn second(&self) -> Second {
        Second(self.now.as_second())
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
        let (priority, run_time) = self.ranking(&rules).of(&state, None);
        let workload =
            Workload { priority, queued_at: rules.queued_at(), run_time: boxed(run_time), state };
        let counted = counted_as(&rules, &queue, &workload.state);
        let id = self.capacity.engine.add(workload);
        self.entries.insert(Entry::new(id, keeper, spec, status));
        self.editor(id).count_as(counted);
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
            let shown =
                entry.unwritten.node_replacement.take_if(|it| it.is_shown_by(&written.placements));
            entry.lost_nodes.take_if(|_| shown.is_some());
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
            Transition::ReplaceNodes => {
                (entry.unwritten.node_replacement, entry.lost_nodes) = (None, None);
                // Another node may have been lost in the meantime.
                self.node_checks.check(id);
            }
            _ => {}
        }
        self.sync(id, Quota::Unchanged);
    }

    /// Removes a workload that has finished. Its run does not count as lost, even if it was being evicted.
    pub fn finish(&mut self, id: WorkloadId) {
        let Entry { spec, status, .. } = &self.entries[id];
        if let Some(start) =
            status.phase.admitted_at().filter(|_| self.is_shortest_first(spec.local_queue))
        {
            self.note_past_run(&spec.clone(), start, self.second());
        }
        let entry = &mut self.entries[id];
        (entry.status.evicted, entry.spec.active) = (None, true);
        self.remove(id);
    }

    /// Notes the last run of a job that has finished, from which the run times of similar jobs are expected.
    pub fn note_past_run(&mut self, spec: &Spec, start: Second, end: Second) {
        if let Some(similar) = similar_in_queue(spec, &self.queues, &self.capacity) {
            self.past_runs.add(similar, end, (end.0 - start.0).try_into().unwrap_or(0));
        }
    }

    /// Removes a workload that is gone.
    pub fn remove(&mut self, id: WorkloadId) {
        self.editor(id).remove();
        self.entries.remove(id);
        self.timers.set(id, None);
        self.node_checks.check_those_awaiting_room();
    }

    /// Decides on an eviction, unless one is under way.
    pub fn evict(&mut self, id: WorkloadId, eviction: Eviction) {
        let entry = &mut self.entries[id];
        // A status shows the eviction of the last run until the next reservation is written.
        let is_evicted = entry.status.evicted.is_some() && entry.unwritten.reservation.is_none();
        if !is_evicted && entry.unwritten.eviction.is_none() {
            entry.unwritten.eviction = Some(Box::new(eviction));
            self.sync(id, Quota::Unchanged);
            self.mark_due(id);
        }
    }

    /// Keeps a workload out of its queue for a budget, or ends that. A reservation that is not written yet is taken back.
    /// Returns whether anything has changed.
    pub fn set_budget_hold(&mut self, id: WorkloadId, hold: Option<BudgetHold>) -> bool {
        let has_changed = std::mem::replace(&mut self.entries[id].budget_hold, hold) != hold;
        if has_changed {
            self.sync(id, Quota::Unchanged);
            self.mark_due(id);
        }
        has_changed
    }

    /// Evicts holders until a node's tree is within its quota of a flavor resource, which a QuotaGrant has changed.
    /// Returns them.
    pub fn evict_overdraft(&mut self, node: QuotaNodeId, of: FlavorResource) -> Vec<WorkloadId> {
        let victims = self.capacity.engine.overdraft_victims(node, &[of]);
        victims.iter().for_each(|id| self.evict(*id, Eviction::QuotaMoved));
        victims
    }

    /// See [`quotum_engine::Engine::restore_reserved_start`].
    pub fn restore_reserved_start(
        &mut self,
        id: WorkloadId,
        time: StartTime,
        room: Option<Admission>,
    ) {
        self.capacity.engine.restore_reserved_start(id, time, room);
    }

    /// See [`quotum_engine::Engine::restore_deferred_start`].
    pub fn restore_deferred_start(&mut self, id: WorkloadId, admission: Admission) {
        self.capacity.engine.restore_deferred_start(id, admission);
    }

    /// Takes back a preemption that could not be written.
    pub fn cancel_preemption(&mut self, id: WorkloadId) {
        let unwritten = &mut self.entries[id].unwritten;
        unwritten.eviction.take_if(|it| matches!(**it, Eviction::Preempted { .. }));
        self.sync(id, Quota::Unchanged);
    }

    /// Takes back a preemption of the last round, as if it had never been decided.
    pub fn take_back_preemption(&mut self, preemptor: WorkloadId, victim: WorkloadId) {
        self.cancel_preemption(victim);
        self.capacity.engine.forget_evictions_of([preemptor, victim]);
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
                    self.editor(id).reserve();
                    self.mark_due(id);
                }
                Decision::Evicted { victim, preemptor, reason } => {
                    let eviction = Eviction::Preempted { preemptor, reason };
                    self.entries[victim].unwritten.eviction = Some(Box::new(eviction));
                    self.node_checks.check_those_awaiting_room();
                    self.mark_due(victim);
                }
                Decision::Tried(_) => {}
            }
        }
        self.capacity.engine.set_blocked(self.indexes.is_blocked());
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

    /// Marks a workload to be checked for lost nodes, if it is placed on any.
    pub fn check_nodes_of(&mut self, id: WorkloadId) {
        if self.reservation(id).is_some_and(|it| !it.admission.placements.is_empty()) {
            self.node_checks.check(id);
        }
    }

    /// Marks the workloads that are placed on a host to be checked for lost nodes.
    pub fn check_nodes_on(&mut self, host: &str) {
        for id in self.capacity.holders_on(host) {
            self.node_checks.check(*id);
        }
    }

    /// Marks the workloads that wait for a node in place of a lost one, since a node may have gained room.
    pub fn check_those_awaiting_room(&mut self) {
        self.node_checks.check_those_awaiting_room();
    }

    /// The next workload that may have lost a node. The result of checking it goes to [`Self::replace_nodes`].
    pub fn pop_node_check(&mut self) -> Option<WorkloadId> {
        loop {
            let id = self.node_checks.pop()?;
            if self.entries.get(id).is_some() {
                return Some(id);
            }
        }
    }

    /// Moves the pods of the `lost` domains, which are sorted, or else evicts the workload.
    pub fn replace_nodes(&mut self, id: WorkloadId, lost: &[Domain]) {
        let entry = &mut self.entries[id];
        let known = entry.lost_nodes.as_ref().map(|it| it.hosts.clone());
        let recovery = recovery(&mut self.capacity.engine, entry, lost, &self.settings, self.now);
        if known.as_ref() != entry.lost_nodes.as_ref().map(|it| &it.hosts) {
            self.set_timer(id);
            self.mark_due(id);
        }
        match recovery {
            Some(Recovery::Replace(replacement)) => {
                self.entries[id].unwritten.node_replacement = Some(Box::new(replacement));
                self.sync(id, Quota::Observed(self.capacity.admission(id).cloned()));
                self.mark_due(id);
            }
            Some(Recovery::AwaitRoom) => self.node_checks.await_room(id),
            Some(Recovery::Evict(eviction)) => self.evict(id, eviction),
            None => {}
        }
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

    /// The hosts that a workload has lost and is still placed on, sorted.
    pub fn lost_hosts(&self, id: WorkloadId) -> &[String] {
        self.entries[id].lost_nodes.as_ref().map_or(&[], |it| &it.hosts)
    }

    /// What keeps a workload out of its queue. Absent if it is in it, or is active and holds quota.
    pub fn why_not_queued(&self, id: WorkloadId) -> Option<NotQueuedReason> {
        match self.capacity.workload(id)?.state {
            State::NotQueued => self.rules(id).queue().err(),
            // A deactivated workload may still hold quota while it stops.
            _ => (!self.spec(id).active).then_some(NotQueuedReason::Deactivated),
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
        self.indexes.is_blocked()
    }

    /// Whether the workloads of a LocalQueue are served by their expected run times.
    pub fn is_shortest_first(&self, local: Option<LocalQueueId>) -> bool {
        self.queues
            .fed_by(local)
            .and_then(|it| self.queues.cluster(it))
            .is_some_and(|it| it.is_shortest_first)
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
        Rules {
            settings: &self.settings,
            queues: &self.queues,
            now: self.now,
            spec,
            status,
            budget_hold: None,
        }
    }

    fn rules(&self, id: WorkloadId) -> Rules<'_> {
        let entry = &self.entries[id];
        Rules { budget_hold: entry.budget_hold, ..self.rules_for(&entry.spec, &entry.status) }
    }

    fn ranking<'a>(&'a self, rules: &'a Rules<'a>) -> Ranking<'a> {
        Ranking { rules, capacity: &self.capacity, past_runs: &self.past_runs }
    }

    fn editor(&mut self, id: WorkloadId) -> EntryEditor<'_> {
        let Self { entries, indexes, capacity, settings, queues, past_runs, now, .. } = self;
        indexes.changed.note(id);
        EntryEditor {
            entry: &mut entries[id],
            indexes,
            capacity,
            settings,
            queues,
            past_runs,
            now: *now,
        }
    }

    fn sync(&mut self, id: WorkloadId, quota: Quota) {
        self.editor(id).sync(quota);
        self.node_checks.check_those_awaiting_room();
    }

    fn set_timer(&mut self, id: WorkloadId) {
        let for_nodes = self.entries[id]
            .lost_nodes
            .as_ref()
            .map(|it| it.end_of_grace)
            .filter(|at| *at > self.now);
        self.timers.set(id, self.rules(id).next_deadline().into_iter().chain(for_nodes).min());
    }

    fn mark_due(&mut self, id: WorkloadId) {
        self.due[self.entries[id].keeper as usize].push_back(id);
    }
}
