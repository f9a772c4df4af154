//! A stand-in for kube-scheduler: an admitted job starts only when its pods have nodes.
//!
//! Pods that quotum has not given a host are spread, within their pool if they have one: each goes
//! to the node with the most room for it, as the default scoring tends to. A job's pods are bound
//! all at once or not at all.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use quotum_control::{Explanation, WaitReason};
use quotum_engine::{
    Admission, Amount, Domain, Engine, FlavorResource, Node, NodeCapacity, PodAccounting, PodSet,
    ResourceId, Shape, Size, WorkloadId,
};
use quotum_input::Manifest;
use quotum_lifecycle::Capacity;
use quotum_reconcile::Key;
use quotum_usage::Gpus;

use crate::inputs::brings_nodes;

/// A job whose pods need nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum JobId {
    Row(WorkloadId),
    Object(Key),
}

/// Where a job's pods are bound. Each entry is a node, how the pods count on it, and their size and number.
type Binding = Vec<(Arc<str>, PodAccounting, Size, i64)>;

#[derive(Clone, Default)]
pub struct Scheduler {
    /// Whether the input has Nodes. Without them, every admitted job starts at once.
    has_nodes: bool,
    pending: Vec<(JobId, Shape, Admission)>,
    bound: HashMap<JobId, Binding>,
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

    /// Tries to bind a job's pods, and returns whether the job starts now. If not, [`retry`](Self::retry) returns it
    /// when it does.
    pub fn submit(
        &mut self,
        job: JobId,
        shape: &Shape,
        admission: &Admission,
        capacity: &mut Capacity,
    ) -> bool {
        let starts = self.bind(&job, shape, admission, capacity);
        if !starts {
            self.pending.push((job, shape.clone(), admission.clone()));
        }
        starts
    }

    pub fn release(&mut self, job: &JobId, capacity: &mut Capacity) {
        if self.has_nodes {
            self.pending.retain(|(it, ..)| it != job);
            charge(capacity, &self.bound.remove(job).unwrap_or_default(), -1);
        }
    }

    /// Tries the pending jobs again, and returns those that start now, oldest first.
    pub fn retry(&mut self, capacity: &mut Capacity) -> Vec<JobId> {
        let (mut pending, mut failed) = (std::mem::take(&mut self.pending), HashSet::default());
        let started = pending.extract_if(.., |(job, shape, admission)| {
            let flavors: Vec<_> =
                admission.grants.iter().map(|it| it.flavor_resource.flavor).collect();
            let equivalence_class = (shape.clone(), flavors, admission.counts.clone());
            let starts =
                !failed.contains(&equivalence_class) && self.bind(job, shape, admission, capacity);
            if !starts && admission.placements.is_empty() {
                failed.insert(equivalence_class);
            }
            starts
        });
        let started = started.map(|(job, ..)| job).collect();
        self.pending = pending;
        started
    }

    pub fn why_pending(&self, job: &JobId, capacity: &Engine) -> Option<Explanation> {
        let (_, shape, admission) = self.pending.iter().find(|(it, ..)| it == job)?;
        let sets = shape.pod_sets().iter().zip(&admission.counts).enumerate();
        let mut at_most = sets.map(|(index, (set, count))| {
            let nodes = nodes_with_room(capacity, set, index, admission, |room, it| {
                room.node.amount_of(it)
            });
            (nodes.map(|(_, pods)| pods).sum::<i128>(), i128::from(*count))
        });
        let (never_fits, rest) = match at_most.find(|(room, count)| room < count) {
            Some((room, count)) => {
                (true, format!("even empty nodes have room for only {room} of its {count} pods"))
            }
            None => (false, "no nodes have room for its pods".into()),
        };
        Some(Explanation::new(
            WaitReason::NoNodes { never_fits },
            format!("it was admitted, but {rest}"),
        ))
    }

    /// The GPUs that are free on nodes while a job waits that has quota and asks for no more than are free.
    pub fn stranded_gpus(&self, capacity: &Capacity) -> Gpus {
        let waiting =
            capacity.unplaced().chain(self.pending.iter().map(|(.., admission)| admission));
        let mut wanted: Vec<_> = waiting.flat_map(Admission::totals).collect();
        wanted.retain(|(pair, amount)| {
            amount.is_positive() && capacity.resource_type(pair.resource).is_gpu()
        });
        wanted.sort_unstable();
        wanted.dedup_by_key(|(pair, _)| *pair);
        let free = |room: &NodeCapacity, pair: &FlavorResource| {
            let counts =
                room.node.is_usable && capacity.flavor_spec(pair.flavor).includes(room.node);
            if counts { room.free(pair.resource).max(Amount::ZERO) } else { Amount::ZERO }
        };
        wanted.retain(|(pair, least)| {
            capacity.nodes().map(|it| free(&it, pair)).sum::<Amount>() >= *least
        });
        if wanted.is_empty() {
            return Gpus::ZERO;
        }
        let stranded = capacity
            .nodes()
            .filter_map(|room| wanted.iter().map(|(pair, _)| free(&room, pair)).max());
        Gpus::from_milli(stranded.sum::<Amount>().get())
    }

    /// Gives a job's pods their nodes if all of them fit. Returns whether they do.
    pub fn bind(
        &mut self,
        job: &JobId,
        shape: &Shape,
        admission: &Admission,
        capacity: &mut Capacity,
    ) -> bool {
        let mut binding = Binding::new();
        let fits = shape.pod_sets().iter().enumerate().all(|(index, set)| {
            let mut bind = |capacity: &mut Capacity, pods, pool| {
                let nodes = spread(capacity, set, index, admission, pods, pool);
                let Some(nodes) = nodes else { return false };
                charge(capacity, &nodes, 1);
                binding.extend(nodes);
                true
            };
            let Some(placed) = admission.placements.iter().find(|it| it.pod_set == index) else {
                return admission.counts.get(index).is_some_and(|pods| bind(capacity, *pods, None));
            };
            placed.domains.iter().all(|(domain, pods)| match domain {
                _ if capacity.is_obstructed(domain, &placed.size) => false,
                Domain::Host(_) => true,
                Domain::Pool(pool) => {
                    bind(capacity, *pods, Some((&placed.levels[..], &pool.values[..])))
                }
            })
        });
        if fits {
            self.bound.insert(job.clone(), binding);
        } else {
            charge(capacity, &binding, -1);
        }
        fits
    }
}

fn charge(capacity: &mut Capacity, binding: &Binding, sign: i64) {
    for (node, accounting, size, pods) in binding {
        capacity.charge_node(node, *accounting, size, sign * pods);
    }
}

/// The nodes that would take pods of a pod set, each with how many. `room` gives what a node has of a resource.
fn nodes_with_room<'e>(
    capacity: &'e Engine,
    set: &PodSet,
    index: usize,
    admission: &Admission,
    room: impl Fn(&NodeCapacity, ResourceId) -> Amount,
) -> impl Iterator<Item = (NodeCapacity<'e>, i128)> {
    let grants = admission.grants.iter().filter(|grant| grant.pod_set == index);
    let flavors: Vec<_> =
        grants.map(|grant| capacity.flavor_spec(grant.flavor_resource.flavor)).collect();
    let (size, filter) = (set.size(), capacity.filter_for(&set.filter, index, admission));
    capacity.nodes().filter(|it| it.node.is_usable).filter_map(move |it| {
        let pods = size
            .iter()
            .map(|(resource, each)| room(&it, *resource).get() / i128::from(*each))
            .min()?;
        let suits = pods > 0
            && flavors.iter().all(|flavor| flavor.includes(it.node))
            && filter.exclusion(it.node).is_none();
        suits.then_some((it, pods))
    })
}

/// Spreads `count` pods over the nodes. A `pool` limits them to the nodes on which some topology labels have given
/// values.
fn spread(
    capacity: &Engine,
    set: &PodSet,
    index: usize,
    admission: &Admission,
    count: u32,
    pool: Option<(&[String], &[String])>,
) -> Option<Binding> {
    let is_in_pool = |node: &Node| {
        let mut wanted = pool.iter().flat_map(|(levels, values)| levels.iter().zip(*values));
        wanted.all(|(level, value)| node.labels.get(level) == Some(value))
    };
    let nodes = nodes_with_room(capacity, set, index, admission, |room, it| room.free(it));
    let nodes = nodes.filter(|(room, _)| is_in_pool(room.node));
    let mut nodes: BinaryHeap<_> =
        nodes.map(|(room, pods)| (pods, Reverse(room.name), 0)).collect();
    for _ in 0..count {
        let mut roomiest = nodes.peek_mut().filter(|it| it.0 > 0)?;
        (roomiest.0, roomiest.2) = (roomiest.0 - 1, roomiest.2 + 1);
    }
    let size = set.size();
    let accounting = if pool.is_some() { PodAccounting::Pooled } else { PodAccounting::Foreign };
    let used = nodes.into_iter().filter(|(.., pods)| *pods > 0);
    Some(
        used.map(|(_, Reverse(node), pods)| (node.clone(), accounting, size.clone(), pods))
            .collect(),
    )
}
