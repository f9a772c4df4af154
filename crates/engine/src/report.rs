//! Questions about the engine's state. None of them changes a later decision.

use crate::engine::place;
use crate::queue::Queue;
use crate::schedule::{Applicant, Claims, Verdict};
use crate::{
    Admission, Amount, Engine, Flavor, FlavorId, FlavorResource, Obstacle, Policy, QueueId,
    QueueSpec, QuotaNodeId, ResourceId, Share, Shortage, State, Wait, WaitCause, Workload,
    WorkloadId,
};

/// An account's standing in one pair. For a cohort, both count only what its children share.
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
        &self.account_names[id.into().index()]
    }

    pub fn flavor_spec(&self, id: FlavorId) -> &Flavor {
        &self.flavors[id.0 as usize]
    }

    pub fn queue_spec(&self, id: QueueId) -> &QueueSpec {
        &self.queues[id.index()].spec
    }

    pub fn workload(&self, id: WorkloadId) -> Option<&Workload> {
        self.workloads.get(id)
    }

    /// The account, then each cohort above it.
    pub fn path(&self, id: impl Into<QuotaNodeId>) -> impl Iterator<Item = QuotaNodeId> {
        self.room.ledger.path(id)
    }

    /// False at or under a cycle of cohorts, and beyond [`crate::MAX_DEPTH`].
    pub fn is_rooted(&self, id: impl Into<QuotaNodeId>) -> bool {
        self.room.ledger.root(id).is_some()
    }

    pub fn share(&self, id: impl Into<QuotaNodeId>) -> Share {
        self.room.ledger.share(id.into())
    }

    pub fn quota_usages(&self, id: impl Into<QuotaNodeId>) -> impl Iterator<Item = QuotaUsage> {
        let cells = self.room.ledger.cells(id).iter();
        cells.map(|cell| QuotaUsage {
            flavor_resource: cell.flavor_resource,
            quota: cell.quota,
            usage: cell.usage,
            kept: cell.kept,
        })
    }

    /// Every nominal quota that a queue or a cohort declares.
    pub fn nominal_quotas(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.room.ledger.declared_quotas().map(|(pair, quota)| (*pair, quota.nominal))
    }

    pub fn usage(&self, id: impl Into<QuotaNodeId>, pair: FlavorResource) -> Amount {
        self.room.ledger.cell(id, pair).usage
    }

    pub fn pending_count(&self, queue: QueueId) -> usize {
        self.queues[queue.index()].line.len()
    }

    pub fn holder_count(&self, queue: QueueId) -> usize {
        self.queues[queue.index()].holders.len()
    }

    /// Whether it waits only for its turn, rather than for something to change.
    pub fn is_active(&self, id: WorkloadId) -> bool {
        self.workloads.get(id).is_some_and(|workload| match &workload.state {
            State::Pending { queue, shape } => {
                !self.queues[queue.index()].line.is_parked(place(id, workload), shape)
            }
            _ => false,
        })
    }

    /// Whether it holds something that it could not be given now.
    pub fn is_over_capacity(&mut self, id: WorkloadId) -> bool {
        let admission = self.workloads.hold(id).map(|hold| &hold.admission);
        admission.is_some_and(|held| !self.room.without([held], |room| room.fits(held, None)))
    }

    /// In the order of service.
    pub fn pending(&self, queue: QueueId) -> Vec<WorkloadId> {
        let mut all = self.queues[queue.index()].line.in_order();
        let claimants: Vec<_> =
            self.claims_of(queue).into_iter().flat_map(Claims::claimants).collect();
        all.sort_by_key(|id| claimants.iter().position(|it| it == id).unwrap_or(usize::MAX));
        all
    }

    fn claims_of(&self, queue: QueueId) -> Option<&Claims> {
        Some(&self.trees[self.room.ledger.root(queue)?.index()].claims)
    }

    /// Those that have been told to stop for this workload.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        let claims = self.workload(id).and_then(|it| self.claims_of(it.queue()?));
        claims.map_or(Vec::new(), |it| it.victims_of(id))
    }

    /// Worked out on demand by the code that decides. Absent unless the workload is waiting.
    pub fn why_pending(&mut self, id: WorkloadId) -> Option<Wait> {
        let workload = self.workloads.get(id)?;
        let State::Pending { queue, shape } = workload.state.clone() else { return None };
        let root = self.room.ledger.root(queue).filter(|_| self.queue_spec(queue).active);
        let Some(root) = root else {
            return Some(Wait { cause: WaitCause::QueueInactive, shortages: Vec::new() });
        };
        let applicant =
            Applicant { root, queue, place: place(id, workload), shape: &shape, bookmarks: &[] };
        let shortages = self.without_claimed(root, |it| it.shortages(applicant, 0));
        Some(Wait { cause: self.cause(applicant), shortages })
    }

    fn cause(&mut self, applicant: Applicant) -> WaitCause {
        let queue = &self.queues[applicant.queue.index()];
        if let victims @ 1.. = self.victims_of(applicant.place.id).len() {
            return WaitCause::Preempting { victims };
        }
        let claims = &self.trees[applicant.root.index()].claims;
        if let victims @ 1.. = claims.awaited_by(applicant.place.id) {
            return WaitCause::AwaitingVictims { victims };
        }
        let head = queue.line.head().map(|(head, _)| head.id);
        let (assignment, verdict) = self.plan(applicant);
        match verdict {
            Verdict::Fits | Verdict::Preempts(_) => match head {
                Some(head) if head != applicant.place.id => WaitCause::Behind { head },
                _ => (self.head_that_holds_room(applicant.root, &assignment.admission))
                    .map_or(WaitCause::LostRace, |head| WaitCause::HeldFor { head }),
            },
            Verdict::Refused => WaitCause::PreemptionBanned,
            Verdict::Stuck => WaitCause::NoRoom,
            Verdict::NoFit => {
                let slack = applicant.shape.slack().map_or(0, |(_, most)| most);
                let at_smallest = self.shortages(applicant, slack);
                let hopeless = at_smallest.iter().any(|it| self.is_hopeless(applicant, it));
                if hopeless { WaitCause::NeverFits } else { WaitCause::NoRoom }
            }
        }
    }

    /// The stuck head of a strict queue, if `wanted` does not fit beside what that holds.
    fn head_that_holds_room(
        &mut self,
        root: QuotaNodeId,
        wanted: &Admission,
    ) -> Option<WorkloadId> {
        let others = self.trees[root.index()].backlog.clone();
        others.into_iter().filter(|it| *it != wanted.queue).find_map(|queue| {
            let Queue { spec, line, .. } = &self.queues[queue.index()];
            let (place, shape) = line.head().filter(|_| spec.strict_fifo && spec.active)?;
            let shape = &shape.clone();
            let (assignment, verdict) =
                self.plan(Applicant { root, queue, place, shape, bookmarks: &[] });
            if verdict != Verdict::Stuck {
                return None;
            }
            let held = assignment.held(&self.queues[queue.index()].spec, &mut self.room)?;
            (!self.room.with(&held, |room| room.fits(wanted, None))).then_some(place.id)
        })
    }

    /// Whether some resource group has no flavor that only lacks unused quota.
    fn is_hopeless(&self, applicant: Applicant, shortage: &Shortage) -> bool {
        let rules_out = |flavor: &FlavorId| {
            shortage.obstacles.iter().any(|obstacle| match obstacle {
                Obstacle::Taint(it, _)
                | Obstacle::Affinity(it)
                | Obstacle::NoTopology(it)
                | Obstacle::TopologyOnly(it)
                | Obstacle::MissingLevel(it, _) => it == flavor,
                Obstacle::Unplaced(it) => it.flavor == *flavor && it.at_most.is_some(),
                Obstacle::OverLimit(it, only) => {
                    it.request > it.limit && only.is_none_or(|it| it == *flavor)
                }
                Obstacle::NotOneTopology | Obstacle::SlicesDoNotNest => true,
                Obstacle::OverMaximum { flavor_resource: pair, .. } => pair.flavor == *flavor,
                Obstacle::Uncovered(_) | Obstacle::Short { .. } => false,
            })
        };
        let groups = &self.queue_spec(applicant.queue).groups;
        shortage.obstacles.iter().any(|it| matches!(it, Obstacle::Uncovered(_)))
            || groups.iter().any(|group| group.flavors.iter().all(rules_out))
    }
}
