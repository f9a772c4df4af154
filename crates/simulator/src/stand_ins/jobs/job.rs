//! One job that is an object, and the measuring of its runs.

use quotum_api::Kind;
use quotum_engine::QueueId;
use quotum_ledger::{Gpus, Millis};
use quotum_reconcile::{Key, Name};
use serde_json::Value;

use super::outcomes::gpus_of;
use super::{id_of, workload_of};
use crate::context::Context;
use crate::measurements::{JobHistory, JobName, Run, Work};
use crate::stand_ins::scheduler::JobId;
use crate::stand_ins::{has_placed_hosts, is_evicted_for_nodes};

/// How long a job takes to run, and to stop.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    pub runs_for: Option<Millis>,
    pub stops_in: Millis,
    pub checkpoint_every: Option<Millis>,
}

/// Where the pods of a simulated job are in their life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobPhase {
    #[default]
    Waiting,
    /// The job's pods exist, and have no nodes.
    Pending,
    Running,
    Stopping,
    Finished,
}

/// A job, or a Workload that has none, whose pods start and stop together.
#[derive(Clone, Default)]
pub(super) struct SimulatedJob {
    pub timing: Timing,
    pub phase: JobPhase,
    /// When the job finishes running, or stopping.
    pub due: Option<Millis>,
    pub submitted: Millis,
    pub history: JobHistory,
    /// The GPUs that the job asked for when it last started.
    pub gpus: Gpus,
    /// When the job was last told to stop.
    pub stopped_at: Millis,
    /// When the job last started, and the count of all jobs' progress at that moment.
    pub start: (Millis, u64),
    /// When the part of the last run begins that `history` does not count as kept.
    pub unsaved_since: Millis,
    /// The job was deleted, and is already counted as such.
    pub is_counted_as_deleted: bool,
    /// The job has stopped although it is being deleted, and waits only for its finalizers.
    pub has_stopped_for_good: bool,
    /// The name of the pod or the server, if the job is their Workload. The pods do the running, and it is only measured.
    pub of_pods: Option<Name>,
    /// The `activeDeadlineSeconds` for which the end of the run was planned.
    pub deadline: Option<i64>,
    /// The job fails at the end of its run, because that is its deadline.
    pub meets_deadline: bool,
    /// The job has been admitted with fewer pods than it asked for.
    pub has_run_short: bool,
    /// The job's present run. Absent for a job that runs outside every queue.
    pub run: Option<Run>,
    /// The time since an evicted job was told to stop, which is lost too.
    pub stopping: Option<Run>,
    pub last_queue: Option<QueueId>,
}

pub(super) fn deadline_of(key: &Key, object: &Value) -> Option<i64> {
    object["spec"]["activeDeadlineSeconds"].as_i64().filter(|_| key.kind == Kind::Job)
}

impl SimulatedJob {
    /// The name by which people know the job.
    pub fn name(&self, key: &Key) -> Name {
        self.of_pods.as_ref().unwrap_or(&key.name).clone()
    }

    pub fn is_of_pods(&self) -> bool {
        self.of_pods.is_some()
    }

    /// When a run that starts at `since` ends: after the run time that is left, or at the deadline of a Job if that comes first.
    pub fn plan_end(&mut self, key: &Key, object: &Value, since: Millis) -> Option<Millis> {
        self.deadline = deadline_of(key, object);
        let limit = self.deadline.map(|it| Millis::from_seconds(it.clamp(0, i32::MAX.into())));
        let work = Work { limit, ..self.work() };
        self.meets_deadline = work.times_out();
        Some(since + work.run_length()?)
    }

    /// The job's work, without the deadline, which only its object has.
    fn work(&self) -> Work {
        let Timing { runs_for: total, checkpoint_every, .. } = self.timing;
        let checkpoint_every = checkpoint_every.filter(|_| !self.is_of_pods());
        Work { total, kept: self.history.kept, limit: None, checkpoint_every }
    }

    /// Counts a run that is stopped before its time.
    fn lose_run(&mut self, run: Run, key: &Key, context: &mut Context) {
        let (id, started) = (id_of(key, context.control), self.start.0);
        let saved =
            context.measurements.evict_run(id, run, self.work(), started, context.clock.now);
        self.history.kept += saved;
        self.unsaved_since = started + saved;
    }

    /// Begins a run, if the job holds quota. `since` is earlier than now if the run began before a snapshot.
    pub fn begin_run(&mut self, key: &Key, since: Millis, context: &Context) {
        let Context { control, measurements, store, clock, .. } = context;
        self.unsaved_since = since;
        let held = workload_of(key, control).and_then(|it| control.reservation(it));
        self.run = held.map(|it| measurements.begin_run(&it.admission, clock.now, control));
        self.has_run_short |= held.zip(id_of(key, control)).is_some_and(|(held, id)| {
            let asked = control.lifecycle().spec(id).shape.pod_sets().iter();
            asked
                .zip(&held.admission.counts)
                .any(|(set, count)| set.min_count.is_some() && *count < set.count)
        });
        if let Some(run) = self.run {
            self.last_queue = Some(run.queue);
            self.history.first_start.get_or_insert(since);
            self.gpus = gpus_of(key, store, control).unwrap_or(run.gpus);
        }
    }

    /// Counts the eviction of a job that runs.
    pub fn evict(&mut self, key: &Key, context: &mut Context) {
        let (Some(run), now) = (self.run.take(), context.clock.now) else { return };
        self.lose_run(run, key, context);
        (self.stopping, self.stopped_at) = (Some(run.from(now)), now);
        self.history.evictions += 1;
        if id_of(key, context.control).is_some_and(|id| is_evicted_for_nodes(id, context.control)) {
            self.history.interruptions += 1;
            context.measurements.interrupt(JobName::Object(self.name(key)), None);
        }
    }

    /// Counts the eviction of a job whose pods have no nodes, unless an interruption in this instant has counted as one.
    pub fn evict_pending(&mut self, key: &Key, context: &Context) {
        let is_placed =
            id_of(key, context.control).is_some_and(|id| has_placed_hosts(id, context.control));
        self.history.evictions +=
            u32::from(is_placed || context.scheduler.is_pending(&JobId::Object(key.clone())));
    }

    /// Counts the loss of the job's run to a Node or a GPU. Returns whether it had pods.
    pub fn interrupt(&mut self, key: &Key, context: &mut Context) -> bool {
        let Some(id) = id_of(key, context.control) else { return false };
        match self.run.take() {
            Some(run) => self.lose_run(run, key, context),
            None if self.phase == JobPhase::Pending => {}
            None => return false,
        }
        context.measurements.interrupt(JobName::Object(self.name(key)), Some(id));
        self.history.interruptions += 1;
        self.history.evictions += u32::from(!has_placed_hosts(id, context.control));
        true
    }

    /// Counts the time that an evicted job has taken to stop.
    pub fn end_stopping(&mut self, context: &mut Context) {
        if let Some(rest) = self.stopping.take() {
            context.measurements.lose_time(rest, context.clock.now);
        }
    }
}
