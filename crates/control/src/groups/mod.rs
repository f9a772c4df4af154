//! Pods that are gated one by one: alone, in a group, or as the replicas of a parent, which is a
//! Deployment, a StatefulSet or a LeaderWorkerSet.
//!
//! The pods that share a Workload are summed up as one `JobRecord`, so the Workload's side is that
//! of any job. A pod cannot be suspended: it is started by losing its gate, and stopped by deletion.

mod entitlement;
mod member;
mod parents;
mod resize;
mod review;
mod stateful_sets;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use quotum_api::Kind;

use crate::jobs::{JobRecord, RequestedSet};
use crate::view::View;
use crate::workloads::{WorkloadRecord, Workloads};
pub(crate) use member::Member;
pub(crate) use parents::set_parent;
use quotum_reconcile::{Context, Event, Key, Name};
pub(crate) use review::review;
pub(crate) use stateful_sets::find_stateful_set_of;
pub(crate) use steps::{PodStep, create_workload, follow_group, pod_step, start_pod};

use parents::Parent;
use quotum_reconcile::in_namespace;

#[derive(Clone, Default)]
pub(crate) struct Groups {
    pods: HashMap<Name, Box<Member>>,
    /// The groups, by the name of their Workload, which need not exist yet.
    groups: BTreeMap<Name, Group>,
    parents: BTreeMap<Key, Parent>,
    /// The Workload of each StatefulSet, by its UID.
    by_parent: HashMap<Box<str>, Name>,
    /// Parents that look queued and are not, each with the warning that it has yet to be given.
    unqueued: BTreeMap<Key, (Box<str>, Option<Event>)>,
    to_review: BTreeSet<Name>,
}

#[derive(Clone, Default)]
pub(crate) struct Group {
    members: BTreeSet<Name>,
    parent: Option<Key>,
    /// The group as one job. This and the fields below are as of the last review.
    job: Option<Box<JobRecord>>,
    /// The pods that are too many for their role.
    surplus: BTreeSet<Name>,
    /// Pods that name the Workload and are not its own.
    outsiders: BTreeSet<Name>,
    /// Gated pods that the reservation has room for.
    paid_for: BTreeSet<Name>,
    /// How many usable pods the group lacks.
    shortfall: u32,
    /// The pod sets of the Workload that lack pods.
    short_roles: BTreeSet<String>,
    has_staying_pods: bool,
    warned: Option<String>,
    /// Pods that have been told why they cannot start.
    warned_pods: BTreeSet<Name>,
}

impl Group {
    fn counts(&self, pod: &Name) -> bool {
        !self.surplus.contains(pod) && !self.outsiders.contains(pod)
    }
}

impl Groups {
    pub fn job(&self, group: &Name) -> Option<&JobRecord> {
        self.groups.get(group)?.job.as_deref()
    }

    pub fn has_pod(&self, name: &Name) -> bool {
        self.pods.contains_key(name)
    }

    /// The pods that are admitted under a Workload by having their scheduling gates removed.
    pub fn pods_of(&self, workload: &Name) -> impl Iterator<Item = &Name> {
        self.members(workload).map(|(name, _)| name)
    }

    pub fn workload_of_pod(&self, pod: &Name) -> Option<&Name> {
        self.pods.get(pod)?.workload.as_ref()
    }

    /// The Workload of a pod that has its admission gate.
    pub fn gated_under(&self, pod: &Name) -> Option<&Name> {
        self.pods.get(pod).filter(|it| it.is_gated)?.workload.as_ref()
    }

    /// The name of the pod set that pays for a pod of a group.
    pub fn pod_set_of<'a>(&self, pod: &Name, record: &'a WorkloadRecord) -> Option<&'a str> {
        Some(&self.pods.get(pod)?.pod_set(record)?.name)
    }

    pub fn gated_pods(&self, group: &Name) -> impl Iterator<Item = &Name> {
        self.members(group)
            .filter(|(_, pod)| pod.is_gated && !pod.meta.is_deleting)
            .map(|(name, _)| name)
    }

    /// Whether a deleted Workload has waiting pods that must be deleted with it. Pods that came after it stay.
    pub fn has_pods_to_delete(&self, group: &Name, record: &WorkloadRecord) -> bool {
        self.members(group)
            .any(|(_, pod)| pod.is_waiting() && record.spec.is_owned_by(&pod.meta.uid))
    }

    /// Whether pods wait for a new Workload of this name. A pod that names a prebuilt Workload gets no new one.
    pub fn has_newcomers(&self, group: &Name, record: &WorkloadRecord) -> bool {
        self.members(group).any(|(_, pod)| {
            pod.is_waiting()
                && pod.request.prebuilt.is_none()
                && !record.spec.is_owned_by(&pod.meta.uid)
        })
    }

    fn members(&self, group: &Name) -> impl Iterator<Item = (&Name, &Member)> + Clone {
        let names = self.groups.get(group).into_iter().flat_map(|group| &group.members);
        names.filter_map(|name| Some((name, &**self.pods.get(name)?)))
    }

    pub fn review_later(&mut self, group: &Name) {
        if self.groups.contains_key(group) {
            self.to_review.insert(group.clone());
        }
    }

    pub fn review_namespace(&mut self, namespace: &str) {
        self.to_review.extend(in_namespace(&self.groups, namespace).map(|(name, _)| name.clone()));
    }

    pub fn review_all(&mut self) {
        self.to_review.extend(self.groups.keys().cloned());
    }

    /// The next group that has to be reviewed again. The result goes to [`Self::set_review`].
    pub fn pop_review(&mut self, workloads: &Workloads) -> Option<Name> {
        let name = self.to_review.pop_first()?;
        if let Some(record) = workloads.get(&name) {
            self.shorten_templates(&name, record);
        }
        Some(name)
    }

    /// Stores the result of a group's review. `None` removes a group of which nothing is left.
    pub fn set_review(&mut self, name: Name, review: Option<Group>, context: &mut Context) {
        match review {
            Some(group) => {
                group.members.iter().for_each(|pod| context.mark(Kind::Pod, pod));
                self.groups.insert(name, group);
            }
            None => _ = self.groups.remove(&name),
        }
    }

    /// Takes in the digest of a queued pod. `None` means that the pod is gone, or is not queued.
    pub fn set_member(&mut self, name: &Name, new: Option<Member>) {
        if let Some(group) = self.pods.remove(name).and_then(|old| old.workload) {
            self.edit(&group).members.remove(name);
        }
        let Some(mut new) = new else { return };
        if let member::Belonging::Replica { parent, index, .. } = &new.belonging {
            new.workload = self.replica_workload(parent, *index).or(new.workload);
        }
        if let Some(group) = &new.workload {
            self.edit(group).members.insert(name.clone());
        }
        self.pods.insert(name.clone(), Box::new(new));
    }

    /// Emits a warning, once, that says why a group gets no Workload.
    pub fn warn_of_group(&mut self, workload: &Name, why: String, context: &mut Context) {
        if let Some(Group { job: Some(job), warned, .. }) = self.groups.get_mut(workload)
            && warned.as_ref() != Some(&why)
        {
            context.warnings.push_back(job.meta.warning(job.key.clone(), "NoWorkload", &why));
            *warned = Some(why);
        }
    }

    /// Emits a warning, once, if a group is named after a Workload that is not for pods.
    pub fn warn_of_name_conflict(
        &mut self,
        name: &Name,
        record: &WorkloadRecord,
        context: &mut Context,
    ) {
        let Some(Group { job: Some(job), warned, has_staying_pods: true, .. }) =
            self.groups.get_mut(name)
        else {
            return;
        };
        if warned.is_none() && job.ending.is_none() && !steps::is_for_pods(record, job) {
            let why = format!(
                "A Workload named \"{}\" already exists but is not a pod group workload; this pod group cannot be admitted",
                name.name
            );
            context.warnings.push_back(job.meta.warning(
                job.key.clone(),
                "WorkloadNameConflict",
                &why,
            ));
            *warned = Some(why);
        }
    }

    /// Emits a warning, once, that says why a gated pod cannot start.
    pub fn warn_of_pod(&mut self, name: &Name, workload: &Name, why: &str, context: &mut Context) {
        if let (Some(pod), Some(group)) = (self.pods.get(name), self.groups.get_mut(workload))
            && group.warned_pods.insert(name.clone())
        {
            let message = format!("Pod {} cannot start: {why}", name.name);
            context.warnings.push_back(pod.meta.warning(
                name.key(Kind::Pod),
                "NoWorkload",
                message,
            ));
        }
    }

    /// Emits the warning that a parent is not queued, if one is due. A parent needs no other step.
    pub fn warn_of_unqueued(&mut self, parent: &Key, context: &mut Context) {
        context
            .warnings
            .extend(self.unqueued.get_mut(parent).and_then(|(_, warning)| warning.take()));
    }

    /// Drops the bulk of the templates that the group's Workload has been made from.
    fn shorten_templates(&mut self, group: &Name, record: &WorkloadRecord) {
        for name in self.groups.get(group).into_iter().flat_map(|it| &it.members) {
            if let Some(pod) = self.pods.get_mut(name)
                && pod.has_whole_template
                && record.spec.is_owned_by(&pod.meta.uid)
            {
                pod.request.pod_sets.iter_mut().for_each(RequestedSet::shorten_template);
                pod.has_whole_template = false;
            }
        }
    }

    fn edit(&mut self, group: &Name) -> &mut Group {
        self.to_review.insert(group.clone());
        self.groups.entry(group.clone()).or_default()
    }
}

/// The pods and parents that have no Workload, each with its LocalQueue and the cause.
pub(crate) fn without_workload(view: View<'_>) -> impl Iterator<Item = (&Key, &str, &str)> {
    let stuck = view.groups.groups.iter().filter(move |(name, _)| !view.workloads.contains(name));
    stuck.filter_map(|(_, group)| {
        let job = group.job.as_ref().filter(|job| job.ending.is_none())?;
        let too_few = (group.shortfall > 0).then_some("its group has too few pods");
        Some((&job.key, &*job.request.queue_name, group.warned.as_deref().or(too_few)?))
    })
}

/// Whether a write that removes the gate of one of the Workload's pods may still take effect.
pub(crate) fn is_starting_pods(view: View, workload: &Name) -> bool {
    view.groups.gated_pods(workload).any(|pod| view.context.is_in_doubt(Kind::Pod, pod))
}
