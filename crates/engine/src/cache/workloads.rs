//! The workloads, by id. Only the cache can change one, so that what it holds is always charged.

use std::num::NonZeroU64;
use std::ops::Index;

use slab::Slab;

use crate::{QuotaReservation, Workload, WorkloadId};

#[derive(Clone, Default)]
pub(crate) struct Workloads {
    slots: Slab<(NonZeroU64, Workload)>,
    arrivals: u64,
}

impl Workloads {
    pub(super) fn insert(&mut self, workload: Workload) -> WorkloadId {
        let arrival = NonZeroU64::MIN.saturating_add(self.arrivals);
        self.arrivals += 1;
        WorkloadId { arrival, slot: self.slots.insert((arrival, workload)) }
    }

    pub(super) fn get_mut(&mut self, id: WorkloadId) -> &mut Workload {
        &mut self.slots[id.slot].1
    }

    pub(super) fn remove(&mut self, id: WorkloadId) -> Workload {
        self.slots.remove(id.slot).1
    }

    pub fn get(&self, id: WorkloadId) -> Option<&Workload> {
        let (arrival, workload) = self.slots.get(id.slot)?;
        (*arrival == id.arrival).then_some(workload)
    }

    pub fn quota_reservation(&self, id: WorkloadId) -> Option<&QuotaReservation> {
        self.get(id)?.quota_reservation()
    }

    pub fn is_leaving(&self, id: WorkloadId) -> bool {
        self.quota_reservation(id).is_some_and(|reserved| reserved.evicted)
    }
}

impl Index<WorkloadId> for Workloads {
    type Output = Workload;

    fn index(&self, id: WorkloadId) -> &Workload {
        &self.slots[id.slot].1
    }
}
