//! The summary of a run.

mod tally;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_control::{Explanation, WaitCategory};
use quotum_engine::QueueId;
use quotum_ledger::{GpuTime, Gpus, Millis};
use quotum_simulator::{Fate, JobName, JobOutcome, QueueMeasurements, SimulatedCluster};
use quotum_views::{Figures, NeverStarted, QueueSummary, SizeSummary, Summary};

use tally::{DelayTally, Sample, Tally};

const EXAMPLES: usize = 3;

/// The jobs that never started, by their reason, queue and message. Each group has a count and some examples.
type NeverStartedGroups = BTreeMap<(WaitCategory, Option<QueueId>, String), (u64, Vec<JobName>)>;

/// The figures of a run so far, for each queue and in all.
pub fn summary(cluster: &mut SimulatedCluster) -> Summary {
    summary_until(cluster, cluster.clock().now)
}

/// The same, with the jobs that still wait taken to wait until `end`. That lets two runs of different lengths be compared.
pub(crate) fn summary_until(cluster: &mut SimulatedCluster, end: Millis) -> Summary {
    let trace = Arc::clone(cluster.trace());
    let (mut total, mut by_queue) = (Tally::default(), HashMap::<QueueId, Tally>::default());
    let (mut by_size, mut groups) = (BTreeMap::<_, DelayTally>::new(), NeverStartedGroups::new());
    cluster.for_each_outcome(|job| {
        let recorded = match job.name {
            JobName::Row(index) => trace.recorded_wait_ms(&trace.rows[index]).map(Millis),
            JobName::Object(_) => None,
        };
        total.add(&job, recorded, end);
        if let Some(queue) = job.queue {
            by_queue.entry(queue).or_default().add(&job, recorded, end);
        }
        by_size.entry(size_of(job.gpus)).or_default().add(&job, end);
        add_if_never_started(job, &mut groups);
    });
    let (capacity, measurements, clock) =
        (cluster.control().capacity(), cluster.measurements(), cluster.clock());
    let mut ids: Vec<_> = measurements.queue_ids().chain(by_queue.keys().copied()).collect();
    ids.sort_by_key(|id| capacity.name_of(*id));
    ids.dedup();
    let figures = |tally: Tally, ids: &[QueueId], of| {
        let queues: Vec<_> = ids.iter().filter_map(|id| measurements.queue(*id)).collect();
        let quota = measurements.quota_use(of, clock.now);
        Figures {
            utilisation: quota.held.share_of(quota.nominal),
            ..with_gpu_time(tally.view(), &queues, clock.now)
        }
    };
    let queues = ids.iter().map(|&id| QueueSummary {
        name: capacity.name_of(id).into(),
        figures: figures(by_queue.remove(&id).unwrap_or_default(), &[id], Some(id)),
    });
    let sizes = by_size.into_iter().map(|(max_gpus, it)| SizeSummary {
        name: size_name(max_gpus),
        max_gpus,
        delays: it.view(),
    });
    let never_started =
        groups.into_iter().map(|((reason, queue, message), (jobs, examples))| NeverStarted {
            queue: queue.map(|id| capacity.name_of(id).into()),
            reason: reason.name().into(),
            message,
            jobs,
            examples: examples.iter().map(|it| cluster.name(it)).collect(),
        });
    Summary {
        start: clock.at(Millis::ZERO).text(),
        end: clock.text(),
        duration_seconds: clock.now.seconds(),
        total: figures(total, &ids, None),
        nodes_modelled: measurements.stranded().is_some(),
        stranded_gpu_hours: measurements.stranded().map(|it| it.until(clock.now).hours()),

        utilisation_end: clock.at(measurements.end_of_quota_use(clock.now)).text(),
        queues: queues.collect(),
        sizes: sizes.collect(),
        never_started: never_started.collect(),
    }
}

#[inline]
fn add_if_never_started(job: JobOutcome, groups: &mut NeverStartedGroups) {
    let (None, Some(Explanation { reason, mut message })) = (job.history.first_start, job.why)
    else {
        return;
    };
    if matches!(job.fate, Fate::Deleted) {
        message.insert_str(0, "deleted while waiting: ");
    }
    let (jobs, examples) = groups.entry((reason.category(), job.queue, message)).or_default();
    *jobs += 1;
    if examples.len() < EXAMPLES {
        examples.push(job.name);
    }
}

fn with_gpu_time(jobs: Figures, queues: &[&QueueMeasurements], now: Millis) -> Figures {
    let hours = |of: &dyn Fn(&QueueMeasurements) -> GpuTime| {
        queues.iter().map(|it| of(it)).sum::<GpuTime>().hours()
    };
    let mut lost_runs = Sample(queues.iter().flat_map(|it| &it.lost_runs).copied().collect());
    let [min, median, max] =
        [0, 50, 100].map(|it| (!lost_runs.0.is_empty()).then(|| lost_runs.percentile(it)));
    Figures {
        gpu_hours: hours(&|it| it.finished_time),
        owned_gpu_hours: hours(&|it| it.owned.until(now)),
        borrowed_gpu_hours: hours(&|it| it.borrowed.until(now)),
        lost_gpu_hours: hours(&|it| it.lost_time),
        min_victim_run_seconds: min,
        median_victim_run_seconds: median,
        max_victim_run_seconds: max,
        ..jobs
    }
}

/// The size under which a job is counted: the power of two that covers its GPUs, or 0 for less than one.
#[inline]
fn size_of(gpus: Gpus) -> u64 {
    match gpus.ceil() {
        _ if gpus < Gpus::from_ratio(1, 1) => 0,
        whole => whole.checked_next_power_of_two().unwrap_or(u64::MAX),
    }
}

fn size_name(max_gpus: u64) -> String {
    match max_gpus {
        0 => "under 1".into(),
        1 | 2 => max_gpus.to_string(),
        _ => format!("{}-{max_gpus}", max_gpus / 2 + 1),
    }
}
