//! What a core ResourceQuota makes of a pod.

use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec, ScopedResourceSelectorRequirement};
use quotum_api::Quantity;
use quotum_pods::{PodResources, ResourceList};

/// What the scopes of a ResourceQuota look at in a pod, besides its resources.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    priority_class: Option<String>,
    has_deadline: bool,
    crosses_namespaces: bool,
}

impl Scope {
    pub fn of(pod: &PodSpec) -> Self {
        let affinity = pod.affinity.iter();
        let near = affinity.clone().flat_map(|it| &it.pod_affinity).map(|it| {
            (
                &it.required_during_scheduling_ignored_during_execution,
                &it.preferred_during_scheduling_ignored_during_execution,
            )
        });
        let apart = affinity.flat_map(|it| &it.pod_anti_affinity).map(|it| {
            (
                &it.required_during_scheduling_ignored_during_execution,
                &it.preferred_during_scheduling_ignored_during_execution,
            )
        });
        let mut terms = near.chain(apart).flat_map(|(required, preferred)| {
            required
                .iter()
                .flatten()
                .chain(preferred.iter().flatten().map(|it| &it.pod_affinity_term))
        });
        let crosses = |it: &PodAffinityTerm| {
            it.namespace_selector.is_some() || it.namespaces.iter().any(|it| !it.is_empty())
        };
        Self {
            priority_class: pod.priority_class_name.clone().filter(|it| !it.is_empty()),
            has_deadline: pod.active_deadline_seconds.is_some(),
            crosses_namespaces: terms.any(crosses),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Footprint {
    pub requests: ResourceList,
    pub limits: ResourceList,
    pub scope: Scope,
}

impl Footprint {
    /// The footprint of a pod whose defaults have been filled in.
    pub fn of(pod: &PodResources, scope: Scope) -> Self {
        let mut limits = pod.total_of(|it| &it.limits);
        // Overhead adds only to a limit that is set.
        limits.retain(|name, total| pod.overhead.get(name) != Some(total));
        Self { requests: pod.total(), limits, scope }
    }

    /// The resource that a key of `spec.hard` limits, if it is one that pods take.
    pub fn resource_of(key: &str) -> Option<&str> {
        let is_compute = |name: &str| matches!(name, "cpu" | "memory" | "ephemeral-storage");
        match key.split_once('.') {
            _ if key == "pods" || key == "count/pods" => Some("pods"),
            _ if is_compute(key) || key.starts_with("hugepages-") => Some(key),
            Some(("requests", name)) => Some(name).filter(|it| *it != "storage"),
            Some(("limits", name)) => Some(name).filter(|it| is_compute(it)),
            _ => None,
        }
    }

    pub fn amount(&self, key: &str) -> Quantity {
        let side = if key.starts_with("limits.") { &self.limits } else { &self.requests };
        match Self::resource_of(key) {
            Some("pods") => Quantity::ONE,
            resource => resource.and_then(|it| side.get(it).copied()).unwrap_or_default(),
        }
    }

    pub fn is_in(&self, test: &ScopedResourceSelectorRequirement) -> bool {
        let Scope { priority_class, has_deadline, crosses_namespaces } = &self.scope;
        let is_best_effort = ["cpu", "memory"].iter().all(|it| self.amount(it).is_zero());
        let is_listed = test.values.iter().flatten().any(|it| Some(it) == priority_class.as_ref());
        match (&*test.scope_name, &*test.operator) {
            ("Terminating", _) => *has_deadline,
            ("NotTerminating", _) => !has_deadline,
            ("BestEffort", _) => is_best_effort,
            ("NotBestEffort", _) => !is_best_effort,
            ("CrossNamespacePodAffinity", _) => *crosses_namespaces,
            ("PriorityClass", "In") => is_listed,
            ("PriorityClass", "NotIn") => !is_listed,
            ("PriorityClass", operator) => priority_class.is_some() == (operator == "Exists"),
            _ => false,
        }
    }
}
