//! Turns what schemars derives into one self-contained tree.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::{Kind, Object, Quantity};

const KUBERNETES_QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";

/// The fields that an API server really requires in a built-in kind. Its published schemas call far more fields
/// required, including many that a hand-written Node leaves out.
const REQUIRED_IN_BUILT_IN_KINDS: [(&str, &[&str]); 7] = [
    ("io.k8s.api.batch.v1.Job", &["spec"]),
    ("io.k8s.api.batch.v1.JobSpec", &["template"]),
    ("io.k8s.api.core.v1.PodTemplateSpec", &["spec"]),
    ("io.k8s.api.core.v1.PodSpec", &["containers"]),
    ("io.k8s.api.core.v1.Container", &["name"]),
    ("io.k8s.api.core.v1.Taint", &["key", "effect"]),
    ("io.k8s.api.core.v1.NodeSelectorRequirement", &["key", "operator"]),
];

pub(super) fn schema(kind: Kind) -> Value {
    let mut schema =
        flatten(kind.is_built_in(), |generator| Object::derived_schema(kind, generator));
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"type": "string", "description": "The API group and version."});
    fields["kind"] = json!({"type": "string", "description": "The kind of object."});
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.remove("default");
    }
    schema
}

pub(super) fn schema_of_type<T: JsonSchema>() -> Value {
    flatten(false, SchemaGenerator::subschema_for::<T>)
}

fn flatten(is_built_in: bool, derive: impl FnOnce(&mut SchemaGenerator) -> Schema) -> Value {
    let mut generator = SchemaGenerator::default();
    let root = derive(&mut generator);
    let quantity = Quantity::json_schema(&mut generator);
    let mut definitions = generator.take_definitions(false);
    definitions.insert(KUBERNETES_QUANTITY.to_owned(), quantity.into());
    if is_built_in {
        definitions.iter_mut().for_each(|(name, definition)| relax(name, definition));
    }
    Value::Object(inline(root.as_value(), &definitions))
}

fn relax(name: &str, definition: &mut Value) {
    let Value::Object(definition) = definition else { return };
    definition.remove("required");
    if let Some((_, fields)) = REQUIRED_IN_BUILT_IN_KINDS.iter().find(|(known, _)| *known == name) {
        definition.insert("required".to_owned(), json!(fields));
    }
}

/// Replaces references by what they refer to, and `T or null` by `T`.
fn inline(schema: &Value, definitions: &Map<String, Value>) -> Map<String, Value> {
    let nested = |schema: &Value| Value::Object(inline(schema, definitions));
    let is_optional = schema["anyOf"][1]["type"] == "null";
    let base = match schema["$ref"].as_str() {
        Some(reference) => definitions.get(reference.trim_start_matches("#/$defs/")),
        None => is_optional.then(|| &schema["anyOf"][0]),
    };
    let mut flat = base.map(|base| inline(base, definitions)).unwrap_or_default();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let (keyword, value) = match (keyword.as_str(), value) {
            ("$ref", _) => continue,
            ("anyOf", _) if is_optional => continue,
            ("type", Value::Array(_)) => ("type", value[0].clone()),
            ("additionalProperties", Value::Bool(true)) => {
                ("x-kubernetes-preserve-unknown-fields", json!(true))
            }
            (keyword @ ("items" | "additionalProperties"), _) => (keyword, nested(value)),
            ("properties", Value::Object(fields)) => {
                ("properties", fields.iter().map(|(name, field)| (name, nested(field))).collect())
            }
            (keyword, _) => (keyword, value.clone()),
        };
        flat.insert(keyword.to_owned(), value);
    }
    flat
}
