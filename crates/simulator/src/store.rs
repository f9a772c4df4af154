//! Objects as an API server keeps them: versions, UIDs, finalizers and garbage collection.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};
use quotum_api::kueue::names::{MANAGED_FINALIZER, RESOURCE_IN_USE_FINALIZER};
use quotum_api::mokka::names::{INVENTORY_FINALIZER, RACK_FINALIZER};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Change, Key, Name};
use serde_json::{Value, json};

use crate::clock::Clock;
use crate::packed::Packed;

/// Keeps an object that is being deleted for as long as its pods take to stop.
const STOPPING_FINALIZER: &str = "foregroundDeletion";
const OUR_FINALIZERS: [&str; 4] =
    [RESOURCE_IN_USE_FINALIZER, MANAGED_FINALIZER, INVENTORY_FINALIZER, RACK_FINALIZER];
/// A fleet has up to 100,000 of these, and they are large.
const PACKED_KINDS: [Kind; 2] = [Kind::Node, Kind::SgpuRack];
const UID_PREFIX: &str = "00000000-0000-4000-8000-";

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Key, Value>,
    packed: HashMap<Key, Packed>,
    arrivals: HashMap<Key, u64>,
    /// By the owner's UID.
    dependents: HashMap<String, BTreeSet<Key>>,
    uids: HashSet<String>,
    /// Objects that changed or went, oldest first.
    pub changes: VecDeque<Key>,
    version: u64,
    created: u64,
}

impl Store {
    /// An empty store that makes none of the UIDs which an earlier run gave to these objects.
    pub fn for_input<'a>(objects: impl Iterator<Item = &'a Value>) -> Self {
        let serials = objects.filter_map(|object| {
            let serial = object["metadata"]["uid"].as_str()?.strip_prefix(UID_PREFIX)?;
            u32::from_str_radix(serial, 16).ok()
        });
        Self { created: serials.max().map_or(0, u64::from), ..Self::default() }
    }

    pub fn get(&self, key: &Key) -> Option<&Value> {
        self.objects.get(key).or_else(|| self.packed.get(key).map(Packed::open))
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Value)> {
        let packed =
            self.packed.iter().filter(|(key, _)| PACKED_KINDS.contains(&kind) && key.kind == kind);
        let mut packed: Vec<_> = packed.map(|(key, it)| (key, it.open())).collect();
        packed.sort_unstable_by_key(|(key, _)| *key);
        let plain = self.objects.range(Name::global("").key(kind)..);
        plain.take_while(move |(key, _)| key.kind == kind).chain(packed)
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.arrivals.contains_key(key)
    }

    pub fn is_packed(&self, key: &Key) -> bool {
        self.packed.contains_key(key)
    }

    /// Null if there is none.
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

    /// Whether it was made by a real cluster, and not by a run.
    pub fn is_from_elsewhere(&self, object: &Value) -> bool {
        crate::api_server::is_from_a_cluster(object)
            && !object["metadata"]["uid"].as_str().is_some_and(|it| it.starts_with(UID_PREFIX))
    }

    pub fn pods_of(&self, owner: &Key) -> Vec<Key> {
        let uid = self.get(owner).and_then(|it| it["metadata"]["uid"].as_str());
        let dependents = uid.and_then(|it| self.dependents.get(it)).into_iter().flatten();
        dependents
            .filter(|it| it.kind == Kind::Pod && self.objects.contains_key(it))
            .cloned()
            .collect()
    }

    pub fn len(&self) -> usize {
        self.arrivals.len()
    }

    /// Arrival breaks ties between Workloads, and no field records it.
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
        self.uids.extend(object["metadata"]["uid"].as_str().map(Into::into));
        self.arrivals.insert(key.clone(), self.created);
        self.objects.insert(key.clone(), object);
        self.edit(&key, clock, |_| {});
    }

    pub fn write(&mut self, key: &Key, change: Change, clock: Clock) {
        let unwritten = match self.packed.get_mut(key) {
            Some(packed) => packed.write(change, self.version + 1).err(),
            None => Some(change),
        };
        let Some(change) = unwritten else {
            self.version += 1;
            return self.changes.push_back(key.clone());
        };
        match change {
            Change::Create(object) | Change::Overwrite(object) => {
                self.create(key.clone(), object, clock);
            }
            Change::Delete | Change::DeletePod { .. } | Change::DeleteAtOnce => {
                self.delete(key, false, clock);
            }
            Change::Patch(patch) => self.edit(key, clock, |object| {
                if patch.get("spec").is_some() {
                    next_generation(object);
                }
                json_patch::merge(object, &patch);
            }),
            Change::PatchStatus(patch) => {
                self.edit(key, clock, |object| json_patch::merge(&mut object["status"], &patch));
            }
            Change::Operations(operations) | Change::StatusOperations(operations) => {
                let sets_spec = operations.iter().any(|it| it["path"] == "/spec");
                let patch: json_patch::Patch =
                    serde_json::from_value(operations.into()).unwrap_or_default();
                self.edit(key, clock, |object| {
                    if json_patch::patch(object, &patch).is_ok() && sets_spec {
                        next_generation(object);
                    }
                });
            }
            Change::ApplyStatus(status) => {
                self.edit(key, clock, |object| object["status"] = json!(status));
            }
        }
    }

    /// One that `lingers` stays until it is deleted again.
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
            self.objects.entry(key.clone()).or_insert_with(|| packed.unpack());
        }
        self.edit_unpacked(key, clock, change);
        if let Some((key, object)) = self.objects.remove_entry(key) {
            self.packed.insert(key, Packed::of(&object));
        }
    }

    fn edit_unpacked(&mut self, key: &Key, clock: Clock, change: impl FnOnce(&mut Value)) {
        let Some(object) = self.objects.get_mut(key) else { return };
        change(object);
        for uid in owners(object) {
            self.dependents.entry(uid.into()).or_default().insert(key.clone());
        }
        self.version += 1;
        self.changes.push_back(key.clone());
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
        let uid = object["metadata"]["uid"].as_str().unwrap_or_default();
        self.uids.remove(uid);
        let mut doomed = self.dependents.remove(uid).unwrap_or_default();
        doomed.retain(|it| {
            self.get(it).is_some_and(|it| owners(it).all(|uid| !self.uids.contains(uid)))
        });
        if key.kind == Kind::Namespace {
            doomed.extend(
                self.objects.keys().filter(|it| it.name.namespace == key.name.name).cloned(),
            );
        }
        doomed.iter().for_each(|dependent| self.delete(dependent, false, clock));
    }
}

fn next_generation(object: &mut Value) {
    let generation = &mut object["metadata"]["generation"];
    *generation = generation.as_i64().unwrap_or(0).saturating_add(1).into();
}

fn owners(object: &Value) -> impl Iterator<Item = &str> {
    object["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|it| it["uid"].as_str())
}

pub fn set_default(field: &mut Value, value: Value) {
    if field.is_null() {
        *field = value;
    }
}
