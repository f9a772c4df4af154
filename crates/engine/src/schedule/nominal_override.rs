//! The nominal override: starting workloads that fit their queue's nominal quota, whatever kept
//! them waiting in the cycles.
//!
//! That may be room held for another queue's head, a ban on evictions, or a choice of flavor that
//! led nowhere. It comes last, when the tree is at rest, so it changes no other decision.

use super::{PendingWorkload, Round, Verdict, reserve, skip};
use crate::cache::Queue;
use crate::ledger::Ledger;
use crate::pending_queue::QueueKey;
use crate::{Amount, FlavorResource, PreemptionPolicy, QueueId, QueueSpec, Shape};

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

/// Starts the first workload that fits its nominal quota, and returns whether there was one.
pub(super) fn start_one(round: &mut Round) -> bool {
    for (key, queue, shape) in take_candidates(round) {
        let pending = PendingWorkload::new(queue, key, &shape);
        let (assignment, verdict) = round.planner().plan_within_nominal(pending);
        let victims = match verdict {
            Verdict::Fits => Vec::new(),
            Verdict::Preempts(victims) => victims,
            Verdict::TooEarly(at) => {
                reserve::wait_for_min_run_time(round, key.id, at, &assignment.admission);
                continue;
            }
            Verdict::Stuck | Verdict::NoFit | Verdict::Banned | Verdict::Conflicts(_) => continue,
        };
        for (victim, reason) in victims {
            round.evict(victim, (key.id, reason));
            round.release(victim, false);
        }
        round.start(key.id, assignment.admission);
        round.tree.history.protect(key.id);
        round.tree.note_start(key);
        // The rest of its class may fit too.
        round.request_retry();
        return true;
    }
    false
}

/// The first of each class that is ready or due for a check and may fit, in the order of
/// service.
fn take_candidates(round: &mut Round) -> Vec<(QueueKey, QueueId, Shape)> {
    let skipped = if round.tree.overrides.are_all_due() { skip::lapsed(round) } else { Vec::new() };
    let tree = &mut *round.tree;
    let mut candidates = tree.overrides.take_due();
    candidates.retain_mut(|(key, queue, shape)| {
        let pending = round.cache.queues[queue.index()].pending.of(shape);
        let Some(first) = pending.first_of_class(*key, shape) else { return false };
        *key = first;
        true
    });
    candidates.extend(skipped.into_iter().map(|(key, queue, shape, _)| (key, queue, shape)));
    for id in tree.ready() {
        let Queue { spec, pending, .. } = &round.cache.queues[id.index()];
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
        may_fit_nominal(&round.cache.capacity.ledger, *queue, round.cache.spec(*queue), shape)
    });
    candidates.sort_unstable_by_key(|(key, ..)| *key);
    candidates.dedup_by_key(|(key, ..)| *key);
    candidates
}
