//! From readings to the summary.

use std::collections::{BTreeMap, BTreeSet};

use quotum_control::{Control, Explanation, WaitCategory};
use quotum_engine::QueueId;
use quotum_views::{Figures, NeverStarted, QueueSummary, Summary};

use crate::clock::{Clock, Millis};
use crate::meter::{Meter, Readings};

const EXAMPLES: usize = 3;

#[derive(Clone)]
pub struct Unfinished {
    pub name: String,
    pub queue: Option<QueueId>,
    pub never_started: Option<Explanation>,
}

#[derive(Default)]
pub struct Leftovers {
    counts: BTreeMap<Option<QueueId>, u64>,
    never_started: BTreeMap<(WaitCategory, Option<QueueId>, String), Group>,
}

#[derive(Default)]
struct Group {
    jobs: u64,
    examples: Vec<String>,
}

impl Leftovers {
    pub fn add(&mut self, job: Unfinished) {
        *self.counts.entry(job.queue).or_default() += 1;
        if let Some(Explanation { reason, message }) = job.never_started {
            let Group { jobs, examples } =
                self.never_started.entry((reason.category(), job.queue, message)).or_default();
            *jobs += 1;
            examples.extend((examples.len() < EXAMPLES).then_some(job.name));
        }
    }
}

pub fn summarise(
    control: &Control,
    queues: &BTreeSet<QueueId>,
    meter: &mut Meter,
    leftovers: Leftovers,
    clock: Clock,
) -> Summary {
    let engine = control.capacity();
    let mut ids: Vec<_> = queues.iter().chain(leftovers.counts.keys().flatten()).copied().collect();
    ids.sort_by_key(|id| engine.name_of(*id));
    ids.dedup();

    meter.sample_capacity(control, clock.now);
    let mut total = Readings { nominal: meter.capacity, ..meter.unqueued.clone() };
    let queues = ids.into_iter().map(|id| {
        meter.sample(engine, id, clock.now);
        let readings = meter.of(id);
        add(&mut total, readings);
        let unfinished = leftovers.counts.get(&Some(id)).copied().unwrap_or(0);
        QueueSummary { name: engine.name_of(id).into(), figures: figures(readings, unfinished) }
    });
    let queues = queues.collect();
    let never_started =
        leftovers.never_started.into_iter().map(|(key, Group { jobs, examples })| {
            let (reason, queue, message) = key;
            let queue = queue.map(|id| engine.name_of(id).into());
            NeverStarted { queue, reason: reason.name().into(), message, jobs, examples }
        });
    Summary {
        start: Clock { now: 0, ..clock }.text(),
        end: clock.text(),
        duration_seconds: seconds(clock.now as f64),
        total: figures(&mut total, leftovers.counts.values().sum()),
        nodes_modelled: meter.stranded.is_some(),
        stranded_gpu_hours: meter.stranded.map(|it| hours(it.until(clock.now))),
        queues,
        never_started: never_started.collect(),
    }
}

fn add(total: &mut Readings, part: &Readings) {
    total.finished += part.finished;
    total.evictions += part.evictions;
    total.waits.extend(&part.waits);
    total.finished_gpu_millis += part.finished_gpu_millis;
    total.lost_gpu_millis += part.lost_gpu_millis;
    total.owned.gpu_millis += part.owned.gpu_millis;
    total.borrowed.gpu_millis += part.borrowed.gpu_millis;
}

fn figures(readings: &mut Readings, unfinished: u64) -> Figures {
    let waits = &mut readings.waits;
    let sum: i128 = waits.iter().map(|wait| i128::from(*wait)).sum();
    let held = readings.owned.gpu_millis + readings.borrowed.gpu_millis;
    let nominal = readings.nominal.gpu_millis;
    Figures {
        finished: readings.finished,
        unfinished,
        started: waits.len() as u64,
        evictions: readings.evictions,
        gpu_hours: hours(readings.finished_gpu_millis),
        mean_wait_seconds: seconds(sum as f64 / waits.len().max(1) as f64),
        median_wait_seconds: percentile(waits, 50),
        p95_wait_seconds: percentile(waits, 95),
        owned_gpu_hours: hours(readings.owned.gpu_millis),
        borrowed_gpu_hours: hours(readings.borrowed.gpu_millis),
        lost_gpu_hours: hours(readings.lost_gpu_millis),
        utilisation: (nominal > 0.0).then(|| held / nominal),
    }
}

/// By nearest rank: the shortest wait that this share of jobs did not exceed.
fn percentile(waits: &mut [Millis], percent: usize) -> f64 {
    match (waits.len() * percent).div_ceil(100) {
        0 => 0.0,
        rank => seconds(*waits.select_nth_unstable(rank - 1).1 as f64),
    }
}

fn seconds(millis: f64) -> f64 {
    millis / 1000.0
}

fn hours(millis: f64) -> f64 {
    millis / 3_600_000.0
}
