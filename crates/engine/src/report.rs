//! Questions about the engine's state. None of them changes a later decision.

use crate::pending_queue::QueueKey;
use crate::queue::Queue;
use crate::schedule::{DeferredStarts, PendingWorkload, Verdict};
use crate::{
    Admission, Amount, Engine, Flavor, FlavorId, FlavorResource, Policy, QueueId, QueueSpec,
    QuotaNodeId, Reservation, ResourceId, Share, State, Wait, WaitCause, Workload, WorkloadId,
};

/// A quota node's quota and usage of one flavor resource. For a cohort, both count only what its
/// children share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuotaUsage {
    pub flavor_resource: FlavorResource,
    pub quota: Amount,
    pub usage: Amount,
    /// The part of the quota that it never lends.
    pub kept: Amount,
}

impl Engine {
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn resource_name(&self, id: ResourceId) -> &str {
        self.resource_names.name(id.0)
    }

    pub fn flavor_name(&self, id: FlavorId) -> &str {
        self.flavor_names.name(id.0)
    }

    pub fn name_of(&self, id: impl Into<QuotaNodeId>) -> &str {
        &self.quota_node_names[id.into().index()]
    }

    pub fn flavor_spec(&self, id: FlavorId) -> &Flavor {
        self.capacity.inventory.flavor(id)
    }

    pub fn queue_spec(&self, id: QueueId) -> &QueueSpec {
        &self.queues[id.index()].spec
    }

    pub fn workload(&self, id: WorkloadId) -> Option<&Workload> {
        self.workloads.get(id)
    }

    /// The quota node, then each cohort above it.
    pub fn path(&self, id: impl Into<QuotaNodeId>) -> impl Iterator<Item = QuotaNodeId> {
        self.capacity.ledger.path(id)
    }

    /// Whether the node has a root. It has none at or under a cycle of cohorts, or beyond
    /// [`crate::MAX_DEPTH`].
    pub fn is_rooted(&self, id: impl Into<QuotaNodeId>) -> bool {
        self.capacity.ledger.root(id).is_some()
    }

    pub fn share(&self, id: impl Into<QuotaNodeId>) -> Share {
        self.capacity.ledger.share(id.into())
    }

    pub fn quota_usages(&self, id: impl Into<QuotaNodeId>) -> impl Iterator<Item = QuotaUsage> {
        let cells = self.capacity.ledger.cells(id).iter();
        cells.map(|cell| QuotaUsage {
            flavor_resource: cell.flavor_resource,
            quota: cell.quota,
            usage: cell.usage,
            kept: cell.kept,
        })
    }

    /// Every nominal quota that a queue or a cohort declares.
    pub fn nominal_quotas(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.capacity
            .ledger
            .declared_quotas()
            .map(|(flavor_resource, quota)| (*flavor_resource, quota.nominal))
    }

    pub fn usage(&self, id: impl Into<QuotaNodeId>, flavor_resource: FlavorResource) -> Amount {
        self.capacity.ledger.cell(id, flavor_resource).usage
    }

    /// The room that is set aside beyond what holders have.
    pub fn reservations(&self) -> &[Reservation] {
        self.capacity.reservations()
    }

    pub fn pending_count(&self, queue: QueueId) -> usize {
        self.queues[queue.index()].pending.len()
    }

    pub fn holder_count(&self, queue: QueueId) -> usize {
        self.queues[queue.index()].holders.len()
    }

    /// Whether a workload is pending and ready to be tried, rather than inadmissible.
    pub fn is_active(&self, id: WorkloadId) -> bool {
        self.workloads.get(id).is_some_and(|workload| match &workload.state {
            State::Pending { queue, shape } => !self.queues[queue.index()]
                .pending
                .is_inadmissible(QueueKey::new(id, workload), shape),
            _ => false,
        })
    }

    /// Whether a workload holds something that it could not be given now.
    pub fn is_over_capacity(&mut self, id: WorkloadId) -> bool {
        let admission = self.workloads.quota_reservation(id).map(|reserved| &reserved.admission);
        admission.is_some_and(|held| {
            !self.capacity.without([held], |capacity| capacity.fits(held, None))
        })
    }

    /// A queue's pending workloads, in the order of service.
    pub fn pending(&self, queue: QueueId) -> Vec<WorkloadId> {
        let mut all = self.queues[queue.index()].pending.in_order();
        if let Some(deferred) = self.deferred_starts_in(queue) {
            let first: Vec<_> = deferred.workloads().collect();
            all.sort_by_key(|id| first.iter().position(|it| it == id).unwrap_or(usize::MAX));
        }
        all
    }

    fn deferred_starts_in(&self, queue: QueueId) -> Option<&DeferredStarts> {
        Some(&self.trees[self.capacity.ledger.root(queue)?.index()].deferred)
    }

    /// The holders that have been told to stop for this workload.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        let deferred = self.workload(id).and_then(|it| self.deferred_starts_in(it.queue()?));
        deferred.map_or(Vec::new(), |it| it.victims_of(id))
    }

    /// Why a workload is pending, if it is. The answer is worked out on demand by the code that
    /// decides.
    pub fn why_pending(&mut self, id: WorkloadId) -> Option<Wait> {
        let workload = self.workloads.get(id)?;
        let State::Pending { queue, shape } = workload.state.clone() else { return None };
        let (Some(root), true) = (self.capacity.ledger.root(queue), self.queue_spec(queue).active)
        else {
            return Some(Wait { cause: WaitCause::QueueInactive, shortages: Vec::new() });
        };
        let pending = PendingWorkload::new(queue, QueueKey::new(id, workload), &shape);
        let shortages = self.without_deferred(root, |it| it.planner(root).shortages(pending, 0));
        Some(Wait { cause: self.cause(root, pending), shortages })
    }

    fn cause(&mut self, root: QuotaNodeId, pending: PendingWorkload) -> WaitCause {
        let queue = &self.queues[pending.queue.index()];
        if let victims @ 1.. = self.victims_of(pending.key.id).len() {
            return WaitCause::Preempting { victims };
        }
        let deferred = &self.trees[root.index()].deferred;
        if let victims @ 1.. = deferred.awaited_by(pending.key.id) {
            return WaitCause::AwaitingVictims { victims };
        }
        let head = queue.pending.head().map(|(head, _)| head.id);
        let (assignment, verdict) = self.planner(root).plan(pending);
        match verdict {
            Verdict::Fits | Verdict::Preempts(_) => match head {
                Some(head) if head != pending.key.id => WaitCause::Behind { head },
                _ => (self.head_that_holds_room(root, &assignment.admission))
                    .map_or(WaitCause::LostRace, |head| WaitCause::HeldFor { head }),
            },
            Verdict::Banned => WaitCause::PreemptionBanned,
            Verdict::Stuck => WaitCause::NoRoom,
            Verdict::NoFit => {
                let slack = pending.shape.slack().map_or(0, |(_, most)| most);
                let at_smallest = self.planner(root).shortages(pending, slack);
                let spec = self.queue_spec(pending.queue);
                let hopeless = at_smallest.iter().any(|it| it.is_hopeless(spec));
                if hopeless { WaitCause::NeverFits } else { WaitCause::NoRoom }
            }
        }
    }

    /// The stuck head of a strict queue, if `wanted` does not fit beside the room that it holds.
    fn head_that_holds_room(
        &mut self,
        root: QuotaNodeId,
        wanted: &Admission,
    ) -> Option<WorkloadId> {
        let others = self.trees[root.index()].backlog.clone();
        others.into_iter().filter(|it| *it != wanted.queue).find_map(|queue| {
            let Queue { spec, pending, .. } = &self.queues[queue.index()];
            if !spec.strict_fifo || !spec.active {
                return None;
            }
            let (key, shape) = pending.head()?;
            let shape = &shape.clone();
            let (assignment, verdict) =
                self.planner(root).plan(PendingWorkload::new(queue, key, shape));
            if verdict != Verdict::Stuck {
                return None;
            }
            let held =
                assignment.held_room(&self.queues[queue.index()].spec, &mut self.capacity)?;
            (!self.capacity.with(&held, |capacity| capacity.fits(wanted, None))).then_some(key.id)
        })
    }
}
