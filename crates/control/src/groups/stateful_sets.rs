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
use super::parents::move_member;
use crate::jobs::{JobRecord, workload_name};
use crate::pod_usage::PodUsage;
use crate::view::View;
use crate::workloads::{WorkloadRecord, Workloads};
use quotum_reconcile::Step;
use quotum_reconcile::{Change, Key, Name};

/// The prefix of the name of a StatefulSet's Workload.
const PREFIX: &str = "statefulset-";

impl Groups {
    pub(super) fn workload_of_parent(&self, uid: &str) -> Option<&Name> {
        self.by_parent.get(uid)
    }

    pub fn review_stateful_set(&mut self, uid: &str) {
        self.to_review.extend(self.by_parent.get(uid).cloned());
    }
}

/// Chooses a StatefulSet's Workload. That is its own, unless its pods already have one: Kueue once
/// hashed the name without the UID, and a StatefulSet that was deleted with `--cascade=orphan`
/// leaves its Workload with its pods.
pub(super) fn choose_workload(
    groups: &mut Groups,
    key: &Key,
    workloads: &Workloads,
    pods: &mut PodUsage,
) {
    let Some(parent) = groups.parents.get(key) else { return };
    let (own, uid) = (parent.job.workload(), parent.job.meta.uid.clone());
    let stem = key.name.sibling(&format!("{PREFIX}{}-", key.name.name));
    let mut earlier = workloads.with_prefix(&stem).filter(|(name, record)| {
        let made_for = ["", record.spec.job_uid_label.as_deref().unwrap_or("")];
        let mut parents =
            record.spec.owner_references.iter().filter(|it| it.kind == key.kind.name());
        !record.is_finished()
            && parents.all(|it| *it.uid == *uid)
            && made_for.iter().any(|it| workload_name(key.kind, &key.name, it) == **name)
    });
    let chosen = (earlier.clone().find(|(_, it)| it.reservation().is_some()))
        .or_else(|| earlier.find(|_| !workloads.contains(&own)))
        .map_or(own, |(name, _)| name.clone());
    if parent.workloads == [chosen.clone()] {
        return;
    }
    let Some(parent) = groups.parents.get_mut(key) else { return };
    for old in std::mem::replace(&mut parent.workloads, vec![chosen.clone()]) {
        groups.edit(&old).parent = None;
    }
    groups.edit(&chosen).parent = Some(key.clone());
    let strays = pods.controlled_by(&uid).filter(|name| {
        groups.pods.get(*name).is_some_and(|pod| {
            pod.belonging == Belonging::AllPodsOfParent
                && name.namespace == chosen.namespace
                && pod.workload.as_ref() != Some(&chosen)
        })
    });
    for pod in strays.cloned().collect::<Vec<_>>() {
        move_member(groups, &pod, chosen.clone(), pods);
    }
    groups.by_parent.insert(uid, chosen);
}

/// Chooses a StatefulSet's Workload again when a Workload that is named after it appears, changes or is deleted.
pub(crate) fn find_stateful_set_of(
    groups: &mut Groups,
    workload: &Name,
    workloads: &Workloads,
    pods: &mut PodUsage,
) {
    let parent = workload.name.strip_prefix(PREFIX).and_then(|it| it.rsplit_once('-'));
    let Some((parent, _)) = parent else { return };
    for kind in known_kinds().filter(|it| it.serving() == Some(Serving::AllPods)) {
        choose_workload(groups, &workload.sibling(parent).key(kind), workloads, pods);
    }
}

/// Lowers a StatefulSet's pod count to the replicas that its Workload is for. The Workload takes in the added replicas
/// only when it holds no quota, and none of them has a Workload of its own.
pub(super) fn leave_out_added_replicas(
    view: View,
    job: &mut JobRecord,
    record: Option<&WorkloadRecord>,
) {
    let (Some(record), Some(Serving::AllPods)) = (record, job.key.kind.serving()) else {
        return;
    };
    let lone = view
        .pod_usage
        .controlled_by(&job.meta.uid)
        .filter(|it| view.groups.pods.get(*it).is_some_and(|it| it.belonging == Belonging::Alone));
    let lone: Vec<_> = lone.collect();
    if record.reservation().is_none() && lone.is_empty() {
        return;
    }
    let first = view.groups.parents.get(&job.key).map_or(0, |it| it.first_ordinal);
    for (ours, set) in job.request.pod_sets.iter_mut().zip(&record.spec.pod_sets) {
        let ranks = lone.iter().filter_map(|it| rank(it, first));
        let elsewhere = ranks.filter(|it| *it < ours.count).count() as u32;
        ours.count = ours.count.saturating_sub(elsewhere).min(set.count.max(1));
    }
}

/// The write that queues a replica as a lone pod, because the StatefulSet's Workload is too small for it. Such a
/// replica has one of the last ordinals, unless the ordinals have moved and the others already fill the Workload.
pub(super) fn queue_added_replica(
    view: View,
    name: &Name,
    pod: &Member,
    job: &JobRecord,
) -> Option<Step> {
    let (Belonging::AllPodsOfParent, Some(workload)) = (&pod.belonging, &pod.workload) else {
        return None;
    };
    let (parent, request) = (view.groups.parents.get(&job.key)?, &job.request);
    let [paid, wanted] =
        [request, &parent.job.request].map(|it| it.pod_sets.first().map_or(0, |it| it.count));
    let is_full = paid < wanted && view.pod_usage.of(workload).staying >= paid;
    rank(name, parent.first_ordinal).filter(|it| *it < wanted && (paid <= *it || is_full))?;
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

/// The rank of a StatefulSet's pod, which has its ordinal at the end of its name.
fn rank(pod: &Name, first_ordinal: u64) -> Option<u32> {
    let ordinal: u64 = pod.name.rsplit('-').next()?.parse().ok()?;
    ordinal.checked_sub(first_ordinal)?.try_into().ok()
}
