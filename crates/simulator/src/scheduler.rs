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
use quotum_lifecycle::Capacity;
use quotum_reconcile::Key;
use quotum_usage::Gpus;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    Row(WorkloadId),
    Object(Key),
}

/// A node, how the pods on it count, and their size and number.
type Binding = Vec<(Arc<str>, PodAccounting, Size, i64)>;

#[derive(Default)]
pub struct Scheduler {
    /// Without Nodes in the input, every admitted job starts at once.
    pub has_nodes: bool,
    pending: Vec<(Job, Shape, Admission)>,
    bound: HashMap<Job, Binding>,
}

impl Scheduler {
    /// Returns whether the job starts now. If not, [`retry`](Self::retry) will name it when it does.
    pub fn submit(
        &mut self,
        job: Job,
        shape: &Shape,
        admission: &Admission,
        engine: &mut Capacity,
    ) -> bool {
        let starts = self.bind(&job, shape, admission, engine);
        self.pending.extend((!starts).then(|| (job, shape.clone(), admission.clone())));
        starts
    }

    pub fn release(&mut self, job: &Job, engine: &mut Capacity) {
        if self.has_nodes {
            self.pending.retain(|(it, ..)| it != job);
            charge(engine, &self.bound.remove(job).unwrap_or_default(), -1);
        }
    }

    /// The jobs that start now, oldest first.
    pub fn retry(&mut self, engine: &mut Capacity) -> Vec<Job> {
        if self.pending.is_empty() {
            return Vec::new();
        }
        let (mut pending, mut failed) = (std::mem::take(&mut self.pending), HashSet::default());
        let started = pending.extract_if(.., |(job, shape, admission)| {
            let flavors: Vec<_> =
                admission.grants.iter().map(|it| it.flavor_resource.flavor).collect();
            let likeness = (shape.clone(), flavors, admission.counts.clone());
            let starts = !failed.contains(&likeness) && self.bind(job, shape, admission, engine);
            failed.extend((!starts && admission.placements.is_empty()).then_some(likeness));
            starts
        });
        let started = started.map(|(job, ..)| job).collect();
        self.pending = pending;
        started
    }

    pub fn why_pending(&self, job: &Job, engine: &Engine) -> Option<Explanation> {
        let (_, shape, admission) = self.pending.iter().find(|(it, ..)| it == job)?;
        let sets = shape.pod_sets().iter().zip(&admission.counts).enumerate();
        let mut at_most = sets.map(|(index, (set, count))| {
            let rooms = rooms(engine, set, index, admission, |room, it| room.node.amount_of(it));
            (rooms.map(|(_, pods)| pods).sum::<i128>(), i128::from(*count))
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

    /// The GPUs that are free, although a job that has the quota and asks for no more than that waits.
    pub fn stranded_gpus(&self, engine: &Capacity) -> Gpus {
        let waiting = engine.unplaced().chain(self.pending.iter().map(|(.., admission)| admission));
        let mut wanted: Vec<_> = waiting.flat_map(Admission::totals).collect();
        wanted.retain(|(pair, amount)| {
            amount.is_positive() && engine.resource_type(pair.resource).is_gpu()
        });
        wanted.sort_unstable();
        wanted.dedup_by_key(|(pair, _)| *pair);
        let free = |room: &NodeCapacity, pair: &FlavorResource| {
            let counts = room.node.is_usable && engine.flavor_spec(pair.flavor).includes(room.node);
            if counts { room.free(pair.resource).max(Amount::ZERO) } else { Amount::ZERO }
        };
        wanted.retain(|(pair, least)| {
            engine.nodes().map(|it| free(&it, pair)).sum::<Amount>() >= *least
        });
        let rooms = engine.nodes().take_while(|_| !wanted.is_empty());
        let stranded =
            rooms.filter_map(|room| wanted.iter().map(|(pair, _)| free(&room, pair)).max());
        Gpus::from_milli(stranded.sum::<Amount>().get())
    }

    fn bind(
        &mut self,
        job: &Job,
        shape: &Shape,
        admission: &Admission,
        engine: &mut Capacity,
    ) -> bool {
        let mut binding = Binding::new();
        let fits = shape.pod_sets().iter().enumerate().all(|(index, set)| {
            let mut bind = |engine: &mut Capacity, pods, pool| {
                let nodes = spread(engine, set, index, admission, pods, pool);
                nodes.inspect(|it| charge(engine, it, 1)).map(|it| binding.extend(it)).is_some()
            };
            let Some(placed) = admission.placements.iter().find(|it| it.pod_set == index) else {
                return admission.counts.get(index).is_some_and(|pods| bind(engine, *pods, None));
            };
            placed.domains.iter().all(|(site, pods)| match site {
                _ if engine.is_obstructed(site, &placed.size) => false,
                Domain::Host(_) => true,
                Domain::Pool(pool) => {
                    bind(engine, *pods, Some((&placed.levels[..], &pool.values[..])))
                }
            })
        });
        if fits {
            self.bound.insert(job.clone(), binding);
        } else {
            charge(engine, &binding, -1);
        }
        fits
    }
}

fn charge(engine: &mut Capacity, binding: &Binding, sign: i64) {
    for (node, tenancy, size, pods) in binding {
        engine.charge_node(node, *tenancy, size, sign * pods);
    }
}

/// The nodes that would take pods of a set, and how many, if each has so much `room`.
fn rooms<'e>(
    engine: &'e Engine,
    set: &PodSet,
    index: usize,
    admission: &Admission,
    room: impl Fn(&NodeCapacity, ResourceId) -> Amount,
) -> impl Iterator<Item = (NodeCapacity<'e>, i128)> {
    let grants = admission.grants.iter().filter(|grant| grant.pod_set == index);
    let flavors: Vec<_> =
        grants.map(|grant| engine.flavor_spec(grant.flavor_resource.flavor)).collect();
    let (size, filter) = (set.size(), engine.filter_for(&set.filter, index, admission));
    engine.nodes().filter(|it| it.node.is_usable).filter_map(move |it| {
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

/// A `pool` is the labels of some levels, and their values.
fn spread(
    engine: &Engine,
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
    let rooms = rooms(engine, set, index, admission, |room, it| room.free(it));
    let rooms = rooms.filter(|(room, _)| is_in_pool(room.node));
    let mut rooms: BinaryHeap<_> =
        rooms.map(|(room, pods)| (pods, Reverse(room.name), 0)).collect();
    for _ in 0..count {
        let mut roomiest = rooms.peek_mut().filter(|it| it.0 > 0)?;
        (roomiest.0, roomiest.2) = (roomiest.0 - 1, roomiest.2 + 1);
    }
    let size = set.size();
    let tenancy = if pool.is_some() { PodAccounting::Pooled } else { PodAccounting::Foreign };
    let used = rooms.into_iter().filter(|(.., pods)| *pods > 0);
    Some(used.map(|(_, Reverse(node), pods)| (node.clone(), tenancy, size.clone(), pods)).collect())
}
