//! What one head could do if it were the only one.

use smallvec::SmallVec;

use super::attempt::Attempt;
use crate::assign::{Assignment, Bookmark};
use crate::engine::place;
use crate::line::{Need, Place};
use crate::preempt::Search;
use crate::queue::Turn;
use crate::{
    Engine, FlavorId, PreemptionReason, QueueId, QuotaNodeId, Shape, Shortage, State, WorkloadId,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Fits,
    Preempts(Vec<(WorkloadId, PreemptionReason)>),
    /// It has flavors, but neither room nor victims.
    Stuck,
    NoFit,
    /// Like `Stuck`, but only because of the history of evictions.
    Refused,
}

impl Verdict {
    pub fn can_start(&self) -> bool {
        matches!(self, Self::Fits | Self::Preempts(_))
    }
}

pub(crate) struct Head {
    pub place: Place,
    pub shape: Shape,
    pub turn: Turn,
    pub assignment: Assignment,
    pub verdict: Verdict,
    pub need: Option<Need>,
}

/// What a plan has to keep to.
#[derive(Clone, Copy, Default)]
struct Bounds<'a> {
    /// Sorted. Holders that it may not evict.
    spared: &'a [WorkloadId],
    within_nominal: bool,
    /// A resource group that has any of these takes no other.
    flavors: &'a [FlavorId],
}

/// A waiting workload, as planning needs it.
#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    pub root: QuotaNodeId,
    pub queue: QueueId,
    pub place: Place,
    pub shape: &'a Shape,
    pub bookmarks: &'a [Bookmark],
}

impl Engine {
    pub(super) fn nominate(&mut self, root: QuotaNodeId, id: QueueId) -> Option<Head> {
        let queue = &mut self.queues[id.index()];
        let turn = queue.turn.take();
        let preemptor = turn.as_ref().filter(|it| it.goes_first).and_then(|turn| {
            let workload = self.workloads.get(turn.workload)?;
            let State::Pending { shape, .. } = &workload.state else { return None };
            Some((place(turn.workload, workload), shape))
        });
        let (place, shape) =
            preemptor.or_else(|| queue.line.head()).filter(|_| queue.spec.active)?;
        let shape = shape.clone();
        let turn = turn.filter(|it| it.workload == place.id).unwrap_or_else(|| Turn::new(place.id));

        let applicant =
            Applicant { root, queue: id, place, shape: &shape, bookmarks: &turn.bookmarks };
        let (mut assignment, mut verdict) = self.plan(applicant);
        // A preemptor chooses afresh as in Kueue, but never passes over the room that it cleared
        // only to go on waiting.
        if let Some(cleared) = turn.cleared.as_ref().filter(|_| !verdict.can_start())
            && self.room.fits(cleared, None)
        {
            (assignment.admission, verdict) = (cleared.clone(), Verdict::Fits);
        }
        let need = if verdict.can_start() { None } else { self.unmet_need(id, place, &shape) };
        Some(Head { place, shape, turn, assignment, verdict, need })
    }

    /// The best way in that the history of evictions allows.
    pub(crate) fn plan(&mut self, applicant: Applicant) -> (Assignment, Verdict) {
        let spared = &self.trees[applicant.root.index()].history.spared_by(applicant.place.id);
        let (assignment, verdict) =
            self.plan_under(applicant, Bounds { spared, ..Bounds::default() });
        // A flavor can be preferred for victims that help with each resource, and not with all.
        if verdict == Verdict::Stuck
            && self.queue_spec(applicant.queue).fungibility.prefer_preemption
        {
            let shape = &applicant.shape.without_preemption();
            let free = self.plan_under(Applicant { shape, ..applicant }, Bounds::default());
            if free.1 == Verdict::Fits {
                return free;
            }
        }
        let is_refused = !verdict.can_start()
            && !spared.is_empty()
            && self.plan_under(applicant, Bounds::default()).1.can_start();
        (assignment, if is_refused { Verdict::Refused } else { verdict })
    }

    /// The best way in that borrows nothing. No ban holds for it.
    pub(super) fn plan_within_nominal(&mut self, applicant: Applicant) -> (Assignment, Verdict) {
        let spared = &self.trees[applicant.root.index()].history.protected().to_vec();
        self.plan_under(applicant, Bounds { spared, within_nominal: true, flavors: &[] })
    }

    pub(super) fn plan_in(
        &mut self,
        applicant: Applicant,
        flavors: &[FlavorId],
    ) -> (Assignment, Verdict) {
        self.plan_under(applicant, Bounds { flavors, ..Bounds::default() })
    }

    /// Full size with preemption beats a smaller size without.
    fn plan_under(&mut self, applicant: Applicant, bounds: Bounds) -> (Assignment, Verdict) {
        let mut attempt = |shrink| self.attempt(applicant, bounds, shrink, None);
        let mut best = attempt(0);
        if best.1.can_start() {
            return best;
        }
        // Success need not be monotone in the size, so the probes are exactly Kueue's.
        let (mut low, mut high) = (0, applicant.shape.slack().map_or(0, |(_, most)| most + 1));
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
    pub(crate) fn shortages(&mut self, applicant: Applicant, shrink: u32) -> Vec<Shortage> {
        let mut shortages = Vec::new();
        self.attempt(applicant, Bounds::default(), shrink, Some(&mut shortages));
        shortages
    }

    fn attempt(
        &mut self,
        applicant: Applicant,
        bounds: Bounds,
        shrink: u32,
        shortages: Option<&mut Vec<Shortage>>,
    ) -> (Assignment, Verdict) {
        let Applicant { queue, place, shape, bookmarks, .. } = applicant;
        let mut search = Search {
            room: &mut self.room,
            policy: &self.policy,
            queues: &self.queues,
            workloads: &self.workloads,
            queue,
            place,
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
        Attempt { search: &mut search, flavors, shape, bookmarks, counts, shortages }.run(refused)
    }
}
