//! What one pod is charged.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use quotum_api::Quantity;
use quotum_api::config::{ResourceTransformationStrategy, Resources};
use quotum_api::tensor_fusion::Ask;

use super::Limits;

pub(crate) type ResourceList = BTreeMap<String, Quantity>;

/// Validation refuses an unreadable quantity, so none is lost here unnoticed.
pub(crate) fn resource_list(list: &Option<BTreeMap<String, Text>>) -> ResourceList {
    let entries = list.iter().flatten();
    entries.filter_map(|(name, text)| Some((name.clone(), text.0.parse().ok()?))).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Container {
    pub requests: ResourceList,
    pub limits: ResourceList,
    is_sidecar: bool,
}

impl Container {
    fn of(resources: &core::ResourceRequirements) -> Self {
        let (requests, limits) =
            (resource_list(&resources.requests), resource_list(&resources.limits));
        Self { requests, limits, is_sidecar: false }
    }

    /// A default request beats the container's own limit.
    fn fill_in(&mut self, limits: &ResourceList, requests: &ResourceList) {
        fill(&mut self.limits, limits);
        fill(&mut self.requests, requests);
        fill(&mut self.requests, &self.limits);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodResources {
    pub init: Vec<Container>,
    pub containers: Vec<Container>,
    pub pod_level: Option<Container>,
    pub overhead: ResourceList,
    pub runtime_class: Option<String>,
    /// Known only with the pod's metadata.
    pub gpus: Option<Box<Ask>>,
}

impl PodResources {
    pub fn of(pod: &core::PodSpec) -> Self {
        let container = |container: &core::Container| Container {
            is_sidecar: container.restart_policy.as_deref() == Some("Always"),
            ..container.resources.as_ref().map(Container::of).unwrap_or_default()
        };
        Self {
            init: pod.init_containers.iter().flatten().map(container).collect(),
            containers: pod.containers.iter().map(container).collect(),
            pod_level: pod.resources.as_ref().map(Container::of),
            overhead: resource_list(&pod.overhead),
            runtime_class: pod.runtime_class_name.clone(),
            gpus: None,
        }
    }

    /// What the API server will make of it when the pod is created.
    pub fn with_defaults(&self, limits: &Limits, class_overhead: Option<&ResourceList>) -> Self {
        let mut pod = self.clone();
        if let Some(overhead) = class_overhead.filter(|_| pod.overhead.is_empty()) {
            pod.overhead = overhead.clone();
        }
        for container in pod.init.iter_mut().chain(&mut pod.containers) {
            container.fill_in(&limits.container.default_limits, &limits.container.default_requests);
        }
        if let Some(whole) = &mut pod.pod_level {
            whole.fill_in(&limits.pod.default_limits, &limits.pod.default_requests);
        }
        pod
    }

    /// The most that the pod asks for at any moment of its life.
    pub fn total(&self) -> ResourceList {
        self.total_of(|it| &it.requests)
    }

    pub fn total_of(&self, side: fn(&Container) -> &ResourceList) -> ResourceList {
        let (mut running, mut peak) = (ResourceList::new(), ResourceList::new());
        for container in &self.init {
            let mut now = running.clone();
            add(&mut now, side(container));
            combine(&mut peak, &now, Quantity::max);
            if container.is_sidecar {
                running = now;
            }
        }
        self.containers.iter().for_each(|container| add(&mut running, side(container)));
        combine(&mut peak, &running, Quantity::max);

        let pod_level = self.pod_level.iter().flat_map(|whole| side(whole).clone());
        peak.extend(pod_level.filter(|(name, _)| {
            name == "cpu" || name == "memory" || name.starts_with("hugepages-")
        }));
        add(&mut peak, &self.overhead);
        peak
    }
}

/// Applies the configured exclusions, then the transformations, in one pass without chaining.
pub(crate) fn transform(mut pod: ResourceList, rules: &Resources) -> ResourceList {
    pod.retain(|name, _| !rules.exclude_resource_prefixes.iter().any(|it| name.starts_with(it)));
    if rules.transformations.is_empty() {
        return pod;
    }
    let (mut retained, mut outputs) = (pod.clone(), ResourceList::new());
    for rule in &rules.transformations {
        let Some(input) = pod.get(&rule.input) else { continue };
        let multiplier = rule.multiply_by.as_ref().and_then(|name| pod.get(name));
        let input = multiplier.map_or(*input, |multiplier| *input * *multiplier);
        for (name, factor) in &rule.outputs {
            let sum = outputs.entry(name.clone()).or_default();
            *sum += input * *factor;
        }
        if rule.strategy == ResourceTransformationStrategy::Replace {
            retained.remove(&rule.input);
        }
    }
    outputs.values_mut().for_each(|sum| *sum = Quantity::ZERO.max(*sum));
    add(&mut retained, &outputs);
    retained
}

pub(super) fn combine(
    list: &mut ResourceList,
    other: &ResourceList,
    merge: impl Fn(Quantity, Quantity) -> Quantity,
) {
    for (name, theirs) in other {
        let merged = list.get(name).map_or(*theirs, |ours| merge(*ours, *theirs));
        list.insert(name.clone(), merged);
    }
}

fn add(list: &mut ResourceList, other: &ResourceList) {
    combine(list, other, |ours, theirs| ours + theirs);
}

pub(super) fn fill(list: &mut ResourceList, defaults: &ResourceList) {
    combine(list, defaults, |ours, _| ours);
}
