//! A count of everything in every queue. It visits each workload, so it is for scrapes and views.

use std::collections::BTreeMap;

use quotum_api::kueue::StopPolicy;
use quotum_engine::{Amount, QueueId, QuotaNodeId, ResourceId, State, WorkloadId};
use quotum_lifecycle::{Count, Lifecycle};
use quotum_reconcile::Name;

use crate::view::View;

#[derive(Default)]
pub struct Census {
    pub cluster_queues: BTreeMap<QueueId, QueueCensus>,
    pub local_queues: BTreeMap<Name, QueueCensus>,
    /// The cohorts that have an object, and those above any ClusterQueue.
    pub cohorts: Vec<QuotaNodeId>,
}

#[derive(Default)]
pub struct QueueCensus {
    /// The ClusterQueue itself, or the one that a LocalQueue feeds.
    pub cluster_queue: Option<QueueId>,
    pub is_active: bool,
    pub is_deleting: bool,
    pub count: Count,
    /// The pending workloads that wait only for their turn. The others are inadmissible.
    pub active_workloads: i64,
    /// What the workloads in the queue ask for.
    pub wanted: BTreeMap<ResourceId, Amount>,
    pub finished: usize,
}

impl Census {
    pub(crate) fn take(view: View) -> Self {
        let (quotas, lifecycle, mut census) =
            (view.catalog.quotas(), view.lifecycle, Self::default());
        census.cohorts.extend(quotas.cohort_ids().map(QuotaNodeId::from));
        for queue in quotas.cluster_queues() {
            let own = QueueCensus {
                cluster_queue: Some(queue.id),
                is_active: queue.is_active(),
                is_deleting: queue.meta.is_deleting,
                count: lifecycle.usage().of_cluster_queue(queue.id).clone(),
                ..QueueCensus::default()
            };
            census.cluster_queues.insert(queue.id, own);
            census.cohorts.extend(view.capacity().path(queue.id).skip(1));
        }
        census.cohorts.sort_unstable();
        census.cohorts.dedup();
        for (name, local) in quotas.local_queues() {
            let queue = quotas.cluster_queue(&local.spec.cluster_queue);
            let own = QueueCensus {
                cluster_queue: queue.map(|it| it.id),
                is_active: local.stop_policy() == StopPolicy::None
                    && queue.is_some_and(|it| it.is_active()),
                is_deleting: local.meta.is_deleting,
                count: lifecycle.usage().of_local_queue(local.id).clone(),
                ..QueueCensus::default()
            };
            census.local_queues.insert(name.clone(), own);
        }
        for (id, counted) in lifecycle.counted() {
            let local = counted.local_queue.map(|it| quotas.local_name(it));
            census.queues(local, counted.queue).for_each(|queue| queue.add_pending(id, lifecycle));
        }
        for (_, record) in view.workloads.iter().filter(|(_, it)| it.is_finished()) {
            let local = &record.spec.local_queue;
            let queue = lifecycle.queues().fed_by(quotas.local_id(local));
            census.queues(Some(local), queue).for_each(|queue| queue.finished += 1);
        }
        census
    }

    fn queues(
        &mut self,
        local: Option<&Name>,
        queue: Option<QueueId>,
    ) -> impl Iterator<Item = &mut QueueCensus> {
        let local = local.and_then(|it| self.local_queues.get_mut(it));
        local.into_iter().chain(queue.and_then(|it| self.cluster_queues.get_mut(&it)))
    }
}

impl QueueCensus {
    /// The pending workloads that wait for something to change.
    pub fn inadmissible_workloads(&self) -> i64 {
        self.count.pending() - self.active_workloads
    }

    fn add_pending(&mut self, id: WorkloadId, lifecycle: &Lifecycle) {
        let capacity = lifecycle.capacity();
        let Some(State::Pending { shape, .. }) = capacity.workload(id).map(|it| &it.state) else {
            return;
        };
        self.active_workloads += i64::from(capacity.is_active(id));
        for set in shape.pod_sets() {
            for (resource, each) in &set.per_pod {
                *self.wanted.entry(*resource).or_default() += Amount::from(*each) * set.count;
            }
        }
    }
}
