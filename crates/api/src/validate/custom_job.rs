//! Jobs of described kinds, and pods that are queued.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::metadata::{self, whole_number};
use super::{job, pod, topology_annotations};
use crate::config::{Configuration, Gate};
use crate::jobs::{CustomJob, JobPodSet, Serving};
use crate::kueue::names::{ADMISSION_GATE, annotations, labels};
use crate::meta::{annotation, label};
use crate::place::{Place, survey};
use crate::shape::Shape;
use crate::{FieldPath, Problem, Step};

pub(super) fn check(at: Place, job: &CustomJob) {
    // The rest is its own controller's business.
    if label(&job.metadata, labels::QUEUE_NAME).is_none() {
        return;
    }
    if job.kind.ignore_when.passes(&job.value) {
        return check_ignored(at, job);
    }
    job::check_labels(at.field("metadata.labels"), &job.metadata);
    metadata::check_gates(at.field("metadata"), &job.metadata);
    if job.kind.serving == Some(Serving::EachPod) {
        let message =
            "has no effect here, since each pod is queued alone; put it on the pod template";
        let (limit, gates) = (labels::MAX_EXEC_TIME_SECONDS, annotations::ADMISSION_GATED_BY);
        at.field("metadata.labels")
            .key(limit)
            .require(label(&job.metadata, limit).is_none(), message);
        at.field("metadata.annotations")
            .key(gates)
            .require(annotation(&job.metadata, gates).is_none_or(str::is_empty), message);
    }
    for refusal in job.kind.refuse.iter().filter(|it| it.when.passes(&job.value)) {
        at.field(&refusal.field).fail(&refusal.message);
    }
    let sets = job.pod_sets().map_err(|problem| at.report(problem)).unwrap_or_default();
    for set in &sets {
        for problem in survey(|at| check_pod_set(at, set, &sets)) {
            at.report(Problem { path: join(set.path(), &problem.path), ..problem });
        }
    }
}

/// Checks a job that needs no quota. A RayJob that names a cluster and describes one too might get either.
fn check_ignored(at: Place, job: &CustomJob) {
    if job.kind.framework == "ray.io/rayjob" && !job.value["spec"]["rayClusterSpec"].is_null() {
        at.field("spec.clusterSelector")
            .fail("a kueue managed job should not use an existing cluster");
    }
}

fn check_pod_set(at: Place, set: &JobPodSet, all: &[JobPodSet]) {
    pod::check_template(at, &set.template);
    if !Shape::DnsLabel.fits(&set.name) {
        at.fail(format!("its pod set's name `{}` must be a DNS label", set.name));
    }
    let Some(meta) = &set.template.metadata else { return };
    let at = at.field("metadata.annotations");
    topology_annotations::check(at, meta, set.count.try_into().ok());
    let asks =
        |set: &JobPodSet, key| annotation(set.template.metadata.as_ref()?, key).map(str::to_owned);
    let Some(group) = asks(set, annotations::PODSET_GROUP_NAME) else { return };
    let members =
        all.iter().filter(|it| asks(it, annotations::PODSET_GROUP_NAME).as_ref() == Some(&group));
    let agree = |a, b| {
        [annotations::PODSET_REQUIRED_TOPOLOGY, annotations::PODSET_PREFERRED_TOPOLOGY]
            .iter()
            .all(|key| asks(a, key) == asks(b, key))
    };
    at.key(annotations::PODSET_GROUP_NAME).require(
        matches!(members.collect::<Vec<_>>()[..], [a, b] if agree(a, b) && (a.count == 1 || b.count == 1)),
        "a group is two pod sets with the same topology request, one of them a single pod",
    );
}

fn join(path: FieldPath, rest: &FieldPath) -> FieldPath {
    rest.steps().iter().fold(path, |path, step| match step {
        Step::Key(key) => path.key(key),
        Step::Index(index) => path.index(*index),
    })
}

pub(super) fn check_update(
    at: Place,
    old: &CustomJob,
    new: &CustomJob,
    configuration: &Configuration,
) {
    let Some(serving) = new.kind.serving else {
        let is_leaving_its_queue = label(&new.metadata, labels::QUEUE_NAME).is_none();
        if is_leaving_its_queue
            && ["ray.io/", "sparkoperator.k8s.io/"]
                .iter()
                .any(|it| new.kind.framework.starts_with(it))
            && !configuration.is_on(Gate::ValidateRayAndSparkJobUpdates)
        {
            return;
        }
        return job::check_labels_update(
            at,
            [&old.metadata, &new.metadata],
            [old, new].map(CustomJob::is_suspended),
        );
    };
    let [was, is] = [old, new].map(|it| label(&it.metadata, labels::QUEUE_NAME));
    let at_labels = at.field("metadata.labels");
    let at_queue = at_labels.key(labels::QUEUE_NAME);
    at_queue.require(was.is_none() || is.is_some(), "cannot be removed");
    at_queue.require(was == is || !old.is_ready(), "can be changed only while no replica is ready");
    let limits = [old, new].map(|it| label(&it.metadata, labels::MAX_EXEC_TIME_SECONDS));
    at_labels.key(labels::MAX_EXEC_TIME_SECONDS).require(
        limits[0] == limits[1] || !old.is_ready() || was.is_none() || serving == Serving::EachPod,
        "can be changed only while no replica is ready",
    );
    let (Some(_), Ok(before), Ok(after)) = (was, old.pod_sets(), new.pod_sets()) else { return };
    for (before, after) in before.iter().zip(&after).filter(|_| serving != Serving::EachPod) {
        // A StatefulSet's added replicas wait for quota one by one.
        if serving == Serving::EachReplica
            && before.count != after.count
            && configuration.is_on(Gate::LWSImmutableGroupSize)
        {
            at.field("spec.leaderWorkerTemplate.size").fail("cannot be changed");
        }
        let requests = |set: &JobPodSet| {
            let pod = set.template.spec.clone().unwrap_or_default();
            let containers =
                pod.containers.into_iter().chain(pod.init_containers.into_iter().flatten());
            (
                containers.map(|it| it.resources).collect::<Vec<_>>(),
                pod.node_selector,
                pod.affinity,
                pod.tolerations,
            )
        };
        if requests(before) != requests(after) {
            at.report(Problem::new(after.path(), "what its pods need cannot be changed"));
        }
    }
}

pub(super) fn check_pod(at: Place, pod: &Pod) {
    let meta = &pod.metadata;
    pod.spec.iter().for_each(|spec| pod::check_spec(at.field("spec"), spec));
    pod::check_gpu_ask(at, meta, pod.spec.as_ref());
    if label(meta, labels::QUEUE_NAME).is_none() {
        return;
    }
    job::check_labels(at.field("metadata.labels"), meta);
    let key = labels::POD_GROUP_NAME;
    let group = annotation_or_label(meta, key);
    if let Some((field, name)) = group {
        // The group's Workload takes this name.
        at.field(field).key(key).require_shape(name, Shape::DnsSubdomain);
        let key = labels::PREBUILT_WORKLOAD_NAME;
        if let Some((field, prebuilt)) = annotation_or_label(meta, key) {
            at.field(field)
                .key(key)
                .require(prebuilt == name, "prebuilt workload and pod group should be equal");
        }
    }
    let at = at.field("metadata.annotations");
    topology_annotations::check(at, meta, None);
    let at = at.key(annotations::POD_GROUP_TOTAL_COUNT);
    match (group, annotation(meta, annotations::POD_GROUP_TOTAL_COUNT)) {
        (Some(_), Some(count)) => _ = whole_number(at, count, 1),
        (None, None) => {}
        _ => at.fail(format!("comes together with the label {}", labels::POD_GROUP_NAME)),
    }
}

/// The value of a key that may be an annotation or a label, with the field that has it.
fn annotation_or_label<'a>(meta: &'a ObjectMeta, key: &str) -> Option<(&'static str, &'a str)> {
    (annotation(meta, key).map(|it| ("metadata.annotations", it)))
        .or(label(meta, key).map(|it| ("metadata.labels", it)))
}

pub(super) fn check_pod_update(at: Place, old: &Pod, new: &Pod) {
    let is_gated = |pod: &Pod| {
        let mut gates = pod.spec.iter().flat_map(|it| &it.scheduling_gates).flatten();
        gates.any(|gate| gate.name == ADMISSION_GATE)
    };
    if label(&old.metadata, labels::MANAGED).is_some() {
        job::check_labels_update(at, [&old.metadata, &new.metadata], [old, new].map(is_gated));
        for key in [labels::MANAGED, labels::POD_GROUP_NAME] {
            let is_kept = label(&old.metadata, key) == label(&new.metadata, key);
            at.field("metadata.labels").key(key).require(is_kept, "cannot be changed");
        }
    }
}
