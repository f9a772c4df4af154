//! Who waits in a queue, and in what order.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use quotum_api::Kind;
use quotum_api::kueue::StopPolicy;
use quotum_engine::{QueueId, WorkloadId};

use crate::tally::Standing;
use crate::{Control, Key, Name};

pub struct PendingWorkload {
    pub name: Name,
    pub created: Timestamp,
    pub owner_references: Box<[OwnerReference]>,
    pub priority: i32,
    pub local_queue: Arc<str>,
    pub position_in_cluster_queue: usize,
    pub position_in_local_queue: usize,
}

impl Control {
    /// Those at some positions of a ClusterQueue or a LocalQueue. Absent if there is no such queue,
    /// or it is a LocalQueue that is stopped or feeds nothing.
    pub fn pending_in(&self, queue: &Key, positions: Range<usize>) -> Option<Vec<PendingWorkload>> {
        let local = (queue.kind == Kind::LocalQueue).then_some(&queue.name);
        let cluster_queue = match local {
            Some(local) => {
                let spec = &self.quotas.local_queues.get(local)?.spec;
                (spec.stop_policy == StopPolicy::None).then_some(&*spec.cluster_queue)?
            }
            None => &*queue.name.name,
        };
        let id = self.quotas.queues.get(cluster_queue)?.id;
        let in_order = self.engine.pending(id).into_iter().chain(self.barred_from(id));
        let records =
            in_order.filter_map(|id| self.workloads.get_key_value(self.workload_by_id.get(&id)?));

        let mut seen_by_local_queue = HashMap::<_, usize>::default();
        let numbered = records.enumerate().filter_map(|(position, (name, record))| {
            let spec = &record.spec;
            let seen = seen_by_local_queue.entry(&spec.local_queue).or_default();
            *seen += 1;
            local.is_none_or(|it| *it == spec.local_queue).then_some((
                name,
                spec,
                position,
                *seen - 1,
            ))
        });
        let page = numbered.skip(positions.start).take(positions.len());
        let page = page.map(|(name, spec, position_in_cluster_queue, position_in_local_queue)| {
            PendingWorkload {
                name: name.clone(),
                created: spec.created,
                owner_references: spec.owner_references.clone(),
                priority: spec.priority,
                local_queue: spec.local_queue.name.clone(),
                position_in_cluster_queue,
                position_in_local_queue,
            }
        });
        Some(page.collect())
    }

    /// Those that count as pending and are not in the line, in the order that they would have there.
    fn barred_from(&self, queue: QueueId) -> Vec<WorkloadId> {
        if self.queue_tallies.of(&queue).barred == 0 {
            return Vec::new();
        }
        let barred = self.workloads.values().filter_map(|record| {
            let entry = record.counted.as_ref()?;
            let id = record
                .id
                .filter(|_| entry.queue == Some(queue) && entry.standing == Standing::Barred)?;
            let workload = self.engine.workload(id)?;
            Some((Reverse(workload.priority), workload.queued_at, id))
        });
        let mut barred: Vec<_> = barred.collect();
        barred.sort_unstable();
        barred.into_iter().map(|(.., id)| id).collect()
    }
}
