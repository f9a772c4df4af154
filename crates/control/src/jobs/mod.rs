//! Jobs that can be suspended: each gets a Workload, and runs only while that is admitted.

mod batch;
mod described;
mod follow;
mod ownership;
mod reader;
mod record;
mod request;
mod run;
mod time_limit;
mod without_workload;
mod workload;

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_api::kueue::PriorityClassRef;
use quotum_reconcile::{Context, Event, Importance, Key, Name, SortedMap, Step};

use crate::pod_usage::PodUsage;
pub(crate) use follow::{ending_step, follow_job, has_stopped, is_in_the_way};
use ownership::MAX_DEPTH;
pub(crate) use ownership::{ByController, Controller, Payer, ancestors, payer, workload_of_job};
pub(crate) use reader::JobReader;
pub(crate) use record::{Ending, JobRecord};
pub(crate) use request::{Request, RequestedSet, keep_what_schedules};
pub(crate) use run::{info_at_start, next_step};
pub(crate) use time_limit::end_of_admitted_limit;
pub(crate) use without_workload::{NOT_QUEUED, is_cleaning_up};
pub(crate) use workload::{
    adopt_prebuilt, create_workload, delete_duplicate, obstacle_to_workload, owner_reference,
    workload_name,
};

/// What a job needs next.
pub(crate) enum JobStep {
    Write(Step),
    /// A warning, with its reason. Each is given once.
    Warn(&'static str, String),
    /// A normal Event that goes with no write. Each is given once.
    Tell(&'static str, String),
    /// The job's Workload cannot be made, because of `why`. If another Workload has the name, the job waits for that
    /// one to be deleted.
    LacksWorkload {
        why: String,
        waits_for: Option<Name>,
    },
    /// The job's owner has not been seen, and is waited for until this time.
    AwaitOwner(Timestamp),
}

/// A digest of every job of the kinds that are turned on, queued or not.
#[derive(Clone, Default)]
pub(crate) struct Jobs {
    records: SortedMap<Key, Box<JobRecord>>,
    by_uid: HashMap<Box<str>, Key>,
    children: ByController<Key>,
    /// The job that asks for each prebuilt Workload, by the Workload's name.
    prebuilt_for: HashMap<Name, Key>,
    /// The job that waits for each Workload to be deleted, since it needs that name for its own.
    name_wanted_by: HashMap<Name, Key>,
    arrivals: u64,
}

impl Jobs {
    pub fn get(&self, key: &Key) -> Option<&JobRecord> {
        self.records.get(key).map(|it| &**it)
    }

    pub fn iter(&self) -> impl Iterator<Item = &JobRecord> {
        self.records.values().map(|it| &**it)
    }

    /// The jobs that name a priority class, oldest first.
    pub fn of_class(&self, class: &PriorityClassRef) -> Vec<&JobRecord> {
        oldest_first(self.iter().filter(|it| it.request.priority_class.as_ref() == Some(class)))
    }

    /// Takes in a new version of a job, and returns its digest.
    pub fn set(
        &mut self,
        mut job: JobRecord,
        meta: &ObjectMeta,
        configuration: &Configuration,
        context: &mut Context,
    ) -> &JobRecord {
        let key = job.key.clone();
        // A job that we started stays ours, or dropping its label would drop its quota.
        let was_started = job.request.started_by().is_some_and(|it| *it == *job.workload().name);
        job.is_queued = !job.is_exempt && (was_started || configuration.queues(key.kind, meta));
        job.controller = Controller::of(meta, configuration);
        job.arrival = self.arrivals;
        self.arrivals += 1;
        if let Some(old) = self.remove(&key) {
            let has_same_owner = old.controller == job.controller;
            (job.warned, job.arrival) = (old.warned, old.arrival);
            job.has_other_owner = old.has_other_owner || !has_same_owner;
            job.owner_deadline = if has_same_owner { old.owner_deadline } else { None };
        }
        if !job.is_queued {
            job.request.pod_sets.iter_mut().for_each(RequestedSet::forget_template);
        } else if job.request.prebuilt.is_some() {
            self.prebuilt_for.insert(job.workload(), key.clone());
            context.mark(Kind::Workload, &job.workload());
        }
        self.by_uid.insert(job.meta.uid.clone(), key.clone());
        if let Some(controller) = &job.controller {
            self.children.insert(&controller.uid, key.clone());
        }
        self.records.get_or_insert_with(key, || Box::new(job))
    }

    pub fn remove(&mut self, key: &Key) -> Option<Box<JobRecord>> {
        let job = self.records.remove(key)?;
        self.by_uid.remove(&job.meta.uid);
        if let Some(controller) = &job.controller {
            self.children.remove(&controller.uid, key);
        }
        if job.request.prebuilt.is_some() && self.prebuilt_for.get(&job.workload()) == Some(key) {
            self.prebuilt_for.remove(&job.workload());
        }
        Some(job)
    }

    /// Does what a job needs next, and returns the write if that is one.
    pub fn carry_out(&mut self, key: &Key, step: JobStep, context: &mut Context) -> Option<Step> {
        let Some(job) = self.records.get_mut(key) else {
            debug_assert!(false, "{key} has a step and no digest");
            return None;
        };
        let importance = if matches!(step, JobStep::Tell(..)) {
            Importance::Routine
        } else {
            Importance::Warning
        };
        let (reason, message) = match step {
            JobStep::Write(step) => return Some(step),
            JobStep::AwaitOwner(deadline) => {
                job.owner_deadline = Some(deadline);
                context.work_queue.set_deadline(key, Some(deadline));
                return None;
            }
            JobStep::Warn(reason, message) | JobStep::Tell(reason, message) => (reason, message),
            JobStep::LacksWorkload { why, waits_for } => {
                self.name_wanted_by.extend(waits_for.map(|workload| (workload, key.clone())));
                ("NoWorkload", why)
            }
        };
        if job.warned.as_ref() != Some(&message) {
            context
                .warnings
                .push_back(Event { importance, ..job.meta.event(key.clone(), reason, &message) });
            job.warned = Some(message);
        }
        None
    }

    /// Marks the job, if any, that was waiting for the name of a Workload which is now gone.
    pub fn note_free_name(&mut self, workload: &Name, context: &mut Context) {
        if let Some(job) = self.name_wanted_by.remove(workload) {
            context.work_queue.mark(job);
        }
    }

    /// Asks for the next step of every job in a namespace.
    pub fn mark_namespace(&self, namespace: &str, kinds: &[Kind], context: &mut Context) {
        let inside = kinds.iter().flat_map(|kind| {
            let from_first = self.records.iter_from(&Name::new(namespace, "").key(*kind));
            from_first.take_while(|(it, _)| it.kind == *kind && &*it.name.namespace == namespace)
        });
        for job in oldest_first(inside.map(|(_, job)| &**job)) {
            context.work_queue.mark(job.key.clone());
        }
    }

    /// Looks again at the jobs and pods that descend from an owner whose Workload or state changed.
    pub fn review_dependents(&self, owner: &str, pods: &mut PodUsage, context: &mut Context) {
        pods.review_pods_of(owner);
        let mut level: Vec<_> = self.children.get(owner).collect();
        for _ in 0..MAX_DEPTH {
            for job in std::mem::take(&mut level).into_iter().filter_map(|key| self.get(key)) {
                pods.review_pods_of(&job.meta.uid);
                level.extend(self.children.get(&job.meta.uid));
                context.work_queue.mark(job.key.clone());
            }
        }
    }

    fn by_uid(&self, uid: &str) -> Option<&JobRecord> {
        self.get(self.by_uid.get(uid)?)
    }
}

/// Sorts jobs oldest first, so that their Workloads queue in that order when one change creates them all.
fn oldest_first<'a>(jobs: impl Iterator<Item = &'a JobRecord>) -> Vec<&'a JobRecord> {
    let mut jobs: Vec<_> = jobs.collect();
    jobs.sort_unstable_by_key(|it| (it.request.created, it.arrival));
    jobs
}
