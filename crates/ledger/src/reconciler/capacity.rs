//! The Nodes, flavors and quotas, as far as they bear on GPU time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use quotum_api::grant::{GrantPhase, GrantSource, GrantSourceKind, GrantTransfer, QuotaGrant};
use quotum_api::kueue::ClusterQueue;
use quotum_api::pod::phase;
use quotum_api::tensor_fusion::{Ask, Gpu, GpuModel, Rules, Size, model_in};
use quotum_api::{Kind, Object, Quantity};
use quotum_pods::{ResourceList, resource_list};
use quotum_reconcile::Key;

use super::gpus::{Demand, in_devices, in_tflops, is_counted};
use crate::{Gpus, Meter};

/// How many cohorts above a queue are recorded. Admission accepts no deeper tree.
const MAX_DEPTH: usize = 64;

#[derive(Clone)]
pub struct Capacity {
    rules: Rules,
    /// The model and the GPU resources of each Node that has either.
    nodes: BTreeMap<Arc<str>, (Arc<str>, ResourceList)>,
    flavor_models: BTreeMap<Arc<str>, Arc<str>>,
    queues: BTreeMap<Arc<str>, Queue>,
    /// The parent of each Cohort that has one.
    parents: BTreeMap<Arc<str>, String>,
    /// What each active QuotaGrant moves.
    grants: BTreeMap<Arc<str>, Vec<GrantTransfer>>,
    /// The meter has yet to be told of a change of the Nodes.
    is_hardware_stale: bool,
    are_quotas_stale: bool,
}

#[derive(Clone, PartialEq)]
struct Queue {
    cohort: Option<String>,
    /// The nominal quota of GPU resources, by flavor.
    quotas: BTreeMap<String, ResourceList>,
}

/// Replaces an entry of a map, and returns whether that changes it.
fn replace<T: PartialEq>(all: &mut BTreeMap<Arc<str>, T>, name: &Arc<str>, new: Option<T>) -> bool {
    let has_changed = all.get(name) != new.as_ref();
    all.remove(name);
    all.extend(new.map(|it| (name.clone(), it)));
    has_changed
}

impl Capacity {
    pub fn new(models: &[GpuModel]) -> Self {
        let (nodes, flavor_models, queues, parents, grants) = Default::default();
        let (rules, is_hardware_stale, are_quotas_stale) = (Rules::new(models), true, true);
        Self {
            rules,
            nodes,
            flavor_models,
            queues,
            parents,
            grants,
            is_hardware_stale,
            are_quotas_stale,
        }
    }

    /// Takes in an object, or its deletion.
    pub fn set(&mut self, Key { kind, name }: &Key, object: Option<&Object>) {
        let own = &name.name;
        match kind {
            Kind::Node => {
                let new = if let Some(Object::Node(it)) = object { node(it) } else { None };
                self.is_hardware_stale |= replace(&mut self.nodes, own, new);
            }
            Kind::ResourceFlavor => {
                let new = match object {
                    Some(Object::ResourceFlavor(it)) => model_in(&it.spec.node_labels),
                    _ => None,
                };
                if replace(&mut self.flavor_models, own, new.map(Into::into)) {
                    self.mark_stale();
                }
            }
            Kind::ClusterQueue => {
                let new = if let Some(Object::ClusterQueue(it)) = object {
                    Some(queue(it))
                } else {
                    None
                };
                self.are_quotas_stale |= replace(&mut self.queues, own, new);
            }
            Kind::Cohort => {
                let new = match object {
                    Some(Object::Cohort(it)) => it.spec.parent_name.clone(),
                    _ => None,
                };
                self.are_quotas_stale |= replace(&mut self.parents, own, new);
            }
            Kind::QuotaGrant => {
                let new = if let Some(Object::QuotaGrant(it)) = object { moved(it) } else { None };
                self.are_quotas_stale |= replace(&mut self.grants, own, new);
            }
            Kind::WorkloadProfile => {
                let (all, key) = (
                    Arc::make_mut(&mut self.rules.profiles),
                    (name.namespace.clone(), own.clone()),
                );
                match object {
                    Some(Object::WorkloadProfile(it)) => all.insert(key, it.spec.clone()),
                    _ => all.remove(&key),
                };
            }
            _ => {}
        }
    }

    /// Makes the next [`update`](Self::update) tell all, as a new meter needs.
    pub fn mark_stale(&mut self) {
        (self.is_hardware_stale, self.are_quotas_stale) = (true, true);
    }

    pub fn is_stale(&self) -> bool {
        self.is_hardware_stale || self.are_quotas_stale
    }

    /// Tells the meter what has changed.
    pub fn update(&mut self, meter: &mut Meter) {
        self.update_hardware(meter);
        if std::mem::take(&mut self.are_quotas_stale) {
            self.update_quotas(meter);
        }
    }

    pub fn update_hardware(&mut self, meter: &mut Meter) {
        if !std::mem::take(&mut self.is_hardware_stale) {
            return;
        }
        let models = self.nodes.values().map(|(model, _)| model).filter(|it| !it.is_empty());
        let models: BTreeSet<_> = models.cloned().collect();
        let largest_of = |names: Vec<&Arc<str>>| {
            names.into_iter().filter_map(|it| self.rules.models.size(it)).reduce(Size::max)
        };
        let largest = largest_of(models.iter().collect())
            .or(largest_of(self.flavor_models.values().collect()));
        let largest = Gpu::of(largest.unwrap_or(self.rules.models.largest()), "");
        self.are_quotas_stale |= largest != self.rules.largest || models != self.rules.on_nodes;
        (self.rules.largest, self.rules.on_nodes) = (largest, models);
        let mut by_model = BTreeMap::<_, (Gpu, Gpus)>::new();
        for (model, resources) in self.nodes.values() {
            let (gpu, sum) =
                by_model.entry(model.clone()).or_insert_with(|| (self.gpu(model), Gpus::ZERO));
            *sum += in_devices(resources, gpu).or(in_tflops(resources, gpu)).unwrap_or_default();
        }
        meter.set_hardware(&by_model.into_iter().map(|(model, (_, sum))| (model, sum)).collect());
    }

    fn update_quotas(&self, meter: &mut Meter) {
        let mut queues = self.queues.clone();
        for GrantTransfer { from, to, resource } in self.grants.values().flatten() {
            let mut add = |side: Option<&GrantSource>, amount: Quantity| {
                let side = side.filter(|it| it.kind == GrantSourceKind::ClusterQueue);
                if let Some(queue) = side.and_then(|it| queues.get_mut(&*it.name)) {
                    let quotas = queue.quotas.entry(resource.flavor.clone()).or_default();
                    let quota = quotas.entry(resource.name.clone()).or_default();
                    *quota += amount;
                }
            };
            add(Some(to), resource.quantity);
            add(from.as_ref(), Quantity::ZERO - resource.quantity);
        }
        for (name, Queue { cohort, quotas }) in &queues {
            // TFLOPS cover whole GPUs too.
            let quotas = quotas.iter().filter_map(|(flavor, resources)| {
                let gpu = self.gpu(self.model_of_flavor(flavor).map_or("", |it| it));
                let gpus = in_tflops(resources, &gpu).or(in_devices(resources, &gpu))?;
                Some((&**flavor, gpus.max(Gpus::ZERO)))
            });
            meter.set_queue(name, &self.with_ancestors(cohort.as_deref()), &quotas.collect());
        }
    }

    /// A cohort and those above it. Cohorts can form a cycle, which is followed once.
    fn with_ancestors<'a>(&'a self, mut next: Option<&'a str>) -> Vec<&'a str> {
        let mut all = Vec::new();
        while let Some(cohort) = next.filter(|it| all.len() < MAX_DEPTH && !all.contains(it)) {
            all.push(cohort);
            next = self.parents.get(cohort).map(String::as_str);
        }
        all
    }

    pub fn model_of_node(&self, node: &str) -> Option<&Arc<str>> {
        self.nodes.get(node).map(|(model, _)| model).filter(|it| !it.is_empty())
    }

    fn model_of_flavor(&self, flavor: &str) -> Option<&Arc<str>> {
        self.flavor_models.get(flavor)
    }

    /// The one flavor of a queue that can have GPUs of a model. It is empty if there are several.
    pub(super) fn only_flavor(&self, queue: &str, model: Option<&Arc<str>>) -> Arc<str> {
        let all = self.queues.get(queue).into_iter().flat_map(|it| it.quotas.keys());
        let may_have = |flavor: &&String| {
            self.model_of_flavor(flavor).zip(model).is_none_or(|(named, model)| named == model)
        };
        match all.filter(may_have).collect::<Vec<_>>()[..] {
            [only] => only.as_str().into(),
            _ => Arc::default(),
        }
    }

    /// The size of a model. One that is not known counts as the largest that is.
    pub fn gpu(&self, model: &str) -> Gpu {
        if model.is_empty() { self.rules.largest } else { self.rules.gpu(model) }
    }

    /// The model and the GPUs of a pod in no queue. Absent unless it has started, and asks for some.
    pub fn held_by(&self, pod: &Pod) -> Option<(Arc<str>, Gpus)> {
        let node = pod.spec.as_ref()?.node_name.as_deref();
        let mut demand =
            Demand::of(pod).filter(|_| node.is_some() || phase(pod) == Some("Running"))?;
        let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
        demand.ask = demand.ask.map(|it| self.completed(namespace, it));
        let model = self.model_of(node, "", &demand).unwrap_or_default();
        Some((model.clone(), demand.on(&self.gpu(&model))))
    }

    /// The model of a pod's Node, or else that of its flavor, or else the only one that it may run on.
    pub(super) fn model_of(
        &self,
        node: Option<&str>,
        flavor: &str,
        demand: &Demand,
    ) -> Option<Arc<str>> {
        let known = node.and_then(|it| self.model_of_node(it)).or(self.model_of_flavor(flavor));
        let asked = demand.ask.as_ref().map(|it| &it.models).filter(|it| it.len() == 1);
        known.cloned().or(asked.map(|it| it[0].as_str().into()))
    }

    /// An ask with what its WorkloadProfile adds.
    pub fn completed(&self, namespace: &str, ask: Ask) -> Ask {
        self.rules.completed(namespace, ask)
    }
}

fn node(node: &Node) -> Option<(Arc<str>, ResourceList)> {
    let allocatable = node.status.as_ref().map(|it| resource_list(&it.allocatable));
    let mut resources = allocatable.unwrap_or_default();
    resources.retain(|name, amount| is_counted(name) && *amount > Quantity::ZERO);
    let model = node.metadata.labels.as_ref().and_then(model_in);
    (model.is_some() || !resources.is_empty())
        .then(|| (model.unwrap_or_default().into(), resources))
}

fn queue(ClusterQueue { spec, .. }: &ClusterQueue) -> Queue {
    let mut quotas = BTreeMap::<_, ResourceList>::new();
    for flavor in spec.resource_groups.iter().flat_map(|it| &it.flavors) {
        for it in flavor.resources.iter().filter(|it| is_counted(&it.name)) {
            quotas
                .entry(flavor.name.clone())
                .or_default()
                .insert(it.name.clone(), it.nominal_quota);
        }
    }
    Queue { cohort: spec.cohort_name.clone().filter(|it| !it.is_empty()), quotas }
}

fn moved(QuotaGrant { status, .. }: &QuotaGrant) -> Option<Vec<GrantTransfer>> {
    (status.phase == Some(GrantPhase::Active)).then(|| status.transfers.clone())
}
