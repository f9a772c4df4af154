//! The objects that an administrator writes: queues, cohorts and what they refer to.

mod activity;
mod references;
mod specs;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::kueue::names::DEFAULT_LOCAL_QUEUE;
use quotum_api::kueue::{
    ClusterQueue, ClusterQueueSpec, ClusterQueueStatus, Cohort, CohortStatus, LocalQueue,
    LocalQueueSpec, LocalQueueStatus, ResourceFlavorSpec,
};
use quotum_api::meta::created;
use quotum_engine::{CohortId, CohortSpec, QueueId, QueueSpec, QuotaNodeId, Topology};

use crate::{Control, Key, Name};
pub(crate) use activity::Inactivity;
use quotum_reconcile::Meta;

pub(crate) struct QueueRecord {
    pub meta: Meta,
    pub id: QueueId,
    pub spec: ClusterQueueSpec,
    status: ClusterQueueStatus,
    flaw: Option<String>,
    pub inactivity: Option<Inactivity>,
}

impl QueueRecord {
    pub fn has_unseen_edit(&self) -> bool {
        self.status.conditions.iter().all(|it| it.observed_generation != self.meta.generation)
    }
}

pub(crate) struct LocalQueueRecord {
    pub meta: Meta,
    pub created: Timestamp,
    pub spec: LocalQueueSpec,
    status: LocalQueueStatus,
}

struct CohortRecord {
    meta: Meta,
    id: CohortId,
    spec: CohortSpec,
    status: CohortStatus,
}

#[derive(Default)]
pub(crate) struct Quotas {
    pub queues: BTreeMap<Arc<str>, QueueRecord>,
    pub local_queues: BTreeMap<Name, LocalQueueRecord>,
    /// A ClusterQueue's name, and a LocalQueue that points at it.
    feeders: BTreeSet<(Arc<str>, Name)>,
    cohorts: BTreeMap<Arc<str>, CohortRecord>,
    pub flavors: BTreeMap<Arc<str>, (Meta, ResourceFlavorSpec)>,
    /// Since when each flavor is known to have had its node labels.
    pub flavors_since: BTreeMap<Arc<str>, Timestamp>,
    topologies: BTreeMap<Arc<str>, (Meta, Arc<Topology>)>,
    /// With whether each is active.
    checks: BTreeMap<Arc<str>, (Meta, references::Check)>,
}

impl Quotas {
    pub fn meta(&self, key: &Key) -> Option<&Meta> {
        let name = &key.name.name;
        match key.kind {
            Kind::ClusterQueue => self.queues.get(name).map(|it| &it.meta),
            Kind::LocalQueue => self.local_queues.get(&key.name).map(|it| &it.meta),
            Kind::Cohort => self.cohorts.get(name).map(|it| &it.meta),
            Kind::ResourceFlavor => self.flavors.get(name).map(|(meta, _)| meta),
            Kind::Topology => self.topologies.get(name).map(|(meta, _)| meta),
            Kind::AdmissionCheck => self.checks.get(name).map(|(meta, _)| meta),
            _ => None,
        }
    }

    pub fn names(&self, kind: Kind) -> Vec<Name> {
        fn global<T>(objects: &BTreeMap<Arc<str>, T>) -> Vec<Name> {
            objects.keys().map(|name| Name::global(name)).collect()
        }
        match kind {
            Kind::ClusterQueue => global(&self.queues),
            Kind::LocalQueue => self.local_queues.keys().cloned().collect(),
            Kind::Cohort => global(&self.cohorts),
            Kind::ResourceFlavor => global(&self.flavors),
            Kind::Topology => global(&self.topologies),
            Kind::AdmissionCheck => global(&self.checks),
            _ => Vec::new(),
        }
    }

    pub fn cohort_ids(&self) -> impl Iterator<Item = CohortId> {
        self.cohorts.values().map(|cohort| cohort.id)
    }

    fn feeders_of(&self, queue: &Arc<str>) -> Vec<Name> {
        let from_first = self.feeders.range((queue.clone(), Name::global(""))..);
        from_first.take_while(|(it, _)| it == queue).map(|(_, local)| local.clone()).collect()
    }
}

impl Control {
    pub(crate) fn set_cluster_queue(
        &mut self,
        name: &Name,
        queue: ClusterQueue,
        flaw: Option<String>,
    ) {
        let meta = Meta::of(&queue.metadata);
        let old = self.quotas.queues.remove(&name.name);
        let is_same = old.as_ref().is_some_and(|old| {
            old.spec == queue.spec && old.meta.is_deleting == meta.is_deleting && old.flaw == flaw
        });
        let inactivity = old.as_ref().and_then(|old| old.inactivity.clone());
        let (id, ClusterQueue { spec, status, .. }) = (self.engine.queue(&name.name), queue);
        let record = QueueRecord { meta, id, spec, status, flaw, inactivity };
        self.quotas.queues.insert(name.name.clone(), record);
        if !is_same {
            old.into_iter().for_each(|old| self.release_references(&old.spec));
            self.configure_queue(&name.name);
            self.sync_feeders(&name.name);
        }
    }

    pub(crate) fn remove_cluster_queue(&mut self, name: &Name) {
        let Some(old) = self.quotas.queues.remove(&name.name) else { return };
        self.release_references(&old.spec);
        let touched = self.engine.set_queue(old.id, QueueSpec::default());
        self.review_accounts(&touched);
        self.sync_feeders(&name.name);
    }

    pub(crate) fn set_local_queue(&mut self, name: &Name, queue: Option<LocalQueue>) {
        let old = self.quotas.local_queues.remove(name).map(|old| old.spec);
        let is_same = old.as_ref() == queue.as_ref().map(|queue| &queue.spec);
        if let Some(old) = old {
            self.quotas.feeders.remove(&(old.cluster_queue.into(), name.clone()));
        }
        if queue.is_none() {
            self.close_account(name);
        }
        if let Some(LocalQueue { metadata, spec, status }) = queue {
            self.open_account(name, status.fair_sharing.as_ref());
            self.quotas.feeders.insert((spec.cluster_queue.as_str().into(), name.clone()));
            let (meta, created) = (Meta::of(&metadata), created(&metadata));
            let record = LocalQueueRecord { meta, created, spec, status };
            self.quotas.local_queues.insert(name.clone(), record);
        }
        if !is_same {
            self.sync_workloads_in(&name.namespace, |spec| spec.local_queue == *name);
            self.rank(name);
            if *name.name == *DEFAULT_LOCAL_QUEUE {
                self.review_default_queue(&name.namespace);
            }
        }
    }

    /// A cohort without an object is a root with no quota of its own.
    pub(crate) fn set_cohort(&mut self, name: &Name, cohort: Option<Cohort>, flaw: Option<String>) {
        let id = self.engine.cohort(&name.name);
        let old = self.quotas.cohorts.remove(&name.name).map(|old| old.spec).unwrap_or_default();
        let spec =
            cohort.as_ref().map(|it| specs::cohort(&mut self.engine, &it.spec)).unwrap_or_default();
        let touched = if spec == old { Vec::new() } else { self.engine.set_cohort(id, &spec) };
        if let Some(Cohort { metadata, status, .. }) = cohort {
            let meta = Meta::of(&metadata);
            if let Some(flaw) = flaw.filter(|_| spec != old) {
                self.warnings.push_back(meta.warning(name.key(Kind::Cohort), "Invalid", flaw));
            }
            self.quotas.cohorts.insert(name.name.clone(), CohortRecord { meta, id, spec, status });
        }
        self.review_accounts(&touched);
    }

    fn configure_queue(&mut self, name: &Arc<str>) {
        let Some(queue) = self.quotas.queues.get(name) else { return };
        let (id, active) = (queue.id, self.quotas.own_inactivity(queue).is_none());
        let spec = specs::queue(&mut self.engine, &queue.spec, active);
        let touched = self.engine.set_queue(id, spec);
        self.review_accounts(&touched);
        self.review_queue(name);
    }

    /// An edit anywhere in a tree can change every share in it, and make or break a cycle.
    fn review_accounts(&mut self, accounts: &[QuotaNodeId]) {
        for id in accounts {
            let name = self.engine.name_of(*id);
            let queue =
                self.quotas.queues.get_key_value(name).filter(|(_, it)| *id == it.id.into());
            let was_cut_off =
                |it: &QueueRecord| it.inactivity.as_ref().is_some_and(Inactivity::is_cycle);
            match queue {
                Some((name, queue)) if was_cut_off(queue) == self.engine.is_rooted(*id) => {
                    self.review_queue(&name.clone());
                }
                _ if self.engine.policy().is_fair() => self.report_account(*id),
                _ => {}
            }
        }
    }

    fn review_queue(&mut self, name: &Arc<str>) {
        let Some(queue) = self.quotas.queues.get(name) else { return };
        let cycle = || (!self.engine.is_rooted(queue.id)).then(Inactivity::cycle);
        let (id, inactivity) = (queue.id, self.quotas.own_inactivity(queue).or_else(cycle));
        if let Some(queue) =
            self.quotas.queues.get_mut(name).filter(|it| it.inactivity != inactivity)
        {
            queue.inactivity = inactivity;
            self.sync_feeders(name);
        }
        self.report_account(id.into());
    }

    fn sync_feeders(&mut self, queue: &Arc<str>) {
        for local in self.quotas.feeders_of(queue) {
            self.sync_workloads_in(&local.namespace, |spec| spec.local_queue == local);
            self.work_queue.mark_for_report(local.key(Kind::LocalQueue), self.now);
            self.rank(&local);
        }
    }
}
