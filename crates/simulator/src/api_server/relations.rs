//! Which objects belong to which owners, and which pods are on which nodes.

use std::collections::BTreeSet;

use foldhash::HashMap;
use quotum_api::Kind;
use quotum_reconcile::Key;
use serde_json::Value;

/// The lists may still have objects that have moved on or gone.
#[derive(Clone, Default)]
pub struct Relations {
    by_uid: HashMap<String, Key>,
    /// The objects that each owner has, by the owner's UID.
    dependents: HashMap<String, BTreeSet<Key>>,
    pods_by_node: HashMap<String, BTreeSet<Key>>,
}

impl Relations {
    pub fn note_creation(&mut self, key: &Key, object: &Value) {
        self.by_uid.extend(uid(object).map(|it| (it.into(), key.clone())));
    }

    pub fn note_version(&mut self, key: &Key, object: &Value) {
        for uid in owner_uids(object) {
            self.dependents.entry(uid.into()).or_default().insert(key.clone());
        }
        if let (Kind::Pod, Some(node)) = (key.kind, object["spec"]["nodeName"].as_str()) {
            self.pods_by_node.entry(node.into()).or_default().insert(key.clone());
        }
    }

    /// Forgets an object that is gone, and returns its dependents.
    pub fn remove(&mut self, key: &Key, object: &Value) -> BTreeSet<Key> {
        let node = object["spec"]["nodeName"].as_str();
        if let Some(pods) = node.and_then(|it| self.pods_by_node.get_mut(it)) {
            pods.remove(key);
        }
        let uid = uid(object).unwrap_or_default();
        self.by_uid.remove(uid);
        self.dependents.remove(uid).unwrap_or_default()
    }

    pub fn dependents_of(&self, owner: &Value) -> impl Iterator<Item = &Key> {
        uid(owner).and_then(|it| self.dependents.get(it)).into_iter().flatten()
    }

    /// The owners of an object that exist.
    pub fn owners_of<'a>(&'a self, object: &'a Value) -> impl Iterator<Item = &'a Key> {
        owner_uids(object).filter_map(|it| self.by_uid.get(it))
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Key> {
        self.pods_by_node.get(node).into_iter().flatten()
    }
}

fn uid(object: &Value) -> Option<&str> {
    object["metadata"]["uid"].as_str()
}

fn owner_uids(object: &Value) -> impl Iterator<Item = &str> {
    let owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.filter_map(|it| it["uid"].as_str())
}
