//! batch/v1 Jobs: each gets a Workload, and runs only while that is admitted.

mod follow;
mod record;
mod run;
mod workload;

use k8s_openapi::api::batch::v1::Job;
use quotum_api::Kind;
use quotum_api::kueue::names::labels::QUEUE_NAME;

use crate::meta::label;
use crate::workloads::WorkloadRecord;
use crate::{Control, Name};
pub(crate) use record::JobRecord;

impl Control {
    pub(crate) fn set_job(&mut self, name: &Name, job: Job, flaw: Option<String>) {
        if !self.configuration.queues_job(label(&job.metadata, QUEUE_NAME)) {
            return self.remove_job(name);
        }
        let copied = &self.configuration.integrations.label_keys_to_copy;
        let mut record = JobRecord::new(job, flaw, copied, &mut self.needs);
        record.warned = self.jobs.remove(name).and_then(|old| old.warned);
        if let Some(workload) = self.workload_by_owner.get(&record.meta.uid) {
            self.agenda.mark(workload.key(Kind::Workload));
        }
        self.jobs.insert(name.clone(), Box::new(record));
    }

    pub(crate) fn remove_job(&mut self, name: &Name) {
        let Some(job) = self.jobs.remove(name) else { return };
        let Some(workload) = self.workload_by_owner.get(&job.meta.uid) else { return };
        if let Some(record) = self.workloads.get_mut(workload) {
            record.job_deadline = self.now;
        }
        self.agenda.mark(workload.key(Kind::Workload));
    }

    /// The name of the Job's Workload, once it has one.
    pub fn workload_of(&self, job: &Name) -> Option<&Name> {
        self.workload_by_owner.get(&self.jobs.get(job)?.meta.uid)
    }

    pub(crate) fn job_of(&self, workload: &WorkloadRecord) -> Option<(&Name, &JobRecord)> {
        let owner = workload.spec.job.as_ref()?;
        let (name, job) = self.jobs.get_key_value(&owner.name)?;
        (job.meta.uid == owner.uid).then_some((name, job))
    }

    /// Whether a new Job with this `queue-name` label must wait for admission.
    pub fn manages_job(&self, namespace: &str, queue_label: Option<&str>) -> bool {
        self.configuration.queues_job(queue_label) && self.manages_jobs_in(namespace)
    }

    fn manages_jobs_in(&self, namespace: &str) -> bool {
        let configuration = &self.configuration;
        match &configuration.managed_jobs_namespace_selector {
            Some(selector) => self.namespace_matches(namespace, selector),
            None => !["kube-system", configuration.namespace.as_deref().unwrap_or("kueue-system")]
                .contains(&namespace),
        }
    }
}
