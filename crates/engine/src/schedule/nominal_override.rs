//! The nominal override: starting workloads that fit their queue's nominal quota, whatever kept
//! them waiting in the cycles.
//!
//! That may be room held for another queue's head, a ban on evictions, or a choice of flavor that
//! led nowhere. It comes last, when the tree is at rest, so it changes no other decision.

use std::collections::BTreeMap;

use super::{PendingWorkload, Round, Verdict};
use crate::pending_queue::QueueKey;
use crate::{Amount, Engine, FlavorResource, PreemptionPolicy, QueueId, Shape};

/// Inadmissible workloads that may fit their queue's nominal quota. Each stands for its class.
#[derive(Clone, Default)]
pub(crate) struct NominalOverrides {
    inadmissible: BTreeMap<QueueKey, (QueueId, Shape)>,
    /// The keys that have not been checked since they became inadmissible.
    due: Vec<QueueKey>,
    are_all_due: bool,
}

impl NominalOverrides {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub(super) fn mark(&mut self, key: QueueKey, queue: QueueId, shape: &Shape) {
        self.inadmissible.insert(key, (queue, shape.clone()));
        self.due.push(key);
    }

    /// Makes every check due. A start can make a borrower of a queue whose older workloads may then
    /// be evicted.
    pub(super) fn note_start(&mut self) {
        self.are_all_due = true;
    }

    fn take_due(&mut self) -> Vec<(QueueKey, QueueId, Shape)> {
        let mut due = std::mem::take(&mut self.due);
        if std::mem::take(&mut self.are_all_due) {
            due = self.inadmissible.keys().copied().collect();
        }
        let entry = |key| self.inadmissible.get(&key).map(|it| (key, it.0, it.1.clone()));
        due.into_iter().filter_map(entry).collect()
    }
}

impl Engine {
    /// Whether a shape may fit the queue's nominal quota. The test is quick, and errs towards yes.
    pub(super) fn may_fit_nominal(&self, queue: QueueId, shape: &Shape) -> bool {
        let spec = self.queue_spec(queue);
        let is_covered = |resource, amount| {
            let group = spec.groups.iter().find(|it| it.resources.contains(&resource));
            group.is_none_or(|group| {
                let mut flavor_resources =
                    group.flavors.iter().map(|&flavor| FlavorResource { resource, flavor });
                amount <= Amount::ZERO
                    || flavor_resources
                        .any(|it| self.capacity.ledger.within_nominal(queue, it, amount))
            })
        };
        spec.active
            && spec.preemption.within_cohort != PreemptionPolicy::Nobody
            && shape.pod_sets().iter().filter(|set| set.variants.is_empty()).all(|set| {
                let fewest = set.min_count.map_or(set.count, |it| it.min(set.count));
                set.per_pod.iter().all(|(it, each)| is_covered(*it, Amount::from(*each) * fewest))
            })
    }

    /// Starts the first workload that fits its nominal quota, and returns whether there was one.
    pub(super) fn start_within_nominal(&mut self, round: &mut Round) -> bool {
        let root = round.root;
        let mut overrides = self.trees[root.index()].overrides.take_due();
        overrides.retain_mut(|(key, queue, shape)| {
            let first = self.queues[queue.index()].pending.of(shape).first_of_class(*key, shape);
            first.map(|it| *key = it).is_some()
        });
        for id in &self.trees[root.index()].backlog {
            let queue = &self.queues[id.index()];
            let ready = match queue.spec.strict_fifo {
                _ if queue.spec.preemption.within_cohort == PreemptionPolicy::Nobody => continue,
                true => Vec::from_iter(queue.pending.head()),
                false => queue.pending.ready().collect(),
            };
            overrides.extend(ready.into_iter().map(|(key, shape)| (key, *id, shape.clone())));
        }
        overrides.retain(|(_, queue, shape)| self.may_fit_nominal(*queue, shape));
        overrides.sort_unstable_by_key(|(key, ..)| *key);
        overrides.dedup_by_key(|(key, ..)| *key);
        overrides.iter().any(|&(key, queue, ref shape)| {
            let pending = PendingWorkload { root, queue, key, shape, last_tried: &[] };
            let (assignment, verdict) = self.plan_within_nominal(pending);
            let victims = match verdict {
                Verdict::Fits => Vec::new(),
                Verdict::Preempts(victims) => victims,
                _ => return false,
            };
            for (victim, reason) in &victims {
                round.evict(self, *victim, (key.id, *reason));
                round.release(self, *victim, false);
            }
            round.start(self, key.id, assignment.admission);
            let tree = &mut self.trees[root.index()];
            tree.history.protect(key.id);
            tree.overrides.note_start();
            tree.rechecks.note_start(key);
            // The rest of its class may fit too.
            self.request_retry(root);
            true
        })
    }
}
