//! The pods that take room on a node or wait for one, and the writes that they need.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::api::core::v1::{Pod, PodSchedulingGate};
use quotum_api::Kind;
use quotum_api::kueue::names::{TOPOLOGY_GATE, annotations, labels};
use quotum_api::meta::{annotation, label};
use quotum_api::pod::{has_ended, phase};
use quotum_engine::{Domain, HOSTNAME, Labels, PodAccounting, ResourceId, Size};
use quotum_lifecycle::{Capacity, Lifecycle};
use quotum_pods::{Limits, PodResources};
use quotum_reconcile::{Change, Context, Meta, Name, Step};
use serde_json::json;

use super::Nodes;
use super::lost::Presence;
use super::route::Router;
use crate::amounts::to_amounts;
use crate::view::View;
use crate::workloads::Workloads;

#[derive(Clone)]
pub(super) struct PodRecord {
    pub meta: Meta,
    pub node: Option<Arc<str>>,
    size: Size,
    /// How the engine counts the pod on its node. Absent if a placement already pays for it.
    accounting: Option<PodAccounting>,
    pub member: Option<Box<WorkloadPod>>,
}

/// What is kept of a pod that says which Workload it is for.
#[derive(Clone)]
pub(super) struct WorkloadPod {
    pub workload: Name,
    pub pod_set: String,
    /// The pod's labels whose values are integers, and so could be its rank.
    numbers: Box<[(Box<str>, i32)]>,
    pub index_offset: i64,
    /// The pod's node selector. It is a slice, since a map of one entry takes half a kilobyte.
    node_selector: Box<[(String, String)]>,
    gates: Vec<PodSchedulingGate>,
    pub action: Option<PendingAction>,
}

/// What has been decided for a pod, and is not yet seen on it.
#[derive(Clone, PartialEq)]
pub(super) enum PendingAction {
    /// Release the pod to this domain. The strings are the node labels of the domain's levels.
    Release(Domain, Vec<String>),
    /// Fail the pod. It was released to a domain that its Workload has lost, and could wait there for ever.
    Fail,
    /// Delete the pod. It holds simulated GPUs of a node that its Workload has given up.
    Delete,
}

impl WorkloadPod {
    pub fn number(&self, label: &str) -> Option<i32> {
        self.numbers.iter().find(|(key, _)| **key == *label).map(|(_, number)| *number)
    }

    pub fn selected(&self, label: &str) -> Option<&String> {
        self.node_selector.iter().find(|(key, _)| key == label).map(|(_, value)| value)
    }

    pub fn is_gated(&self) -> bool {
        self.gates.iter().any(|gate| gate.name == TOPOLOGY_GATE)
    }
}

#[derive(Clone, Default)]
pub(crate) struct PlacedPods {
    /// The pods that are bound or belong to a Workload, until they end.
    pods: HashMap<Name, Box<PodRecord>>,
    by_workload: HashMap<Name, BTreeSet<Name>>,
    to_review: BTreeSet<Name>,
    /// Workloads with a pod that waits for departing pods to leave its domain.
    obstructed: BTreeSet<Name>,
    /// Workloads with a pod left on a node that they have given up. The node may come back with simulated GPUs.
    strayed: BTreeSet<Name>,
}

impl PlacedPods {
    /// Takes in a pod, or its deletion.
    pub fn set(&mut self, name: &Name, pod: Option<&Pod>, capacity: &mut Capacity) {
        let mut new = pod.and_then(|pod| digest(name, pod, capacity));
        if let Some(mut old) = self.pods.remove(name) {
            match &mut new {
                Some(new) if (&new.node, &new.size) == (&old.node, &old.size) => {
                    new.accounting = old.accounting;
                }
                _ => self.charge_node(&mut old, None, capacity),
            }
            if let Some(was) = old.member {
                if self
                    .by_workload
                    .get_mut(&was.workload)
                    .is_some_and(|all| all.remove(name) && all.is_empty())
                {
                    self.by_workload.remove(&was.workload);
                }
                if let Some(is) = new.as_mut().and_then(|it| it.member.as_mut())
                    && is.is_gated()
                {
                    is.action = was.action;
                }
                self.to_review.insert(was.workload);
            }
        }
        let Some(mut new) = new else { return };
        match new.member.as_deref() {
            Some(WorkloadPod { workload, .. }) => {
                self.by_workload.entry(workload.clone()).or_default().insert(name.clone());
                self.to_review.insert(workload.clone());
            }
            None => self.charge_node(&mut new, Some(PodAccounting::Foreign), capacity),
        }
        self.pods.insert(name.clone(), Box::new(new));
    }

    /// The Workload of a pod that has its topology gate.
    pub fn gated_under(&self, pod: &Name) -> Option<&Name> {
        Some(&self.pods.get(pod)?.member.as_ref().filter(|it| it.is_gated())?.workload)
    }

    pub fn has_pods_of(&self, workload: &Name) -> bool {
        self.by_workload.contains_key(workload)
    }

    pub fn has_unbound_pods_of(&self, workload: &Name) -> bool {
        let names = self.by_workload.get(workload).into_iter().flatten();
        names.filter_map(|it| self.pods.get(it)).any(|it| it.node.is_none())
    }

    /// Marks a Workload's pods for review, if it has any.
    pub fn review(&mut self, workload: &Name) {
        if self.has_pods_of(workload) {
            self.to_review.insert(workload.clone());
        }
    }

    /// Marks the `strayed` Workloads for review, because a node has simulated GPUs and may be one on which their pods
    /// were left.
    pub fn review_strays(&mut self) {
        self.to_review.append(&mut self.strayed);
    }

    pub fn pop_review(&mut self) -> Option<Name> {
        self.to_review.pop_first()
    }

    /// Decides where each of a Workload's pods goes, and how it counts on its node.
    pub fn route(
        &mut self,
        workload: &Name,
        workloads: &Workloads,
        nodes: &Nodes,
        lifecycle: &mut Lifecycle,
        context: &mut Context,
    ) {
        self.strayed.remove(workload);
        let names = self.by_workload.get(workload).into_iter().flatten();
        let mut pods: Vec<_> = names.filter_map(|name| self.pods.remove_entry(name)).collect();
        let record = workloads.get(workload);
        let routing =
            record.and_then(|it| Router::new(it, nodes, lifecycle)).map(|it| it.route(&mut pods));
        let has_let_go = record.is_some() && routing.is_none();
        let routing = routing.unwrap_or_default();
        self.strayed.extend(routing.has_stray.then(|| workload.clone()));
        self.obstructed.extend(routing.is_obstructed.then(|| workload.clone()));
        for (name, mut pod) in pods {
            let is_departing = pod.meta.is_deleting || has_let_go;
            let accounting = match is_departing {
                true => Some(PodAccounting::Departing),
                false => {
                    (!routing.paid_for.contains(&pod.meta.uid)).then_some(PodAccounting::Foreign)
                }
            };
            self.charge_node(&mut pod, accounting, lifecycle.capacity_mut());
            match &mut pod.member {
                Some(member) if is_departing => member.action = None,
                Some(member) if member.action.is_some() => context.mark(Kind::Pod, &name),
                _ => {}
            }
            self.pods.insert(name, pod);
        }
    }

    /// The write that carries out what has been decided for a pod.
    pub fn step(&self, name: &Name, view: View) -> Option<Step> {
        let pod = self.pods.get(name)?;
        let member = pod.member.as_ref()?;
        Some(match member.action.as_ref()? {
            // The write may have been put off until its Workload ended.
            PendingAction::Release(..) if view.reservation(&member.workload).is_none() => {
                return None;
            }
            PendingAction::Release(domain, levels) => {
                let gates: Vec<_> =
                    member.gates.iter().filter(|it| it.name != TOPOLOGY_GATE).collect();
                let selector: Labels = levels.iter().cloned().zip(domain.values()).collect();
                Change::Patch(json!({"spec": {"schedulingGates": gates, "nodeSelector": selector}}))
                    .into()
            }
            PendingAction::Delete => Change::Delete.into(),
            PendingAction::Fail => {
                let reason = "UnschedulableOnAssignedNode";
                let message = "The pod's node is no longer part of its workload's assignment";
                let condition = json!({
                    "type": "TerminatedByKueue", "status": "True", "reason": reason, "message": message,
                    "lastTransitionTime": view.context.stamp(&pod.meta).time(),
                });
                let change =
                    Change::PatchStatus(json!({"phase": "Failed", "conditions": [condition]}));
                Step::from(change).with_event(pod.meta.warning(
                    name.key(Kind::Pod),
                    reason,
                    message,
                ))
            }
        })
    }

    /// Whether a Workload's pods are bound to a host, or are waiting to be.
    pub(super) fn presence(&self, workload: &Name, host: &str, nodes: &Nodes) -> Presence {
        let (mut is_bound, mut is_waiting) = (false, false);
        let pods =
            self.by_workload.get(workload).into_iter().flatten().filter_map(|it| self.pods.get(it));
        for pod in pods.filter(|pod| !pod.meta.is_deleting) {
            match (&pod.node, &pod.member) {
                (Some(node), _) => {
                    is_bound |= nodes.get(node).and_then(|it| it.host()) == Some(host);
                }
                (None, Some(member)) => {
                    is_waiting |= member.selected(HOSTNAME).is_some_and(|it| it == host);
                }
                (None, None) => {}
            }
        }
        match (is_bound, is_waiting) {
            (false, _) => Presence::Absent,
            (true, false) => Presence::Bound,
            (true, true) => Presence::PartlyBound,
        }
    }

    /// Changes how a pod is counted on its node.
    fn charge_node(
        &mut self,
        pod: &mut PodRecord,
        accounting: Option<PodAccounting>,
        capacity: &mut Capacity,
    ) {
        let Some(node) = &pod.node else { return };
        let old = std::mem::replace(&mut pod.accounting, accounting);
        if old == accounting {
            return;
        }
        for (accounting, pods) in [(old, -1), (accounting, 1)] {
            if let Some(accounting) = accounting {
                capacity.charge_node(node, accounting, &pod.size, pods);
            }
        }
        if old == Some(PodAccounting::Departing) {
            self.to_review.append(&mut self.obstructed);
        }
    }
}

/// What is kept of a pod. Absent if it has ended, or has neither a node nor a Workload.
fn digest(name: &Name, pod: &Pod, capacity: &mut Capacity) -> Option<PodRecord> {
    if has_ended(phase(pod)) {
        return None;
    }
    let (meta, spec) = (&pod.metadata, pod.spec.as_ref()?);
    let member = annotation(meta, annotations::WORKLOAD).map(|workload| WorkloadPod {
        workload: name.sibling(workload),
        pod_set: label(meta, labels::PODSET).unwrap_or("").into(),
        numbers: (meta.labels.iter().flatten())
            .filter_map(|(key, value)| Some((key.as_str().into(), value.parse().ok()?)))
            .collect(),
        index_offset: (annotation(meta, annotations::POD_INDEX_OFFSET))
            .map_or(0, |it| it.parse::<i32>().unwrap_or(0).into()),
        node_selector: spec.node_selector.clone().into_iter().flatten().collect(),
        gates: spec.scheduling_gates.clone().unwrap_or_default(),
        action: None,
    });
    let node = spec.node_name.as_deref().filter(|node| !node.is_empty()).map(Arc::from);
    if node.is_none() && member.is_none() {
        return None;
    }
    let total = PodResources::of(spec).with_defaults(&Limits::default(), None).total();
    let mut size = to_amounts(capacity, &total);
    size.retain(|(_, amount)| *amount > 0);
    size.push((ResourceId::PODS, 1));
    Some(PodRecord {
        meta: Meta::of(meta),
        node,
        size,
        accounting: None,
        member: member.map(Box::new),
    })
}
