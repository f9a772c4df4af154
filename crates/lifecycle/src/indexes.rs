//! What follows from the workloads, and is kept up to date so that no question needs a scan.

use jiff::Timestamp;
use quotum_api::config::AdmissionFairSharing;
use quotum_engine::WorkloadId;

use crate::entry::Entry;
use crate::holding_changes::HoldingChanges;

use crate::{Capacity, Counted, QueueUsage, Queues, Readiness};

#[derive(Clone)]
pub(crate) struct Indexes {
    pub usage: QueueUsage,

    pub holding_changes: HoldingChanges,
    /// The workloads that may have changed. Absent until budgets ask for them.
    pub changed: Option<Vec<WorkloadId>>,
    /// How many workloads block admission, because they hold quota and their pods are not ready.
    blocking: usize,
}

impl Indexes {
    pub fn new(fair_sharing: Option<AdmissionFairSharing>) -> Self {
        let (holding_changes, changed, blocking) = Default::default();
        Self { usage: QueueUsage::new(fair_sharing), holding_changes, changed, blocking }
    }

    #[inline]
    pub fn note_change(&mut self, id: WorkloadId) {
        if let Some(changed) = &mut self.changed {
            changed.push(id);
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.blocking > 0
    }
}

/// Brings the indexes up to date for one workload.
pub(crate) struct Reindex<'a> {
    pub indexes: &'a mut Indexes,
    pub entry: &'a mut Entry,
    pub queues: &'a Queues,
    pub capacity: &'a mut Capacity,
    pub now: Timestamp,
}

impl Reindex<'_> {
    /// Takes the workload off the counts. It has to be called before the workload's quota changes in the engine.
    pub fn uncount(&mut self) {
        if let Some(old) = self.entry.counted.take() {
            self.add_to_counts(old, -1);
        }
    }

    pub fn count(&mut self, counted: Option<Counted>) {
        self.entry.counted = counted;
        if let Some(new) = counted {
            self.add_to_counts(new, 1);
        }
    }

    fn add_to_counts(&mut self, counted: Counted, sign: i64) {
        self.indexes.usage.add(self.entry.id, counted, sign, self.now, self.queues, self.capacity);
    }

    /// Notes that the workload is admitted, and adds its entry penalty to its LocalQueue's past usage.
    pub fn admit(&mut self) {
        if let Some(changes) = self.indexes.holding_changes.if_recording() {
            changes.admit(self.entry.id);
        }
        if let Some(local) = self.entry.spec.local_queue
            && let Some(admission) = self.capacity.admission(self.entry.id)
        {
            self.indexes.usage.charge_entry(local, admission, self.capacity);
        }
    }

    /// Adds to the feed what the workload holds now, or that it has given back what it held.
    pub fn record_holding(&mut self, was_counted: Option<Counted>) {
        let Some(changes) = self.indexes.holding_changes.if_recording() else { return };
        let Entry { id, spec, status, counted, .. } = &*self.entry;
        if counted.is_some_and(Counted::holds_quota)
            && let Some(admission) = self.capacity.admission(*id)
        {
            changes.hold(*id, spec.local_queue, admission);
        } else if let Some(was) = was_counted
            && was.holds_quota()
            && let Some(queue) = was.queue
        {
            // A Workload with no job loses its quota to a deactivation before it shows as evicted.
            changes.release(*id, spec.local_queue, queue, status.evicted.is_some() || !spec.active);
        }
    }

    /// Under `blockAdmission`, blocks the engine while any holder's pods are not ready.
    pub fn update_blocking(&mut self) {
        if self.capacity.policy().one_at_a_time {
            let (entry, blocking) = (&mut *self.entry, &mut self.indexes.blocking);
            let blocks = entry.counted.is_some_and(Counted::holds_quota)
                && entry.status.pods != Readiness::Ready;
            *blocking += usize::from(blocks);
            *blocking -= usize::from(std::mem::replace(&mut entry.blocks_admission, blocks));
            self.capacity.engine.set_blocked(*blocking > 0);
        }
    }
}
