//! What is wrong with a pod, and how long its own controller has to stop it.

use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_reconcile::Name;

use super::pod::{Finding, PodDigest};
use super::tie::is_last_pod;
use crate::jobs::{Payer, ancestors, payer};
use crate::view::View;
use crate::workloads::{WATCH_LAG, WorkloadRecord};

/// How long a job that is being suspended has to delete its pods itself. A Job counts a pod that
/// somebody else deletes as a failure.
const SUSPENSION_WAIT: SignedDuration = SignedDuration::from_secs(2);

/// The reason of the Event on a pod that its Workload does not pay for.
pub(super) const EXCESS: &str = "ExcessPodDeleted";

/// What is wrong with a pod, if anything, and how long it is left alone for.
pub(super) type Verdict = Option<(Finding, SignedDuration)>;

/// Whether a Workload has to give its quota back, or to change with its suspended job.
pub(super) fn waits_for_its_pods_to_stop(view: View, record: &WorkloadRecord) -> bool {
    let job = view.job_of(record).filter(|it| !it.is_of_pods() && it.ending.is_none());
    record.is_evicted()
        || record.meta.is_deleting
        || (record.is_admitted() && job.is_some_and(|it| it.is_suspended && !it.may_run_on(record)))
}

/// Finds whether quotum must stop a pod whose Workload has to give its quota back, because its job does not. A job that
/// has ended, or whose pods were orphaned, stops none of them.
pub(super) fn judge_eviction(
    view: View,
    name: &Name,
    pod: &PodDigest,
    record: &WorkloadRecord,
) -> Verdict {
    let has_ended = view.job_of(record).is_some_and(|job| job.ending.is_some());
    let is_abandoned = has_ended || pod.controller.is_none();
    let wait = if is_abandoned { SignedDuration::ZERO } else { WATCH_LAG };
    // Steps of their own stop the pods that were gated one by one.
    let must_stop = waits_for_its_pods_to_stop(view, record)
        && view.groups.workload_of_pod(name) != pod.workload.as_ref();
    must_stop.then_some((Finding::Evicted, wait))
}

pub(super) fn judge_without_workload(view: View, name: &Name, pod: &PodDigest) -> Verdict {
    let (key, controller) = (name.key(Kind::Pod), pod.controller.as_ref());
    if pod.is_gated || !pod.is_present(view.now()) || is_last_pod(view, name, pod) {
        return None;
    }
    let payer = payer(view, &name.namespace, controller);
    if let Payer::Job(job) = payer
        && job.ending.is_none()
    {
        let message = format!("{} {} is not admitted", job.key.kind, job.key.name.name);
        return Some(unpaid(view, name, pod, EXCESS, message));
    }
    let is_free = pod.size.charge.is_empty() && !pod.size.has_accelerators();
    if view.catalog.had_to_be_queued(&key, pod.created) && !is_free {
        let message = "It is in no queue, and all work in its namespace has to be";
        let (finding, wait) = unpaid(view, name, pod, "UnqueuedPodDeleted", message.into());
        let may_lag = matches!(payer, Payer::Unseen)
            && pod.started_by.is_none()
            && !pod.has_other_owner
            && !pod.size.has_accelerators();
        return Some((finding, if may_lag { WATCH_LAG } else { wait }));
    }
    let why = match payer {
        Payer::Nobody if pod.names_a_queue && pod.started_by.is_none() => {
            match view.catalog.manages_jobs_in(&name.namespace) {
                false => "Its queue label has no effect, because its namespace is not managed",
                true if view.configuration().queues_kind(Kind::Pod) => {
                    "Its queue label has no effect, because no webhook gated it when it was created"
                }
                true => {
                    "Its queue label has no effect, because `pod` is not in integrations.frameworks"
                }
            }
        }
        Payer::Nobody
            if controller.is_none()
                && pod.size.has_accelerators()
                && view.catalog.must_queue(&key) =>
        {
            "It is in no queue, because no webhook gated it when it was created"
        }
        _ => return None,
    };
    (!pod.meta.is_deleting).then_some((Finding::NotQueued(why), SignedDuration::ZERO))
}

pub(super) fn unpaid(
    view: View,
    name: &Name,
    pod: &PodDigest,
    reason: &'static str,
    message: String,
) -> (Finding, SignedDuration) {
    let is_being_suspended = match payer(view, &name.namespace, pod.controller.as_ref()) {
        Payer::Workload(workload) => view.workloads.get(workload).is_some_and(|record| {
            let job = view.job_of(record).filter(|job| job.ending.is_none());
            job.is_some_and(|job| view.is_being_evicted(record) || !job.may_run_on(record))
        }),
        Payer::Job(job) => job.ending.is_none(),
        _ => false,
    };
    let mut owners = ancestors(view, &name.namespace, pod.controller.as_ref());
    let may_wait =
        is_being_suspended && !pod.has_other_owner && !owners.any(|it| it.has_other_owner);
    let wait = if may_wait { SUSPENSION_WAIT } else { SignedDuration::ZERO };
    (Finding::Unpaid { reason, message }, wait)
}
