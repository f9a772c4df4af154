//! What is measured of a run: waits, evictions and GPU time, by queue.
//!
//! What workloads hold comes from the changes of holdings that the lifecycle records, for rows and
//! Workloads alike. When their pods start and stop is reported by whoever plays those.

mod gpu_scale;
mod ledger;
mod past;

use std::collections::BTreeSet;

use quotum_api::ResourceClass;
use quotum_control::{Control, Explanation};
use quotum_engine::{Admission, QueueId};
use quotum_reconcile::Key;
use quotum_usage::{GpuIntegral, GpuTime, Gpus, Millis};

use crate::api_server::Store;
use crate::clock::Clock;
use gpu_scale::{GpuScale, counted_class};
pub use ledger::Ledger;
pub use past::MissingRecord;

/// One period of running, from a start until the job finishes or is stopped.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub queue: QueueId,
    pub since: Millis,
    gpus: Gpus,
}

/// A job that was submitted and has not finished.
#[derive(Clone)]
pub struct UnfinishedJob {
    pub name: String,
    pub queue: Option<QueueId>,
    /// Why the job has never started. Absent if it has.
    pub never_started: Option<Explanation>,
}

impl UnfinishedJob {
    /// The same job, once it has been deleted.
    pub fn deleted(mut self) -> Self {
        if let Some(why) = &mut self.never_started {
            why.message.insert_str(0, "deleted while waiting: ");
        }
        self
    }
}

/// The totals of a set of jobs: how many finished or were evicted, how long they waited, and their GPU time.
#[derive(Clone, Default)]
pub struct JobTotals {
    pub finished: u64,
    pub evictions: u64,
    /// How long each job that has started waited for its first start.
    pub waits: Vec<Millis>,
    /// The GPU time of the runs that finished.
    pub finished_time: GpuTime,
    /// The GPU time of the runs that were evicted.
    pub lost_time: GpuTime,
}

/// The jobs of one ClusterQueue, and its GPUs over time.
#[derive(Clone, Default)]
pub struct QueueMeasurements {
    pub jobs: JobTotals,
    /// The GPUs that the queue holds within its nominal quota.
    pub owned: GpuIntegral,
    /// The GPUs that the queue holds beyond its nominal quota.
    pub borrowed: GpuIntegral,
    pub nominal: GpuIntegral,
}

/// All that has been measured of one cluster.
#[derive(Clone, Default)]
pub struct Measurements {
    /// The measurements of each queue, at the index of its id.
    queues: Vec<QueueMeasurements>,
    queue_ids: BTreeSet<QueueId>,
    unqueued: JobTotals,
    nominal: GpuIntegral,
    stranded: Option<GpuIntegral>,
    ledger: Option<Ledger>,
    scale: GpuScale,
    /// When the first job was submitted. Quota is not counted as idle before there is a job that could have used it.
    first_submission: Millis,
    /// An object has changed since the last update, so any quota may have.
    are_quotas_stale: bool,
}

/// What has been measured.
impl Measurements {
    /// Every ClusterQueue that has existed.
    pub fn queue_ids(&self) -> impl Iterator<Item = QueueId> {
        self.queue_ids.iter().copied()
    }

    /// The measurements of a queue. Absent if nothing has been measured of it.
    pub fn queue(&self, id: QueueId) -> Option<&QueueMeasurements> {
        self.queues.get(id.index())
    }

    /// The totals of the GPU pods that are in no queue.
    pub fn unqueued(&self) -> &JobTotals {
        &self.unqueued
    }

    /// All nominal quota, that of cohorts included.
    pub fn nominal(&self) -> &GpuIntegral {
        &self.nominal
    }

    /// The GPUs that were free while a job with quota found no nodes. Absent without Nodes.
    pub fn stranded(&self) -> Option<&GpuIntegral> {
        self.stranded.as_ref()
    }

    /// Who held which GPUs when. Absent unless that was asked for before the run.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref()
    }
}

/// What the stand-ins report.
impl Measurements {
    pub(crate) fn begin_run(&self, admission: &Admission, now: Millis, control: &Control) -> Run {
        let amounts = admission.grants.iter().map(|it| (it.flavor_resource, it.amount));
        let gpus = self.scale.gpus_in(amounts, control).map(|(_, gpus)| gpus).sum();
        Run { queue: admission.queue, since: now, gpus }
    }

    /// Records how long a job waited for its first start. `queue` is absent for a GPU pod that is in no queue.
    pub(crate) fn count_wait(&mut self, queue: Option<QueueId>, wait: Millis) {
        match queue {
            Some(queue) => self.queue_mut(queue).jobs.waits.push(wait),
            None => self.unqueued.waits.push(wait),
        }
    }

    pub(crate) fn finish_run(&mut self, run: Run, now: Millis) {
        let jobs = &mut self.queue_mut(run.queue).jobs;
        jobs.finished += 1;
        jobs.finished_time += run.gpus.held_for(now - run.since);
    }

    pub(crate) fn finish_unqueued_pod(&mut self) {
        self.unqueued.finished += 1;
    }

    pub(crate) fn evict_run(&mut self, run: Run, stopped_at: Millis) {
        let jobs = &mut self.queue_mut(run.queue).jobs;
        jobs.evictions += 1;
        jobs.lost_time += run.gpus.held_for(stopped_at - run.since);
    }

    /// Counts the eviction of a job whose pods had found no nodes.
    pub(crate) fn evict_unscheduled(&mut self, queue: QueueId) {
        self.queue_mut(queue).jobs.evictions += 1;
    }

    pub(crate) fn set_stranded(&mut self, gpus: Gpus, now: Millis) {
        self.stranded.get_or_insert_default().set(gpus, now);
    }
}

/// Following the cluster.
impl Measurements {
    pub(crate) fn new(first_submission: Millis, control: &mut Control) -> Self {
        control.record_holding_changes();
        Self { first_submission, ..Self::default() }
    }

    pub(crate) fn keep_ledger(&mut self) {
        self.ledger.get_or_insert_default();
    }

    /// Notes that an object has changed or gone. `control` has observed that already.
    pub(crate) fn observe(
        &mut self,
        key: &Key,
        store: &Store,
        control: &mut Control,
        clock: Clock,
    ) {
        (self.scale, self.are_quotas_stale) = (GpuScale::default(), true);
        if let Some(ledger) = &mut self.ledger {
            ledger.observe(key, store, control, clock);
        }
    }

    /// Takes in what has changed in this instant. It has to be called before time moves on.
    pub(crate) fn update(&mut self, control: &mut Control, now: Millis) {
        if std::mem::take(&mut self.are_quotas_stale) {
            self.sample_quotas(control, now);
        }
        for (change, grants) in control.lifecycle().holding_changes() {
            self.sample_queue(change.queue, control, now);
            if let Some(ledger) = &mut self.ledger {
                ledger.follow(change, grants, &self.scale, control, now);
            }
        }
        control.clear_holding_changes();
        if let Some(ledger) = &mut self.ledger {
            ledger.read_settings(&self.scale, control, now);
        }
    }

    fn sample_quotas(&mut self, control: &Control, now: Millis) {
        self.scale = GpuScale::of(control);
        let quotas = control.capacity().nominal_quotas().map(|(pair, nominal)| {
            self.scale.gpus(self.scale.class_of(pair.flavor), pair, nominal, control)
        });
        self.nominal.set(quotas.sum(), now.max(self.first_submission));
        let mut ids = std::mem::take(&mut self.queue_ids);
        ids.extend(control.catalog().quotas().queue_ids());
        for &id in &ids {
            self.sample_queue(id, control, now);
        }
        self.queue_ids = ids;
    }

    fn sample_queue(&mut self, id: QueueId, control: &Control, now: Millis) {
        let capacity = control.capacity();
        let counted = if self.scale.has_tflops_quota() {
            counted_class(capacity, capacity.quota_usages(id).map(|it| it.flavor_resource))
        } else {
            ResourceClass::Gpu
        };
        let (mut owned, mut borrowed, mut nominal) = (Gpus::ZERO, Gpus::ZERO, Gpus::ZERO);
        for it in capacity.quota_usages(id) {
            let gpus = |amount| self.scale.gpus(counted, it.flavor_resource, amount, control);
            let (usage, quota) = (gpus(it.usage), gpus(it.quota));
            owned += usage.min(quota);
            borrowed += (usage - quota).max(Gpus::ZERO);
            nominal += quota;
        }
        let busy_from = now.max(self.first_submission);
        let queue = self.queue_mut(id);
        queue.owned.set(owned, now);
        queue.borrowed.set(borrowed, now);
        queue.nominal.set(nominal, busy_from);
    }

    fn queue_mut(&mut self, id: QueueId) -> &mut QueueMeasurements {
        if self.queues.len() <= id.index() {
            self.queues.resize_with(id.index() + 1, QueueMeasurements::default);
        }
        &mut self.queues[id.index()]
    }
}
