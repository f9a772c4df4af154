//! StatefulSets and LeaderWorkerSets, whose Workloads come before their pods.

use quotum_api::jobs::{CustomJob, Serving};
use quotum_api::kueue::names::annotations::POD_SUSPENDING_PARENT;

use super::Groups;
use super::member::Belonging;
use crate::jobs::{JobRecord, workload_name};
use crate::{Control, Key, Name};

/// Each replica is a Workload, and a typing error must not make millions.
const MAX_REPLICAS: u64 = 10_000;

pub(super) struct Server {
    pub job: JobRecord,
    workloads: Vec<Name>,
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
        let mut parents = job
            .request
            .pod_sets
            .iter()
            .map(|set| set.steering.annotations.get(POD_SUSPENDING_PARENT));
        let is_gating = parents.all(|it| it == Some(&object.kind.framework));
        self.remove_server(&key);
        if serving == Serving::EachPod
            || !is_gating
            || !self.configuration.queues(key.kind, &object.metadata, false)
        {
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
        let own = job.workload();
        self.groups.servers.insert(key.clone(), Server { job, workloads: Vec::new() });
        let workloads: Vec<_> = match serving {
            Serving::EachReplica => (0..replicas as u32)
                .filter_map(|it| self.groups.replica_workload(&key, it))
                .collect(),
            _ => vec![own],
        };
        workloads.iter().for_each(|name| self.groups.edit(name).server = Some(key.clone()));
        self.groups.servers.entry(key.clone()).and_modify(|server| server.workloads = workloads);
        if serving == Serving::EachReplica {
            self.gather_early_pods(&key);
        }
    }

    /// Those that were seen before their server.
    fn gather_early_pods(&mut self, key: &Key) {
        let early = self.groups.pods.iter().filter_map(|(name, pod)| match &pod.belonging {
            Belonging::Replica { server, index, .. } if server == key && pod.workload.is_none() => {
                Some((name.clone(), self.groups.replica_workload(key, *index)?))
            }
            _ => None,
        });
        for (pod, workload) in early.collect::<Vec<_>>() {
            self.groups.edit(&workload).members.insert(pod.clone());
            self.groups.pods.entry(pod).and_modify(|pod| pod.workload = Some(workload));
        }
    }

    pub(crate) fn remove_server(&mut self, key: &Key) {
        for name in self.groups.servers.remove(key).into_iter().flat_map(|server| server.workloads)
        {
            self.groups.edit(&name).server = None;
        }
    }
}
