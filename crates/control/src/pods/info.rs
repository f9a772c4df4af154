//! The parts of a pod template that starting a job adds to, and stopping it restores.

use k8s_openapi::api::core::v1::{PodSchedulingGate, PodTemplateSpec, Toleration};
use quotum_api::kueue::names::TOPOLOGY_GATE;
use quotum_api::kueue::names::annotations::{
    PODSET_PREFERRED_TOPOLOGY, PODSET_REQUIRED_TOPOLOGY, PODSET_UNCONSTRAINED_TOPOLOGY,
};
use quotum_engine::Labels;
use serde_json::{Value, json};

/// The labels that the API server sets on a Job's template. They are no part of its Workload.
pub(crate) const JOB_IDENTITY_LABELS: [&str; 3] =
    ["job-name", "controller-uid", "batch.kubernetes.io/controller-uid"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodSetInfo {
    pub labels: Labels,
    pub annotations: Labels,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub gates: Vec<PodSchedulingGate>,
}

impl PodSetInfo {
    pub fn of(template: &PodTemplateSpec) -> Self {
        let (meta, pod) = (template.metadata.as_ref(), template.spec.as_ref());
        let mut labels = meta.and_then(|it| it.labels.clone()).unwrap_or_default();
        labels.retain(|key, _| !JOB_IDENTITY_LABELS.contains(&key.as_str()));
        Self {
            labels,
            annotations: meta.and_then(|it| it.annotations.clone()).unwrap_or_default(),
            node_selector: pod.and_then(|it| it.node_selector.clone()).unwrap_or_default(),
            tolerations: pod.and_then(|it| it.tolerations.clone()).unwrap_or_default(),
            gates: pod.and_then(|it| it.scheduling_gates.clone()).unwrap_or_default(),
        }
    }

    /// Adds what `other` has. It fails if a key already has another value.
    pub fn merge(&mut self, other: Self) -> Result<(), String> {
        for (what, ours, theirs) in [
            ("label", &mut self.labels, other.labels),
            ("annotation", &mut self.annotations, other.annotations),
            ("nodeSelector", &mut self.node_selector, other.node_selector),
        ] {
            for (key, value) in theirs {
                if let Some(old) =
                    ours.insert(key.clone(), value.clone()).filter(|old| *old != value)
                {
                    return Err(format!("{what} {key} is {old:?}, and cannot also be {value:?}"));
                }
            }
        }
        append_new(&mut self.tolerations, other.tolerations);
        append_new(&mut self.gates, other.gates);
        Ok(())
    }

    /// Adds the scheduling gate that makes each pod wait to be given its domain. An annotation tells Kueue that the pod
    /// has a topology request.
    pub fn gate_for_topology(&mut self) {
        append_new(&mut self.gates, vec![PodSchedulingGate { name: TOPOLOGY_GATE.into() }]);
        let requests = [PODSET_REQUIRED_TOPOLOGY, PODSET_PREFERRED_TOPOLOGY];
        if !requests.iter().any(|key| self.annotations.contains_key(*key)) {
            self.annotations.entry(PODSET_UNCONSTRAINED_TOPOLOGY.into()).or_insert("true".into());
        }
    }

    /// The merge patch that turns a template with these fields into one with `wanted`.
    pub fn patch_to(&self, wanted: &Self) -> Value {
        // An empty map would stay behind in a custom resource.
        let selector = difference(&self.node_selector, &wanted.node_selector)
            .map(|it| if wanted.node_selector.is_empty() { Value::Null } else { it });
        let mut patch = json!({});
        for (part, field, change) in [
            ("metadata", "labels", difference(&self.labels, &wanted.labels)),
            ("metadata", "annotations", difference(&self.annotations, &wanted.annotations)),
            ("spec", "nodeSelector", selector),
            ("spec", "tolerations", replacement(&self.tolerations, &wanted.tolerations)),
            ("spec", "schedulingGates", replacement(&self.gates, &wanted.gates)),
        ] {
            if let Some(change) = change {
                patch[part][field] = change;
            }
        }
        patch
    }
}

fn append_new<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

fn difference(old: &Labels, new: &Labels) -> Option<Value> {
    let patch = quotum_api::merge_patch::between_labels(old, new);
    (!patch.is_empty()).then(|| patch.into())
}

fn replacement<T: PartialEq + serde::Serialize>(old: &[T], new: &[T]) -> Option<Value> {
    (old != new).then(|| if new.is_empty() { Value::Null } else { json!(new) })
}
