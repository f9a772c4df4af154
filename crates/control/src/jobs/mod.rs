//! Jobs that can be suspended: each gets a Workload, and runs only while that is admitted.

mod batch;
mod described;
mod follow;
mod record;
mod request;
mod run;
mod workload;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::config::DEFAULT_NAMESPACE;
use quotum_api::kueue::names::DEFAULT_LOCAL_QUEUE;

use crate::workloads::{Owner, WorkloadRecord};
use crate::{Control, Key, Name};
pub(crate) use record::{Ending, JobRecord};
pub(crate) use request::{Request, RequestedSet};
pub(crate) use workload::{owner_reference, workload_name};

impl JobRecord {
    /// The name that its Workload has, or would have.
    pub fn workload(&self) -> Name {
        match &self.request.prebuilt {
            Some(name) => self.key.name.sibling(name),
            None => workload_name(self.key.kind, &self.key.name, &self.meta.uid),
        }
    }
}

impl Control {
    fn set_job(&mut self, meta: &ObjectMeta, mut record: JobRecord) {
        let key = record.key.clone();
        let started_by = record.request.started_by();
        // One that we started stays ours, or dropping its label would drop its quota.
        let was_started = started_by.is_some_and(|it| *it == *record.workload().name);
        let is_queued =
            was_started || self.configuration.queues(key.kind, meta, started_by.is_some());
        let owners = meta.owner_references.iter().flatten();
        let mut parents =
            owners.filter(|it| it.controller == Some(true) && !was_started).filter_map(|it| {
                Some(
                    key.name
                        .sibling(&it.name)
                        .key(self.configuration.kind_of(&it.api_version, &it.kind)?),
                )
            });
        record.parent = parents.find(|parent| self.jobs.contains_key(parent));
        if !self.configuration.queues_kind(key.kind) || (!is_queued && record.parent.is_none()) {
            return self.remove_job(&key);
        }
        record.warned = self.take_job(&key).and_then(|old| old.warned);
        if record.request.prebuilt.is_some() && record.parent.is_none() {
            self.prebuilt_for.insert(record.workload(), key.clone());
            self.agenda.mark(record.workload().key(Kind::Workload));
        }
        if let Some(workload) = self.workload_by_owner.get(&record.meta.uid) {
            self.agenda.mark(workload.key(Kind::Workload));
        }
        self.jobs.insert(key, Box::new(record));
    }

    pub(crate) fn remove_job(&mut self, key: &Key) {
        self.remove_server(key);
        let Some(job) = self.take_job(key) else { return };
        let Some(workload) = self.workload_by_owner.get(&job.meta.uid) else { return };
        if let Some(record) = self.workloads.get_mut(workload) {
            record.job_deadline = self.now;
        }
        self.agenda.mark(workload.key(Kind::Workload));
    }

    fn take_job(&mut self, key: &Key) -> Option<Box<JobRecord>> {
        let job = self.jobs.remove(key)?;
        if job.request.prebuilt.is_some() {
            self.prebuilt_for.remove(&job.workload());
        }
        Some(job)
    }

    pub(crate) fn mark_jobs_in(&mut self, namespace: &str) {
        for kind in self.job_kinds.clone() {
            let from_first =
                self.jobs.range(Name::new(namespace, "").key(kind)..).map(|(key, _)| key);
            for key in
                from_first.take_while(|it| it.kind == kind && &*it.name.namespace == namespace)
            {
                self.agenda.mark(key.clone());
            }
        }
        self.review_groups_in(namespace);
    }

    /// The name of the job's Workload, once it has one.
    pub fn workload_of(&self, job: &Key) -> Option<&Name> {
        self.workload_by_owner.get(&self.jobs.get(job)?.meta.uid)
    }

    pub(crate) fn job_of(&self, workload: &WorkloadRecord) -> Option<(&Key, &JobRecord)> {
        let job = match &workload.spec.owner {
            Owner::Nobody => None,
            Owner::Job { key, uid } => {
                self.jobs.get(key).filter(|job| job.meta.uid == *uid).map(|it| &**it)
            }
            Owner::Pods { group, .. } => self.groups.job(group),
        };
        job.map(|job| (&job.key, job))
    }

    /// The kinds of job that are turned on.
    pub fn job_kinds(&self) -> &[Kind] {
        &self.job_kinds
    }

    pub fn configuration(&self) -> &quotum_api::config::Configuration {
        &self.configuration
    }

    /// Whether jobs of the namespace that name no queue go to one all the same.
    pub fn has_default_queue(&self, namespace: &str) -> bool {
        self.quotas.local_queues.contains_key(&Name::new(namespace, DEFAULT_LOCAL_QUEUE))
    }

    pub fn namespaces_with_default_queue(&self) -> impl Iterator<Item = &str> {
        let queues = self.quotas.local_queues.keys().filter(|it| &*it.name == DEFAULT_LOCAL_QUEUE);
        queues.map(|it| &*it.namespace)
    }

    pub fn manages_jobs_in(&self, namespace: &str) -> bool {
        let own = self.configuration.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        match &self.configuration.managed_jobs_namespace_selector {
            Some(selector) => self.namespace_matches(namespace, selector),
            None => !["kube-system", own].contains(&namespace),
        }
    }
}
