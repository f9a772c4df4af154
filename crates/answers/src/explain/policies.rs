//! What a queue's policies mean for one job that waits in it.

use quotum_api::GoDuration;
use quotum_api::grant::GrantPhase;
use quotum_control::to_timestamp;
use quotum_engine::{QueueId, RunTime, TimeLimit, Wait, WaitCause, WorkloadId};
use quotum_simulator::SimulatedCluster;
use quotum_views::{Explanation, FlavorQuantity};

use crate::outlook::granted;
use crate::seconds;

const WHILE_PENDING: &str =
    ", some of it only once the jobs that still use it in the other cohort tree have stopped";

pub fn describe(cluster: &SimulatedCluster, id: WorkloadId, wait: &Wait, answer: &mut Explanation) {
    let (control, now) = (cluster.control(), cluster.now().as_second());
    let Some((workload, queue)) =
        control.capacity().workload(id).and_then(|it| Some((it, it.queue()?)))
    else {
        return;
    };
    let name = control.capacity().name_of(queue);
    let overdue_at = control.capacity().queue_spec(queue).policies.overdue_at(workload);
    let duration = GoDuration::from_secs;
    match (wait.cause, overdue_at) {
        (WaitCause::Reserved { at, .. }, _) => {
            answer.reserved_start = at.map(|it| seconds(to_timestamp(it)));
            answer.reasons.extend(kept_for(cluster, id, queue).filter(|_| wait.shortages.is_empty()));
        }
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
    answer.reasons.extend(grants(cluster, queue, workload.run_time()));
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

/// Whose room a job is in the way of, if it has a reserved start of its own and would fit now.
fn kept_for(cluster: &SimulatedCluster, id: WorkloadId, queue: QueueId) -> Option<String> {
    let capacity = cluster.control().capacity();
    let others = capacity.reserved_starts_beside(queue).filter(|it| it.0 != id);
    let (first, ..) = others.min_by_key(|(_, time, _)| time.second())?;
    Some(format!(
        "it is not backfilled: the room that is free now is needed for other reserved starts, of which {} is the next",
        cluster.name_of(first)?
    ))
}

/// A sentence for each grant that changes a queue's quota, now or later.
fn grants(cluster: &SimulatedCluster, queue: QueueId, run_time: &RunTime) -> Vec<String> {
    let (control, now) = (cluster.control(), cluster.now());
    let (capacity, all) = (control.capacity(), control.catalog().quotas().grants());
    let open =
        all.filter(|(_, it)| matches!(it.phase(now), GrantPhase::Scheduled | GrantPhase::Active));
    let sentences = open.filter_map(|(name, grant)| {
        let (spec, (start, end)) = (&grant.spec, (grant.spec.start.0, grant.spec.end.0));
        let what = FlavorQuantity::listed(&granted(spec));
        let when = format!("from {} until {}", seconds(start), seconds(end));
        if spec.cluster_queue != capacity.name_of(queue) {
            let from = spec.from.as_ref()?;
            let is_source = capacity.path(queue).any(|it| capacity.name_of(it) == from.name);
            return is_source.then(|| {
                format!("QuotaGrant {name} takes {what} from {:?} {} {when}", from.kind, from.name)
            });
        }
        let remark = match run_time.limit {
            TimeLimit::Seconds(limit)
                if !run_time.is_evictable
                    && i64::from(limit) > end.duration_since(start).as_secs() =>
            {
                format!(
                    ", which is less than its time limit of {}",
                    GoDuration::from_secs(limit.into())
                )
            }
            _ if grant.has_pending_transfer() => WHILE_PENDING.into(),
            _ => String::new(),
        };
        Some(format!("QuotaGrant {name} gives its queue {what} {when}{remark}"))
    });
    sentences.collect()
}

/// Says so if the forecast is later than the promise.
pub fn compare_with_promise(answer: &mut Explanation) {
    if answer.reserved_start.is_some() && answer.starts_at > answer.reserved_start {
        answer.reasons.push("it is expected to start later than that, since an owner or a higher priority passes it, or its pods wait for nodes or for others to stop".into());
    }
}
