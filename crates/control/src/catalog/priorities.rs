//! Priority classes of both kinds.

use std::collections::BTreeMap;
use std::sync::Arc;

use quotum_api::kueue::{PriorityClassKind, PriorityClassRef};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Class {
    pub value: i32,
    pub is_default: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Priorities {
    for_workloads: BTreeMap<Arc<str>, Class>,
    for_pods: BTreeMap<Arc<str>, Class>,
}

impl Priorities {
    /// Records a priority class, or its deletion. Returns what the class was before.
    pub(super) fn set(
        &mut self,
        kind: PriorityClassKind,
        name: &Arc<str>,
        class: Option<Class>,
    ) -> Option<Class> {
        let classes = match kind {
            PriorityClassKind::WorkloadPriorityClass => &mut self.for_workloads,
            PriorityClassKind::PriorityClass => &mut self.for_pods,
        };
        match class {
            Some(class) => classes.insert(name.clone(), class),
            None => classes.remove(name),
        }
    }

    pub fn value(&self, class: &PriorityClassRef) -> Option<i32> {
        let classes = match class.kind {
            PriorityClassKind::WorkloadPriorityClass => &self.for_workloads,
            PriorityClassKind::PriorityClass => &self.for_pods,
        };
        classes.get(class.name.as_str()).map(|class| class.value)
    }

    /// The kind and the value of the priority class with this name. As in Kueue, a WorkloadPriorityClass comes first.
    pub fn find(&self, name: &str) -> Option<(PriorityClassKind, i32)> {
        match self.for_workloads.get(name) {
            Some(class) => Some((PriorityClassKind::WorkloadPriorityClass, class.value)),
            None => Some((PriorityClassKind::PriorityClass, self.for_pods.get(name)?.value)),
        }
    }

    /// The default PriorityClass. If several are marked as the default, it is the one with the lowest value.
    pub fn default_class(&self) -> Option<PriorityClassRef> {
        let defaults = self.for_pods.iter().filter(|(_, class)| class.is_default);
        let (name, _) = defaults.min_by_key(|(_, class)| class.value)?;
        Some(PriorityClassRef::new(PriorityClassKind::PriorityClass, &**name))
    }
}
