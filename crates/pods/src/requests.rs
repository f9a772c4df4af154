//! What one pod is charged.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use quotum_api::Quantity;
use quotum_api::config::{ResourceTransformation, ResourceTransformationStrategy, Resources};
use quotum_api::tensor_fusion::Ask;
use quotum_api::tensor_fusion::names::DEVICE_INDEX_PREFIX;

use crate::{Limits, is_accelerator};

pub type ResourceList = BTreeMap<String, Quantity>;

/// Parses a list of quantities. Validation refuses an unreadable one, so none is lost unnoticed.
pub fn resource_list(list: &Option<BTreeMap<String, Text>>) -> ResourceList {
    let entries = list.iter().flatten();
    entries.filter_map(|(name, text)| Some((name.clone(), text.0.parse().ok()?))).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Container {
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

    fn request_own_limits(&mut self) {
        fill(&mut self.requests, &self.limits);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodResources {
    pub init: Vec<Container>,
    pub containers: Vec<Container>,
    pub pod_level: Option<Container>,
    pub overhead: ResourceList,
    pub runtime_class: Option<String>,
    /// What the pod asks of TensorFusion's GPUs, which is known only with its metadata.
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

    pub fn of_one_container(requests: ResourceList) -> Self {
        Self { containers: vec![Container { requests, ..Container::default() }], ..Self::default() }
    }

    /// A pod of one container whose limits equal its requests.
    pub fn of_guaranteed_container(requests: ResourceList) -> Self {
        let container = Container { limits: requests.clone(), requests, is_sidecar: false };
        Self { containers: vec![container], ..Self::default() }
    }

    /// The pod as the API server will store it. The server defaults requests from the pod's own
    /// limits before it looks at a LimitRange, so a default request never replaces such a limit.
    pub fn with_defaults(&self, limits: &Limits, class_overhead: Option<&ResourceList>) -> Self {
        let mut pod = self.clone();
        pod.init.iter_mut().chain(&mut pod.containers).for_each(Container::request_own_limits);
        if let Some(mut whole) = pod.pod_level.take() {
            if !whole.limits.is_empty() {
                let mut of_containers = pod.peak(|it| it.requests.clone());
                of_containers.retain(|name, _| name == "cpu" || name == "memory");
                fill(&mut whole.requests, &of_containers);
                whole.request_own_limits();
            }
            pod.pod_level = Some(whole);
        }
        for container in pod.init.iter_mut().chain(&mut pod.containers) {
            fill(&mut container.limits, &limits.container.default_limits);
            fill(&mut container.requests, &limits.container.default_requests);
            container.request_own_limits();
        }
        if pod.overhead.is_empty()
            && let Some(overhead) = class_overhead
        {
            pod.overhead = overhead.clone();
        }
        pod
    }

    /// The most that the pod asks for at any moment of its life.
    pub fn total(&self) -> ResourceList {
        self.total_of(|it| &it.requests)
    }

    /// The accelerators that the pod asks for, under the names that nodes give them. A
    /// transformation may charge them under another name, or charge CPU under a name like theirs.
    pub fn accelerators(&self, rules: &Resources) -> ResourceList {
        let mut total = self.total();
        total.retain(|name, amount| {
            is_accelerator(name) && !amount.is_zero() && !is_excluded(name, rules)
        });
        total
    }

    pub fn total_of(&self, side: fn(&Container) -> &ResourceList) -> ResourceList {
        let mut total = self.peak(|it| side(it).clone());
        let pod_level = self.pod_level.iter().flat_map(|whole| side(whole).clone());
        total.extend(pod_level.filter(|(name, _)| is_pod_level(name)));
        add(&mut total, &self.overhead);
        total
    }

    /// The most that the containers which run side by side add up to.
    fn peak(&self, amounts: impl Fn(&Container) -> ResourceList) -> ResourceList {
        let (mut running, mut peak) = (ResourceList::new(), ResourceList::new());
        for container in &self.init {
            let mut now = running.clone();
            add(&mut now, &amounts(container));
            combine(&mut peak, &now, Quantity::max);
            if container.is_sidecar {
                running = now;
            }
        }
        self.containers.iter().for_each(|container| add(&mut running, &amounts(container)));
        combine(&mut peak, &running, Quantity::max);
        peak
    }

    /// What quota is charged for the pod, after the configured exclusions and transformations.
    /// Transformations do not chain.
    pub fn charge(&self, rules: &Resources) -> ResourceList {
        let total = self.total();
        let (mut retained, mut outputs) = (total.clone(), ResourceList::new());
        retained.retain(|name, _| !is_excluded(name, rules));
        for rule in rules.transformations.iter().filter(|it| !is_excluded(&it.input, rules)) {
            let Some(input) = self.input_of(rule, &total) else { continue };
            for (name, factor) in &rule.outputs {
                *outputs.entry(name.clone()).or_default() += input * *factor;
            }
            if rule.strategy == ResourceTransformationStrategy::Replace {
                retained.remove(&rule.input);
            }
        }
        outputs.values_mut().for_each(|sum| *sum = Quantity::ZERO.max(*sum));
        add(&mut retained, &outputs);
        retained
    }

    /// The amount to which a transformation applies. A multiplier applies within one container: memory for each GPU
    /// times that container's GPUs. An amount of the whole pod is multiplied by the whole pod's.
    fn input_of(&self, rule: &ResourceTransformation, total: &ResourceList) -> Option<Quantity> {
        let product = |list: &ResourceList| {
            let multiplier = rule.multiply_by.as_ref().and_then(|name| list.get(name));
            let input = *list.get(&rule.input)?;
            Some(multiplier.map_or(input, |it| input * *it))
        };
        let is_of_pod = |name: &String| {
            is_pod_level(name) && self.pod_level.iter().any(|it| it.requests.contains_key(name))
        };
        if rule.multiply_by.iter().all(is_of_pod) || is_of_pod(&rule.input) {
            return product(total);
        }
        let named = |amount| (rule.input.clone(), amount);
        let mut peak = self.peak(|it| product(&it.requests).map(named).into_iter().collect());
        peak.remove(&rule.input).into_iter().chain(product(&self.overhead)).reduce(|a, b| a + b)
    }
}

fn is_excluded(name: &str, rules: &Resources) -> bool {
    let mut prefixes = rules.exclude_resource_prefixes.iter();
    name.starts_with(DEVICE_INDEX_PREFIX) || prefixes.any(|it| name.starts_with(it))
}

/// Whether Kubernetes allows a resource to be set for a pod as a whole.
fn is_pod_level(name: &str) -> bool {
    name == "cpu" || name == "memory" || name.starts_with("hugepages-")
}

pub fn combine(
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

fn fill(list: &mut ResourceList, defaults: &ResourceList) {
    combine(list, defaults, |ours, _| ours);
}
