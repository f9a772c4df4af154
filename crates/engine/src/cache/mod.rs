//! What the engine knows of the cluster: its capacity, its queues and its workloads.
//!
//! Every change of a workload goes through [`Cache`], which keeps the three true to each other.

mod hosts;
mod queue;
mod workloads;
mod yielding;

use std::collections::BTreeMap;

use crate::capacity::Capacity;
use crate::pending_queue::QueueKey;
use crate::preempt::{Borrowers, MinRunTimes};
use crate::timeline::{Age, Timeline, Timelines};
use crate::{
    Admission, Amount, FlavorResource, Policy, QueueId, QueueSpec, QuotaNodeId, RequestsBySize,
    Second, Shape, State, Workload, WorkloadId,
};
use hosts::HoldersByHost;
pub(crate) use queue::{HeadState, Lookahead, Queue, VictimOrder};
pub(crate) use workloads::Workloads;
pub(crate) use yielding::YieldingQueues;

#[derive(Clone, Default)]
pub(crate) struct Cache {
    pub policy: Policy,
    /// The time that the engine was last told, by `advance` or `decide`.
    pub now: Second,
    pub capacity: Capacity,
    pub workloads: Workloads,
    /// The queues, indexed by quota node. A cohort's entry stays empty.
    pub queues: Vec<Queue>,
    /// The borrowers, as of the last call of [`Self::refresh_borrowers`].
    pub borrowers: Borrowers,
    pub yielding: YieldingQueues,
    pub timelines: Timelines,
    pub min_run_times: MinRunTimes,
    /// A number that goes up whenever what a queue has [looked ahead](Lookahead) at may have changed.
    pub generation: u64,
    /// The generation of the last such change that was not a start.
    pub last_freeing: u64,
    /// The queues that have skipped a class since the caller last asked.
    pub skipping_queues: Vec<QueueId>,
    /// Pending workloads that had the quota when they were last tried, and found no nodes.
    unplaced: BTreeMap<WorkloadId, Admission>,
    /// The same by queue, for the queues that have any.
    unplaced_by_size: BTreeMap<QueueId, RequestsBySize>,
    holders_by_host: HoldersByHost,
}

impl Cache {
    pub fn new(policy: Policy) -> Self {
        let mut capacity = Capacity::default();
        capacity.inventory.packs_unconstrained_tightly = policy.packs_unconstrained_tightly;
        Self { policy, capacity, ..Self::default() }
    }

    pub fn forget_lookaheads(&mut self) {
        self.generation += 1;
        self.last_freeing = self.generation;
    }

    pub fn refresh_borrowers(&mut self) {
        self.borrowers.refresh(&mut self.capacity.ledger, &self.queues, self.policy.is_fair());
    }

    /// Adds a workload. If it is pending and the first of its class, it starts out `inadmissible`
    /// or ready.
    pub fn insert(&mut self, workload: Workload, inadmissible: bool) -> WorkloadId {
        let id = self.workloads.insert(workload);
        self.enter(id, inadmissible);
        id
    }

    /// Replaces a workload, and returns what it was.
    pub fn replace(&mut self, id: WorkloadId, new: Workload, inadmissible: bool) -> Workload {
        self.exit(id);
        let old = std::mem::replace(self.workloads.get_mut(id), new);
        self.enter(id, inadmissible);
        old
    }

    pub fn set_state(&mut self, id: WorkloadId, state: State, inadmissible: bool) {
        match (&self.workloads[id].state, &state) {
            (State::Pending { queue, .. }, State::Reserved(_)) => {
                self.queues[queue.index()].lookahead.generation = 0;
                self.generation += 1;
            }
            _ => self.forget_lookaheads(),
        }
        self.exit(id);
        self.workloads.get_mut(id).state = state;
        self.enter(id, inadmissible);
    }

    pub fn remove(&mut self, id: WorkloadId) -> Workload {
        self.exit(id);
        self.workloads.remove(id)
    }

    #[inline]
    fn follow_on_timeline(&mut self, id: WorkloadId, enters: bool) {
        if self.timelines.is_in_use() {
            let Self { timelines, workloads, capacity, queues, now, .. } = self;
            timelines.follow(id, &workloads[id], enters, &capacity.ledger, queues, *now);
        }
    }

    fn enter(&mut self, id: WorkloadId, inadmissible: bool) {
        self.follow_on_timeline(id, true);
        let workload = &self.workloads[id];
        match &workload.state {
            State::NotQueued => {}
            State::Reserved(reserved) => {
                self.capacity.occupy(&reserved.admission);
                self.holders_by_host.insert(id, &reserved.admission.placements);
                if self.policy.is_fair() {
                    self.borrowers.note_holder(&reserved.admission);
                }
                let holders = &mut self.queues[reserved.admission.queue.index()].holders;
                holders.insert(VictimOrder::new(id, workload.priority, reserved));
            }
            State::Pending { queue, shape } => {
                let Queue { spec, pending, .. } = &mut self.queues[queue.index()];
                let inadmissible = inadmissible && !spec.strict_fifo;
                pending.of(shape).join(QueueKey::new(id, workload), shape, inadmissible);
                self.capacity.limits.note_waiter(*queue, shape);
            }
        }
    }

    fn exit(&mut self, id: WorkloadId) {
        self.follow_on_timeline(id, false);
        let workload = &self.workloads[id];
        match &workload.state {
            State::NotQueued => {}
            State::Reserved(reserved) => {
                self.capacity.vacate(&reserved.admission);
                self.holders_by_host.remove(id, &reserved.admission.placements);
                let holders = &mut self.queues[reserved.admission.queue.index()].holders;
                let was_listed = holders.remove(&VictimOrder::new(id, workload.priority, reserved));
                debug_assert!(was_listed, "a holder is listed in its queue");
            }
            State::Pending { queue, shape } => {
                let queue = &mut self.queues[queue.index()];
                queue.pending.of(shape).leave(QueueKey::new(id, workload), shape);
                queue.head_state.take_if(|head_state| head_state.workload == id);
                self.forget_unplaced(id);
            }
        }
    }

    pub fn spec(&self, id: QueueId) -> &QueueSpec {
        &self.queues[id.index()].spec
    }

    pub fn key_of(&self, id: WorkloadId) -> QueueKey {
        QueueKey::new(id, &self.workloads[id])
    }

    pub fn age_of(&self, id: WorkloadId) -> Age {
        (self.workloads[id].queued_at, id)
    }

    /// Uncharges a holder for the length of a question.
    pub fn vacate(&mut self, id: WorkloadId) {
        if let Some(held) = self.workloads.quota_reservation(id) {
            self.capacity.vacate(&held.admission);
        }
    }

    pub fn occupy(&mut self, id: WorkloadId) {
        if let Some(held) = self.workloads.quota_reservation(id) {
            self.capacity.occupy(&held.admission);
        }
    }

    /// A holder's rank as a victim, under its queue's policies.
    pub fn victim_order(&self, id: WorkloadId) -> Option<VictimOrder> {
        let holder = self.workloads.get(id)?;
        let held = holder.quota_reservation()?;
        let order = VictimOrder::new(id, holder.priority, held);
        let is_by_loss = self.spec(held.admission.queue).policies.prefers_least_loss;
        Some(if is_by_loss { order.by_loss(holder, self.now) } else { order })
    }

    /// Builds the timelines, if a quota has changed since they were last built.
    #[inline]
    pub fn build_timelines(&mut self) {
        self.timelines.build(&self.capacity.ledger, &self.queues, &self.workloads, self.now);
    }

    #[inline]
    pub fn timeline_of(&self, queue: QueueId) -> Option<&Timeline> {
        self.timelines.get(self.capacity.ledger.root(queue)?)
    }

    /// Answers a question about the timeline of a queue's tree, if it has one.
    #[inline]
    pub fn with_timeline<T>(
        &mut self,
        queue: QueueId,
        ask: impl FnOnce(&mut Timeline, &mut Self) -> T,
    ) -> Option<T> {
        let root = self.capacity.ledger.root(queue)?;
        let mut timeline = self.timelines.take(root)?;
        let answer = ask(&mut timeline, self);
        self.timelines.put_back(root, timeline);
        Some(answer)
    }

    /// The queue of a pending workload, and when it has waited for that queue's `reserve-after`.
    pub fn overdue_at(&self, id: WorkloadId) -> Option<(QueueId, Second)> {
        let (queue, ..) = self.pending(id)?;
        Some((queue, self.spec(queue).policies.overdue_at(&self.workloads[id])?))
    }

    /// The root of the tree in which a workload waits or holds quota.
    pub fn root_of(&self, id: WorkloadId) -> Option<QuotaNodeId> {
        self.capacity.ledger.root(self.workloads.get(id)?.queue()?)
    }

    /// The queue, key and shape of a workload, if it is pending.
    pub fn pending(&self, id: WorkloadId) -> Option<(QueueId, QueueKey, &Shape)> {
        let workload = self.workloads.get(id)?;
        let State::Pending { queue, shape } = &workload.state else { return None };
        Some((*queue, QueueKey::new(id, workload), shape))
    }

    /// Whether a workload is pending and ready to be tried, rather than inadmissible.
    pub fn is_active(&self, id: WorkloadId) -> bool {
        self.pending(id).is_some_and(|(queue, key, shape)| {
            !self.queues[queue.index()].pending.is_inadmissible(key, shape)
        })
    }

    /// Makes a preemptor the head of its queue in the next cycle, to be committed before other
    /// heads. `cleared` is the admission that it evicted for.
    pub fn let_go_first(&mut self, id: WorkloadId, cleared: Option<Admission>) {
        let Some((queue, key, shape)) = self.pending(id) else { return };
        let shape = &shape.clone();
        let queue = &mut self.queues[queue.index()];
        if !queue.spec.strict_fifo {
            queue.pending.make_sticky(key, shape);
        }
        queue.head_state = Some(HeadState {
            goes_first: true,
            cleared: cleared.map(Box::new),
            ..HeadState::new(id)
        });
    }

    /// The holders in all the queues under a root.
    pub fn holders_under(&self, root: QuotaNodeId) -> Vec<WorkloadId> {
        let queues =
            self.capacity.ledger.subtree(root).into_iter().map(|it| &self.queues[it.index()]);
        queues.flat_map(|it| &it.holders).map(VictimOrder::id).collect()
    }

    /// The holders that have been told to stop, in every tree.
    pub fn leaving(&self) -> Vec<WorkloadId> {
        let of_queues = self.queues.iter().map(|queue| queue.holders.iter());
        of_queues.flat_map(|it| it.take_while(|it| !it.staying)).map(VictimOrder::id).collect()
    }

    pub fn holders_on(&self, host: &str) -> &[WorkloadId] {
        self.holders_by_host.on(host)
    }

    pub fn note_unplaced(&mut self, id: WorkloadId, wanted: &Admission) {
        if self.unplaced.get(&id) != Some(wanted) {
            self.forget_unplaced(id);
            self.unplaced_by_size.entry(wanted.queue).or_default().insert(id, wanted);
            self.unplaced.insert(id, wanted.clone());
        }
    }

    fn forget_unplaced(&mut self, id: WorkloadId) {
        if let Some(wanted) = self.unplaced.remove(&id)
            && let Some(of_queue) = self.unplaced_by_size.get_mut(&wanted.queue)
        {
            of_queue.remove(id, &wanted);
            if of_queue.is_empty() {
                self.unplaced_by_size.remove(&wanted.queue);
            }
        }
    }

    /// See [`crate::Engine::smallest_unplaced`].
    pub fn smallest_unplaced(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.unplaced_by_size.iter().flat_map(|(queue, all)| {
            all.smallest(
                |it| self.capacity.ledger.available(*queue, it),
                |id| self.capacity.has_quota_for(&self.unplaced[&id]),
            )
        })
    }
}
