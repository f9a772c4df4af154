//! Constraints that the wire types attach to their fields' schemas.

use schemars::Schema;
use serde_json::json;

use crate::shape::Shape;

pub(crate) const LIST_TYPE: &str = "x-kubernetes-list-type";
pub(crate) const LIST_MAP_KEYS: &str = "x-kubernetes-list-map-keys";

/// Marks a field as the name of another object.
pub(crate) fn object_name(schema: &mut Schema) {
    shaped(Shape::DnsSubdomain)(schema);
}

pub(crate) fn pod_set_name(schema: &mut Schema) {
    shaped(Shape::DnsLabel)(schema);
}

pub(crate) fn shaped(shape: Shape) -> impl Fn(&mut Schema) {
    move |schema| {
        schema.insert("pattern".to_owned(), json!(shape.pattern()));
        schema.insert("maxLength".to_owned(), json!(shape.max_length()));
    }
}

/// Marks a field as a list of strings of one shape.
pub(crate) fn each(shape: Shape) -> impl Fn(&mut Schema) {
    move |schema| {
        if let Some(Ok(items)) = schema.get_mut("items").map(TryInto::try_into) {
            shaped(shape)(items);
        }
    }
}

/// Marks a field as a map whose values are percentages.
pub(crate) fn percentages(schema: &mut Schema) {
    if let Some(values) = schema.get_mut("additionalProperties") {
        (values["minimum"], values["maximum"]) = (json!(0), json!(100));
    }
}

/// Marks a field as a list without repeats.
pub(crate) fn set(schema: &mut Schema) {
    schema.insert(LIST_TYPE.to_owned(), json!("set"));
}

pub(crate) fn by_name(schema: &mut Schema) {
    keyed_by(&["name"], schema);
}

pub(crate) fn by_flavor_and_name(schema: &mut Schema) {
    keyed_by(&["flavor", "name"], schema);
}

pub(crate) fn by_type(schema: &mut Schema) {
    keyed_by(&["type"], schema);
}

pub(crate) fn by_id(schema: &mut Schema) {
    keyed_by(&["id"], schema);
}

pub(crate) fn by_index(schema: &mut Schema) {
    keyed_by(&["index"], schema);
}

pub(crate) fn by_input(schema: &mut Schema) {
    keyed_by(&["input"], schema);
}

pub(crate) fn by_cause(schema: &mut Schema) {
    keyed_by(&["reason", "underlyingCause"], schema);
}

/// Marks a field as a list whose entries are told apart by these keys.
fn keyed_by(keys: &[&str], schema: &mut Schema) {
    schema.insert(LIST_TYPE.to_owned(), json!("map"));
    schema.insert(LIST_MAP_KEYS.to_owned(), json!(keys));
}
