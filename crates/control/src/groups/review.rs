//! Summing up the pods of one Workload.

use std::collections::BTreeMap;

use quotum_api::Kind;
use quotum_api::kueue::names::{MANAGED_FINALIZER, annotations};

use super::Group;
use super::entitlement::{outsiders, paid_for};
use super::member::{Belonging, Member};
use super::stateful_sets::leave_out_added_replicas;
use crate::jobs::{Ending, JobRecord};
use crate::view::View;
use crate::workloads::{PodSetDigest, WorkloadRecord};
use quotum_reconcile::Name;

const MAX_ROLES: usize = 18;

pub(super) type Members<'a> = [(&'a Name, &'a Member)];

/// Works out the state of a group from its pods. Absent if nothing is left of the group.
pub(crate) fn review(view: View, name: &Name) -> Option<Group> {
    let old = view.groups.groups.get(name)?;
    let mut members: Vec<_> = view.groups.members(name).collect();
    let record = view.workloads.get(name).filter(|it| !it.is_finished());
    // The first speaks for the group, and the last are the first to be surplus. A lone pod can
    // name any Workload, and speaks before a group's pods only if that is its own.
    members.sort_by_key(|(name, pod)| {
        let is_alone = pod.belonging == Belonging::Alone;
        let is_owner = is_alone && record.is_some_and(|it| it.spec.is_owned_by(&pod.meta.uid));
        (
            !is_owner,
            is_alone,
            !pod.is_usable(),
            !pod.meta.has(MANAGED_FINALIZER),
            pod.is_gated,
            pod.request.created,
            *name,
        )
    });
    let outsiders = outsiders(view, &members, record);
    // If only outsiders are left, they stand for it until it ends.
    if outsiders.names.len() < members.len() {
        members.retain(|(name, _)| !outsiders.names.contains(*name));
    }
    let parent = old.parent.as_ref().and_then(|it| view.groups.parents.get(it)).map(|it| &it.job);
    let mut job = match (parent, members.first()) {
        (Some(parent), _) => {
            JobRecord::new(parent.key.clone(), parent.meta.clone(), parent.request.clone())
        }
        (None, Some((name, pod))) => {
            JobRecord::new(name.key(Kind::Pod), pod.meta.clone(), pod.request.clone())
        }
        (None, None) => return None,
    };
    let mut group = Group {
        members: old.members.clone(),
        parent: old.parent.clone(),
        has_staying_pods: members.iter().any(|(_, pod)| !pod.meta.is_deleting),
        warned: old.warned.clone(),
        warned_pods: old.warned_pods.intersection(&old.members).cloned().collect(),
        outsiders: outsiders.names,
        ..Group::default()
    };
    let pods = || members.iter().map(|(_, pod)| pod);
    job.pods = members.iter().any(|(pod, _)| view.pod_usage.holds(pod, view.now())).into();
    job.is_suspended = job.pods == 0;
    leave_out_added_replicas(view, &mut job, record);
    let mut total = job.request.pod_sets.iter().map(|set| set.count).fold(0, u32::saturating_add);
    let first = if parent.is_none() { members.first() } else { None };
    match first.map(|(_, pod)| (pod, &pod.belonging)) {
        None => {}
        Some((pod, Belonging::Alone)) => {
            job.ending = pod.outcome.map(|succeeded| Ending { succeeded, message: String::new() });
        }
        Some((_, Belonging::Group { total: wanted, is_fast, is_serving })) => {
            total = *wanted;
            job.meta.is_deleting = !group.has_staying_pods || outsiders.have_taken_over;

            assemble(&mut job, &mut group, &members, record, *is_fast);
            if *is_serving {
                job.request.pod_sets.iter_mut().for_each(|set| set.reclaimable = 0);
            } else {
                job.ending = ending(&members, total);
            }
        }
        // Their parent has gone or shrunk, or has yet to be seen.
        Some(_) => job.meta.is_deleting = true,
    }
    let ready = pods().filter(|pod| pod.is_ready && pod.is_live() || pod.outcome == Some(true));
    job.is_ready = ready.count() >= total as usize;
    members.retain(|(name, _)| group.counts(name));
    group.paid_for = record.map(|it| paid_for(view, &members, it)).unwrap_or_default();
    group.job = Some(Box::new(job));
    Some(group)
}

fn ending(members: &Members, total: u32) -> Option<Ending> {
    let pods = || members.iter().map(|(_, pod)| pod);
    let succeeded = pods().filter(|pod| pod.outcome == Some(true)).count();
    let is_given_up =
        pods().all(|pod| pod.outcome.is_some()) && pods().any(|pod| !pod.is_retriable);
    ((total > 0 && succeeded >= total as usize) || is_given_up).then(|| Ending {
        succeeded: true,
        message: format!("Pods succeeded: {succeeded}/{total}."),
    })
}

/// Adds a pod's labels or annotations to its group's. Returns a key, if any, for which the two disagree.
fn merge<'a>(
    own: impl Iterator<Item = (&'a String, &'a String)>,
    of_group: &mut BTreeMap<String, String>,
) -> Option<&'a String> {
    let disagreeing = own.filter(|(key, value)| {
        of_group.entry((*key).clone()).or_insert_with(|| (*value).clone()) != *value
    });
    disagreeing.map(|(key, _)| key).min()
}

/// Gives the job a pod set for each role, and finds the pods that are too many or too few.
fn assemble(
    job: &mut JobRecord,
    group: &mut Group,
    members: &Members,
    record: Option<&WorkloadRecord>,
    is_fast: bool,
) {
    let total_of =
        |pod: &Member| if let Belonging::Group { total, .. } = pod.belonging { total } else { 0 };
    let (total, request) = (total_of(members[0].1), &mut job.request);
    let (mut sets, mut usable) = (BTreeMap::new(), 0);
    for (name, pod) in members.iter().filter(|(_, pod)| pod.is_usable()) {
        let disagreement = [
            (
                total_of(pod) != total || total == 0,
                "metadata.annotations",
                annotations::POD_GROUP_TOTAL_COUNT,
            ),
            (
                pod.request.queue_name != request.queue_name,
                "metadata.labels",
                "kueue.x-k8s.io/queue-name",
            ),
        ];
        if let Some((_, field, key)) = disagreement.into_iter().find(|(differs, ..)| *differs) {
            request.problem = Some(format!(
                "{field}[{key}] of pod {} is unusable, or not that of pod {}",
                name.name, job.key.name.name
            ));
        }
        // The first pod's annotations to Kueue speak for the group.
        let annotations = pod
            .request
            .copied_annotations
            .iter()
            .filter(|(key, _)| !key.contains("kueue.x-k8s.io/"));
        let disagreements = [
            ("labels", merge(pod.request.copied_labels.iter(), &mut request.copied_labels)),
            ("annotations", merge(annotations, &mut request.copied_annotations)),
        ];
        for (field, key) in disagreements {
            if let Some(key) = key.filter(|_| record.is_none()) {
                request.problem = Some(format!(
                    "metadata.{field}[{key}] of pod {} is not that of pod {}",
                    name.name, job.key.name.name
                ));
            }
        }
        let own = record.and_then(|record| pod.pod_set(record));
        let role = own.map_or(pod.role(), |set| &set.name);
        let set = sets.entry(role).or_insert_with(|| {
            let mut set = pod.request.pod_sets[0].clone();
            (set.name, set.count) = (role.into(), 0);
            set
        });
        if own
            .map_or(usable >= total && total > 0 && record.is_none(), |own| set.count >= own.count)
        {
            group
                .surplus
                .extend((pod.is_live() && request.problem.is_none()).then(|| (*name).clone()));
            continue;
        }
        (set.count, usable) =
            (set.count + 1, usable + u32::from(record.is_none() || own.is_some()));
        set.reclaimable += u32::from(pod.outcome == Some(true));
    }
    let is_short = |set: &&PodSetDigest| sets.get(&*set.name).is_none_or(|it| it.count < set.count);
    group.short_roles = record
        .iter()
        .flat_map(|it| &it.spec.pod_sets)
        .filter(is_short)
        .map(|it| it.name.clone())
        .collect();
    request.pod_sets = sets.into_values().filter(|set| set.count > 0).collect();
    if is_fast && record.is_none() {
        request.pod_sets.truncate(1);
        request.pod_sets.iter_mut().for_each(|set| set.count = total);
    }
    if request.pod_sets.len() > MAX_ROLES {
        request.problem = Some(format!("its pods are of more than {MAX_ROLES} different shapes"));
    }
    request.copied_annotations.insert(annotations::IS_GROUP_WORKLOAD.into(), "true".into());
    group.shortfall = if is_fast && usable > 0 { 0 } else { total.saturating_sub(usable) };
}
