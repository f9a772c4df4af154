//! Jobs that get no Workload: the children of queued jobs, and jobs that are in no queue.

use quotum_api::Kind;
use quotum_api::jobs::OwnerKind;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_pods::{Limits, PodResources, ResourceList};
use quotum_reconcile::{Change, Step};
use serde_json::json;

use super::run::set;
use super::{JobRecord, JobStep, Payer, ancestors, payer};
use crate::view::View;
use crate::workloads::{WATCH_LAG, WorkloadRecord};

/// The reason of the Event on work that looks queued, or should be, and is not.
pub(crate) const NOT_QUEUED: &str = "NotQueued";

pub(super) fn needs_own_workload(view: View, job: &JobRecord) -> bool {
    job.is_queued
        && view.catalog.manages_jobs_in(&job.key.name.namespace)
        && stands_alone(view, job)
}

/// Whether no owner pays for the job, or may yet turn out to.
fn stands_alone(view: View, job: &JobRecord) -> bool {
    match payer(view, &job.key.name.namespace, job.controller.as_ref()) {
        Payer::Workload(_) => false,
        Payer::Job(owner) => owner.key == job.key,
        Payer::External => !job.request.queue_name.is_empty(),
        Payer::Unseen => job.owner_deadline.is_some_and(|at| at <= view.now()),
        Payer::Nobody => true,
    }
}

/// Whether the webhook should have given the job its namespace's default queue.
pub(super) fn has_slipped_past(view: View, job: &JobRecord) -> bool {
    let is_external = job.controller.as_ref().is_some_and(|it| it.kind == OwnerKind::External);
    !(job.is_queued || job.is_exempt || job.is_over() || is_external)
        && view.catalog.had_to_be_queued(&job.key, job.request.created)
}

/// The next step for a job that has no Workload, and will not get one.
pub(super) fn step_without_workload(view: View, job: &JobRecord) -> Option<JobStep> {
    let (key, namespace) = (&job.key, &job.key.name.namespace);
    let step = match payer(view, namespace, job.controller.as_ref()) {
        Payer::Workload(workload) => hold_child(view, job, view.workloads.get(workload)),
        Payer::Job(owner) if owner.key != *key => hold_child(view, job, None),
        Payer::Unseen if job.owner_deadline.is_none() => {
            return view.now().saturating_add(WATCH_LAG).ok().map(JobStep::AwaitOwner);
        }
        Payer::External => None,
        Payer::Unseen if !stands_alone(view, job) => None,
        _ if has_slipped_past(view, job) => queue_late(view, job),
        _ => return why_not_queued(view, job).map(|why| JobStep::Warn(NOT_QUEUED, why.into())),
    };
    step.map(JobStep::Write)
}

/// The warning for a job that looks queued, or should be, and is not.
fn why_not_queued(view: View, job: &JobRecord) -> Option<&'static str> {
    if !view.catalog.manages_jobs_in(&job.key.name.namespace) && !job.request.queue_name.is_empty()
    {
        Some("Its queue label has no effect, because its namespace is not managed")
    } else if view.catalog.must_queue(&job.key) && !job.is_exempt && asks_for_gpus(view, job) {
        Some("It is in no queue, because it is older than its namespace's default queue")
    } else {
        None
    }
}

fn queue_late(view: View, job: &JobRecord) -> Option<Step> {
    let queue = view.catalog.default_queue(&job.key.name.namespace)?;
    let Change::Patch(mut patch) = set(job, true, &[], None) else { return None };
    patch["metadata"] = json!({"labels": {QUEUE_NAME: queue.name()}});
    let message = format!("It was in no queue, and now waits in LocalQueue {}", queue.name());
    let event = job.meta.warning(job.key.clone(), "QueuedLate", message);
    Some(Step::from(Change::Patch(patch)).with_event(event))
}

/// Suspends a child job that runs without quota. Starting it is left to its parent.
fn hold_child(view: View, job: &JobRecord, paying: Option<&WorkloadRecord>) -> Option<Step> {
    let namespace = &job.key.name.namespace;
    if job.is_suspended
        || (is_cleaning_up(view, namespace, job.controller.as_ref()) && !asks_for_gpus(view, job))
    {
        return None;
    }
    let event = match paying.filter(|it| it.is_admitted() && !it.is_finished()) {
        None => job.meta.event(job.key.clone(), "Suspended", "Kueue managed child job suspended"),
        Some(workload) if fits_in(view, job, workload) => return None,
        Some(_) => job.meta.warning(
            job.key.clone(),
            "Suspended",
            "It asks for more pods or GPUs than its parent's Workload pays for",
        ),
    };
    Some(Step::from(set(job, true, &[], None)).with_event(event))
}

/// Whether an owner is being deleted and its controller may need one last pod for that, as KubeRay does to empty Redis.
/// The owner's Workload has often gone by then.
pub(crate) fn is_cleaning_up(
    view: View,
    namespace: &str,
    controller: Option<&super::Controller>,
) -> bool {
    let mut owners = ancestors(view, namespace, controller);
    owners.any(|it| it.meta.is_deleting && it.key.kind != Kind::Job)
}

fn accelerators_of(view: View, pod: &PodResources) -> ResourceList {
    pod.with_defaults(&Limits::default(), None).accelerators(&view.configuration().resources)
}

fn asks_for_gpus(view: View, job: &JobRecord) -> bool {
    let mut pods = job.request.pod_sets.iter().map(|it| &it.needs.resources);
    pods.any(|it| it.gpus.is_some() || !accelerators_of(view, it).is_empty())
}

/// Whether each pod set of a child job could run in one of the Workload's. The rest is checked on its pods.
fn fits_in(view: View, child: &JobRecord, workload: &WorkloadRecord) -> bool {
    child.request.pod_sets.iter().all(|own| {
        let needed = accelerators_of(view, &own.needs.resources);
        workload.spec.pod_sets.iter().any(|set| {
            let paid = accelerators_of(view, &set.needs.resources);
            own.count <= set.count && needed.iter().all(|(name, it)| Some(it) <= paid.get(name))
        })
    })
}
