//! Jobs that get no Workload: the children of queued jobs, and jobs that are in no queue.

use quotum_api::Kind;
use quotum_api::jobs::OwnerKind;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use serde_json::json;

use super::run::set;
use super::{JobRecord, Payer};
use crate::pods::{Limits, PodResources, ResourceList};
use crate::workloads::{WATCH_LAG, WorkloadRecord};
use crate::{Change, Control, Key};
use quotum_reconcile::Step;

/// The reason of the Event on work that looks queued, or should be, and is not.
pub(crate) const NOT_QUEUED: &str = "NotQueued";

impl Control {
    pub(super) fn needs_own_workload(&self, job: &JobRecord) -> bool {
        job.is_queued && self.manages_jobs_in(&job.key.name.namespace) && self.stands_alone(job)
    }

    /// Whether no owner pays for the job, or may yet turn out to.
    fn stands_alone(&self, job: &JobRecord) -> bool {
        match self.payer(&job.key.name.namespace, job.controller.as_ref()) {
            Payer::Workload(_) => false,
            Payer::Job(owner) => owner.key == job.key,
            Payer::External => !job.request.queue_name.is_empty(),
            Payer::Unseen => job.owner_deadline.is_some_and(|at| at <= self.now),
            Payer::Nobody => true,
        }
    }

    /// Whether the webhook should have given the job its namespace's default queue.
    pub(crate) fn has_slipped_past(&self, job: &JobRecord) -> bool {
        let is_external = job.controller.as_ref().is_some_and(|it| it.kind == OwnerKind::External);
        !(job.is_queued || job.is_exempt || job.is_over() || is_external)
            && self.had_to_be_queued(&job.key, job.request.created)
    }

    pub(super) fn step_without_workload(&mut self, key: &Key) -> Option<Step> {
        let (job, namespace) = (self.jobs.get(key)?, &key.name.namespace);
        match self.payer(namespace, job.controller.as_ref()) {
            Payer::Workload(workload) => {
                return self.hold_child(job, self.workloads.get(workload).map(|it| &**it));
            }
            Payer::Job(owner) if owner.key != *key => return self.hold_child(job, None),
            Payer::Unseen if job.owner_deadline.is_none() => {
                let deadline = self.now.saturating_add(WATCH_LAG).ok();
                self.work_queue.set_deadline(key, deadline);
                self.jobs.get_mut(key)?.owner_deadline = deadline;
                return None;
            }
            Payer::External => return None,
            Payer::Unseen if !self.stands_alone(job) => return None,
            _ if self.has_slipped_past(job) => return self.queue_late(job),
            _ => {}
        }
        let why = if !self.manages_jobs_in(namespace) && !job.request.queue_name.is_empty() {
            "Its queue label has no effect, because its namespace is not managed"
        } else if self.must_queue(key) && !job.is_exempt && self.asks_for_gpus(job) {
            "It is in no queue, because it is older than its namespace's default queue"
        } else {
            return None;
        };
        self.warn_of_job(key, NOT_QUEUED, why.into());
        None
    }

    fn queue_late(&self, job: &JobRecord) -> Option<Step> {
        let queue = self.default_queue(&job.key.name.namespace)?;
        let Change::Patch(mut patch) = set(job, true, &[], None) else { return None };
        patch["metadata"] = json!({"labels": {QUEUE_NAME: queue.name()}});
        let message = format!("It was in no queue, and now waits in LocalQueue {}", queue.name());
        let event = job.meta.warning(job.key.clone(), "QueuedLate", message);
        Some(Step::from(Change::Patch(patch)).with_event(event))
    }

    /// A child's own parent starts it, but may not do so without quota.
    fn hold_child(&self, job: &JobRecord, paying: Option<&WorkloadRecord>) -> Option<Step> {
        let namespace = &job.key.name.namespace;
        if job.is_suspended
            || (self.is_cleaning_up(namespace, job.controller.as_ref()) && !self.asks_for_gpus(job))
        {
            return None;
        }
        let event = match paying.filter(|it| it.is_admitted() && !it.is_finished()) {
            None => job.meta.event(job.key.clone(), "Suspended", "Its parent is not admitted"),
            Some(workload) if self.fits_in(job, workload) => return None,
            Some(_) => job.meta.warning(
                job.key.clone(),
                "Suspended",
                "It asks for more pods or GPUs than its parent's Workload pays for",
            ),
        };
        Some(Step::from(set(job, true, &[], None)).with_event(event))
    }

    /// Whether an owner is being deleted whose controller may need a last pod for that, as KubeRay
    /// does to empty Redis. Its Workload has often gone by then.
    pub(crate) fn is_cleaning_up(
        &self,
        namespace: &str,
        controller: Option<&super::Controller>,
    ) -> bool {
        let mut owners = self.ancestors(namespace, controller);
        owners.any(|it| it.meta.is_deleting && it.key.kind != Kind::Job)
    }

    fn accelerators_of(&self, pod: &PodResources) -> ResourceList {
        pod.with_defaults(&Limits::default(), None).accelerators(&self.configuration.resources)
    }

    fn asks_for_gpus(&self, job: &JobRecord) -> bool {
        let mut pods = job.request.pod_sets.iter().map(|it| &it.needs.resources);
        pods.any(|it| it.gpus.is_some() || !self.accelerators_of(it).is_empty())
    }

    /// Whether each of a child's pod sets could run in one of the Workload's. Its pods decide the rest.
    fn fits_in(&self, child: &JobRecord, workload: &WorkloadRecord) -> bool {
        child.request.pod_sets.iter().all(|own| {
            let needed = self.accelerators_of(&own.needs.resources);
            workload.spec.pod_sets.iter().any(|set| {
                let paid = self.accelerators_of(&set.needs.resources);
                own.count <= set.count && needed.iter().all(|(name, it)| Some(it) <= paid.get(name))
            })
        })
    }
}
