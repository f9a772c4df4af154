//! What one head could do if it were the only one.

use smallvec::SmallVec;

use super::attempt::Attempt;
use crate::assign::{Assignment, Bookmark};
use crate::line::{Need, Place};
use crate::preempt::Search;
use crate::queue::{Claim, Turn};
use crate::{AccountId, Engine, Ground, QueueId, Shape, Shortage, WorkloadId};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Fits,
    Preempts {
        victims: Vec<(WorkloadId, Ground)>,
        insists: bool,
    },
    /// It has flavors, but neither room nor victims.
    Stuck,
    NoFit,
    /// Like `Stuck`, but only because of the history of evictions.
    Refused,
}

impl Verdict {
    pub fn can_start(&self) -> bool {
        matches!(self, Self::Fits | Self::Preempts { .. })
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

/// Which holders a plan has to leave alone.
#[derive(Clone, Copy, PartialEq)]
enum Restraint {
    Full,
    Insisting,
    None,
}

/// A waiting workload, as planning needs it.
#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    pub root: AccountId,
    pub queue: QueueId,
    pub place: Place,
    pub shape: &'a Shape,
    pub bookmarks: &'a [Bookmark],
}

impl Engine {
    pub(super) fn nominate(&mut self, root: AccountId, id: QueueId) -> Option<Head> {
        let queue = &mut self.queues[id.index()];
        let turn = queue.turn.take();
        let (place, shape) = queue.line.head().filter(|_| queue.spec.active)?;
        let shape = shape.clone();
        let turn = turn.filter(|it| it.workload == place.id).unwrap_or_else(|| Turn::new(place.id));

        let applicant =
            Applicant { root, queue: id, place, shape: &shape, bookmarks: &turn.bookmarks };
        let (mut assignment, mut verdict) = self.plan(applicant);
        if let Some(claim) = &turn.claim {
            self.prefer_claim(claim, &shape, &mut assignment, &mut verdict);
        }
        let need = if verdict.can_start() { None } else { self.unmet_need(id, place, &shape) };
        Some(Head { place, shape, turn, assignment, verdict, need })
    }

    /// While its victims stop, a preemptor evicts nobody else. Once they have, it chooses afresh as
    /// in Kueue, but never passes over the room that it cleared only to go on waiting.
    fn prefer_claim(
        &mut self,
        claim: &Claim,
        shape: &Shape,
        assignment: &mut Assignment,
        verdict: &mut Verdict,
    ) {
        let Some(claimed) = &claim.admission else { return };
        let leaving = claim.victims.iter().copied().filter(|id| self.workloads.is_leaving(*id));
        let victims: Vec<_> = leaving.map(|id| (id, Ground::Priority)).collect();
        let is_as_large = assignment.admission.counts >= claimed.counts;
        if (*verdict == Verdict::Fits && is_as_large) || (verdict.can_start() && victims.is_empty())
        {
            return;
        }
        let holds = victims.iter().filter_map(|(id, _)| self.workloads.hold(*id));
        let renewed = self.room.without(holds.map(|hold| &hold.admission), |room| {
            let mut wanted = claimed.clone();
            if !wanted.placements.is_empty() && claim.floor_edition != room.floor.edition {
                let gang = room.floor.gang(shape, claimed).ok()??;
                wanted.placements = room.floor.place(&gang)?.into();
            }
            room.fits(&wanted, None).then_some(wanted)
        });
        if let Some(renewed) = renewed {
            assignment.admission = renewed;
            *verdict = if victims.is_empty() {
                Verdict::Fits
            } else {
                Verdict::Preempts { victims, insists: false }
            };
        }
    }

    /// The best way in that the history of evictions allows.
    pub(crate) fn plan(&mut self, applicant: Applicant) -> (Assignment, Verdict) {
        let spared = self.trees[applicant.root.index()].history.spared_by(applicant.place.id);
        let (assignment, verdict) = self.plan_under(applicant, &spared, Restraint::Full);
        if verdict.can_start() || spared.is_empty() {
            return (assignment, verdict);
        }
        if let (assignment, Verdict::Preempts { victims, .. }) =
            self.plan_under(applicant, &spared, Restraint::Insisting)
        {
            return (assignment, Verdict::Preempts { victims, insists: true });
        }
        let refused = self.plan_under(applicant, &[], Restraint::None).1.can_start();
        (assignment, if refused { Verdict::Refused } else { verdict })
    }

    /// Full size with preemption beats a smaller size without.
    fn plan_under(
        &mut self,
        applicant: Applicant,
        spared: &[WorkloadId],
        restraint: Restraint,
    ) -> (Assignment, Verdict) {
        let mut attempt = |shrink| self.attempt(applicant, spared, restraint, shrink, None);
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
        self.attempt(applicant, &[], Restraint::None, shrink, Some(&mut shortages));
        shortages
    }

    fn attempt(
        &mut self,
        applicant: Applicant,
        spared: &[WorkloadId],
        restraint: Restraint,
        shrink: u32,
        shortages: Option<&mut Vec<Shortage>>,
    ) -> (Assignment, Verdict) {
        let Applicant { root, queue, place, shape, bookmarks } = applicant;
        let history = &self.trees[root.index()].history;
        let insisting =
            (restraint == Restraint::Insisting).then(|| history.spared_on_insisting(place.id));
        let mut search = Search {
            room: &mut self.room,
            policy: &self.policy,
            queues: &self.queues,
            workloads: &self.workloads,
            queue,
            place,
            spared,
            spared_within_nominal: insisting.flatten(),
        };
        let mut counts: SmallVec<_> = shape.pod_sets().iter().map(|set| set.count).collect();
        if let Some((index, _)) = shape.slack() {
            counts[index] -= shrink;
        }
        let flavors = &self.flavors;
        Attempt { search: &mut search, flavors, shape, bookmarks, counts, shortages }.run()
    }
}
