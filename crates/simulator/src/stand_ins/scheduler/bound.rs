//! The jobs whose pods have nodes, and which of them are on each node.

use std::sync::Arc;

use foldhash::HashMap;
use quotum_engine::{Placement, WorkloadId};

use super::bind::Binding;
use super::{JobId, Request};

/// A job whose pods have nodes.
#[derive(Clone)]
pub(super) struct Bound {
    pub workload: WorkloadId,
    pub binding: Binding,
    /// The placements that the job had when it was bound.
    pub placements: Arc<[Placement]>,
    /// How many jobs were bound before it.
    pub order: u64,
}

impl Bound {
    /// The names of the nodes that the scheduler chose, and the hostnames of those that admission did.
    fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        let hosts = self.placements.iter().flat_map(Placement::hosts);
        self.binding.iter().map(|(node, ..)| node).chain(hosts)
    }
}

#[derive(Clone, Default)]
pub(super) struct BoundJobs {
    jobs: HashMap<JobId, Bound>,
    /// The jobs by each of their [names](Bound::names).
    by_name: HashMap<Arc<str>, Vec<JobId>>,
    bindings_made: u64,
    /// The jobs that have been bound since they were last taken.
    new: Vec<JobId>,
}

impl BoundJobs {
    pub fn get(&self, job: &JobId) -> Option<(&JobId, &Bound)> {
        self.jobs.get_key_value(job)
    }

    /// The jobs on the node that has this name, or this hostname.
    pub fn on(&self, name: &str) -> impl Iterator<Item = (&JobId, &Bound)> {
        self.by_name.get(name).into_iter().flatten().filter_map(|it| self.get(it))
    }

    pub fn insert(&mut self, job: &JobId, request: &Request, binding: Binding) {
        self.remove(job);
        let (workload, placements) = (request.workload, request.admission.placements.clone());
        let bound = Bound { workload, binding, placements, order: self.bindings_made };
        self.bindings_made += 1;
        self.new.push(job.clone());
        for name in bound.names() {
            let jobs = self.by_name.entry(name.clone()).or_default();
            if jobs.last() != Some(job) {
                jobs.push(job.clone());
            }
        }
        self.jobs.insert(job.clone(), bound);
    }

    pub fn take_new(&mut self) -> impl Iterator<Item = &Bound> {
        self.new.drain(..).filter_map(|it| self.jobs.get(&it))
    }

    pub fn remove(&mut self, job: &JobId) -> Option<Bound> {
        if self.jobs.is_empty() {
            return None;
        }
        let bound = self.jobs.remove(job)?;
        for name in bound.names() {
            if let Some(jobs) = self.by_name.get_mut(name) {
                jobs.retain(|it| it != job);
            }
        }
        Some(bound)
    }
}
