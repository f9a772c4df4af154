//! The jobs that a run leaves unfinished, and why some of them never started.

use quotum_api::Kind;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_control::{Control, Explanation, WaitReason};
use quotum_engine::QueueId;
use quotum_reconcile::Key;
use serde_json::Value;

use super::{JobControllers, JobPhase, SimulatedJob, workload_of};
use crate::context::Context;
use crate::measurements::UnfinishedJob;
use crate::stand_ins::scheduler::JobId;

impl JobControllers {
    /// Counts a job as unfinished while it can still be said which queue it was in.
    pub(super) fn count_as_deleted(&mut self, key: &Key, context: &mut Context) {
        let Some(job) = self.jobs.get_mut(key).filter(|job| !job.is_counted_as_deleted) else {
            return;
        };
        self.deleted.extend(describe(key, job, context).map(UnfinishedJob::deleted));
        job.is_counted_as_deleted = true;
    }

    pub fn for_each_unfinished(&self, context: &mut Context, mut each: impl FnMut(UnfinishedJob)) {
        let present = self.jobs.iter().filter(|(_, job)| !job.is_counted_as_deleted);
        let present = present.filter_map(|(key, job)| describe(key, job, context));
        self.deleted.iter().cloned().chain(present).for_each(&mut each);
        self.pods.gpu_pods().unfinished(context.control).for_each(&mut each);
        let stuck = context.control.groups_without_workload();
        let stuck: Vec<_> = stuck
            .map(|(key, queue, why)| (key.clone(), queue.to_owned(), why.to_owned()))
            .collect();
        for (key, local_queue, message) in stuck {
            let never_started = Some(Explanation::new(WaitReason::NoWorkload, message));
            each(UnfinishedJob {
                name: key.name.to_string(),
                queue: queue_of(&key, &local_queue, context.control),
                never_started,
            });
        }
    }
}

/// Describes an unfinished job. Absent if it finished, or has nothing to do with any queue.
fn describe(key: &Key, job: &SimulatedJob, context: &mut Context) -> Option<UnfinishedJob> {
    let (name, control) = (key.name.to_string(), &mut *context.control);
    if job.phase == JobPhase::Finished {
        return None;
    }
    if job.has_started {
        return Some(UnfinishedJob { name, queue: job.last_queue, never_started: None });
    }
    let object = context.store.get(key).unwrap_or(&Value::Null);
    let (workload, obstacle) =
        (workload_of(key, control).cloned(), control.obstacle_to_workload(key));
    let local_queue = match key.kind {
        Kind::Workload => &object["spec"]["queueName"],
        _ if !object.is_null() && workload.is_none() && obstacle.is_none() => return None,
        _ => &object["metadata"]["labels"][QUEUE_NAME],
    };
    let why = (context.scheduler.why_pending(&JobId::Object(key.clone()), control.capacity()))
        .or_else(|| {
            let id = control.workloads().id_of(&workload?)?;
            control.explain(id)
        })
        .unwrap_or(Explanation::new(
            WaitReason::NoWorkload,
            obstacle.unwrap_or("it ended unstarted".into()),
        ));
    Some(UnfinishedJob {
        name,
        queue: queue_of(key, local_queue.as_str().unwrap_or_default(), control),
        never_started: Some(why),
    })
}

fn queue_of(key: &Key, local_queue: &str, control: &mut Control) -> Option<QueueId> {
    let name =
        control.catalog().quotas().cluster_queue_of(&key.name.sibling(local_queue))?.to_owned();
    Some(control.capacity_mut().queue(&name))
}
