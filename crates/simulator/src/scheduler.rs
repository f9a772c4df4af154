//! A stand-in for kube-scheduler: an admitted job starts only when its pods have nodes.
//!
//! Pods that quotum has not placed are spread, each to the node with the most room for it, as the
//! default scoring tends to. A job's pods are bound all at once or not at all.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use quotum_control::{Explanation, Key, Reason};
use quotum_engine::{
    Admission, Amount, Engine, NodeRoom, Pair, PodSet, Shape, Size, Tenancy, WorkloadId,
};

use crate::meter::is_gpu;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    Row(WorkloadId),
    Object(Key),
}

/// A node, and the size and number of the pods on it.
type Binding = Vec<(Arc<str>, Size, i64)>;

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
        engine: &mut Engine,
    ) -> bool {
        let starts = self.bind(&job, shape, admission, engine);
        self.pending.extend((!starts).then(|| (job, shape.clone(), admission.clone())));
        starts
    }

    pub fn release(&mut self, job: &Job, engine: &mut Engine) {
        if self.has_nodes {
            self.pending.retain(|(it, ..)| it != job);
            charge(engine, &self.bound.remove(job).unwrap_or_default(), -1);
        }
    }

    /// The jobs that start now, oldest first.
    pub fn retry(&mut self, engine: &mut Engine) -> Vec<Job> {
        if self.pending.is_empty() {
            return Vec::new();
        }
        let (mut pending, mut failed) = (std::mem::take(&mut self.pending), HashSet::default());
        let started = pending.extract_if(.., |(job, shape, admission)| {
            let flavors: Vec<_> = admission.grants.iter().map(|it| it.pair.flavor).collect();
            let likeness = (shape.clone(), flavors, admission.counts.clone());
            let starts = !failed.contains(&likeness) && self.bind(job, shape, admission, engine);
            failed.extend((!starts && admission.placements.is_empty()).then_some(likeness));
            starts
        });
        let started = started.map(|(job, ..)| job).collect();
        self.pending = pending;
        started
    }

    pub fn why_pending(&self, job: &Job) -> Option<Explanation> {
        let message = "it was admitted, but no nodes have room for its pods".into();
        self.pending
            .iter()
            .any(|(it, ..)| it == job)
            .then_some(Explanation { reason: Reason::NoRoom, message })
    }

    /// GPUs that are free, although a job that has the quota and asks for no more than that waits.
    pub fn stranded_gpus(&self, engine: &Engine) -> Amount {
        let waiting = engine.unplaced().chain(self.pending.iter().map(|(.., admission)| admission));
        let mut wanted: Vec<_> = waiting.flat_map(Admission::totals).collect();
        wanted.retain(|(pair, amount)| *amount > 0 && is_gpu(engine.resource_name(pair.resource)));
        wanted.sort_unstable();
        wanted.dedup_by_key(|(pair, _)| *pair);
        let free = |room: &NodeRoom, pair: &Pair| {
            let counts = room.node.is_usable && engine.flavor_spec(pair.flavor).includes(room.node);
            if counts { room.free(pair.resource).max(0) } else { 0 }
        };
        wanted.retain(|(pair, least)| {
            engine.nodes().map(|it| free(&it, pair)).sum::<Amount>() >= *least
        });
        let rooms = engine.nodes().take_while(|_| !wanted.is_empty());
        rooms.filter_map(|room| wanted.iter().map(|(pair, _)| free(&room, pair)).max()).sum()
    }

    fn bind(
        &mut self,
        job: &Job,
        shape: &Shape,
        admission: &Admission,
        engine: &mut Engine,
    ) -> bool {
        let mut binding = Binding::new();
        let fits = shape.pod_sets().iter().enumerate().all(|(index, set)| {
            if let Some(placed) = admission.placements.iter().find(|it| it.pod_set == index) {
                return !placed
                    .sites
                    .iter()
                    .any(|(site, _)| engine.is_obstructed(site, &placed.size));
            }
            let nodes = spread(engine, set, index, admission);
            nodes.inspect(|it| charge(engine, it, 1)).map(|it| binding.extend(it)).is_some()
        });
        if fits {
            self.bound.insert(job.clone(), binding);
        } else {
            charge(engine, &binding, -1);
        }
        fits
    }
}

fn charge(engine: &mut Engine, binding: &Binding, sign: i64) {
    for (node, size, pods) in binding {
        engine.charge_node(node, Tenancy::Foreign, size, sign * pods);
    }
}

fn spread(engine: &Engine, set: &PodSet, index: usize, admission: &Admission) -> Option<Binding> {
    let grants = admission.grants.iter().filter(|grant| grant.pod_set == index);
    let flavors: Vec<_> = grants.map(|grant| engine.flavor_spec(grant.pair.flavor)).collect();
    let (size, mut filter) = (set.size(), set.filter.clone());
    filter.tolerations.extend(flavors.iter().flat_map(|flavor| flavor.tolerations.clone()));
    let rooms = engine.nodes().filter(|room| room.node.is_usable).filter_map(|room| {
        let pods =
            size.iter().map(|(resource, each)| room.free(*resource) / Amount::from(*each)).min()?;
        let suits = pods > 0
            && flavors.iter().all(|flavor| flavor.includes(room.node))
            && filter.exclusion(room.node).is_none();
        suits.then_some((pods, Reverse(room.name), 0))
    });
    let mut rooms: BinaryHeap<_> = rooms.collect();
    for _ in 0..*admission.counts.get(index)? {
        let mut roomiest = rooms.peek_mut().filter(|it| it.0 > 0)?;
        (roomiest.0, roomiest.2) = (roomiest.0 - 1, roomiest.2 + 1);
    }
    let used = rooms.into_iter().filter(|(.., pods)| *pods > 0);
    Some(used.map(|(_, Reverse(node), pods)| (node.clone(), size.clone(), pods)).collect())
}
