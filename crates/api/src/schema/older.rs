//! The schemas of older versions, as edits to the stored one.

use serde_json::{Map, Value, json};

use super::node_at;
use super::structural::schema_of_type;
use crate::Kind;
use crate::kueue::TopologyDomainAssignment;
use crate::versions::{Difference, FUNGIBILITY_ALIASES, PRIORITY_CLASS_SOURCES, differences};

pub(super) fn schema(kind: Kind, version: &str) -> Value {
    let mut schema = super::stored(kind).clone();
    for (parent, difference) in differences(kind, version) {
        if let Some(node) = node_at(&mut schema, parent) {
            apply(*difference, node);
        }
    }
    if kind == Kind::ClusterQueue {
        for (field, alias) in FUNGIBILITY_ALIASES {
            let policy = node_at(&mut schema, &format!("spec.flavorFungibility.{field}"));
            if let Some(choices) = policy.and_then(|policy| policy["enum"].as_array_mut()) {
                choices.push(json!(alias));
            }
        }
    }
    schema
}

fn apply(difference: Difference, node: &mut Value) {
    if let Difference::Replaced { old, new } = difference
        && let Some(Value::Array(required)) = node.get_mut("required")
    {
        required.iter_mut().filter(|name| *name == new).for_each(|name| *name = json!(old));
    }
    let Some(fields) = node["properties"].as_object_mut() else { return };
    match difference {
        Difference::Added(new) => {
            fields.remove(new);
        }
        Difference::Renamed { old, new } => {
            let field = fields.remove(new);
            fields.extend(field.map(|field| (old.to_owned(), field)));
        }
        Difference::Replaced { old, new } => {
            let field = old_field(old, fields);
            fields.remove(new);
            fields.insert(old.to_owned(), field);
        }
        Difference::Absorbed { old, .. } | Difference::Removed(old) => {
            fields.insert(old.to_owned(), old_field(old, fields));
        }
    }
}

/// The schema of a field that the stored version lacks, given the fields that it has.
fn old_field(name: &str, stored_fields: &Map<String, Value>) -> Value {
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let (description, mut schema) = match name {
        "admissionChecks" => {
            ("The checks that every workload must pass.", schema_of_type::<Vec<String>>())
        }
        "domains" => {
            ("The domains, in rank order.", schema_of_type::<Vec<TopologyDomainAssignment>>())
        }
        "enable" => ("Whether the feature is on.", schema_of_type::<bool>()),
        "priorityClassName" => {
            let reference = stored_fields.get("priorityClassRef").unwrap_or(&Value::Null);
            ("The class that the priority came from.", reference["properties"]["name"].clone())
        }
        "priorityClassSource" => {
            let sources: Vec<_> =
                PRIORITY_CLASS_SOURCES.iter().map(|(source, _)| *source).chain([""]).collect();
            ("The kind of the class.", json!({"type": "string", "enum": sources, "default": ""}))
        }
        "retryDelayMinutes" => ("Ignored.", schema_of_type::<i64>()),
        "flavors" => ("Ignored.", json!({"type": "array", "items": anything})),
        _ => ("Ignored.", anything),
    };
    schema["description"] = json!(description);
    schema
}
