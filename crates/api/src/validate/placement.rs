//! Flavors and topologies, with the taints and tolerations that steer pods to nodes.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{Taint, Toleration};

use super::metadata;
use crate::kueue::names::HOSTNAME_LABEL;
use crate::kueue::{ResourceFlavorSpec, TopologySpec};
use crate::place::Place;
use crate::shape::Shape;

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

pub(super) fn check_flavor(at: Place, spec: &ResourceFlavorSpec) {
    metadata::check_labels(at.field("nodeLabels"), &spec.node_labels);
    check_taints(at.field("nodeTaints"), &spec.node_taints);
    check_tolerations(at.field("tolerations"), &spec.tolerations);
    at.field("topologyName").require(
        spec.topology_name.is_none() || !spec.node_labels.is_empty(),
        "needs at least one entry in nodeLabels, to say which nodes the topology covers",
    );
}

pub(super) fn check_flavor_update(at: Place, old: &ResourceFlavorSpec, new: &ResourceFlavorSpec) {
    const FROZEN: &str = "cannot be changed once the flavor has a topologyName";
    if old.topology_name.is_some() {
        at.field("topologyName").require(old.topology_name == new.topology_name, FROZEN);
        at.field("nodeLabels").require(old.node_labels == new.node_labels, FROZEN);
        at.field("tolerations").require(old.tolerations == new.tolerations, FROZEN);
    }
}

pub(super) fn check_topology(at: Place, spec: &TopologySpec) {
    let at = at.field("levels");
    at.require(!spec.levels.is_empty(), "needs at least 1 entry");
    let mut seen = HashSet::new();
    for (index, (at, level)) in at.items(&spec.levels).enumerate() {
        let at = at.field("nodeLabel");
        at.require_new(&level.node_label, &mut seen);
        at.require(
            level.node_label != HOSTNAME_LABEL || index + 1 == spec.levels.len(),
            "the hostname can only be the last level",
        );
    }
}

pub(super) fn check_taints(at: Place, taints: &[Taint]) {
    let mut seen = HashSet::new();
    for (at, taint) in at.items(taints) {
        at.field("key").require_shape(&taint.key, Shape::LabelName);
        at.field("value").require_shape(text(&taint.value), Shape::LabelValue);
        at.field("effect").require_one_of(&taint.effect, &EFFECTS);
        at.require(
            seen.insert((&taint.key, &taint.effect)),
            "an earlier taint has the same key and effect",
        );
    }
}

pub(super) fn check_tolerations(at: Place, tolerations: &[Toleration]) {
    for (at, toleration) in at.items(tolerations) {
        let (key, value, effect) =
            (text(&toleration.key), text(&toleration.value), text(&toleration.effect));
        if !key.is_empty() {
            at.field("key").require_shape(key, Shape::LabelName);
        }
        match text(&toleration.operator) {
            "" | "Equal" => {
                at.field("operator")
                    .require(!key.is_empty(), "must be Exists when there is no key");
                at.field("value").require_shape(value, Shape::LabelValue);
            }
            "Exists" => at
                .field("value")
                .require(value.is_empty(), "must be empty when the operator is Exists"),
            operator => at.field("operator").require_one_of(operator, &["Equal", "Exists"]),
        }
        if !effect.is_empty() {
            at.field("effect").require_one_of(effect, &EFFECTS);
        }
        at.field("tolerationSeconds").require(
            toleration.toleration_seconds.is_none() || effect == "NoExecute",
            "needs the effect NoExecute",
        );
    }
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}
