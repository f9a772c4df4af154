//! Which jobs lose their place when a Node goes, fails or has fewer GPUs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use quotum_control::Control;
use quotum_engine::{Amount, Domain, HOSTNAME, Node, Placement, Size, WorkloadId};
use quotum_lifecycle::Capacity;

use super::bound::Bound;
use super::{JobId, Scheduler};

/// The Nodes that have changed since they were last looked at, each with the hostname and the GPUs that it had.
#[derive(Clone, Default)]
pub struct ChangedNodes(BTreeMap<Arc<str>, (Option<Domain>, Amount)>);

/// A pod of a job that is bound by its own `nodeName`.
pub struct BoundPod {
    pub job: JobId,
    pub node: Arc<str>,
    pub gpus: Amount,
}

/// A job with pods on one node.
struct Occupant<'a> {
    job: &'a JobId,
    bound: &'a Bound,
    gpus: Amount,
    /// The job's placement is on the node, so admission decides whether it still fits.
    is_placed: bool,
}

impl ChangedNodes {
    /// Notes a Node before admission sees its change. A new one has no pods to lose.
    pub fn note(&mut self, name: &str, capacity: &Capacity) {
        if let Some(old) = capacity.node(name) {
            let host = old.node.labels.get(HOSTNAME).map(|it| Domain::Host(it.as_str().into()));
            self.0
                .entry(old.name.clone())
                .or_insert((host, gpus_in(&old.node.allocatable, capacity)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|it| &**it)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }
}

impl Scheduler {
    /// The jobs that lose a pod to these changes, in the order in which they were bound, each with the node. A node that
    /// has fewer GPUs keeps its oldest jobs.
    pub fn displaced(
        &self,
        changed: &ChangedNodes,
        pods: &[BoundPod],
        control: &Control,
    ) -> Vec<(JobId, Arc<str>)> {
        let (capacity, mut all, mut seen) = (control.capacity(), Vec::new(), HashSet::default());
        for (name, mut occupants) in self.occupants(changed, pods, capacity) {
            let (host, gpus_before) = &changed.0[&name];
            let room = capacity.node(&name).filter(|it| it.node.is_ready);
            let mut missing = match &room {
                Some(it) if gpus_in(&it.node.allocatable, capacity) < *gpus_before => {
                    let gpus = it
                        .node
                        .allocatable
                        .iter()
                        .filter(|(it, _)| capacity.resource_type(*it).is_gpu());
                    let missing = gpus.map(|(resource, _)| Amount::ZERO - it.free(*resource)).max();
                    missing.unwrap_or_else(|| occupants.iter().map(|it| it.gpus).sum())
                }
                _ => Amount::ZERO,
            };
            occupants
                .sort_by_key(|it| (!seen.contains(it.job), !it.is_placed, Reverse(it.bound.order)));
            for Occupant { job, bound, gpus, is_placed } in occupants {
                let leaves = match (&room, host) {
                    (None, _) => true,
                    (Some(it), _) if evicts(it.node, bound.workload, control) => true,
                    (_, Some(host)) if is_placed => has_lost(bound, host, capacity),
                    _ => seen.contains(job) || (missing.is_positive() && gpus.is_positive()),
                };
                if leaves {
                    // A placement that has moved no longer counts on the node.
                    if !is_placed || host.as_ref().is_some_and(|it| !has_moved(bound, it, capacity))
                    {
                        missing -= gpus;
                    }
                    seen.insert(job);
                    all.push((bound.order, job.clone(), name.clone()));
                }
            }
        }
        all.sort_by_key(|(order, ..)| *order);
        all.into_iter().map(|(_, job, node)| (job, node)).collect()
    }

    fn occupants<'a>(
        &'a self,
        changed: &ChangedNodes,
        pods: &[BoundPod],
        capacity: &Capacity,
    ) -> BTreeMap<Arc<str>, Vec<Occupant<'a>>> {
        // Of several changed nodes with one hostname, the last stands for it.
        let by_host: BTreeMap<_, _> =
            changed.0.iter().filter_map(|(name, (host, _))| Some((host.as_ref()?, name))).collect();
        let mut all = BTreeMap::<Arc<str>, Vec<Occupant>>::new();
        let mut add = |node: &Arc<str>,
                       (job, bound): (&'a JobId, &'a Bound),
                       gpus: Amount,
                       is_placed: bool| {
            let occupants = all.entry(node.clone()).or_default();
            match occupants.iter_mut().find(|it| it.job == job) {
                // The placement pays for the pods that are bound there.
                Some(known) if known.is_placed && !is_placed => {}
                Some(known) => known.gpus += gpus,
                None => occupants.push(Occupant { job, bound, gpus, is_placed }),
            }
        };
        for (domain, node) in by_host {
            let Domain::Host(host) = domain else { continue };
            for entry @ (_, bound) in self.bound.on(host) {
                for Placement { size, domains, .. } in &*bound.placements {
                    for (_, pods) in domains.iter().filter(|(it, _)| it == domain) {
                        add(node, entry, gpus_in(size, capacity) * *pods, true);
                    }
                }
            }
        }
        for node in changed.0.keys() {
            for entry @ (_, bound) in self.bound.on(node) {
                for (_, _, size, pods, _) in bound.binding.iter().filter(|it| it.0 == *node) {
                    add(node, entry, gpus_in(size, capacity) * *pods, false);
                }
            }
        }
        for pod in pods {
            if let Some(entry) = self.bound.get(&pod.job) {
                add(&pod.node, entry, pod.gpus, false);
            }
        }
        all
    }
}

fn gpus_in(size: &Size, capacity: &Capacity) -> Amount {
    let gpus = size.iter().filter(|(resource, _)| capacity.resource_type(*resource).is_gpu());
    gpus.map(|(_, amount)| Amount::from(*amount)).sum()
}

/// Whether a node has a `NoExecute` taint that a workload's pods do not tolerate for good.
fn evicts(node: &Node, id: WorkloadId, control: &Control) -> bool {
    let Some(held) = control.lifecycle().reservation(id) else { return false };
    let mut sets = control.lifecycle().spec(id).shape.pod_sets().iter().enumerate();
    node.taints.iter().any(|it| it.effect == "NoExecute")
        && sets.all(|(index, set)| {
            let filter = control.capacity().filter_for(&set.filter, index, &held.admission);
            let lasting = || filter.tolerations.iter().filter(|it| !it.expires);
            let mut evicting = node.taints.iter().filter(|it| it.effect == "NoExecute");
            evicting.any(|taint| !lasting().any(|it| it.tolerates(taint)))
        })
}

/// Whether admission has taken a job's pods off a host, or has to.
fn has_lost(bound: &Bound, host: &Domain, capacity: &Capacity) -> bool {
    has_moved(bound, host, capacity)
        || capacity.over_allocated_domains(bound.workload, |_, _| true).contains(host)
}

fn has_moved(bound: &Bound, host: &Domain, capacity: &Capacity) -> bool {
    let placements = capacity.admission(bound.workload).map_or(&[][..], |it| &it.placements);
    placements.iter().flat_map(|it| &it.domains).all(|(it, _)| it != host)
}
