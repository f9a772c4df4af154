//! What pods really hold, against what their Workloads pay for.
//!
//! Every pod that has not ended is kept here, whatever its owner says of it. A Workload keeps its
//! quota while any of its pods holds anything, and a pod that nothing pays for is stopped.

mod creation;
mod larger;
mod pod;
mod review;
mod slots;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::jobs::ByController;
use crate::pool::Pool;
use crate::{Event, Name};
pub(crate) use larger::no_room;
use pod::{PodDigest, PodSize};
use quotum_reconcile::Meta;
use quotum_reconcile::Step;
use quotum_reconcile::in_namespace;

#[derive(Default)]
pub(crate) struct PodUsage {
    pods: BTreeMap<Name, Box<PodDigest>>,
    by_controller: ByController<Name>,
    /// By the name of a Workload, which need not exist.
    by_workload: HashMap<Name, WorkloadPods>,
    sizes: Pool<Arc<PodSize>>,
    pods_to_review: BTreeSet<Name>,
    workloads_to_review: BTreeSet<Name>,
    /// Terminating pods whose nodes decide how long they are waited for, each after its node.
    on_nodes: BTreeSet<(Arc<str>, Name)>,
    needs_nodes: bool,
    /// Some of the pods may be gone, and others may be their replacements.
    pub is_being_listed: bool,
}

#[derive(Default)]
struct WorkloadPods {
    names: BTreeSet<Name>,
    counts: Counts,
}

/// The pods of one Workload, as of its last review.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Counts {
    /// Pods that hold their resources or are free to take them, paid for or not.
    pub holding: u32,
    /// Those of them that are not terminating.
    pub staying: u32,
    /// Those of them that no pod set pays for.
    unpaid: u32,
    /// Terminating pods that are no longer waited for.
    pub lost: u32,
    /// The pods that each pod set pays for.
    sets: Vec<u32>,
}

impl Counts {
    pub fn in_set(&self, index: usize) -> u32 {
        self.sets.get(index).copied().unwrap_or(0)
    }
}

impl PodUsage {
    pub fn of(&self, workload: &Name) -> &Counts {
        static NONE: Counts =
            Counts { holding: 0, staying: 0, unpaid: 0, lost: 0, sets: Vec::new() };
        self.by_workload.get(workload).map_or(&NONE, |it| &it.counts)
    }

    pub fn pods_of(&self, workload: &Name) -> impl Iterator<Item = &Name> {
        self.by_workload.get(workload).into_iter().flat_map(|it| &it.names)
    }

    pub fn workload_of(&self, pod: &Name) -> Option<&Name> {
        self.pods.get(pod)?.workload.as_ref()
    }

    pub fn controlled_by(&self, owner: &str) -> impl Iterator<Item = &Name> {
        self.by_controller.get(owner)
    }

    /// How many of an owner's own pods are terminating, and no longer waited for.
    pub fn lost_by(&self, owner: &str, now: Timestamp) -> usize {
        self.controlled_by(owner)
            .filter_map(|it| self.pods.get(it))
            .filter(|it| it.is_lost(now))
            .count()
    }

    pub fn holds(&self, pod: &Name, now: Timestamp) -> bool {
        self.pods.get(pod).is_some_and(|it| !it.is_gated && it.is_present(now))
    }

    pub fn meta(&self, pod: &Name) -> Option<&Meta> {
        self.pods.get(pod).map(|it| &it.meta)
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.pods.keys()
    }

    /// Whether some pod has had so long a grace period that the loss of its node would matter.
    pub fn needs_nodes(&self) -> bool {
        self.needs_nodes
    }

    pub fn review_pod(&mut self, pod: &Name) {
        if self.pods.contains_key(pod) {
            self.pods_to_review.insert(pod.clone());
        }
    }

    pub fn review_pods_of(&mut self, controller: &str) {
        self.pods_to_review.extend(self.by_controller.get(controller).cloned());
    }

    pub fn review_namespace(&mut self, namespace: &str) {
        self.pods_to_review.extend(in_namespace(&self.pods, namespace).map(|(it, _)| it.clone()));
    }

    pub fn review_node(&mut self, node: &Arc<str>) {
        let from_first = self.on_nodes.range((node.clone(), Name::global(""))..);
        let pods = from_first.take_while(|(it, _)| it == node).map(|(_, pod)| pod.clone());
        self.pods_to_review.extend(pods);
    }

    pub fn review_workload(&mut self, workload: &Name) {
        if self.by_workload.contains_key(workload) {
            self.workloads_to_review.insert(workload.clone());
        }
    }

    pub fn review_every_workload(&mut self) {
        self.workloads_to_review.extend(self.by_workload.keys().cloned());
    }

    pub fn step(
        &mut self,
        name: &Name,
        now: Timestamp,
        warnings: &mut VecDeque<Event>,
    ) -> Option<Step> {
        self.pods.get_mut(name).filter(|_| !self.is_being_listed)?.step(name, now, warnings)
    }

    /// What was known of an earlier version carries over.
    fn set(&mut self, name: &Name, mut new: Option<PodDigest>) {
        if let Some(old) = self.pods.remove(name) {
            old.controller.iter().for_each(|it| self.by_controller.remove(&it.uid, name));
            if let Some(node) = &old.node {
                self.on_nodes.remove(&(node.clone(), name.clone()));
            }
            match &mut new {
                Some(new) => new.follow(*old),
                None => old.workload.iter().for_each(|it| self.leave(name, it)),
            }
        }
        let Some(mut new) = new else {
            self.pods_to_review.remove(name);
            return;
        };
        new.size = self.sizes.share(new.size);
        new.controller.iter().for_each(|it| self.by_controller.insert(&it.uid, name.clone()));
        self.pods.insert(name.clone(), Box::new(new));
        self.pods_to_review.insert(name.clone());
    }

    fn set_workload(&mut self, name: &Name, workload: Option<Name>) {
        let Some(pod) = self.pods.get_mut(name) else { return };
        let old = std::mem::replace(&mut pod.workload, workload.clone());
        old.filter(|it| Some(it) != workload.as_ref()).iter().for_each(|it| self.leave(name, it));
        if let Some(workload) = workload {
            self.by_workload.entry(workload.clone()).or_default().names.insert(name.clone());
            self.workloads_to_review.insert(workload);
        }
    }

    fn leave(&mut self, pod: &Name, workload: &Name) {
        self.by_workload.entry(workload.clone()).and_modify(|it| _ = it.names.remove(pod));
        self.review_workload(workload);
    }
}
