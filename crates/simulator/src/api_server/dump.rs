//! The objects at one moment, in a form from which a run can go on.

use foldhash::HashMap;
use quotum_api::annotations::{AT, DELETE_AT, OMITS, RUNS_FOR, SNAPSHOT_TAKEN_AT};
use quotum_input::Omission;
use quotum_ledger::Millis;
use quotum_reconcile::Key;
use serde_json::{Value, json};

use super::Store;
use crate::clock::Clock;

/// Every object as a `v1` `List`. `planned_deletions` come earliest first. `shortened` gives the run time that a job
/// has left after its checkpoints, since no object records those.
pub fn list<'a>(
    store: &Store,
    planned_deletions: impl Iterator<Item = (&'a Key, Millis)>,
    shortened: impl Fn(&Key) -> Option<Millis>,
    omissions: &[Omission],
    clock: Clock,
) -> Value {
    let mut deletions = HashMap::default();
    for (key, at) in planned_deletions {
        deletions.entry(key).or_insert(at - clock.now);
    }
    let objects = store.by_kind_and_arrival().into_iter();
    let items = objects
        .map(|key| count_from_now(store.copy(key), deletions.get(key).copied(), shortened(key)));
    let mut annotations = json!({SNAPSHOT_TAKEN_AT: clock.timestamp().to_string()});
    if let Some(text) = Omission::write(omissions) {
        annotations[OMITS] = text.into();
    }
    json!({
        "apiVersion": "v1",
        "kind": "List",
        "metadata": {"annotations": annotations},
        "items": items.collect::<Vec<_>>(),
    })
}

/// Rewrites an object's time annotations for a dump. They count from the start of a run, and the next run starts now.
fn count_from_now(
    mut object: Value,
    deleted_in: Option<Millis>,
    runs_for: Option<Millis>,
) -> Value {
    let Some(meta) = object["metadata"].as_object_mut() else { return object };
    let mut annotations = match meta.remove("annotations") {
        Some(Value::Object(annotations)) => annotations,
        _ => Default::default(),
    };
    annotations.retain(|key, _| ![AT, DELETE_AT, SNAPSHOT_TAKEN_AT].contains(&key.as_str()));
    for (key, time) in [(DELETE_AT, deleted_in), (RUNS_FOR, runs_for)] {
        annotations.extend(time.map(|it| (key.into(), format!("{}s", it.seconds()).into())));
    }
    if !annotations.is_empty() {
        meta.insert("annotations".into(), annotations.into());
    }
    object
}
