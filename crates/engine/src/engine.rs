//! The engine's state, and the inputs that change it.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::capacity::Capacity;
use crate::history::History;
use crate::ids::Names;
use crate::pending_queue::QueueKey;
use crate::queue::{CohortTree, Queue, VictimOrder};
use crate::timer::TimerTable;
use crate::workload::Workloads;
use crate::{
    Admission, CohortId, CohortSpec, Flavor, FlavorId, LocalQueueGroup, LocalQueueUsage, Policy,
    QueueId, QueueSpec, QuotaNodeId, ResourceId, Second, State, Workload, WorkloadId,
};

/// The admission engine. Its inputs say how things are, not what happened, so repeating one changes
/// nothing.
#[derive(Clone)]
pub struct Engine {
    pub(crate) policy: Policy,
    pub(crate) capacity: Capacity,
    pub(crate) workloads: Workloads,

    /// The queues that list each flavor, indexed by flavor.
    pub(crate) flavor_users: Vec<Vec<QueueId>>,
    /// Waiting workloads that had the quota when they were last tried, and found no nodes.
    pub(crate) unplaced: BTreeMap<WorkloadId, Admission>,
    /// The queues, indexed by quota node. A cohort's entry stays empty.
    pub(crate) queues: Vec<Queue>,
    /// The cohort trees, indexed by quota node. Only a root's entry is used.
    pub(crate) trees: Vec<CohortTree>,
    /// Roots of the trees that need a round.
    pub(crate) due: Vec<QuotaNodeId>,
    pub(crate) is_blocked: bool,
    /// The time that the engine was last told, by `advance` or `decide`.
    pub(crate) now: Second,
    pub(crate) timers: TimerTable,
    pub(crate) resource_names: Names,
    pub(crate) flavor_names: Names,
    pub(crate) quota_node_names: Vec<Box<str>>,
    /// The ids of cohorts, then of queues, by name. The two kinds may share a name.
    quota_nodes: [HashMap<Box<str>, QuotaNodeId>; 2],
}

/// Names. Whatever is named exists from then on: as a cohort without quota, or an inactive queue.
impl Engine {
    pub fn new(policy: Policy) -> Self {
        let mut resource_names = Names::default();
        resource_names.number("pods");
        Self {
            policy,
            capacity: Capacity::default(),
            workloads: Workloads::default(),
            flavor_users: Vec::new(),
            unplaced: BTreeMap::new(),

            queues: Vec::new(),
            trees: Vec::new(),
            due: Vec::new(),
            is_blocked: false,
            now: Second::default(),
            timers: TimerTable::default(),
            resource_names,
            flavor_names: Names::default(),
            quota_node_names: Vec::new(),
            quota_nodes: Default::default(),
        }
    }

    pub fn resource(&mut self, name: &str) -> ResourceId {
        ResourceId(self.resource_names.number(name))
    }

    pub fn flavor(&mut self, name: &str) -> FlavorId {
        let number = self.flavor_names.number(name);
        if number as usize == self.flavor_users.len() {
            self.capacity.inventory.add_flavor();
            self.flavor_users.push(Vec::new());
        }
        FlavorId(number)
    }

    pub fn queue(&mut self, name: &str) -> QueueId {
        QueueId(self.quota_node(name, true).0)
    }

    pub fn cohort(&mut self, name: &str) -> CohortId {
        CohortId(self.quota_node(name, false).0)
    }

    /// The queue that a quota node is, unless it is a cohort.
    pub fn as_queue(&self, id: QuotaNodeId) -> Option<QueueId> {
        self.capacity.ledger.as_queue(id)
    }

    fn quota_node(&mut self, name: &str, is_queue: bool) -> QuotaNodeId {
        let known = &mut self.quota_nodes[usize::from(is_queue)];
        known.get(name).copied().unwrap_or_else(|| {
            let id = self.capacity.ledger.add_node(is_queue);
            known.insert(name.into(), id);
            self.quota_node_names.push(name.into());
            self.queues.push(Queue::default());
            self.trees.push(CohortTree::default());
            id
        })
    }
}

/// Quotas.
impl Engine {
    pub fn set_flavor(&mut self, id: FlavorId, flavor: Flavor) {
        if *self.flavor_spec(id) == flavor {
            return;
        }
        self.capacity.inventory.set_flavor(id, flavor);
        let users = &self.flavor_users[id.index()];
        for user in users {
            self.queues[user.index()].pending.empty_buckets();
        }
        // A deferred start may have chosen the flavor for labels or taints that it no longer has.
        let roots: Vec<_> = users.iter().filter_map(|it| self.capacity.ledger.root(*it)).collect();
        self.drop_deferred(&roots);
        self.retry_flavor_users(vec![id]);
    }

    /// Defines a queue, and returns the quota nodes whose share or tree may have changed.
    pub fn set_queue(&mut self, id: QueueId, spec: QueueSpec) -> Vec<QuotaNodeId> {
        let queue = &mut self.queues[id.index()];
        if queue.spec == spec {
            return Vec::new();
        }
        let ledger = &mut self.capacity.ledger;
        let touched = ledger.declare(
            id.into(),
            spec.cohort.map(Into::into),
            &spec.quotas,
            spec.weight,
            spec.active,
        );
        queue.pending.empty_buckets();
        if spec.strict_fifo {
            queue.pending.retry();
            queue.pending.clear_sticky();
        }
        for flavor in queue.spec.groups.iter().flat_map(|group| &group.flavors) {
            self.flavor_users[flavor.index()].retain(|user| *user != id);
        }
        for flavor in spec.groups.iter().flat_map(|group| &group.flavors) {
            self.flavor_users[flavor.index()].push(id);
        }
        queue.spec = spec;
        self.reset_trees(&touched);
        touched
    }

    /// Defines a cohort, and returns the quota nodes whose share or tree may have changed.
    pub fn set_cohort(&mut self, id: CohortId, spec: &CohortSpec) -> Vec<QuotaNodeId> {
        let touched = self.capacity.ledger.declare(
            id.into(),
            spec.parent.map(Into::into),
            &spec.quotas,
            spec.weight,
            true,
        );
        self.reset_trees(&touched);
        touched
    }

    pub fn set_local_queue_usage(
        &mut self,
        queue: QueueId,
        group: LocalQueueGroup,
        usage: LocalQueueUsage,
    ) {
        if self.queues[queue.index()].pending.set_usage(group, usage) {
            self.request_round(queue);
        }
    }

    /// Clears the trees' backlogs and history, since new quotas may change every earlier outcome.
    fn reset_trees(&mut self, quota_nodes: &[QuotaNodeId]) {
        for quota_node in quota_nodes {
            let tree = &mut self.trees[quota_node.index()];
            tree.backlog.clear();
            tree.rechecks = Default::default();
            tree.overrides.clear();
            tree.history = History::default();
            self.queues[quota_node.index()].listed = false;
        }
        for quota_node in quota_nodes {
            let Some(queue) = self.as_queue(*quota_node) else { continue };
            if self.queues[queue.index()].pending.len() > 0 {
                self.add_to_backlog(queue);
                self.request_retry(queue);
            }
        }
        self.drop_deferred(quota_nodes);
    }
}

/// Workloads.
impl Engine {
    pub fn add(&mut self, workload: Workload) -> WorkloadId {
        self.end_episode(workload.queue());
        let id = self.workloads.insert(workload);
        self.enter(id, self.must_await_retry(id));
        self.note_newcomer(id);
        id
    }

    /// Replaces a workload. A victim gives its quota back by being updated to `Pending`.
    pub fn update(&mut self, id: WorkloadId, new: Workload) {
        let Some(old) = self.workloads.get(id).filter(|old| **old != new) else { return };
        let (old_queue, was_not_queued) = (old.queue(), old.state == State::NotQueued);
        let is_promoted = new.priority > old.priority;
        let frees_room = match (old.quota_reservation(), new.quota_reservation()) {
            (Some(was), Some(is)) => {
                (&was.admission, was.is_unstoppable, old.priority)
                    != (&is.admission, is.is_unstoppable, new.priority)
            }
            (Some(_), None) => true,
            (None, _) => old_queue != new.queue(),
        };
        // A round has tried a victim as what it was going to queue as.
        let needs_new_try =
            old.quota_reservation().zip(new.quota_reservation()).is_some_and(|(was, is)| {
                was.evicted && (&was.requeues_as, old.queued_at) != (&is.requeues_as, new.queued_at)
            });
        let comes_straight_back = match (old.quota_reservation(), &new.state) {
            (Some(was), State::Pending { queue, shape }) => {
                (was.admission.queue, was.requeues_as.as_ref(), old.priority, old.queued_at)
                    == (*queue, Some(shape), new.priority, new.queued_at)
            }
            _ => false,
        };
        let old_root = old_queue.and_then(|queue| self.capacity.ledger.root(queue));
        // A victim that queues elsewhere in its tree must not take its room back from there.
        let is_victim_in_tree = old.quota_reservation().is_some_and(|it| it.evicted)
            && old_root == new.queue().and_then(|queue| self.capacity.ledger.root(queue));
        let mut is_expected = false;
        if let Some(root) = old_root {
            let tree = &mut self.trees[root.index()];
            if old_queue != new.queue() && !is_victim_in_tree {
                tree.history.forget(id);
            }
            if is_promoted {
                tree.history.end_bans_of(id);
            }
            is_expected = comes_straight_back && tree.deferred.note_return(id);
        }
        if was_not_queued {
            self.end_episode(new.queue());
        }
        self.exit(id);
        let old = std::mem::replace(&mut self.workloads[id], new);
        self.enter(id, is_expected || (was_not_queued && self.must_await_retry(id)));
        if was_not_queued || is_promoted {
            self.note_newcomer(id);
        }
        if frees_room && let Some(reserved) = old.quota_reservation() {
            let Admission { placements, charges, .. } = &reserved.admission;
            match old_root {
                // The round that evicted it has offered its room to everyone in its own tree.
                Some(root) if is_expected => self.retry_other_trees(root, placements, charges),
                _ => self.retry_sharers(placements, charges),
            }
        }
        if let Some(queue) = old_queue {
            if (frees_room && !is_expected) || needs_new_try {
                self.request_retry(queue);
            } else {
                self.request_round(queue);
            }
        }
    }

    pub fn remove(&mut self, id: WorkloadId) {
        let Some(workload) = self.workloads.get(id) else { return };
        let queue = workload.queue();
        self.end_episode(queue);
        self.set_former_domains(id, None);
        self.exit(id);
        if let Some(reserved) = self.workloads.remove(id).quota_reservation() {
            self.retry_sharers(&reserved.admission.placements, &reserved.admission.charges);
        }
        if let Some(queue) = queue
            && let Some(tree) = self.tree_of(queue)
        {
            tree.history.forget(id);
            self.request_retry(queue);
        }
    }

    /// Restores, after a restart, the ban of a workload that would repeat a loop of evictions.
    pub fn restore_preemption_ban(&mut self, id: WorkloadId) {
        let ledger = &self.capacity.ledger;
        let queue = self.workloads.get(id).and_then(Workload::queue);
        let Some(root) = queue.and_then(|it| ledger.root(it)) else { return };
        let (mut quota_nodes, mut holders) = (vec![root], Vec::new());
        while let Some(quota_node) = quota_nodes.pop() {
            quota_nodes.extend(ledger.children(quota_node));
            if let Some(queue) = self.as_queue(quota_node) {
                holders.extend(self.holders(queue));
            }
        }
        self.trees[root.index()].history.restore_ban(id, holders);
    }

    /// Whether a newcomer starts out inadmissible. It must not take freed room in the cycle before
    /// the inadmissible workloads are retried.
    fn must_await_retry(&self, id: WorkloadId) -> bool {
        let root = self.workloads[id].queue().and_then(|it| self.capacity.ledger.root(it));
        root.is_some_and(|root| self.trees[root.index()].retry_due)
    }

    fn note_newcomer(&mut self, id: WorkloadId) {
        if let State::Pending { queue, .. } = self.workloads[id].state
            && let Some(tree) = self.tree_of(queue)
        {
            tree.deferred.note_newcomer();
        }
    }

    /// Changes a workload's state within a round, which requests its own retries.
    pub(crate) fn set_state(&mut self, id: WorkloadId, state: State, inadmissible: bool) {
        self.exit(id);
        self.workloads[id].state = state;
        self.enter(id, inadmissible);
    }

    fn enter(&mut self, id: WorkloadId, inadmissible: bool) {
        let workload = &self.workloads[id];
        match &workload.state {
            State::NotQueued => {}
            State::Reserved(reserved) => {
                self.capacity.occupy(&reserved.admission);
                let holders = &mut self.queues[reserved.admission.queue.index()].holders;
                holders.insert(VictimOrder::new(id, workload.priority, reserved));
            }
            State::Pending { queue: queue_id, shape } => {
                let (queue_id, queue) = (*queue_id, &mut self.queues[queue_id.index()]);
                let inadmissible = inadmissible && !queue.spec.strict_fifo;
                queue.pending.of(shape).join(QueueKey::new(id, workload), shape, inadmissible);
                self.capacity.limits.note_waiter(queue_id, shape);
                self.add_to_backlog(queue_id);
                self.request_round(queue_id);
            }
        }
    }

    fn exit(&mut self, id: WorkloadId) {
        let workload = &self.workloads[id];
        match &workload.state {
            State::NotQueued => {}
            State::Reserved(reserved) => {
                self.capacity.vacate(&reserved.admission);
                let holders = &mut self.queues[reserved.admission.queue.index()].holders;
                let was_listed = holders.remove(&VictimOrder::new(id, workload.priority, reserved));
                debug_assert!(was_listed, "a holder is listed in its queue");
            }
            State::Pending { queue, shape } => {
                let queue = &mut self.queues[queue.index()];
                queue.pending.of(shape).leave(QueueKey::new(id, workload), shape);
                queue.head_state.take_if(|head_state| head_state.workload == id);
                self.unplaced.remove(&id);
            }
        }
    }

    fn tree_of(&mut self, quota_node: impl Into<QuotaNodeId>) -> Option<&mut CohortTree> {
        Some(&mut self.trees[self.capacity.ledger.root(quota_node)?.index()])
    }

    fn add_to_backlog(&mut self, id: QueueId) {
        if !std::mem::replace(&mut self.queues[id.index()].listed, true)
            && let Some(tree) = self.tree_of(id)
        {
            tree.backlog.push(id);
        }
    }

    fn end_episode(&mut self, queue: Option<QueueId>) {
        let Some(root) = queue.and_then(|queue| self.capacity.ledger.root(queue)) else { return };
        let tree = &mut self.trees[root.index()];
        if !tree.is_due && tree.history.end_episode(&self.workloads) {
            tree.rechecks.make_due();
            self.request_round(root);
        }
    }
}
