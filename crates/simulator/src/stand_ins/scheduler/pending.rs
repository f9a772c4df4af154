//! The admitted jobs whose pods have no nodes yet.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use quotum_engine::{Amount, FlavorId, FlavorResource, RequestsBySize, Shape, WorkloadId};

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

#[derive(Clone, Default)]
pub struct PendingJobs {
    jobs: HashMap<Position, (JobId, Request, EquivalenceClass)>,
    positions: HashMap<JobId, Position>,
    by_workload: BTreeMap<WorkloadId, Position>,
    classes: HashMap<EquivalenceClass, BTreeSet<Position>>,
    /// The oldest job of each class.
    heads: BTreeSet<Position>,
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
        Some(&self.jobs[self.positions.get(job)?].1)
    }

    pub fn of_workload(&self, id: WorkloadId) -> Option<&Request> {
        Some(&self.jobs[self.by_workload.get(&id)?].1)
    }

    pub fn workloads(&self) -> impl Iterator<Item = WorkloadId> {
        self.by_workload.keys().copied()
    }

    /// The least that any job wants of each flavor resource.
    pub fn smallest(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.by_size.smallest(|_| true)
    }

    pub fn take_changed(&mut self) -> BTreeSet<WorkloadId> {
        std::mem::take(&mut self.changed)
    }

    pub(super) fn insert(&mut self, job: JobId, request: Request) {
        self.remove(&job);
        let position = self.next_position;
        self.next_position += 1;
        let class = EquivalenceClass::of(position, &request);
        let members = self.classes.entry(class.clone()).or_default();
        self.heads.extend(members.is_empty().then_some(position));
        members.insert(position);
        self.by_size.insert(request.workload, &request.admission);
        self.by_workload.insert(request.workload, position);
        self.changed.insert(request.workload);
        self.positions.insert(job.clone(), position);
        self.jobs.insert(position, (job, request, class));
    }

    pub(super) fn remove(&mut self, job: &JobId) {
        if self.is_empty() {
            return;
        }
        let Some(position) = self.positions.remove(job) else { return };
        let Some((_, request, class)) = self.jobs.remove(&position) else { return };
        let mut members = self.classes.remove(&class).unwrap_or_default();
        members.remove(&position);
        self.heads.remove(&position);
        if let Some(head) = members.first() {
            self.heads.insert(*head);
            self.classes.insert(class, members);
        }
        self.by_size.remove(request.workload, &request.admission);
        self.by_workload.remove(&request.workload);
        self.changed.insert(request.workload);
    }

    /// Offers the jobs to `starts`, oldest first, but none of a class after one that does not start. Returns those that
    /// do, which are no longer pending.
    pub(super) fn take_starting(
        &mut self,
        mut starts: impl FnMut(&JobId, &mut Request) -> bool,
    ) -> Vec<JobId> {
        let (mut started, mut from) = (Vec::new(), 0);
        while let Some(&position) = self.heads.range(from..).next()
            && let Some((job, request, _)) = self.jobs.get_mut(&position)
        {
            from = position + 1;
            if starts(job, request) {
                let job = job.clone();
                self.remove(&job);
                started.push(job);
            }
        }
        started
    }
}
