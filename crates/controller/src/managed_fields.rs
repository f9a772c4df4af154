//! Mending an object whose managed fields name a version that its CRD no longer lists.
//!
//! The API server refuses every apply to such an object. Dropping the entries would end that too,
//! but a field without an owner is one that no later apply can clear.

use serde_json::{Value, json};

use crate::api_server::Failure;

pub fn name_a_lost_version(failure: &Failure) -> bool {
    matches!(failure, Failure::Refused { message, .. } if message.contains("invalid group/version"))
}

/// The merge patch that leaves every field with its owner, at `api_version`, if any is at another.
pub fn relabel(object: &mut Value, api_version: &str) -> Option<Value> {
    let version = object.pointer("/metadata/resourceVersion")?.clone();
    let entries = object.pointer_mut("/metadata/managedFields")?.as_array_mut()?;
    let versions = entries.iter_mut().filter_map(|entry| entry.get_mut("apiVersion"));
    let changed =
        versions.filter(|it| *it != api_version).map(|it| *it = api_version.into()).count();
    (changed > 0)
        .then(|| json!({"metadata": {"resourceVersion": version, "managedFields": entries}}))
}
