//! What can be read of a cluster between two steps.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::config::Configuration;
use quotum_api::{Kind, Object};
use quotum_control::{Control, Explanation};
use quotum_engine::WorkloadId;
use quotum_input::{Omission, Trace};
use quotum_ledger::Millis;
use quotum_reconcile::{Key, Name};
use serde_json::Value;

use super::SimulatedCluster;
use crate::api_server::dump;
use crate::stand_ins::scheduler::JobId;
use crate::stand_ins::{job_pods, statuses};
use crate::{Clock, JobName, JobOutcome, JobPhase, Measurements};

/// Time and input.
impl SimulatedCluster {
    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub fn now(&self) -> Timestamp {
        self.clock.timestamp()
    }

    /// Whether the input was taken from a real cluster.
    pub fn is_snapshot(&self) -> bool {
        self.inputs.is_snapshot()
    }

    /// When the last manifest is applied, leaving out the scenario's change.
    pub fn last_manifest(&self) -> Millis {
        self.inputs.last_manifest()
    }

    /// When an object is last applied or deleted, if that is still to come.
    pub fn last_pending_input(&self) -> Option<Millis> {
        self.inputs.last_at()
    }

    /// The objects of the scenario's change, until it is scheduled.
    pub fn change(&self) -> impl Iterator<Item = Key> {
        self.inputs.change()
    }

    /// The namespaces whose rows have run outside every queue, because they are not managed.
    pub fn unmanaged_namespaces_of_rows(&self) -> impl Iterator<Item = &str> {
        self.rows.unmanaged_namespaces()
    }

    /// See [`crate::Progress::percent`].
    pub(super) fn percent_done(&self) -> u64 {
        let (arrived, all) =
            (self.inputs.applied() + self.rows.submitted(), self.inputs.count() + self.rows.len());
        let unfinished = self.jobs.unfinished_count() + self.rows.unfinished_count();
        (50 * (2 * arrived).saturating_sub(unfinished) / all.max(1)) as u64
    }
}

/// Objects.
impl SimulatedCluster {
    pub fn has(&self, key: &Key) -> bool {
        self.store.contains(key)
    }

    pub fn object(&self, key: &Key) -> Option<&Value> {
        self.store.get(key)
    }

    /// A copy of an object, or null. Unlike [`object`](Self::object), it leaves a Node packed.
    pub fn copy(&self, key: &Key) -> Value {
        self.store.copy(key)
    }

    /// The objects of a kind, in the order of their names.
    pub fn objects_of(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Value)> {
        self.store.of_kind(kind)
    }

    /// The objects of a kind as their type, in the order of their arrival.
    pub fn decoded(&self, kind: Kind) -> impl Iterator<Item = Object> {
        let keys = self.store.by_kind_and_arrival().into_iter().filter(move |it| it.kind == kind);
        keys.filter_map(|key| self.store.decode(key)?.ok())
    }

    /// The pods that an object owns.
    pub fn pods_of(&self, owner: &Key) -> Vec<Key> {
        self.store.pods_of(owner)
    }

    /// Every object as the cluster would hold it, as a `v1` `List`.
    pub fn objects(&self) -> Value {
        let has_rows = self.rows.unfinished_count() > 0 || self.rows.next_submission().is_some();
        let omissions = [
            (*self.control().configuration() != Configuration::default())
                .then_some(Omission::Configuration),
            has_rows.then_some(Omission::Rows),
            self.inputs.has_later_manifests().then_some(Omission::LaterInput),
        ];
        let omissions: Vec<_> = omissions.into_iter().flatten().collect();
        let shortened = |key: &Key| self.jobs.shortened_run_time(key);
        let mut list =
            dump::list(&self.store, self.inputs.deletions(), shortened, &omissions, self.clock);
        if let (Some(ledger), Some(items)) =
            (self.measurements.ledger(), list["items"].as_array_mut())
        {
            ledger.write_to(items, self.control().configuration());
        }
        list
    }

    /// Why a webhook refused to let an object be created.
    pub fn refusal(&self, key: &Key) -> Option<&str> {
        self.webhooks.refusal(key)
    }
}

/// Admission, jobs and measurements.
impl SimulatedCluster {
    pub fn control(&self) -> &Control {
        self.reconcilers.control()
    }

    /// Mutable access to admission, for the questions that need it, such as why a workload waits.
    pub fn control_mut(&mut self) -> &mut Control {
        self.reconcilers.control_mut()
    }

    pub fn measurements(&self) -> &Measurements {
        &self.measurements
    }

    /// The phase of a job or a Workload. Absent if it is not played as one job.
    pub fn job_phase(&self, key: &Key) -> Option<JobPhase> {
        self.jobs.phase(key)
    }

    /// Whether the status of a job or a Workload says that it has ended.
    pub fn has_ended(&self, key: &Key) -> bool {
        self.store.get(key).is_some_and(|it| statuses::has_ended(key.kind, it))
    }

    /// Why a job or a row does not run: for want of nodes, or else because of admission.
    pub fn why_waiting(
        &mut self,
        job: &JobId,
        workload: Option<WorkloadId>,
    ) -> Option<Explanation> {
        self.scheduler.why_waiting(job, workload, self.reconcilers.control_mut())
    }

    /// The pods of a job or a Workload that are objects, and have not ended.
    pub fn live_pods(&self, job: &Key, workload: &Name) -> Vec<(Key, &Value)> {
        job_pods::live_pods(job, workload, &self.store, self.control())
    }

    /// Whether a real cluster made an object.
    pub fn is_real(&self, object: &Value) -> bool {
        self.store.is_from_elsewhere(object)
    }

    /// Whether a job starts only when its pods have nodes.
    pub fn has_nodes(&self) -> bool {
        self.scheduler.has_nodes()
    }

    /// How many jobs and pods that ask for GPUs have run outside every queue, and so were given no nodes.
    pub fn gpu_jobs_without_nodes(&self) -> usize {
        self.jobs.unqueued_gpu_jobs(&self.store, self.control()).len()
    }

    /// How many of those are jobs whose pods are not objects, so that the ledger lacks them.
    pub fn unqueued_gpu_jobs_without_pods(&self) -> usize {
        let all = self.jobs.unqueued_gpu_jobs(&self.store, self.control());
        all.iter().filter(|it| it.kind != Kind::Pod && self.store.pods_of(it).is_empty()).count()
    }

    /// How many jobs ran before the run began, with no record of their nodes.
    pub fn jobs_on_guessed_nodes(&self) -> u64 {
        self.scheduler.guesses()
    }

    /// How many jobs have run with fewer pods than they asked for.
    pub fn partly_admitted_jobs(&self) -> usize {
        self.jobs.partly_admitted()
    }

    /// How many rows have been submitted and have not finished.
    pub fn unfinished_rows(&self) -> usize {
        self.rows.unfinished_count()
    }

    /// How many pods of a real cluster were evicted. Their parents are not played, so nothing replaces them.
    pub fn pods_left_unreplaced(&self) -> usize {
        if self.is_snapshot() { self.jobs.deleted_after_eviction() } else { 0 }
    }

    /// How many pods and parents of pods ask for checkpoints, which they cannot keep.
    pub fn pods_with_checkpoints(&self) -> usize {
        self.jobs.unkept_checkpoints()
    }

    pub fn trace(&self) -> &Arc<Trace> {
        self.rows.trace()
    }

    /// The workload of a row of the trace, from its submission to its end.
    pub fn row_id(&self, index: usize) -> Option<WorkloadId> {
        self.rows.id_of(index)
    }

    pub fn is_row_running(&self, id: WorkloadId) -> bool {
        self.rows.is_running(id)
    }

    /// The name by which people know a job or a row.
    pub fn name(&self, job: &JobName) -> String {
        match job {
            JobName::Row(index) => self.trace().name(&self.trace().rows[*index]).into(),
            JobName::Object(name) => name.to_string(),
        }
    }

    /// The name of the job or the row that a workload is for.
    pub fn name_of(&self, id: WorkloadId) -> Option<String> {
        let job = self.control().workloads().job_name_of(id).map(JobName::Object);
        Some(self.name(&job.or_else(|| self.rows.index_of(id).map(JobName::Row))?))
    }

    /// The jobs and rows that are running, each with a number that changes if it starts again.
    pub fn running(&self) -> BTreeMap<String, i64> {
        let mut all = BTreeMap::new();
        for (name, mark) in self.jobs.running() {
            *all.entry(name.to_string()).or_default() += mark as i64 + 1;
        }
        for (name, mark) in self.rows.with_pods(std::iter::empty()) {
            *all.entry(name).or_default() += i64::from(mark) + 1;
        }
        all
    }

    /// The jobs and rows that are admitted, whether or not their pods have nodes. Each has a number that changes if it is
    /// evicted or interrupted.
    pub fn admitted(&self) -> BTreeMap<String, u64> {
        let jobs = self.jobs.admitted().map(|(name, losses)| (name.to_string(), losses));
        let mut all = BTreeMap::new();
        for (name, losses) in jobs.chain(self.rows.with_pods(self.scheduler.pending().workloads()))
        {
            *all.entry(name).or_default() += u64::from(losses) + 1;
        }
        all
    }

    /// Calls `each` for every job and row that has been submitted to a queue or a GPU quota.
    pub fn for_each_outcome(&mut self, mut each: impl FnMut(JobOutcome)) {
        let (jobs, rows, mut context) = self.split();
        jobs.for_each_outcome(&mut context, &mut each);
        context.webhooks.refused_jobs().for_each(&mut each);
        rows.for_each_outcome(context.control, context.scheduler, each);
    }
}
