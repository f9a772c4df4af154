//! Selectors, affinity, taints and tolerations in the engine's terms.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use quotum_api::kueue::ResourceFlavorSpec;
use quotum_engine::{Flavor, NodeFilter, Operator, Requirement, Taint, Toleration, Topology};

/// The one field that affinity can match. It is kept among a node's labels.
pub const NODE_NAME_FIELD: &str = "metadata.name";

/// The nodes that a pod may run on.
pub fn node_filter(pod: &core::PodSpec) -> NodeFilter {
    let exact = |(key, value): (&String, &String)| Requirement {
        key: key.clone(),
        test: Operator::In(vec![value.clone()]),
    };
    let required = (pod.affinity.as_ref().and_then(|it| it.node_affinity.as_ref()))
        .and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
    let term = |term: &core::NodeSelectorTerm| {
        let expressions = term.match_expressions.iter().chain(&term.match_fields).flatten();
        expressions.map(|it| requirement(&it.key, &it.operator, &it.values)).collect()
    };
    NodeFilter {
        selector: pod.node_selector.iter().flatten().map(exact).collect(),
        affinity: required.iter().flat_map(|it| &it.node_selector_terms).map(term).collect(),
        tolerations: pod.tolerations.iter().flatten().map(toleration).collect(),
        refused_flavors: Vec::new(),
    }
}

pub fn flavor(spec: &ResourceFlavorSpec, topology: Option<Arc<Topology>>) -> Flavor {
    Flavor {
        labels: spec.node_labels.clone(),
        taints: spec.node_taints.iter().filter_map(hard_taint).collect(),
        tolerations: spec.tolerations.iter().map(toleration).collect(),
        topology,
    }
}

/// A requirement on a label. One that cannot be read matches nothing.
pub fn requirement(key: &str, operator: &str, values: &Option<Vec<String>>) -> Requirement {
    let values = values.clone().unwrap_or_default();
    let test = match (operator, values.first().and_then(|value| value.parse().ok())) {
        ("In", _) => Operator::In(values),
        ("NotIn", _) => Operator::NotIn(values),
        ("Exists", _) => Operator::Exists,
        ("DoesNotExist", _) => Operator::Absent,
        ("Gt", Some(bound)) => Operator::Above(bound),
        ("Lt", Some(bound)) => Operator::Below(bound),
        _ => Operator::In(Vec::new()),
    };
    Requirement { key: key.into(), test }
}

pub fn hard_taint(taint: &core::Taint) -> Option<Taint> {
    matches!(&*taint.effect, "NoSchedule" | "NoExecute").then(|| Taint {
        key: taint.key.clone(),
        value: taint.value.clone().unwrap_or_default(),
        effect: taint.effect.clone(),
    })
}

fn toleration(toleration: &core::Toleration) -> Toleration {
    let unless_empty = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let any_value = toleration.operator.as_deref() == Some("Exists");
    Toleration {
        key: unless_empty(&toleration.key),
        value: (!any_value).then(|| toleration.value.clone().unwrap_or_default()),
        effect: unless_empty(&toleration.effect),
        expires: toleration.toleration_seconds.is_some(),
    }
}
