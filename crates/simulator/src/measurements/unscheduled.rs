//! The quota that is held for pods which have no nodes. Those use no GPU, so they count in no GPU-hours.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Add, Sub};

use foldhash::HashMap;
use quotum_control::Control;
use quotum_engine::{Admission, Amount, FlavorResource, Grant, QueueId, WorkloadId};

use crate::stand_ins::scheduler::Scheduler;

#[derive(Clone)]
struct Holder {
    admission: Admission,
    /// How many pods of each pod set have no node.
    pods: Vec<u32>,
}

#[derive(Clone, Default)]
pub(super) struct Unscheduled {
    holders: BTreeMap<WorkloadId, Holder>,
    amounts: HashMap<(QueueId, FlavorResource), Amount>,
}

impl Holder {
    /// The part of a grant that is for the pods without a node.
    fn part_of(&self, grant: &Grant) -> Amount {
        match self.pods.get(grant.pod_set).zip(self.admission.counts.get(grant.pod_set)) {
            Some((pods, all)) if pods < all => {
                Amount::new(grant.amount.get() / i128::from(*all)) * *pods
            }
            _ => grant.amount,
        }
    }
}

impl Unscheduled {
    /// The parts of a workload's grants that are on nodes.
    pub fn on_nodes(&self, id: WorkloadId, admission: &Admission) -> Vec<Grant> {
        let off = |grant| self.holders.get(&id).map_or(Amount::ZERO, |it| it.part_of(grant));
        let grants = admission.grants.iter().map(|it| Grant { amount: it.amount - off(it), ..*it });
        grants.filter(|it| it.amount.is_positive()).collect()
    }

    /// The part of a queue's usage that is not on nodes.
    #[inline]
    pub fn amount(&self, queue: QueueId, pair: FlavorResource) -> Amount {
        if self.holders.is_empty() {
            return Amount::ZERO;
        }
        self.amounts.get(&(queue, pair)).copied().unwrap_or_default()
    }

    /// Takes in the workloads that are pending with the scheduler, and those whose holdings have changed. Returns the
    /// workloads that have come, gone or changed, each with its queue.
    pub fn update(
        &mut self,
        scheduler: &Scheduler,
        control: &Control,
    ) -> Vec<(WorkloadId, QueueId)> {
        let lifecycle = control.lifecycle();
        let changed: BTreeSet<_> = lifecycle.holding_changes().map(|(it, _)| it.id).collect();
        let awaiting_checks = self.holders.keys().chain(&changed).filter_map(|&id| {
            let held = lifecycle.reservation(id)?;
            lifecycle
                .status(id)
                .phase
                .admitted_at()
                .is_none()
                .then(|| (id, held.admission.counts.to_vec()))
        });
        let pending = scheduler.pending().map(|it| (it.workload, it.pods_without_nodes()));
        let wanted: BTreeMap<_, _> = awaiting_checks.chain(pending).collect();

        let is_stale = |id: &WorkloadId, it: &mut Holder| {
            wanted.get(id) != Some(&it.pods) || changed.contains(id)
        };
        let mut moved = Vec::new();
        for (id, holder) in self.holders.extract_if(.., is_stale).collect::<Vec<_>>() {
            self.charge(&holder, Amount::sub);
            moved.push((id, holder.admission.queue));
        }
        for (id, pods) in wanted {
            if !self.holders.contains_key(&id)
                && let Some(held) = lifecycle.reservation(id)
            {
                let holder = Holder { admission: held.admission.clone(), pods };
                self.charge(&holder, Amount::add);
                self.holders.insert(id, holder);
                moved.push((id, held.admission.queue));
            }
        }
        moved
    }

    fn charge(&mut self, holder: &Holder, combine: fn(Amount, Amount) -> Amount) {
        for grant in &holder.admission.grants {
            let total =
                self.amounts.entry((holder.admission.queue, grant.flavor_resource)).or_default();
            *total = combine(*total, holder.part_of(grant));
        }
    }
}
