//! The engine's inputs and questions about the future: reserved starts, and quotas that will change.

use super::Engine;
use crate::placement::HOSTNAME;
use crate::preempt::overdraft_victims;
use crate::timeline::ReservedStart;
use crate::tree::DeferredStart;
use crate::{
    Admission, Amount, FlavorResource, Placement, QueueId, Quota, QuotaChange, QuotaNodeId,
    StartTime, State, WorkloadId,
};

impl Engine {
    /// Says how quotas will change, in the order of the changes. The caller still sets each quota when its time has come.
    /// A change whose time has passed may be made at any moment.
    pub fn set_quota_changes(&mut self, changes: Vec<QuotaChange>) {
        let Self { cache, trees, .. } = self;
        if cache.timelines.quota_changes() == changes {
            return;
        }
        let both = || cache.timelines.quota_changes().iter().chain(&changes);
        let differing = both()
            .filter(|it| !(changes.contains(it) && cache.timelines.quota_changes().contains(it)));
        let ledger = &cache.capacity.ledger;
        let roots: Vec<_> =
            differing.flat_map(|it| &it.quotas).filter_map(|it| ledger.root(it.0)).collect();
        cache.timelines.reset(|_| false);
        cache.timelines.set_quota_changes(changes);
        roots.into_iter().for_each(|root| trees.request_retry(cache, root));
    }

    /// The holders that have to be evicted for a node's tree to be within its quotas of these flavor resources.
    pub fn overdraft_victims(
        &mut self,
        node: QuotaNodeId,
        of: &[FlavorResource],
    ) -> Vec<WorkloadId> {
        let root = self.cache.capacity.ledger.root(node);
        root.map_or(Vec::new(), |root| overdraft_victims(&mut self.cache, root, of))
    }

    /// By how much a root's usage would exceed its quota if these quota nodes had these quotas.
    pub fn overdraft_with(
        &mut self,
        root: QuotaNodeId,
        of: FlavorResource,
        mut quotas: Vec<(QuotaNodeId, Quota)>,
    ) -> Amount {
        let ledger = &mut self.cache.capacity.ledger;
        quotas.iter_mut().for_each(|(node, quota)| *quota = ledger.swap_quota(*node, of, *quota));
        let overdraft = ledger.cell(root, of).usage - ledger.cell(root, of).quota;
        quotas.into_iter().rev().for_each(|(node, old)| _ = ledger.swap_quota(node, of, old));
        overdraft.max(Amount::ZERO)
    }

    /// Restores a reserved start after a restart, behind those restored before it. If the workload can no longer be
    /// given the `room` that was kept, the start keeps only its place.
    pub fn restore_reserved_start(
        &mut self,
        id: WorkloadId,
        time: StartTime,
        room: Option<Admission>,
    ) {
        let Some((queue, _, shape)) = self.cache.pending(id) else { return };
        let shape = shape.clone();
        if self.cache.spec(queue).policies.reserve_after_seconds.is_none()
            && !matches!(time, StartTime::AfterMinRunTime(_))
        {
            return;
        }
        let room = room.and_then(|it| self.restored(id, it));
        let planned_for = room.as_ref().map(|_| (shape, *self.cache.workloads[id].run_time()));
        let room = room.unwrap_or_else(|| Admission::of(queue, []));
        self.cache.timelines.restore(ReservedStart::new(id, time, room, planned_for));
    }

    /// Restores a deferred start after a restart, once the preemptions have been restored. Planned afresh, it would have to
    /// give way to the reserved starts that it had passed.
    pub fn restore_deferred_start(&mut self, id: WorkloadId, admission: Admission) {
        let Some(mut admission) = self.restored(id, admission) else { return };
        let Some(((.., shape), root)) = self.cache.pending(id).zip(self.cache.root_of(id)) else {
            return;
        };
        admission.sort();
        self.trees[root].deferred.restore(DeferredStart {
            workload: id,
            shape: shape.clone(),
            admission,
            victims: Vec::new(),
            inventory_generation: self.cache.capacity.inventory.generation,
        });
    }

    /// The deferred starts in a queue's tree, in the order in which they were decided.
    pub fn deferred_starts_beside(
        &self,
        queue: QueueId,
    ) -> impl Iterator<Item = (WorkloadId, &Admission)> {
        let root = self.cache.capacity.ledger.root(queue);
        let starts = root.into_iter().flat_map(|it| self.trees[it].deferred.starts());
        starts.map(|it| (it.workload, &it.admission))
    }

    /// A stored admission, if a pending workload can still be given it. Its pods, its queue, the flavors and the nodes
    /// may all have been edited while nobody led.
    fn restored(&mut self, id: WorkloadId, room: Admission) -> Option<Admission> {
        let (queue, _, shape) = self.cache.pending(id)?;
        let is_asked_for = room.queue == queue && shape.asks_for(&room, self.cache.spec(queue));
        let shape = shape.clone();
        (is_asked_for && self.cache.capacity.inventory.allows(&shape, &room))
            .then(|| Admission { charges: shape.charges(&room), ..room })
    }

    /// Each reserved start, with its workload and the room that is kept for it.
    pub fn reserved_starts(&self) -> impl Iterator<Item = (WorkloadId, StartTime, &Admission)> {
        let starts =
            self.cache.timelines.starts().filter(|it| self.cache.pending(it.workload).is_some());
        starts.map(|it| (it.workload, it.time, &it.admission))
    }

    /// The reserved starts in a queue's tree, in the order in which they were made.
    pub fn reserved_starts_beside(
        &self,
        queue: QueueId,
    ) -> impl Iterator<Item = (WorkloadId, StartTime, &Admission)> {
        let ledger = &self.cache.capacity.ledger;
        self.reserved_starts().filter(move |it| ledger.root(it.2.queue) == ledger.root(queue))
    }

    /// Whether a queue's tree has a reserved start or a change of quota ahead, which count on holders to end in time.
    pub fn has_plans_for(&self, queue: QueueId) -> bool {
        let (ledger, timelines) = (&self.cache.capacity.ledger, &self.cache.timelines);
        let changed = timelines.quota_changes().iter().flat_map(|it| &it.quotas).map(|it| it.0);
        let mut nodes = timelines.starts().map(|it| it.admission.queue.into()).chain(changed);
        nodes.any(|it| ledger.root(it) == ledger.root(queue))
    }

    /// Has the starts of other trees checked that share nodes or a namespace limit with a holder. One that it has made
    /// impossible would keep its tree's room idle.
    #[inline]
    pub(super) fn recheck_starts_beside(&mut self, id: WorkloadId) {
        if !self.cache.timelines.is_in_use() {
            return;
        }
        let Some(held) = self.cache.workloads.quota_reservation(id) else { return };
        let (held, own) = (&held.admission, self.cache.root_of(id));
        if held.is_shared() {
            let roots = self
                .cache
                .timelines
                .recheck_starts(|root, room| Some(root) != own && room.overlaps(held));
            roots.into_iter().for_each(|it| self.trees.request_round(&self.cache, it));
        }
    }

    /// The same for a node that may have less room than it had.
    pub(super) fn recheck_starts_on(&mut self, node: &str) {
        let known = self.cache.timelines.is_in_use().then(|| self.node(node)).flatten();
        if let Some(host) = known.and_then(|it| it.node.labels.get(HOSTNAME)).cloned() {
            self.recheck_starts(|_, room| {
                room.placements.iter().flat_map(Placement::hosts).any(|it| **it == *host)
            });
        }
    }

    pub(super) fn recheck_starts(&mut self, is_taken: impl Fn(QuotaNodeId, &Admission) -> bool) {
        for root in self.cache.timelines.recheck_starts(is_taken) {
            self.trees.request_round(&self.cache, root);
        }
    }

    /// Follows a workload that the caller has added or changed. A holder may be in the way of a reserved start. A
    /// pending workload may be backfilled although the rest of its class was not.
    #[inline]
    pub(super) fn note_on_timeline(&mut self, id: WorkloadId) {
        self.recheck_starts_beside(id);
        let cache = &mut self.cache;
        let root = cache.timelines.is_in_use().then(|| cache.root_of(id)).flatten();
        let Some((root, timeline)) = root.and_then(|it| Some((it, cache.timelines.get_mut(it)?)))
        else {
            return;
        };
        match &cache.workloads[id].state {
            State::Pending { queue, shape }
                if !timeline.is_clear() && !self.trees.is_retry_due(Some(root)) =>
            {
                let (queue, shape, key) = (*queue, shape.clone(), cache.key_of(id));
                let pending = cache.queues[queue.index()].pending.of(&shape);
                if !pending.is_inadmissible_alone(key) {
                    pending.retry_class(key, &shape);
                }
            }
            State::Reserved(_) => timeline.needs_check = true,
            _ => {}
        }
    }
}
