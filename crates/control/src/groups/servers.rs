//! StatefulSets and LeaderWorkerSets, whose Workloads come before their pods.

use quotum_api::jobs::{CustomJob, Serving};
use quotum_api::kueue::names::annotations::POD_SUSPENDING_PARENT;
use quotum_api::meta::controller;

use super::Groups;
use super::member::Belonging;
use crate::jobs::{JobRecord, NOT_QUEUED, workload_name};
use crate::{Control, Key, Name};
use quotum_reconcile::Step;

/// Each replica is a Workload, and a typing error must not make millions.
const MAX_REPLICAS: u64 = 10_000;

pub(super) struct Server {
    pub job: JobRecord,
    pub first_ordinal: u64,
    pub workloads: Vec<Name>,
}

impl Groups {
    pub(super) fn replica_workload(&self, server: &Key, index: u32) -> Option<Name> {
        let replica = server.name.sibling(&format!("{}-{index}", server.name.name));
        Some(workload_name(server.kind, &replica, &self.servers.get(server)?.job.meta.uid))
    }
}

impl Control {
    pub(crate) fn set_server(&mut self, object: &CustomJob, serving: Serving, mut job: JobRecord) {
        let key = job.key.clone();
        // Without this mark its pods are not gated, or are another server's.
        let mut parents =
            job.request.pod_sets.iter().map(|set| set.info.annotations.get(POD_SUSPENDING_PARENT));
        let is_gating = parents.all(|it| it == Some(&object.kind.framework));
        let warned = self.groups.unqueued.remove(&key);
        self.remove_server(&key);
        let is_queued = self.configuration.queues(key.kind, &object.metadata);
        let is_expected =
            !job.request.queue_name.is_empty() || self.had_to_be_queued(&key, job.request.created);
        if is_expected && !is_gating && controller(&object.metadata).is_none() {
            let why = "It is not queued as a whole, because no webhook has marked its pod template";
            let warning = job.meta.warning(key.clone(), NOT_QUEUED, why);
            let earlier = warned.filter(|(uid, _)| *uid == job.meta.uid);
            let entry = earlier.unwrap_or((job.meta.uid.clone(), Some(warning)));
            self.groups.unqueued.insert(key.clone(), entry);
        }
        if serving == Serving::EachPod || !is_gating || !is_queued {
            return;
        }
        // In a rollout there are more replicas for a time than the spec asks for.
        let [wanted, present] =
            ["spec", "status"].map(|part| object.value[part]["replicas"].as_u64());
        let mut replicas = wanted.unwrap_or(1).max(present.unwrap_or(0));
        if serving == Serving::EachReplica && replicas > MAX_REPLICAS {
            (replicas, job.request.flaw) =
                (1, Some(format!("spec.replicas: must be at most {MAX_REPLICAS}")));
        }
        let first_ordinal = object.value["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
        self.groups
            .servers
            .insert(key.clone(), Server { job, first_ordinal, workloads: Vec::new() });
        if serving == Serving::AllPods {
            return self.choose_workload(&key);
        }
        let workloads: Vec<_> =
            (0..replicas as u32).filter_map(|it| self.groups.replica_workload(&key, it)).collect();
        workloads.iter().for_each(|name| self.groups.edit(name).server = Some(key.clone()));
        self.groups.servers.entry(key.clone()).and_modify(|server| server.workloads = workloads);
        self.gather_early_pods(&key);
    }

    /// A server's only step is a warning.
    pub(crate) fn warn_of_server(&mut self, key: &Key) -> Option<Step> {
        self.warnings.extend(self.groups.unqueued.get_mut(key)?.1.take());
        None
    }

    /// Those that were seen before their server.
    fn gather_early_pods(&mut self, key: &Key) {
        let is_served =
            |it: &Name| self.groups.groups.get(it).is_some_and(|it| it.server.is_some());
        let early = self.groups.pods.iter().filter_map(|(name, pod)| match &pod.belonging {
            Belonging::Replica { server, index, .. }
                if server == key && !pod.workload.as_ref().is_some_and(is_served) =>
            {
                Some((name.clone(), self.groups.replica_workload(key, *index)?))
            }
            _ => None,
        });
        for (pod, workload) in early.collect::<Vec<_>>() {
            self.move_member(&pod, workload);
        }
    }

    pub(super) fn move_member(&mut self, name: &Name, workload: Name) {
        let Some(pod) = self.groups.pods.get_mut(name) else { return };
        if let Some(old) = pod.workload.replace(workload.clone()) {
            self.groups.edit(&old).members.remove(name);
        }
        self.groups.edit(&workload).members.insert(name.clone());
        self.pod_usage.review_pod(name);
    }

    pub(crate) fn remove_server(&mut self, key: &Key) {
        self.groups.unqueued.remove(key);
        let Some(server) = self.groups.servers.remove(key) else { return };
        self.groups.by_server.remove(&server.job.meta.uid);
        server.workloads.iter().for_each(|name| self.groups.edit(name).server = None);
    }
}
