//! An object kept as JSON text, which takes a fifth of the memory of a tree of values.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Clone)]
pub struct Packed {
    pub json: Box<str>,
    generation: i64,
    is_deleting: bool,
    opened: OnceCell<Value>,
}

impl Packed {
    pub fn of(object: &Value) -> Self {
        let meta = &object["metadata"];
        Self {
            json: serde_json::to_string(object).unwrap_or_default().as_str().into(),
            generation: meta["generation"].as_i64().unwrap_or(0),
            is_deleting: !meta["deletionTimestamp"].is_null(),
            opened: OnceCell::new(),
        }
    }

    pub fn unpack(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// The object as a JSON tree, which is kept until the next change.
    pub fn open(&self) -> &Value {
        self.opened.get_or_init(|| self.unpack())
    }

    /// Whether a merge patch can be applied to the text without unpacking it. One that may complete a deletion cannot.
    pub fn can_merge(&self, patch: &Value) -> bool {
        !self.is_deleting && patch["metadata"].get("finalizers").is_none()
    }

    /// Applies a merge patch without unpacking.
    pub fn merge(&mut self, mut patch: Value, version: u64) {
        if patch.get("spec").is_some() {
            self.generation = self.generation.saturating_add(1);
            patch["metadata"]["generation"] = self.generation.into();
        }
        patch["metadata"]["resourceVersion"] = version.to_string().into();
        let mut merged = String::with_capacity(2 * self.json.len());
        merge(&self.json, &patch, &mut merged);
        (self.json, self.opened) = (merged.as_str().into(), OnceCell::new());
    }
}

/// Applies a merge patch to JSON text, and appends the result to `merged`. What the patch does not touch is copied as
/// text.
fn merge(json: &str, patch: &Value, merged: &mut String) {
    let Value::Object(patch) = patch else { return merged.push_str(&patch.to_string()) };
    let old: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let kept = old.keys().filter(|name| !patch.contains_key(*name));
    let set = patch.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| name);
    merged.push('{');
    for (position, name) in kept.chain(set).enumerate() {
        if position > 0 {
            merged.push(',');
        }
        merged.push_str(&serde_json::to_string(name).unwrap_or_default());
        merged.push(':');
        let was = old.get(name).map_or("{}", |it| it.get());
        match patch.get(name) {
            Some(patch) => merge(was, patch, merged),
            None => merged.push_str(was),
        }
    }
    merged.push('}');
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn merging_text_agrees_with_merging_values() {
        let values = [
            json!({}),
            json!([1, null]),
            json!({"a": null, "b": {"c": null}}),
            json!({"a": 1, "b": {"c": [2], "q\"": "\n"}}),
            json!({"a": {"x": {}}, "b": "text"}),
        ];
        for (object, patch) in
            values.iter().flat_map(|it| values.iter().map(move |patch| (it, patch)))
        {
            let (mut expected, mut merged) = (object.clone(), String::new());
            json_patch::merge(&mut expected, patch);
            merge(&object.to_string(), patch, &mut merged);
            assert_eq!(serde_json::from_str::<Value>(&merged).unwrap(), expected);
        }
    }
}
