//! What is kept of a Pod, and the writes that one needs.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, PodSchedulingGate};
use quotum_api::Kind;
use quotum_api::kueue::names::{TOPOLOGY_GATE, annotations, labels};
use quotum_api::meta::{annotation, label};
use quotum_engine::{Domain, Labels, PodAccounting, ResourceId, Size};
use serde_json::json;

use crate::amounts::to_amounts;
use crate::pods::{Limits, PodResources};
use crate::{Change, Control, Name};
use quotum_reconcile::Meta;
use quotum_reconcile::Step;

pub(super) struct PodRecord {
    pub meta: Meta,
    pub node: Option<Arc<str>>,
    size: Size,
    /// How the engine counts it on its node. Absent where a placement pays for it.
    tenancy: Option<PodAccounting>,
    pub member: Option<Box<WorkloadPod>>,
}

/// Of a pod that says which Workload it is for.
pub(super) struct WorkloadPod {
    pub workload: Name,
    pub pod_set: String,
    /// The labels that could be a rank.
    numbers: Box<[(Box<str>, i32)]>,
    pub index_offset: i64,
    /// A slice, since a map of one entry takes half a kilobyte.
    node_selector: Box<[(String, String)]>,
    gates: Vec<PodSchedulingGate>,
    pub action: Option<PendingAction>,
}

/// Decided, and not yet seen on the pod.
#[derive(Clone, PartialEq)]
pub(super) enum PendingAction {
    /// With the labels of the site's levels.
    Release(Domain, Vec<String>),
    /// It was released to a site that its Workload has lost, and could wait there for ever.
    Fail,
    /// It holds simulated GPUs of a node that its Workload has given up.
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

impl Control {
    pub(crate) fn set_pod(&mut self, name: &Name, pod: Option<Pod>) {
        let mut new = pod.and_then(|pod| self.digest_pod(name, pod));
        if let Some(mut old) = self.placing.pods.remove(name) {
            match new.as_mut().filter(|new| (&new.node, &new.size) == (&old.node, &old.size)) {
                Some(new) => new.tenancy = old.tenancy,
                None => self.charge_node(&mut old, None),
            }
            if let Some(was) = old.member {
                let members = self.placing.members.entry(was.workload.clone()).or_default();
                if members.remove(name) && members.is_empty() {
                    self.placing.members.remove(&was.workload);
                }
                let is = new.as_mut().and_then(|it| it.member.as_mut()).filter(|it| it.is_gated());
                is.into_iter().for_each(|is| is.action = was.action.clone());
                self.placing.to_review.insert(was.workload);
            }
        }
        let Some(mut new) = new else { return };
        match new.member.as_deref() {
            Some(WorkloadPod { workload, .. }) => {
                self.placing.members.entry(workload.clone()).or_default().insert(name.clone());
                self.placing.to_review.insert(workload.clone());
            }
            None => self.charge_node(&mut new, Some(PodAccounting::Foreign)),
        }
        self.placing.pods.insert(name.clone(), Box::new(new));
    }

    fn digest_pod(&mut self, name: &Name, pod: Pod) -> Option<PodRecord> {
        let phase = pod.status.and_then(|status| status.phase);
        let spec =
            pod.spec.filter(|_| !matches!(phase.as_deref(), Some("Succeeded" | "Failed")))?;
        let meta = &pod.metadata;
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
        let total = PodResources::of(&spec).with_defaults(&Limits::default(), None).total();
        let mut size = to_amounts(&mut self.engine, &total);
        size.retain(|(_, amount)| *amount > 0);
        size.push((ResourceId::PODS, 1));
        Some(PodRecord {
            meta: Meta::of(meta),
            node,
            size,
            tenancy: None,
            member: member.map(Box::new),
        })
    }

    /// Changes how a pod is counted on its node.
    pub(super) fn charge_node(&mut self, pod: &mut PodRecord, tenancy: Option<PodAccounting>) {
        let Some(node) = pod.node.as_ref().filter(|_| pod.tenancy != tenancy) else { return };
        let old = std::mem::replace(&mut pod.tenancy, tenancy);
        for (tenancy, pods) in [(old, -1), (tenancy, 1)] {
            tenancy.into_iter().for_each(|it| self.engine.charge_node(node, it, &pod.size, pods));
        }
        if old == Some(PodAccounting::Departing) {
            self.placing.to_review.append(&mut self.placing.obstructed);
        }
    }

    pub(crate) fn pod_step(&self, name: &Name) -> Option<Step> {
        let pod = self.placing.pods.get(name)?;
        let member = pod.member.as_ref()?;
        Some(match member.action.as_ref()? {
            PendingAction::Release(site, levels) => {
                // The write may have been put off until its Workload ended.
                self.standing(&member.workload)?.quota_reservation()?;
                let gates: Vec<_> =
                    member.gates.iter().filter(|it| it.name != TOPOLOGY_GATE).collect();
                let selector: Labels = levels.iter().cloned().zip(site.values()).collect();
                Change::Patch(json!({"spec": {"schedulingGates": gates, "nodeSelector": selector}}))
                    .into()
            }
            PendingAction::Delete => Change::Delete.into(),
            PendingAction::Fail => {
                let reason = "UnschedulableOnAssignedNode";
                let message = "The pod's node is no longer part of its workload's assignment";
                let condition = json!({
                    "type": "TerminatedByKueue", "status": "True", "reason": reason, "message": message,
                    "lastTransitionTime": self.stamp(&pod.meta).time(),
                });
                Step::from(Change::PatchStatus(
                    json!({"phase": "Failed", "conditions": [condition]}),
                ))
                .with_event(pod.meta.warning(
                    name.key(Kind::Pod),
                    reason,
                    message,
                ))
            }
        })
    }
}
