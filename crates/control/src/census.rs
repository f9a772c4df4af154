//! A count of everything in every queue. It visits each Workload, so it is for scrapes and views.

use std::collections::BTreeMap;

use quotum_api::kueue::StopPolicy;
use quotum_engine::{Amount, QueueId, QuotaNodeId, ResourceId, State};

use crate::tally::{Holdings, Standing};
use crate::workloads::WorkloadRecord;
use crate::{Control, Name};

#[derive(Default)]
pub struct Census {
    pub cluster_queues: BTreeMap<QueueId, Count>,
    pub local_queues: BTreeMap<Name, Count>,
    /// Those that have an object, and those that a queue's path names.
    pub cohorts: Vec<QuotaNodeId>,
}

#[derive(Default)]
pub struct Count {
    /// For a LocalQueue, the one that it feeds.
    pub cluster_queue: Option<QueueId>,
    pub is_active: bool,
    pub is_deleting: bool,
    /// Waiting, and to be tried in turn.
    pub ready: usize,
    /// Waiting for something to change.
    pub parked: usize,
    /// What those in line ask for.
    pub wanted: BTreeMap<ResourceId, Amount>,
    /// Every holder, admitted or not.
    pub reserved: Holdings,
    pub admitted: Holdings,
    pub finished: usize,
}

impl Control {
    pub fn census(&self) -> Census {
        let mut census = Census {
            cohorts: self.quotas.cohort_ids().map(QuotaNodeId::from).collect(),
            ..Census::default()
        };
        for queue in self.quotas.queues.values() {
            let count = census.cluster_queues.entry(queue.id).or_default();
            count.cluster_queue = Some(queue.id);
            count.is_active = queue.inactivity.is_none();
            count.is_deleting = queue.meta.is_deleting;
            census.cohorts.extend(self.engine.path(queue.id).skip(1));
        }
        census.cohorts.sort_unstable();
        census.cohorts.dedup();
        for (name, local) in &self.quotas.local_queues {
            let queue = self.quotas.queues.get(&*local.spec.cluster_queue);
            let count = census.local_queues.entry(name.clone()).or_default();
            count.cluster_queue = queue.map(|it| it.id);
            count.is_active = local.spec.stop_policy == StopPolicy::None
                && queue.is_some_and(|it| it.inactivity.is_none());
            count.is_deleting = local.meta.is_deleting;
        }
        for record in self.workloads.values() {
            let local = census.local_queues.get_mut(&record.spec.local_queue);
            let queue = (record.counted.as_ref().and_then(|it| it.queue))
                .or(local.as_ref().and_then(|it| it.cluster_queue));
            let queue = queue.and_then(|id| census.cluster_queues.get_mut(&id));
            local.into_iter().chain(queue).for_each(|count| self.count(record, count));
        }
        census
    }

    fn count(&self, record: &WorkloadRecord, count: &mut Count) {
        count.finished += usize::from(record.is_finished());
        let (Some(entry), Some(id)) = (&record.counted, record.id) else { return };
        match &entry.standing {
            Standing::InLine if self.engine.is_active(id) => count.ready += 1,
            Standing::InLine | Standing::Barred => count.parked += 1,
            Standing::Reserved(admission) => count.reserved.add(admission, 1),
            Standing::Admitted(admission) => {
                count.reserved.add(admission, 1);
                count.admitted.add(admission, 1);
            }
        }
        if let Some(State::Pending { shape, .. }) = self.engine.workload(id).map(|it| &it.state) {
            for set in shape.pod_sets() {
                for (resource, each) in &set.per_pod {
                    *count.wanted.entry(*resource).or_default() += Amount::from(*each) * set.count;
                }
            }
        }
    }
}
