//! A stand-in for kube-scheduler: an admitted job starts only when its pods have nodes.

mod bind;
mod bound;
mod lost;
mod pending;
mod room;

use std::collections::{BTreeMap, BTreeSet};

use quotum_control::{Control, Explanation, WaitReason};
use quotum_engine::{Admission, Shape, WaitCause, WorkloadId};
use quotum_input::Manifest;
use quotum_ledger::Gpus;
use quotum_lifecycle::{Capacity, NotQueuedReason};
use quotum_reconcile::Key;

use crate::inputs::brings_nodes;
use bind::{Binding, GpuNeed, bind, charge};
use bound::BoundJobs;
pub use lost::{BoundPod, ChangedNodes};
use pending::PendingJobs;

/// A job whose pods need nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum JobId {
    Row(WorkloadId),
    Object(Key),
}

/// What an admitted job needs of nodes.
#[derive(Clone)]
pub struct Request {
    pub workload: WorkloadId,
    pub shape: Shape,
    pub admission: Admission,
    /// The pods that need a node, if the job's pods are objects. Otherwise all of its pods do.
    pub unbound: Option<UnboundPods>,
}

/// Numbers of pods, by the index of their pod set and by their node selector.
pub type UnboundPods = BTreeMap<(usize, Vec<(String, String)>), u32>;

#[derive(Clone, Default)]
pub struct Scheduler {
    /// Whether the input has Nodes. Without them, every admitted job starts at once.
    has_nodes: bool,
    pending: PendingJobs,
    bound: BoundJobs,
    /// How many jobs were running at the start, on nodes that the input does not name.
    guesses: u64,
}

impl Request {
    /// How many pods of each pod set need a node.
    pub fn pods_without_nodes(&self) -> Vec<u32> {
        let of_set = |(set, count): (usize, &u32)| match &self.unbound {
            None => *count,
            Some(pods) => pods
                .iter()
                .filter(|((it, _), _)| *it == set)
                .map(|(_, it)| it)
                .sum::<u32>()
                .min(*count),
        };
        self.admission.counts.iter().enumerate().map(of_set).collect()
    }

    /// The request for all pods of a workload. Absent if it holds no quota.
    pub fn whole(workload: WorkloadId, control: &Control) -> Option<Self> {
        let admission = control.lifecycle().reservation(workload)?.admission.clone();
        let shape = control.lifecycle().spec(workload).shape.clone();
        Some(Self { workload, shape, admission, unbound: None })
    }
}

impl Scheduler {
    pub fn for_input(manifests: &[Manifest]) -> Self {
        Self { has_nodes: manifests.iter().any(brings_nodes), ..Self::default() }
    }

    pub fn has_nodes(&self) -> bool {
        self.has_nodes
    }

    /// Makes an admitted job start only when its pods have nodes, from now on.
    pub fn require_nodes(&mut self) {
        self.has_nodes = true;
    }

    /// Whether any admitted job waits for nodes.
    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn guesses(&self) -> u64 {
        self.guesses
    }

    pub fn count_guess(&mut self) {
        self.guesses += 1;
    }

    pub fn is_pending(&self, job: &JobId) -> bool {
        self.pending.get(job).is_some()
    }

    pub fn pending(&self) -> &PendingJobs {
        &self.pending
    }

    /// The workloads that have become pending, or ceased to be, since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<WorkloadId> {
        self.pending.take_changed()
    }

    /// The workloads that have got nodes since the last call, each with its pods by pod set and node.
    pub fn take_bound(&mut self) -> impl Iterator<Item = (WorkloadId, Vec<(usize, &str, u32)>)> {
        self.bound.take_new().map(|it| {
            let pods =
                it.binding.iter().map(|(node, _, _, pods, set)| (*set, &**node, *pods as u32));
            (it.workload, pods.collect())
        })
    }

    /// Tries to bind a job's pods, and returns whether the job starts now. If not, [`retry`](Self::retry) returns it
    /// when it does.
    pub fn submit(&mut self, job: JobId, request: Request, capacity: &mut Capacity) -> bool {
        let starts = self.bind(&job, &request, capacity);
        if !starts {
            self.defer(job, request, capacity);
        }
        starts
    }

    /// Leaves a job pending until the next [`retry`](Self::retry), whether or not it fits.
    pub fn defer(&mut self, job: JobId, request: Request, capacity: &Capacity) {
        // The pods that it has on nodes already can be lost meanwhile.
        if request.pods_without_nodes() != request.admission.counts[..] {
            self.adopt(&job, &request);
        }
        // Without Nodes, a job needs none.
        let gpus = GpuNeed::of(&request, capacity).filter(|_| self.has_nodes);
        self.pending.insert(job, request, gpus);
    }

    /// Gives a job's pods their nodes if all of them fit. Returns whether they do.
    pub fn bind(&mut self, job: &JobId, request: &Request, capacity: &mut Capacity) -> bool {
        if !self.has_nodes {
            return true;
        }
        bind(request, capacity).map(|binding| self.bound.insert(job, request, binding)).is_some()
    }

    /// Takes note of a job that is on its nodes already.
    pub fn adopt(&mut self, job: &JobId, request: &Request) {
        self.bound.insert(job, request, Binding::new());
    }

    pub fn release(&mut self, job: &JobId, capacity: &mut Capacity) {
        self.pending.remove(job);
        if let Some(bound) = self.bound.remove(job) {
            charge(capacity, &bound.binding, -1);
        }
    }

    /// Tries the pending jobs again, and returns those that start now, oldest first.
    pub fn retry(&mut self, capacity: &mut Capacity) -> Vec<JobId> {
        let mut pending = std::mem::take(&mut self.pending);
        let started = pending.take_starting(capacity, |job, request, capacity| {
            // Admission may have replaced some of its nodes meanwhile.
            if let Some(present) = capacity.admission(request.workload) {
                request.admission.placements = present.placements.clone();
            }
            self.bind(job, request, capacity)
        });
        self.pending = pending;
        started
    }

    /// Why a job does not run: for want of nodes, or else because of admission. Absent if neither holds it back.
    pub fn why_waiting(
        &self,
        job: &JobId,
        workload: Option<WorkloadId>,
        control: &mut Control,
    ) -> Option<Explanation> {
        if let Some(request) = self.pending.get(job) {
            return Some(room::why_unbound(request, self.has_nodes, control.capacity_mut()));
        }
        let (id, why) = workload.and_then(|id| Some((id, control.explain(id)?)))?;
        // Without a topology, admission does not know that a job fits no node.
        let may_be_hopeless = match &why.reason {
            WaitReason::Quota(wait) => {
                wait.cause != WaitCause::NeverFits && !why.reason.is_fault_of_queue()
            }
            WaitReason::NotQueued(
                NotQueuedReason::BackingOff(_) | NotQueuedReason::OverBudget(_),
            ) => true,
            _ => false,
        };
        if self.has_nodes && may_be_hopeless {
            room::why_never(id, control).or(Some(why))
        } else {
            Some(why)
        }
    }

    /// The GPUs that are free on nodes while a job waits that has quota and asks for no more than are free.
    pub fn stranded_gpus(&self, capacity: &mut Capacity) -> Gpus {
        let mut wanted: Vec<_> =
            capacity.smallest_unplaced().chain(self.pending.smallest()).collect();
        wanted.retain(|(pair, _)| capacity.resource_type(pair.resource).is_gpu());
        wanted.sort_unstable();
        wanted.dedup_by_key(|(pair, _)| *pair);
        wanted.retain(|(pair, least)| capacity.free_on_nodes(&[*pair]) >= *least);
        if wanted.is_empty() {
            return Gpus::ZERO;
        }
        let wanted: Vec<_> = wanted.into_iter().map(|(pair, _)| pair).collect();
        Gpus::from_milli(capacity.free_on_nodes(&wanted).get())
    }
}
