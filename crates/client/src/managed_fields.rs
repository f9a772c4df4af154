//! The server's record of who owns each field, which is left unread unless it needs repair.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value, json};

use crate::api_server::Failure;

/// Empties each `managedFields` in the server's JSON. They are the slower half of an object to
/// decode. A string cannot hold the key, since its quotes would be escaped.
pub fn strip(mut json: &str) -> String {
    const KEY: &str = r#""managedFields":"#;
    let mut kept = String::with_capacity(json.len());
    while let Some(at) = json.find(KEY) {
        let (before, rest) = json.split_at(at + KEY.len());
        kept.push_str(before);
        let mut values = Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        json = rest;
        if rest.starts_with('[') && matches!(values.next(), Some(Ok(_))) {
            kept.push_str("[]");
            json = &rest[values.byte_offset()..];
        }
    }
    kept + json
}

/// Whether an apply failed because the object's managed fields name a version that its CRD no
/// longer lists.
pub fn name_a_lost_version(failure: &Failure) -> bool {
    matches!(failure, Failure::Refused { message, .. } if message.contains("invalid group/version"))
}

/// The merge patch that leaves every field with its owner, at `api_version`, if any is at another.
/// Dropping the entries would repair it too, but no later apply can clear a field without an owner.
pub fn relabel(object: &mut Value, api_version: &str) -> Option<Value> {
    let version = object.pointer("/metadata/resourceVersion")?.clone();
    let entries = object.pointer_mut("/metadata/managedFields")?.as_array_mut()?;
    let versions = entries.iter_mut().filter_map(|entry| entry.get_mut("apiVersion"));
    let changed =
        versions.filter(|it| *it != api_version).map(|it| *it = api_version.into()).count();
    (changed > 0)
        .then(|| json!({"metadata": {"resourceVersion": version, "managedFields": entries}}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lists_are_stripped() {
        let page = |entries: Value| {
            let notes = json!({"managedFields": "a label", "last": r#"{"managedFields":[1]}"#});
            let item = json!({"metadata": {"annotations": notes, "managedFields": entries}});
            json!({"items": [item, item]}).to_string()
        };
        let entries = json!([{"manager": "a]", "fieldsV1": {"k:{\"name\":\"é\"}": {}}}]);
        assert_eq!(strip(&page(entries)), page(json!([])));
        let cut_short = r#"{"managedFields":[{"#;
        assert_eq!(strip(cut_short), cut_short);
    }
}
