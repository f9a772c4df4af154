//! What the webhook is told of a job or a pod that is about to be created.
//!
//! A pod that its Workload has no room for is refused, as one is by a ResourceQuota, and its
//! controller tries again. Pods that are created side by side can all be told that there is room,
//! so each is compared again once it exists.

use k8s_openapi::api::core::v1::Pod;
use quotum_api::jobs::Payment;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_api::meta::label;
use quotum_api::{Kind, Object};

use super::findings::waits_for_its_pods_to_stop;
use super::pod::PodDigest;
use super::slots::slots;
use super::tie::{find_slot, is_last_pod, is_unrelated, workload_for};
use crate::jobs::{Controller, Payer, payer};
use crate::view::View;
use quotum_reconcile::Name;

/// Who pays for a job or a pod. Absent if an owner has not been seen.
pub(crate) fn payment_for(view: View, namespace: &str, object: &Object) -> Option<Payment> {
    if let Object::Pod(pod) = object {
        return payment_for_pod(view, namespace, pod);
    }
    let controller = Controller::of(object.metadata(), view.configuration());
    match payer(view, namespace, controller.as_ref()) {
        Payer::Workload(_) | Payer::Job(_) => Some(Payment::ByOwner),
        Payer::External if label(object.metadata(), QUEUE_NAME).is_none() => Some(Payment::ByOwner),
        Payer::External | Payer::Nobody => Some(Payment::Own),
        Payer::Unseen => None,
    }
}

fn payment_for_pod(view: View, namespace: &str, pod: &Pod) -> Option<Payment> {
    let name = Name::new(namespace, "");
    let Some(mut pod) = PodDigest::of(pod, view.configuration(), true) else {
        return Some(Payment::Own);
    };
    pod.created = view.now();
    let workload;
    (workload, pod.is_dependent) = workload_for(view, &name, &pod);
    let record = workload.as_ref().and_then(|it| Some((it, view.workloads.get(it)?)));
    let found = match record.filter(|(_, it)| !is_unrelated(view, &name, &pod, it)) {
        Some((workload, record)) if waits_for_its_pods_to_stop(view, record) => {
            Err(format!("Workload {} is giving its quota back", workload.name))
        }
        Some((workload, _)) if view.pod_usage.of(workload).unpaid > 0 => Err(format!(
            "Workload {} has pods beyond its quota, which have to stop first",
            workload.name
        )),
        Some((workload, _)) => {
            let (mut slots, counts) = (slots(view, workload), view.pod_usage.of(workload));
            let sets = slots.iter_mut().flat_map(|it| &mut it.0).enumerate();
            sets.for_each(|(index, set)| set.taken = counts.in_set(index));
            find_slot(view, &name, &pod, workload, slots.as_ref())
        }
        None => match payer(view, namespace, pod.controller.as_ref()) {
            Payer::Job(job) => {
                Err(format!("{} {} is not admitted", job.key.kind, job.key.name.name))
            }
            Payer::Unseen => return None,
            _ => return Some(Payment::Own),
        },
    };
    let can_queue = view.catalog.must_queue(&name.key(Kind::Pod))
        || (pod.names_a_queue && view.configuration().queues_kind(Kind::Pod));
    Some(match found {
        // Its annotation may be a copy of another pod's.
        Ok(_) if can_queue && pod.controller.is_none() => Payment::Own,
        Err(_) if can_queue && !pod.is_dependent => Payment::Own,
        Err(_) if is_last_pod(view, &name, &pod) => Payment::Own,
        // As in Kueue, a pod that no admission has marked passes untouched.
        Err(why) if pod.started_by.is_some() || pod.size.has_accelerators() => {
            Payment::Refused(why)
        }
        _ => Payment::ByOwner,
    })
}
