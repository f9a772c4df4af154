//! Taking in a changed queue, cohort, flavor, topology or admission check.

mod configure;
mod grants;
mod policies;

use quotum_api::config::{Configuration, Gate};
use quotum_api::kueue::{ClusterQueue, ClusterQueueSpec, Cohort, LocalQueue};
use quotum_api::meta::created;
use quotum_api::policies::Policies;
use quotum_api::{Kind, Object, Problem};
use quotum_engine::QueueSpec;
use quotum_lifecycle::{Lifecycle, LocalQueuePolicy};
use quotum_reconcile::{Context, Key, Meta, Name};

use super::policies::Annotated;
use super::references::{check_names, flavor_names};
use super::{ClusterQueueRecord, CohortRecord, LocalQueueRecord, Quotas, specs};
use crate::catalog::Affected;
use crate::validity::problem_of;

pub(crate) struct QuotaEditor<'a> {
    quotas: &'a mut Quotas,
    configuration: &'a Configuration,
    lifecycle: &'a mut Lifecycle,
    context: &'a mut Context,
    affected: Vec<Affected>,
}

impl<'a> QuotaEditor<'a> {
    pub fn new(
        quotas: &'a mut Quotas,
        configuration: &'a Configuration,
        lifecycle: &'a mut Lifecycle,
        context: &'a mut Context,
    ) -> Self {
        Self { quotas, configuration, lifecycle, context, affected: Vec::new() }
    }

    /// Takes in an object, or its deletion. `problem` is what kept some of it from being decoded.
    pub fn set(
        mut self,
        key: &Key,
        object: Option<&Object>,
        problem: Option<&Problem>,
    ) -> Vec<Affected> {
        let name = &key.name;
        let invalidity = || problem_of(object?, problem);
        match (key.kind, object) {
            (_, Some(Object::ClusterQueue(it))) => self.set_cluster_queue(name, it, invalidity()),
            (_, Some(Object::LocalQueue(it))) => self.set_local_queue(name, it, problem),
            (_, Some(Object::Cohort(it))) => self.set_cohort(name, Some(it), invalidity()),
            (_, Some(Object::QuotaGrant(it))) => self.set_grant(&name.name, Some(it), invalidity()),
            (Kind::QuotaGrant, _) => self.set_grant(&name.name, None, None),
            (Kind::ClusterQueue, _) => self.remove_cluster_queue(name),
            (Kind::LocalQueue, _) => self.remove_local_queue(name),
            (Kind::Cohort, _) => self.set_cohort(name, None, None),
            (_, Some(Object::ResourceFlavor(it)))
                if !self.configuration.is_on(Gate::TopologyAwareScheduling) =>
            {
                let mut plain = it.clone();
                plain.spec.topology_name = None;
                self.set_reference(key, Some(&Object::ResourceFlavor(plain)), problem);
            }
            (Kind::ResourceFlavor | Kind::Topology | Kind::AdmissionCheck, _) => {
                self.set_reference(key, object, problem);
            }
            _ => {}
        }
        self.affected.dedup();
        self.affected
    }

    fn set_cluster_queue(&mut self, name: &Name, queue: &ClusterQueue, problem: Option<String>) {
        let (meta, id) =
            (Meta::of(&queue.metadata), self.lifecycle.capacity_mut().queue(&name.name));
        let old = self.quotas.cluster_queues.remove(&name.name);
        let annotated = Annotated::read(&queue.metadata);
        self.warn_of_mistakes(
            name.key(Kind::ClusterQueue),
            &meta,
            &annotated,
            old.as_ref().map(|it| &it.annotated),
        );
        let is_same = old.as_ref().is_some_and(|old| {
            old.annotated.policies == annotated.policies
                && old.spec == queue.spec
                && old.meta.is_deleting == meta.is_deleting
                && old.problem == problem
        });
        if meta.is_deleting {
            self.quotas.terminating.insert(id);
        }
        let inactivity = old.as_ref().and_then(|old| old.inactivity.clone());
        let (spec, status) = (queue.spec.clone(), queue.status.clone());
        let (quotas, policies) = match &old {
            Some(old) if is_same => (old.quotas.clone(), old.policies),
            _ => (
                specs::quotas(self.lifecycle.capacity_mut(), &spec.resource_groups),
                Policies::default(),
            ),
        };
        let record = ClusterQueueRecord {
            meta,
            id,
            spec,
            status,
            problem,
            inactivity,
            quotas,
            annotated,
            policies,
        };
        self.quotas.cluster_queues.insert(name.name.clone(), record);
        if !is_same {
            if let Some(old) = old {
                self.release_references(&old.spec);
            }
            self.configure_queue(&name.name);
            self.review_users(&name.name);
            self.review_grants();
        }
    }

    fn remove_cluster_queue(&mut self, name: &Name) {
        let Some(old) = self.quotas.cluster_queues.remove(&name.name) else { return };
        self.quotas.terminating.remove(&old.id);
        self.release_references(&old.spec);
        self.lifecycle.set_cluster_queue(old.id, None);
        let touched = self.lifecycle.capacity_mut().set_queue(old.id, QueueSpec::default());
        self.review_tree(&touched);
        self.review_users(&name.name);
        self.review_grants();
    }

    fn set_local_queue(&mut self, name: &Name, queue: &LocalQueue, problem: Option<&Problem>) {
        let LocalQueue { metadata, spec, status } = queue;
        let record = LocalQueueRecord {
            meta: Meta::of(metadata),
            id: self.quotas.name_local_queue(name, self.lifecycle),
            created: created(metadata),
            spec: spec.clone(),
            status: status.clone(),
            problem: problem.map(Problem::to_string),
        };
        let usage = status.fair_sharing.as_ref();
        if let Some(usage) = usage.and_then(|it| it.admission_fair_sharing_status.as_ref()) {
            self.lifecycle.restore_usage(record.id, usage);
        }
        let old = self.take_local_queue(name);
        if old.is_none_or(|old| old.spec != *spec || old.problem != record.problem) {
            let policy = LocalQueuePolicy {
                cluster_queue: self.lifecycle.capacity_mut().queue(&spec.cluster_queue),
                stop_policy: record.stop_policy(),
                weight: specs::weight(&spec.fair_sharing),
            };
            self.lifecycle.set_local_queue(record.id, Some(policy));
            self.affected.push(Affected::WorkloadsOfLocalQueue(name.clone()));
        }
        self.quotas.feeders.insert((spec.cluster_queue.as_str().into(), name.clone()));
        self.quotas.local_queues.insert(name.clone(), record);
    }

    fn remove_local_queue(&mut self, name: &Name) {
        if let Some(old) = self.take_local_queue(name) {
            self.lifecycle.set_local_queue(old.id, None);
            self.affected.push(Affected::WorkloadsOfLocalQueue(name.clone()));
        }
    }

    fn take_local_queue(&mut self, name: &Name) -> Option<LocalQueueRecord> {
        let old = self.quotas.local_queues.remove(name)?;
        self.quotas.feeders.remove(&(old.spec.cluster_queue.as_str().into(), name.clone()));
        Some(old)
    }

    /// Takes in a Cohort, or its deletion. A cohort without an object is a root with no quota of its own.
    fn set_cohort(&mut self, name: &Name, cohort: Option<&Cohort>, problem: Option<String>) {
        let capacity = self.lifecycle.capacity_mut();
        let id = capacity.cohort(&name.name);
        let old = self.quotas.cohorts.remove(&name.name);
        let spec = cohort.map(|it| specs::cohort(capacity, &it.spec)).unwrap_or_default();
        let annotated = cohort.map(|it| Annotated::read(&it.metadata)).unwrap_or_default();
        let (old_spec, old_annotated) = old.map(|it| (it.spec, it.annotated)).unwrap_or_default();
        let (has_changed, has_new_policies) =
            (spec != old_spec, annotated.policies != old_annotated.policies);
        if let Some(Cohort { metadata, status, .. }) = cohort {
            let (key, meta, status) = (name.key(Kind::Cohort), Meta::of(metadata), status.clone());
            if has_changed && let Some(problem) = problem {
                self.context.warnings.push_back(meta.warning(key.clone(), "Invalid", problem));
            }
            self.warn_of_mistakes(key, &meta, &annotated, Some(&old_annotated));
            self.quotas.cohorts.insert(
                name.name.clone(),
                CohortRecord { id, spec: spec.clone(), status, annotated },
            );
        }
        if has_changed {
            self.configure_cohort(id, spec);
            self.review_grants();
        }
        let any_sets_policies =
            || self.quotas.cohorts.values().any(|it| it.annotated.policies != Policies::default());
        if has_new_policies
            || (has_changed && !self.quotas.cluster_queues.is_empty() && any_sets_policies())
        {
            self.review_policies();
        }
    }

    fn set_reference(&mut self, key: &Key, object: Option<&Object>, problem: Option<&Problem>) {
        let (references, capacity) = (&mut self.quotas.references, self.lifecycle.capacity_mut());
        if !references.set(key, object, problem, capacity, self.context) {
            return;
        }
        let Quotas { cluster_queues, references, .. } = &*self.quotas;
        let users = cluster_queues.iter().filter(|(_, it)| references.is_used_by(&it.spec, key));
        for queue in users.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.configure_queue(&queue);
        }
        if key.kind != Kind::AdmissionCheck {
            self.affected.push(Affected::Flavors);
        }
    }

    /// Marks the flavors and admission checks that a queue referred to, since their finalizers may no longer be needed.
    fn release_references(&mut self, spec: &ClusterQueueSpec) {
        for flavor in flavor_names(spec) {
            self.context.mark(Kind::ResourceFlavor, &Name::global(flavor));
        }
        for check in check_names(spec) {
            self.context.mark(Kind::AdmissionCheck, &Name::global(check));
        }
    }
}
