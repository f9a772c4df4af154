//! Who waits in a queue, and in what order.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use quotum_api::Kind;
use quotum_api::kueue::StopPolicy;
use quotum_engine::{QueueId, State, WorkloadId};
use quotum_lifecycle::Lifecycle;
use quotum_reconcile::{Key, Name};

use crate::view::View;

pub struct PendingWorkload {
    pub name: Name,
    pub created: Timestamp,
    pub owner_references: Box<[OwnerReference]>,
    pub priority: i32,
    pub local_queue: Arc<str>,
    pub position_in_cluster_queue: usize,
    pub position_in_local_queue: usize,
}

/// The pending Workloads at these positions in a ClusterQueue or a LocalQueue. Absent if there is no such queue, or it
/// is a LocalQueue that is stopped or feeds nothing.
pub(crate) fn pending_in(
    view: View,
    queue: &Key,
    positions: Range<usize>,
) -> Option<Vec<PendingWorkload>> {
    let quotas = view.catalog.quotas();
    let only = (queue.kind == Kind::LocalQueue).then_some(&queue.name);
    let id = match only {
        Some(name) => {
            let local =
                quotas.local_queue(name).filter(|it| it.stop_policy() == StopPolicy::None)?;
            quotas.queue_id(&local.spec.cluster_queue)?
        }
        None => quotas.queue_id(&queue.name.name)?,
    };
    let in_order = view.capacity().pending(id).into_iter().chain(not_queued(view.lifecycle, id));
    let (mut page, mut seen_by_local_queue) = (Vec::new(), HashMap::<_, usize>::default());
    for (position, (name, record)) in in_order.filter_map(|id| view.workloads.by_id(id)).enumerate()
    {
        let spec = &record.spec;
        let seen = seen_by_local_queue.entry(&spec.local_queue).or_default();
        let position_in_local_queue = std::mem::replace(seen, *seen + 1);
        let asked_position = match only {
            Some(local) if *local != spec.local_queue => continue,
            Some(_) => position_in_local_queue,
            None => position,
        };
        if asked_position >= positions.end {
            break;
        }
        if asked_position >= positions.start {
            page.push(PendingWorkload {
                name: name.clone(),
                created: spec.created,
                owner_references: spec.owner_references.clone(),
                priority: spec.priority,
                local_queue: spec.local_queue.name.clone(),
                position_in_cluster_queue: position,
                position_in_local_queue,
            });
        }
    }
    Some(page)
}

/// The workloads that count as pending and are kept out of the queue, in the order that they would
/// have in it.
fn not_queued(lifecycle: &Lifecycle, queue: QueueId) -> Vec<WorkloadId> {
    if lifecycle.usage().of_cluster_queue(queue).not_queued == 0 {
        return Vec::new();
    }
    let own = lifecycle.counted().filter(|(_, counted)| counted.queue == Some(queue));
    let keys = own.filter_map(|(id, _)| {
        let workload =
            lifecycle.capacity().workload(id).filter(|it| it.state == State::NotQueued)?;
        Some((Reverse(workload.priority), workload.queued_at, id))
    });
    let mut keys: Vec<_> = keys.collect();
    keys.sort_unstable();
    keys.into_iter().map(|(.., id)| id).collect()
}
