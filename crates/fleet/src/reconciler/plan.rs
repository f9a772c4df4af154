//! Following a new plan or new rulings, and what the plan means for each rack.

use std::collections::BTreeSet;

use quotum_api::Kind;
use quotum_reconcile::{Context, Name};

use super::groups::RackLocation;
use super::{FleetReconciler, virtual_nodes};

/// What the plan means for a rack.
#[derive(Clone, Copy)]
pub(super) enum Disposition {
    Wanted(RackLocation),
    /// The rack's inventory or profile is at fault, or the rack is somebody else's. Its bindings stay as they are.
    Unmanaged,
    Unwanted,
}

impl FleetReconciler {
    pub(super) fn disposition(&self, name: &Name) -> Disposition {
        let location = self.groups.locate(name);
        let Some(rack) = self.racks.get(name) else {
            return location.map_or(Disposition::Unwanted, Disposition::Wanted);
        };
        let (Some(owner), false) = (&rack.owner, rack.meta.is_deleting) else {
            return if rack.meta.is_deleting {
                Disposition::Unwanted
            } else {
                Disposition::Unmanaged
            };
        };
        if let Some(location) = location {
            let is_ours = self.groups[location.group].group.inventory == *owner;
            return if is_ours { Disposition::Wanted(location) } else { Disposition::Unmanaged };
        }
        let inventory =
            self.plan.get(&owner.name).filter(|it| it.reference == *owner && !it.is_deleting);
        let is_at_fault = inventory.is_some_and(|it| {
            it.refusal.is_some()
                || it.groups.get(&rack.group).is_some_and(|(_, group)| group.is_err())
        });
        if is_at_fault { Disposition::Unmanaged } else { Disposition::Unwanted }
    }

    pub(super) fn replan(&mut self, context: &mut Context) {
        let (old, new) = (&self.plan, self.declared.plan());
        let names = old.keys().chain(new.keys());
        let changed: BTreeSet<_> =
            names.filter(|it| old.get(*it) != new.get(*it)).cloned().collect();
        if changed.is_empty() {
            return;
        }
        // What was wanted before may have reservations, and what was there may have to go.
        let earlier: Vec<_> = changed.iter().flat_map(|name| self.racks_of(name)).collect();
        self.plan = new;
        // Positions change, so all that is counted by them starts afresh.
        self.groups.rebuild(&self.plan);
        self.nodes.reset_counts();
        for name in self.nodes.sorted_names() {
            self.refresh_eligibility(&name, context);
        }
        changed.iter().for_each(|name| self.mark_inventory(name, context));
        earlier.iter().for_each(|name| self.mark_rack(name, context));
    }

    /// An inventory's racks: those that the plan wants, then those that exist.
    fn racks_of(&self, inventory: &str) -> Vec<Name> {
        let groups = self.groups.iter().filter(|it| *it.inventory.name == *inventory);
        let owned = self.plan.get(inventory).map(|it| self.racks.owned_by(&it.reference.uid));
        groups.flat_map(|it| &it.racks).chain(owned.into_iter().flatten()).cloned().collect()
    }

    /// Marks all the objects of an inventory: virtual Nodes first, so that a rack is made with its bindings.
    pub(super) fn mark_inventory(&self, name: &str, context: &mut Context) {
        context.mark_for_report(Kind::SgpuInventory, &Name::global(name));
        for state in self
            .groups
            .iter()
            .filter(|it| *it.inventory.name == *name && it.group.has_virtual_nodes)
        {
            for rack in &state.racks {
                let slots = 0..state.group.profile.nodes_per_rack();
                slots.for_each(|slot| context.mark(Kind::Node, &virtual_nodes::name(rack, slot)));
            }
        }
        self.racks_of(name).iter().for_each(|rack| self.mark_rack(rack, context));
    }

    fn mark_rack(&self, name: &Name, context: &mut Context) {
        context.mark(Kind::SgpuRack, name);
        self.bindings.in_rack(name).for_each(|it| context.mark(Kind::Node, &it.node));
    }

    /// Judges the policies again, and marks the Nodes whose count of working GPUs may differ.
    pub(super) fn judge_policies(&mut self, context: &mut Context) {
        let old = std::mem::replace(&mut self.rulings, self.declared.judge(&self.plan));
        for (name, verdict) in &self.rulings.verdicts {
            if old.verdicts.get(name) != Some(verdict) {
                let name = Name::global(name);
                self.policies.entry(name.clone()).and_modify(|policy| policy.is_reported = false);
                context.mark_for_report(Kind::SgpuRuntimePolicy, &name);
            }
        }
        for policy in self.rulings.health_changes(&old) {
            for state in
                self.groups.iter().filter(|it| it.group.inventory.name == policy.target.name)
            {
                let id = &state.group.id;
                for (rack, index) in
                    state.racks.iter().zip(0..).filter(|(_, index)| policy.selects(id, &[*index]))
                {
                    let selected = self
                        .bindings
                        .in_rack(rack)
                        .filter(|it| policy.selects(id, &[index, it.slot]));
                    selected.for_each(|it| context.mark(Kind::Node, &it.node));
                }
            }
        }
    }
}
