//! What one head could do if it were the only one.

use smallvec::SmallVec;

use super::attempt::Attempt;
use crate::assign::{Assignment, LastTriedFlavor};
use crate::pending_queue::{Need, QueueKey};
use crate::preempt::Search;
use crate::queue::HeadState;
use crate::{
    Engine, FlavorId, PreemptionReason, QueueId, QuotaNodeId, Shape, Shortage, State, WorkloadId,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Fits,
    Preempts(Vec<(WorkloadId, PreemptionReason)>),
    /// The workload has flavors, but neither room nor victims.
    Stuck,
    NoFit,
    /// The workload would have victims, but for the history of evictions.
    Banned,
}

impl Verdict {
    pub fn can_start(&self) -> bool {
        matches!(self, Self::Fits | Self::Preempts(_))
    }
}

pub(crate) struct Head {
    pub key: QueueKey,
    pub shape: Shape,
    pub head_state: HeadState,
    pub assignment: Assignment,
    pub verdict: Verdict,
    pub need: Option<Need>,
}

/// What a plan has to keep to.
#[derive(Clone, Copy, Default)]
struct Bounds<'a> {
    /// The holders that may not be evicted, sorted.
    spared: &'a [WorkloadId],
    within_nominal: bool,
    /// The flavors to keep to. A resource group that has any of them takes no other.
    flavors: &'a [FlavorId],
}

/// A waiting workload, as planning needs it.
#[derive(Clone, Copy)]
pub(crate) struct PendingWorkload<'a> {
    pub root: QuotaNodeId,
    pub queue: QueueId,
    pub key: QueueKey,
    pub shape: &'a Shape,
    pub last_tried: &'a [LastTriedFlavor],
}

impl Engine {
    pub(super) fn nominate(&mut self, root: QuotaNodeId, id: QueueId) -> Option<Head> {
        let queue = &mut self.queues[id.index()];
        let head_state = queue.head_state.take();
        let preemptor = head_state.as_ref().filter(|it| it.goes_first).and_then(|head_state| {
            let workload = self.workloads.get(head_state.workload)?;
            let State::Pending { shape, .. } = &workload.state else { return None };
            Some((QueueKey::new(head_state.workload, workload), shape))
        });
        let (key, shape) =
            preemptor.or_else(|| queue.pending.head()).filter(|_| queue.spec.active)?;
        let shape = shape.clone();
        let head_state =
            head_state.filter(|it| it.workload == key.id).unwrap_or_else(|| HeadState::new(key.id));

        let pending = PendingWorkload {
            root,
            queue: id,
            key,
            shape: &shape,
            last_tried: &head_state.last_tried,
        };
        let (mut assignment, mut verdict) = self.plan(pending);
        // A preemptor chooses afresh as in Kueue, but never passes over the room that it cleared
        // only to go on waiting.
        if let Some(cleared) = head_state.cleared.as_ref().filter(|_| !verdict.can_start())
            && self.capacity.fits(cleared, None)
        {
            (assignment.admission, verdict) = (cleared.clone(), Verdict::Fits);
        }
        let need = if verdict.can_start() { None } else { self.unmet_need(id, key, &shape) };
        Some(Head { key, shape, head_state, assignment, verdict, need })
    }

    /// The best way in that the history of evictions allows.
    pub(crate) fn plan(&mut self, pending: PendingWorkload) -> (Assignment, Verdict) {
        let spared = &self.trees[pending.root.index()].history.spared_by(pending.key.id);
        let (assignment, verdict) =
            self.plan_under(pending, Bounds { spared, ..Bounds::default() });
        // A flavor can be preferred for victims that help with each resource, and not with all.
        if verdict == Verdict::Stuck && self.queue_spec(pending.queue).fungibility.prefer_preemption
        {
            let shape = &pending.shape.without_preemption();
            let free = self.plan_under(PendingWorkload { shape, ..pending }, Bounds::default());
            if free.1 == Verdict::Fits {
                return free;
            }
        }
        let is_banned = !verdict.can_start()
            && !spared.is_empty()
            && self.plan_under(pending, Bounds::default()).1.can_start();
        (assignment, if is_banned { Verdict::Banned } else { verdict })
    }

    /// The best way in that borrows nothing. No ban holds for it.
    pub(super) fn plan_within_nominal(
        &mut self,
        pending: PendingWorkload,
    ) -> (Assignment, Verdict) {
        let spared = &self.trees[pending.root.index()].history.protected().to_vec();
        self.plan_under(pending, Bounds { spared, within_nominal: true, flavors: &[] })
    }

    pub(super) fn plan_in(
        &mut self,
        pending: PendingWorkload,
        flavors: &[FlavorId],
    ) -> (Assignment, Verdict) {
        self.plan_under(pending, Bounds { flavors, ..Bounds::default() })
    }

    /// The best way in within `bounds`. Full size with preemption beats a smaller size without.
    fn plan_under(&mut self, pending: PendingWorkload, bounds: Bounds) -> (Assignment, Verdict) {
        let mut attempt = |shrink| self.attempt(pending, bounds, shrink, None);
        let mut best = attempt(0);
        if best.1.can_start() {
            return best;
        }
        // Success need not be monotone in the size, so the probes are exactly Kueue's.
        let (mut low, mut high) = (0, pending.shape.slack().map_or(0, |(_, most)| most + 1));
        while low < high {
            let shrink = low + (high - low) / 2;
            match (shrink > 0).then(|| attempt(shrink)).filter(|(_, it)| it.can_start()) {
                Some(smaller) => (best, high) = (smaller, shrink),
                None => low = shrink + 1,
            }
        }
        best
    }

    /// What stands in the way with `shrink` fewer pods.
    pub(crate) fn shortages(&mut self, pending: PendingWorkload, shrink: u32) -> Vec<Shortage> {
        let mut shortages = Vec::new();
        self.attempt(pending, Bounds::default(), shrink, Some(&mut shortages));
        shortages
    }

    fn attempt(
        &mut self,
        pending: PendingWorkload,
        bounds: Bounds,
        shrink: u32,
        shortages: Option<&mut Vec<Shortage>>,
    ) -> (Assignment, Verdict) {
        let PendingWorkload { queue, key, shape, last_tried, .. } = pending;
        let mut search = Search {
            capacity: &mut self.capacity,
            policy: &self.policy,
            queues: &self.queues,
            workloads: &self.workloads,
            queue,
            key,
            spared: bounds.spared,
            may_evict: shape.may_evict(),
            within_nominal: bounds.within_nominal,
        };
        let mut counts: SmallVec<_> = shape.pod_sets().iter().map(|set| set.count).collect();
        if let Some((index, _)) = shape.slack() {
            counts[index] -= shrink;
        }
        let groups = self.queues[queue.index()].spec.groups.iter().map(|it| &it.flavors);
        let bound = groups.filter(|all| all.iter().any(|it| bounds.flavors.contains(it)));
        let others = bound.flatten().filter(|it| !bounds.flavors.contains(it));
        let refused = others.flat_map(|it| (0..counts.len()).map(|set| (set, *it))).collect();
        let flavors = &self.flavors;
        Attempt { search: &mut search, flavors, shape, last_tried, counts, shortages }.run(refused)
    }
}
