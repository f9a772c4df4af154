//! The quota that is held for pods which have no nodes. Those use no GPU, so they count in no GPU-hours.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Add, Sub};

use foldhash::HashMap;
use quotum_control::Control;
use quotum_engine::{Admission, Amount, FlavorResource, Grant, QueueId, WorkloadId};

use crate::stand_ins::scheduler::{Request, Scheduler};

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
        self.pods.get(grant.pod_set).map_or(grant.amount, |it| self.admission.part_for(grant, *it))
    }
}

impl Unscheduled {
    /// The parts of a workload's grants that are on nodes.
    pub fn on_nodes(&self, id: WorkloadId, admission: &Admission) -> Vec<Grant> {
        let off = |grant| self.holders.get(&id).map_or(Amount::ZERO, |it| it.part_of(grant));
        let grants = admission.grants.iter().map(|it| Grant { amount: it.amount - off(it), ..*it });
        grants.filter(|it| it.amount.is_positive()).collect()
    }

    /// How many pods of each of a workload's pod sets have no node.
    pub fn pods(&self, id: WorkloadId) -> Vec<u32> {
        self.holders.get(&id).map(|it| it.pods.clone()).unwrap_or_default()
    }

    /// The part of a queue's usage that is not on nodes.
    #[inline]
    pub fn amount(&self, queue: QueueId, pair: FlavorResource) -> Amount {
        if self.holders.is_empty() {
            return Amount::ZERO;
        }
        self.amounts.get(&(queue, pair)).copied().unwrap_or_default()
    }

    /// Takes in the workloads whose holdings, admission or place with the scheduler have changed. Returns those that have
    /// come, gone or changed here, each with its queue.
    pub fn update(
        &mut self,
        scheduler: &mut Scheduler,
        control: &Control,
    ) -> Vec<(WorkloadId, QueueId)> {
        let lifecycle = control.lifecycle();
        let other_quota: BTreeSet<_> =
            lifecycle.holding_changes().iter().map(|(it, _)| it.id).collect();
        let mut changed = scheduler.take_changed();
        changed.extend(other_quota.iter().chain(lifecycle.holding_changes().admitted()));
        let (mut gone, mut come) = (Vec::new(), Vec::new());
        for id in changed {
            let held = lifecycle.reservation(id).map(|it| &it.admission);
            let pods =
                scheduler.pending().of_workload(id).map(Request::pods_without_nodes).or_else(
                    || {
                        let awaiting_checks =
                            held.filter(|_| lifecycle.status(id).phase.admitted_at().is_none());
                        awaiting_checks.map(|it| it.counts.to_vec())
                    },
                );
            if self.holders.get(&id).map(|it| &it.pods) == pods.as_ref()
                && !other_quota.contains(&id)
            {
                continue;
            }
            if let Some(old) = self.holders.remove(&id) {
                self.charge(&old, Amount::sub);
                gone.push((id, old.admission.queue));
            }
            if let (Some(admission), Some(pods)) = (held, pods) {
                let holder = Holder { admission: admission.clone(), pods };
                self.charge(&holder, Amount::add);
                self.holders.insert(id, holder);
                come.push((id, admission.queue));
            }
        }
        gone.append(&mut come);
        gone
    }

    fn charge(&mut self, holder: &Holder, combine: fn(Amount, Amount) -> Amount) {
        for grant in &holder.admission.grants {
            let total =
                self.amounts.entry((holder.admission.queue, grant.flavor_resource)).or_default();
            *total = combine(*total, holder.part_of(grant));
        }
    }
}
