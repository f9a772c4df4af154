//! A count of everything in every queue. It visits each workload, so it is for scrapes and views.

use std::collections::BTreeMap;

use quotum_api::Kind;
use quotum_api::config::Gate;
use quotum_api::kueue::StopPolicy;
use quotum_engine::{Amount, QueueId, QuotaNodeId, ResourceId, State, WorkloadId};
use quotum_lifecycle::{Count, Lifecycle};
use quotum_reconcile::Name;

use crate::MetricSubjects;
use crate::view::View;
use crate::workloads::{WorkloadRecord, why_unadmitted};

#[derive(Default)]
pub struct Census {
    pub cluster_queues: BTreeMap<QueueId, QueueCensus>,
    pub local_queues: BTreeMap<Name, QueueCensus>,
    /// The cohorts that have an object, and those above one or above a ClusterQueue.
    pub cohorts: Vec<QuotaNodeId>,
}

#[derive(Default)]
pub struct QueueCensus {
    /// The ClusterQueue itself, or the one that a LocalQueue feeds.
    pub cluster_queue: Option<QueueId>,
    /// The ClusterQueue that a LocalQueue names, whether or not it exists.
    pub cluster_queue_name: String,
    pub is_active: bool,
    pub is_deleting: bool,
    pub count: Count,
    /// The pending workloads that wait only for their turn. The others are inadmissible.
    pub active_workloads: i64,
    /// What the pending workloads ask for.
    pub wanted: BTreeMap<ResourceId, Amount>,
    pub finished: usize,
    /// The admitted Workloads, by their custom labels. Empty unless Workloads have such labels.
    pub admitted_by_labels: BTreeMap<Vec<(String, String)>, usize>,
    /// The Workloads that are not admitted, by the reason and its underlying cause. Empty unless the finer reasons are on.
    pub unadmitted: BTreeMap<(String, String), usize>,
    /// A LocalQueue's past usage, as admission fair sharing ranks it.
    pub fair_sharing_usage: Option<f64>,
}

impl Census {
    pub(crate) fn take(view: View, subjects: &MetricSubjects) -> Self {
        let (quotas, lifecycle, mut census) =
            (view.catalog.quotas(), view.lifecycle, Self::default());
        for id in quotas.cohort_ids() {
            census.cohorts.extend(view.capacity().path(id));
        }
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
                cluster_queue_name: local.spec.cluster_queue.to_string(),
                is_active: local.stop_policy() == StopPolicy::None
                    && queue.is_some_and(|it| it.is_active()),
                is_deleting: local.meta.is_deleting,
                count: lifecycle.usage().of_local_queue(local.id).clone(),
                fair_sharing_usage: lifecycle.usage().weighted(
                    local.id,
                    lifecycle.queues(),
                    view.capacity(),
                ),
                ..QueueCensus::default()
            };
            census.local_queues.insert(name.clone(), own);
        }
        for (id, counted) in lifecycle.counted() {
            let local = counted.local_queue.map(|it| quotas.local_name(it));
            census.queues(local, counted.queue).for_each(|queue| queue.add_pending(id, lifecycle));
        }
        for (name, record) in view.workloads.iter() {
            census.add_object(view, subjects, name, record);
        }
        census
    }

    /// Counts what only a Workload's object shows.
    fn add_object(
        &mut self,
        view: View,
        subjects: &MetricSubjects,
        name: &Name,
        record: &WorkloadRecord,
    ) {
        let (local, quotas) = (&record.spec.local_queue, view.catalog.quotas());
        let queue = view.lifecycle.queues().fed_by(quotas.local_id(local));
        if record.is_finished() {
            self.queues(Some(local), queue).for_each(|queue| queue.finished += 1);
        } else if record.is_admitted() {
            let labels = subjects.custom_labels(&name.key(Kind::Workload), view.configuration());
            let holds_in = view.reservation(name).map(|it| it.admission.queue);
            if let Some(queue) = self.queues(None, holds_in).find(|_| !labels.is_empty()) {
                *queue.admitted_by_labels.entry(labels).or_default() += 1;
            }
        } else if !record.meta.is_deleting
            && view.configuration().is_on(Gate::UnadmittedWorkloadsObservability)
        {
            for queue in self.queues(Some(local), queue) {
                *queue.unadmitted.entry(why_unadmitted(record)).or_default() += 1;
            }
        }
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
        let shape = match capacity.workload(id).map(|it| &it.state) {
            Some(State::Pending { queue, shape }) => {
                // Kueue tries nobody behind a preemptor, so they all count as waiting for their turn.
                self.active_workloads +=
                    i64::from(capacity.is_active(id) || capacity.awaits_victims(*queue));
                shape
            }
            Some(State::NotQueued) => &lifecycle.spec(id).shape,
            _ => return,
        };
        for set in shape.pod_sets() {
            for (resource, each) in &set.per_pod {
                *self.wanted.entry(*resource).or_default() += Amount::from(*each) * set.count;
            }
        }
    }
}
