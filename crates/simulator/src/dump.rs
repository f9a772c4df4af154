//! The objects at one moment, in a form from which a run can go on.

use foldhash::HashMap;
use quotum_api::annotations::{AT, DELETE_AT, SNAPSHOT_TAKEN_AT};
use quotum_usage::Millis;
use serde_json::{Value, json};

use crate::clock::Clock;
use crate::script::{Action, ScheduledInput};
use crate::store::Store;

/// `ahead` is the input that is yet to be applied, earliest first.
pub fn list<'a>(
    store: &Store,
    ahead: impl Iterator<Item = &'a ScheduledInput>,
    clock: Clock,
) -> Value {
    let mut deletions = HashMap::default();
    for input in ahead.filter(|input| matches!(input.action, Action::Delete)) {
        deletions.entry(&input.key).or_insert(input.at - clock.now);
    }
    let objects = store.by_kind_and_arrival().into_iter();
    let items = objects.map(|key| count_from_now(store.copy(key), deletions.get(key).copied()));
    json!({
        "apiVersion": "v1",
        "kind": "List",
        "metadata": {"annotations": {SNAPSHOT_TAKEN_AT: clock.timestamp().to_string()}},
        "items": items.collect::<Vec<_>>(),
    })
}

/// Time annotations count from the start of a run, and the next run starts now.
fn count_from_now(mut object: Value, deleted_in: Option<Millis>) -> Value {
    let Some(meta) = object["metadata"].as_object_mut() else { return object };
    let mut annotations = match meta.remove("annotations") {
        Some(Value::Object(annotations)) => annotations,
        _ => Default::default(),
    };
    annotations.retain(|key, _| ![AT, DELETE_AT, SNAPSHOT_TAKEN_AT].contains(&key.as_str()));
    if let Some(wait) = deleted_in {
        annotations.insert(DELETE_AT.into(), format!("{}s", wait.seconds()).into());
    }
    if !annotations.is_empty() {
        meta.insert("annotations".into(), annotations.into());
    }
    object
}
