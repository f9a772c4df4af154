//! What a queue's policies mean for one job that waits in it.

use quotum_api::GoDuration;
use quotum_control::to_timestamp;
use quotum_engine::{Wait, WaitCause, WorkloadId};
use quotum_simulator::SimulatedCluster;
use quotum_views::Explanation;

use crate::seconds;

pub fn describe(cluster: &SimulatedCluster, id: WorkloadId, wait: &Wait, answer: &mut Explanation) {
    let (control, now) = (cluster.control(), cluster.now().as_second());
    let Some((workload, queue)) =
        control.capacity().workload(id).and_then(|it| Some((it, it.queue()?)))
    else {
        return;
    };
    let name = control.capacity().name_of(queue);
    let policies = control.catalog().quotas().policies_of(name);
    let overdue_at = policies.reserve_after.flatten().map(|it| workload.queued_at.after(it));
    let duration = GoDuration::from_secs;
    match (wait.cause, overdue_at) {
        (WaitCause::Reserved { at }, _) => answer.reserved_start = at.map(|it| seconds(to_timestamp(it))),
        (WaitCause::NeverFits, _) => return,
        (WaitCause::ReservedFor { at: Some(at), .. } | WaitCause::QuotaEnds { at }, _) if at.0 > now => {
            answer.reasons.push(format!("only a job that is evictable, or has a time limit of at most {}, can use that room", duration(at.0 - now)));
        }
        (WaitCause::NoRoom, Some(at)) if at.0 > now => {
            answer.reasons.push(format!("room is reserved for it from {}, if it still waits then", seconds(to_timestamp(at))));
        }
        (WaitCause::NoRoom, Some(_)) => answer.reasons.push(
            "it has waited for its queue's reserve-after and has no reserved start yet: older jobs come first, or it needs room that no job will free".into(),
        ),
        _ => {}
    }
    let asked = control.lifecycle().spec(id).priority;
    if asked > workload.priority {
        answer.reasons.push(format!(
            "its priority of {asked} counts as {}, the max-priority of ClusterQueue {name}",
            workload.priority
        ));
    }
    if let (expected @ 1.., Some(2..)) = (workload.run_time().expected_seconds, answer.position) {
        answer.reasons.push(format!(
            "the queue serves the least GPU time first, and counts this job's run as {}",
            duration(expected.into())
        ));
    }
}
