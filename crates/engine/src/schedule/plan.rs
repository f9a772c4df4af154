//! What one workload could do if no other were pending.

use smallvec::SmallVec;

use super::attempt::Attempt;
use crate::assign::{Assignment, LastTriedFlavor};
use crate::cache::Cache;
use crate::pending_queue::QueueKey;
use crate::preempt::Search;
use crate::timeline::Conflict;
use crate::tree::{History, Spared};
use crate::{
    FlavorId, PreemptionReason, QueueId, ResourceGroup, Second, Shape, Shortage, WorkloadId,
};

/// Whether a workload can start, and at whose cost.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Fits,
    Preempts(Vec<(WorkloadId, PreemptionReason)>),
    /// The workload has flavors, but neither room nor victims.
    Stuck,
    NoFit,
    /// The workload would have victims, but for the history of evictions.
    Banned,
    /// The workload has room now, and would be in the way later.
    Conflicts(Conflict),
    /// The workload will have victims at this time, when they have had their minimum run time.
    TooEarly(Second),
}

impl Verdict {
    pub fn can_start(&self) -> bool {
        matches!(self, Self::Fits | Self::Preempts(_))
    }

    pub fn victims(&self) -> impl Iterator<Item = WorkloadId> {
        let victims = if let Self::Preempts(victims) = self { &victims[..] } else { &[] };
        victims.iter().map(|(id, _)| *id)
    }
}

/// What a plan has to keep to.
#[derive(Clone, Copy, Default)]
pub(super) struct Bounds<'a> {
    /// The holders that may not be evicted.
    pub spared: Option<&'a Spared<'a>>,
    pub evicts_nobody: bool,
    pub within_nominal: bool,
    /// The flavors to keep to. A resource group that has any of them takes no other.
    pub flavors: &'a [FlavorId],
    /// No search can find enough victims, so only the choice of flavors is wanted.
    pub is_sure_to_fail: bool,
}

/// A pending workload, as planning needs it.
#[derive(Clone, Copy)]
pub(crate) struct PendingWorkload<'a> {
    pub queue: QueueId,
    pub key: QueueKey,
    pub shape: &'a Shape,
    pub last_tried: &'a [LastTriedFlavor],
}

impl<'a> PendingWorkload<'a> {
    /// A workload that begins at its first flavors.
    pub fn new(queue: QueueId, key: QueueKey, shape: &'a Shape) -> Self {
        Self { queue, key, shape, last_tried: &[] }
    }
}

/// Plans for the workloads of one tree. It leaves the cache as it found it.
pub(crate) struct Planner<'a> {
    pub(super) cache: &'a mut Cache,
    pub(super) history: &'a History,
}

impl<'a> Planner<'a> {
    pub fn new(cache: &'a mut Cache, history: &'a History) -> Self {
        cache.refresh_borrowers();
        cache.min_run_times.first_end.take();
        Self { cache, history }
    }

    /// A planner that is asked only for [free room](Self::plan_in_free_room), and so needs no order of victims.
    pub(super) fn for_free_room(cache: &'a mut Cache, history: &'a History) -> Self {
        Self { cache, history }
    }

    /// A search for victims that only the queue's policy restricts.
    fn search(&mut self, queue: QueueId, key: QueueKey) -> Search<'_> {
        Search {
            capacity: &mut self.cache.capacity,
            policy: &self.cache.policy,
            queues: &self.cache.queues,
            workloads: &self.cache.workloads,
            borrowers: &self.cache.borrowers,
            yielding: &self.cache.yielding,
            time: self
                .cache
                .timelines
                .is_in_use()
                .then_some((self.cache.now, &self.cache.min_run_times)),
            queue,
            key,
            spared: None,
            may_evict: true,
            within_nominal: false,
            last_search: None,
        }
    }

    /// The best way in that the history of evictions allows.
    pub(crate) fn plan(&mut self, pending: PendingWorkload) -> (Box<Assignment>, Verdict) {
        self.plan_knowing(pending, false)
    }

    /// Like [`Self::plan`], but quicker for a workload that [`super::bounds`] says `is_sure_to_fail`.
    pub(super) fn plan_knowing(
        &mut self,
        pending: PendingWorkload,
        is_sure_to_fail: bool,
    ) -> (Box<Assignment>, Verdict) {
        let spared = self.history.spared_by(Some(pending.key.id));
        let spared = spared.as_ref();
        let bounds = Bounds { spared, is_sure_to_fail, ..Bounds::default() };
        let plan = self.plan_for_now(pending, bounds);
        self.keep_to_timeline(pending, bounds, plan)
    }

    fn plan_for_now(
        &mut self,
        pending: PendingWorkload,
        bounds: Bounds,
    ) -> (Box<Assignment>, Verdict) {
        let Bounds { spared, is_sure_to_fail, .. } = bounds;
        let (assignment, verdict) = self.plan_under(pending, bounds);
        // A flavor can be preferred for victims that help with each resource, and not with all.
        if verdict == Verdict::Stuck && self.cache.spec(pending.queue).fungibility.prefer_preemption
        {
            let shape = &pending.shape.without_preemption();
            let free = self.plan_under(PendingWorkload { shape, ..pending }, Bounds::default());
            if free.1 == Verdict::Fits {
                return free;
            }
        }
        let is_banned = !verdict.can_start()
            && !is_sure_to_fail
            && spared.is_some_and(Spared::has_spared_any)
            && self.plan_under(pending, Bounds::default()).1.can_start();
        (assignment, if is_banned { Verdict::Banned } else { verdict })
    }

    /// The best way in that borrows nothing. No ban holds for it.
    pub(super) fn plan_within_nominal(
        &mut self,
        pending: PendingWorkload,
    ) -> (Box<Assignment>, Verdict) {
        let spared = self.history.spared_by(None);
        let bounds = Bounds { spared: spared.as_ref(), within_nominal: true, ..Bounds::default() };
        let plan = self.plan_under(pending, bounds);
        self.keep_to_timeline(pending, bounds, plan)
    }

    /// The best way in that keeps to these flavors, in the resource groups that have any of them.
    pub(super) fn plan_in(
        &mut self,
        pending: PendingWorkload,
        flavors: &[FlavorId],
    ) -> (Box<Assignment>, Verdict) {
        let bounds = Bounds { flavors, ..Bounds::default() };
        let plan = self.plan_under(pending, bounds);
        self.keep_to_timeline(pending, bounds, plan)
    }

    /// The best way in that evicts nobody, whatever the timeline says.
    pub(super) fn plan_in_free_room(
        &mut self,
        pending: PendingWorkload,
        bounds: Bounds,
    ) -> Option<Box<Assignment>> {
        let pending = PendingWorkload { last_tried: &[], ..pending };
        let (assignment, verdict) =
            self.plan_under(pending, Bounds { evicts_nobody: true, ..bounds });
        (verdict == Verdict::Fits).then_some(assignment)
    }

    /// The best way in within `bounds`. Full size with preemption beats a smaller size without.
    pub(super) fn plan_under(
        &mut self,
        pending: PendingWorkload,
        bounds: Bounds,
    ) -> (Box<Assignment>, Verdict) {
        let mut attempt = |shrink| self.attempt(pending, bounds, shrink, None);
        let mut best = attempt(0);
        if best.1.can_start() {
            return best;
        }
        // Success need not be monotone in the size, so the probes are exactly Kueue's.
        let (mut low, mut high) = (0, pending.shape.slack().map_or(0, |(_, most)| most + 1));
        while low < high {
            let shrink = low + (high - low) / 2;
            if shrink > 0
                && let smaller = attempt(shrink)
                && smaller.1.can_start()
            {
                (best, high) = (smaller, shrink);
            } else {
                low = shrink + 1;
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
    ) -> (Box<Assignment>, Verdict) {
        let PendingWorkload { queue, key, shape, last_tried } = pending;
        let mut counts: SmallVec<_> = shape.pod_sets().iter().map(|set| set.count).collect();
        if let Some((index, _)) = shape.slack() {
            counts[index] -= shrink;
        }
        let mut refused = Vec::new();
        for ResourceGroup { flavors, .. } in &self.cache.spec(queue).groups {
            if bounds.flavors.iter().any(|it| flavors.contains(it)) {
                for other in flavors.iter().filter(|it| !bounds.flavors.contains(it)) {
                    refused.extend((0..counts.len()).map(|set| (set, *other)));
                }
            }
        }
        let mut search = Search {
            spared: bounds.spared,
            may_evict: shape.may_evict() && !bounds.evicts_nobody,
            within_nominal: bounds.within_nominal,
            ..self.search(queue, key)
        };
        let is_sure_to_fail = bounds.is_sure_to_fail;
        Attempt { search: &mut search, shape, last_tried, counts, is_sure_to_fail, shortages }
            .run(refused)
    }
}
