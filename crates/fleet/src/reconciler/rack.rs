//! What is kept of a rack, and the writes that bring it into line with the plan.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::meta::{annotation, label};
use quotum_api::mokka::names::annotations::INVENTORY_UID;
use quotum_api::mokka::names::labels::{INVENTORY, RACK_GROUP, RACK_INDEX};
use quotum_api::mokka::names::{INVENTORY_FINALIZER, RACK_FINALIZER};
use quotum_api::mokka::{InstanceReference, ProfileRevision, RackSpec, RackStatus, SgpuRack};
use serde_json::{Value, json};
use quotum_reconcile::{Change, Context, Meta, Name, Step};

use crate::{Group, labels};
use super::bindings::Binding;
use super::groups::{Berth, Fate, GroupState};
use super::health::Health;
use super::{FleetReconciler, virtual_nodes};

const LABELS: [&str; 3] = [INVENTORY, RACK_GROUP, RACK_INDEX];

#[derive(Clone)]
pub(super) struct RackRecord {
    pub meta: Meta,
    pub owner: Option<InstanceReference>,
    pub group: String,
    pub profile: ProfileRevision,
    labels: [(&'static str, Option<String>); 3],
    annotated_uid: Option<String>,
    /// Stands for its spec, less the bindings.
    fingerprint: u64,
    pub status: RackStatus,
    /// Absent until it has been looked at.
    pub health: Option<Health>,
}

impl FleetReconciler {
    pub(super) fn set_rack(&mut self, name: &Name, rack: Option<&SgpuRack>, context: &mut Context) {
        let old = self.racks.remove(name);
        let new = rack.map(|rack| digest(rack, old.as_ref()));
        let [old_owner, new_owner] =
            [&old, &new].map(|it| it.as_ref().and_then(|it| it.owner.as_ref()));
        if old_owner != new_owner {
            self.change_owner(name, old_owner, new_owner, context);
        }
        if let Some(berth) = self.berths.get(name) {
            context.mark_for_report(Kind::SgpuInventory, &self.groups[berth.group].inventory);
        }
        let concerns_nodes = old.as_ref().zip(new.as_ref()).is_none_or(|(old, new)| {
            (&old.profile, old.meta.is_deleting, &old.owner)
                != (&new.profile, new.meta.is_deleting, &new.owner)
        });
        self.racks.extend(new.map(|new| (name.clone(), new)));
        // Once we have let go of a rack, its slots hold nobody.
        let is_let_go = self
            .racks
            .get(name)
            .is_none_or(|it| it.meta.is_deleting && !it.meta.has(RACK_FINALIZER));
        self.read_bindings(name, rack.filter(|_| !is_let_go), context);
        if concerns_nodes {
            self.bindings.in_rack(name).for_each(|it| context.mark(Kind::Node, &it.node));
        }
        self.offer_slots(name);
        context.mark(Kind::SgpuRack, name);
        context.mark_for_report(Kind::SgpuRack, name);
    }

    fn change_owner(
        &mut self,
        rack: &Name,
        old: Option<&InstanceReference>,
        new: Option<&InstanceReference>,
        context: &mut Context,
    ) {
        if let Some(old) = old
            && let Some(racks) = self.racks_by_owner.get_mut(&old.uid)
        {
            racks.remove(rack);
            if racks.is_empty() {
                self.racks_by_owner.remove(&old.uid);
            }
            context.mark(Kind::SgpuInventory, &Name::global(&old.name));
            context.mark_for_report(Kind::SgpuInventory, &Name::global(&old.name));
        }
        if let Some(new) = new {
            self.racks_by_owner.entry(new.uid.clone()).or_default().insert(rack.clone());
        }
    }

    /// A claim outlives a version that leaves its slot empty.
    fn read_bindings(&mut self, name: &Name, rack: Option<&SgpuRack>, context: &mut Context) {
        let slots = rack.iter().flat_map(|it| &it.spec.nodes);
        let mut written: Vec<_> =
            slots.filter_map(|it| Some((it.index, it.node_ref.as_ref()?))).collect();
        written.sort_by_key(|(slot, _)| *slot);
        let is_cleared = |it: &&Binding| {
            (it.is_written || rack.is_none())
                && written.binary_search_by_key(&it.slot, |(slot, _)| *slot).is_err()
        };
        let cleared: Vec<_> = self.bindings.in_rack(name).filter(is_cleared).cloned().collect();
        cleared.iter().for_each(|binding| self.release(binding, context));
        for (slot, InstanceReference { name: node, uid }) in written {
            let known = self.bindings.in_slot(name, slot);
            if known
                .is_some_and(|it| it.is_written && *it.node_uid == **uid && *it.node.name == **node)
            {
                continue;
            }
            let (rack, node, node_uid) = (name.clone(), Name::global(node), uid.as_str().into());
            let displaced = self.bindings.insert(Binding {
                rack,
                slot,
                node: node.clone(),
                node_uid,
                is_written: true,
            });
            displaced
                .iter()
                .filter(|it| it.node != node)
                .for_each(|it| self.restand(&it.node, context));
            self.restand(&node, context);
        }
    }

    pub(super) fn rack_step(&mut self, name: &Name, context: &mut Context) -> Option<Step> {
        let fate = self.fate(name);
        self.revise_claims(name, fate, context);
        self.review(name, context);
        match fate {
            Fate::Wanted(berth) => self.render(name, berth),
            Fate::Doomed if self.bindings.in_rack(name).all(|it| self.is_vacated(it)) => {
                let meta = &self.racks.get(name)?.meta;
                if meta.is_deleting {
                    meta.set_named_finalizer(RACK_FINALIZER, false)
                } else {
                    Some(Change::Delete.into())
                }
            }
            Fate::Doomed | Fate::LeftAlone => None,
        }
    }

    fn revise_claims(&mut self, name: &Name, fate: Fate, context: &mut Context) {
        let berth = if let Fate::Wanted(berth) = fate { Some(berth) } else { None };
        // A claim that may have been written has to be seen through, or its Node could get two slots.
        if !context.work_queue.is_in_doubt(&name.key(Kind::SgpuRack)) {
            let void =
                self.bindings.in_rack(name).filter(|it| !it.is_written && !self.stands(it, fate));
            void.cloned().collect::<Vec<_>>().iter().for_each(|claim| self.release(claim, context));
        }
        let group = berth.map(|it| &self.groups[it.group].group).filter(|it| it.has_virtual_nodes);
        for slot in 0..group.map_or(0, |it| it.profile.nodes_per_rack()) {
            if self.bindings.in_slot(name, slot).is_none() {
                let node = virtual_nodes::name(name, slot);
                match self.nodes.get(&node).map(|it| &it.seen) {
                    Some(it) if it.is_virtual && self.bindings.of_node(&it.uid).is_empty() => {
                        self.claim(name, slot, &node, context);
                    }
                    Some(_) => {}
                    None => context.mark(Kind::Node, &node),
                }
            }
        }
    }

    /// Nothing is made for an inventory that could vanish without waiting for it to go.
    pub(super) fn may_create_in(&self, berth: Berth) -> bool {
        let inventory = self.inventories.get(&self.groups[berth.group].inventory);
        inventory.is_some_and(|it| it.meta.has(INVENTORY_FINALIZER))
    }

    pub(super) fn is_as_rendered(&mut self, name: &Name, berth: Berth) -> bool {
        let GroupState { group, fingerprints, .. } = &mut self.groups[berth.group];
        self.racks.get(name).is_some_and(|rack| {
            let rendered = fingerprints.entry(berth.index);
            rack.fingerprint == *rendered.or_insert_with(|| fingerprint(&group.render(berth.index)))
        })
    }

    fn render(&mut self, name: &Name, berth: Berth) -> Option<Step> {
        let is_as_rendered = self.is_as_rendered(name, berth);
        let (group, rack) = (&self.groups[berth.group].group, self.racks.get(name));
        let size = group.profile.nodes_per_rack();
        let (kept, ended): (Vec<_>, Vec<_>) = self.bindings.in_rack(name).partition(|it| {
            (!it.is_written && it.slot < size)
                || self.stands(it, Fate::Wanted(berth))
                || !self.is_vacated(it)
        });
        let labels = rack_labels(group, berth.index);
        let is_settled = is_as_rendered && ended.is_empty() && kept.iter().all(|it| it.is_written);
        if let Some(rack) = rack.filter(|it| {
            is_settled
                && it.labels == labels
                && it.annotated_uid.as_ref() == Some(&group.inventory.uid)
        }) {
            return rack.meta.set_named_finalizer(RACK_FINALIZER, true);
        }
        // A slot goes only when its Node has left it.
        if kept.iter().any(|it| it.slot >= size) || (rack.is_none() && !self.may_create_in(berth)) {
            return None;
        }
        let mut spec = group.render(berth.index);
        for binding in kept {
            let (name, uid) = (binding.node.name.to_string(), binding.node_uid.to_string());
            spec.nodes.get_mut(binding.slot as usize)?.node_ref =
                Some(InstanceReference { name, uid });
        }
        let labels: Value = labels.into_iter().filter(|(_, value)| value.is_some()).collect();
        let mut object = json!({"metadata": {"labels": labels, "annotations": {INVENTORY_UID: group.inventory.uid}}, "spec": spec});
        let (exists, owner) = (rack.is_some(), owner_reference(&group.inventory));
        self.groups[berth.group].fingerprints.insert(berth.index, fingerprint(&spec));
        if exists {
            return Some(Change::Patch(object).into());
        }
        (object["apiVersion"], object["kind"]) =
            (Kind::SgpuRack.api_version().into(), Kind::SgpuRack.name().into());
        let meta = &mut object["metadata"];
        (meta["name"], meta["finalizers"]) = (json!(*name.name), json!([RACK_FINALIZER]));
        meta["ownerReferences"] = json!([owner]);
        meta["ownerReferences"][0]["blockOwnerDeletion"] = true.into();
        Some(Change::Create(object).into())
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

fn fingerprint(spec: &RackSpec) -> u64 {
    let slots: Vec<_> = spec.nodes.iter().map(|slot| (slot.index, &slot.gpus)).collect();
    FixedState::default().hash_one((&spec.inventory_ref, &spec.profile_ref, &spec.identity, slots))
}

/// An inventory's name may be too long for a label.
pub(super) fn rack_labels(group: &Group, index: i32) -> [(&'static str, Option<String>); 3] {
    let inventory =
        Some(labels::fit(&group.inventory.name)).filter(|it| *it == group.inventory.name);
    [
        (INVENTORY, inventory),
        (RACK_GROUP, Some(group.id.clone())),
        (RACK_INDEX, Some(index.to_string())),
    ]
}

pub(super) fn owner_reference(inventory: &InstanceReference) -> Value {
    let kind = Kind::SgpuInventory;
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": inventory.name, "uid": inventory.uid, "controller": true})
}

/// The name and UID of the inventory that controls an object.
pub(super) fn inventory_of(meta: &ObjectMeta) -> Option<(&str, &str)> {
    let owner = meta.owner_references.iter().flatten().find(|it| it.controller == Some(true))?;
    let is_inventory = owner.kind == Kind::SgpuInventory.name()
        && owner.api_version == Kind::SgpuInventory.api_version();
    is_inventory.then_some((&owner.name, &owner.uid))
}
