//! The nominal override: starting workloads that fit their queue's nominal quota, whatever kept
//! them waiting in the cycles.
//!
//! That may be room held for another queue's head, a ban on evictions, or a choice of flavor that
//! led nowhere. It comes last, when the tree is at rest, so it changes no other decision.

use std::collections::BTreeMap;

use super::{PendingWorkload, Round, Verdict};
use crate::ledger::Ledger;
use crate::pending_queue::QueueKey;
use crate::queue::Queue;
use crate::{
    Amount, Engine, FlavorResource, PreemptionPolicy, QueueId, QueueSpec, QuotaNodeId, Shape,
};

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
    pub fn note_start(&mut self) {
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

/// Whether a shape may fit the queue's nominal quota. The test is quick, and errs towards yes.
pub(super) fn may_fit_nominal(
    ledger: &Ledger,
    queue: QueueId,
    spec: &QueueSpec,
    shape: &Shape,
) -> bool {
    let is_covered = |resource, amount: Amount| {
        let Some(group) = spec.group_of(resource) else { return true };
        let fits =
            |&flavor| ledger.within_nominal(queue, FlavorResource { resource, flavor }, amount);
        !amount.is_positive() || group.flavors.iter().any(fits)
    };
    spec.active
        && spec.preemption.within_cohort != PreemptionPolicy::Nobody
        && shape.pod_sets().iter().filter(|set| set.variants.is_empty()).all(|set| {
            let fewest = set.fewest_pods();
            set.per_pod.iter().all(|(it, each)| is_covered(*it, Amount::from(*each) * fewest))
        })
}

impl Engine {
    /// Starts the first workload that fits its nominal quota, and returns whether there was one.
    pub(super) fn start_within_nominal(&mut self, round: &mut Round) -> bool {
        let root = round.root;
        for (key, queue, shape) in self.take_override_candidates(root) {
            let pending = PendingWorkload::new(queue, key, &shape);
            let (assignment, verdict) = self.planner(root).plan_within_nominal(pending);
            let victims = match verdict {
                Verdict::Fits => Vec::new(),
                Verdict::Preempts(victims) => victims,
                Verdict::Stuck | Verdict::NoFit | Verdict::Banned => continue,
            };
            for (victim, reason) in victims {
                round.evict(self, victim, (key.id, reason));
                round.release(self, victim, false);
            }
            round.start(self, key.id, assignment.admission);
            let tree = &mut self.trees[root.index()];
            tree.history.protect(key.id);
            tree.note_start(key);
            // The rest of its class may fit too.
            self.request_retry(root);
            return true;
        }
        false
    }

    /// The first of each class that is ready or due for a check and may fit, in the order of
    /// service.
    fn take_override_candidates(&mut self, root: QuotaNodeId) -> Vec<(QueueKey, QueueId, Shape)> {
        let tree = &mut self.trees[root.index()];
        let mut candidates = tree.overrides.take_due();
        candidates.retain_mut(|(key, queue, shape)| {
            let pending = self.queues[queue.index()].pending.of(shape);
            let Some(first) = pending.first_of_class(*key, shape) else { return false };
            *key = first;
            true
        });
        for id in &tree.backlog {
            let Queue { spec, pending, .. } = &self.queues[id.index()];
            if spec.preemption.within_cohort == PreemptionPolicy::Nobody {
                continue;
            }
            let candidate = |(key, shape): (QueueKey, &Shape)| (key, *id, shape.clone());
            if spec.strict_fifo {
                candidates.extend(pending.head().map(candidate));
            } else {
                candidates.extend(pending.ready().map(candidate));
            }
        }
        candidates.retain(|(_, queue, shape)| {
            may_fit_nominal(&self.capacity.ledger, *queue, self.queue_spec(*queue), shape)
        });
        candidates.sort_unstable_by_key(|(key, ..)| *key);
        candidates.dedup_by_key(|(key, ..)| *key);
        candidates
    }
}
