//! The JSON schema of each kind at each version.
//!
//! The stored version's is derived from the Rust types, and older ones are edited from that.

mod check;
mod defaults;
pub(crate) mod markers;
mod older;
mod structural;

use std::sync::OnceLock;

use serde_json::Value;

pub(crate) use check::check;
pub(crate) use defaults::fill_defaults;

use crate::Kind;

const MAX_VERSIONS: usize = 3;

/// The schema in the structural form that a CRD takes, with no references and no null types.
/// `None` if quotum does not read that version.
pub fn of(kind: Kind, version: &str) -> Option<&'static Value> {
    let age = kind.versions().iter().position(|known| *known == version)?;
    Some(match age {
        0 => stored(kind),
        _ => cached(kind, age).get_or_init(|| older::schema(kind, version)),
    })
}

pub(crate) fn stored(kind: Kind) -> &'static Value {
    cached(kind, 0).get_or_init(|| structural::schema(kind))
}

fn cached(kind: Kind, age: usize) -> &'static OnceLock<Value> {
    static SCHEMAS: [[OnceLock<Value>; MAX_VERSIONS]; Kind::ALL.len()] =
        [const { [const { OnceLock::new() }; MAX_VERSIONS] }; Kind::ALL.len()];
    &SCHEMAS[Kind::ALL.iter().position(|it| *it == kind).unwrap_or(0)][age]
}

/// The strings that a keyword such as `required` or `enum` lists.
fn strings<'a>(schema: &'a Value, keyword: &str) -> impl Iterator<Item = &'a str> {
    schema[keyword].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Follows a dotted path, in which `*` is the items of a list.
pub fn node_at<'a>(schema: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    path.split_terminator('.').try_fold(schema, |node, step| match step {
        "*" => node.get_mut("items"),
        _ => node.get_mut("properties")?.get_mut(step),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::shape::Shape;

    fn assert_structural(schema: &Value) {
        assert!(
            schema["type"].is_string() || schema["x-kubernetes-int-or-string"] == true,
            "{schema}"
        );
        for keyword in ["$ref", "$defs", "oneOf", "allOf", "const", "title"] {
            assert!(schema.get(keyword).is_none(), "{keyword} in {schema}");
        }
        assert!(
            schema["pattern"].as_str().is_none_or(|pattern| Shape::with_pattern(pattern).is_some())
        );
        let fields =
            schema["properties"].as_object().into_iter().flat_map(|fields| fields.values());
        let elements = [&schema["items"], &schema["additionalProperties"]];
        fields
            .chain(elements.into_iter().filter(|child| !child.is_null()))
            .for_each(assert_structural);
    }

    #[test]
    fn every_version_of_every_kind_is_structural() {
        for kind in Kind::ALL {
            kind.versions()
                .iter()
                .for_each(|version| assert_structural(of(kind, version).unwrap()));
        }
        assert_eq!(of(Kind::Workload, "v1alpha1"), None);
    }

    #[test]
    fn fields_carry_their_limits_and_defaults() {
        let spec = &stored(Kind::Workload)["properties"]["spec"]["properties"];
        assert_eq!(spec["active"]["default"], true);
        assert_eq!(spec["podSets"]["maxItems"], 18);
        assert_eq!(spec["podSets"][markers::LIST_MAP_KEYS], json!(["name"]));
    }
}
