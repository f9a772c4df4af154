//! The pods that hold quota and have no node. The ledger does not count them, so they spend nothing.

use std::collections::BTreeMap;

use quotum_engine::{Admission, WorkloadId};

/// Who has said that pods have no node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KnownFrom {
    Pods,
    /// A simulation's scheduler, most of whose pods are not objects.
    Scheduler,
}

#[derive(Clone, Default)]
pub(super) struct Unscheduled {
    /// The number of such pods in each pod set.
    pods: BTreeMap<(WorkloadId, KnownFrom), Vec<u32>>,
    pub changed: Vec<WorkloadId>,
}

impl Unscheduled {
    pub fn set(&mut self, id: WorkloadId, from: KnownFrom, pods: Vec<u32>) {
        let new = pods.iter().any(|it| *it > 0).then_some(pods);
        if self.pods.remove(&(id, from)) != new {
            self.changed.push(id);
        }
        self.pods.extend(new.map(|it| ((id, from), it)));
    }

    pub fn forget(&mut self, id: WorkloadId) {
        self.pods.remove(&(id, KnownFrom::Pods));
        self.pods.remove(&(id, KnownFrom::Scheduler));
    }

    /// The part of an admission that is for pods with a node. Absent if that is all of it.
    pub fn on_nodes(&self, id: WorkloadId, admission: &Admission) -> Option<Admission> {
        let known = self.pods.range((id, KnownFrom::Pods)..=(id, KnownFrom::Scheduler));
        known.clone().next()?;
        let mut part = admission.clone();
        for grant in &mut part.grants {
            let without = known.clone().filter_map(|(_, it)| it.get(grant.pod_set)).max();
            grant.amount -= admission.part_for(grant, without.copied().unwrap_or(0));
        }
        Some(part)
    }
}
