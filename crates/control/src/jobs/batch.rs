//! Reading a batch/v1 Job.

use k8s_openapi::api::batch::v1::{Job, JobSpec, JobStatus};
use quotum_api::kueue::names::{DEFAULT_POD_SET, annotations};
use quotum_api::meta::annotation;

use super::{Ending, JobReader, JobRecord};
use quotum_reconcile::Key;
use quotum_reconcile::Meta;

const RANK_LABEL: &str = "batch.kubernetes.io/job-completion-index";

pub(super) fn read(
    reader: &mut JobReader,
    key: &Key,
    job: &Job,
    problem: Option<String>,
) -> JobRecord {
    let (meta, mut spec) = (&job.metadata, job.spec.clone().unwrap_or_default());
    let status = job.status.clone().unwrap_or_default();
    let count = spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(i32::MAX));
    let count = count.try_into().unwrap_or(0);
    let mut set = reader.requested_set(DEFAULT_POD_SET, count, std::mem::take(&mut spec.template));
    set.min_count =
        annotation(meta, annotations::JOB_MIN_PARALLELISM).and_then(|it| it.parse().ok());
    set.reclaimable = reclaimable(count, &spec, &status);
    set.rank_label = Some(RANK_LABEL);
    let is_marked = |key| annotation(meta, key) == Some("true");
    let is_suspended = spec.suspend == Some(true);
    JobRecord {
        is_suspended,
        // Anybody can write the annotation, and it excuses a difference from the Workload.
        is_stopping: is_suspended && is_marked(annotations::STOPPING),
        has_start_time: status.start_time.is_some(),
        pods: (status.active.into_iter().chain(status.terminating))
            .fold(0, |sum, it| sum.saturating_add(it.try_into().unwrap_or(0))),
        is_ready: ready_pods(&status) >= count,
        ending: ending(&status),
        completions_follow_parallelism: is_marked(annotations::JOB_COMPLETIONS_EQUAL_PARALLELISM),
        ..JobRecord::new(
            key.clone(),
            Meta::of(meta),
            reader
                .job_request(meta, vec![set], None, problem)
                .managed_by(spec.managed_by.as_deref())
                .with_deadline(spec.active_deadline_seconds),
        )
    }
}

/// How many pods are ready. An index that has succeeded or failed for good gets no further pod,
/// and so counts as ready.
fn ready_pods(status: &JobStatus) -> u32 {
    let uncounted = status.uncounted_terminated_pods.iter().flat_map(|it| &it.succeeded).flatten();
    let ready = i64::from(status.ready.unwrap_or(0)) + uncounted.count() as i64;
    (ready + done(status)).try_into().unwrap_or(0)
}

/// How many of `count` pods will not be needed again, because too few completions remain.
fn reclaimable(count: u32, spec: &JobSpec, status: &JobStatus) -> u32 {
    let completions = spec.completions.or(spec.parallelism).map_or(1, i64::from);
    let remaining = (completions - done(status)).max(0);
    let spare = if count > 1 && done(status) > 0 { i64::from(count) - remaining } else { 0 };
    spare.try_into().unwrap_or(0)
}

/// The completions that need no further pod.
fn done(status: &JobStatus) -> i64 {
    let given_up = status.failed_indexes.as_deref().map_or(0, count_indexes);
    i64::from(status.succeeded.unwrap_or(0)) + given_up
}

/// The number of indexes in a list such as `1,3-5`.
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
