//! The schema of a wire type, fitted to what a CRD may hold.

use quotum_api::Kind;
use quotum_api::schema::node_at;
use serde_json::{Value, json};

use super::rules;

const POD_TEMPLATE: &str = "spec.podSets.*.template";
const POSITIVE_QUANTITY: &str =
    r"^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";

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
    if kind == Kind::QuotaGrant {
        narrow_grant(&mut schema)?;
    }
    for rule in rules::of(kind, version) {
        let node = node_at(&mut schema, rule.at)?.as_object_mut()?;
        let validations = node.entry("x-kubernetes-validations").or_insert(json!([]));
        validations.as_array_mut()?.push(json!({"rule": rule.holds, "message": rule.message}));
    }
    Some(schema)
}

fn narrow_grant(schema: &mut Value) -> Option<()> {
    // The API server's durations are not quotum's, since it takes `1 day` too. A rule checks the text instead.
    let lead_time = node_at(schema, "spec.leadTime")?.as_object_mut()?;
    lead_time.remove("format");
    lead_time.insert("maxLength".into(), json!(64));
    // A rule that parses each quantity is over the API server's budget. The minimum is for numbers, and the pattern for text.
    let quantity = node_at(schema, "spec.resources.*.quantity")?;
    (quantity["minimum"], quantity["pattern"]) = (json!(1), json!(POSITIVE_QUANTITY));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crds::SERVED;

    #[test]
    fn every_rule_finds_its_field_at_every_version() {
        for (_, kind, _) in SERVED {
            for version in kind.versions() {
                assert!(of(*kind, version).is_some(), "{kind} at {version}");
            }
        }
    }
}
