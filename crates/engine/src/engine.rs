//! The engine's state, and the inputs that change it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::history::History;
use crate::ids::Names;
use crate::line::Place;
use crate::queue::{Exposure, Queue, Tree};
use crate::room::Room;
use crate::schedule::NodeHolds;
use crate::workload::Workloads;
use crate::{
    Admission, CohortId, CohortSpec, Flavor, FlavorId, LocalQueueGroup, LocalQueueUsage, Placement,
    Policy, QueueId, QueueSpec, QuotaNodeId, QuotaReservation, ResourceId, State, Workload,
    WorkloadId,
};

/// All inputs say how things are, not what happened, so repeating one changes nothing.
#[derive(Clone)]
pub struct Engine {
    pub(crate) policy: Policy,
    pub(crate) room: Room,
    pub(crate) workloads: Workloads,
    pub(crate) flavors: Vec<Flavor>,
    /// By flavor, the queues that list it.
    pub(crate) flavor_users: Vec<Vec<QueueId>>,
    /// Waiting workloads that had the quota when they were last tried, and found no nodes.
    pub(crate) unplaced: BTreeMap<WorkloadId, Admission>,
    /// Sites that holders are moving from.
    pub(crate) former_sites: BTreeMap<WorkloadId, Arc<[Placement]>>,
    /// By account. A cohort's entry stays empty.
    pub(crate) queues: Vec<Queue>,
    /// By account. Only a root's entry is used.
    pub(crate) trees: Vec<Tree>,
    /// Roots of the trees that need a round.
    pub(crate) due: Vec<QuotaNodeId>,
    pub(crate) is_blocked: bool,
    pub(crate) node_holds: NodeHolds,
    pub(crate) resource_names: Names,
    pub(crate) flavor_names: Names,
    pub(crate) account_names: Vec<Box<str>>,
    /// Cohorts, then queues: the two kinds may share a name.
    accounts: [HashMap<Box<str>, QuotaNodeId>; 2],
}

/// Names. Whatever is named exists from then on: as a cohort without quota, or an inactive queue.
impl Engine {
    pub fn new(policy: Policy) -> Self {
        let mut resource_names = Names::default();
        resource_names.number("pods");
        Self {
            policy,
            room: Room::default(),
            workloads: Workloads::default(),
            flavors: Vec::new(),
            flavor_users: Vec::new(),
            unplaced: BTreeMap::new(),
            former_sites: BTreeMap::new(),
            queues: Vec::new(),
            trees: Vec::new(),
            due: Vec::new(),
            is_blocked: false,
            node_holds: NodeHolds::default(),
            resource_names,
            flavor_names: Names::default(),
            account_names: Vec::new(),
            accounts: Default::default(),
        }
    }

    pub fn resource(&mut self, name: &str) -> ResourceId {
        ResourceId(self.resource_names.number(name))
    }

    pub fn flavor(&mut self, name: &str) -> FlavorId {
        let number = self.flavor_names.number(name);
        if number as usize == self.flavors.len() {
            self.flavors.push(Flavor::default());
            self.room.floor.flavors.push(Flavor::default());
            self.flavor_users.push(Vec::new());
        }
        FlavorId(number)
    }

    pub fn queue(&mut self, name: &str) -> QueueId {
        QueueId(self.account(name, true).0)
    }

    pub fn cohort(&mut self, name: &str) -> CohortId {
        CohortId(self.account(name, false).0)
    }

    /// Absent if the node is a cohort.
    pub fn as_queue(&self, id: QuotaNodeId) -> Option<QueueId> {
        self.room.ledger.as_queue(id)
    }

    fn account(&mut self, name: &str, is_queue: bool) -> QuotaNodeId {
        let known = &mut self.accounts[usize::from(is_queue)];
        known.get(name).copied().unwrap_or_else(|| {
            let id = self.room.ledger.open(is_queue);
            known.insert(name.into(), id);
            self.account_names.push(name.into());
            self.queues.push(Queue::default());
            self.trees.push(Tree::default());
            id
        })
    }
}

/// Quotas.
impl Engine {
    pub fn set_flavor(&mut self, id: FlavorId, flavor: Flavor) {
        if self.flavors[id.0 as usize] == flavor {
            return;
        }
        self.room.floor.set_flavor(id, flavor.clone());
        self.flavors[id.0 as usize] = flavor;
        let users = &self.flavor_users[id.0 as usize];
        users.iter().for_each(|it| self.queues[it.index()].line.empty_files());
        // A claim may have chosen it for labels or taints that it no longer has.
        let roots: Vec<_> = users.iter().filter_map(|it| self.room.ledger.root(*it)).collect();
        self.drop_claims(&roots);
        self.wake_users(vec![id]);
    }

    /// Returns the accounts whose share or tree may have changed.
    pub fn set_queue(&mut self, id: QueueId, spec: QueueSpec) -> Vec<QuotaNodeId> {
        let queue = &mut self.queues[id.index()];
        if queue.spec == spec {
            return Vec::new();
        }
        let ledger = &mut self.room.ledger;
        let touched = ledger.declare(
            id.into(),
            spec.cohort.map(Into::into),
            &spec.quotas,
            spec.weight,
            spec.active,
        );
        queue.line.empty_files();
        if spec.strict_fifo {
            queue.line.wake();
            queue.line.unpin();
        }
        for flavor in queue.spec.groups.iter().flat_map(|group| &group.flavors) {
            self.flavor_users[flavor.0 as usize].retain(|user| *user != id);
        }
        for flavor in spec.groups.iter().flat_map(|group| &group.flavors) {
            self.flavor_users[flavor.0 as usize].push(id);
        }
        queue.spec = spec;
        self.replant(&touched);
        touched
    }

    /// Returns the accounts whose share or tree may have changed.
    pub fn set_cohort(&mut self, id: CohortId, spec: &CohortSpec) -> Vec<QuotaNodeId> {
        let touched = self.room.ledger.declare(
            id.into(),
            spec.parent.map(Into::into),
            &spec.quotas,
            spec.weight,
            true,
        );
        self.replant(&touched);
        touched
    }

    pub fn set_local_queue_usage(
        &mut self,
        queue: QueueId,
        group: LocalQueueGroup,
        usage: LocalQueueUsage,
    ) {
        if self.queues[queue.index()].line.set_usage(group, usage) {
            self.stir(queue, false);
        }
    }

    /// New quotas settle old disputes anew, so the trees start again with no history.
    fn replant(&mut self, accounts: &[QuotaNodeId]) {
        for account in accounts {
            let tree = &mut self.trees[account.index()];
            tree.backlog.clear();
            tree.second_looks = Default::default();
            tree.owners.clear();
            tree.history = History::default();
            self.queues[account.index()].listed = false;
        }
        for account in accounts {
            let Some(queue) = self.as_queue(*account) else { continue };
            if self.queues[queue.index()].line.len() > 0 {
                self.enlist(queue);
                self.stir(queue, true);
            }
        }
        self.drop_claims(accounts);
    }
}

/// Workloads.
impl Engine {
    pub fn add(&mut self, workload: Workload) -> WorkloadId {
        self.end_episode(workload.queue());
        let id = self.workloads.insert(workload);
        self.enter(id, self.must_await_wake(id));
        self.note_newcomer(id);
        id
    }

    /// This is also how a victim gives its quota back: as `Pending` again.
    pub fn update(&mut self, id: WorkloadId, new: Workload) {
        let Some(old) = self.workloads.get(id).filter(|old| **old != new) else { return };
        let (old_queue, was_aside) = (old.queue(), old.state == State::NotQueued);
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
        if let Some(tree) = old_queue.filter(|old| Some(*old) != new.queue()) {
            self.tree_of(tree).into_iter().for_each(|tree| tree.history.forget(id));
        }
        if let Some(tree) = old_queue.filter(|_| is_promoted).and_then(|it| self.tree_of(it)) {
            tree.history.end_truces_of(id);
        }
        if was_aside {
            self.end_episode(new.queue());
        }
        let tree = old_queue.filter(|_| comes_straight_back).and_then(|it| self.tree_of(it));
        let is_expected = tree.is_some_and(|it| it.claims.note_return(id));
        self.exit(id);
        let old = std::mem::replace(&mut self.workloads[id], new);
        self.enter(id, is_expected || (was_aside && self.must_await_wake(id)));
        if was_aside || is_promoted {
            self.note_newcomer(id);
        }
        if let Some(QuotaReservation { admission, .. }) =
            old.quota_reservation().filter(|_| frees_room)
        {
            // The round that evicted it has offered its room to everyone in its own tree.
            match self.room.ledger.root(admission.queue).filter(|_| is_expected) {
                Some(root) => self.wake_other_trees(root, admission),
                None => self.wake_sharers(admission),
            }
        }
        if let Some(queue) = old_queue {
            self.stir(queue, (frees_room && !is_expected) || needs_new_try);
        }
    }

    pub fn remove(&mut self, id: WorkloadId) {
        let Some(workload) = self.workloads.get(id) else { return };
        let queue = workload.queue();
        self.end_episode(queue);
        self.set_former_domains(id, None);
        self.exit(id);
        if let Some(hold) = self.workloads.remove(id).quota_reservation() {
            self.wake_sharers(&hold.admission);
        }
        if let Some(queue) = queue {
            self.tree_of(queue).into_iter().for_each(|tree| tree.history.forget(id));
            self.stir(queue, true);
        }
    }

    /// After a restart: this workload was waiting because it would repeat a loop of evictions.
    pub fn restore_preemption_ban(&mut self, id: WorkloadId) {
        let ledger = &self.room.ledger;
        let queue = self.workloads.get(id).and_then(Workload::queue);
        let Some(root) = queue.and_then(|it| ledger.root(it)) else { return };
        let (mut accounts, mut holders) = (vec![root], Vec::new());
        while let Some(account) = accounts.pop() {
            accounts.extend(ledger.children(account));
            holders.extend(self.as_queue(account).into_iter().flat_map(|it| self.holders(it)));
        }
        self.trees[root.index()].history.restore_truce(id, holders);
    }

    /// A newcomer must not snatch fresh room in the cycle before the parked are woken.
    fn must_await_wake(&self, id: WorkloadId) -> bool {
        let root = self.workloads[id].queue().and_then(|it| self.room.ledger.root(it));
        root.is_some_and(|root| self.trees[root.index()].wake_due)
    }

    fn note_newcomer(&mut self, id: WorkloadId) {
        let queue = self.workloads[id].queue().filter(|_| self.workloads[id].is_pending());
        queue.and_then(|it| self.tree_of(it)).into_iter().for_each(|it| it.claims.note_newcomer());
    }

    /// For a round, which sees to its own waking.
    pub(crate) fn set_state(&mut self, id: WorkloadId, state: State, parked: bool) {
        self.exit(id);
        self.workloads[id].state = state;
        self.enter(id, parked);
    }

    fn enter(&mut self, id: WorkloadId, parked: bool) {
        let workload = &self.workloads[id];
        match &workload.state {
            State::NotQueued => {}
            State::Reserved(hold) => {
                self.room.occupy(&hold.admission);
                let holders = &mut self.queues[hold.admission.queue.index()].holders;
                holders.insert(Exposure::new(id, workload.priority, hold));
            }
            State::Pending { queue: queue_id, shape } => {
                let (queue_id, queue) = (*queue_id, &mut self.queues[queue_id.index()]);
                let parked = parked && !queue.spec.strict_fifo;
                queue.line.of(shape).join(place(id, workload), shape, parked);
                self.room.ceilings.note_waiter(queue_id, shape);
                self.enlist(queue_id);
                self.stir(queue_id, false);
            }
        }
    }

    fn exit(&mut self, id: WorkloadId) {
        let workload = &self.workloads[id];
        match &workload.state {
            State::NotQueued => {}
            State::Reserved(hold) => {
                self.room.vacate(&hold.admission);
                let holders = &mut self.queues[hold.admission.queue.index()].holders;
                holders.remove(&Exposure::new(id, workload.priority, hold));
            }
            State::Pending { queue, shape } => {
                let queue = &mut self.queues[queue.index()];
                queue.line.of(shape).leave(place(id, workload), shape);
                queue.turn.take_if(|turn| turn.workload == id);
                self.unplaced.remove(&id);
            }
        }
    }

    fn tree_of(&mut self, account: impl Into<QuotaNodeId>) -> Option<&mut Tree> {
        Some(&mut self.trees[self.room.ledger.root(account)?.index()])
    }

    fn enlist(&mut self, id: QueueId) {
        if !std::mem::replace(&mut self.queues[id.index()].listed, true) {
            self.tree_of(id).into_iter().for_each(|tree| tree.backlog.push(id));
        }
    }

    fn end_episode(&mut self, queue: Option<QueueId>) {
        let Some(root) = queue.and_then(|queue| self.room.ledger.root(queue)) else { return };
        let tree = &mut self.trees[root.index()];
        if !tree.is_due && tree.history.end_episode(&self.workloads) {
            tree.second_looks.note_end_of_bans();
            self.stir(root, false);
        }
    }

    /// Asks for a round in this account's tree, and with `wake` for the parked to be retried.
    pub(crate) fn stir(&mut self, account: impl Into<QuotaNodeId>, wake: bool) {
        let Some(root) = self.room.ledger.root(account) else { return };
        let tree = &mut self.trees[root.index()];
        if tree.backlog.is_empty() && tree.claims.is_empty() && !tree.is_due {
            return;
        }
        tree.wake_due |= wake;
        tree.idle_states.clear();
        if !std::mem::replace(&mut tree.is_due, true) {
            self.due.push(root);
        }
    }
}

pub(crate) fn place(id: WorkloadId, workload: &Workload) -> Place {
    Place { priority: Reverse(workload.priority), queued_at: workload.queued_at, id }
}
