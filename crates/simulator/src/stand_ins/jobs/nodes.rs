//! What the controller of a job asks of the scheduler.

use std::sync::Arc;

use quotum_reconcile::Key;

use super::workload_of;
use crate::context::Context;
use crate::stand_ins::job_pods::{self, is_running, live_pods, node_of};
use crate::stand_ins::scheduler::{JobId, Request};
use crate::stand_ins::statuses::{self, Progress};

/// What a job needs of nodes. Absent if it holds no quota.
pub fn request(key: &Key, context: &Context) -> Option<Request> {
    let name = workload_of(key, context.control)?;
    let mut request = Request::whole(context.control.workloads().id_of(name)?, context.control)?;
    let pods = live_pods(key, name, context.store, context.control);
    if pods.iter().any(|(_, pod)| node_of(pod).is_some() || context.store.is_from_elsewhere(pod)) {
        request.unbound = Some(job_pods::unbound(&pods, &request.shape));
    }
    Some(request)
}

/// Hands the pods of a job that may run to the scheduler, and returns whether the job starts now.
pub fn submit(key: &Key, context: &mut Context) -> bool {
    if !context.scheduler.has_nodes() && !context.clock.is_at_start() {
        return true;
    }
    let (Some(request), Some(object)) =
        (request(key, context), context.store.get_without_status(key))
    else {
        return true;
    };
    let job = JobId::Object(key.clone());
    // A snapshot is shown as it was taken, until something is decided.
    if is_recorded_as_starting(key, context) {
        context.scheduler.defer(job, request, context.control.capacity());
        return false;
    }
    let was_running = context.clock.is_at_start() && !object["status"]["startTime"].is_null();
    if was_running && request.unbound.is_none() && request.admission.placements.is_empty() {
        context.scheduler.count_guess();
    }
    let is_on_nodes = request.unbound.as_ref().is_some_and(|it| it.is_empty());
    if !is_on_nodes && context.scheduler.bind(&job, &request, context.control.capacity_mut()) {
        return true;
    }
    // A dump does not say where its jobs ran, and spreading them afresh may not find the room that they had.
    if is_on_nodes || (was_running && request.unbound.is_none()) {
        context.scheduler.adopt(&job, &request);
        return true;
    }
    context.scheduler.defer(job, request, context.control.capacity());
    statuses::report(key, Progress::Pending, context);
    false
}

/// Hands the pods of an interrupted job to the scheduler, and returns whether the job starts now.
pub fn submit_again(key: &Key, context: &mut Context) -> bool {
    let Some(request) = request(key, context) else { return false };
    let starts = context.scheduler.submit(
        JobId::Object(key.clone()),
        request,
        context.control.capacity_mut(),
    );
    if !starts {
        statuses::report(key, Progress::Pending, context);
    }
    starts
}

pub fn release_nodes(key: &Key, context: &mut Context) {
    context.scheduler.release(&JobId::Object(key.clone()), context.control.capacity_mut());
}

/// Whether a real cluster has admitted a job, and not all of its pods run.
fn is_recorded_as_starting(key: &Key, context: &Context) -> bool {
    let Context { store, control, clock, .. } = context;
    let (true, Some(workload), Some(object)) =
        (clock.is_at_start(), workload_of(key, control), store.get_without_status(key))
    else {
        return false;
    };
    let mut pods = live_pods(key, workload, store, control);
    pods.retain(|(_, pod)| store.is_from_elsewhere(pod));
    match &pods[..] {
        [] => store.is_from_elsewhere(object) && statuses::has_no_ready_pod(key.kind, object),
        pods => pods.iter().any(|(_, pod)| !is_running(pod)),
    }
}

/// Starts the pods that a snapshot has of a job, where they did not run yet.
pub fn start_recorded_pods(key: &Key, context: &mut Context) {
    let Some(workload) = workload_of(key, context.control) else { return };
    let pods = live_pods(key, workload, context.store, context.control).into_iter();
    let waiting = pods.filter(|(_, pod)| context.store.is_from_elsewhere(pod) && !is_running(pod));
    for pod in waiting.map(|(key, _)| key).collect::<Vec<_>>() {
        job_pods::mark_running(&pod, context);
    }
}

/// The pods that start again with an interrupted job, each with whether it is on a `lost` node. Pods that were written
/// by hand are left as they are.
pub fn pods_to_restart(
    key: &Key,
    is_of_pods: bool,
    lost: &[Arc<str>],
    context: &Context,
) -> Vec<(Key, bool)> {
    let Some(workload) = workload_of(key, context.control) else { return Vec::new() };
    let pods = live_pods(key, workload, context.store, context.control).into_iter();
    let pods = pods.filter(|(_, pod)| is_of_pods || context.store.is_from_elsewhere(pod));
    pods.map(|(key, pod)| (key, lost.iter().any(|it| node_of(pod) == Some(it)))).collect()
}
