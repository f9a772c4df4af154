//! The summary of a run.

use std::collections::BTreeMap;

use quotum_control::{Explanation, WaitCategory};
use quotum_engine::QueueId;
use quotum_simulator::{JobTotals, SimulatedCluster, UnfinishedJob};
use quotum_usage::{GpuTime, Millis};
use quotum_views::{Figures, NeverStarted, QueueSummary, Summary};

const EXAMPLES: usize = 3;

/// The unfinished jobs of a run, counted by queue and by why they never started.
#[derive(Default)]
struct UnfinishedJobs {
    counts: BTreeMap<Option<QueueId>, u64>,
    never_started: BTreeMap<(WaitCategory, Option<QueueId>, String), Group>,
}

#[derive(Default)]
struct Group {
    jobs: u64,
    examples: Vec<String>,
}

impl UnfinishedJobs {
    fn add(&mut self, job: UnfinishedJob) {
        *self.counts.entry(job.queue).or_default() += 1;
        if let Some(Explanation { reason, message }) = job.never_started {
            let Group { jobs, examples } =
                self.never_started.entry((reason.category(), job.queue, message)).or_default();
            *jobs += 1;
            if examples.len() < EXAMPLES {
                examples.push(job.name);
            }
        }
    }
}

/// The measurements of one queue, or of several together, at the end of a run.
#[derive(Default)]
struct Totals {
    jobs: JobTotals,
    owned: GpuTime,
    borrowed: GpuTime,
    nominal: GpuTime,
}

/// The figures of a run so far, for each queue and in all.
pub fn summary(cluster: &mut SimulatedCluster) -> Summary {
    let mut unfinished = UnfinishedJobs::default();
    cluster.for_each_unfinished(|job| unfinished.add(job));
    let (capacity, measurements) = (cluster.control().capacity(), cluster.measurements());
    let clock = cluster.clock();
    let of_unfinished = unfinished.counts.keys().flatten().copied();
    let mut ids: Vec<_> = measurements.queue_ids().chain(of_unfinished).collect();
    ids.sort_by_key(|id| capacity.name_of(*id));
    ids.dedup();

    let mut total = Totals {
        jobs: measurements.unqueued().clone(),
        nominal: measurements.nominal().until(clock.now),
        ..Totals::default()
    };
    let mut queues = Vec::new();
    for id in ids {
        let own = measurements.queue(id).map_or_else(Totals::default, |it| Totals {
            jobs: it.jobs.clone(),
            owned: it.owned.until(clock.now),
            borrowed: it.borrowed.until(clock.now),
            nominal: it.nominal.until(clock.now),
        });
        total.add_use_of(&own);
        let figures = own.figures(unfinished.counts.get(&Some(id)).copied().unwrap_or(0));
        queues.push(QueueSummary { name: capacity.name_of(id).into(), figures });
    }
    let never_started =
        unfinished.never_started.into_iter().map(|(key, Group { jobs, examples })| {
            let (reason, queue, message) = key;
            let queue = queue.map(|id| capacity.name_of(id).into());
            NeverStarted { queue, reason: reason.name().into(), message, jobs, examples }
        });
    Summary {
        start: clock.at(Millis::ZERO).text(),
        end: clock.text(),
        duration_seconds: clock.now.seconds(),
        total: total.figures(unfinished.counts.values().sum()),
        nodes_modelled: measurements.stranded().is_some(),
        stranded_gpu_hours: measurements.stranded().map(|it| it.until(clock.now).hours()),
        queues,
        never_started: never_started.collect(),
    }
}

impl Totals {
    /// Adds another's totals, except for the nominal quota, of which cohorts have some too.
    fn add_use_of(&mut self, part: &Self) {
        self.jobs.finished += part.jobs.finished;
        self.jobs.evictions += part.jobs.evictions;
        self.jobs.waits.extend(&part.jobs.waits);
        self.jobs.finished_time += part.jobs.finished_time;
        self.jobs.lost_time += part.jobs.lost_time;
        self.owned += part.owned;
        self.borrowed += part.borrowed;
    }

    fn figures(self, unfinished: u64) -> Figures {
        let Self { mut jobs, owned, borrowed, nominal } = self;
        let waits = &mut jobs.waits;
        let millis: i128 = waits.iter().map(|wait| i128::from(wait.0)).sum();
        Figures {
            finished: jobs.finished,
            unfinished,
            started: waits.len() as u64,
            evictions: jobs.evictions,
            gpu_hours: jobs.finished_time.hours(),
            mean_wait_seconds: millis as f64 / waits.len().max(1) as f64 / 1000.0,
            median_wait_seconds: percentile(waits, 50).seconds(),
            p95_wait_seconds: percentile(waits, 95).seconds(),
            owned_gpu_hours: owned.hours(),
            borrowed_gpu_hours: borrowed.hours(),
            lost_gpu_hours: jobs.lost_time.hours(),
            utilisation: (owned + borrowed).share_of(nominal),
        }
    }
}

/// The shortest wait that this share of jobs did not exceed.
fn percentile(waits: &mut [Millis], percent: usize) -> Millis {
    match (waits.len() * percent).div_ceil(100) {
        0 => Millis::ZERO,
        rank => *waits.select_nth_unstable(rank - 1).1,
    }
}
