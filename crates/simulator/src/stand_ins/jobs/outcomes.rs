//! What has become of each job that is an object.

use quotum_api::Kind;
use quotum_api::kueue::names::annotations::WORKLOAD;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_control::{Control, Explanation, WaitReason};
use quotum_engine::{QueueId, WorkloadId};
use quotum_ledger::{Gpus, Millis};
use quotum_lifecycle::{DeactivationCause, EvictionReason};
use quotum_reconcile::Key;
use serde_json::Value;

use super::{JobControllers, JobPhase, SimulatedJob, id_of, workload_of};
use crate::api_server::Store;
use crate::context::Context;
use crate::measurements::{Fate, JobName, JobOutcome};
use crate::stand_ins::job_pods::{milli_gpus, node_of};
use crate::stand_ins::scheduler::JobId;

impl JobControllers {
    /// Notes what a new Workload of pods is for, since that cannot be seen once its pods are gone. The pod that replaces an
    /// evicted one is the same job, and carries on its delay.
    pub(super) fn follow_pods(&mut self, key: &Key, context: &mut Context) {
        let Some(job) = self.jobs.get_mut(key) else { return };
        let name = context.control.workloads().job_name(&key.name);
        let local_queue = context.store.get(key).and_then(|it| it["spec"]["queueName"].as_str());
        job.last_queue = queue_of(key, local_queue.unwrap_or_default(), context.control);
        job.gpus = gpus_of(key, context.store, context.control).unwrap_or_default();
        let mut just_ended = self
            .ended
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, it)| it.end == Some(context.clock.now));
        let is_replaced = |it: &JobOutcome| {
            it.kept_since.is_none() && matches!(&it.name, JobName::Object(it) if *it == name)
        };
        if let Some((at, _)) = just_ended.find(|(_, it)| is_replaced(it)) {
            let earlier = self.ended.remove(at);
            (job.submitted, job.history) = (earlier.submitted, earlier.history);
        }
        job.of_pods = Some(name);
    }

    pub fn partly_admitted(&self) -> usize {
        self.jobs.values().filter(|it| it.has_run_short).count()
    }

    /// How many pods and parents of pods ask for checkpoints, which only a job that is played as a whole can keep.
    pub fn unkept_checkpoints(&self) -> usize {
        let of_pods = self.jobs.values().filter(|it| it.is_of_pods());
        self.pods.with_checkpoints()
            + of_pods.filter(|it| it.timing.checkpoint_every.is_some()).count()
    }

    pub fn deleted_after_eviction(&self) -> usize {
        self.ended.iter().filter(|it| it.kept_since.is_none() && it.history.evictions > 0).count()
    }

    /// Counts a job as deleted while it can still be said which queue it was in.
    pub(super) fn count_as_deleted(&mut self, key: &Key, context: &mut Context) {
        let Some(job) = self.jobs.get_mut(key).filter(|job| !job.is_counted_as_deleted) else {
            return;
        };
        self.ended.extend(unfinished(key, job, context).map(|it| it.deleted(context.clock.now)));
        job.is_counted_as_deleted = true;
    }

    /// The jobs and pods outside every queue that ask for whole GPUs and have run, leaving out those of a real cluster,
    /// whose pods say where they are.
    pub fn unqueued_gpu_jobs(&self, store: &Store, control: &Control) -> Vec<Key> {
        let is_simulated =
            |key: &Key| store.get(key).is_some_and(|it| !store.is_from_elsewhere(it));
        let have_run =
            self.jobs.iter().filter(|(_, it)| it.phase != JobPhase::Waiting).map(|(key, _)| key);
        let jobs = have_run.filter(|key| {
            workload_of(key, control).is_none() && self.jobs[*key].last_queue.is_none()
        });
        let pods = store.of_kind(Kind::Pod).filter(|(key, pod)| {
            pod["status"]["phase"].is_string()
                && node_of(pod).is_none()
                && pod["metadata"]["annotations"][WORKLOAD].is_null()
                && control.workload_of_pod(&key.name).is_none()
        });
        let all = jobs.chain(pods.map(|(key, _)| key));
        all.filter(|key| is_simulated(key) && gpus_of(key, store, control).is_some())
            .cloned()
            .collect()
    }

    pub fn for_each_outcome(&self, context: &mut Context, mut each: impl FnMut(JobOutcome)) {
        let present = self.jobs.iter().filter(|(_, job)| !job.is_counted_as_deleted);
        let present = present.filter_map(|(key, job)| unfinished(key, job, context));
        self.ended.iter().cloned().chain(present).for_each(&mut each);
        self.pods.gpu_pods().outcomes(context.control).for_each(&mut each);
        let stuck = context.control.groups_without_workload();
        let stuck: Vec<_> = stuck
            .map(|(key, queue, why)| (key.clone(), queue.to_owned(), why.to_owned()))
            .collect();
        for (key, local_queue, message) in stuck {
            let created = context
                .store
                .get(&key)
                .and_then(|it| context.clock.read(&it["metadata"]["creationTimestamp"]));
            let gpus = gpus_of(&key, context.store, context.control).unwrap_or_default();
            each(JobOutcome {
                queue: queue_of(&key, &local_queue, context.control),
                why: Some(Explanation::new(WaitReason::NoWorkload, message)),
                ..JobOutcome::waiting(
                    JobName::Object(key.name),
                    gpus,
                    created.unwrap_or(context.clock.now),
                )
            });
        }
    }
}

fn so_far(key: &Key, job: &SimulatedJob) -> JobOutcome {
    let name = JobName::Object(job.name(key));
    JobOutcome {
        queue: job.last_queue,
        history: job.history,
        ..JobOutcome::waiting(name, job.gpus, job.submitted)
    }
}

/// The outcome of a job that finishes now. Absent if it has been counted as deleted.
pub(super) fn finished(key: &Key, job: &SimulatedJob, now: Millis) -> Option<JobOutcome> {
    let (kept_since, end) = (Some(job.start.0), Some(now));
    (!job.is_counted_as_deleted).then(|| JobOutcome {
        kept_since,
        end,
        fate: if job.meets_deadline { Fate::TimedOut } else { Fate::Finished },
        ..so_far(key, job)
    })
}

/// The outcome of a job so far. Absent if it has finished, or has nothing to do with any queue.
fn unfinished(key: &Key, job: &SimulatedJob, context: &mut Context) -> Option<JobOutcome> {
    let (control, outcome) = (&*context.control, so_far(key, job));
    let kept_since = Some(job.unsaved_since);
    let has_started = job.history.first_start.is_some();
    let id = id_of(key, control);
    match job.phase {
        JobPhase::Finished => return None,
        JobPhase::Running if has_started => {
            return Some(JobOutcome { kept_since, fate: Fate::Running, ..outcome });
        }
        _ if has_started && id.is_some_and(|id| has_timed_out(id, control)) => {
            return Some(JobOutcome {
                kept_since,
                end: Some(job.stopped_at),
                fate: Fate::TimedOut,
                ..outcome
            });
        }
        _ => {}
    }
    let why = context.scheduler.why_waiting(&JobId::Object(key.clone()), id, context.control);
    if has_started {
        return Some(JobOutcome { why, ..outcome });
    }
    let (object, control) = (context.store.get(key).unwrap_or(&Value::Null), &mut *context.control);
    let obstacle = control.obstacle_to_workload(key);
    let local_queue = match key.kind {
        Kind::Workload => &object["spec"]["queueName"],
        _ if !object.is_null() && workload_of(key, control).is_none() && obstacle.is_none() => {
            return None;
        }
        _ => &object["metadata"]["labels"][QUEUE_NAME],
    };
    let without_workload = || {
        Explanation::new(WaitReason::NoWorkload, obstacle.unwrap_or("it had not started".into()))
    };
    Some(JobOutcome {
        queue: queue_of(key, local_queue.as_str().unwrap_or_default(), control)
            .or(job.last_queue.filter(|_| job.is_of_pods())),
        gpus: gpus_of(key, context.store, control).unwrap_or(job.gpus),
        why: Some(why.unwrap_or_else(without_workload)),
        ..outcome
    })
}

fn has_timed_out(id: WorkloadId, control: &Control) -> bool {
    let at_limit =
        EvictionReason::Deactivated(Some(DeactivationCause::MaximumExecutionTimeExceeded));
    let lifecycle = control.lifecycle();
    !lifecycle.spec(id).active
        && lifecycle.status(id).evicted.is_some_and(|it| it.reason == at_limit)
}

/// The whole GPUs that a job asks for. Absent if it names none, as one that asks for TFLOPS does.
pub(super) fn gpus_of(key: &Key, store: &Store, control: &Control) -> Option<Gpus> {
    let of_pods = |count: &Value, template: &Value| {
        i128::from(count.as_i64().unwrap_or(1)).saturating_mul(milli_gpus(&template["spec"]))
    };
    let milli = match workload_of(key, control)
        .and_then(|it| store.get_without_status(&it.key(Kind::Workload)))
    {
        Some(workload) => {
            let sets = workload["spec"]["podSets"].as_array().into_iter().flatten();
            sets.map(|it| of_pods(&it["count"], &it["template"])).fold(0, i128::saturating_add)
        }
        None if key.kind == Kind::Pod => milli_gpus(&store.get(key)?["spec"]),
        None => {
            store.get(key).map(|it| of_pods(&it["spec"]["parallelism"], &it["spec"]["template"]))?
        }
    };
    (milli > 0).then(|| Gpus::from_milli(milli))
}

fn queue_of(key: &Key, local_queue: &str, control: &mut Control) -> Option<QueueId> {
    let name =
        control.catalog().quotas().cluster_queue_of(&key.name.sibling(local_queue))?.to_owned();
    Some(control.capacity_mut().queue(&name))
}
