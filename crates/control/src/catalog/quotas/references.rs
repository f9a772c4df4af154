//! Flavors, topologies and admission checks, and the finalizer that keeps each while it is in use.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::kueue::names::conditions::ACTIVE;
use quotum_api::kueue::names::controllers::{MULTI_KUEUE, PROVISIONING_REQUEST};
use quotum_api::kueue::{ClusterQueueSpec, ResourceFlavor, ResourceFlavorSpec};
use quotum_api::meta::created;
use quotum_api::{Kind, Object, Problem};
use quotum_engine::Topology;
use quotum_lifecycle::{Capacity, Lifecycle};
use quotum_reconcile::{Context, Key, Meta, Name, Step, is_true};

use super::Quotas;

#[derive(Clone)]
pub(crate) struct FlavorRecord {
    meta: Meta,
    pub spec: ResourceFlavorSpec,
    /// The earliest time from which the flavor is known to have had its present node labels.
    pub labelled_since: Timestamp,
    /// The error that kept part of the ResourceFlavor from being decoded.
    pub(super) problem: Option<String>,
}

#[derive(Clone)]
pub(super) struct TopologyRecord {
    meta: Meta,
    topology: Arc<Topology>,
    /// The error that kept part of the Topology from being decoded.
    pub problem: Option<String>,
}

#[derive(Clone)]
pub(super) struct CheckRecord {
    meta: Meta,
    controller: String,
    pub is_active: bool,
}

/// The objects that ClusterQueues refer to.
#[derive(Clone, Default)]
pub(crate) struct References {
    flavors: BTreeMap<Arc<str>, FlavorRecord>,
    topologies: BTreeMap<Arc<str>, TopologyRecord>,
    checks: BTreeMap<Arc<str>, CheckRecord>,
}

pub(super) fn flavor_names(spec: &ClusterQueueSpec) -> impl Iterator<Item = &str> {
    spec.resource_groups.iter().flat_map(|group| &group.flavors).map(|flavor| &*flavor.name)
}

pub(super) fn check_names(spec: &ClusterQueueSpec) -> impl Iterator<Item = &str> {
    let rules = spec.admission_checks_strategy.iter().flat_map(|it| &it.admission_checks);
    rules.map(|rule| &*rule.name)
}

impl References {
    pub fn flavor(&self, name: &str) -> Option<&FlavorRecord> {
        self.flavors.get(name)
    }

    pub(super) fn topology(&self, name: &str) -> Option<&TopologyRecord> {
        self.topologies.get(name)
    }

    pub(super) fn check(&self, name: &str) -> Option<&CheckRecord> {
        self.checks.get(name)
    }

    pub fn has_flavor_with_topology(&self) -> bool {
        self.flavors.values().any(|it| it.spec.topology_name.is_some())
    }

    /// A message about the first of these checks that needs a feature of Kueue which quotum lacks, if there is one.
    pub fn unsupported_check<'a>(
        &self,
        mut names: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        names.find_map(|name| {
            let feature = match &*self.checks.get(name)?.controller {
                MULTI_KUEUE => "MultiKueue",
                PROVISIONING_REQUEST => "ProvisioningRequest",
                _ => return None,
            };
            Some(format!(
                "AdmissionCheck {name} needs {feature}, which quotum does not support, so another controller has to answer it"
            ))
        })
    }

    pub fn has_multi_kueue_check(&self, spec: &ClusterQueueSpec) -> bool {
        !self.checks_run_by(spec, MULTI_KUEUE).is_empty()
    }

    /// The names of the queue's admission checks that `controller` answers, sorted.
    pub(super) fn checks_run_by<'a>(
        &self,
        spec: &'a ClusterQueueSpec,
        controller: &str,
    ) -> Vec<&'a str> {
        let is_its = |name: &&str| self.check(name).is_some_and(|it| it.controller == controller);
        let mut names: Vec<_> = check_names(spec).filter(is_its).collect();
        names.sort_unstable();
        names
    }

    pub(super) fn is_used_by(&self, spec: &ClusterQueueSpec, key: &Key) -> bool {
        let name = &*key.name.name;
        match key.kind {
            Kind::ResourceFlavor => flavor_names(spec).any(|it| it == name),
            Kind::Topology => flavor_names(spec).any(|flavor| self.flavor_is_on(flavor, name)),
            _ => check_names(spec).any(|it| it == name),
        }
    }

    /// Takes in an object, or its deletion. Returns whether queues that use it may have changed.
    pub(super) fn set(
        &mut self,
        key: &Key,
        object: Option<&Object>,
        problem: Option<&Problem>,
        capacity: &mut Capacity,
        context: &mut Context,
    ) -> bool {
        let (name, problem) = (&key.name.name, problem.map(Problem::to_string));
        match (key.kind, object) {
            (_, Some(Object::ResourceFlavor(it))) => {
                return self.set_flavor(name, Some(it), problem, capacity, context);
            }
            (Kind::ResourceFlavor, _) => {
                return self.set_flavor(name, None, None, capacity, context);
            }
            (_, Some(Object::Topology(it))) if !it.spec.levels.is_empty() => {
                let levels = it.spec.levels.iter().map(|level| level.node_label.clone()).collect();
                let topology = Arc::new(Topology { name: name.to_string(), levels });
                let record = TopologyRecord { meta: Meta::of(&it.metadata), topology, problem };
                self.topologies.insert(name.clone(), record);
            }
            (Kind::Topology, _) => _ = self.topologies.remove(name),
            (_, Some(Object::AdmissionCheck(it))) => {
                let mut conditions = it.status.conditions.iter().filter(is_true);
                let record = CheckRecord {
                    meta: Meta::of(&it.metadata),
                    controller: it.spec.controller_name.clone(),
                    is_active: conditions.any(|it| it.type_ == ACTIVE),
                };
                self.checks.insert(name.clone(), record);
            }
            _ => _ = self.checks.remove(name),
        }
        if key.kind == Kind::Topology {
            for flavor in self.flavors.keys().filter(|it| self.flavor_is_on(it, name)) {
                self.configure_flavor(flavor, capacity);
            }
        }
        true
    }

    fn set_flavor(
        &mut self,
        name: &Arc<str>,
        flavor: Option<&ResourceFlavor>,
        problem: Option<String>,
        capacity: &mut Capacity,
        context: &mut Context,
    ) -> bool {
        let old = self.flavors.remove(name);
        if let Some(topology) = old.as_ref().and_then(|it| it.spec.topology_name.as_ref()) {
            context.mark(Kind::Topology, &Name::global(topology));
        }
        let Some(ResourceFlavor { metadata, spec }) = flavor else { return old.is_some() };
        let labelled_since = match &old {
            _ if metadata.generation == Some(1) => created(metadata),
            Some(old) if old.spec.node_labels == spec.node_labels => old.labelled_since,
            _ => context.now,
        };
        let has_changed = old.is_none_or(|old| old.spec != *spec || old.problem != problem);
        let (meta, spec) = (Meta::of(metadata), spec.clone());
        self.flavors.insert(name.clone(), FlavorRecord { meta, spec, labelled_since, problem });
        self.configure_flavor(name, capacity);
        has_changed
    }

    fn configure_flavor(&self, name: &str, capacity: &mut Capacity) {
        let spec = &self.flavors[name].spec;
        let topology = spec.topology_name.as_deref().and_then(|it| self.topology(it));
        let id = capacity.flavor(name);
        capacity.set_flavor(id, quotum_pods::flavor(spec, topology.map(|it| it.topology.clone())));
    }

    fn flavor_is_on(&self, flavor: &str, topology: &str) -> bool {
        self.flavor(flavor).is_some_and(|it| it.spec.topology_name.as_deref() == Some(topology))
    }
}

/// Adds Kueue's finalizer to an object, or removes it once a deleted object is no longer in use.
pub(crate) fn finalizer_step(quotas: &Quotas, key: &Key, lifecycle: &Lifecycle) -> Option<Step> {
    let (references, name) = (&quotas.references, &*key.name.name);
    let meta = match key.kind {
        Kind::ClusterQueue => &quotas.cluster_queue(name)?.meta,
        Kind::ResourceFlavor => &references.flavor(name)?.meta,
        Kind::Topology => &references.topology(name)?.meta,
        Kind::AdmissionCheck => &references.check(name)?.meta,
        _ => return None,
    };
    let is_wanted = match key.kind {
        _ if !meta.is_deleting => true,
        Kind::ClusterQueue => lifecycle.capacity().holder_count(quotas.queue_id(name)?) > 0,
        Kind::Topology => references.flavors.keys().any(|it| references.flavor_is_on(it, name)),
        _ => quotas.cluster_queues().any(|queue| references.is_used_by(&queue.spec, key)),
    };
    meta.set_finalizer(is_wanted)
}
