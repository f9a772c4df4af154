//! What is kept of a Job.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobSpec, JobStatus};
use k8s_openapi::api::core::v1::EnvVar;
use quotum_api::kueue::names::{annotations, labels};
use quotum_api::kueue::{PriorityClassKind, PriorityClassRef};
use quotum_engine::Labels;

use crate::meta::{Meta, annotation, created, label};
use crate::pods::{JOB_IDENTITY_LABELS, Needs, NeedsCache, Steering};

pub(super) struct Ending {
    pub succeeded: bool,
    pub message: String,
}

pub(crate) struct JobRecord {
    pub meta: Meta,
    pub created: Timestamp,
    pub priority_class: Option<PriorityClassRef>,
    pub(super) queue_name: String,
    pub(super) copied_labels: Labels,
    pub(super) copied_annotations: Labels,
    pub(super) max_execution_seconds: Option<i32>,
    pub(super) count: u32,
    pub(super) min_count: Option<u32>,
    pub(super) completions_follow_parallelism: bool,
    /// As JSON, which is a fraction of the size of the decoded template.
    pub(super) template: Box<str>,
    pub(super) needs: Arc<Needs>,
    pub(super) steering: Steering,
    pub(super) is_suspended: bool,
    /// Suspended, with its template yet to be restored.
    pub(super) is_stopping: bool,
    pub(super) has_start_time: bool,
    pub has_pods: bool,
    pub(super) ready_pods: u32,
    pub(super) reclaimable: u32,
    pub(super) ending: Option<Ending>,
    pub(super) flaw: Option<String>,
    pub(super) warned: Option<String>,
}

impl JobRecord {
    pub fn new(job: Job, flaw: Option<String>, copied: &[String], needs: &mut NeedsCache) -> Self {
        let (meta, mut spec) = (&job.metadata, job.spec.unwrap_or_default());
        let status = job.status.unwrap_or_default();
        if let Some(labels) = spec.template.metadata.as_mut().and_then(|it| it.labels.as_mut()) {
            labels.retain(|key, _| !JOB_IDENTITY_LABELS.contains(&key.as_str()));
        }
        if let Some(pod) = &mut spec.template.spec {
            let containers =
                pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten());
            containers.filter_map(|it| it.env.as_mut()).for_each(keep_last_values);
        }
        let of_pods =
            spec.template.spec.as_ref().and_then(|pod| pod.priority_class_name.as_deref());
        let class = |kind, name: Option<&str>| {
            Some(PriorityClassRef::new(kind, name.filter(|it| !it.is_empty())?))
        };
        let pick = |from: &Option<Labels>, wanted: &dyn Fn(&String) -> bool| {
            let entries = from.iter().flatten().filter(|(key, _)| wanted(key));
            entries.map(|(key, value)| (key.clone(), value.clone())).collect()
        };
        let count = spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(i32::MAX));
        let count = count.try_into().unwrap_or(0);
        Self {
            meta: Meta::of(meta),
            created: created(meta),
            priority_class: class(
                PriorityClassKind::WorkloadPriorityClass,
                label(meta, labels::PRIORITY_CLASS),
            )
            .or_else(|| class(PriorityClassKind::PriorityClass, of_pods)),
            queue_name: label(meta, labels::QUEUE_NAME).unwrap_or("").into(),
            copied_labels: pick(&meta.labels, &|key| copied.contains(key)),
            copied_annotations: pick(&meta.annotations, &|key| {
                [annotations::ADMISSION_GATED_BY, annotations::ELASTIC_JOB].contains(&key.as_str())
            }),
            max_execution_seconds: label(meta, labels::MAX_EXEC_TIME_SECONDS)
                .and_then(|it| it.parse().ok()),
            count,
            min_count: annotation(meta, annotations::JOB_MIN_PARALLELISM)
                .and_then(|it| it.parse().ok()),
            completions_follow_parallelism: annotation(
                meta,
                annotations::JOB_COMPLETIONS_EQUAL_PARALLELISM,
            ) == Some("true"),
            template: serde_json::to_string(&spec.template).unwrap_or_default().into(),
            needs: needs.of(&spec.template),
            steering: Steering::of(&spec.template),
            is_suspended: spec.suspend == Some(true),
            is_stopping: annotation(meta, annotations::STOPPING) == Some("true"),
            has_start_time: status.start_time.is_some(),
            has_pods: status.active.unwrap_or(0) > 0,
            ready_pods: ready_pods(&status),
            reclaimable: reclaimable(&spec, &status).min(count),
            ending: ending(&status),
            flaw,
            warned: None,
        }
    }

    pub(super) fn gated_by(&self) -> Option<&str> {
        let gates = self.copied_annotations.get(annotations::ADMISSION_GATED_BY);
        gates.map(String::as_str).filter(|gates| !gates.is_empty())
    }
}

/// A pod may repeat a variable and a Workload may not. As in Kueue, each stays in its first place.
fn keep_last_values(env: &mut Vec<EnvVar>) {
    let mut places = HashMap::default();
    for variable in std::mem::take(env) {
        match *places.entry(variable.name.clone()).or_insert(env.len()) {
            place if place < env.len() => env[place] = variable,
            _ => env.push(variable),
        }
    }
}

/// One that has succeeded counts as ready.
fn ready_pods(status: &JobStatus) -> u32 {
    let uncounted = status.uncounted_terminated_pods.iter().flat_map(|it| &it.succeeded).flatten();
    let counted: i64 = [status.ready, status.succeeded].into_iter().flatten().map(i64::from).sum();
    (counted + uncounted.count() as i64).try_into().unwrap_or(0)
}

/// Pods that will not be needed again, because too few completions remain.
fn reclaimable(spec: &JobSpec, status: &JobStatus) -> u32 {
    let parallelism = i64::from(spec.parallelism.unwrap_or(1));
    let given_up = status.failed_indexes.as_deref().map_or(0, count_indexes);
    let done = i64::from(status.succeeded.unwrap_or(0)) + given_up;
    let remaining = (spec.completions.map_or(parallelism, i64::from) - done).max(0);
    let spare = if parallelism > 1 && done > 0 { parallelism - remaining } else { 0 };
    spare.try_into().unwrap_or(0)
}

/// Counts a list such as `1,3-5`.
fn count_indexes(list: &str) -> i64 {
    let lengths = list.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(i64::from(last.parse::<u32>().ok()?) - i64::from(first.parse::<u32>().ok()?) + 1)
    });
    lengths.sum()
}

fn ending(status: &JobStatus) -> Option<Ending> {
    let mut conditions = status.conditions.iter().flatten().filter(|it| it.status == "True");
    let last = conditions.find(|it| it.type_ == "Complete" || it.type_ == "Failed")?;
    Some(Ending {
        succeeded: last.type_ == "Complete",
        message: last.message.clone().unwrap_or_default(),
    })
}
