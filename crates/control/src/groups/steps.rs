//! Writes to queued pods, and those to a Workload that only pods need.

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{EVICTED, WAITING_FOR_REPLACEMENT_PODS};
use quotum_api::kueue::names::{MANAGED_FINALIZER, annotations, labels};
use serde_json::{Value, json};

use super::Group;
use super::member::{Belonging, Member, TERMINATION_TARGET};
use super::resize::has_no_replicas;
use crate::jobs::{JobRecord, owner_reference};
use crate::pod_usage::no_room;
use crate::workloads::{Owner, WorkloadRecord};
use crate::{Change, Control, Name};
use quotum_reconcile::Step;

impl Control {
    pub(crate) fn member_step(&mut self, name: &Name) -> Option<Step> {
        let pod = self.groups.pods.get(name)?;
        let workload = pod.workload.as_ref()?;
        let (group, record) =
            (self.groups.groups.get(workload)?, self.workloads.get(workload).map(|it| &**it));
        let own_record = record.filter(|_| !group.outsiders.contains(name));
        if pod.meta.has(MANAGED_FINALIZER) && !is_still_needed(pod, group, own_record) {
            return Some(pod.meta.without(MANAGED_FINALIZER));
        }
        if !pod.is_live() || (record.is_none() && !self.manages_jobs_in(&name.namespace)) {
            return None;
        }
        if group.surplus.contains(name) {
            let event = pod.meta.warning(
                name.key(Kind::Pod),
                "ExcessPodDeleted",
                "Its group has enough pods of its role",
            );
            let step = Step::from(Change::Delete).with_event(event);
            return (!self.pod_usage.is_being_listed).then_some(step);
        }
        let is_owner = record.is_some_and(|it| it.spec.is_owned_by(&pod.meta.uid));
        let (reason, message) = match record {
            Some(it) if it.meta.is_deleting && (is_owner || !pod.is_gated) => {
                ("WorkloadDeleted".into(), "Workload is deleted")
            }
            Some(it) if it.may_run() && !it.is_finished() && !it.is_doomed() && pod.is_gated => {
                return self.start_pod(name, workload.clone());
            }
            _ if pod.is_gated => return None,
            None => ("NoMatchingWorkload".into(), "Missing Workload"),
            Some(it) if it.may_run() => return None,
            Some(it) => match it.true_condition(EVICTED) {
                Some(evicted) => {
                    (format!("WorkloadEvictedDueTo{}", evicted.reason), &*evicted.message)
                }
                None => ("NotAdmitted".into(), "Not admitted by cluster queue"),
            },
        };
        if pod.is_gated || pod.conditions.iter().any(|it| it == TERMINATION_TARGET) {
            return Some(Step::from(Change::Delete).with_event(pod.meta.event(
                name.key(Kind::Pod),
                "Stopped",
                message,
            )));
        }
        let condition = json!({
            "type": TERMINATION_TARGET, "status": "True", "reason": reason, "message": message,
            "lastTransitionTime": self.stamp(&pod.meta).time(),
        });
        Some(Step::from(match pod.conditions.is_empty() {
            true => Change::PatchStatus(json!({"conditions": [condition]})),
            false => Change::StatusOperations(vec![
                json!({"op": "add", "path": "/status/conditions/-", "value": condition}),
            ]),
        }))
    }

    fn start_pod(&mut self, name: &Name, workload: Name) -> Option<Step> {
        let (pod, record) = (self.groups.pods.get(name)?, self.workloads.get(&workload)?);
        let (group, job) = (self.groups.groups.get(&workload)?, self.groups.job(&workload)?);
        if job.is_over() || (group.server.is_some() && self.has_outgrown(&workload, job, record)) {
            return None;
        }
        if let Some(step) = self.queue_added_replica(name, pod, job) {
            return Some(step);
        }
        let set = pod.pod_set(record).filter(|_| group.paid_for.contains(name));
        let paid = match set.map(|it| it.name.clone()) {
            _ if !is_for_pods(record, job) => {
                Err(format!("Workload {workload} belongs to something else"))
            }
            Some(set) => self.pay_for_gated_pod(name, &workload, &set).map(|()| set),
            None if pod.pod_set(record).is_some() => Err(no_room(&workload)),
            None => Err(format!(
                "its Workload {workload} has no room for a pod that needs what it does"
            )),
        };
        let (pod, record) = (self.groups.pods.get(name)?, self.workloads.get(&workload)?);
        let own = &pod.request.pod_sets.first()?.info;
        let info = paid.and_then(|set| {
            let assignment = record.assignment(&set).ok_or("its pod set has no quota")?;
            self.info_at_start(own, assignment, &workload, record)
        });
        let mut info = match info {
            Ok(info) => info,
            Err(why) => {
                let message = format!("Pod {} cannot start: {why}", name.name);
                let warning = pod.meta.warning(name.key(Kind::Pod), "NoWorkload", &message);
                let is_news =
                    self.groups.groups.get_mut(&workload)?.warned_pods.insert(name.clone());
                self.warnings.extend(is_news.then_some(warning));
                return None;
            }
        };
        // With these, a Kueue that takes over knows the pod for one of its server's.
        if let Belonging::AllPodsOfServer | Belonging::Replica { .. } = pod.belonging {
            let total = record.spec.pod_sets.iter().map(|set| u64::from(set.count)).sum::<u64>();
            let role = info.labels.get(labels::PODSET).cloned().unwrap_or_default();
            info.labels.insert(labels::MANAGED.into(), "true".into());
            if info.labels.contains_key(labels::LOCAL_QUEUE_NAME) {
                info.labels
                    .insert(labels::QUEUE_NAME.into(), record.spec.local_queue.name.to_string());
            }
            info.annotations.extend(
                [
                    (labels::POD_GROUP_NAME, workload.name.to_string()),
                    (annotations::PREBUILT_WORKLOAD_NAME, workload.name.to_string()),
                    (annotations::POD_GROUP_TOTAL_COUNT, total.to_string()),
                    (annotations::POD_GROUP_SERVING, "true".into()),
                    (annotations::ROLE_HASH, role),
                ]
                .map(|(key, value)| (key.to_owned(), value)),
            );
        }
        let mut patch = own.patch_to(&info);
        patch["spec"]["schedulingGates"] = json!(info.gates);
        let message = format!("Admitted by clusterQueue {}", record.reservation()?.cluster_queue);
        Some(Step::from(Change::Patch(patch)).with_event(pod.meta.event(
            name.key(Kind::Pod),
            "Started",
            message,
        )))
    }

    fn warn_of_group(&mut self, workload: &Name, why: String) -> Option<Step> {
        let group =
            self.groups.groups.get_mut(workload).filter(|it| it.warned.as_ref() != Some(&why))?;
        let job = group.job.as_ref()?;
        self.warnings.push_back(job.meta.warning(job.key.clone(), "NoWorkload", &why));
        group.warned = Some(why);
        None
    }

    /// For a Workload that does not exist.
    pub(crate) fn create_group_workload(&mut self, name: &Name) -> Option<Step> {
        let group =
            self.groups.groups.get(name).filter(|_| self.manages_jobs_in(&name.namespace))?;
        let job = group.job.as_ref().filter(|it| !it.is_over() && it.pods == 0)?;
        let is_complete = group.shortfall == 0
            && (group.server.is_some() || self.groups.gated_pods(name).next().is_some());
        if (!is_complete && job.request.flaw.is_none()) || has_no_replicas(job) {
            return None;
        }
        self.create_workload(job, name, self.owners_of(name, group, job))
            .map_or_else(|why| self.warn_of_group(name, why), Some)
    }

    fn owners_of(&self, name: &Name, group: &Group, job: &JobRecord) -> Vec<Value> {
        if group.server.is_some() {
            return vec![owner_reference(&job.key, &job.meta.uid, false)];
        }
        let pods = self
            .groups
            .members(name)
            .filter(|(name, pod)| !pod.meta.is_deleting && group.counts(name));
        pods.map(|(name, pod)| {
            owner_reference(&name.key(Kind::Pod), &pod.meta.uid, pod.belonging == Belonging::Alone)
        })
        .collect()
    }

    pub(crate) fn follow_group(&self, name: &Name, record: &WorkloadRecord) -> Option<Step> {
        let group = self.groups.groups.get(name).filter(|_| !record.meta.is_deleting)?;
        let job =
            group.job.as_ref().filter(|job| !job.meta.is_deleting && is_for_pods(record, job))?;
        if group.server.is_some() {
            return self.follow_server(name, record, job);
        }
        // A Workload is collected once all its owners are gone, so replacements have to join them.
        let mut newcomers =
            self.groups.members(name).filter(|(name, pod)| pod.is_live() && group.counts(name));
        if newcomers.any(|(_, pod)| !record.spec.is_owned_by(&pod.meta.uid)) {
            let others = record.spec.other_owners.iter().map(|it| json!(it));
            let owners: Vec<_> = others.chain(self.owners_of(name, group, job)).collect();
            return Some(Change::Patch(json!({"metadata": {"ownerReferences": owners}})).into());
        }
        let mut transition = self.transition(name, record);
        let evicted = record.true_condition(EVICTED);
        match (group.shortfall > 0, record.status.is_true(WAITING_FOR_REPLACEMENT_PODS)) {
            (true, false) => {
                let (reason, message) = evicted
                    .map_or(("PodsFailed", "Some pods need replacement"), |it| {
                        (&it.reason, &it.message)
                    });
                transition.set(WAITING_FOR_REPLACEMENT_PODS, true, reason, message);
            }
            (false, true) => transition.set(
                WAITING_FOR_REPLACEMENT_PODS,
                false,
                "PodsReady",
                "No pods need replacement",
            ),
            _ => return None,
        }
        transition.patch()
    }
}

/// A tenant can give a group the name of any Workload. Only one that was made for pods, or for
/// nothing in particular, is theirs to take.
fn is_for_pods(record: &WorkloadRecord, job: &JobRecord) -> bool {
    match record.spec.owner {
        Owner::Pods { .. } => true,
        Owner::Job { .. } => false,
        Owner::Nobody => {
            (job.request.prebuilt.is_some() && !record.spec.is_orphan)
                || job.key.kind.serving().is_some()
        }
    }
}

/// A pod's finalizer keeps it only until its end has been put to use.
fn is_still_needed(pod: &Member, group: &Group, record: Option<&WorkloadRecord>) -> bool {
    let is_under_way = record.is_some_and(|it| !it.is_finished() && !it.meta.is_deleting);
    match (pod.outcome, &pod.belonging) {
        (None, _) => !pod.meta.is_deleting,
        (Some(_), Belonging::Alone) => {
            is_under_way
                && record.is_some_and(|it| {
                    !(it.spec.has_job() || it.spec.is_orphan) || it.spec.is_owned_by(&pod.meta.uid)
                })
        }
        (Some(true), Belonging::Group { is_serving: false, .. }) => {
            is_under_way
                && (group.has_staying_pods
                    || group.job.as_ref().is_some_and(|it| it.ending.is_some()))
        }
        (Some(_), _) => is_under_way && !pod.meta.is_deleting && group.shortfall > 0,
    }
}
