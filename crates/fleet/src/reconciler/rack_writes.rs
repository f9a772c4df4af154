//! The writes that bring a rack into line with the plan.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::Kind;
use quotum_api::mokka::names::annotations::INVENTORY_UID;
use quotum_api::mokka::names::labels::{INVENTORY, RACK_GROUP, RACK_INDEX};
use quotum_api::mokka::names::{INVENTORY_FINALIZER, RACK_FINALIZER};
use quotum_api::mokka::{InstanceReference, SgpuRack};
use quotum_reconcile::{Change, Context, Name, Step};
use serde_json::{Value, json};

use super::bindings::Binding;
use super::groups::RackLocation;
use super::plan::Disposition;
use super::racks::fingerprint;
use super::{FleetReconciler, virtual_nodes};
use crate::{Group, labels};

impl FleetReconciler {
    pub(super) fn set_rack(&mut self, name: &Name, rack: Option<&SgpuRack>, context: &mut Context) {
        let old = self.racks.replace(name, rack);
        let new = self.racks.get(name);
        if let Some(owner) = old.as_ref().and_then(|it| it.owner.as_ref())
            && new.and_then(|it| it.owner.as_ref()) != Some(owner)
        {
            context.mark(Kind::SgpuInventory, &Name::global(&owner.name));
            context.mark_for_report(Kind::SgpuInventory, &Name::global(&owner.name));
        }
        if let Some(location) = self.groups.locate(name) {
            context.mark_for_report(Kind::SgpuInventory, &self.groups[location.group].inventory);
        }
        let concerns_nodes = old.as_ref().zip(new).is_none_or(|(old, new)| {
            (&old.profile, old.meta.is_deleting, &old.owner)
                != (&new.profile, new.meta.is_deleting, &new.owner)
        });
        // Once we have let go of a rack, its slots hold nobody.
        let is_let_go = self
            .racks
            .get(name)
            .is_none_or(|it| it.meta.is_deleting && !it.meta.has(RACK_FINALIZER));
        self.read_bindings(name, if is_let_go { None } else { rack }, context);
        if concerns_nodes {
            self.bindings.in_rack(name).for_each(|it| context.mark(Kind::Node, &it.node));
        }
        self.groups.set_vacant(name, true);
        context.mark(Kind::SgpuRack, name);
        context.mark_for_report(Kind::SgpuRack, name);
    }

    /// Takes in a rack's bindings. A reservation outlives a version that leaves its slot empty.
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
            if let Some(displaced) = displaced
                && displaced.node != node
            {
                self.refresh_eligibility(&displaced.node, context);
            }
            self.refresh_eligibility(&node, context);
        }
    }

    pub(super) fn rack_step(&mut self, name: &Name, context: &mut Context) -> Option<Step> {
        let disposition = self.disposition(name);
        self.revise_reservations(name, disposition, context);
        self.update_health(name, context);
        match disposition {
            Disposition::Wanted(location) => self.render(name, location),
            Disposition::Unwanted if self.bindings.in_rack(name).all(|it| self.is_vacated(it)) => {
                let meta = &self.racks.get(name)?.meta;
                if meta.is_deleting {
                    meta.set_named_finalizer(RACK_FINALIZER, false)
                } else {
                    Some(Change::Delete.into())
                }
            }
            Disposition::Unwanted | Disposition::Unmanaged => None,
        }
    }

    fn revise_reservations(
        &mut self,
        name: &Name,
        disposition: Disposition,
        context: &mut Context,
    ) {
        let location =
            if let Disposition::Wanted(location) = disposition { Some(location) } else { None };
        // A reservation that may have been written has to stay, or its Node could get two slots.
        if !context.work_queue.is_in_doubt(&name.key(Kind::SgpuRack)) {
            let invalid = self
                .bindings
                .in_rack(name)
                .filter(|it| !it.is_written && !self.is_valid(it, disposition));
            for binding in invalid.cloned().collect::<Vec<_>>() {
                self.release(&binding, context);
            }
        }
        let group =
            location.map(|it| &self.groups[it.group].group).filter(|it| it.has_virtual_nodes);
        for slot in 0..group.map_or(0, |it| it.profile.nodes_per_rack()) {
            if self.bindings.in_slot(name, slot).is_none() {
                let node = virtual_nodes::name(name, slot);
                match self.nodes.get(&node).map(|it| &it.digest) {
                    Some(it) if it.is_virtual && self.bindings.of_node(&it.uid).is_empty() => {
                        self.reserve_slot(name, slot, &node, context);
                    }
                    Some(_) => {}
                    None => context.mark(Kind::Node, &node),
                }
            }
        }
    }

    /// Whether the inventory has its finalizer, without which it could vanish before its racks.
    pub(super) fn may_create_in(&self, location: RackLocation) -> bool {
        let inventory = self.inventories.get(&self.groups[location.group].inventory);
        inventory.is_some_and(|it| it.meta.has(INVENTORY_FINALIZER))
    }

    pub(super) fn is_as_rendered(&mut self, name: &Name, location: RackLocation) -> bool {
        self.racks
            .get(name)
            .is_some_and(|rack| rack.fingerprint == self.groups.fingerprint(location))
    }

    fn render(&mut self, name: &Name, location: RackLocation) -> Option<Step> {
        let is_as_rendered = self.is_as_rendered(name, location);
        let (group, rack) = (&self.groups[location.group].group, self.racks.get(name));
        let size = group.profile.nodes_per_rack();
        let (kept, ended): (Vec<_>, Vec<_>) = self.bindings.in_rack(name).partition(|it| {
            (!it.is_written && it.slot < size)
                || self.is_valid(it, Disposition::Wanted(location))
                || !self.is_vacated(it)
        });
        let labels = rack_labels(group, location.index);
        let is_settled = is_as_rendered && ended.is_empty() && kept.iter().all(|it| it.is_written);
        if let Some(rack) = rack.filter(|it| {
            is_settled
                && it.labels == labels
                && it.annotated_uid.as_ref() == Some(&group.inventory.uid)
        }) {
            return rack.meta.set_named_finalizer(RACK_FINALIZER, true);
        }
        // A slot goes only when its Node has left it.
        if kept.iter().any(|it| it.slot >= size)
            || (rack.is_none() && !self.may_create_in(location))
        {
            return None;
        }
        let mut spec = group.render(location.index);
        for binding in kept {
            let (name, uid) = (binding.node.name.to_string(), binding.node_uid.to_string());
            spec.nodes.get_mut(binding.slot as usize)?.node_ref =
                Some(InstanceReference { name, uid });
        }
        let labels: Value = labels.into_iter().filter(|(_, value)| value.is_some()).collect();
        let mut object = json!({"metadata": {"labels": labels, "annotations": {INVENTORY_UID: group.inventory.uid}}, "spec": spec});
        let (exists, owner) = (rack.is_some(), owner_reference(&group.inventory));
        self.groups.set_fingerprint(location, fingerprint(&spec));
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

/// The labels of a rack. The inventory's name is left out if it is too long for one.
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
