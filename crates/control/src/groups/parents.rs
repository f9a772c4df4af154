//! StatefulSets and LeaderWorkerSets, whose Workloads come before their pods.

use quotum_api::jobs::{CustomJob, Serving};
use quotum_api::kueue::names::annotations::POD_SUSPENDING_PARENT;
use quotum_api::meta::controller;

use super::Groups;
use super::member::Belonging;
use super::stateful_sets::choose_workload;
use crate::catalog::Catalog;
use crate::jobs::{JobRecord, NOT_QUEUED, workload_name};
use crate::pod_usage::PodUsage;
use crate::workloads::Workloads;
use quotum_reconcile::{Key, Name};

/// The most replicas of one parent. Each is a Workload, and a typing error must not make millions.
const MAX_REPLICAS: u64 = 10_000;

#[derive(Clone)]
pub(super) struct Parent {
    pub job: JobRecord,
    pub first_ordinal: u64,
    pub workloads: Vec<Name>,
}

impl Groups {
    pub fn remove_parent(&mut self, key: &Key) {
        self.unqueued.remove(key);
        let Some(parent) = self.parents.remove(key) else { return };
        self.by_parent.remove(&parent.job.meta.uid);
        parent.workloads.iter().for_each(|name| self.edit(name).parent = None);
    }

    pub(super) fn replica_workload(&self, parent: &Key, index: u32) -> Option<Name> {
        let replica = parent.name.sibling(&format!("{}-{index}", parent.name.name));
        Some(workload_name(parent.kind, &replica, &self.parents.get(parent)?.job.meta.uid))
    }
}

/// Takes in a new version of a Deployment, a StatefulSet or a LeaderWorkerSet.
pub(crate) fn set_parent(
    groups: &mut Groups,
    object: &CustomJob,
    serving: Serving,
    mut job: JobRecord,
    catalog: &Catalog,
    known: &Workloads,
    pods: &mut PodUsage,
) {
    let key = job.key.clone();
    // Without this mark its pods are not gated, or are another parent's.
    let mut parents =
        job.request.pod_sets.iter().map(|set| set.info.annotations.get(POD_SUSPENDING_PARENT));
    let is_gating = parents.all(|it| it == Some(&object.kind.framework));
    let warned = groups.unqueued.remove(&key);
    groups.remove_parent(&key);
    let is_queued = catalog.configuration().queues(key.kind, &object.metadata);
    let is_expected =
        !job.request.queue_name.is_empty() || catalog.had_to_be_queued(&key, job.request.created);
    if is_expected && !is_gating && controller(&object.metadata).is_none() {
        let why = "It is not queued as a whole, because no webhook has marked its pod template";
        let warning = job.meta.warning(key.clone(), NOT_QUEUED, why);
        let earlier = warned.filter(|(uid, _)| *uid == job.meta.uid);
        let entry = earlier.unwrap_or((job.meta.uid.clone(), Some(warning)));
        groups.unqueued.insert(key.clone(), entry);
    }
    if serving == Serving::EachPod || !is_gating || !is_queued {
        return;
    }
    // In a rollout there are more replicas for a time than the spec asks for.
    let [wanted, present] = ["spec", "status"].map(|part| object.value[part]["replicas"].as_u64());
    let mut replicas = wanted.unwrap_or(1).max(present.unwrap_or(0));
    if serving == Serving::EachReplica && replicas > MAX_REPLICAS {
        (replicas, job.request.problem) =
            (1, Some(format!("spec.replicas: must be at most {MAX_REPLICAS}")));
    }
    let first_ordinal = object.value["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    groups.parents.insert(key.clone(), Parent { job, first_ordinal, workloads: Vec::new() });
    if serving == Serving::AllPods {
        return choose_workload(groups, &key, known, pods);
    }
    let workloads: Vec<_> =
        (0..replicas as u32).filter_map(|it| groups.replica_workload(&key, it)).collect();
    workloads.iter().for_each(|name| groups.edit(name).parent = Some(key.clone()));
    groups.parents.entry(key.clone()).and_modify(|parent| parent.workloads = workloads);
    gather_early_pods(groups, &key, pods);
}

/// Moves the pods that were seen before their parent to the Workloads of their replicas.
fn gather_early_pods(groups: &mut Groups, key: &Key, pods: &mut PodUsage) {
    let has_parent = |it: &Name| groups.groups.get(it).is_some_and(|it| it.parent.is_some());
    let early = groups.pods.iter().filter_map(|(name, pod)| match &pod.belonging {
        Belonging::Replica { parent, index, .. }
            if parent == key && !pod.workload.as_ref().is_some_and(has_parent) =>
        {
            Some((name.clone(), groups.replica_workload(key, *index)?))
        }
        _ => None,
    });
    for (pod, workload) in early.collect::<Vec<_>>() {
        move_member(groups, &pod, workload, pods);
    }
}

pub(super) fn move_member(groups: &mut Groups, name: &Name, workload: Name, pods: &mut PodUsage) {
    let Some(pod) = groups.pods.get_mut(name) else { return };
    if let Some(old) = pod.workload.replace(workload.clone()) {
        groups.edit(&old).members.remove(name);
    }
    groups.edit(&workload).members.insert(name.clone());
    pods.review_pod(name);
}
