//! Writes to a Workload that follow from what its Job does.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::PODS_READY;
use quotum_api::kueue::names::{DEFAULT_POD_SET, annotations};
use quotum_api::kueue::{PriorityClassKind, ReclaimablePod};
use serde_json::json;

use super::JobRecord;
use crate::workloads::WorkloadRecord;
use crate::write::Step;
use crate::{Change, Control, Name};

impl Control {
    pub(crate) fn await_unseen_job(&mut self, name: &Name) {
        let Some(record) = self.workloads.get(name) else { return };
        if record.spec.job.is_some()
            && self.job_of(record).is_none()
            && record.job_deadline > self.now
        {
            self.agenda.set_alarm(name.key(Kind::Workload), record.job_deadline);
        }
    }

    /// Finishes a Workload whose Job is over, and lets go of one that is being deleted.
    pub(crate) fn ending_step(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let job = self.job_of(record);
        let is_gone = match job {
            Some((_, job)) => job.meta.is_deleting && !job.has_pods,
            None => {
                record.spec.is_orphan
                    || (record.spec.job.is_some() && record.job_deadline <= self.now)
            }
        };
        let ending = job.and_then(|(_, job)| job.ending.as_ref());
        if record.meta.is_deleting {
            let is_idle = job.is_some_and(|(name, job)| self.has_stopped(name, job));
            let is_free = is_gone || is_idle || ending.is_some() || record.spec.job.is_none();
            return record.meta.set_finalizer(!is_free).filter(|_| is_free);
        }
        let (reason, message) = match ending {
            Some(ending) => {
                (if ending.succeeded { "Succeeded" } else { "Failed" }, &*ending.message)
            }
            None if is_gone => ("OwnerNotFound", "The workload's owner no longer exists"),
            None => return None,
        };
        let mut transition = self.transition(name, record);
        transition.finish(reason, message);
        transition.notices.extend(job.map(|(job, it)| {
            it.meta.notice(
                job.key(Kind::Job),
                "FinishedWorkload",
                format!("Workload '{name}' is declared finished"),
            )
        }));
        transition.patch()
    }

    /// A start that is still on its way counts as running.
    fn has_stopped(&self, name: &Name, job: &JobRecord) -> bool {
        job.is_suspended
            && !job.is_stopping
            && !job.has_pods
            && !self.agenda.is_in_doubt(&name.key(Kind::Job))
    }

    pub(crate) fn follow_job(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let (job_name, job) = self.job_of(record).filter(|_| !record.meta.is_deleting)?;
        let (is_reserved, has_stopped) =
            (record.reservation().is_some(), self.has_stopped(job_name, job));
        let notice = |reason, verb| {
            job.meta.notice(job_name.key(Kind::Job), reason, format!("{verb} Workload: {name}"))
        };
        let mut transition = self.transition(name, record);

        let is_redirected = job.is_suspended && *record.spec.local_queue.name != job.queue_name;
        if is_reserved && record.is_evicted() {
            has_stopped.then(|| transition.release())?;
        } else if !job.matches(record) || is_redirected {
            if !has_stopped || job.flaw.is_some() {
                return None;
            }
            if is_reserved {
                return Some(
                    Step::from(Change::Delete)
                        .noting(notice("DeletedWorkload", "Deleted not matching")),
                );
            }
            let patch = json!({"spec": {
                "podSets": job.pod_sets(),
                "queueName": Some(&job.queue_name).filter(|name| !name.is_empty()),
                "maximumExecutionTimeSeconds": job.max_execution_seconds,
            }});
            return Some(
                Step::from(Change::Patch(patch))
                    .noting(notice("UpdatedWorkload", "Updated not matching")),
            );
        } else if let Some(step) = self.copy_from_job(job, record) {
            return Some(step);
        } else if job.is_suspended
            && record.may_run()
            && let Err(conflict) = self.steering_at_start(job, name, record)
        {
            transition.finish("FailedToStart", &conflict);
        } else if self.has_become_ready(job, record) {
            transition.pods_ready();
        } else {
            let known = record.status.reclaimable_pods.first().map_or(0, |it| it.count);
            let count = job.reclaimable.try_into().ok().filter(|count| *count > known)?;
            transition.status.reclaimable_pods =
                vec![ReclaimablePod { name: DEFAULT_POD_SET.into(), count }];
        }
        transition.patch()
    }

    /// A Kueue that takes over may evict what was admitted long ago and never marked as ready.
    fn has_become_ready(&self, job: &JobRecord, record: &WorkloadRecord) -> bool {
        self.configuration.effective_wait_for_pods_ready().is_some()
            && record.may_run()
            && !record.status.is_true(PODS_READY)
            && !job.is_suspended
            && job.ready_pods >= job.count
    }

    fn copy_from_job(&self, job: &JobRecord, record: &WorkloadRecord) -> Option<Step> {
        let spec = &record.spec;
        if job.gated_by() != spec.gated_by.as_deref() {
            let patch = json!({"metadata": {"annotations": {annotations::ADMISSION_GATED_BY: job.gated_by()}}});
            return Some(Change::Patch(patch).into());
        }
        let wanted = job
            .priority_class
            .as_ref()
            .filter(|it| it.kind == PriorityClassKind::WorkloadPriorityClass)?;
        let is_same_kind = spec.priority_class.as_ref().is_some_and(|it| it.kind == wanted.kind);
        if spec.priority_class.as_ref() == Some(wanted)
            || (record.reservation().is_some() && !is_same_kind)
        {
            return None;
        }
        let priority = self.priorities.value(wanted)?;
        Some(
            Change::Patch(json!({"spec": {"priorityClassRef": wanted, "priority": priority}}))
                .into(),
        )
    }
}
