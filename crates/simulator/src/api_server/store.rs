//! Objects as an API server keeps them: versions, UIDs, finalizers and garbage collection.

use std::sync::Arc;

use foldhash::HashMap;
use quotum_api::kueue::WorkloadStatus;
use quotum_api::kueue::names::{MANAGED_FINALIZER, RESOURCE_IN_USE_FINALIZER};
use quotum_api::mokka::names::{INVENTORY_FINALIZER, RACK_FINALIZER};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Change, Key, Name, SortedMap};
use serde_json::{Value, json};

use super::newer_status::NewerStatus;
use super::packed::Packed;
use super::relations::Relations;
use crate::Error;
use crate::clock::Clock;

/// The finalizer that keeps a deleted object for as long as its pods take to stop.
const STOPPING_FINALIZER: &str = "foregroundDeletion";
const OUR_FINALIZERS: [&str; 5] = [
    RESOURCE_IN_USE_FINALIZER,
    MANAGED_FINALIZER,
    INVENTORY_FINALIZER,
    RACK_FINALIZER,
    quotum_api::grant::FINALIZER,
];
/// The kinds that are kept as text. A fleet has up to 100,000 of each, and they are large.
const PACKED_KINDS: [Kind; 2] = [Kind::Node, Kind::SgpuRack];
const UID_PREFIX: &str = "00000000-0000-4000-8000-";

/// A change or a deletion of an object, and the store's version after it.
#[derive(Clone)]
pub struct Changed {
    pub key: Key,
    version: u64,
}

/// Every object of a cluster.
#[derive(Clone, Default)]
pub struct Store {
    /// The objects are shared with clones until they change, since a question makes several clones.
    objects: SortedMap<Key, Arc<Value>>,
    newer_statuses: HashMap<Key, NewerStatus>,
    packed: HashMap<Key, Packed>,
    arrivals: HashMap<Key, u64>,
    relations: Relations,
    /// The objects that have changed or been deleted, oldest change first.
    changes: Vec<Changed>,
    version: u64,
    created: u64,
}

impl Store {
    /// An empty store that will not reuse the UIDs which an earlier run gave to these objects.
    pub fn for_input<'a>(objects: impl Iterator<Item = &'a Value>) -> Self {
        let serials = objects.filter_map(|object| {
            let serial = object["metadata"]["uid"].as_str()?.strip_prefix(UID_PREFIX)?;
            u32::from_str_radix(serial, 16).ok()
        });
        Self { created: serials.max().map_or(0, u64::from), ..Self::default() }
    }

    pub fn get(&self, key: &Key) -> Option<&Value> {
        let object = self.get_without_status(key)?;
        Some(self.newer_statuses.get(key).map_or(object, |it| it.whole(object)))
    }

    /// An object whose status and version may be out of date, which is quicker to get.
    pub fn get_without_status(&self, key: &Key) -> Option<&Value> {
        self.objects.get(key).map(Arc::as_ref).or_else(|| self.packed.get(key).map(Packed::open))
    }

    /// The status and the version that a change gave a Workload, if it changed nothing else and is the latest.
    pub fn status_after(&self, changed: &Changed) -> Option<(&Arc<WorkloadStatus>, u64)> {
        let newer =
            self.newer_statuses.get(&changed.key).filter(|it| it.version == changed.version)?;
        Some((&newer.status, newer.version))
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Value)> {
        let packed =
            self.packed.iter().filter(|(key, _)| PACKED_KINDS.contains(&kind) && key.kind == kind);
        let mut packed: Vec<_> = packed.map(|(key, it)| (key, it.open())).collect();
        packed.sort_unstable_by_key(|(key, _)| *key);
        let plain = self.objects.iter_from(&Name::global("").key(kind));
        plain
            .take_while(move |(key, _)| key.kind == kind)
            .filter_map(|(key, _)| Some((key, self.get(key)?)))
            .chain(packed)
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.arrivals.contains_key(key)
    }

    pub fn is_packed(&self, key: &Key) -> bool {
        self.packed.contains_key(key)
    }

    /// A copy of an object, or null if there is none.
    pub fn copy(&self, key: &Key) -> Value {
        self.packed
            .get(key)
            .map(Packed::unpack)
            .or_else(|| self.get(key).cloned())
            .unwrap_or_default()
    }

    pub fn decode(&self, key: &Key) -> Option<Result<Object, serde_json::Error>> {
        match self.packed.get(key) {
            Some(packed) => Some(Object::from_json(key.kind, &packed.json)),
            None => self.get(key).map(|object| Object::decode(key.kind, object)),
        }
    }

    /// Whether an object was made by a real cluster, and not by a run of the simulator.
    pub fn is_from_elsewhere(&self, object: &Value) -> bool {
        super::is_from_a_cluster(object)
            && !object["metadata"]["uid"].as_str().is_some_and(|it| it.starts_with(UID_PREFIX))
    }

    pub fn pods_of(&self, owner: &Key) -> Vec<Key> {
        let dependents = self
            .get_without_status(owner)
            .into_iter()
            .flat_map(|it| self.relations.dependents_of(it));
        dependents
            .filter(|it| it.kind == Kind::Pod && self.objects.contains_key(it))
            .cloned()
            .collect()
    }

    pub fn owners_of(&self, key: &Key) -> impl Iterator<Item = &Key> {
        self.get_without_status(key).into_iter().flat_map(|it| self.relations.owners_of(it))
    }

    /// The pods that name a node, and perhaps some that did.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Key> {
        self.relations.pods_on(node)
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn take_changes(&mut self) -> Vec<Changed> {
        std::mem::take(&mut self.changes)
    }

    pub fn len(&self) -> usize {
        self.arrivals.len()
    }

    /// Every key, by kind and then in the order of arrival. Arrival breaks ties between Workloads, and no field records
    /// it.
    pub fn by_kind_and_arrival(&self) -> Vec<&Key> {
        let mut keys: Vec<_> = self.arrivals.keys().collect();
        keys.sort_by_cached_key(|key| (key.kind, self.arrivals.get(*key)));
        keys
    }

    pub fn create(&mut self, key: Key, mut object: Value, clock: Clock) {
        self.created += 1;
        for (field, value) in [
            ("uid", format!("{UID_PREFIX}{:012x}", self.created).into()),
            ("creationTimestamp", clock.text().into()),
            ("generation", json!(1)),
        ] {
            set_default(&mut object["metadata"][field], value);
        }
        self.relations.note_creation(&key, &object);
        self.newer_statuses.remove(&key);
        self.arrivals.insert(key.clone(), self.created);
        self.objects.insert(key.clone(), object.into());
        self.edit(&key, clock, |_| {});
    }

    /// Carries out a reconciler's write.
    pub fn write(&mut self, key: &Key, change: Change, clock: Clock) -> Result<(), Error> {
        match change {
            Change::Create(object) | Change::Overwrite(object) => {
                self.create(key.clone(), object, clock);
            }
            Change::Delete | Change::DeletePod { .. } | Change::DeleteAtOnce => {
                self.delete(key, false, clock);
            }
            Change::Patch(patch) => self.patch(key, patch, clock),
            Change::PatchStatus(patch) => self.patch_status(key, patch, clock),
            Change::Operations(operations) | Change::StatusOperations(operations) => {
                let result = self.operate(key, operations, clock);
                result.map_err(|why| Error::BadPatch(key.clone(), why))?;
            }
            Change::PatchWorkloadStatus { old, new } => {
                self.set_workload_status(key, Some(old), *new);
            }
            Change::ApplyStatus(new) => self.set_workload_status(key, None, *new),
        }
        Ok(())
    }

    /// Applies a JSON merge patch.
    pub fn patch(&mut self, key: &Key, patch: Value, clock: Clock) {
        if let Some(packed) = self.packed.get_mut(key)
            && packed.can_merge(&patch)
        {
            self.version += 1;
            packed.merge(patch, self.version);
            return self.changes.push(Changed { key: key.clone(), version: self.version });
        }
        self.edit(key, clock, |object| {
            if patch.get("spec").is_some() {
                next_generation(object);
            }
            json_patch::merge(object, &patch);
        });
    }

    pub fn patch_status(&mut self, key: &Key, status: Value, clock: Clock) {
        self.patch(key, Value::from_iter([("status", status)]), clock);
    }

    /// Patches the `old` status of a Workload or, without that, replaces it.
    pub fn set_workload_status(
        &mut self,
        key: &Key,
        old: Option<Arc<WorkloadStatus>>,
        new: WorkloadStatus,
    ) {
        if self.contains(key) {
            self.version += 1;
            let earlier = self.newer_statuses.remove(key);
            let patched_from = old.and_then(|old| earlier.map_or(Some(old), |it| it.patched_from));
            self.newer_statuses
                .insert(key.clone(), NewerStatus::new(new.into(), self.version, patched_from));
            self.changes.push(Changed { key: key.clone(), version: self.version });
        }
    }

    /// Puts every status in its object, so that reading them all makes no copies.
    pub fn settle_statuses(&mut self) {
        for (key, newer) in self.newer_statuses.drain() {
            self.objects.get_mut(&key).into_iter().for_each(|it| newer.write_to(Arc::make_mut(it)));
        }
    }

    /// Applies JSON Patch operations, all or none.
    fn operate(&mut self, key: &Key, operations: Vec<Value>, clock: Clock) -> Result<(), String> {
        let changes_spec = operations.iter().any(|it| {
            let field = it["path"].as_str().and_then(|path| path.split('/').nth(1));
            field == Some("spec") && it["op"] != "test"
        });
        let patch: json_patch::Patch =
            serde_json::from_value(operations.into()).map_err(|it| it.to_string())?;
        let mut result = Ok(());
        self.edit(key, clock, |object| {
            result = json_patch::patch(object, &patch);
            if result.is_ok() && changes_spec {
                next_generation(object);
            }
        });
        result.map_err(|it| it.to_string())
    }

    /// Deletes an object. One that `lingers` stays until it is deleted again.
    pub fn delete(&mut self, key: &Key, lingers: bool, clock: Clock) {
        self.edit(key, clock, |object| {
            let meta = &mut object["metadata"];
            // Nobody here would ever remove another controller's finalizer.
            let present = meta["finalizers"].as_array().into_iter().flatten();
            let ours = present.filter_map(|it| OUR_FINALIZERS.into_iter().find(|ours| it == ours));
            meta["finalizers"] = ours.chain(lingers.then_some(STOPPING_FINALIZER)).collect();
            set_default(&mut meta["deletionTimestamp"], clock.text().into());
        });
    }

    fn edit(&mut self, key: &Key, clock: Clock, change: impl FnOnce(&mut Value)) {
        if !PACKED_KINDS.contains(&key.kind) {
            return self.edit_unpacked(key, clock, change);
        }
        if let Some(packed) = self.packed.remove(key) {
            self.objects.get_or_insert_with(key.clone(), || packed.unpack().into());
        }
        self.edit_unpacked(key, clock, change);
        if let Some(object) = self.objects.remove(key) {
            self.packed.insert(key.clone(), Packed::of(&object));
        }
    }

    fn edit_unpacked(&mut self, key: &Key, clock: Clock, change: impl FnOnce(&mut Value)) {
        let Some(object) = self.objects.get_mut(key).map(Arc::make_mut) else { return };
        if let Some(newer) = self.newer_statuses.remove(key) {
            newer.write_to(object);
        }
        change(object);
        self.relations.note_version(key, object);
        self.version += 1;
        self.changes.push(Changed { key: key.clone(), version: self.version });
        let Some(meta) = object["metadata"].as_object_mut() else { return };
        meta.insert("resourceVersion".into(), self.version.to_string().into());
        if meta.get("finalizers").and_then(Value::as_array).is_none_or(Vec::is_empty) {
            meta.remove("finalizers");
            if meta.contains_key("deletionTimestamp") {
                self.remove(key, clock);
            }
        }
    }

    fn remove(&mut self, key: &Key, clock: Clock) {
        let Some(object) = self.objects.remove(key) else { return };
        self.arrivals.remove(key);
        let mut doomed = self.relations.remove(key, &object);
        doomed.retain(|it| self.contains(it) && self.owners_of(it).next().is_none());
        if key.kind == Kind::Namespace {
            doomed.extend(
                self.objects.keys().filter(|it| it.name.namespace == key.name.name).cloned(),
            );
        }
        for dependent in &doomed {
            self.delete(dependent, false, clock);
        }
    }
}

fn next_generation(object: &mut Value) {
    let generation = &mut object["metadata"]["generation"];
    *generation = generation.as_i64().unwrap_or(0).saturating_add(1).into();
}

pub fn set_default(field: &mut Value, value: Value) {
    if field.is_null() {
        *field = value;
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use quotum_ledger::Millis;

    use super::*;

    /// The generation of a new Workload after one JSON Patch operation.
    fn generation_after(operation: Value) -> Result<Value, Error> {
        let clock = Clock { start: Timestamp::UNIX_EPOCH, now: Millis::ZERO };
        let (mut store, key) = (Store::default(), Name::new("default", "w").key(Kind::Workload));
        store.create(key.clone(), json!({"spec": {"podSets": [{"count": 1}]}}), clock);
        store.write(&key, Change::Operations(vec![operation]), clock)?;
        Ok(store.copy(&key)["metadata"]["generation"].take())
    }

    #[test]
    fn the_generation_moves_with_any_change_under_the_spec() {
        for (op, path, generation) in [
            ("add", "/spec", 2),
            ("add", "/spec/podSets/0/count", 2),
            ("test", "/spec/podSets/0/count", 1),
            ("add", "/special", 1),
        ] {
            let operation = json!({"op": op, "path": path, "value": 1});
            assert_eq!(generation_after(operation).unwrap(), generation, "{op} {path}");
        }
    }

    #[test]
    fn a_patch_that_does_not_apply_is_an_error() {
        for operation in [json!({"op": "remove", "path": "/spec/absent"}), json!({"op": "?"})] {
            assert!(matches!(generation_after(operation), Err(Error::BadPatch(..))));
        }
    }
}
