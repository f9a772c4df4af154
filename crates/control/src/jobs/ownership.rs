//! Which job or Workload pays for an object, by its controller's UID.
//!
//! A tenant can write any owner reference. One therefore only says whose quota a pod is compared
//! with, and never excuses the pod from that comparison.

use std::collections::BTreeSet;

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::config::Configuration;
use quotum_api::jobs::OwnerKind;
use quotum_api::meta::controller;

use super::JobRecord;
use crate::{Control, Key, Name};

/// As deep as Kueue looks. It also ends a cycle of owners.
const MAX_DEPTH: usize = 10;

#[derive(Clone, PartialEq)]
pub(crate) struct Controller {
    pub uid: Box<str>,
    pub kind: OwnerKind,
}

impl Controller {
    pub fn of(meta: &ObjectMeta, configuration: &Configuration) -> Option<Self> {
        let owner = controller(meta)?;
        Some(Self { uid: owner.uid.as_str().into(), kind: configuration.owner_kind(owner) })
    }
}

/// Objects by the UID of their controller.
pub(crate) struct ByController<T>(HashMap<Box<str>, BTreeSet<T>>);

impl<T> Default for ByController<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Ord> ByController<T> {
    pub fn get(&self, uid: &str) -> impl Iterator<Item = &T> {
        self.0.get(uid).into_iter().flatten()
    }

    pub fn insert(&mut self, uid: &str, object: T) {
        self.0.entry(uid.into()).or_default().insert(object);
    }

    pub fn remove(&mut self, uid: &str, object: &T) {
        if self.0.get_mut(uid).is_some_and(|all| all.remove(object) && all.is_empty()) {
            self.0.remove(uid);
        }
    }
}

#[derive(Default)]
pub(crate) struct Ownership {
    jobs: HashMap<Box<str>, Key>,
    children: ByController<Key>,
    /// By the UID of their controller. A job should have one, and can be given more.
    workloads: HashMap<Box<str>, Vec<Name>>,
    /// The job that waits for each Workload to go, since it needs that name for its own.
    pub name_wanted_by: HashMap<Name, Key>,
}

impl Ownership {
    pub fn add_job(&mut self, job: &JobRecord) {
        self.jobs.insert(job.meta.uid.clone(), job.key.clone());
        job.controller.iter().for_each(|it| self.children.insert(&it.uid, job.key.clone()));
    }

    pub fn remove_job(&mut self, job: &JobRecord) {
        self.jobs.remove(&job.meta.uid);
        job.controller.iter().for_each(|it| self.children.remove(&it.uid, &job.key));
    }

    pub fn add_workload(&mut self, owner: &str, name: Name) {
        self.workloads.entry(owner.into()).or_insert_with(|| Vec::with_capacity(1)).push(name);
    }

    pub fn remove_workload(&mut self, owner: &str, name: &Name) {
        let Some(all) = self.workloads.get_mut(owner) else { return };
        all.retain(|it| it != name);
        if all.is_empty() {
            self.workloads.remove(owner);
        }
    }

    pub fn workloads_of(&self, owner: &str) -> &[Name] {
        self.workloads.get(owner).map_or(&[], Vec::as_slice)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Payer<'a> {
    Workload(&'a Name),
    /// A queued job that has no Workload.
    Job(&'a JobRecord),
    /// An owner whose Workloads another controller makes, and which has none.
    External,
    /// An owner of a kind of job, which its watch has not shown.
    Unseen,
    Nobody,
}

impl Control {
    /// The jobs that an object of the namespace descends from, the nearest first.
    pub(crate) fn ancestors<'a>(
        &'a self,
        namespace: &'a str,
        controller: Option<&Controller>,
    ) -> impl Iterator<Item = &'a JobRecord> + use<'a> {
        let job = move |controller: Option<&Controller>| {
            let key = self.ownership.jobs.get(&controller?.uid)?;
            self.jobs.get(key).filter(|_| *key.name.namespace == *namespace).map(|it| &**it)
        };
        std::iter::successors(job(controller), move |it| job(it.controller.as_ref()))
            .take(MAX_DEPTH)
    }

    /// The nearest owner that has a Workload pays, or else the furthest one that is queued.
    pub(crate) fn payer<'a>(
        &'a self,
        namespace: &'a str,
        controller: Option<&'a Controller>,
    ) -> Payer<'a> {
        let (mut queued, mut last) = (None, controller);
        for job in self.ancestors(namespace, controller) {
            if let Some(workload) = self.workload_of_job(job) {
                return Payer::Workload(workload);
            }
            if (job.is_queued && self.manages_jobs_in(namespace)) || self.has_slipped_past(job) {
                queued = Some(job);
            }
            last = job.controller.as_ref();
        }
        let unknown = last.filter(|it| !self.ownership.jobs.contains_key(&it.uid));
        let workloads = unknown.map_or(&[][..], |it| self.ownership.workloads_of(&it.uid));
        let workloads = workloads.iter().filter(|it| *it.namespace == *namespace);
        match (workloads.min_by_key(|it| self.rank_among_twins(it, None)), queued, unknown) {
            (Some(workload), ..) => Payer::Workload(workload),
            (_, Some(job), _) => Payer::Job(job),
            (.., Some(Controller { kind: OwnerKind::Job, .. })) => Payer::Unseen,
            (.., Some(Controller { kind: OwnerKind::External, .. })) => Payer::External,
            _ => Payer::Nobody,
        }
    }

    pub(crate) fn workload_of_job(&self, job: &JobRecord) -> Option<&Name> {
        match self.ownership.workloads_of(&job.meta.uid) {
            _ if !job.is_queued => None,
            [only] => Some(only).filter(|it| it.namespace == job.key.name.namespace),
            all => (all.iter().filter(|it| it.namespace == job.key.name.namespace))
                .min_by_key(|it| self.rank_among_twins(it, Some(job))),
        }
    }

    /// Of a job's Workloads, the one that started it counts, or else the one with its own name.
    fn rank_among_twins<'a>(&self, name: &'a Name, job: Option<&JobRecord>) -> impl Ord + use<'a> {
        let record = self.workloads.get(name);
        (
            record.is_none_or(|it| it.is_finished()),
            job.is_none_or(|it| it.request.started_by() != Some(&name.name)),
            job.is_none_or(|it| it.workload() != *name),
            record.map(|it| it.spec.created),
            name,
        )
    }

    /// Looks again at the jobs and pods that descend from an owner whose Workload or state changed.
    pub(crate) fn review_dependents(&mut self, owner: &str) {
        self.pod_usage.review_pods_of(owner);
        let mut level: Vec<_> = self.ownership.children.get(owner).cloned().collect();
        for _ in 0..MAX_DEPTH {
            for key in std::mem::take(&mut level) {
                let Some(job) = self.jobs.get(&key) else { continue };
                self.pod_usage.review_pods_of(&job.meta.uid);
                level.extend(self.ownership.children.get(&job.meta.uid).cloned());
                self.work_queue.mark(key);
            }
        }
    }
}
