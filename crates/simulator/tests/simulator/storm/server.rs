//! A strict API server. It shares no code with the simulator's, which has no need of versions.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use quotum_api::{Kind, Object};
use quotum_reconcile::{Change, Event, Key, Name, Outcome};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct StoredChange {
    pub key: Key,
    /// The object. Absent once it is deleted.
    pub object: Option<Rc<Object>>,
    pub at: Timestamp,
}

pub struct Server {
    pub now: Timestamp,
    pub log: Vec<StoredChange>,
    /// The Events of the writes that have taken effect.
    pub events: Vec<(Timestamp, Event)>,
    /// The UIDs of the pods that admission has stopped, since nothing paid for them.
    pub stopped: BTreeSet<String>,
    /// Prints every change.
    pub is_verbose: bool,
    /// Gives each pod the times that a kubelet reports, and its UID as its creator.
    pub describes_pods: bool,
    objects: BTreeMap<Kind, BTreeMap<Name, (Value, Rc<Object>)>>,
    uids: BTreeSet<String>,
}

pub fn key_of(object: &Value) -> Key {
    let kind = Kind::of(text(&object["apiVersion"]), text(&object["kind"])).expect("a known kind");
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
    Name::new(if kind.is_namespaced() { namespace } else { "" }, name(object)).key(kind)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

pub fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"].get("deletionTimestamp").is_some()
}

/// When its kubelet kills a pod that is being deleted.
pub fn deadline(pod: &Value) -> Option<Timestamp> {
    time(&pod["metadata"]["deletionTimestamp"])
}

pub fn grace_of(pod: &Value) -> i64 {
    pod["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap_or(0)
}

pub fn is_live(pod: &Value) -> bool {
    !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Server {
    pub fn new(now: Timestamp) -> Self {
        Self {
            now,
            log: Vec::new(),
            events: Vec::new(),
            stopped: BTreeSet::new(),
            is_verbose: false,
            describes_pods: false,
            objects: BTreeMap::new(),
            uids: BTreeSet::new(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Value> {
        self.objects.get(&key.kind)?.get(&key.name).map(|(object, _)| object)
    }

    pub fn has(&self, uid: &str) -> bool {
        self.uids.contains(uid)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> + Clone {
        self.range(kind).map(|(_, (object, _))| object)
    }

    /// Lists a kind in the order of creation. Arrival breaks ties, so a successor that saw another order could rightly
    /// choose other victims than its predecessor.
    pub fn list(&self, kind: Kind) -> impl Iterator<Item = StoredChange> {
        let mut all: Vec<_> = self.range(kind).collect();
        all.sort_by_key(|(_, (object, _))| uid(object));
        let event = move |(name, (_, object)): (&Name, &(Value, Rc<Object>))| StoredChange {
            key: name.key(kind),
            object: Some(object.clone()),
            at: self.now,
        };
        all.into_iter().map(event)
    }

    fn range(&self, kind: Kind) -> impl Iterator<Item = (&Name, &(Value, Rc<Object>))> + Clone {
        self.objects.get(&kind).into_iter().flatten()
    }

    pub fn create(&mut self, object: Value) {
        self.write(&key_of(&object), None, Change::Create(object));
    }

    /// Changes an object, as somebody would who has just read it.
    pub fn change(&mut self, key: &Key, change: Change) {
        self.write(key, None, change);
    }

    pub fn write(&mut self, key: &Key, version: Option<&str>, change: Change) -> Outcome {
        let Some((old, _)) = self.objects.get(&key.kind).and_then(|it| it.get(&key.name)) else {
            if let Change::Create(object) | Change::Overwrite(object) = change {
                self.insert(key, object);
            }
            return Outcome::Superseded;
        };
        let is_stale = match &change {
            Change::DeletePod { uid: expected, .. } => uid(old) != expected,
            _ => version.is_some_and(|it| old["metadata"]["resourceVersion"] != it),
        };
        let mut new = old.clone();
        match change {
            Change::Overwrite(object) => json_patch::merge(&mut new, &object),
            Change::Create(_) => return Outcome::Superseded,
            _ if is_stale => return Outcome::Superseded,
            Change::Patch(patch) => json_patch::merge(&mut new, &patch),
            Change::PatchStatus(patch) => json_patch::merge(&mut new["status"], &patch),
            Change::PatchWorkloadStatus { old, new: status } => {
                json_patch::merge(
                    &mut new["status"],
                    &quotum_reconcile::status_patch(&*old, &*status),
                );
            }
            Change::ApplyStatus(status) => new["status"] = json!(status),
            Change::Operations(all) | Change::StatusOperations(all) => {
                let patch: json_patch::Patch = serde_json::from_value(all.into()).expect("a patch");
                json_patch::patch(&mut new, &patch).expect("it applies to the version it is for");
            }
            Change::Delete => self.delete(&mut new, None),
            Change::DeletePod { uid, grace_seconds } => {
                self.delete(&mut new, grace_seconds);
                if grace_seconds.is_some() && new != *old {
                    self.stopped.insert(uid);
                }
            }
            Change::DeleteAtOnce => self.delete(&mut new, Some(0)),
        }
        if new == *old {
            return Outcome::Unchanged;
        }
        // An API server raises the generation of any object that it marks as deleted. Only a grant's conditions depend on that.
        let is_withdrawn = key.kind == Kind::QuotaGrant && is_deleting(&new) && !is_deleting(old);
        if new["spec"] != old["spec"] || is_withdrawn {
            new["metadata"]["generation"] =
                json!(old["metadata"]["generation"].as_i64().map(|it| it + 1));
        }
        self.store(key, new);
        Outcome::Superseded
    }

    /// Deletes an object. A running pod has a grace period, which a later request can only shorten.
    fn delete(&self, object: &mut Value, grace: Option<i64>) {
        let spec = &object["spec"];
        let own = spec["terminationGracePeriodSeconds"].as_i64().unwrap_or(30);
        let runs = object["status"]["phase"] == "Running";
        let new = if runs { grace.unwrap_or(own) } else { 0 };
        let asked_at = match deadline(object) {
            Some(_) if grace_of(object) <= new || (runs && grace.is_none()) => return,
            Some(deadline) => deadline - SignedDuration::from_secs(grace_of(object)),
            None => self.now,
        };
        // A shorter period that has passed already leaves the kubelet one more second.
        let end = (asked_at + SignedDuration::from_secs(new))
            .max(self.now + SignedDuration::from_secs(new.min(1)));
        object["metadata"]["deletionTimestamp"] = format!("{end:.0}").into();
        object["metadata"]["deletionGracePeriodSeconds"] = new.into();
    }

    pub fn time(&self) -> String {
        format!("{:.0}", self.now)
    }

    fn insert(&mut self, key: &Key, mut object: Value) {
        let meta = &mut object["metadata"];
        meta["uid"] = format!("uid-{:06}", self.log.len()).into();
        (meta["creationTimestamp"], meta["generation"]) = (self.time().into(), 1.into());
        if key.kind.is_namespaced() {
            meta["namespace"] = (*key.name.namespace).into();
        }
        self.uids.insert(uid(&object).into());
        self.store(key, object);
    }

    #[expect(clippy::print_stdout, reason = "a failed test shows it")]
    fn store(&mut self, key: &Key, mut object: Value) {
        if self.describes_pods && key.kind == Kind::Pod {
            super::ledger_audit::describe(&mut object, &self.time());
        }
        if self.is_verbose {
            let change = json_patch::diff(self.get(key).unwrap_or(&json!({})), &object);
            println!("{:.3} {key} {change}", self.now);
        }
        object["metadata"]["resourceVersion"] = (self.log.len() + 1).to_string().into();
        let is_gone = is_deleting(&object)
            && grace_of(&object) == 0
            && items(&object["metadata"]["finalizers"]).is_empty();
        let decoded =
            (!is_gone).then(|| Rc::new(Object::decode(key.kind, &object).expect("it decodes")));
        let objects = self.objects.entry(key.kind).or_default();
        if let Some(decoded) = &decoded {
            objects.insert(key.name.clone(), (object, decoded.clone()));
        } else {
            objects.remove(&key.name);
            self.uids.remove(uid(&object));
        }
        self.log.push(StoredChange { key: key.clone(), object: decoded, at: self.now });
    }
}
