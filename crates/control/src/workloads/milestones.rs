//! The moments in a Workload's life that are worth counting, read from changes of its status.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use quotum_api::kueue::WorkloadStatus;
use quotum_api::kueue::names::conditions::{
    ADMITTED, EVICTED, FINISHED, PODS_READY, PREEMPTED, QUOTA_RESERVED, REQUEUED,
};

use super::WorkloadRecord;
use super::preemption::preempting_queue;
use crate::view::View;
use quotum_reconcile::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct Milestone {
    pub cluster_queue: Arc<str>,
    pub local_queue: Name,
    pub priority_class: String,
    pub reached: Reached,
}

/// A moment in a Workload's life. Waits count from the last requeueing, or else from creation.
#[derive(Clone, Debug, PartialEq)]
pub enum Reached {
    Created { job_kind: &'static str, after_job: SignedDuration },
    Reserved { waited: SignedDuration },
    Admitted { waited: SignedDuration, for_checks: Option<SignedDuration> },
    Ready { waited: SignedDuration, since_admitted: SignedDuration },
    Evicted { reason: String, cause: String, is_first: bool, was_ready: Option<SignedDuration> },
    Preempted { by_queue: String, reason: String },
    Released { reason: String, since_evicted: SignedDuration },
    Finished,
}

/// The milestones that a Workload has reached since its `old` status, which is absent if the Workload is new.
pub(super) fn reached(view: View, name: &Name, old: Option<&WorkloadStatus>) -> Vec<Milestone> {
    let Some(record) = view.workloads.get(name) else { return Vec::new() };
    let admission = record.status.admission.as_ref().or(old.and_then(|it| it.admission.as_ref()));
    let local_queue = &record.spec.local_queue;
    let queue = admission
        .map(|it| &*it.cluster_queue)
        .or(view.catalog.quotas().cluster_queue_of(local_queue));
    let cluster_queue: Arc<str> = queue.unwrap_or("").into();
    let reached = match old {
        Some(old) => reached_since(old, record, view.now()),
        None => Vec::from_iter(view.job_of(record).map(|job| Reached::Created {
            job_kind: job.key.kind.name(),
            after_job: record.spec.created.duration_since(job.request.created),
        })),
    };
    let class = record.spec.priority_class.as_ref();
    let milestones = reached.into_iter().map(|reached| Milestone {
        cluster_queue: cluster_queue.clone(),
        local_queue: local_queue.clone(),
        priority_class: class.map(|it| it.name.clone()).unwrap_or_default(),
        reached,
    });
    milestones.collect()
}

fn reached_since(old: &WorkloadStatus, record: &WorkloadRecord, now: Timestamp) -> Vec<Reached> {
    let new = &record.status;
    let became = |type_| if old.is_true(type_) { None } else { record.true_condition(type_) };
    let age = |status: &WorkloadStatus, type_| {
        status.condition(type_).map(|it| now.duration_since(it.last_transition_time.0))
    };
    let waited = age(new, REQUEUED).unwrap_or(now.duration_since(record.spec.created));
    let tallies = || new.scheduling_stats.iter().flat_map(|it| &it.evictions);
    let was_counted = |tally| old.scheduling_stats.iter().any(|it| it.evictions.contains(tally));
    let is_released = old.is_true(QUOTA_RESERVED) && !new.is_true(QUOTA_RESERVED);
    let released = if is_released { record.true_condition(EVICTED) } else { None };
    let reached = [
        became(QUOTA_RESERVED).map(|_| Reached::Reserved { waited }),
        became(ADMITTED).map(|_| Reached::Admitted {
            waited,
            for_checks: if new.admission_checks.is_empty() {
                None
            } else {
                age(new, QUOTA_RESERVED)
            },
        }),
        (became(PODS_READY).filter(|it| it.reason == "Started"))
            .and(age(new, ADMITTED))
            .map(|since_admitted| Reached::Ready { waited, since_admitted }),
        became(EVICTED).map(|evicted| {
            let tally = tallies().find(|tally| !was_counted(tally));
            Reached::Evicted {
                reason: tally.map_or(&evicted.reason, |it| &it.reason).clone(),
                cause: tally.map(|it| it.underlying_cause.clone()).unwrap_or_default(),
                is_first: tally.is_none_or(|it| it.count == 1),
                was_ready: if old.is_true(PODS_READY) { age(old, PODS_READY) } else { None },
            }
        }),
        became(PREEMPTED).map(|preempted| Reached::Preempted {
            by_queue: preempting_queue(record).into(),
            reason: preempted.reason.clone(),
        }),
        released.map(|evicted| Reached::Released {
            reason: evicted.reason.clone(),
            since_evicted: now.duration_since(evicted.last_transition_time.0),
        }),
        became(FINISHED).map(|_| Reached::Finished),
    ];
    reached.into_iter().flatten().collect()
}
