//! The workloads that hold quota while their pods have no nodes. They use no GPU, so they count in no GPU-hours.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Add, Sub};

use foldhash::HashMap;
use quotum_control::Control;
use quotum_engine::{Admission, Amount, FlavorResource, QueueId, WorkloadId};

#[derive(Clone, Default)]
pub(super) struct Unscheduled {
    holders: BTreeMap<WorkloadId, Admission>,
    amounts: HashMap<(QueueId, FlavorResource), Amount>,
}

impl Unscheduled {
    pub fn contains(&self, id: WorkloadId) -> bool {
        self.holders.contains_key(&id)
    }

    /// The part of a queue's usage that is not on nodes.
    #[inline]
    pub fn amount(&self, queue: QueueId, pair: FlavorResource) -> Amount {
        if self.holders.is_empty() {
            return Amount::ZERO;
        }
        self.amounts.get(&(queue, pair)).copied().unwrap_or_default()
    }

    /// Takes in the workloads that are `pending` with the scheduler, and those whose holdings have changed. Returns the
    /// workloads that have come or gone, each with its queue.
    pub fn update(
        &mut self,
        pending: impl Iterator<Item = WorkloadId>,
        control: &Control,
    ) -> Vec<(WorkloadId, QueueId)> {
        let lifecycle = control.lifecycle();
        let changed: BTreeSet<_> = lifecycle.holding_changes().map(|(it, _)| it.id).collect();
        let awaits_checks = |id: &WorkloadId| {
            lifecycle.reservation(*id).is_some()
                && lifecycle.status(*id).phase.admitted_at().is_none()
        };
        let candidates = self.holders.keys().chain(&changed).copied();
        let wanted: BTreeSet<_> = candidates.filter(awaits_checks).chain(pending).collect();

        let is_stale =
            |id: &WorkloadId, _: &mut Admission| !wanted.contains(id) || changed.contains(id);
        let mut moved = Vec::new();
        for (id, admission) in self.holders.extract_if(.., is_stale).collect::<Vec<_>>() {
            self.charge(&admission, Amount::sub);
            moved.push((id, admission.queue));
        }
        for id in wanted {
            if !self.contains(id)
                && let Some(held) = lifecycle.reservation(id)
            {
                self.charge(&held.admission, Amount::add);
                self.holders.insert(id, held.admission.clone());
                moved.push((id, held.admission.queue));
            }
        }
        moved
    }

    fn charge(&mut self, admission: &Admission, combine: fn(Amount, Amount) -> Amount) {
        for grant in &admission.grants {
            let total = self.amounts.entry((admission.queue, grant.flavor_resource)).or_default();
            *total = combine(*total, grant.amount);
        }
    }
}
