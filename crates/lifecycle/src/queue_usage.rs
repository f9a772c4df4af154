//! What each queue holds and has waiting, and how much each LocalQueue has used in the past.

use jiff::Timestamp;
use quotum_api::config::AdmissionFairSharing;
use quotum_api::kueue::LocalQueueAdmissionFairSharingStatus;
use quotum_engine::{Admission, LocalQueueGroup, QueueId, WorkloadId};

use crate::counts::Counts;
use crate::fairness::UsageFairness;
use crate::{Capacity, Count, Counted, LocalQueueId, Queues};

#[derive(Clone)]
pub struct QueueUsage {
    counts: Counts,
    /// The past usage of LocalQueues, where admission fair sharing is configured.
    fairness: Option<UsageFairness>,
}

impl QueueUsage {
    pub(crate) fn new(fair_sharing: Option<AdmissionFairSharing>) -> Self {
        Self { counts: Counts::default(), fairness: fair_sharing.map(UsageFairness::new) }
    }

    pub fn of_cluster_queue(&self, id: QueueId) -> &Count {
        self.counts.cluster.get(id.index())
    }

    pub fn of_local_queue(&self, id: LocalQueueId) -> &Count {
        self.counts.local.get(id.index())
    }

    /// What a LocalQueue's status should say of its past usage.
    pub fn last_sample(&self, id: LocalQueueId) -> Option<&LocalQueueAdmissionFairSharingStatus> {
        self.fairness.as_ref()?.last_sample(id)
    }

    /// A LocalQueue's past usage divided by its weight, if its ClusterQueue ranks by that.
    pub fn weighted(&self, id: LocalQueueId, queues: &Queues, capacity: &Capacity) -> Option<f64> {
        let local = queues
            .local(Some(id))
            .filter(|_| queues.group_of(Some(id)) != LocalQueueGroup::NONE)?;
        self.fairness.as_ref()?.weighted(id, self.of_local_queue(id), local.weight, capacity)
    }

    /// When the past usage of LocalQueues is next sampled. Unlike timers, sampling recurs for ever.
    pub fn next_sample(&self) -> Option<Timestamp> {
        self.fairness.as_ref()?.next_sample()
    }

    pub(crate) fn take_changed(&mut self) -> (Vec<LocalQueueId>, Vec<QueueId>) {
        (self.counts.local.take_changed(), self.counts.cluster.take_changed())
    }

    /// Records whether a LocalQueue exists. Its past usage is dropped when it is deleted.
    pub(crate) fn set_exists(&mut self, id: LocalQueueId, exists: bool, now: Timestamp) {
        match &mut self.fairness {
            Some(fairness) if exists => fairness.add_queue(id, now),
            Some(fairness) => fairness.remove_queue(id),
            None => {}
        }
    }

    pub(crate) fn restore(
        &mut self,
        id: LocalQueueId,
        written: &LocalQueueAdmissionFairSharingStatus,
        now: Timestamp,
    ) {
        if let Some(fairness) = &mut self.fairness {
            fairness.restore(id, written, now);
        }
    }

    /// Counts a workload with `sign` 1, and takes that back with -1.
    pub(crate) fn add(
        &mut self,
        id: WorkloadId,
        counted: Counted,
        sign: i64,
        now: Timestamp,
        queues: &Queues,
        capacity: &mut Capacity,
    ) {
        let admission = if counted.holds_quota() { capacity.admission(id) } else { None };
        let (Some(fairness), Some(local)) = (&mut self.fairness, counted.local_queue) else {
            return self.counts.add(counted, admission, sign);
        };
        fairness.decay(local, self.counts.local.get(local.index()), now, capacity);
        self.counts.add(counted, admission, sign);
        self.rank(local, queues, capacity);
    }

    /// Adds the entry penalty of an admission to its LocalQueue's past usage.
    pub(crate) fn charge_entry(
        &mut self,
        id: LocalQueueId,
        admission: &Admission,
        capacity: &Capacity,
    ) {
        if let Some(fairness) = &mut self.fairness {
            fairness.charge_entry(id, admission, capacity);
        }
    }

    /// Tells the engine how much a LocalQueue has used, if its ClusterQueue ranks by that.
    pub(crate) fn rank(&self, id: LocalQueueId, queues: &Queues, capacity: &mut Capacity) {
        if let Some(fairness) = &self.fairness {
            fairness.rank(id, self.of_local_queue(id), queues, capacity);
        }
    }

    pub(crate) fn rank_feeders_of(&self, queue: QueueId, queues: &Queues, capacity: &mut Capacity) {
        if self.fairness.is_some() {
            for local in queues.local_ids().filter(|it| queues.fed_by(Some(*it)) == Some(queue)) {
                self.rank(local, queues, capacity);
            }
        }
    }

    /// Begins to count usage. A restart between two samples changes neither the order nor the time of the next.
    pub(crate) fn lead(&mut self, now: Timestamp, queues: &Queues, capacity: &mut Capacity) {
        if self.fairness.as_mut().is_some_and(|it| it.resume_samples(now)) {
            for id in queues.local_ids() {
                self.rank(id, queues, capacity);
            }
        } else {
            self.sample(now, queues, capacity);
        }
    }

    /// Brings the past usage of every LocalQueue up to now, and ranks them again.
    pub(crate) fn sample(&mut self, now: Timestamp, queues: &Queues, capacity: &mut Capacity) {
        let Some(fairness) = &mut self.fairness else { return };
        fairness.schedule_sample(now);
        for id in queues.local_ids() {
            let count = self.counts.local.get(id.index());
            fairness.decay(id, count, now, capacity);
            fairness.rank(id, count, queues, capacity);
            let groups =
                queues.fed_by(Some(id)).into_iter().flat_map(|it| &capacity.queue_spec(it).groups);
            let covered = groups.flat_map(|it| &it.resources).map(|it| capacity.resource_name(*it));
            if fairness.sample(id, covered, now) {
                self.counts.local.edit(id, id.index());
            }
        }
    }
}
