//! Stopping a run at the moment of a question, and going on from there to answer it.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_api::kueue::names::annotations::WORKLOAD;
use quotum_control::{Control, Explanation, WaitReason};
use quotum_engine::{Decision, WorkloadId};
use quotum_reconcile::{Key, Name};
use quotum_usage::{GpuTime, Millis};
use serde_json::Value;

use super::{Error, Simulation};

use crate::owners::Assumption;
use crate::scheduler::Job;
use crate::script::{Action, ScheduledInput};
use crate::statuses;

#[derive(Default)]
pub(super) struct Question {
    pub is_snapshot: bool,
    pub last_manifest: Millis,
    pub change: VecDeque<ScheduledInput>,
    pub change_brings_nodes: bool,
    /// The present instant has its input, and nothing has been decided in it.
    pub is_undecided: bool,
    /// Nobody will look at a status any more.
    pub is_forecast: bool,
    pub preemptor: Option<WorkloadId>,
    pub victims: Vec<Name>,
}

impl Question {
    pub fn note(&mut self, control: &Control) {
        for decision in control.decisions() {
            if let Decision::Evicted { victim, preemptor, .. } = decision
                && Some(*preemptor) == self.preemptor
            {
                self.victims.extend(control.workloads().job_name_of(*victim));
            }
        }
    }
}

/// Where a job is.
pub enum Standing {
    Running,
    Finished,
    Waiting(Explanation),
}

pub struct Forecast {
    pub starts_in: Option<SignedDuration>,
    pub assumption: Assumption,
    /// Running jobs for whose end there is no guess, and which are taken to run for ever.
    pub endless_jobs: usize,
    pub victims: Vec<Name>,
}

#[derive(Clone, Copy, Default)]
pub struct GpuLevel {
    pub used: f64,
    pub quota: f64,
    /// The integral of `used` since the start.
    pub used_time: GpuTime,
}

pub struct GpuLevels {
    pub queues: BTreeMap<String, GpuLevel>,
    /// All nominal quota, that of cohorts included.
    pub capacity: f64,
}

impl Simulation {
    pub fn gpu_levels(&mut self) -> GpuLevels {
        let queues = self.control.catalog().quotas().queue_ids().map(|id| {
            let level = self.measurements.queue(id).map_or_else(GpuLevel::default, |it| GpuLevel {
                used: (it.owned.level() + it.borrowed.level()).to_f64(),
                quota: it.nominal.level().to_f64(),
                used_time: it.owned.until(self.clock.now) + it.borrowed.until(self.clock.now),
            });
            (self.control.capacity().name_of(id).into(), level)
        });
        GpuLevels {
            queues: queues.collect(),
            capacity: self.measurements.nominal().level().to_f64(),
        }
    }

    pub fn row_name(&self, id: WorkloadId) -> Option<String> {
        self.rows.name_of(id)
    }

    /// The moment of a question that names none: when the last manifest is applied.
    pub fn moment(&self, until: Option<SignedDuration>) -> SignedDuration {
        until.unwrap_or(SignedDuration::from(self.question.last_manifest))
    }

    /// Runs up to the moment. A snapshot is left as it was taken, since its controller may lag.
    pub fn reach(&mut self, until: Option<SignedDuration>) -> Result<(), Error> {
        if self.question.is_snapshot
            && until.is_none()
            && self.question.last_manifest == Millis::ZERO
        {
            self.question.is_undecided = true;
            self.arrive(Millis::ZERO)?;
            self.measurements.update(&mut self.control, Millis::ZERO);
            return Ok(());
        }
        self.run(Some(self.moment(until)), |_, _| {})
    }

    pub fn now(&self) -> Timestamp {
        self.clock.timestamp()
    }

    pub fn control(&mut self) -> &mut Control {
        &mut self.control
    }

    pub fn has(&self, key: &Key) -> bool {
        self.store.contains(key)
    }

    /// The objects of the scenario's change, until it is applied.
    pub fn change(&self) -> impl Iterator<Item = &Key> {
        self.question.change.iter().map(|it| &it.key)
    }

    /// In the order of their names.
    pub fn objects_of(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Value)> {
        self.store.of_kind(kind)
    }

    /// The scenario's change will be applied then, after all else that is.
    pub fn schedule_change(&mut self, at: SignedDuration) {
        let at = Millis::from(at);
        let later = self.inputs.split_off(self.inputs.partition_point(|it| it.at <= at));
        self.input_count += self.question.change.len();
        self.inputs.extend(
            self.question.change.drain(..).map(|it| ScheduledInput { at, ..it }).chain(later),
        );
        self.scheduler.has_nodes |= self.question.change_brings_nodes;
    }

    /// Applies the scenario's change now, and returns the objects in it. Nothing is decided yet.
    pub fn apply_change(&mut self) -> Result<Vec<Key>, Error> {
        let keys = self.change().cloned().collect();
        self.schedule_change(SignedDuration::from(self.clock.now));
        self.question.is_undecided = true;
        self.arrive(self.clock.now).map(|()| keys)
    }

    /// Decides all that can be with no time passing, and with victims that stop at once.
    pub fn settle_at_once(&mut self) -> Result<(), Error> {
        let (owners, _, context) = self.split();
        owners.stop_at_once(&context);
        self.play(self.clock.now)
    }

    /// The jobs that run, each with a mark that changes if it starts again.
    pub fn running(&self) -> BTreeMap<String, i64> {
        let objects =
            self.owners.running(&self.control).map(|(name, mark)| (name.to_string(), mark as i64));
        let mut all = BTreeMap::new();
        objects
            .chain(self.rows.running().map(|(name, since)| (name, since.0)))
            .for_each(|(name, mark)| *all.entry(name).or_default() += mark + 1);
        all
    }

    /// The job of that name, or else the pod, or else the Workload.
    pub fn find(&self, name: &Name) -> Option<Key> {
        let jobs = self.control.catalog().job_kinds().iter().copied().filter(|it| *it != Kind::Pod);
        let mut keys =
            jobs.chain([Kind::Job, Kind::Pod, Kind::Workload]).map(|kind| name.key(kind));
        keys.find(|it| self.store.contains(it) || self.owners.pods.gpu_pods.refusal(it).is_some())
    }

    /// Of a server's several, one that waits.
    pub fn workload_of(&self, key: &Key) -> Option<Name> {
        let (control, object) = (&self.control, self.store.get(key)?);
        let of_pod = |pod: &Key| {
            let started_by =
                || {
                    Some(pod.name.sibling(
                        self.store.get(pod)?["metadata"]["annotations"][WORKLOAD].as_str()?,
                    ))
                };
            control.workload_of_pod(&pod.name).cloned().or_else(started_by)
        };
        match key.kind {
            Kind::Workload => Some(key.name.clone()),
            Kind::Pod => of_pod(key),
            kind if kind.serving().is_some() => {
                let pods = self.store.of_kind(Kind::Pod).filter(|(pod, it)| {
                    pod.name.namespace == key.name.namespace && is_made_by(it, object)
                });
                pods.filter_map(|(pod, _)| of_pod(pod))
                    .min_by_key(|it| control.workloads().may_run(it))
            }
            _ => control.workload_of(key).cloned(),
        }
    }

    pub fn standing(&mut self, key: &Key) -> Standing {
        if let Some(why) = self.owners.pods.gpu_pods.refusal(key) {
            return Standing::Waiting(Explanation::new(
                WaitReason::Refused,
                format!("the webhook refuses it: {why}"),
            ));
        }
        let workload = self.workload_of(key);
        let task = self.task_of(key, workload.as_ref());
        match self.progress(key, &task) {
            (true, _) => Standing::Running,
            (_, true) => Standing::Finished,
            _ => (self.scheduler.why_pending(&Job::Object(task), self.control.capacity()))
                .or_else(|| self.control.limits().explain_gated_pod(&key.name))
                .or_else(|| {
                    let id = self.control.workloads().id_of(workload.as_ref()?)?;
                    self.control.explain(id)
                })
                .map_or_else(
                    || Standing::Waiting(self.obstacle(key, workload.as_ref())),
                    Standing::Waiting,
                ),
        }
    }

    fn obstacle(&self, key: &Key, workload: Option<&Name>) -> Explanation {
        let mut groups = self.control.groups_without_workload();
        let of_group = groups
            .find(|(it, ..)| *it == key || Some(&it.name) == workload)
            .map(|(.., why)| why.to_owned());
        let otherwise = if workload.is_some() {
            "it is being stopped, and will queue again"
        } else if self.store.get(key).is_some_and(|it| it["spec"]["replicas"] == 0) {
            "it has no replicas"
        } else {
            "it is in no queue, and has not been started"
        };
        match self.control.obstacle_to_workload(key).or(of_group) {
            Some(why) => Explanation::new(WaitReason::NoWorkload, why),
            None => Explanation::new(WaitReason::NotStarted, otherwise),
        }
    }

    /// What the simulator plays in its place.
    fn task_of(&self, key: &Key, workload: Option<&Name>) -> Key {
        let job = workload.and_then(|it| self.find(&self.control.workloads().job_name(it)));
        let mut candidates = [Some(key.clone()), workload.map(|it| it.key(Kind::Workload)), job]
            .into_iter()
            .flatten();
        candidates.find(|it| self.owners.is_running(it).is_some()).unwrap_or_else(|| key.clone())
    }

    /// Whether it runs, and whether it has ended.
    fn progress(&self, key: &Key, task: &Key) -> (bool, bool) {
        let Some(object) = self.store.get(key) else { return (false, true) };
        match (key.kind, object["status"]["phase"].as_str()) {
            (Kind::Pod, Some("Succeeded" | "Failed")) => (false, true),
            (Kind::Pod, Some("Running")) => (true, false),
            (Kind::Pod, _) if self.control.limits().explain_gated_pod(&key.name).is_some() => {
                (false, false)
            }
            _ => self.owners.is_running(task).unwrap_or_else(|| {
                let has_ended = key.kind != Kind::Pod && statuses::has_ended(key.kind, object);
                let pods = self.store.pods_of(key);
                (
                    pods.iter().any(|it| {
                        self.store.get(it).is_some_and(|pod| pod["status"]["phase"] == "Running")
                    }),
                    has_ended,
                )
            }),
        }
    }

    /// Goes on, with nothing new arriving, until the job starts or never will.
    pub fn forecast(&mut self, key: &Key) -> Result<Forecast, Error> {
        let (now, workload) = (self.clock.now, self.workload_of(key));
        self.inputs.retain(|it| matches!(it.action, Action::Delete));
        self.rows.drop_unsubmitted();
        let preemptor = workload.as_ref().and_then(|it| self.control.workloads().id_of(it));
        let stopping = preemptor.map_or(Vec::new(), |it| self.control.capacity().victims_of(it));
        self.question.victims =
            stopping.iter().filter_map(|it| self.control.workloads().job_name_of(*it)).collect();
        (self.question.preemptor, self.question.is_forecast) = (preemptor, true);
        let (owners, _, mut context) = self.split();
        let endless_jobs = owners.assume_run_times(&mut context);

        let (task, mut starts_in) = (self.task_of(key, workload.as_ref()), None);
        while let Some(next) =
            self.next_event(false).filter(|_| starts_in.is_none() && self.store.contains(key))
        {
            self.play(next)?;
            let has_started =
                self.store.contains(key) && self.progress(key, &task) != (false, false);
            starts_in = has_started.then(|| SignedDuration::from(next - now));
        }
        let mut victims = std::mem::take(&mut self.question.victims);
        victims.sort_unstable();
        victims.dedup();
        Ok(Forecast {
            starts_in,
            assumption: self.owners.weakest_assumption(),
            endless_jobs,
            victims,
        })
    }
}

/// A Deployment owns its pods through a ReplicaSet, whose name starts with its own.
fn is_made_by(pod: &Value, server: &Value) -> bool {
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let is_set_of = |name: &str| {
        name.rsplit_once('-').is_some_and(|(stem, _)| server["metadata"]["name"] == stem)
    };
    owners.any(|it| {
        it["uid"] == server["metadata"]["uid"]
            || (it["kind"] == "ReplicaSet" && it["name"].as_str().is_some_and(is_set_of))
    })
}
