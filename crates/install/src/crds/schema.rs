//! The schema of a wire type, fitted to what a CRD may hold.

use quotum_api::Kind;
use quotum_api::schema::node_at;
use serde_json::{Value, json};

use super::rules;

const POD_TEMPLATE: &str = "spec.podSets.*.template";

pub(super) fn of(kind: Kind, version: &str) -> Option<Value> {
    let mut schema = quotum_api::schema::of(kind, version)?.clone();
    // The API server owns the schema of an object's metadata.
    schema["properties"]["metadata"] = json!({"type": "object"});
    if let Some(template) = node_at(&mut schema, POD_TEMPLATE) {
        // Spelling it out would prune the fields of every newer Kubernetes, and make the CRD too
        // large for a client-side apply. The webhook checks it instead.
        *template = json!({
            "description": template["description"],
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
        });
    }
    for rule in rules::of(kind, version) {
        let node = node_at(&mut schema, rule.at)?.as_object_mut()?;
        let validations = node.entry("x-kubernetes-validations").or_insert(json!([]));
        validations.as_array_mut()?.push(json!({"rule": rule.holds, "message": rule.message}));
    }
    Some(schema)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crds::SERVED;

    #[test]
    fn every_rule_finds_its_field_at_every_version() {
        for (kind, _) in SERVED {
            for version in kind.versions() {
                assert!(of(*kind, version).is_some(), "{kind} at {version}");
            }
        }
    }
}
