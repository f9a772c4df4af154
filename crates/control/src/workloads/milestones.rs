//! The moments in a Workload's life that are worth counting, read from changes of its status.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use quotum_api::kueue::WorkloadStatus;
use quotum_api::kueue::names::conditions::{
    ADMITTED, EVICTED, FINISHED, PODS_READY, PREEMPTED, QUOTA_RESERVED, REQUEUED,
};
use quotum_api::kueue::names::labels::POD_GROUP_NAME;
use quotum_api::meta::{annotation, label};

use super::preemption::preempting_queue;
use super::{WorkloadRecord, Workloads};
use crate::view::View;
use quotum_reconcile::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct Milestone {
    pub cluster_queue: Arc<str>,
    pub local_queue: Name,
    pub priority_class: String,
    pub reached: Reached,
}

impl Milestone {
    fn of(record: &WorkloadRecord, cluster_queue: Arc<str>, reached: Reached) -> Self {
        let priority_class =
            record.spec.priority_class.as_ref().map(|it| it.name.clone()).unwrap_or_default();
        Self {
            cluster_queue,
            local_queue: record.spec.local_queue.clone(),
            priority_class,
            reached,
        }
    }
}

/// A moment in a Workload's life. Waits count from the last requeueing, or else from creation.
#[derive(Clone, Debug, PartialEq)]
pub enum Reached {
    Created {
        job_kind: &'static str,
        after_job: SignedDuration,
    },
    Reserved {
        waited: SignedDuration,
    },
    Admitted {
        waited: SignedDuration,
        for_checks: Option<SignedDuration>,
    },
    Ready {
        waited: SignedDuration,
        since_admitted: SignedDuration,
    },
    Evicted {
        reason: String,
        cause: String,
        is_first: bool,
        was_ready: Option<SignedDuration>,
    },
    Preempted {
        by_queue: String,
        reason: String,
    },
    Released {
        reason: String,
        since_evicted: SignedDuration,
    },
    Recovered {
        after: SignedDuration,
    },
    /// The Workload has finished. `ran` is the sum of its admissions, if it had any.
    Finished {
        ran: Option<SignedDuration>,
    },
    Ungated {
        gate: &'static str,
        is_group: bool,
        since_admitted: SignedDuration,
    },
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
    reached.into_iter().map(|it| Milestone::of(record, cluster_queue.clone(), it)).collect()
}

/// Keeps a milestone for each gate that a pod has lost. `before` has the gates that it had, with its Workload.
pub(crate) fn note_removed_gates(
    workloads: &mut Workloads,
    before: [(&'static str, Option<Name>); 2],
    pod: &Pod,
    now: Timestamp,
) {
    let Workloads { records, milestones: Some(milestones), .. } = workloads else { return };
    let gates = || pod.spec.iter().flat_map(|it| &it.scheduling_gates).flatten();
    let removed = before.into_iter().filter(|(gate, _)| gates().all(|it| it.name != *gate));
    milestones.extend(removed.filter_map(|(gate, workload)| {
        let (record, meta) = (records.get(&workload?)?, &pod.metadata);
        let is_group = annotation(meta, POD_GROUP_NAME).or(label(meta, POD_GROUP_NAME)).is_some();
        let since_admitted =
            now.duration_since(record.true_condition(ADMITTED)?.last_transition_time.0);
        let queue = &*record.reservation()?.cluster_queue;
        Some(Milestone::of(
            record,
            queue.into(),
            Reached::Ungated { gate, is_group, since_admitted },
        ))
    }));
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
        became(EVICTED).filter(|_| old.admission.is_some() || new.admission.is_some()).map(
            |evicted| {
                let tally = tallies().find(|tally| !was_counted(tally));
                Reached::Evicted {
                    reason: tally.map_or(&evicted.reason, |it| &it.reason).clone(),
                    cause: tally.map(|it| it.underlying_cause.clone()).unwrap_or_default(),
                    is_first: tally.is_none_or(|it| it.count == 1),
                    was_ready: if old.is_true(PODS_READY) { age(old, PODS_READY) } else { None },
                }
            },
        ),
        became(PREEMPTED).map(|preempted| Reached::Preempted {
            by_queue: preempting_queue(record).into(),
            reason: preempted.reason.clone(),
        }),
        released.map(|evicted| Reached::Released {
            reason: evicted.reason.clone(),
            since_evicted: now.duration_since(evicted.last_transition_time.0),
        }),
        (became(PODS_READY).filter(|it| it.reason == "Recovered"))
            .and(age(old, PODS_READY))
            .map(|after| Reached::Recovered { after }),
        became(FINISHED).map(|_| {
            let past = new
                .accumulated_past_execution_time_seconds
                .map(|it| SignedDuration::from_secs(it.into()));
            let last = age(new, ADMITTED).filter(|_| new.is_true(ADMITTED));
            Reached::Finished {
                ran: past.into_iter().chain(last).reduce(SignedDuration::saturating_add),
            }
        }),
    ];
    reached.into_iter().flatten().collect()
}
