//! Working out JSON merge patches.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

/// The merge patch that turns `old` into `new`.
pub fn between(old: &Value, new: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (old, new) else { return new.clone() };
    let changed = before.keys().chain(after.keys()).filter(|field| old[field] != new[field]);
    Value::Object(changed.map(|field| (field.clone(), between(&old[field], &new[field]))).collect())
}

/// Makes `new` a merge patch that replaces `old`, by giving it a null for each field that it lacks. Unlike
/// [`between`], it keeps the fields that are equal, since `old` may show defaults that were never stored.
pub fn add_removals(old: &Value, new: &mut Value) {
    if let (Value::Object(old), Value::Object(new)) = (old, new) {
        for (field, was) in old {
            add_removals(was, new.entry(field).or_insert(Value::Null));
        }
    }
}

/// The merge patch that turns one set of labels or annotations into another. It is empty if they are equal.
pub fn between_labels(
    old: &BTreeMap<String, String>,
    new: &BTreeMap<String, String>,
) -> Map<String, Value> {
    if old == new {
        return Map::new();
    }
    let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    changed.map(|key| (key.clone(), json!(new.get(key)))).collect()
}
