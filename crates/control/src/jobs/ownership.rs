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
use super::without_workload::has_slipped_past;
use crate::view::View;
use quotum_reconcile::Name;

/// How many owners are followed, which is as many as Kueue does. It also ends a cycle of owners.
pub(super) const MAX_DEPTH: usize = 10;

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
#[derive(Clone)]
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

/// Who pays for a job or a pod.
#[derive(Clone, Copy)]
pub(crate) enum Payer<'a> {
    Workload(&'a Name),
    /// A queued job that has no Workload.
    Job(&'a JobRecord),
    /// An owner whose Workloads another controller makes, and which has no Workload.
    External,
    /// An owner that is of a kind of job, and that the watch of its kind has not shown.
    Unseen,
    Nobody,
}

/// The jobs that an object of the namespace descends from, the nearest first.
pub(crate) fn ancestors<'a>(
    view: View<'a>,
    namespace: &'a str,
    controller: Option<&Controller>,
) -> impl Iterator<Item = &'a JobRecord> + use<'a> {
    let job = move |controller: Option<&Controller>| {
        view.jobs.by_uid(&controller?.uid).filter(|job| *job.key.name.namespace == *namespace)
    };
    std::iter::successors(job(controller), move |it| job(it.controller.as_ref())).take(MAX_DEPTH)
}

/// Who pays for an object: the nearest owner that has a Workload, or else the furthest that is queued.
pub(crate) fn payer<'a>(
    view: View<'a>,
    namespace: &'a str,
    controller: Option<&'a Controller>,
) -> Payer<'a> {
    let (mut queued, mut last) = (None, controller);
    for job in ancestors(view, namespace, controller) {
        if let Some(workload) = workload_of_job(view, job) {
            return Payer::Workload(workload);
        }
        if (job.is_queued && view.catalog.manages_jobs_in(namespace)) || has_slipped_past(view, job)
        {
            queued = Some(job);
        }
        last = job.controller.as_ref();
    }
    let unknown = last.filter(|it| view.jobs.by_uid(&it.uid).is_none());
    let workloads = unknown.map_or(&[][..], |it| view.workloads.controlled_by(&it.uid));
    let workloads = workloads.iter().filter(|it| *it.namespace == *namespace);
    match (workloads.min_by_key(|it| rank_among_duplicates(view, it, None)), queued, unknown) {
        (Some(workload), ..) => Payer::Workload(workload),
        (_, Some(job), _) => Payer::Job(job),
        (.., Some(Controller { kind: OwnerKind::Job, .. })) => Payer::Unseen,
        (.., Some(Controller { kind: OwnerKind::External, .. })) => Payer::External,
        _ => Payer::Nobody,
    }
}

/// The name of a job's Workload, once it has one.
pub(crate) fn workload_of_job<'a>(view: View<'a>, job: &JobRecord) -> Option<&'a Name> {
    match view.workloads.controlled_by(&job.meta.uid) {
        _ if !job.is_queued => None,
        [only] => Some(only).filter(|it| it.namespace == job.key.name.namespace),
        all => (all.iter().filter(|it| it.namespace == job.key.name.namespace))
            .min_by_key(|it| rank_among_duplicates(view, it, Some(job))),
    }
}

/// The key by which a job's Workloads are sorted. The one that started the job counts, or else the one whose name is
/// derived from the job's.
fn rank_among_duplicates<'a>(
    view: View,
    name: &'a Name,
    job: Option<&JobRecord>,
) -> impl Ord + use<'a> {
    let record = view.workloads.get(name);
    (
        record.is_none_or(|it| it.is_finished()),
        job.is_none_or(|it| it.request.started_by() != Some(&name.name)),
        job.is_none_or(|it| it.workload() != *name),
        record.map(|it| it.spec.created),
        name,
    )
}
