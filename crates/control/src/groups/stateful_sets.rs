//! Which Workload a StatefulSet runs on, and the replicas that it gains while it runs.
//!
//! A Workload cannot grow while it holds quota. So each added replica is queued as a pod of its own,
//! and the others keep running.

use quotum_api::jobs::{Serving, known_kinds};
use quotum_api::kueue::PriorityClassKind;
use quotum_api::kueue::names::{annotations, labels};
use serde_json::json;

use super::Groups;
use super::member::{Belonging, Member};
use crate::jobs::{JobRecord, workload_name};
use crate::workloads::WorkloadRecord;
use crate::{Change, Control, Key, Name};
use quotum_reconcile::Step;

/// Before the StatefulSet's name in that of its Workload.
const PREFIX: &str = "statefulset-";

impl Groups {
    pub(super) fn workload_of_server(&self, uid: &str) -> Option<&Name> {
        self.by_server.get(uid)
    }

    pub fn review_server(&mut self, uid: &str) {
        self.to_review.extend(self.by_server.get(uid).cloned());
    }
}

impl Control {
    /// Its own, unless its pods already have one: Kueue once hashed the name without the UID, and a
    /// StatefulSet that was deleted with `--cascade=orphan` leaves its Workload with its pods.
    pub(super) fn choose_workload(&mut self, key: &Key) {
        let Some(server) = self.groups.servers.get(key) else { return };
        let (own, uid) = (server.job.workload(), server.job.meta.uid.clone());
        let stem = key.name.sibling(&format!("{PREFIX}{}-", key.name.name));
        let alike = self.workloads.range(&stem..).take_while(|(name, _)| {
            name.namespace == stem.namespace && name.name.starts_with(&*stem.name)
        });
        let mut earlier = alike.filter(|(name, record)| {
            let made_for = ["", record.spec.job_uid_label.as_deref().unwrap_or("")];
            let mut servers =
                record.spec.owner_references.iter().filter(|it| it.kind == key.kind.name());
            !record.is_finished()
                && servers.all(|it| *it.uid == *uid)
                && made_for.iter().any(|it| workload_name(key.kind, &key.name, it) == **name)
        });
        let chosen = (earlier.clone().find(|(_, it)| it.reservation().is_some()))
            .or_else(|| earlier.find(|_| !self.workloads.contains_key(&own)))
            .map_or(own, |(name, _)| name.clone());
        if server.workloads == [chosen.clone()] {
            return;
        }
        let Some(server) = self.groups.servers.get_mut(key) else { return };
        for old in std::mem::replace(&mut server.workloads, vec![chosen.clone()]) {
            self.groups.edit(&old).server = None;
        }
        self.groups.edit(&chosen).server = Some(key.clone());
        let strays = self.pod_usage.controlled_by(&uid).filter(|name| {
            self.groups.pods.get(*name).is_some_and(|pod| {
                pod.belonging == Belonging::AllPodsOfServer
                    && name.namespace == chosen.namespace
                    && pod.workload.as_ref() != Some(&chosen)
            })
        });
        for pod in strays.cloned().collect::<Vec<_>>() {
            self.move_member(&pod, chosen.clone());
        }
        self.groups.by_server.insert(uid, chosen);
    }

    /// For a Workload that has come, changed or gone.
    pub(crate) fn find_server_of(&mut self, workload: &Name) {
        let server = workload.name.strip_prefix(PREFIX).and_then(|it| it.rsplit_once('-'));
        let Some((server, _)) = server else { return };
        for kind in known_kinds().filter(|it| it.serving() == Some(Serving::AllPods)) {
            self.choose_workload(&workload.sibling(server).key(kind));
        }
    }

    /// Leaves a StatefulSet with the replicas that its Workload is for. That takes in the rest only
    /// when it holds no quota, and none of them has a Workload of its own.
    pub(super) fn leave_out_added_replicas(
        &self,
        job: &mut JobRecord,
        record: Option<&WorkloadRecord>,
    ) {
        let Some(record) = record.filter(|_| job.key.kind.serving() == Some(Serving::AllPods))
        else {
            return;
        };
        let lone = self.pod_usage.controlled_by(&job.meta.uid).filter(|it| {
            self.groups.pods.get(*it).is_some_and(|it| it.belonging == Belonging::Alone)
        });
        let lone: Vec<_> = lone.collect();
        if record.reservation().is_none() && lone.is_empty() {
            return;
        }
        let first = self.groups.servers.get(&job.key).map_or(0, |it| it.first_ordinal);
        for (ours, set) in job.request.pod_sets.iter_mut().zip(&record.spec.pod_sets) {
            let ranks = lone.iter().filter_map(|it| rank(it, first));
            let elsewhere = ranks.filter(|it| *it < ours.count).count() as u32;
            ours.count = ours.count.saturating_sub(elsewhere).min(set.count.max(1));
        }
    }

    /// Makes a lone pod of a replica that the StatefulSet's Workload is too small for. That is one
    /// of the last, unless the ordinals have moved and the others already fill the Workload.
    pub(super) fn queue_added_replica(
        &self,
        name: &Name,
        pod: &Member,
        job: &JobRecord,
    ) -> Option<Step> {
        let (Belonging::AllPodsOfServer, Some(workload)) = (&pod.belonging, &pod.workload) else {
            return None;
        };
        let (server, request) = (self.groups.servers.get(&job.key)?, &job.request);
        let [paid, wanted] =
            [request, &server.job.request].map(|it| it.pod_sets.first().map_or(0, |it| it.count));
        let is_full = paid < wanted && self.pod_usage.of(workload).staying >= paid;
        rank(name, server.first_ordinal).filter(|it| *it < wanted && (paid <= *it || is_full))?;
        let class = request.priority_class.as_ref();
        let class = class.filter(|it| it.kind == PriorityClassKind::WorkloadPriorityClass);
        let mut patch = json!({"metadata": {
            "labels": {
                labels::MANAGED: "true",
                labels::QUEUE_NAME: request.queue_name,
                labels::PRIORITY_CLASS: class.map(|it| &it.name),
                labels::MAX_EXEC_TIME_SECONDS: request.max_execution_seconds.map(|it| it.to_string()),
                labels::POD_GROUP_NAME: null,
                labels::PREBUILT_WORKLOAD_NAME: null,
            },
            "annotations": {
                annotations::POD_SUSPENDING_PARENT: null,
                labels::POD_GROUP_NAME: null,
                annotations::POD_GROUP_TOTAL_COUNT: null,
                annotations::PREBUILT_WORKLOAD_NAME: null,
            },
        }});
        json_patch::merge(&mut patch["metadata"]["labels"], &json!(request.copied_labels));
        Some(Change::Patch(patch).into())
    }
}

/// A StatefulSet's pod has its ordinal at the end of its name.
fn rank(pod: &Name, first_ordinal: u64) -> Option<u32> {
    let ordinal: u64 = pod.name.rsplit('-').next()?.parse().ok()?;
    ordinal.checked_sub(first_ordinal)?.try_into().ok()
}
