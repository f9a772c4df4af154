//! Where the pods that hold quota are. Those without a node spend nothing, and the others spend by their Node's model.

use std::collections::BTreeMap;

use quotum_engine::{Admission, Grant, WorkloadId};

use crate::PodModels;

/// Who has said where pods are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KnownFrom {
    Pods,
    /// A simulation's scheduler, most of whose pods are not objects.
    Scheduler,
}

#[derive(Clone, PartialEq)]
struct Report {
    /// How many pods of each pod set have no node.
    unscheduled: Vec<u32>,
    models: PodModels,
}

#[derive(Clone, Default)]
pub(super) struct PodNodes {
    reports: BTreeMap<(WorkloadId, KnownFrom), Report>,
    pub changed: Vec<WorkloadId>,
}

impl PodNodes {
    pub fn set(
        &mut self,
        id: WorkloadId,
        from: KnownFrom,
        unscheduled: Vec<u32>,
        models: PodModels,
    ) {
        let is_news = unscheduled.iter().any(|it| *it > 0) || !models.is_empty();
        let new = is_news.then_some(Report { unscheduled, models });
        if self.reports.remove(&(id, from)) != new {
            self.changed.push(id);
        }
        self.reports.extend(new.map(|it| ((id, from), it)));
    }

    pub fn forget(&mut self, id: WorkloadId) {
        self.reports.remove(&(id, KnownFrom::Pods));
        self.reports.remove(&(id, KnownFrom::Scheduler));
    }

    fn of(&self, id: WorkloadId) -> impl DoubleEndedIterator<Item = &Report> {
        self.reports.range((id, KnownFrom::Pods)..=(id, KnownFrom::Scheduler)).map(|(_, it)| it)
    }

    /// The models of a workload's pods. A scheduler's report includes the pods that are objects.
    pub fn models(&self, id: WorkloadId) -> PodModels {
        self.of(id).map(|it| &it.models).rfind(|it| !it.is_empty()).cloned().unwrap_or_default()
    }

    /// The grants of an admission, less what is for pods without a node.
    pub fn on_nodes(&self, id: WorkloadId, admission: &Admission) -> Vec<Grant> {
        let grants = admission.grants.iter().map(|grant| {
            let without = self.of(id).filter_map(|it| it.unscheduled.get(grant.pod_set)).max();
            Grant {
                amount: grant.amount - admission.part_for(grant, without.copied().unwrap_or(0)),
                ..*grant
            }
        });
        grants.collect()
    }
}
