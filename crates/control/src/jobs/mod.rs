//! Jobs that can be suspended: each gets a Workload, and runs only while that is admitted.

mod batch;
mod described;
mod follow;
mod ownership;
mod record;
mod request;
mod run;
mod without_workload;
mod workload;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::config::DEFAULT_NAMESPACE;

use crate::workloads::{Owner, WorkloadRecord};
use crate::{Control, Key, Name};
pub(crate) use ownership::{ByController, Controller, Ownership, Payer};
pub(crate) use record::{Ending, JobRecord};
pub(crate) use request::{Request, RequestedSet, keep_what_schedules};
pub(crate) use without_workload::NOT_QUEUED;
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
        if !self.configuration.queues_kind(key.kind) {
            return;
        }
        // A job that we started stays ours, or dropping its label would drop its quota.
        let was_started =
            record.request.started_by().is_some_and(|it| *it == *record.workload().name);
        record.is_queued =
            !record.is_exempt && (was_started || self.configuration.queues(key.kind, meta));
        record.controller = Controller::of(meta, &self.configuration);
        let old = self.take_job(&key);
        if !record.is_queued {
            record.request.pod_sets.iter_mut().for_each(RequestedSet::forget_template);
        }
        if record.is_queued && record.request.prebuilt.is_some() {
            self.prebuilt_for.insert(record.workload(), key.clone());
            self.work_queue.mark(record.workload().key(Kind::Workload));
        }
        self.review_workloads_of(&record.meta.uid, !record.is_queued);
        if let Some(old) = old {
            record.warned = old.warned;
            record.has_other_owner = old.has_other_owner || old.controller != record.controller;
            record.owner_deadline =
                old.owner_deadline.filter(|_| old.controller == record.controller);
        }
        self.ownership.add_job(&record);
        self.jobs.insert(key, Box::new(record));
    }

    pub(crate) fn remove_job(&mut self, key: &Key) {
        self.remove_server(key);
        if let Some(job) = self.take_job(key) {
            self.work_queue.set_deadline(key, None);
            self.review_workloads_of(&job.meta.uid, true);
        }
    }

    /// `has_left` says that the job is gone, or no longer queued.
    fn review_workloads_of(&mut self, job: &str, has_left: bool) {
        for workload in self.ownership.workloads_of(job) {
            if let Some(record) = self.workloads.get_mut(workload).filter(|_| has_left) {
                record.job_deadline = self.now;
            }
            self.work_queue.mark(workload.key(Kind::Workload));
            self.pod_usage.review_workload(workload);
        }
        self.review_dependents(job);
    }

    fn take_job(&mut self, key: &Key) -> Option<Box<JobRecord>> {
        let job = self.jobs.remove(key)?;
        self.ownership.remove_job(&job);
        if job.request.prebuilt.is_some() && self.prebuilt_for.get(&job.workload()) == Some(key) {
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
                self.work_queue.mark(key.clone());
            }
        }
        self.review_groups_in(namespace);
        self.pod_usage.review_namespace(namespace);
    }

    /// The name of the job's Workload, once it has one.
    pub fn workload_of(&self, job: &Key) -> Option<&Name> {
        self.workload_of_job(self.jobs.get(job)?)
    }

    pub(crate) fn job_of(&self, workload: &WorkloadRecord) -> Option<(&Key, &JobRecord)> {
        let job = match &workload.spec.owner {
            Owner::Nobody => None,
            Owner::Job { key, uid } => self
                .jobs
                .get(key)
                .filter(|job| job.meta.uid == *uid && job.is_queued)
                .map(|it| &**it),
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

    pub fn manages_jobs_in(&self, namespace: &str) -> bool {
        let own = self.configuration.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        match &self.configuration.managed_jobs_namespace_selector {
            Some(selector) => self.namespace_matches(namespace, selector),
            None => !["kube-system", own].contains(&namespace),
        }
    }
}
