//! Stand-ins for the controller of each kind of job, and for whoever owns a Workload that has none.

mod job;
mod nodes;
mod outcomes;
mod run_times;
mod stopping;

use std::collections::BTreeSet;
use std::sync::Arc;

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::FINISHED;
use quotum_control::Control;
use quotum_engine::WorkloadId;
use quotum_ledger::Millis;
use quotum_reconcile::{Key, Name, SortedMap};
use serde_json::Value;

use super::pods::Pods;
use super::scheduler::JobId;
use super::statuses::{self, Progress, true_condition};

use crate::api_server;
use crate::clock::Clock;
use crate::context::Context;
use crate::measurements::JobOutcome;
use job::SimulatedJob;
pub use job::{JobPhase, Timing};
use nodes::release_nodes;
pub use run_times::OpenEndedJob;
use stopping::{is_leaving, stopping_since};

/// The controllers of all jobs, and of the pods that are gated one by one.
#[derive(Clone, Default)]
pub struct JobControllers {
    jobs: SortedMap<Key, SimulatedJob>,
    timers: BTreeSet<(Millis, Key)>,
    /// The jobs that have finished, or were deleted before that.
    ended: Vec<JobOutcome>,
    pods: Pods,
    /// How often a job has started, stopped or finished running.
    progress: u64,
}

impl JobControllers {
    /// Starts to simulate a job or a bare Workload that has yet to finish, or changes the timing of one.
    pub fn adopt(&mut self, key: &Key, object: &Value, timing: Timing, context: &Context) {
        let owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let mut kinds = owners.filter_map(|it| {
            context
                .control
                .configuration()
                .kind_of(it["apiVersion"].as_str()?, it["kind"].as_str()?)
        });
        let is_ours = match key.kind {
            _ if key.kind == Kind::Pod || self.pods.has_timing(key) => {
                return self.pods.adopt(key, timing);
            }
            // A real one's pods are in the snapshot, or nowhere.
            kind if kind.serving().is_some() && context.store.is_from_elsewhere(object) => return,
            kind if kind.serving().is_some() => return self.pods.adopt(key, timing),
            Kind::Workload => !kinds.any(|it| context.control.catalog().job_kinds().contains(&it)),
            kind => kind.is_job(),
        };
        if is_ours && !statuses::has_ended(key.kind, object) {
            self.track(key, object, context.clock).timing = timing;
        }
    }

    fn track(&mut self, key: &Key, object: &Value, clock: Clock) -> &mut SimulatedJob {
        let submitted = clock.read(&object["metadata"]["creationTimestamp"]).unwrap_or(clock.now);
        self.jobs.get_or_insert_with(key.clone(), || SimulatedJob {
            submitted,
            ..SimulatedJob::default()
        })
    }

    /// Stores a new pod, unless the webhook refuses it.
    pub fn create_pod(&mut self, key: Key, object: Value, context: &mut Context) {
        self.pods.create(key, object, context);
    }

    pub fn progress(&self) -> u64 {
        self.progress
    }

    /// The phase of an object. Absent if it is not played as one job.
    pub fn phase(&self, key: &Key) -> Option<JobPhase> {
        self.jobs.get(key).map(|it| it.phase)
    }

    /// The jobs that run, each with a number that changes if it starts again.
    pub fn running(&self) -> impl Iterator<Item = (Name, u64)> {
        let jobs =
            self.jobs.iter().filter(|(_, it)| it.phase == JobPhase::Running && it.run.is_some());
        let jobs = jobs.map(|(key, job)| (job.name(key), job.start.1));
        jobs.chain(self.pods.gpu_pods().running().map(|it| (it.name.clone(), 0)))
    }

    /// The jobs that are admitted and have pods, with or without nodes, each with how many runs or admissions it has lost.
    pub fn admitted(&self) -> impl Iterator<Item = (Name, u32)> {
        let has_pods = |it: &SimulatedJob| {
            it.phase == JobPhase::Pending || (it.phase == JobPhase::Running && it.run.is_some())
        };
        let jobs = self
            .jobs
            .iter()
            .filter(move |(_, it)| has_pods(it))
            .map(|(key, it)| (it.name(key), it.history.losses()));
        jobs.chain(self.pods.gpu_pods().running().map(|it| (it.name.clone(), 0)))
    }

    /// The Workload of an object that is played as one job.
    pub fn played_workload<'a>(&self, key: &'a Key, control: &'a Control) -> Option<&'a Name> {
        workload_of(key, control).filter(|_| self.jobs.contains_key(key))
    }

    pub fn next_timer(&self) -> Option<Millis> {
        self.timers.first().map(|(at, _)| *at).into_iter().chain(self.pods.next_timer()).min()
    }

    pub fn last_timer(&self) -> Option<Millis> {
        self.timers.last().map(|(at, _)| *at).max(self.pods.last_timer())
    }

    pub fn unfinished_count(&self) -> usize {
        self.jobs.values().filter(|job| job.phase != JobPhase::Finished).count()
    }

    /// Starts or stops the pods of an object that has changed.
    pub fn react(&mut self, key: &Key, context: &mut Context) {
        // Nodes and racks run nothing, and a look at one would unpack it.
        if context.store.is_packed(key) {
            return;
        }
        let Some(object) = context.store.get_without_status(key) else {
            self.pods.replace(key, context);
            return self.retire(key, context);
        };
        match key.kind {
            Kind::Pod => return self.run_pod(key, context),
            Kind::ResourceQuota => {
                let Some(patch) = api_server::follow_hard_limits(object) else { return };
                return context.store.patch_status(key, patch, context.clock);
            }
            Kind::Job
                if self.pods.has_timing(key) && context.control.workload_of(key).is_some() =>
            {
                let object = object.clone();
                if let Some(timing) = self.pods.hand_back(key, context) {
                    self.adopt(key, &object, timing, context);
                }
                return self.react(key, context);
            }
            kind if kind.serving().is_some() || self.pods.has_timing(key) => {
                return self.pods.sync_pods(key, context);
            }
            Kind::Job
                if self.pods.are_charged(key, object, context) && self.jobs.contains_key(key) =>
            {
                if let Some(job) = self.jobs.remove(key) {
                    self.pods.adopt(key, job.timing);
                }
                return self.pods.sync_pods(key, context);
            }
            Kind::Workload
                if context.control.gated_pods_of(&key.name).next().is_some()
                    && !self.jobs.contains_key(key)
                    && !context
                        .store
                        .get(key)
                        .is_some_and(|it| statuses::has_ended(key.kind, it)) =>
            {
                self.track(key, object, context.clock);
                self.follow_pods(key, context);
            }
            _ => {}
        }
        let (Some(job), Some(object)) =
            (self.jobs.get_mut(key), context.store.get_without_status(key))
        else {
            return;
        };
        let (now, is_deleting) =
            (context.clock.now, !object["metadata"]["deletionTimestamp"].is_null());
        let should_run = match key.kind {
            Kind::Workload => context.control.workloads().may_run(&key.name),
            kind => !statuses::is_suspended(kind, object) && !is_deleting,
        };
        let of_pods = job.is_of_pods().then(|| context.store.get(key)).flatten();
        let ending = of_pods.and_then(|it| true_condition(it, FINISHED));
        let is_abandoned = is_deleting || ending.is_some_and(|it| it["reason"] == "OwnerNotFound");
        match job.phase {
            JobPhase::Waiting if should_run => self.schedule(key, context),
            JobPhase::Pending if !should_run => {
                if !is_abandoned {
                    job.evict_pending(key, context);
                }
                self.set_phase(key, JobPhase::Stopping, Some(now));
            }
            JobPhase::Running if ending.is_some() && !is_abandoned => {
                self.set_phase(key, JobPhase::Running, Some(now));
            }
            JobPhase::Running if !should_run => {
                let stopped_at = now + job.timing.stops_in;
                if is_abandoned {
                    job.run = None;
                    self.count_as_deleted(key, context);
                } else {
                    job.evict(key, context);
                }
                self.progress += 1;
                self.set_phase(key, JobPhase::Stopping, Some(stopped_at));
            }
            // A running Job's deadline can be edited.
            JobPhase::Running if job.deadline != job::deadline_of(key, object) => {
                self.plan_end_again(key, context);
            }
            // An object from a cluster may have been evicted or deleted, and still have pods.
            JobPhase::Waiting
                if !job.is_of_pods()
                    && !job.has_stopped_for_good
                    && (statuses::has_pods(key.kind, object) || is_leaving(key, context)) =>
            {
                let stopped_at =
                    now.max(stopping_since(key, context).unwrap_or(now) + job.timing.stops_in);
                self.set_phase(key, JobPhase::Stopping, Some(stopped_at));
                if let Some(request) = nodes::request(key, context) {
                    context.scheduler.bind(
                        &JobId::Object(key.clone()),
                        &request,
                        context.control.capacity_mut(),
                    );
                }
            }
            _ => {}
        }
    }

    fn run_pod(&mut self, key: &Key, context: &mut Context) {
        let Some(workload) =
            context.control.workload_of_pod(&key.name).map(|it| it.key(Kind::Workload))
        else {
            return self.pods.run_unqueued(key, context);
        };
        if !self.jobs.contains_key(&workload) {
            self.react(&workload, context);
        }
        if self.jobs.get(&workload).is_some_and(|job| job.phase == JobPhase::Running) {
            self.pods.run(key, context);
        }
    }

    pub fn delete(&mut self, key: &Key, context: &mut Context) {
        if key.kind == Kind::Pod {
            return self.pods.delete(key, context);
        }
        if key.kind == Kind::Namespace {
            let inside = self.jobs.keys().filter(|it| it.name.namespace == key.name.name);
            for job in inside.cloned().collect::<Vec<_>>() {
                self.count_as_deleted(&job, context);
            }
        }
        let lingers = (self.jobs.get(key)).is_some_and(|job| {
            matches!(job.phase, JobPhase::Running | JobPhase::Stopping)
                && job.timing.stops_in > Millis::ZERO
        });
        self.count_as_deleted(key, context);
        context.store.delete(key, lingers, context.clock);
    }

    /// Fires one timer that is due. Returns whether there was any.
    pub fn fire_timer(&mut self, context: &mut Context) -> bool {
        let Some((_, key)) =
            self.timers.first().filter(|(at, _)| *at <= context.clock.now).cloned()
        else {
            return self.pods.fire_timer(context);
        };
        let (Some(job), Some(object)) =
            (self.jobs.get_mut(&key), context.store.get_without_status(&key))
        else {
            self.retire(&key, context);
            return true;
        };
        let fails = job.meets_deadline;
        let (ends, is_of_pods) = (job.phase == JobPhase::Running, job.is_of_pods());
        let is_deleting = !object["metadata"]["deletionTimestamp"].is_null();
        job.has_stopped_for_good = is_deleting;
        job.end_stopping(context);
        if let Some(run) = job.run.take() {
            context.measurements.finish_run(run, context.clock.now);
            self.ended.extend(outcomes::finished(&key, job, context.clock.now));
        }
        self.progress += u64::from(ends);
        self.set_phase(&key, if ends { JobPhase::Finished } else { JobPhase::Waiting }, None);
        release_nodes(&key, context);
        if !is_of_pods {
            let workload = workload_of(&key, context.control);
            let charged = workload.into_iter().flat_map(|it| context.control.pods_under(it));
            let mut pods = context.store.pods_of(&key);
            // A snapshot's pods can be those of a child that the snapshot lacks.
            let is_recorded = |pod: &Key| {
                context.store.get(pod).is_some_and(|it| context.store.is_from_elsewhere(it))
            };
            pods.extend(charged.map(|it| it.key(Kind::Pod)).filter(is_recorded));
            for pod in &pods {
                context.store.delete(pod, false, context.clock);
            }
            let at = &context.clock.text();
            let progress = match (ends, fails) {
                (false, _) => Progress::Stopped,
                (true, false) => Progress::Succeeded { at },
                (true, true) => Progress::PastDeadline { at },
            };
            statuses::report(&key, progress, context);
            if is_deleting {
                context.store.delete(&key, false, context.clock);
            }
        }
        true
    }

    /// Starts a job once its pods have nodes.
    fn schedule(&mut self, key: &Key, context: &mut Context) {
        if nodes::submit(key, context) {
            return self.start(key, context);
        }
        let held = workload_of(key, context.control).and_then(|it| context.control.reservation(it));
        let queue = held.map(|it| it.admission.queue);
        if let Some(job) = self.jobs.get_mut(key) {
            job.last_queue = queue;
        }
        self.set_phase(key, JobPhase::Pending, None);
    }

    /// Stops a job that has lost its pods on some nodes. Returns whether it has to be [restarted](Self::restart).
    pub fn interrupt(&mut self, key: &Key, lost: &[Arc<str>], context: &mut Context) -> bool {
        let (Some(job), now) = (self.jobs.get_mut(key), context.clock.now) else { return false };
        if job.phase == JobPhase::Stopping {
            self.set_phase(key, JobPhase::Stopping, Some(now));
            return false;
        }
        if !job.interrupt(key, context) {
            return false;
        }
        for (pod, has_lost_node) in nodes::pods_to_restart(key, job.is_of_pods(), lost, context) {
            self.pods.restart(&pod, has_lost_node, context);
        }
        self.progress += 1;
        self.set_phase(key, JobPhase::Pending, None);
        release_nodes(key, context);
        true
    }

    /// Starts an interrupted job again, unless admission has stopped it since.
    pub fn restart(&mut self, key: &Key, context: &mut Context) {
        if self.phase(key) == Some(JobPhase::Pending) && nodes::submit_again(key, context) {
            self.start(key, context);
        }
    }

    pub fn start(&mut self, key: &Key, context: &mut Context) {
        let (Some(job), Some(object)) =
            (self.jobs.get_mut(key), context.store.get_without_status(key))
        else {
            return;
        };
        let (clock, control) = (context.clock, &*context.control);
        // An object from a cluster may have started before the run.
        let since = match clock.is_at_start() && job.phase != JobPhase::Pending {
            true => statuses::start_time(key, object, context).unwrap_or(clock.now),
            false => clock.now,
        };

        job.begin_run(key, since, context);
        job.start = (since, self.progress);
        let due = job.plan_end(key, object, since).map(|end| clock.now.max(end));
        if job.is_of_pods() {
            let pods: Vec<_> =
                control.gated_pods_of(&key.name).map(|it| it.key(Kind::Pod)).collect();
            for pod in &pods {
                self.pods.run(pod, context);
            }
        } else {
            nodes::start_recorded_pods(key, context);
            statuses::report(key, Progress::Running { since: &clock.at(since).text() }, context);
        }
        self.progress += 1;
        self.set_phase(key, JobPhase::Running, due);
    }

    fn set_phase(&mut self, key: &Key, phase: JobPhase, due: Option<Millis>) {
        let Some(job) = self.jobs.get_mut(key) else { return };
        job.phase = phase;
        if let Some(at) = std::mem::replace(&mut job.due, due) {
            self.timers.remove(&(at, key.clone()));
        }
        if let Some(at) = due {
            self.timers.insert((at, key.clone()));
        }
    }

    fn retire(&mut self, key: &Key, context: &mut Context) {
        self.count_as_deleted(key, context);
        if let Some(job) = self.jobs.get_mut(key) {
            job.end_stopping(context);
        }
        release_nodes(key, context);
        self.set_phase(key, JobPhase::Finished, None);
        self.jobs.remove(key);
    }
}

fn id_of(key: &Key, control: &Control) -> Option<WorkloadId> {
    control.workloads().id_of(workload_of(key, control)?)
}

fn workload_of<'a>(key: &'a Key, control: &'a Control) -> Option<&'a Name> {
    if key.kind == Kind::Workload { Some(&key.name) } else { control.workload_of(key) }
}
