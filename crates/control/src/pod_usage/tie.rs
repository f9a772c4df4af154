//! Finding the Workload that a pod is compared with, and the pod set that pays for it.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::FINISHED;
use quotum_reconcile::Name;

use super::findings::{Verdict, judge_without_workload};
use super::pod::PodDigest;
use super::slots::Slots;
use crate::jobs::{Payer, ancestors, is_cleaning_up, payer};
use crate::view::View;
use crate::workloads::{Owner, WorkloadRecord};

/// The result of looking for a pod's Workload.
pub(crate) struct Tie {
    pub(super) workload: Option<Name>,
    /// The pod's owners lead to `workload`.
    pub(super) is_dependent: bool,
    /// What is wrong with the pod, if it has no Workload.
    pub(super) verdict: Verdict,
}

/// Finds a pod's Workload. Absent if the pod has ended since it was put up for review.
pub(crate) fn find_workload(view: View, name: &Name) -> Option<Tie> {
    let pod = view.pod_usage.pods.get(name)?;
    let (workload, is_dependent) = workload_for(view, name, pod);
    let verdict = if workload.is_none() { judge_without_workload(view, name, pod) } else { None };
    Some(Tie { workload, is_dependent, verdict })
}

/// A pod's Workload, and whether the pod's owners lead there.
///
/// A tenant can change a pod's owners and its labels. So a pod
/// stays with the Workload that started it, or that it first ran under, while that holds quota.
pub(super) fn workload_for(view: View, name: &Name, pod: &PodDigest) -> (Option<Name>, bool) {
    let holds = |it: &Name| view.reservation(it).is_some();
    let named =
        if pod.is_gated { None } else { pod.started_by.as_ref().map(|it| name.sibling(it)) };
    let own = view.groups.workload_of_pod(name).map(Payer::Workload);
    let (found, is_dependent) =
        match own.unwrap_or_else(|| payer(view, &name.namespace, pod.controller.as_ref())) {
            Payer::Workload(workload) => (named.filter(holds).or(Some(workload.clone())), true),
            Payer::Job(_) => (named.filter(holds), true),
            _ => (named, false),
        };
    match pod.workload.clone().filter(|it| pod.keeps_workload && holds(it)) {
        Some(first) if found.as_ref() != Some(&first) => (Some(first), false),
        _ => (found, is_dependent),
    }
}

/// Whether a pod only looks like one of a Workload's, or was left over when the Workload finished.
pub(super) fn is_unrelated(
    view: View,
    name: &Name,
    pod: &PodDigest,
    record: &WorkloadRecord,
) -> bool {
    let (namespace, controller) = (&name.namespace, pod.controller.as_ref());
    if let Some(finished) = record.true_condition(FINISHED) {
        return !pod.is_dependent
            || pod.created <= finished.last_transition_time.0
            || is_last_pod(view, name, pod);
    }
    // A job in no queue may have a template that was copied from a running one.
    !pod.is_dependent
        && !view.catalog.had_to_be_queued(&name.key(Kind::Pod), pod.created)
        && ancestors(view, namespace, controller).next().is_some()
        && view.job_of(record).is_some_and(|job| !job.meta.is_deleting)
}

pub(super) fn is_last_pod(view: View, name: &Name, pod: &PodDigest) -> bool {
    !pod.size.has_accelerators() && is_cleaning_up(view, &name.namespace, pod.controller.as_ref())
}

/// The pod set that pays for a pod, or why none does.
pub(super) fn find_slot(
    view: View,
    name: &Name,
    pod: &PodDigest,
    workload: &Name,
    slots: Option<&Slots>,
) -> Result<usize, String> {
    let record = view.workloads.get(workload);
    let member_set = record.and_then(|it| view.groups.pod_set_of(name, it));
    let is_intruder = record.is_some_and(|it| match it.spec.lone_pod() {
        Some(uid) => *uid != *pod.meta.uid,
        None => {
            matches!(it.spec.owner, Owner::Pods { .. })
                && view.groups.workload_of_pod(name).is_none()
        }
    });
    let found = match slots {
        None => Err("it is not admitted".into()),
        Some(_) if is_intruder => Err("it pays only for the pods that were queued with it".into()),
        Some(slots) => {
            let find = |size: &_| slots.find(member_set.or(pod.pod_set.as_deref()), size);
            // A takeover must not stop a pod for a device that some webhook gave it.
            match find(&pod.size) {
                Err(_) if is_from_before(view, name, pod) => {
                    find(&pod.size.without_other_devices())
                }
                found => found,
            }
        }
    };
    found.map_err(|why| format!("Workload {} does not pay for this pod: {why}", workload.name))
}

fn is_from_before(view: View, name: &Name, pod: &PodDigest) -> bool {
    !pod.is_new && !view.catalog.had_to_be_queued(&name.key(Kind::Pod), pod.created)
}
