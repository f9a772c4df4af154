//! Writes to a Job: starting and stopping it.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::EVICTED;
use quotum_api::kueue::names::{annotations, labels};
use serde_json::{Value, json};

use super::JobRecord;
use super::workload::admitted_count;
use crate::pods::Steering;
use crate::workloads::WorkloadRecord;
use crate::write::Step;
use crate::{Change, Control, Name};

const MAX_LABEL_BYTES: usize = 63;

impl Control {
    pub(crate) fn job_step(&mut self, name: &Name) -> Option<Step> {
        let job =
            self.jobs.get(name).filter(|job| !job.meta.is_deleting && job.ending.is_none())?;
        let workload = self.workload_of(name).and_then(|it| self.workloads.get_key_value(it));
        if workload.is_none() && !self.manages_jobs_in(&name.namespace) {
            return None;
        }
        let record = workload.map(|(_, record)| &**record);
        let may_run = record.is_some_and(|it| it.may_run() && !it.is_finished() && job.matches(it));
        if !job.is_suspended {
            return (!may_run).then(|| suspend(name, job, record));
        }
        // The API server lets a template change only in a Job that shows no start.
        if job.has_start_time {
            return Some(Change::PatchStatus(json!({"startTime": null})).into());
        }
        if job.is_stopping {
            return Some(restore(job, record));
        }
        if let Some((workload, record)) = workload {
            return self
                .start(name, job, workload, record)
                .filter(|_| may_run && !record.is_doomed());
        }
        let obstacle = match self.create_workload(name, job) {
            Ok(step) => return Some(step),
            Err(obstacle) => obstacle,
        };
        if job.warned.as_ref() != Some(&obstacle) {
            self.warnings.push_back(job.meta.warning(name.key(Kind::Job), "NoWorkload", &obstacle));
            self.jobs.get_mut(name)?.warned = Some(obstacle);
        }
        None
    }

    fn start(
        &self,
        name: &Name,
        job: &JobRecord,
        workload: &Name,
        record: &WorkloadRecord,
    ) -> Option<Step> {
        let queue = &record.reservation()?.cluster_queue;
        let steering = self.steering_at_start(job, workload, record).ok()?;
        let mut spec = json!({"suspend": false, "template": job.steering.patch_to(&steering)});
        resize(&mut spec, job, admitted_count(record));
        let notice = job.meta.notice(
            name.key(Kind::Job),
            "Started",
            format!("Admitted by clusterQueue {queue}"),
        );
        Some(Step::from(Change::Patch(json!({"spec": spec}))).noting(notice))
    }

    /// The Job's own steering, with what its flavors and checks add.
    pub(super) fn steering_at_start(
        &self,
        job: &JobRecord,
        workload: &Name,
        record: &WorkloadRecord,
    ) -> Result<Steering, String> {
        let mut steering = job.steering.clone();
        let Some(admission) = record.reservation() else { return Ok(steering) };
        for assignment in &admission.pod_set_assignments {
            let flavors =
                assignment.flavors.values().filter_map(|it| self.quotas.flavors.get(it.as_str()));
            for (_, flavor) in flavors {
                let (node_selector, tolerations) =
                    (flavor.node_labels.clone(), flavor.tolerations.clone());
                steering.merge(Steering { node_selector, tolerations, ..Steering::default() })?;
            }
            let updates = record.status.admission_checks.iter().flat_map(|it| &it.pod_set_updates);
            for update in updates.filter(|update| update.name == assignment.name).cloned() {
                steering.merge(Steering {
                    labels: update.labels,
                    annotations: update.annotations,
                    node_selector: update.node_selector,
                    tolerations: update.tolerations,
                    gates: Vec::new(),
                })?;
            }
            if assignment.topology_assignment.is_some() {
                steering.gate_for_topology();
            }
            steering.labels.insert(labels::PODSET.into(), assignment.name.clone());
        }
        steering.annotations.insert(annotations::WORKLOAD.into(), workload.name.to_string());
        for (key, name) in [
            (labels::LOCAL_QUEUE_NAME, &*record.spec.local_queue.name),
            (labels::CLUSTER_QUEUE_NAME, &*admission.cluster_queue),
        ] {
            if name.len() <= MAX_LABEL_BYTES {
                steering.labels.insert(key.into(), name.into());
            }
        }
        Ok(steering)
    }
}

fn suspend(name: &Name, job: &JobRecord, workload: Option<&WorkloadRecord>) -> Step {
    let (reason, message) = match workload {
        None => ("Stopped", "Missing Workload; unable to restore pod templates"),
        Some(workload) if workload.meta.is_deleting => ("Stopped", "Workload is deleted"),
        Some(workload) if !job.matches(workload) => ("Stopped", "No matching Workload"),
        Some(workload) => (workload.true_condition(EVICTED))
            .map_or(("Suspended", "Not admitted by cluster queue"), |it| ("Stopped", &it.message)),
    };
    let patch = json!({"metadata": {"annotations": {annotations::STOPPING: "true"}}, "spec": {"suspend": true}});
    Step::from(Change::Patch(patch)).noting(job.meta.notice(name.key(Kind::Job), reason, message))
}

fn restore(job: &JobRecord, workload: Option<&WorkloadRecord>) -> Step {
    let mut patch = json!({"metadata": {"annotations": {annotations::STOPPING: null}}});
    let set = workload.and_then(|workload| workload.spec.pod_sets.first());
    if let Some((set, steering)) = set.and_then(|set| Some((set, set.steering.as_ref()?))) {
        patch["spec"]["template"] = job.steering.patch_to(steering);
        resize(&mut patch["spec"], job, Some(set.count));
    }
    Change::Patch(patch).into()
}

/// Only a Job that allows partial admission is ever resized.
fn resize(spec: &mut Value, job: &JobRecord, count: Option<u32>) {
    if let Some(count) = count.filter(|count| job.min_count.is_some() && *count != job.count) {
        spec["parallelism"] = count.into();
        if job.completions_follow_parallelism {
            spec["completions"] = count.into();
        }
    }
}
