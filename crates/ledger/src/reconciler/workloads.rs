//! What is kept of the Workloads that have been admitted: their queues, and how their runs ended.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::kueue::Workload;
use quotum_api::kueue::names::conditions::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use quotum_api::policies::checkpoint_seconds;
use quotum_api::tensor_fusion::names::TFLOPS;
use quotum_reconcile::Name;

use super::WATCH_DELAY;
use super::gpus::is_counted;
use crate::account::digest;
use crate::{JobId, Meter, Millis, RunId};

/// The least run that an admission can have.
const FIRST_RUN: RunId = RunId(1000);

#[derive(Clone, Default)]
pub(super) struct Workloads {
    records: HashMap<JobId, WorkloadRecord>,
    /// The Workloads by the digest of each owner's UID.
    by_owner: HashMap<u64, JobId>,
    /// The Workloads that have changed, of which the meter has yet to hear.
    changed: Vec<JobId>,
    /// The deleted Workloads, in the order in which that was heard.
    deleted: VecDeque<(Millis, JobId)>,
}

#[derive(Clone)]
pub(super) struct WorkloadRecord {
    /// The latest admission that was seen. It is kept after an eviction, for the pods that are still stopping.
    pub admission: Option<Admission>,
    pub state: State,
    pub local_queue: Arc<str>,
    owners: Box<[u64]>,
    checkpoint_every: Option<Millis>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Admitted,
    /// It has been evicted, at this time.
    Evicted(Millis),
    Finished,
    /// Its deletion was heard of at this time.
    Deleted(Millis),
}

#[derive(Clone, PartialEq)]
pub(super) struct Admission {
    pub queue: Arc<str>,
    /// The flavor of the GPUs of each pod set that has some.
    flavors: Vec<(Box<str>, Arc<str>)>,
    pub run: RunId,
    pub reserved: Millis,
    started: Millis,
    pub follows_eviction: bool,
}

impl Admission {
    fn of(Workload { status, .. }: &Workload) -> Option<Self> {
        let admission = status.admission.as_ref()?;
        let since = |type_| {
            let condition = status.condition(type_).filter(|it| it.status == "True");
            condition.map(|it| Millis::of(it.last_transition_time.0))
        };
        let reserved = since(QUOTA_RESERVED)?;
        let counts = status.scheduling_stats.iter().flat_map(|it| &it.evictions);
        let evictions: i64 = counts.map(|it| i64::from(it.count)).sum();
        let earlier = (evictions - i64::from(status.is_true(EVICTED))).clamp(0, 999);
        let flavors = admission.pod_set_assignments.iter().filter_map(|it| {
            let of_gpus = || Some(it.flavors.iter().find(|(name, _)| is_counted(name))?.1);
            Some(((*it.name).into(), it.flavors.get(TFLOPS).or_else(of_gpus)?.as_str().into()))
        });
        Some(Self {
            queue: admission.cluster_queue.as_str().into(),
            flavors: flavors.collect(),
            // Conditions have whole seconds, and a Workload can be admitted twice in one.
            run: RunId((reserved.0 / 1000 * 1000).max(FIRST_RUN.0) + earlier),
            reserved,
            started: since(ADMITTED).unwrap_or(reserved),
            follows_eviction: earlier > 0,
        })
    }

    pub fn flavor_of(&self, pod_set: Option<&str>) -> Arc<str> {
        let own = self.flavors.iter().find(|(name, _)| Some(&**name) == pod_set);
        own.or(self.flavors.first()).map(|(_, flavor)| flavor.clone()).unwrap_or_default()
    }
}

impl Workloads {
    pub fn get(&self, id: JobId) -> Option<&WorkloadRecord> {
        self.records.get(&id)
    }

    pub fn owned_by(&self, uid: u64) -> Option<JobId> {
        self.by_owner.get(&uid).copied()
    }

    /// Takes in a Workload, and returns whether a record of it is kept.
    pub fn set(&mut self, name: &Name, workload: &Workload) -> bool {
        let (status, admission) = (&workload.status, Admission::of(workload));
        let eviction = status.condition(EVICTED).filter(|it| it.status == "True");
        if admission.is_none()
            && status.conditions.iter().all(|it| it.type_ != ADMITTED)
            && eviction.is_none()
        {
            return false;
        }
        let id = JobId::of_workload(name);
        let old = self.remove(id).filter(|it| !matches!(it.state, State::Deleted(_)));
        let state =
            match eviction.or(status.condition(QUOTA_RESERVED).filter(|_| admission.is_none())) {
                // An eviction that was seen has lost its run already, whatever follows.
                _ if status.is_true(FINISHED) => State::Finished,
                Some(it) => State::Evicted(Millis::of(it.last_transition_time.0)),
                None => State::Admitted,
            };
        let references = workload.metadata.owner_references.iter().flatten();
        let owners: Box<[_]> = references.map(|it| digest(&[&it.uid])).collect();
        self.by_owner.extend(owners.iter().map(|it| (*it, id)));
        if old.as_ref().is_none_or(|it| it.state != state || it.admission != admission) {
            self.changed.push(id);
        }
        let every =
            checkpoint_seconds(&workload.metadata).map(|it| Millis::from_seconds(it.into()));
        let admission = admission.or(old.and_then(|it| it.admission));
        let local_queue = workload.spec.queue_name.as_str().into();
        let record =
            WorkloadRecord { admission, state, local_queue, owners, checkpoint_every: every };
        self.records.insert(id, record);
        true
    }

    /// Notes that a Workload is gone. Its record stays for a while, since the watch of pods may be behind.
    pub fn forget(&mut self, name: &Name, now: Millis) {
        let id = JobId::of_workload(name);
        if let Some(record) = self.records.get_mut(&id) {
            record.state = State::Deleted(now);
            self.changed.push(id);
            self.deleted.push_back((now, id));
        }
    }

    fn remove(&mut self, id: JobId) -> Option<WorkloadRecord> {
        let record = self.records.remove(&id)?;
        for owner in &record.owners {
            if self.by_owner.get(owner) == Some(&id) {
                self.by_owner.remove(owner);
            }
        }
        Some(record)
    }

    /// Makes the next [`update`](Self::update) look at these Workloads too.
    pub fn mark(&mut self, ids: Vec<JobId>) {
        self.changed.extend(ids);
    }

    /// Tells the meter how the runs of the changed Workloads have ended. Returns whether there were any.
    pub fn update(&mut self, meter: &mut Meter) -> bool {
        self.changed.iter().for_each(|id| self.tell(*id, meter));
        let has_changed = !self.changed.is_empty();
        self.drop_old(meter.now());
        has_changed
    }

    /// Forgets what has changed, and the deleted Workloads that no pod can still need.
    pub fn drop_old(&mut self, now: Millis) {
        self.changed.clear();
        while let Some((at, id)) = self.deleted.pop_front_if(|(at, _)| *at + WATCH_DELAY < now) {
            if self.get(id).is_some_and(|it| it.state == State::Deleted(at)) {
                self.remove(id);
            }
        }
    }

    /// Tells the meter what has become of a job of which a pod has started. An eviction that the meter has yet to reach
    /// waits for the next [`update`](Self::update), or the time up to its checkpoint would be lost too.
    pub fn tell_at_start(&mut self, id: JobId, meter: &mut Meter) {
        match self.get(id).map(|it| it.state) {
            Some(State::Evicted(at)) if at > meter.now() => self.changed.push(id),
            _ => self.tell(id, meter),
        }
    }

    /// Tells the meter what has become of one job. One without a Workload cannot be evicted.
    fn tell(&self, id: JobId, meter: &mut Meter) {
        let Some(WorkloadRecord { admission, state, checkpoint_every, .. }) = self.get(id) else {
            return meter.finish(id);
        };
        if let Some(it) = admission {
            meter.evict(id, Some(it.run.before()));
        }
        match *state {
            State::Admitted => {}
            State::Finished | State::Deleted(_) => meter.finish(id),
            State::Evicted(at) => {
                // An admission that was cleared in a gap has left only its run, which is numbered by its time.
                let last = meter.last_run(id).map(|(run, _)| run).filter(|it| *it >= FIRST_RUN);
                let started = admission
                    .as_ref()
                    .map(|it| it.started)
                    .or(last.map(|it| Millis(it.0 / 1000 * 1000)));
                if let Some((started, every)) = started.zip(*checkpoint_every) {
                    meter.keep_until(id, at - Millis((at - started).0.max(0) % every.0));
                }
                meter.evict(id, admission.as_ref().map(|it| it.run));
            }
        }
    }
}
