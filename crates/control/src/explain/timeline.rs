//! The words for a wait that has to do with a later time. Kueue has none, so conditions and people get the same.

use quotum_engine::{Second, TimeLimit, WaitCause, WorkloadId};

use crate::to_timestamp;
use crate::view::View;

/// The sentence for such a cause. It gives no time that moves with the clock, since a condition would follow it.
pub(super) fn sentence(
    view: View,
    id: WorkloadId,
    cause: WaitCause,
    name: &dyn Fn(WorkloadId) -> Option<String>,
) -> Option<String> {
    Some(match cause {
        WaitCause::Reserved { at: Some(at), .. } => {
            format!("room is reserved for it, and it starts by {} if running jobs keep to their time limits", to_timestamp(at))
        }
        WaitCause::Reserved { at: None, .. } => {
            "room is reserved for it as it is freed, but its start is not known, since jobs without a time limit hold that room".into()
        }
        WaitCause::ReservedFor { owner, at } => {
            let queue = view.capacity().workload(owner).and_then(|it| it.queue());
            let unnamed = || format!("a job of ClusterQueue {}", queue.map_or("", |it| view.capacity().name_of(it)));
            let owner = name(owner).unwrap_or_else(unnamed);
            match at {
                Some(at) => format!("it is not backfilled: the room is reserved for {owner} from {}, and {}", to_timestamp(at), runs_past(view, id)?),
                None => format!("it is not backfilled: the room is reserved for {owner}, which may start at any time, so only an evictable job can use it"),
            }
        }
        WaitCause::MinRunTime { until } => {
            format!("it can preempt at {}, when its victims have had their min-run-time", to_timestamp(until))
        }
        WaitCause::QuotaEnds { at } => format!("the quota that it needs is taken away {}, and {}", by_grant(view, at), runs_past(view, id)?),
        WaitCause::QuotaBegins { at } if to_timestamp(at) <= view.context.now => {
            let pending = view.catalog.quotas().grants().filter(|(_, it)| it.has_pending_transfer());
            let names: Vec<_> = pending.map(|(name, _)| format!("QuotaGrant {name}")).collect();
            let grants = if names.is_empty() { "a QuotaGrant".into() } else { names.join(" or ") };
            format!("its queue gets enough quota for it when the jobs that were evicted for {grants} have stopped")
        }
        WaitCause::QuotaBegins { at } => format!("its queue gets enough quota for it {}", by_grant(view, at)),
        _ => return None,
    })
}

fn runs_past(view: View, id: WorkloadId) -> Option<String> {
    Some(match view.capacity().workload(id)?.run_time().limit {
        TimeLimit::Seconds(limit) => {
            format!(
                "its time limit of {} would end after that",
                quotum_api::GoDuration::from_secs(limit.into())
            )
        }
        TimeLimit::Absent | TimeLimit::Endless => "it has no time limit".into(),
    })
}

/// A time, with the QuotaGrants that start or end then.
fn by_grant(view: View, at: Second) -> String {
    let accepted = view.catalog.quotas().grants().filter(|(_, it)| it.rejection().is_none());
    let events = accepted.filter_map(|(name, grant)| {
        let times = [(&grant.spec.start, "starts"), (&grant.spec.end, "ends")];
        let (_, verb) = times.into_iter().find(|(time, _)| time.0.as_second() == at.0)?;
        Some(format!("QuotaGrant {name} {verb}"))
    });
    format!("at {}, when {}", to_timestamp(at), events.collect::<Vec<_>>().join(" and "))
}
