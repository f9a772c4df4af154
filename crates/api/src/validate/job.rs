//! The labels and annotations by which a Job talks to Kueue.

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::metadata::{self, boolean, whole_number};
use super::{NEGATIVE, pod, topology_annotations};
use crate::kueue::names::{annotations, labels};
use crate::meta::{annotation, label};
use crate::place::Place;
use crate::shape::Shape;

pub(super) fn check(at: Place, job: &Job) {
    check_labels(at.field("metadata.labels"), &job.metadata);
    metadata::check_gates(at.field("metadata"), &job.metadata);
    let Some(spec) = &job.spec else { return };
    at.field("spec.parallelism").require(spec.parallelism.is_none_or(|count| count >= 0), NEGATIVE);
    at.field("spec.completions").require(spec.completions.is_none_or(|count| count >= 0), NEGATIVE);
    pod::check_template(at.field("spec.template"), &spec.template);
    check_partial_admission(at.field("metadata.annotations"), &job.metadata, spec);
    if let Some(template) = &spec.template.metadata {
        topology_annotations::check(
            at.field("spec.template.metadata.annotations"),
            template,
            requested_pods(&job.metadata, spec),
        );
    }
}

/// How many pods the Job asks for. Unknown once it has been started, perhaps with fewer.
fn requested_pods(job: &ObjectMeta, spec: &JobSpec) -> Option<i32> {
    let template = spec.template.metadata.as_ref();
    let is_started = template
        .is_some_and(|template| annotation(template, annotations::WORKLOAD).is_some())
        || (job.generation > Some(1) && spec.suspend == Some(false));
    (!is_started).then(|| parallelism(spec).min(spec.completions.unwrap_or(i32::MAX)))
}

fn parallelism(spec: &JobSpec) -> i32 {
    spec.parallelism.unwrap_or(1)
}

pub(super) fn check_labels(at: Place, job: &ObjectMeta) {
    for key in [labels::QUEUE_NAME, labels::PREBUILT_WORKLOAD_NAME] {
        // What is not even a label value has been reported already.
        if let Some(name) =
            label(job, key).filter(|name| !name.is_empty() && Shape::LabelValue.fits(name))
        {
            at.key(key).require_shape(name, Shape::DnsSubdomain);
        }
    }
    if let Some(seconds) = label(job, labels::MAX_EXEC_TIME_SECONDS) {
        whole_number(at.key(labels::MAX_EXEC_TIME_SECONDS), seconds, 1);
    }
}

fn check_partial_admission(at: Place, job: &ObjectMeta, spec: &JobSpec) {
    if let Some(text) = annotation(job, annotations::JOB_MIN_PARALLELISM) {
        let at = at.key(annotations::JOB_MIN_PARALLELISM);
        at.require(!metadata::is_elastic(job), "cannot be set on an elastic job");
        if let (Some(minimum), Some(pods)) = (whole_number(at, text, 1), requested_pods(job, spec))
            && minimum >= pods
        {
            at.fail(format!("must be less than the number of pods, which is {pods}"));
        }
    }
    if let Some(text) = annotation(job, annotations::JOB_COMPLETIONS_EQUAL_PARALLELISM) {
        let at = at.key(annotations::JOB_COMPLETIONS_EQUAL_PARALLELISM);
        if boolean(at, text) == Some(true) {
            at.require(
                spec.completion_mode.as_deref() == Some("Indexed"),
                "needs the completionMode Indexed",
            );
            at.require(
                spec.completions == Some(parallelism(spec)),
                "needs completions to equal parallelism",
            );
        }
    }
}

/// Checks an edit of a job's labels and annotations. Each pair is the old and the new.
pub(super) fn check_labels_update(
    at: Place,
    [old, new]: [&ObjectMeta; 2],
    [was_suspended, is_suspended]: [bool; 2],
) {
    const RUNNING: &str = "can be changed only while the job is suspended";
    let label_values = |key| (label(old, key), label(new, key));
    let keeps_label = |key| label(old, key) == label(new, key);
    let keeps_annotation = |key| annotation(old, key) == annotation(new, key);
    let (at_labels, at_annotations) =
        (at.field("metadata.labels"), at.field("metadata.annotations"));

    if !is_suspended {
        for key in [labels::QUEUE_NAME, labels::PREBUILT_WORKLOAD_NAME] {
            at_labels.key(key).require(keeps_label(key), RUNNING);
        }
        let key = annotations::PREBUILT_WORKLOAD_NAME;
        at_annotations.key(key).require(keeps_annotation(key), RUNNING);
    }
    let key = labels::MAX_EXEC_TIME_SECONDS;
    at_labels.key(key).require(keeps_label(key) || was_suspended && is_suspended, RUNNING);

    let at_class = at_labels.key(labels::PRIORITY_CLASS);
    match label_values(labels::PRIORITY_CLASS) {
        (None, Some(_)) => {
            at_class.require(is_suspended, "can be added only while the job is suspended");
        }
        (Some(_), None) => at_class.fail("cannot be removed"),
        _ => {}
    }

    at_annotations
        .key(annotations::ELASTIC_JOB)
        .require(keeps_annotation(annotations::ELASTIC_JOB), "cannot be changed");
    metadata::check_gates_update(at.field("metadata"), old, new);
}

pub(super) fn check_update(at: Place, old: &Job, new: &Job) {
    let is_suspended = |job: &Job| job.spec.as_ref().is_some_and(|spec| spec.suspend == Some(true));
    check_labels_update(at, [&old.metadata, &new.metadata], [old, new].map(is_suspended));
    if annotation(&old.metadata, annotations::JOB_MIN_PARALLELISM).is_some()
        && !is_suspended(old)
        && !is_suspended(new)
    {
        at.field("spec.parallelism").require(
            old.spec.as_ref().map(parallelism) == new.spec.as_ref().map(parallelism),
            "cannot be changed while a job that allows partial admission runs",
        );
    }
}
