//! What pods really hold, against what their Workloads pay for.
//!
//! Every pod that has not ended is kept here, whatever its owner says of it. A Workload keeps its
//! quota while any of its pods holds anything, and a pod that nothing pays for is stopped.

mod compare;
mod creation;
mod findings;
mod larger;
mod pod;
mod slots;
mod tie;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::jobs::ByController;
use crate::placement::Nodes;
use crate::pool::Pool;
use crate::workloads::Workloads;
pub(crate) use compare::compare_with_workload;
pub(crate) use creation::payment_for;
use findings::Verdict;
use k8s_openapi::api::core::v1::Pod;
pub(crate) use larger::{no_room, pay_for_gated_pod};
use pod::{LOST_NODE_WAIT, PodDigest, PodSize};
use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_engine::PodSet;
use quotum_reconcile::{Context, Name};
use tie::Tie;
pub(crate) use tie::find_workload;

use quotum_reconcile::Step;
use quotum_reconcile::in_namespace;

#[derive(Clone, Default)]
pub(crate) struct PodUsage {
    pods: BTreeMap<Name, Box<PodDigest>>,
    by_controller: ByController<Name>,
    /// The pods of each Workload, which need not exist.
    by_workload: HashMap<Name, WorkloadPods>,
    sizes: Pool<Arc<PodSize>>,
    pods_to_review: BTreeSet<Name>,
    workloads_to_review: BTreeSet<Name>,
    /// Pairs of a node and a terminating pod, where the node's state decides how long the pod is waited for.
    on_nodes: BTreeSet<(Arc<str>, Name)>,
    needs_nodes: bool,
    /// Pods are being listed, so the digests may include both pods that are gone and their replacements.
    is_being_listed: bool,
}

#[derive(Clone, Default)]
struct WorkloadPods {
    names: BTreeSet<Name>,
    counts: Counts,
}

/// The counts of one Workload's pods, as of its last review.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Counts {
    /// Pods that hold their resources or are free to take them, paid for or not.
    pub holding: u32,
    /// The holding pods that are not terminating.
    pub staying: u32,
    /// The holding pods that no pod set pays for.
    unpaid: u32,
    /// Terminating pods that are no longer waited for.
    pub lost: u32,
    /// How many pods each pod set pays for.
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

    /// How many of a Workload's pods wait for a node, in each of its pod sets.
    pub fn unscheduled(&self, workload: &Name, sets: &[PodSet], now: Timestamp) -> Vec<u32> {
        let mut counts = vec![0; sets.len()];
        let pods = self.pods_of(workload).filter_map(|it| self.pods.get(it));
        for pod in pods.filter(|it| !it.has_started && !it.is_gated && it.is_present(now)) {
            counts.get_mut(pod.index_in(sets)).into_iter().for_each(|it| *it += 1);
        }
        counts
    }

    /// The pod set and the node of each of a Workload's pods that has one.
    pub fn nodes_of<'a>(
        &'a self,
        workload: &Name,
        sets: &'a [PodSet],
    ) -> impl Iterator<Item = (usize, &'a str)> {
        let pods = self.pods_of(workload).filter_map(|it| self.pods.get(it));
        pods.filter_map(|it| Some((it.index_in(sets), it.node.as_deref()?)))
    }

    /// The Workloads that have pods.
    pub fn workloads(&self) -> BTreeSet<Name> {
        self.pods.values().filter_map(|it| it.workload.clone()).collect()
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

    pub fn contains(&self, pod: &Name) -> bool {
        self.pods.contains_key(pod)
    }

    pub fn is_being_listed(&self) -> bool {
        self.is_being_listed
    }

    /// Notes that a list of pods begins. Until [`Self::end_list`], no pod is stopped for being one too many.
    pub fn begin_list(&mut self) {
        self.is_being_listed = true;
    }

    pub fn end_list(&mut self, context: &mut Context) {
        if std::mem::take(&mut self.is_being_listed) && context.is_leading() {
            self.pods.keys().for_each(|pod| context.mark(Kind::Pod, pod));
        }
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

    /// The next pod whose Workload has to be found. The answer goes to [`Self::tie`].
    pub fn pop_pod(&mut self) -> Option<Name> {
        self.pods_to_review.pop_first()
    }

    /// The next Workload whose pods have to be compared with it.
    pub fn pop_workload(&mut self) -> Option<Name> {
        self.workloads_to_review.pop_first()
    }

    /// The write that stops a pod which nothing pays for.
    pub fn step(&mut self, name: &Name, context: &mut Context) -> Option<Step> {
        if self.is_being_listed {
            return None;
        }
        self.pods.get_mut(name)?.step(name, context.now, &mut context.warnings)
    }

    /// Takes in a pod, or its deletion. Returns the UIDs of its old and its new controller.
    pub fn set(
        &mut self,
        name: &Name,
        pod: Option<&Pod>,
        configuration: &Configuration,
        context: &mut Context,
    ) -> Vec<Box<str>> {
        let mut new = pod.and_then(|it| PodDigest::of(it, configuration, context.is_leading()));
        let mut controllers = Vec::new();
        if let Some(old) = self.pods.remove(name) {
            if let Some(controller) = &old.controller {
                self.by_controller.remove(&controller.uid, name);
                controllers.push(controller.uid.clone());
            }
            if let Some(node) = &old.node {
                self.on_nodes.remove(&(node.clone(), name.clone()));
            }
            match (&mut new, &old.workload) {
                (Some(new), _) => new.follow(*old),
                (None, Some(workload)) => self.leave(name, workload),
                (None, None) => {}
            }
        }
        let Some(mut new) = new else {
            context.work_queue.set_deadline(&name.key(Kind::Pod), None);
            self.pods_to_review.remove(name);
            return controllers;
        };
        new.size = self.sizes.share(new.size);
        if let Some(controller) = &new.controller {
            self.by_controller.insert(&controller.uid, name.clone());
            controllers.push(controller.uid.clone());
        }
        self.pods.insert(name.clone(), Box::new(new));
        self.pods_to_review.insert(name.clone());
        controllers
    }

    /// Stores which Workload a pod belongs to. Returns whether the pod is no longer waited for.
    pub fn tie(
        &mut self,
        name: &Name,
        tie: Tie,
        nodes: &Nodes,
        workloads: &Workloads,
        context: &mut Context,
    ) -> bool {
        let (has_workload, now) = (tie.workload.is_some(), context.now);
        self.set_workload(name, tie.workload);
        let Some(pod) = self.pods.get_mut(name) else { return false };
        (pod.is_dependent, pod.keeps_workload) = (tie.is_dependent, !pod.is_gated);
        let mut is_node_lost = false;
        if let Some(node) = &pod.node
            && pod.meta.is_deleting
            && has_workload
        {
            self.needs_nodes |=
                pod.given_up_at().is_some_and(|at| now.duration_until(at) > LOST_NODE_WAIT);
            self.on_nodes.insert((node.clone(), name.clone()));
            is_node_lost = self.needs_nodes && nodes.has_lost(node);
        }
        pod.set_node_lost(is_node_lost, now);
        let is_lost = pod.is_lost(now);
        if is_lost && let Some(controller) = &pod.controller {
            workloads
                .controlled_by(&controller.uid)
                .iter()
                .for_each(|it| context.mark(Kind::Workload, it));
        }
        if !has_workload {
            self.set_verdict(name, tie.verdict, context);
        }
        is_lost
    }

    fn set_verdict(&mut self, name: &Name, verdict: Verdict, context: &mut Context) {
        let Some(pod) = self.pods.get_mut(name) else { return };
        let (key, has_finding) = (name.key(Kind::Pod), pod.set_finding(verdict, context.now));
        // A gated pod's deadline is that of its next try to start.
        if !pod.is_gated {
            context.work_queue.set_deadline(&key, pod.next_deadline(context.now));
        }
        if has_finding {
            context.work_queue.mark(key);
        }
    }

    fn set_workload(&mut self, name: &Name, workload: Option<Name>) {
        let Some(pod) = self.pods.get_mut(name) else { return };
        let old = std::mem::replace(&mut pod.workload, workload.clone());
        if let Some(old) = old
            && Some(&old) != workload.as_ref()
        {
            self.leave(name, &old);
        }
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
