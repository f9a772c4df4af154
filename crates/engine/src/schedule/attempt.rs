//! One way in for a workload of one size: flavors, then namespace limits and nodes, then victims.

use smallvec::SmallVec;

use super::Verdict;
use crate::assign::{Assigner, Assignment, LastTriedFlavor};
use crate::placement::{PlacementRequest, View};
use crate::preempt::Search;
use crate::{FlavorId, Obstacle, Shape, Shortage};

pub(super) struct Attempt<'a, 's> {
    pub search: &'s mut Search<'a>,

    pub shape: &'s Shape,
    pub last_tried: &'s [LastTriedFlavor],
    pub counts: SmallVec<[u32; 4]>,
    pub is_sure_to_fail: bool,
    pub shortages: Option<&'s mut Vec<Shortage>>,
}

impl Attempt<'_, '_> {
    /// Chooses flavors on quota, and again without any in which the nodes or a namespace limit have
    /// no room. `refused` holds pod sets and the flavors that they may not take from the start.
    pub fn run(&mut self, mut refused: Vec<(usize, FlavorId)>) -> (Box<Assignment>, Verdict) {
        let mut best = self.without(&refused);
        let mut unplaced = best.0.unplaced;
        let settles_for_victims = self.search.spec().fungibility.stop_at_preemption;
        while let Some(failed) = unplaced {
            if best.1.can_start() && settles_for_victims {
                break;
            }
            refused.push(failed);
            let next = self.without(&refused);
            unplaced = next.0.unplaced;
            if merit(&next.1) > merit(&best.1) {
                best = next;
            }
        }
        if let Some(shortages) = &mut self.shortages {
            if best.1 == Verdict::Fits {
                shortages.clear();
            } else {
                tidy(shortages);
            }
        }
        best
    }

    fn without(&mut self, refused: &[(usize, FlavorId)]) -> (Box<Assignment>, Verdict) {
        let Self { search, shape, last_tried, .. } = self;
        let shortages = self.shortages.as_deref_mut();
        let mut assignment =
            Assigner { search, shape, last_tried, refused, shortages }.assign(self.counts.clone());
        if !assignment.complete {
            return (assignment, Verdict::NoFit);
        }
        assignment.admission.charges = self.shape.charges(&assignment.admission);
        let limits = &self.search.capacity.limits;
        let exceeded: SmallVec<[_; 1]> = limits.exceeded(&assignment.admission.charges).collect();
        let may_evict =
            !assignment.contested.is_empty() && exceeded.iter().all(|it| it.credits_victims);
        let verdict = if exceeded.is_empty() || may_evict {
            self.verdict(&mut assignment)
        } else {
            Verdict::NoFit
        };
        let Some(worst) = exceeded.into_iter().max_by_key(|it| it.request > it.limit) else {
            return (assignment, verdict);
        };
        let mut sets = self.shape.pod_sets().iter().enumerate();
        let varied = sets.find_map(|(index, set)| {
            Some((index, set.variant_in(index, &assignment.admission)?.flavor))
        });
        self.note(
            varied.map_or(0, |(index, _)| index),
            Obstacle::OverLimit(worst, varied.map(|(_, it)| it)),
        );
        if verdict.can_start() {
            return (assignment, verdict);
        }
        // The verdict is not `Stuck`, since the head must keep nobody from the queue's quota.
        assignment.unplaced = varied;
        (assignment, Verdict::NoFit)
    }

    fn verdict(&mut self, assignment: &mut Assignment) -> Verdict {
        match self.search.capacity.inventory.request(self.shape, &assignment.admission) {
            Ok(None) if assignment.contested.is_empty() => Verdict::Fits,
            Ok(None) => self.preempt(assignment, None),
            Ok(Some(request)) => {
                let verdict = self.place(assignment, &request);
                assignment.placement_request = Some(request);
                verdict
            }
            Err((pod_set, obstacle)) => {
                self.note(pod_set, obstacle);
                Verdict::NoFit
            }
        }
    }

    fn place(&mut self, assignment: &mut Assignment, request: &PlacementRequest) -> Verdict {
        let (inventory, has_quota) =
            (&mut self.search.capacity.inventory, assignment.contested.is_empty());
        let failed = inventory.first_unplaced(request, View::Soon);
        if has_quota
            && failed.is_none()
            && let Some(placements) = inventory.place(request)
        {
            assignment.admission.placements = placements.into();
            return Verdict::Fits;
        }
        let hopeless =
            if failed.is_some() { inventory.first_unplaced(request, View::Cleared) } else { None };
        assignment.unplaced = hopeless.or(failed);
        if self.shortages.is_some()
            && (has_quota || hopeless.is_some())
            && let Some((pod_set, failure)) = inventory.failure(request)
        {
            self.note(pod_set, Obstacle::Unplaced(failure));
        }
        if hopeless.is_some() {
            return Verdict::NoFit;
        }
        // Any holder of these flavors may be running on the nodes.
        assignment.contested.extend(request.flavor_resources(&assignment.admission));
        assignment.contested.sort_unstable();
        assignment.contested.dedup();
        self.preempt(assignment, Some(request))
    }

    fn preempt(
        &mut self,
        assignment: &mut Assignment,
        request: Option<&PlacementRequest>,
    ) -> Verdict {
        if self.is_sure_to_fail {
            return Verdict::Stuck;
        }
        let Some(victims) =
            self.search.victims(&assignment.admission, request, &assignment.contested)
        else {
            return Verdict::Stuck;
        };
        if let Some(request) = request {
            let gone = victims.iter().map(|victim| victim.admission);
            let placements =
                self.search.capacity.without(gone, |capacity| capacity.inventory.place(request));
            debug_assert!(placements.is_some(), "the victims make room for the pods");
            assignment.admission.placements = placements.unwrap_or_default().into();
        }
        let victims = victims.iter().map(|victim| (victim.id, victim.reason)).collect();
        Verdict::Preempts(victims)
    }

    fn note(&mut self, pod_set: usize, obstacle: Obstacle) {
        if let Some(shortages) = &mut self.shortages {
            let pod_set = self.shape.pod_sets()[pod_set].name.clone();
            shortages.push(Shortage { pod_set, obstacles: vec![obstacle] });
        }
    }
}

fn merit(verdict: &Verdict) -> u8 {
    match verdict {
        Verdict::Fits => 3,
        Verdict::Preempts(_) => 2,
        Verdict::Stuck | Verdict::Banned | Verdict::Conflicts(_) | Verdict::TooEarly(_) => 1,
        Verdict::NoFit => 0,
    }
}

/// Leaves one entry for each pod set, with each obstacle once.
fn tidy(shortages: &mut Vec<Shortage>) {
    for Shortage { pod_set, obstacles } in std::mem::take(shortages) {
        match shortages.iter_mut().find(|it| it.pod_set == pod_set) {
            Some(known) => {
                let new: Vec<_> =
                    obstacles.into_iter().filter(|it| !known.obstacles.contains(it)).collect();
                known.obstacles.extend(new);
            }
            None if obstacles.is_empty() => {}
            None => shortages.push(Shortage { pod_set, obstacles }),
        }
    }
}
