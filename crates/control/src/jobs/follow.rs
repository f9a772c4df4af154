//! Writes to a Workload that follow from what its job does.

use quotum_api::Kind;
use quotum_api::kueue::names::annotations;
use quotum_api::kueue::names::conditions::{FINISHED, PODS_READY, QUOTA_RESERVED};
use quotum_api::kueue::{PriorityClassKind, ReclaimablePod};
use serde_json::json;

use super::JobRecord;
use crate::workloads::{OUTGROWN, Owner, PodSetDigest, Transition, WorkloadRecord};
use crate::{Change, Control, Name};
use quotum_reconcile::Step;

const OWNER_NOT_FOUND: &str = "OwnerNotFound";

impl Control {
    pub(crate) fn await_unseen_job(&mut self, name: &Name) {
        let Some(record) = self.workloads.get(name) else { return };
        if record.spec.owner != Owner::Nobody
            && self.job_of(record).is_none()
            && record.job_deadline > self.now
        {
            self.work_queue.set_alarm(name.key(Kind::Workload), record.job_deadline);
        }
    }

    /// Finishes a Workload whose job is over, and lets go of one that is being deleted.
    pub(crate) fn ending_step(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let (job, is_owned) =
            (self.job_of(record).map(|(_, job)| job), record.spec.owner != Owner::Nobody);
        let is_gone = match job {
            Some(job) => job.meta.is_deleting && !self.has_pods(name, job),
            None => record.spec.is_orphan || (is_owned && record.job_deadline <= self.now),
        };
        let ending = job.and_then(|job| job.ending.as_ref());
        if self.pays_for_pods(name, record) {
            let has_ended = (is_gone || ending.is_some()) && !record.meta.is_deleting;
            return has_ended.then(|| self.keep_only_remaining_pods(name, record))?;
        }
        if record.meta.is_deleting {
            let is_idle = job.is_some_and(|job| {
                self.has_stopped(name, job) && !self.groups.has_doomed_pods(name, record)
            });
            let is_free = is_gone || is_idle || ending.is_some() || !is_owned;
            return record.meta.set_finalizer(!is_free).filter(|_| is_free);
        }
        let (reason, message) = match ending {
            Some(ending) => {
                (if ending.succeeded { "Succeeded" } else { "Failed" }, &*ending.message)
            }
            None if is_gone => (OWNER_NOT_FOUND, "The workload's owner no longer exists"),
            None => return None,
        };
        let mut transition = self.transition(name, record);
        transition.finish(reason, message);
        transition.events.extend(job.map(|job| {
            job.meta.event(
                job.key.clone(),
                "FinishedWorkload",
                format!("Workload '{name}' is declared finished"),
            )
        }));
        transition.patch()
    }

    /// Whether pods still hold what the Workload has reserved, whatever its job says.
    pub(crate) fn pays_for_pods(&self, name: &Name, record: &WorkloadRecord) -> bool {
        record.reservation().is_some() && self.pod_usage.of(name).holding > 0
    }

    /// A job's own count covers pods that their watch has yet to show. It also goes on counting a
    /// pod on a lost node, which holds nothing.
    pub(crate) fn has_pods(&self, name: &Name, job: &JobRecord) -> bool {
        let usage = self.pod_usage.of(name);
        let lost = || self.pod_usage.lost_by(&job.meta.uid, self.now).max(usage.lost as usize);
        usage.holding > 0 || (job.pods > 0 && (job.is_of_pods() || job.pods as usize > lost()))
    }

    /// Gives back the quota of all pods but those that an ended job has left running.
    fn keep_only_remaining_pods(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let usage = self.pod_usage.of(name);
        // Terminating pods are soon gone, and a server's pods may get a new owner.
        if usage.staying == 0 || self.pods_of(name).next().is_some() {
            return None;
        }
        let sets = record.spec.pod_sets.iter().enumerate();
        let unused = sets.filter_map(|(index, set)| spare(set, u32::MAX, usage.in_set(index)));
        let mut transition = self.transition(name, record);
        note_reclaimable(unused.collect(), &mut transition);
        transition.patch()
    }

    /// Whether a finished Workload has to go: its name is needed again, or nothing would collect it.
    pub(crate) fn is_in_the_way(&self, name: &Name, record: &WorkloadRecord) -> bool {
        let was_abandoned =
            record.true_condition(FINISHED).is_some_and(|it| it.reason == OWNER_NOT_FOUND);
        let job = self.job_of(record).map(|(_, job)| job);
        match &record.spec.owner {
            Owner::Pods { is_served: true, .. } => was_abandoned,
            Owner::Pods { .. } => {
                self.groups.has_newcomers(name, record)
                    && job.is_some_and(|it| it.request.prebuilt.is_none())
            }
            _ => was_abandoned && job.is_some_and(|it| !it.meta.is_deleting && it.ending.is_none()),
        }
    }

    /// A start that is still on its way counts as running.
    pub(crate) fn has_stopped(&self, name: &Name, job: &JobRecord) -> bool {
        let is_starting = match job.is_of_pods() {
            true => self.is_starting_pods(name),
            false => self.work_queue.is_in_doubt(&job.key),
        };
        job.is_suspended && !job.is_stopping && !self.has_pods(name, job) && !is_starting
    }

    pub(crate) fn follow_job(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let (_, job) = self.job_of(record)?;
        if record.meta.is_deleting || job.ending.is_some() {
            return None;
        }
        let reclaimable = self.reclaimable(name, job, record);
        let (is_reserved, request) = (record.reservation().is_some(), &job.request);
        let mut transition = self.transition(name, record);
        let is_redirected = job.is_suspended
            && request.prebuilt.is_none()
            && *record.spec.local_queue.name != request.queue_name;
        if is_reserved && record.is_evicted() {
            self.has_stopped(name, job).then(|| transition.release())?;
            note_reclaimable(reclaimable, &mut transition);
        } else if !is_reserved && reclaimable != record.status.reclaimable_pods {
            // This comes first, since no pod set may shrink below its reclaimable count.
            note_reclaimable(reclaimable, &mut transition);
        } else if !job.matches(record) || is_redirected {
            return self.catch_up_with(job, name, record);
        } else if is_reserved && job.wants_back(record) {
            transition.evict(OUTGROWN, "", "Its job needs quota again that it had given back");
        } else if let Some(step) = self.copy_from_job(job, record) {
            return Some(step);
        } else if job.is_suspended
            && record.may_run()
            && !self.pays_for_pods(name, record)
            && let Err(conflict) = self.infos_at_start(job, name, record)
        {
            transition.finish("FailedToStart", &conflict);
        } else {
            self.note_readiness(job, record, &mut transition);
            note_reclaimable(reclaimable, &mut transition);
        }
        transition.patch()
    }

    /// For a Workload that no longer describes its job.
    fn catch_up_with(&self, job: &JobRecord, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let request = &job.request;
        if !self.has_stopped(name, job) || request.flaw.is_some() {
            return None;
        }
        if request.prebuilt.is_some() {
            let mut transition = self.transition(name, record);
            transition
                .finish("OutOfSync", "The prebuilt workload is out of sync with its user job");
            return transition.patch();
        }
        let mut patch = if job.is_of_pods() { json!({}) } else { request.patch_for(record) };
        patch["spec"]["queueName"] = json!(Some(&request.queue_name).filter(|it| !it.is_empty()));
        let (change, reason, verb) = match record.reservation() {
            // Deleting the Workload of gated pods would delete them too.
            Some(_) if job.is_of_pods() => return None,
            Some(_) => (Change::Delete, "DeletedWorkload", "Deleted"),
            None => (Change::Patch(patch), "UpdatedWorkload", "Updated"),
        };
        let event = job.meta.event(
            job.key.clone(),
            reason,
            format!("{verb} not matching Workload: {name}"),
        );
        Some(Step::from(change).with_event(event))
    }

    fn note_readiness(
        &self,
        job: &JobRecord,
        record: &WorkloadRecord,
        transition: &mut Transition,
    ) {
        let is_running = record.may_run() && !job.is_suspended;
        if is_running
            && self.configuration.effective_wait_for_pods_ready().is_some()
            && job.is_ready != record.status.is_true(PODS_READY)
        {
            transition.pods_ready(job.is_ready);
        }
    }

    fn copy_from_job(&self, job: &JobRecord, record: &WorkloadRecord) -> Option<Step> {
        let (spec, request) =
            (&record.spec, Some(&job.request).filter(|it| it.prebuilt.is_none())?);
        if request.gated_by() != spec.gated_by.as_deref() {
            let patch = json!({"metadata": {"annotations": {annotations::ADMISSION_GATED_BY: request.gated_by()}}});
            return Some(Change::Patch(patch).into());
        }
        let wanted = request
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

    /// What the job says that it no longer needs, as far as its pods bear that out.
    fn reclaimable(
        &self,
        name: &Name,
        job: &JobRecord,
        record: &WorkloadRecord,
    ) -> Vec<ReclaimablePod> {
        let (usage, own) = (self.pod_usage.of(name), &record.spec.pod_sets);
        let sets = job.request.pod_sets.iter().enumerate().filter_map(|(index, set)| {
            // A prebuilt Workload has its own names for a job's pod sets.
            let index = match job.is_of_pods() {
                true => own.iter().position(|it| it.name == set.name)?,
                false => index,
            };
            spare(own.get(index)?, set.reclaimable, usage.in_set(index))
        });
        sets.collect()
    }
}

fn spare(set: &PodSetDigest, at_most: u32, in_use: u32) -> Option<ReclaimablePod> {
    let count = at_most.min(set.count.saturating_sub(in_use)).try_into().unwrap_or(i32::MAX);
    (count > 0).then(|| ReclaimablePod { name: set.name.clone(), count })
}

/// The counts never fall while the Workload holds quota.
fn note_reclaimable(present: Vec<ReclaimablePod>, transition: &mut Transition) {
    let status = &mut transition.status;
    if !status.is_true(QUOTA_RESERVED) {
        status.reclaimable_pods = present;
        return;
    }
    for set in present {
        match status.reclaimable_pods.iter_mut().find(|it| it.name == set.name) {
            Some(known) => known.count = known.count.max(set.count),
            None => status.reclaimable_pods.push(set),
        }
    }
}
