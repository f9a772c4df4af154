//! Priority classes of both kinds.

use std::collections::BTreeMap;
use std::sync::Arc;

use quotum_api::Kind;
use quotum_api::kueue::{PriorityClassKind, PriorityClassRef};

use crate::{Control, Name};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Class {
    pub value: i32,
    pub is_default: bool,
}

#[derive(Default)]
pub(crate) struct Priorities {
    pub for_workloads: BTreeMap<Arc<str>, Class>,
    pub for_pods: BTreeMap<Arc<str>, Class>,
}

impl Priorities {
    pub fn value(&self, class: &PriorityClassRef) -> Option<i32> {
        let classes = match class.kind {
            PriorityClassKind::WorkloadPriorityClass => &self.for_workloads,
            PriorityClassKind::PriorityClass => &self.for_pods,
        };
        classes.get(class.name.as_str()).map(|class| class.value)
    }

    /// The lowest, if several classes claim to be the default.
    pub fn default_class(&self) -> Option<PriorityClassRef> {
        let defaults = self.for_pods.iter().filter(|(_, class)| class.is_default);
        let (name, _) = defaults.min_by_key(|(_, class)| class.value)?;
        Some(PriorityClassRef::new(PriorityClassKind::PriorityClass, &**name))
    }
}

impl Control {
    pub(crate) fn set_priority_class(
        &mut self,
        kind: PriorityClassKind,
        name: &Name,
        class: Option<Class>,
    ) {
        let classes = match kind {
            PriorityClassKind::WorkloadPriorityClass => &mut self.priorities.for_workloads,
            PriorityClassKind::PriorityClass => &mut self.priorities.for_pods,
        };
        let Some(class) = class else {
            classes.remove(&name.name);
            return;
        };
        if classes.insert(name.name.clone(), class) == Some(class) {
            return;
        }
        let reference = Some(PriorityClassRef::new(kind, &*name.name));
        for (job, record) in
            self.jobs.iter().filter(|(_, job)| job.request.priority_class == reference)
        {
            self.work_queue.mark(job.clone());
            for workload in self.ownership.workloads_of(&record.meta.uid) {
                self.work_queue.mark(workload.key(Kind::Workload));
            }
        }
        self.review_every_group();
        // Only an edit made while we lead overrides a priority that somebody set by hand.
        if self.is_leading && kind == PriorityClassKind::WorkloadPriorityClass {
            for (name, workload) in &mut self.workloads {
                if workload.spec.priority_class == reference {
                    workload.new_priority = Some(class.value);
                    self.work_queue.mark(name.key(Kind::Workload));
                }
            }
        }
    }
}
