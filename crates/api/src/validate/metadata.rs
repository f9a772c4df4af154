//! Names, labels, annotations and selectors.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use crate::Kind;
use crate::kueue::names::annotations::{ADMISSION_GATED_BY, ELASTIC_JOB};
use crate::meta::annotation;
use crate::place::{Place, quoted};
use crate::shape::Shape;

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
const MAX_GATE_LENGTH: usize = 63;

pub(super) fn is_elastic(metadata: &ObjectMeta) -> bool {
    annotation(metadata, ELASTIC_JOB) == Some("true")
}

pub(super) fn check(at: Place, kind: Kind, metadata: &ObjectMeta) {
    fn given(text: &Option<String>) -> Option<&str> {
        text.as_deref().filter(|text| !text.is_empty())
    }

    let shape = if kind == Kind::Namespace { Shape::DnsLabel } else { Shape::DnsSubdomain };
    if let Some(name) = given(&metadata.name) {
        at.field("name").require_shape(name, shape);
    } else if let Some(prefix) = given(&metadata.generate_name) {
        at.field("generateName").require_shape(prefix.trim_end_matches('-'), shape);
    }
    if let Some(namespace) = given(&metadata.namespace).filter(|_| kind.is_namespaced()) {
        at.field("namespace").require_shape(namespace, Shape::DnsLabel);
    }
    check_labels_and_annotations(at, metadata);
}

pub(super) fn check_labels_and_annotations(at: Place, metadata: &ObjectMeta) {
    metadata.labels.iter().for_each(|labels| check_labels(at.field("labels"), labels));
    metadata
        .annotations
        .iter()
        .for_each(|annotations| check_annotations(at.field("annotations"), annotations));
}

pub(super) fn check_labels(at: Place, labels: &BTreeMap<String, String>) {
    for (key, value) in labels {
        at.key(key).require_shape(key, Shape::LabelName);
        at.key(key).require_shape(value, Shape::LabelValue);
    }
}

pub(super) fn check_annotations(at: Place, annotations: &BTreeMap<String, String>) {
    // Unlike a label's, an annotation's prefix may have capitals.
    for key in annotations.keys().filter(|key| !Shape::LabelName.fits(key)) {
        at.key(key).require_shape(&key.to_ascii_lowercase(), Shape::LabelName);
    }
    let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    at.require(bytes <= MAX_ANNOTATION_BYTES, "may hold at most 256 KiB in all");
}

pub(super) fn check_selector(at: Place, selector: &LabelSelector) {
    selector.match_labels.iter().for_each(|labels| check_labels(at.field("matchLabels"), labels));
    for (at, term) in
        at.field("matchExpressions").items(selector.match_expressions.iter().flatten())
    {
        at.field("key").require_shape(&term.key, Shape::LabelName);
        at.field("operator")
            .require_one_of(&term.operator, &["In", "NotIn", "Exists", "DoesNotExist"]);
        let (at, values) = (at.field("values"), term.values.as_deref().unwrap_or_default());
        match term.operator.as_str() {
            "In" | "NotIn" => {
                at.require(!values.is_empty(), "this operator needs at least one value");
            }
            "Exists" | "DoesNotExist" => {
                at.require(values.is_empty(), "this operator takes no values");
            }
            _ => {}
        }
        at.items(values).for_each(|(at, value)| at.require_shape(value, Shape::LabelValue));
    }
}

fn gates(metadata: &ObjectMeta) -> impl Iterator<Item = &str> {
    let list = annotation(metadata, ADMISSION_GATED_BY).filter(|list| !list.is_empty());
    list.into_iter().flat_map(|list| list.split(',')).map(str::trim)
}

pub(super) fn check_gates(at: Place, metadata: &ObjectMeta) {
    let annotations = at.field("annotations");
    let at = annotations.key(ADMISSION_GATED_BY);
    let mut seen = HashSet::new();
    for gate in gates(metadata) {
        let is_valid = gate.len() <= MAX_GATE_LENGTH
            && gate.split_once('/').is_some_and(|(domain, path)| {
                Shape::DnsSubdomain.fits(domain) && is_url_path(path)
            });
        if is_valid {
            at.require_new(gate, &mut seen);
        } else {
            let hint = "write it like example.com/name, in at most 63 characters";
            at.fail_with_hint(format!("{} is not a valid gate", quoted(gate)), hint);
        }
    }
}

fn is_url_path(path: &str) -> bool {
    !path.is_empty()
        && path
            .chars()
            .all(|next| next.is_ascii_alphanumeric() || "/-._~%!$&'()*+;=:".contains(next))
}

pub(super) fn check_gates_update(at: Place, old: &ObjectMeta, new: &ObjectMeta) {
    let known: HashSet<_> = gates(old).collect();
    at.field("annotations").key(ADMISSION_GATED_BY).require(
        gates(new).all(|gate| known.contains(gate)),
        "gates can be removed, but not added",
    );
}

/// Reads a label or annotation that must hold a number.
pub(super) fn whole_number(at: Place, text: &str, minimum: i32) -> Option<i32> {
    let number = text.parse().ok().filter(|number| *number >= minimum);
    if number.is_none() {
        at.fail(format!("expected a whole number of at least {minimum}, found {}", quoted(text)));
    }
    number
}

/// Reads a label or annotation that must hold a truth value, in any spelling that Go accepts.
pub(super) fn boolean(at: Place, text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Some(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Some(false),
        _ => {
            at.fail(format!("expected \"true\" or \"false\", found {}", quoted(text)));
            None
        }
    }
}
