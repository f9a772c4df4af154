//! Pods that are gated one by one: alone, in a group, or as the replicas of a server, which is a
//! Deployment, a StatefulSet or a LeaderWorkerSet.
//!
//! The pods that share a Workload are summed up as one `JobRecord`, so the Workload's side is that
//! of any job. A pod cannot be suspended: it is started by losing its gate, and stopped by deletion.

mod entitlement;
mod member;
mod resize;
mod review;
mod servers;
mod stateful_sets;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use quotum_api::Kind;

use crate::jobs::{JobRecord, RequestedSet};
use crate::workloads::WorkloadRecord;
use crate::{Control, Event, Key, Name};
use member::Member;
use quotum_reconcile::Meta;
use quotum_reconcile::in_namespace;
use servers::Server;

#[derive(Default)]
pub(crate) struct Groups {
    pods: HashMap<Name, Box<Member>>,
    /// By the name of their Workload, which need not exist yet.
    groups: BTreeMap<Name, Group>,
    servers: BTreeMap<Key, Server>,
    /// The Workload of each StatefulSet, by its UID.
    by_server: HashMap<Box<str>, Name>,
    /// Servers that look queued and are not, with the warning that each is yet to get.
    unqueued: BTreeMap<Key, (Box<str>, Option<Event>)>,
    to_review: BTreeSet<Name>,
}

#[derive(Default)]
struct Group {
    members: BTreeSet<Name>,
    server: Option<Key>,
    /// The rest is as of the last review.
    job: Option<Box<JobRecord>>,
    /// Pods of a role that already has enough.
    surplus: BTreeSet<Name>,
    /// Pods that name the Workload and are not its own.
    outsiders: BTreeSet<Name>,
    /// Gated pods that the reservation has room for.
    paid_for: BTreeSet<Name>,
    /// Usable pods that it lacks.
    shortfall: u32,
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

    pub fn pod_meta(&self, name: &Name) -> Option<&Meta> {
        self.pods.get(name).map(|pod| &pod.meta)
    }

    pub fn names(&self, kind: Kind) -> Vec<Name> {
        let servers = self
            .servers
            .keys()
            .chain(self.unqueued.keys())
            .filter(|it| it.kind == kind)
            .map(|it| &it.name);
        servers.chain(self.pods.keys().filter(|_| kind == Kind::Pod)).cloned().collect()
    }

    /// The name of the pod set that pays for one of these pods.
    pub fn pod_set_of<'a>(&self, pod: &Name, record: &'a WorkloadRecord) -> Option<&'a str> {
        Some(&self.pods.get(pod)?.pod_set(record)?.name)
    }

    pub fn gated_pods(&self, group: &Name) -> impl Iterator<Item = &Name> {
        self.members(group)
            .filter(|(_, pod)| pod.is_gated && !pod.meta.is_deleting)
            .map(|(name, _)| name)
    }

    /// Gated pods go with a Workload that is deleted, unless they came after it.
    pub fn has_doomed_pods(&self, group: &Name, record: &WorkloadRecord) -> bool {
        self.members(group)
            .any(|(_, pod)| pod.is_waiting() && record.spec.is_owned_by(&pod.meta.uid))
    }

    /// Whether pods wait for a new Workload of this name. One that names a prebuilt one gets none.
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

impl Control {
    /// The pods that a Workload admits by taking their gates away.
    pub fn pods_of(&self, workload: &Name) -> impl Iterator<Item = &Name> {
        self.groups.members(workload).map(|(name, _)| name)
    }

    pub fn workload_of_pod(&self, pod: &Name) -> Option<&Name> {
        self.groups.pods.get(pod)?.workload.as_ref()
    }

    /// The pods and servers that have no Workload, by the name that it would have, with why.
    pub fn groups_without_workload(&self) -> impl Iterator<Item = (&Key, &str, &str)> {
        let stuck =
            self.groups.groups.iter().filter(|(name, _)| !self.workloads.contains_key(*name));
        stuck.filter_map(|(_, group)| {
            let job = group.job.as_ref().filter(|job| job.ending.is_none())?;
            let why = group
                .warned
                .as_deref()
                .or((group.shortfall > 0).then_some("its group has too few pods"))?;
            Some((&job.key, &*job.request.queue_name, why))
        })
    }

    /// Whether a write that takes a pod's gate away may still land.
    pub(crate) fn is_starting_pods(&self, workload: &Name) -> bool {
        self.groups.gated_pods(workload).any(|pod| self.work_queue.is_in_doubt(&pod.key(Kind::Pod)))
    }

    pub(crate) fn review_groups_in(&mut self, namespace: &str) {
        let names = in_namespace(&self.groups.groups, namespace).map(|(name, _)| name.clone());
        self.groups.to_review.extend(names);
    }

    pub(crate) fn review_every_group(&mut self) {
        self.groups.to_review.extend(self.groups.groups.keys().cloned());
    }
}
