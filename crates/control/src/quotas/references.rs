//! Flavors, topologies and admission checks, and the finalizer that keeps each while it is in use.

use std::sync::Arc;

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::ACTIVE;
use quotum_api::kueue::{AdmissionCheck, ClusterQueueSpec, ResourceFlavor, Topology};

use quotum_api::meta::created;

use super::Quotas;
use crate::{Control, Key, Name, pods};
use quotum_reconcile::Meta;
use quotum_reconcile::Step;
use quotum_reconcile::is_true;

pub(super) struct Check {
    pub controller: String,
    pub is_active: bool,
}

pub(super) fn flavor_names(spec: &ClusterQueueSpec) -> impl Iterator<Item = &str> {
    spec.resource_groups.iter().flat_map(|group| &group.flavors).map(|flavor| &*flavor.name)
}

pub(super) fn check_names(spec: &ClusterQueueSpec) -> impl Iterator<Item = &str> {
    let rules = spec.admission_checks_strategy.iter().flat_map(|it| &it.admission_checks);
    rules.map(|rule| &*rule.name)
}

impl Quotas {
    fn flavor_is_on(&self, flavor: &str, topology: &str) -> bool {
        self.flavors
            .get(flavor)
            .is_some_and(|(_, it)| it.topology_name.as_deref() == Some(topology))
    }

    fn refers_to(&self, spec: &ClusterQueueSpec, kind: Kind, name: &str) -> bool {
        match kind {
            Kind::ResourceFlavor => flavor_names(spec).any(|it| it == name),
            Kind::Topology => flavor_names(spec).any(|flavor| self.flavor_is_on(flavor, name)),
            _ => check_names(spec).any(|it| it == name),
        }
    }
}

impl Control {
    pub(crate) fn set_flavor(&mut self, name: &Name, flavor: Option<ResourceFlavor>) {
        let old = self.quotas.flavors.remove(&name.name).map(|(_, spec)| spec);
        let is_same = old.as_ref() == flavor.as_ref().map(|it| &it.spec);
        let since = self.quotas.flavors_since.remove(&name.name);
        if let Some(ResourceFlavor { metadata, spec }) = flavor {
            let since = match metadata.generation {
                Some(1) => created(&metadata),
                _ if old.as_ref().is_some_and(|it| it.node_labels == spec.node_labels) => {
                    since.unwrap_or(self.now)
                }
                _ => self.now,
            };
            self.quotas.flavors_since.insert(name.name.clone(), since);
            self.quotas.flavors.insert(name.name.clone(), (Meta::of(&metadata), spec));
            self.configure_flavor(&name.name);
        }
        if let Some(topology) = old.and_then(|old| old.topology_name) {
            self.work_queue.mark(Name::global(&topology).key(Kind::Topology));
        }
        if !is_same {
            self.configure_users(Kind::ResourceFlavor, name);
            // What a GPU counts for follows the model that its flavor names.
            if self.ceilings.need_machines {
                self.sync_workloads_with_gpus();
            }
        }
    }

    pub(crate) fn set_topology(&mut self, name: &Name, topology: Option<Topology>) {
        self.quotas.topologies.remove(&name.name);
        if let Some(Topology { metadata, spec }) = topology {
            let levels: Vec<_> = spec.levels.into_iter().map(|level| level.node_label).collect();
            if !levels.is_empty() {
                let topology =
                    Arc::new(quotum_engine::Topology { name: name.name.to_string(), levels });
                self.quotas.topologies.insert(name.name.clone(), (Meta::of(&metadata), topology));
            }
        }
        let flavors =
            self.quotas.flavors.keys().filter(|it| self.quotas.flavor_is_on(it, &name.name));
        flavors
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|flavor| self.configure_flavor(flavor));
        self.configure_users(Kind::Topology, name);
    }

    pub(crate) fn set_admission_check(&mut self, name: &Name, check: Option<AdmissionCheck>) {
        self.quotas.checks.remove(&name.name);
        if let Some(check) = check {
            let is_active =
                check.status.conditions.iter().filter(is_true).any(|it| it.type_ == ACTIVE);
            let digest = Check { controller: check.spec.controller_name, is_active };
            self.quotas.checks.insert(name.name.clone(), (Meta::of(&check.metadata), digest));
        }
        self.configure_users(Kind::AdmissionCheck, name);
    }

    fn configure_flavor(&mut self, name: &str) {
        let Some((_, spec)) = self.quotas.flavors.get(name) else { return };
        let topology = spec.topology_name.as_deref().and_then(|it| self.quotas.topologies.get(it));
        let id = self.engine.flavor(name);
        self.engine.set_flavor(id, pods::flavor(spec, topology.map(|(_, it)| it.clone())));
    }

    fn configure_users(&mut self, kind: Kind, name: &Name) {
        let users = self
            .quotas
            .queues
            .iter()
            .filter(|(_, it)| self.quotas.refers_to(&it.spec, kind, &name.name));
        for queue in users.map(|(queue, _)| queue.clone()).collect::<Vec<_>>() {
            self.configure_queue(&queue);
        }
    }

    /// What a queue referred to may now be free to go.
    pub(super) fn release_references(&mut self, spec: &ClusterQueueSpec) {
        let flavors = flavor_names(spec).map(|name| Name::global(name).key(Kind::ResourceFlavor));
        let checks = check_names(spec).map(|name| Name::global(name).key(Kind::AdmissionCheck));
        flavors.chain(checks).for_each(|key| self.work_queue.mark(key));
    }

    pub(crate) fn finalizer_step(&self, key: &Key) -> Option<Step> {
        let (quotas, name) = (&self.quotas, &key.name.name);
        let meta = quotas.meta(key)?;
        let wanted = match key.kind {
            Kind::LocalQueue | Kind::Cohort => return None,
            _ if !meta.is_deleting => true,
            Kind::ClusterQueue => self.engine.holder_count(quotas.queues.get(name)?.id) > 0,
            Kind::Topology => quotas.flavors.keys().any(|flavor| quotas.flavor_is_on(flavor, name)),
            kind => quotas.queues.values().any(|queue| quotas.refers_to(&queue.spec, kind, name)),
        };
        meta.set_finalizer(wanted)
    }
}
