//! The admitted jobs whose pods have no nodes yet.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use quotum_engine::{Amount, FlavorId, FlavorResource, RequestsBySize, Shape, WorkloadId};

use quotum_lifecycle::Capacity;

use super::bind::GpuNeed;
use super::{JobId, Request};

/// How many jobs became pending before one.
type Position = u64;

/// What equivalent jobs have in common. If one of them finds no nodes, none does.
#[derive(Clone, PartialEq, Eq, Hash)]
enum EquivalenceClass {
    Anywhere(Shape, Vec<FlavorId>, Vec<u32>),
    /// A job with placements or pods of its own is like no other.
    Alone(Position),
}

impl EquivalenceClass {
    fn of(position: Position, Request { shape, admission, unbound, .. }: &Request) -> Self {
        if !admission.placements.is_empty() || unbound.is_some() {
            return Self::Alone(position);
        }
        let flavors = admission.grants.iter().map(|it| it.flavor_resource.flavor).collect();
        Self::Anywhere(shape.clone(), flavors, admission.counts.to_vec())
    }
}

#[derive(Clone)]
struct PendingJob {
    job: JobId,
    request: Request,
    class: EquivalenceClass,
    gpus: Option<GpuNeed>,
}

#[derive(Clone, Default)]
pub struct PendingJobs {
    jobs: HashMap<Position, PendingJob>,
    positions: HashMap<JobId, Position>,
    by_workload: BTreeMap<WorkloadId, Position>,
    classes: HashMap<EquivalenceClass, BTreeSet<Position>>,
    /// The oldest job of each class, by the GPUs that it needs.
    heads: HashMap<Option<GpuNeed>, BTreeSet<Position>>,
    by_size: RequestsBySize,
    /// The workloads that have come or gone since [`Self::take_changed`] was last called.
    changed: BTreeSet<WorkloadId>,
    next_position: Position,
}

impl PendingJobs {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn get(&self, job: &JobId) -> Option<&Request> {
        Some(&self.jobs[self.positions.get(job)?].request)
    }

    pub fn of_workload(&self, id: WorkloadId) -> Option<&Request> {
        Some(&self.jobs[self.by_workload.get(&id)?].request)
    }

    pub fn workloads(&self) -> impl Iterator<Item = WorkloadId> {
        self.by_workload.keys().copied()
    }

    /// The least that any job wants of each flavor resource.
    pub fn smallest(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.by_size.smallest(|_| Amount::UNLIMITED, |_| true)
    }

    pub fn take_changed(&mut self) -> BTreeSet<WorkloadId> {
        std::mem::take(&mut self.changed)
    }

    pub(super) fn insert(&mut self, job: JobId, request: Request, gpus: Option<GpuNeed>) {
        self.remove(&job);
        let position = self.next_position;
        self.next_position += 1;
        let class = EquivalenceClass::of(position, &request);
        let members = self.classes.entry(class.clone()).or_default();
        if members.is_empty() {
            self.heads.entry(gpus.clone()).or_default().insert(position);
        }
        members.insert(position);
        self.by_size.insert(request.workload, &request.admission);
        self.by_workload.insert(request.workload, position);
        self.changed.insert(request.workload);
        self.positions.insert(job.clone(), position);
        self.jobs.insert(position, PendingJob { job, request, class, gpus });
    }

    pub(super) fn remove(&mut self, job: &JobId) {
        if self.is_empty() {
            return;
        }
        let Some(position) = self.positions.remove(job) else { return };
        let Some(PendingJob { request, class, gpus, .. }) = self.jobs.remove(&position) else {
            return;
        };
        let mut members = self.classes.remove(&class).unwrap_or_default();
        members.remove(&position);
        let mut heads = self.heads.remove(&gpus).unwrap_or_default();
        heads.remove(&position);
        if let Some(head) = members.first() {
            heads.insert(*head);
            self.classes.insert(class, members);
        }
        if !heads.is_empty() {
            self.heads.insert(gpus, heads);
        }
        self.by_size.remove(request.workload, &request.admission);
        self.by_workload.remove(&request.workload);
        self.changed.insert(request.workload);
    }

    /// Offers the jobs to `starts`, oldest first, but none that is sure to find no nodes. Returns those that start, which are no
    /// longer pending.
    pub(super) fn take_starting(
        &mut self,
        capacity: &mut Capacity,
        mut starts: impl FnMut(&JobId, &mut Request, &mut Capacity) -> bool,
    ) -> Vec<JobId> {
        let mut next: BTreeSet<_> =
            self.heads.values().filter_map(|it| it.first().copied()).collect();
        let mut started = Vec::new();
        while let Some(position) = next.pop_first()
            && let Some(PendingJob { job, request, gpus, .. }) = self.jobs.get_mut(&position)
        {
            if gpus.as_ref().is_some_and(|it| !it.fits(capacity)) {
                continue;
            }
            let gpus = gpus.clone();
            if starts(job, request, capacity) {
                let job = job.clone();
                self.remove(&job);
                started.push(job);
            }
            next.extend(self.heads.get(&gpus).and_then(|it| it.range(position + 1..).next()));
        }
        started
    }
}
