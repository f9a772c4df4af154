//! Measurements, by queue.

use quotum_api::tensor_fusion::names::TFLOPS;
use quotum_control::{Control, is_gpu};
use quotum_engine::{Admission, Amount, Engine, FlavorId, FlavorResource, QueueId};

use crate::clock::Millis;
use crate::ledger::Ledger;

/// How amounts count as GPUs.
#[derive(Default)]
struct Scale {
    /// In thousandths, for one GPU of each flavor that has quota in TFLOPS.
    tflops: Vec<(FlavorId, f64)>,
}

impl Scale {
    /// Zero for anything but GPUs. Where a flavor is counted in TFLOPS, `has_tflops` says so,
    /// since those cover its whole GPUs too.
    fn gpus(
        &self,
        engine: &Engine,
        pair: FlavorResource,
        amount: Amount,
        has_tflops: impl FnOnce() -> bool,
    ) -> f64 {
        let tflops = self.tflops.iter().find(|(it, _)| *it == pair.flavor).map(|(_, it)| it);
        match (engine.resource_name(pair.resource), tflops) {
            (TFLOPS, Some(each)) => amount.to_f64() / each,
            (name, _) if is_gpu(name) && (self.tflops.is_empty() || !has_tflops()) => {
                amount.to_f64() / 1000.0
            }
            _ => 0.0,
        }
    }
}

fn is_tflops(engine: &Engine, pair: FlavorResource) -> bool {
    engine.resource_name(pair.resource) == TFLOPS
}

/// One stretch of running, from a start until the job finishes or is stopped.
#[derive(Clone, Copy)]
pub struct Run {
    pub queue: QueueId,
    pub since: Millis,
    gpus: f64,
}

impl Run {
    fn gpu_millis(self, now: Millis) -> f64 {
        self.gpus * (now - self.since) as f64
    }
}

/// The integral over time of a number of GPUs.
#[derive(Clone, Copy, Default)]
pub struct Area {
    pub gpus: f64,
    since: Millis,
    pub gpu_millis: f64,
}

impl Area {
    pub fn until(mut self, now: Millis) -> f64 {
        self.set(0.0, now);
        self.gpu_millis
    }

    pub fn set(&mut self, gpus: f64, now: Millis) {
        self.gpu_millis += self.gpus * (now - self.since).max(0) as f64;
        (self.gpus, self.since) = (gpus, now);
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
    /// Of the GPU pods that are in no queue.
    pub unqueued: Readings,
    scale: Scale,
    /// Absent unless GPU-hours are asked for.
    pub ledger: Option<Ledger>,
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

    pub fn begin(&self, engine: &Engine, admission: &Admission, since: Millis) -> Run {
        let has_tflops = || admission.grants.iter().any(|it| is_tflops(engine, it.flavor_resource));
        let each = admission
            .grants
            .iter()
            .map(|it| self.scale.gpus(engine, it.flavor_resource, it.amount, has_tflops));
        Run { queue: admission.queue, since, gpus: each.sum() }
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
        let (mut owned, mut borrowed, mut nominal) = (0.0, 0.0, 0.0);
        let has_tflops =
            || engine.quota_usages(queue).any(|it| is_tflops(engine, it.flavor_resource));
        for balance in engine.quota_usages(queue) {
            let gpus =
                |amount| self.scale.gpus(engine, balance.flavor_resource, amount, has_tflops);
            let (usage, quota) = (gpus(balance.usage), gpus(balance.quota));
            owned += usage.min(quota);
            borrowed += (usage - quota).max(0.0);
            nominal += quota;
        }
        let busy_from = now.max(self.first_submission);
        let readings = self.of(queue);
        readings.owned.set(owned, now);
        readings.borrowed.set(borrowed, now);
        readings.nominal.set(nominal, busy_from);
    }

    /// To be called whenever a quota or a flavor has changed, before any queue is sampled.
    pub fn sample_capacity(&mut self, control: &Control, now: Millis) {
        let engine = control.capacity();
        let in_tflops = engine.nominal_quotas().filter(|(pair, _)| is_tflops(engine, *pair));
        let mut flavors: Vec<_> = in_tflops.map(|(pair, _)| pair.flavor).collect();
        flavors.sort_unstable();
        flavors.dedup();
        self.scale.tflops = flavors
            .iter()
            .map(|it| {
                (
                    *it,
                    control.limits().tflops_of(&control.capacity().flavor_spec(*it).labels) as f64,
                )
            })
            .collect();
        let each = engine.nominal_quotas().map(|(pair, nominal)| {
            self.scale.gpus(engine, pair, nominal, || flavors.contains(&pair.flavor))
        });
        self.capacity.set(each.sum(), now.max(self.first_submission));
    }
}
