//! Stand-ins for the Job controller, and for whoever owns a Workload that has no Job.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{ADMITTED, EVICTED, FINISHED};
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_control::{Change, Control, Explanation, Key, Name, Reason};
use quotum_engine::QueueId;
use serde_json::{Value, json};

use crate::api_server::is_managed;
use crate::clock::{Clock, Millis};
use crate::meter::{Meter, Run};
use crate::scheduler::{Job, Scheduler};
use crate::store::Store;
use crate::summary::Unfinished;

#[derive(Clone, Copy, Default)]
pub struct Pace {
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
    pace: Pace,
    phase: Phase,
    /// When it finishes running, or stopping.
    due: Option<Millis>,
    submitted: Millis,
    has_started: bool,
    /// It was deleted, and is already counted as such.
    is_written_off: bool,
    /// Absent for a Job that runs outside every queue.
    run: Option<Run>,
    last_queue: Option<QueueId>,
}

/// What the stand-ins read and write.
pub struct Stage<'a> {
    pub store: &'a mut Store,
    pub control: &'a mut Control,
    pub meter: &'a mut Meter,
    pub scheduler: &'a mut Scheduler,
    pub clock: Clock,
}

#[derive(Default)]
pub struct Owners {
    tasks: BTreeMap<Key, Task>,
    timers: BTreeSet<(Millis, Key)>,
    deleted: Vec<Unfinished>,
}

impl Owners {
    /// Takes on a Job or a bare Workload that has yet to finish, or changes the pace of one.
    pub fn adopt(&mut self, key: &Key, object: &Value, pace: Pace, clock: Clock) {
        let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let is_ours = match key.kind {
            Kind::Job => {
                ["Complete", "Failed"].iter().all(|it| true_condition(object, it).is_none())
            }
            Kind::Workload => {
                !owners.any(|it| it["apiVersion"] == Kind::Job.api_version())
                    && true_condition(object, FINISHED).is_none()
            }
            _ => false,
        };
        if is_ours {
            let submitted =
                clock.read(&object["metadata"]["creationTimestamp"]).unwrap_or(clock.now);
            let new = Task { submitted, ..Task::default() };
            self.tasks.entry(key.clone()).or_insert(new).pace = pace;
        }
    }

    pub fn next_timer(&self) -> Option<Millis> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// Starts or stops the pods of an object that has changed.
    pub fn react(&mut self, key: &Key, stage: &mut Stage) {
        let Some(task) = self.tasks.get_mut(key) else { return };
        let Some(object) = stage.store.get(key) else {
            self.retire(key, stage);
            return;
        };
        let should_run = match key.kind {
            Kind::Job => {
                object["spec"]["suspend"] != true
                    && object["metadata"]["deletionTimestamp"].is_null()
            }
            _ => stage.control.may_run(&key.name),
        };
        match task.phase {
            Phase::Waiting if should_run => self.schedule(key, stage),
            Phase::Pending if !should_run => {
                let is_deleting = !object["metadata"]["deletionTimestamp"].is_null();
                task.last_queue
                    .iter()
                    .filter(|_| !is_deleting)
                    .for_each(|it| stage.meter.of(*it).evictions += 1);
                self.enter(key, Phase::Stopping, Some(stage.clock.now));
            }
            Phase::Running if !should_run => {
                let stopped_at = stage.clock.now + task.pace.stops_in;
                if let Some(run) =
                    task.run.take().filter(|_| object["metadata"]["deletionTimestamp"].is_null())
                {
                    stage.meter.evict(run, stopped_at);
                }
                self.enter(key, Phase::Stopping, Some(stopped_at));
            }
            // An object from a cluster may have been evicted or deleted, and still have pods.
            Phase::Waiting
                if object["status"]["active"].as_i64() > Some(0) || is_leaving(key, stage) =>
            {
                let since = stopping_since(key, stage).unwrap_or(stage.clock.now);
                let stopped_at = stage.clock.now.max(since + task.pace.stops_in);
                self.enter(key, Phase::Stopping, Some(stopped_at));
            }
            _ => {}
        }
    }

    pub fn delete(&mut self, key: &Key, stage: &mut Stage) {
        let lingers = self.tasks.get(key).is_some_and(|task| {
            matches!(task.phase, Phase::Running | Phase::Stopping) && task.pace.stops_in > 0
        });
        self.write_off(key, stage);
        stage.store.delete(key, lingers, stage.clock);
    }

    /// Fires one timer that is due. Returns whether there was any.
    pub fn fire(&mut self, stage: &mut Stage) -> bool {
        let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= stage.clock.now).cloned()
        else {
            return false;
        };
        let (Some(task), Some(object)) = (self.tasks.get_mut(&key), stage.store.get(&key)) else {
            self.retire(&key, stage);
            return true;
        };
        let (succeeds, now) = (task.phase == Phase::Running, stage.clock.text());
        let is_deleting = !object["metadata"]["deletionTimestamp"].is_null();
        let patch = match (key.kind, succeeds) {
            (Kind::Job, true) => Some(json!({
                "active": null, "ready": null, "completionTime": now,
                "succeeded": object["spec"]["completions"].as_i64().unwrap_or(pod_count(object)),
                "conditions": [{"type": "Complete", "status": "True", "lastTransitionTime": now}],
            })),
            (Kind::Job, false) => Some(json!({"active": null, "ready": null})),
            (_, true) => stage.control.success_patch(&key.name),
            (_, false) => stage.control.release_patch(&key.name),
        };
        task.run.take().into_iter().for_each(|run| stage.meter.finish(run, stage.clock.now));
        stage.scheduler.release(&Job::Object(key.clone()), stage.control.engine_mut());
        stage
            .store
            .pods_of(&key)
            .iter()
            .for_each(|pod| stage.store.delete(pod, false, stage.clock));
        self.enter(&key, if succeeds { Phase::Finished } else { Phase::Waiting }, None);
        patch
            .into_iter()
            .for_each(|it| stage.store.write(&key, Change::PatchStatus(it), stage.clock));
        if is_deleting {
            stage.store.delete(&key, false, stage.clock);
        }
        true
    }

    /// A job that comes with its pods, or was running before the run began, waits for no node.
    fn schedule(&mut self, key: &Key, stage: &mut Stage) {
        let workload =
            workload_of(key, stage.control).filter(|_| stage.scheduler.has_nodes).cloned();
        let request = workload.filter(|_| stage.store.pods_of(key).is_empty()).and_then(|name| {
            Some((
                stage.control.shape_of(&name)?,
                stage.control.standing(&name)?.hold()?.admission.clone(),
            ))
        });
        let (Some((shape, admission)), Some(object)) = (request, stage.store.get(key)) else {
            return self.start(key, stage);
        };
        let (job, engine) = (Job::Object(key.clone()), stage.control.engine_mut());
        if stage.scheduler.submit(job.clone(), &shape, &admission, engine) {
            return self.start(key, stage);
        }
        if stage.clock.now == 0 && !object["status"]["startTime"].is_null() {
            stage.scheduler.release(&job, engine);
            return self.start(key, stage);
        }
        self.tasks.entry(key.clone()).and_modify(|task| task.last_queue = Some(admission.queue));
        self.enter(key, Phase::Pending, None);
        if key.kind == Kind::Job {
            let patch = json!({"active": pod_count(object)});
            stage.store.write(key, Change::PatchStatus(patch), stage.clock);
        }
    }

    pub fn start(&mut self, key: &Key, stage: &mut Stage) {
        let (Some(task), Some(object)) = (self.tasks.get_mut(key), stage.store.get(key)) else {
            return;
        };
        let (clock, control) = (stage.clock, &*stage.control);
        // An object from a cluster may have started before the run.
        let recorded = match key.kind {
            Kind::Job => Some(&object["status"]["startTime"]),
            _ => true_condition(object, ADMITTED).map(|it| &it["lastTransitionTime"]),
        };
        let earlier = recorded.and_then(|it| clock.read(it)).filter(|_| clock.now == 0);
        let since = earlier.unwrap_or(clock.now);

        let hold = workload_of(key, control).and_then(|it| control.standing(it)?.hold());
        task.run = hold.map(|hold| Run::new(control.engine(), &hold.admission, clock.now));
        if let Some(run) = task.run {
            task.last_queue = Some(run.queue);
            if !std::mem::replace(&mut task.has_started, true) {
                stage.meter.of(run.queue).waits.push((since - task.submitted).max(0));
            }
        }
        let due = task.pace.runs_for.map(|length| clock.now.max(since + length));
        if key.kind == Kind::Job {
            let (pods, since) = (pod_count(object), Clock { now: since, ..clock }.text());
            let patch = json!({"active": pods, "ready": pods, "startTime": since});
            stage.store.write(key, Change::PatchStatus(patch), clock);
        }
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

    fn retire(&mut self, key: &Key, stage: &mut Stage) {
        self.write_off(key, stage);
        stage.scheduler.release(&Job::Object(key.clone()), stage.control.engine_mut());
        self.enter(key, Phase::Finished, None);
        self.tasks.remove(key);
    }

    /// Counts it as unfinished while it can still be said which queue it was in.
    fn write_off(&mut self, key: &Key, stage: &mut Stage) {
        let Some(task) = self.tasks.get_mut(key).filter(|task| !task.is_written_off) else {
            return;
        };
        self.deleted.extend(describe(key, task, stage).map(|mut job| {
            job.never_started
                .iter_mut()
                .for_each(|why| why.message.insert_str(0, "deleted while waiting: "));
            job
        }));
        task.is_written_off = true;
    }

    pub fn unfinished(&self, stage: &mut Stage, each: impl FnMut(Unfinished)) {
        let present = self.tasks.iter().filter(|(_, task)| !task.is_written_off);
        let present = present.filter_map(|(key, task)| describe(key, task, stage));
        self.deleted.iter().cloned().chain(present).for_each(each);
    }
}

/// Absent if it finished, or is no business of any queue.
fn describe(key: &Key, task: &Task, stage: &mut Stage) -> Option<Unfinished> {
    let (name, control) = (key.name.to_string(), &mut *stage.control);
    if task.phase == Phase::Finished || task.has_started {
        let job = Unfinished { name, queue: task.last_queue, never_started: None };
        return (task.phase != Phase::Finished).then_some(job);
    }
    let object = stage.store.get(key).unwrap_or(&Value::Null);
    let local_queue = match key.kind {
        Kind::Job if !object.is_null() && !is_managed(object, control) => return None,
        Kind::Job => &object["metadata"]["labels"][QUEUE_NAME],
        _ => &object["spec"]["queueName"],
    };
    let local_queue = key.name.sibling(local_queue.as_str().unwrap_or_default());
    let queue = control.cluster_queue_of(&local_queue).map(str::to_owned);
    let why = (stage.scheduler.why_pending(&Job::Object(key.clone())))
        .or_else(|| workload_of(key, control).cloned().and_then(|it| control.explain(&it)))
        .unwrap_or_else(|| {
            let message = control.obstacle_to_workload(&key.name);
            Explanation {
                reason: Reason::Inadmissible,
                message: message.unwrap_or("it ended unstarted".into()),
            }
        });
    Some(Unfinished {
        name,
        queue: queue.map(|it| control.engine_mut().queue(&it)),
        never_started: Some(why),
    })
}

fn workload_of<'a>(key: &'a Key, control: &'a Control) -> Option<&'a Name> {
    if key.kind == Kind::Job { control.workload_of(&key.name) } else { Some(&key.name) }
}

fn is_leaving(key: &Key, stage: &Stage) -> bool {
    let is_deleting = |it: &Value| !it["metadata"]["deletionTimestamp"].is_null();
    key.kind == Kind::Workload
        && (stage.control.release_patch(&key.name).is_some()
            || (stage.clock.now == 0 && stage.store.get(key).is_some_and(is_deleting)))
}

/// When an object from a cluster was told to stop.
fn stopping_since(key: &Key, stage: &Stage) -> Option<Millis> {
    let workload = workload_of(key, stage.control).map(|it| it.key(Kind::Workload));
    let evicted = workload.and_then(|it| true_condition(stage.store.get(&it)?, EVICTED));
    let deleted = &stage.store.get(key)?["metadata"]["deletionTimestamp"];
    let times = evicted.map(|it| &it["lastTransitionTime"]).into_iter().chain([deleted]);
    times.filter_map(|it| stage.clock.read(it)).min().filter(|_| stage.clock.now == 0)
}

fn true_condition<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    conditions.find(|it| it["type"] == type_ && it["status"] == "True")
}

fn pod_count(job: &Value) -> i64 {
    let (parallelism, completions) = (&job["spec"]["parallelism"], &job["spec"]["completions"]);
    parallelism.as_i64().unwrap_or(1).min(completions.as_i64().unwrap_or(i64::MAX))
}
