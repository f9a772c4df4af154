//! The jobs that a run leaves unfinished, and why some of them never started.

use quotum_api::Kind;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_control::{Control, Explanation, WaitReason};
use quotum_engine::QueueId;
use quotum_reconcile::Key;
use serde_json::Value;

use super::{Context, Owners, Phase, Task, workload_of};
use crate::scheduler::Job;
use crate::summary::Unfinished;

impl Owners {
    /// Counts it as unfinished while it can still be said which queue it was in.
    pub(super) fn write_off(&mut self, key: &Key, context: &mut Context) {
        let Some(task) = self.tasks.get_mut(key).filter(|task| !task.is_written_off) else {
            return;
        };
        self.deleted.extend(describe(key, task, context).map(|mut job| {
            job.never_started
                .iter_mut()
                .for_each(|why| why.message.insert_str(0, "deleted while waiting: "));
            job
        }));
        task.is_written_off = true;
    }

    pub fn unfinished(&self, context: &mut Context, mut each: impl FnMut(Unfinished)) {
        let present = self.tasks.iter().filter(|(_, task)| !task.is_written_off);
        let present = present.filter_map(|(key, task)| describe(key, task, context));
        self.deleted.iter().cloned().chain(present).for_each(&mut each);
        self.pods.gpu_pods.unfinished(context.control).for_each(&mut each);
        let stuck = context.control.groups_without_workload();
        let stuck: Vec<_> = stuck
            .map(|(key, queue, why)| (key.clone(), queue.to_owned(), why.to_owned()))
            .collect();
        for (key, local_queue, message) in stuck {
            let never_started = Some(Explanation::new(WaitReason::NoWorkload, message));
            each(Unfinished {
                name: key.name.to_string(),
                queue: queue_of(&key, &local_queue, context.control),
                never_started,
            });
        }
    }
}

/// Absent if it finished, or is no business of any queue.
fn describe(key: &Key, task: &Task, context: &mut Context) -> Option<Unfinished> {
    let (name, control) = (key.name.to_string(), &mut *context.control);
    if task.phase == Phase::Finished || task.has_started {
        let job = Unfinished { name, queue: task.last_queue, never_started: None };
        return (task.phase != Phase::Finished).then_some(job);
    }
    let object = context.store.get(key).unwrap_or(&Value::Null);
    let (workload, obstacle) =
        (workload_of(key, control).cloned(), control.obstacle_to_workload(key));
    let local_queue = match key.kind {
        Kind::Workload => &object["spec"]["queueName"],
        _ if !object.is_null() && workload.is_none() && obstacle.is_none() => return None,
        _ => &object["metadata"]["labels"][QUEUE_NAME],
    };
    let why = (context.scheduler.why_pending(&Job::Object(key.clone()), control.capacity()))
        .or_else(|| {
            let id = control.workloads().id_of(&workload?)?;
            control.explain(id)
        })
        .unwrap_or(Explanation::new(
            WaitReason::NoWorkload,
            obstacle.unwrap_or("it ended unstarted".into()),
        ));
    Some(Unfinished {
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
