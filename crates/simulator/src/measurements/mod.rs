//! What is measured of a run: GPU time and lost runs, by queue.
//!
//! What workloads hold comes from the changes of holdings that the lifecycle records, for rows and
//! Workloads alike. When their pods start and stop is reported by whoever plays those.

mod gpu_scale;
mod ledger;
mod outcome;
mod unscheduled;
mod work;

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use quotum_api::{Kind, ResourceClass};
use quotum_control::{Control, PodModels};
use quotum_engine::{Admission, QueueId, WorkloadId};
use quotum_ledger::{GpuIntegral, GpuTime, Gpus, Millis};
use quotum_lifecycle::HoldingChangeKind;
use quotum_reconcile::Key;

use crate::api_server::Store;
use crate::clock::Clock;
use crate::rows::Rows;
use crate::stand_ins::scheduler::Scheduler;
pub use gpu_scale::exact_gpus;
use gpu_scale::{GpuScale, counted_class};
pub use ledger::{Ledger, MissingRecord};
pub use outcome::{Fate, JobHistory, JobName, JobOutcome};
use unscheduled::Unscheduled;
pub(crate) use work::Work;

/// One period of running, from a start until the job finishes or is stopped.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub queue: QueueId,
    pub since: Millis,
    pub gpus: Gpus,
}

impl Run {
    /// The part of the run from some moment on.
    pub fn from(self, since: Millis) -> Self {
        Self { since, ..self }
    }
}

/// How many runs have brought a job to its end or nearer to it, and how many were stopped early.
#[derive(Clone, Copy, Default)]
pub(crate) struct RunCounts {
    pub advanced: u64,
    pub lost: u64,
}

/// The GPU time that was held, and that there was quota for, over some period.
#[derive(Clone, Copy, Default)]
pub struct QuotaUse {
    pub held: GpuTime,
    pub nominal: GpuTime,
}

/// The runs of one ClusterQueue's jobs, and its GPUs over time.
#[derive(Clone, Default)]
pub struct QueueMeasurements {
    /// The GPU time of the runs that finished or met a deadline, and of evicted runs up to their last checkpoint.
    pub finished_time: GpuTime,
    /// The GPU time of the runs that were evicted, from their last checkpoint on.
    pub lost_time: GpuTime,
    /// How long each evicted run had lasted since its last checkpoint.
    pub lost_runs: Vec<Millis>,
    /// The GPUs that the queue holds within its nominal quota.
    pub owned: GpuIntegral,
    /// The GPUs that the queue holds beyond its nominal quota.
    pub borrowed: GpuIntegral,
    pub nominal: GpuIntegral,
}

impl QueueMeasurements {
    fn quota_use(&self, now: Millis) -> QuotaUse {
        let held = self.owned.until(now) + self.borrowed.until(now);
        QuotaUse { held, nominal: self.nominal.until(now) }
    }
}

/// All that has been measured of one cluster.
#[derive(Clone, Default)]
pub struct Measurements {
    /// The measurements of each queue, at the index of its id.
    queues: Vec<QueueMeasurements>,
    queue_ids: BTreeSet<QueueId>,
    unscheduled: Unscheduled,
    /// The models of the workloads that have nodes, where their flavors name none.
    pod_models: HashMap<WorkloadId, PodModels>,
    runs: RunCounts,
    /// The workloads that have lost a node since the last update.
    newly_interrupted: Vec<WorkloadId>,
    /// The jobs that have lost a node or a GPU, in the order of those losses.
    interrupted: Vec<JobName>,
    nominal: GpuIntegral,
    stranded: Option<GpuIntegral>,
    ledger: Option<Ledger>,
    scale: GpuScale,
    /// From the first submission to the last. Outside it, idle quota only shows that the input has no more jobs.
    submissions: Range<Millis>,
    /// The use of each queue up to the last submission, and all nominal quota, once that time has come.
    at_last_submission: Option<(Vec<QuotaUse>, GpuTime)>,
    /// An object has changed since the last update that any quota may depend on.
    are_quotas_stale: bool,
    /// The engine's generation of quotas when they were last sampled.
    quota_generation: u64,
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

    /// The jobs that have lost a node or a GPU, once for each loss and in their order.
    pub fn interrupted(&self) -> &[JobName] {
        &self.interrupted
    }

    /// When the period of [`quota_use`](Self::quota_use) ends: at the last submission, unless that is still to come or
    /// all jobs came at once.
    pub fn end_of_quota_use(&self, now: Millis) -> Millis {
        if self.at_last_submission.is_some() { self.submissions.end } else { now }
    }

    /// The use of one queue's quota, or else of all quota, from the first submission on.
    pub fn quota_use(&self, queue: Option<QueueId>, now: Millis) -> QuotaUse {
        match (queue, &self.at_last_submission) {
            (Some(id), Some((queues, _))) => queues.get(id.index()).copied().unwrap_or_default(),
            (Some(id), None) => self.queue(id).map(|it| it.quota_use(now)).unwrap_or_default(),
            (None, kept) => {
                let (queues, nominal) = kept.clone().unwrap_or_else(|| self.quota_use_until(now));
                QuotaUse { held: queues.iter().map(|it| it.held).sum(), nominal }
            }
        }
    }

    fn quota_use_until(&self, now: Millis) -> (Vec<QuotaUse>, GpuTime) {
        let queues = self.queues.iter().map(|it| it.quota_use(now));
        (queues.collect(), self.nominal.until(now))
    }

    /// All nominal quota, that of cohorts included.
    pub fn nominal(&self) -> &GpuIntegral {
        &self.nominal
    }

    /// The GPUs that were free while a job with quota found no nodes. Absent without Nodes.
    pub fn stranded(&self) -> Option<&GpuIntegral> {
        self.stranded.as_ref()
    }

    /// The ledger of GPU-hours. Absent unless that was asked for before the run.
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

    pub(crate) fn runs(&self) -> RunCounts {
        self.runs
    }

    pub(crate) fn finish_run(&mut self, run: Run, now: Millis) {
        self.runs.advanced += 1;
        self.queue_mut(run.queue).finished_time += run.gpus.held_for(now - run.since);
    }

    /// Counts a run as lost from its last checkpoint on, and returns the run time that it keeps. `started` lies before the
    /// run's own start if it began before a snapshot.
    pub(crate) fn evict_run(
        &mut self,
        id: Option<WorkloadId>,
        run: Run,
        work: Work,
        started: Millis,
        now: Millis,
    ) -> Millis {
        let saved = work.saved_after(now - started);
        let checkpoint = started + saved;
        let lost = run.from(checkpoint.max(run.since));
        self.runs.lost += 1;
        let queue = self.queue_mut(run.queue);
        queue.lost_runs.push(now - checkpoint);
        queue.finished_time += run.gpus.held_for(lost.since - run.since);
        self.lose_time(lost, now);
        if saved > Millis::ZERO {
            // A job without a run time comes no nearer to an end, however much it keeps.
            self.runs.advanced += u64::from(work.total.is_some());
            if let (Some(ledger), Some(id)) = (&mut self.ledger, id) {
                ledger.keep_until(id, checkpoint);
            }
        }
        saved
    }

    /// Counts the time of a run as lost, such as the time that a victim takes to stop.
    pub(crate) fn lose_time(&mut self, run: Run, now: Millis) {
        self.queue_mut(run.queue).lost_time += run.gpus.held_for(now - run.since);
    }

    /// Notes that a job has lost a node or a GPU. `keeps_quota` is its workload, if it was not evicted for that.
    pub(crate) fn interrupt(&mut self, job: JobName, keeps_quota: Option<WorkloadId>) {
        self.interrupted.push(job);
        self.newly_interrupted.extend(keeps_quota);
    }

    pub(crate) fn set_stranded(&mut self, gpus: Gpus, now: Millis) {
        self.stranded.get_or_insert_default().set(gpus, now);
    }
}

/// Following the cluster.
impl Measurements {
    pub(crate) fn new(submissions: Range<Millis>, control: &mut Control) -> Self {
        control.holding_changes_mut().start_recording();
        Self { submissions, ..Self::default() }
    }

    pub(crate) fn keep_ledger(&mut self, ledger: Ledger) {
        self.ledger = Some(ledger);
    }

    /// Notes that an object has changed or gone. `control` has observed that already.
    pub(crate) fn observe(
        &mut self,
        key: &Key,
        store: &Store,
        control: &mut Control,
        clock: Clock,
    ) {
        // What jobs hold comes from the lifecycle, and a queue's status changes with every job.
        let changes_no_quota = match key.kind {
            Kind::ClusterQueue => {
                let id = control.catalog().quotas().queue_id(&key.name.name);
                id.is_some_and(|it| self.queue_ids.contains(&it))
                    && self.quota_generation == control.capacity().quota_generation()
            }
            Kind::Workload
            | Kind::Pod
            | Kind::LocalQueue
            | Kind::ConfigMap
            | Kind::ResourceQuotaDescriptor => true,
            kind => kind.is_job(),
        };
        if !changes_no_quota {
            (self.scale, self.are_quotas_stale) = (GpuScale::default(), true);
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.observe(key, store, control, clock);
        }
    }

    /// Takes in what has changed in this instant. It has to be called before time moves on.
    pub(crate) fn update(
        &mut self,
        control: &mut Control,
        scheduler: &mut Scheduler,
        (store, rows): (&Store, &Rows),
        clock: Clock,
    ) {
        let now = clock.now;
        if now >= self.submissions.end
            && !self.submissions.is_empty()
            && self.at_last_submission.is_none()
        {
            self.at_last_submission = Some(self.quota_use_until(self.submissions.end));
        }
        let mut moved = match scheduler.has_nodes() {
            true => self.unscheduled.update(scheduler, control),
            false => Vec::new(),
        };
        moved.extend(self.update_pod_models(scheduler, control));
        if !moved.is_empty() {
            for (id, _) in &moved {
                let models = self.pod_models.get(id).cloned().unwrap_or_default();
                control.set_pod_nodes(*id, self.unscheduled.pods(*id), models);
            }
            control.review_budgets();
        }
        // A QuotaGrant changes quotas with no change of any object.
        if std::mem::take(&mut self.are_quotas_stale)
            || self.quota_generation != control.capacity().quota_generation()
        {
            self.sample_quotas(control, now);
            self.ledger.iter_mut().for_each(|it| it.mark_queues(control));
        }
        let changes = control.lifecycle().holding_changes().iter().map(|(it, _)| it.queue);
        for queue in changes.chain(moved.iter().map(|(_, queue)| *queue)) {
            self.sample_queue(queue, control, now);
        }
        let interrupted = std::mem::take(&mut self.newly_interrupted);
        if let Some(ledger) = &mut self.ledger {
            let instant = ledger::Instant {
                store,
                rows,
                control,
                scale: &self.scale,
                pod_models: &self.pod_models,
                clock,
            };
            ledger.update(&moved, &interrupted, &self.unscheduled, instant);
        }
        control.holding_changes_mut().clear();
    }

    /// Returns the workloads whose models are others than before, each with its queue.
    fn update_pod_models(
        &mut self,
        scheduler: &mut Scheduler,
        control: &Control,
    ) -> Vec<(WorkloadId, QueueId)> {
        let (mut changed, changes) = (Vec::new(), control.lifecycle().holding_changes().iter());
        for (it, _) in
            changes.filter(|(it, _)| matches!(it.kind, HoldingChangeKind::Released { .. }))
        {
            changed.extend(self.pod_models.remove(&it.id).map(|_| (it.id, it.queue)));
        }
        let has_models = control.limits().models_of_nodes().next().is_some();
        for (id, bound) in scheduler.take_bound().filter(|_| has_models) {
            let new = Some(control.pod_models(id, &bound)).filter(|it| !it.is_empty());
            if self.pod_models.remove(&id) != new {
                changed.extend(control.capacity().admission(id).map(|it| (id, it.queue)));
            }
            self.pod_models.extend(new.map(|it| (id, it)));
        }
        changed
    }

    fn sample_quotas(&mut self, control: &Control, now: Millis) {
        (self.scale, self.quota_generation) =
            (GpuScale::of(control), control.capacity().quota_generation());
        let quotas = control.capacity().nominal_quotas().map(|(pair, nominal)| {
            self.scale.gpus(self.scale.class_of(pair.flavor), pair, nominal, control)
        });
        self.nominal.set(quotas.sum(), now.max(self.submissions.start));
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
            let usage = gpus(it.usage - self.unscheduled.amount(id, it.flavor_resource));
            let quota = gpus(it.quota);
            owned += usage.min(quota);
            borrowed += (usage - quota).max(Gpus::ZERO);
            nominal += quota;
        }
        let busy_from = now.max(self.submissions.start);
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
