//! Measurements, by queue.

use quotum_engine::{Admission, Amount, Engine, Pair, QueueId};

use crate::clock::Millis;

pub fn is_gpu(resource: &str) -> bool {
    resource.ends_with("/gpu")
}

fn is_gpu_pair(engine: &Engine, pair: Pair) -> bool {
    is_gpu(engine.resource_name(pair.resource))
}

/// One stretch of running, from a start until the job finishes or is stopped.
#[derive(Clone, Copy)]
pub struct Run {
    pub queue: QueueId,
    pub since: Millis,
    gpus: f64,
}

impl Run {
    pub fn new(engine: &Engine, admission: &Admission, since: Millis) -> Self {
        let gpus = admission.grants.iter().filter(|grant| is_gpu_pair(engine, grant.pair));
        Self {
            queue: admission.queue,
            since,
            gpus: gpus.map(|it| it.amount).sum::<Amount>() as f64,
        }
    }

    fn gpu_millis(self, now: Millis) -> f64 {
        self.gpus * (now - self.since) as f64
    }
}

/// The integral over time of a number of GPUs.
#[derive(Clone, Copy, Default)]
pub struct Area {
    gpus: f64,
    since: Millis,
    pub gpu_millis: f64,
}

impl Area {
    pub fn until(mut self, now: Millis) -> f64 {
        self.set(0, now);
        self.gpu_millis
    }

    pub fn set(&mut self, gpus: Amount, now: Millis) {
        self.gpu_millis += self.gpus * (now - self.since).max(0) as f64;
        (self.gpus, self.since) = (gpus as f64, now);
    }
}

#[derive(Clone, Default)]
pub struct Readings {
    pub finished: u64,
    pub evictions: u64,
    pub waits: Vec<Millis>,
    pub finished_gpu_millis: f64,
    pub lost_gpu_millis: f64,
    pub owned: Area,
    pub borrowed: Area,
    pub nominal: Area,
}

#[derive(Default)]
pub struct Meter {
    queues: Vec<Readings>,
    /// All nominal quota, that of cohorts included.
    pub capacity: Area,
    /// Absent without Nodes.
    pub stranded: Option<Area>,
    /// Quota is not counted as idle before there is a job that could have used it.
    pub first_submission: Millis,
}

impl Meter {
    pub fn of(&mut self, queue: QueueId) -> &mut Readings {
        if self.queues.len() <= queue.index() {
            self.queues.resize_with(queue.index() + 1, Readings::default);
        }
        &mut self.queues[queue.index()]
    }

    pub fn finish(&mut self, run: Run, now: Millis) {
        let readings = self.of(run.queue);
        readings.finished += 1;
        readings.finished_gpu_millis += run.gpu_millis(now);
    }

    pub fn evict(&mut self, run: Run, until: Millis) {
        let readings = self.of(run.queue);
        readings.evictions += 1;
        readings.lost_gpu_millis += run.gpu_millis(until);
    }

    /// To be called whenever the queue's usage or quota has changed.
    pub fn sample(&mut self, engine: &Engine, queue: QueueId, now: Millis) {
        let (mut owned, mut borrowed, mut nominal) = (0, 0, 0);
        for balance in engine.balances(queue).filter(|it| is_gpu_pair(engine, it.pair)) {
            owned += balance.usage.min(balance.quota);
            borrowed += (balance.usage - balance.quota).max(0);
            nominal += balance.quota;
        }
        let busy_from = now.max(self.first_submission);
        let readings = self.of(queue);
        readings.owned.set(owned, now);
        readings.borrowed.set(borrowed, now);
        readings.nominal.set(nominal, busy_from);
    }

    pub fn sample_capacity(&mut self, engine: &Engine, now: Millis) {
        let quotas = engine.nominal_quotas().filter(|(pair, _)| is_gpu_pair(engine, *pair));
        self.capacity.set(quotas.map(|(_, nominal)| nominal).sum(), now.max(self.first_submission));
    }
}
