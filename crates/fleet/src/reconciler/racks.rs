//! What is kept of the racks that exist.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use quotum_api::meta::{annotation, label};
use quotum_api::mokka::names::annotations::INVENTORY_UID;
use quotum_api::mokka::names::labels::{INVENTORY, RACK_GROUP, RACK_INDEX};
use quotum_api::mokka::{InstanceReference, ProfileRevision, RackSpec, RackStatus, SgpuRack};
use quotum_reconcile::{Meta, Name};

use super::health::RackHealth;
use super::rack_writes::inventory_of;

const LABELS: [&str; 3] = [INVENTORY, RACK_GROUP, RACK_INDEX];

#[derive(Clone)]
pub(super) struct RackRecord {
    pub meta: Meta,
    pub owner: Option<InstanceReference>,
    pub group: String,
    pub profile: ProfileRevision,
    pub labels: [(&'static str, Option<String>); 3],
    pub annotated_uid: Option<String>,
    /// A hash of the rack's spec, without the bindings.
    pub fingerprint: u64,
    pub status: RackStatus,
    /// Its health, once that has been worked out.
    pub health: Option<RackHealth>,
}

#[derive(Clone, Default)]
pub(super) struct Racks {
    records: HashMap<Name, RackRecord>,
    /// The racks of each inventory, by its UID.
    by_owner: HashMap<String, BTreeSet<Name>>,
}

impl Racks {
    pub fn get(&self, name: &Name) -> Option<&RackRecord> {
        self.records.get(name)
    }

    pub fn owned_by(&self, uid: &str) -> impl Iterator<Item = &Name> {
        self.by_owner.get(uid).into_iter().flatten()
    }

    /// Takes in a version of a rack, or its deletion, and returns the old record.
    pub fn replace(&mut self, name: &Name, rack: Option<&SgpuRack>) -> Option<RackRecord> {
        let old = self.records.remove(name);
        if let Some(owner) = old.as_ref().and_then(|it| it.owner.as_ref())
            && let Some(racks) = self.by_owner.get_mut(&owner.uid)
        {
            racks.remove(name);
            if racks.is_empty() {
                self.by_owner.remove(&owner.uid);
            }
        }
        if let Some(rack) = rack {
            let new = digest(rack, old.as_ref());
            if let Some(owner) = &new.owner {
                self.by_owner.entry(owner.uid.clone()).or_default().insert(name.clone());
            }
            self.records.insert(name.clone(), new);
        }
        old
    }

    /// Records a rack's health, and returns the rack if that has changed it.
    pub fn set_health(&mut self, name: &Name, health: RackHealth) -> Option<&RackRecord> {
        let rack = self.records.get_mut(name).filter(|it| it.health.as_ref() != Some(&health))?;
        rack.health = Some(health);
        Some(rack)
    }
}

fn digest(rack: &SgpuRack, old: Option<&RackRecord>) -> RackRecord {
    let meta = &rack.metadata;
    RackRecord {
        meta: Meta::of(meta),
        owner: inventory_of(meta)
            .map(|(name, uid)| InstanceReference { name: name.into(), uid: uid.into() }),
        group: rack.spec.identity.rack_group.clone(),
        profile: rack.spec.profile_ref.clone(),
        labels: LABELS.map(|key| (key, label(meta, key).map(Into::into))),
        annotated_uid: annotation(meta, INVENTORY_UID).map(Into::into),
        fingerprint: fingerprint(&rack.spec),
        status: rack.status.clone(),
        health: old.and_then(|old| old.health.clone()),
    }
}

pub(super) fn fingerprint(spec: &RackSpec) -> u64 {
    let slots: Vec<_> = spec.nodes.iter().map(|slot| (slot.index, &slot.gpus)).collect();
    FixedState::default().hash_one((&spec.inventory_ref, &spec.profile_ref, &spec.identity, slots))
}
