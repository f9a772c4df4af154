//! Stand-ins for the controller of each kind of job, and for whoever owns a Workload that has none.

mod unfinished;
mod what_if;

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{EVICTED, FINISHED};
use quotum_control::{Control, OwnerReport};
use quotum_engine::QueueId;
use quotum_reconcile::{Change, Key, Name};
use quotum_usage::Millis;
use serde_json::Value;

use crate::api_server;
use crate::clock::Clock;
use crate::measurements::{Measurements, Run};
use crate::pods::Pods;
use crate::scheduler::{Job, Scheduler};
use crate::statuses::{self, Progress, true_condition};
use crate::store::Store;
use crate::summary::Unfinished;
pub use what_if::Assumption;

#[derive(Clone, Copy, Default)]
pub struct Timing {
    pub runs_for: Option<Millis>,
    pub stops_in: Millis,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Waiting,
    /// Its pods exist, and have no nodes.
    Pending,
    Running,
    Stopping,
    Finished,
}

#[derive(Default)]
struct Task {
    timing: Timing,
    phase: Phase,
    /// When it finishes running, or stopping.
    due: Option<Millis>,
    submitted: Millis,
    has_started: bool,
    /// When it last started, and how many times anything had by then.
    start: (Millis, u64),
    /// What its run time rests on.
    assumption: Assumption,
    /// It was deleted, and is already counted as such.
    is_written_off: bool,
    /// It is the Workload of some pods. They do the running, and it is only measured.
    is_of_pods: bool,
    /// Absent for a job that runs outside every queue.
    run: Option<Run>,
    last_queue: Option<QueueId>,
}

/// What the stand-ins read and write.
pub struct Context<'a> {
    pub store: &'a mut Store,
    pub control: &'a mut Control,
    pub measurements: &'a mut Measurements,
    pub scheduler: &'a mut Scheduler,
    pub clock: Clock,
}

impl Context<'_> {
    pub fn report(&mut self, key: &Key, progress: Progress) {
        if let Some(patch) =
            self.store.get(key).and_then(|it| statuses::patch(key, it, progress, self.control))
        {
            self.store.write(key, Change::PatchStatus(patch), self.clock);
        }
    }

    fn release_nodes(&mut self, key: &Key) {
        self.scheduler.release(&Job::Object(key.clone()), self.control.capacity_mut());
    }
}

#[derive(Default)]
pub struct Owners {
    tasks: BTreeMap<Key, Task>,
    timers: BTreeSet<(Millis, Key)>,
    deleted: Vec<Unfinished>,
    pub pods: Pods,
    /// How often a job has started, stopped or finished running.
    pub progress: u64,
}

impl Owners {
    /// Takes on a job or a bare Workload that has yet to finish, or changes the pace of one.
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
            self.take_on(key, object, context.clock).timing = timing;
        }
    }

    fn take_on(&mut self, key: &Key, object: &Value, clock: Clock) -> &mut Task {
        let submitted = clock.read(&object["metadata"]["creationTimestamp"]).unwrap_or(clock.now);
        self.tasks.entry(key.clone()).or_insert(Task { submitted, ..Task::default() })
    }

    pub fn next_timer(&self) -> Option<Millis> {
        self.timers.first().map(|(at, _)| *at).into_iter().chain(self.pods.next_timer()).min()
    }

    pub fn unfinished_count(&self) -> usize {
        self.tasks.values().filter(|task| task.phase != Phase::Finished).count()
    }

    /// Starts or stops the pods of an object that has changed.
    pub fn react(&mut self, key: &Key, context: &mut Context) {
        // Nodes and racks run nothing, and a look at one would unpack it.
        if context.store.is_packed(key) {
            return;
        }
        let Some(object) = context.store.get(key) else {
            self.pods.replace(key, context);
            return self.retire(key, context);
        };
        match key.kind {
            Kind::Pod => return self.run_pod(key, context),
            Kind::ResourceQuota => {
                let Some(patch) = api_server::follow_hard_limits(object) else { return };
                return context.store.write(key, Change::PatchStatus(patch), context.clock);
            }
            kind if kind.serving().is_some() || self.pods.has_timing(key) => {
                return self.pods.serve(key, context);
            }
            Kind::Job
                if self.pods.are_charged(key, object, context) && self.tasks.contains_key(key) =>
            {
                self.tasks
                    .remove(key)
                    .into_iter()
                    .for_each(|task| self.pods.adopt(key, task.timing));
                return self.pods.serve(key, context);
            }
            Kind::Workload
                if context.control.gated_pods_of(&key.name).next().is_some()
                    && !self.tasks.contains_key(key)
                    && !statuses::has_ended(key.kind, object) =>
            {
                self.take_on(key, object, context.clock).is_of_pods = true;
            }
            _ => {}
        }
        let Some(task) = self.tasks.get_mut(key) else { return };
        let (now, is_deleting) =
            (context.clock.now, !object["metadata"]["deletionTimestamp"].is_null());
        let should_run = match key.kind {
            Kind::Workload => context.control.workloads().may_run(&key.name),
            kind => !statuses::is_suspended(kind, object) && !is_deleting,
        };
        let ending = true_condition(object, FINISHED).filter(|_| task.is_of_pods);
        let is_abandoned = is_deleting || ending.is_some_and(|it| it["reason"] == "OwnerNotFound");
        match task.phase {
            Phase::Waiting if should_run => self.schedule(key, context),
            Phase::Pending if !should_run => {
                if let Some(queue) = task.last_queue
                    && !is_abandoned
                {
                    context.measurements.evict_unscheduled(queue);
                }
                self.enter(key, Phase::Stopping, Some(now));
            }
            Phase::Running if ending.is_some() && !is_abandoned => {
                self.enter(key, Phase::Running, Some(now));
            }
            Phase::Running if !should_run => {
                let stopped_at = now + task.timing.stops_in;
                task.run
                    .take()
                    .into_iter()
                    .filter(|_| !is_abandoned)
                    .for_each(|run| context.measurements.evict_run(run, stopped_at));
                self.progress += 1;
                self.enter(key, Phase::Stopping, Some(stopped_at));
            }
            // An object from a cluster may have been evicted or deleted, and still have pods.
            Phase::Waiting
                if !task.is_of_pods
                    && (statuses::has_pods(key.kind, object) || is_leaving(key, context)) =>
            {
                let stopped_at =
                    now.max(stopping_since(key, context).unwrap_or(now) + task.timing.stops_in);
                self.enter(key, Phase::Stopping, Some(stopped_at));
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
        if !self.tasks.contains_key(&workload) {
            self.react(&workload, context);
        }
        if self.tasks.get(&workload).is_some_and(|task| task.phase == Phase::Running) {
            self.pods.run(key, context);
        }
    }

    pub fn delete(&mut self, key: &Key, context: &mut Context) {
        if key.kind == Kind::Pod {
            return self.pods.delete(key, context);
        }
        let lingers = (self.tasks.get(key)).is_some_and(|task| {
            matches!(task.phase, Phase::Running | Phase::Stopping)
                && task.timing.stops_in > Millis::ZERO
        });
        self.write_off(key, context);
        context.store.delete(key, lingers, context.clock);
    }

    /// Fires one timer that is due. Returns whether there was any.
    pub fn fire(&mut self, context: &mut Context) -> bool {
        let Some((_, key)) =
            self.timers.first().filter(|(at, _)| *at <= context.clock.now).cloned()
        else {
            return self.pods.fire(context);
        };
        let (Some(task), Some(object)) = (self.tasks.get_mut(&key), context.store.get(&key)) else {
            self.retire(&key, context);
            return true;
        };
        let (succeeds, is_of_pods) = (task.phase == Phase::Running, task.is_of_pods);
        let is_deleting = !object["metadata"]["deletionTimestamp"].is_null();
        task.run
            .take()
            .into_iter()
            .for_each(|run| context.measurements.finish_run(run, context.clock.now));
        self.progress += u64::from(succeeds);
        self.enter(&key, if succeeds { Phase::Finished } else { Phase::Waiting }, None);
        context.release_nodes(&key);
        if !is_of_pods {
            let workload = workload_of(&key, context.control);
            let charged = workload.into_iter().flat_map(|it| context.control.pods_under(it));
            let mut pods = context.store.pods_of(&key);
            // A snapshot's pods can be those of a child that the snapshot lacks.
            let is_recorded = |pod: &Key| {
                context.store.get(pod).is_some_and(|it| context.store.is_from_elsewhere(it))
            };
            pods.extend(charged.map(|it| it.key(Kind::Pod)).filter(is_recorded));
            pods.iter().for_each(|pod| context.store.delete(pod, false, context.clock));
            let at = &context.clock.text();
            context.report(
                &key,
                if succeeds { Progress::Succeeded { at } } else { Progress::Stopped },
            );
            is_deleting.then(|| context.store.delete(&key, false, context.clock));
        }
        true
    }

    /// A job that comes with its pods, or was running before the run began, waits for no node.
    fn schedule(&mut self, key: &Key, context: &mut Context) {
        let workload =
            workload_of(key, context.control).filter(|_| context.scheduler.has_nodes).cloned();
        let request =
            workload.filter(|name| !has_bound_pods(key, name, context)).and_then(|name| {
                Some((
                    context.control.shape_of(&name)?,
                    context.control.reservation(&name)?.admission.clone(),
                ))
            });
        let (Some((shape, admission)), Some(object)) = (request, context.store.get(key)) else {
            return self.start(key, context);
        };
        let was_running = context.clock.is_at_start() && !object["status"]["startTime"].is_null();
        if context.scheduler.submit(
            Job::Object(key.clone()),
            &shape,
            &admission,
            context.control.capacity_mut(),
        ) {
            self.start(key, context);
        } else if was_running {
            context.release_nodes(key);
            self.start(key, context);
        } else {
            self.tasks
                .entry(key.clone())
                .and_modify(|task| task.last_queue = Some(admission.queue));
            self.enter(key, Phase::Pending, None);
            context.report(key, Progress::Pending);
        }
    }

    pub fn start(&mut self, key: &Key, context: &mut Context) {
        let (Some(task), Some(object)) = (self.tasks.get_mut(key), context.store.get(key)) else {
            return;
        };
        let (clock, control) = (context.clock, &*context.control);
        // An object from a cluster may have started before the run.
        let earlier =
            clock.read(statuses::start_time(key.kind, object)).filter(|_| clock.is_at_start());
        let since = earlier.unwrap_or(clock.now);

        let hold = workload_of(key, control).and_then(|it| control.reservation(it));
        task.run =
            hold.map(|hold| context.measurements.begin_run(&hold.admission, clock.now, control));
        if let Some(run) = task.run {
            task.last_queue = Some(run.queue);
            if !std::mem::replace(&mut task.has_started, true) {
                context
                    .measurements
                    .count_wait(Some(run.queue), (since - task.submitted).max(Millis::ZERO));
            }
        }
        task.start = (since, self.progress);
        let due = task.timing.runs_for.map(|length| clock.now.max(since + length));
        if task.is_of_pods {
            let pods: Vec<_> =
                control.gated_pods_of(&key.name).map(|it| it.key(Kind::Pod)).collect();
            pods.iter().for_each(|pod| self.pods.run(pod, context));
        } else {
            context.report(key, Progress::Running { since: &Clock { now: since, ..clock }.text() });
        }
        self.progress += 1;
        self.enter(key, Phase::Running, due);
    }

    fn enter(&mut self, key: &Key, phase: Phase, due: Option<Millis>) {
        let Some(task) = self.tasks.get_mut(key) else { return };
        task.phase = phase;
        if let Some(at) = std::mem::replace(&mut task.due, due) {
            self.timers.remove(&(at, key.clone()));
        }
        self.timers.extend(due.map(|at| (at, key.clone())));
    }

    fn retire(&mut self, key: &Key, context: &mut Context) {
        self.write_off(key, context);
        context.release_nodes(key);
        self.enter(key, Phase::Finished, None);
        self.tasks.remove(key);
    }
}

fn workload_of<'a>(key: &'a Key, control: &'a Control) -> Option<&'a Name> {
    if key.kind == Kind::Workload { Some(&key.name) } else { control.workload_of(key) }
}

fn has_bound_pods(key: &Key, workload: &Name, context: &Context) -> bool {
    let mut pods = context
        .store
        .pods_of(key)
        .into_iter()
        .chain(context.control.gated_pods_of(workload).map(|it| it.key(Kind::Pod)));
    pods.any(|pod| context.store.get(&pod).is_some_and(|it| it["spec"]["nodeName"].is_string()))
}

fn is_leaving(key: &Key, context: &Context) -> bool {
    let is_deleting = |it: &Value| !it["metadata"]["deletionTimestamp"].is_null();
    key.kind == Kind::Workload
        && (context.control.owner_patch(&key.name, OwnerReport::Stopped).is_some()
            || (context.clock.is_at_start() && context.store.get(key).is_some_and(is_deleting)))
}

/// When an object from a cluster was told to stop.
fn stopping_since(key: &Key, context: &Context) -> Option<Millis> {
    let workload = workload_of(key, context.control).map(|it| it.key(Kind::Workload));
    let evicted = workload.and_then(|it| true_condition(context.store.get(&it)?, EVICTED));
    let deleted = &context.store.get(key)?["metadata"]["deletionTimestamp"];
    let times = evicted.map(|it| &it["lastTransitionTime"]).into_iter().chain([deleted]);
    times.filter_map(|it| context.clock.read(it)).min().filter(|_| context.clock.is_at_start())
}
