//! The annotations by which a pod template asks for its pods to be close together.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::metadata::{boolean, whole_number};
use crate::kueue::PodsetSliceRequiredTopologyConstraint as Layer;
use crate::kueue::names::annotations::{
    POD_INDEX_OFFSET, PODSET_GROUP_NAME as GROUP, PODSET_PREFERRED_TOPOLOGY as PREFERRED,
    PODSET_REQUIRED_TOPOLOGY as REQUIRED, PODSET_SLICE_REQUIRED_TOPOLOGY as SLICE_LEVEL,
    PODSET_SLICE_REQUIRED_TOPOLOGY_CONSTRAINTS as LAYERS, PODSET_SLICE_SIZE as SLICE_SIZE,
    PODSET_UNCONSTRAINED_TOPOLOGY as UNCONSTRAINED,
};
use crate::meta::annotation;
use crate::place::Place;
use crate::shape::Shape;

const MAX_LAYERS: usize = 3;

/// Checks the topology annotations of a pod template. `pods` is the size of the pod set, where that is known.
pub(super) fn check(at: Place, template: &ObjectMeta, pods: Option<i32>) {
    check_combination(at, |key| annotation(template, key).is_some());
    for (key, text) in template.annotations.iter().flatten() {
        let at = at.key(key);
        match key.as_str() {
            REQUIRED | PREFERRED | SLICE_LEVEL => at.require_shape(text, Shape::LabelName),
            UNCONSTRAINED => _ = boolean(at, text),
            POD_INDEX_OFFSET => _ = whole_number(at, text, 0),
            SLICE_SIZE => {
                if let Some(size) = whole_number(at, text, 1) {
                    check_slice_fits(at, size, pods);
                }
            }
            LAYERS => check_layers(at, text, pods),
            GROUP => at.require(text.parse::<u64>().is_err(), "must not be a number"),
            _ => {}
        }
    }
}

fn check_combination(at: Place, has: impl Fn(&str) -> bool) {
    let excludes = |key, others: &[&str]| {
        if let Some(other) = others.iter().find(|other| has(key) && has(other)) {
            at.key(key).fail(format!("cannot be used together with {other}"));
        }
    };
    let needs = |key, any_of: &[&str]| {
        if has(key) && !any_of.iter().any(|other| has(other)) {
            at.key(key).fail(format!("needs {}", any_of.join(" or ")));
        }
    };
    excludes(PREFERRED, &[REQUIRED]);
    excludes(UNCONSTRAINED, &[REQUIRED, PREFERRED]);
    excludes(LAYERS, &[SLICE_LEVEL, SLICE_SIZE]);

    needs(SLICE_LEVEL, &[SLICE_SIZE]);
    needs(SLICE_SIZE, &[SLICE_LEVEL]);
    needs(GROUP, &[REQUIRED, PREFERRED]);
}

fn check_slice_fits(at: Place, size: i32, pods: Option<i32>) {
    if let Some(pods) = pods.filter(|pods| size > *pods) {
        at.fail(format!(
            "Invalid value: \"{size}\": must not be greater than pod set count {pods}"
        ));
    }
}

fn check_layers(at: Place, json: &str, pods: Option<i32>) {
    let layers = serde_json::from_str::<Vec<Layer>>(json).unwrap_or_default();
    if !(1..=MAX_LAYERS).contains(&layers.len()) {
        return at.fail_with_hint(
            format!("expected a JSON list of 1 to {MAX_LAYERS} layers"),
            r#"write it like [{"topology": "example.com/rack", "size": 8}]"#,
        );
    }
    let mut levels = HashSet::new();
    for layer in &layers {
        at.require_shape(&layer.topology, Shape::LabelName);
        at.require_new(&layer.topology, &mut levels);
    }
    if layers.iter().any(|layer| layer.size < 1) {
        return at.fail("every size must be at least 1");
    }
    check_slice_fits(at, layers[0].size, pods);
    at.require(
        layers.windows(2).all(|pair| pair[0].size % pair[1].size == 0),
        "every size must divide the one before it",
    );
}
