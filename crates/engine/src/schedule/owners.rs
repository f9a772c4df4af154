//! Starting those that fit their queue's nominal quota, whatever kept them waiting in the cycles.
//!
//! That may be room held for another queue's head, a ban on evictions, or a choice of flavor that
//! led nowhere. It comes last, when the tree is at rest, so it changes no other decision.

use std::collections::BTreeMap;

use super::{Applicant, Round, Verdict};
use crate::line::Place;
use crate::{Amount, Engine, FlavorResource, PreemptionPolicy, QueueId, Shape};

/// Parked workloads that may fit their queue's nominal quota. Each speaks for its look-alikes.
#[derive(Clone, Default)]
pub(crate) struct Owners {
    parked: BTreeMap<Place, (QueueId, Shape)>,
    /// Those that have not been looked at since they were parked, or since anyone started.
    due: Vec<Place>,
    are_all_due: bool,
}

impl Owners {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub(super) fn mark(&mut self, place: Place, queue: QueueId, shape: &Shape) {
        self.parked.insert(place, (queue, shape.clone()));
        self.due.push(place);
    }

    /// A start can make a borrower of a queue whose older workloads may then be evicted.
    pub(super) fn note_start(&mut self) {
        self.are_all_due = true;
    }

    fn take_due(&mut self) -> Vec<(Place, QueueId, Shape)> {
        let mut due = std::mem::take(&mut self.due);
        if std::mem::take(&mut self.are_all_due) {
            due = self.parked.keys().copied().collect();
        }
        let entry = |place| self.parked.get(&place).map(|it| (place, it.0, it.1.clone()));
        due.into_iter().filter_map(entry).collect()
    }
}

impl Engine {
    /// A quick test, which errs towards yes.
    pub(super) fn may_be_owner(&self, queue: QueueId, shape: &Shape) -> bool {
        let spec = self.queue_spec(queue);
        let is_covered = |resource, amount| {
            let group = spec.groups.iter().find(|it| it.resources.contains(&resource));
            group.is_none_or(|group| {
                let mut pairs =
                    group.flavors.iter().map(|&flavor| FlavorResource { resource, flavor });
                amount <= Amount::ZERO
                    || pairs.any(|it| self.room.ledger.within_nominal(queue, it, amount))
            })
        };
        spec.active
            && spec.preemption.within_cohort != PreemptionPolicy::Nobody
            && shape.pod_sets().iter().filter(|set| set.variants.is_empty()).all(|set| {
                let fewest = set.min_count.map_or(set.count, |it| it.min(set.count));
                set.per_pod.iter().all(|(it, each)| is_covered(*it, Amount::from(*each) * fewest))
            })
    }

    /// Starts the first that can start, and returns whether there was one.
    pub(super) fn start_owners(&mut self, round: &mut Round) -> bool {
        let root = round.root;
        let mut owners = self.trees[root.index()].owners.take_due();
        owners.retain_mut(|(place, queue, shape)| {
            let first = self.queues[queue.index()].line.of(shape).first_like(*place, shape);
            first.map(|it| *place = it).is_some()
        });
        for id in &self.trees[root.index()].backlog {
            let queue = &self.queues[id.index()];
            let ready = match queue.spec.strict_fifo {
                _ if queue.spec.preemption.within_cohort == PreemptionPolicy::Nobody => continue,
                true => Vec::from_iter(queue.line.head()),
                false => queue.line.ready().collect(),
            };
            owners.extend(ready.into_iter().map(|(place, shape)| (place, *id, shape.clone())));
        }
        owners.retain(|(_, queue, shape)| self.may_be_owner(*queue, shape));
        owners.sort_unstable_by_key(|(place, ..)| *place);
        owners.dedup_by_key(|(place, ..)| *place);
        owners.iter().any(|&(place, queue, ref shape)| {
            let applicant = Applicant { root, queue, place, shape, bookmarks: &[] };
            let (assignment, verdict) = self.plan_within_nominal(applicant);
            let victims = match verdict {
                Verdict::Fits => Vec::new(),
                Verdict::Preempts(victims) => victims,
                _ => return false,
            };
            for (victim, ground) in &victims {
                round.evict(self, *victim, (place.id, *ground));
                round.release(self, *victim, false);
            }
            round.start(self, place.id, assignment.admission);
            let tree = &mut self.trees[root.index()];
            tree.history.protect(place.id);
            tree.owners.note_start();
            tree.second_looks.note_start(place);
            // Its look-alikes may be owners too.
            self.stir(root, true);
            true
        })
    }
}
