//! Following a new plan or new rulings, and what the plan means for each rack.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use quotum_api::Kind;
use quotum_reconcile::{Context, Name};

use crate::Group;
use crate::labels::{Labels, self};
use super::{FleetReconciler, virtual_nodes};

#[derive(Clone)]
pub(super) struct GroupState {
    pub group: Arc<Group>,
    pub inventory: Name,
    /// What a bound Node says of its hardware.
    pub labels: Labels,
    /// By index.
    pub racks: Vec<Name>,
    /// Of the racks that have been rendered, by index. Rendering is dear.
    pub fingerprints: HashMap<i32, u64>,
    /// The racks that may have a free slot.
    pub vacant: BTreeSet<i32>,
    /// The unbound Nodes that match this group alone, oldest first.
    pub waiting: BTreeSet<(Timestamp, Name)>,
}

/// The place of a rack in the plan.
#[derive(Clone, Copy)]
pub(super) struct Berth {
    pub group: usize,
    pub index: i32,
}

#[derive(Clone, Copy)]
pub(super) enum Fate {
    Wanted(Berth),
    /// Its inventory or profile is at fault, or it is somebody else's. Its bindings stand.
    LeftAlone,
    Doomed,
}

impl GroupState {
    fn new(group: &Arc<Group>) -> Self {
        Self {
            group: group.clone(),
            inventory: Name::global(&group.inventory.name),
            labels: labels::of(group),
            racks: (0..group.racks).map(|index| Name::global(&group.rack_name(index))).collect(),
            fingerprints: HashMap::default(),
            vacant: (0..group.racks).collect(),
            waiting: BTreeSet::new(),
        }
    }
}

impl FleetReconciler {
    pub(super) fn fate(&self, name: &Name) -> Fate {
        let berth = self.berths.get(name).copied();
        let Some(rack) = self.racks.get(name) else {
            return berth.map_or(Fate::Doomed, Fate::Wanted);
        };
        let (Some(owner), false) = (&rack.owner, rack.meta.is_deleting) else {
            return if rack.meta.is_deleting { Fate::Doomed } else { Fate::LeftAlone };
        };
        if let Some(berth) = berth {
            let is_ours = self.groups[berth.group].group.inventory == *owner;
            return if is_ours { Fate::Wanted(berth) } else { Fate::LeftAlone };
        }
        let inventory =
            self.plan.get(&owner.name).filter(|it| it.reference == *owner && !it.is_deleting);
        let is_at_fault = inventory.is_some_and(|it| {
            it.refusal.is_some()
                || it.groups.get(&rack.group).is_some_and(|(_, group)| group.is_err())
        });
        if is_at_fault { Fate::LeftAlone } else { Fate::Doomed }
    }

    pub(super) fn replan(&mut self, context: &mut Context) {
        let (old, new) = (&self.plan, self.declared.plan());
        let names = old.keys().chain(new.keys());
        let changed: BTreeSet<_> =
            names.filter(|it| old.get(*it) != new.get(*it)).cloned().collect();
        if changed.is_empty() {
            return;
        }
        // What was wanted before may have claims, and what was there may have to go.
        let earlier: Vec<_> = changed.iter().flat_map(|name| self.racks_of(name)).collect();
        self.plan = new;
        self.regroup();
        let mut nodes: Vec<_> = self.nodes.keys().cloned().collect();
        nodes.sort_unstable();
        nodes.iter().for_each(|name| self.restand(name, context));
        changed.iter().for_each(|name| self.stir_inventory(name, context));
        earlier.iter().for_each(|name| self.stir_rack(name, context));
    }

    /// Positions change, so all that is counted by them starts afresh.
    fn regroup(&mut self) {
        let mut old = std::mem::take(&mut self.groups);
        for group in self.plan.values().flat_map(|inventory| inventory.admitted_groups()) {
            let same = old.iter().position(|it| it.group == *group).map(|at| old.swap_remove(at));
            let state = same.unwrap_or_else(|| GroupState::new(group));
            self.groups.push(GroupState { waiting: BTreeSet::new(), ..state });
        }
        self.berths.clear();
        for (group, state) in self.groups.iter().enumerate() {
            let racks = state.racks.iter().zip(0..);
            self.berths.extend(racks.map(|(name, index)| (name.clone(), Berth { group, index })));
        }
        self.census.clear();
        self.nodes.values_mut().for_each(|node| node.standing = None);
        self.recounted = u64::MAX;
    }

    /// Those that the plan wants, then those that exist.
    fn racks_of(&self, inventory: &str) -> Vec<Name> {
        let groups = self.groups.iter().filter(|it| *it.inventory.name == *inventory);
        let owned =
            self.plan.get(inventory).and_then(|it| self.racks_by_owner.get(&it.reference.uid));
        groups.flat_map(|it| &it.racks).chain(owned.into_iter().flatten()).cloned().collect()
    }

    /// Virtual Nodes go first, so that a rack can be created with its bindings.
    pub(super) fn stir_inventory(&self, name: &str, context: &mut Context) {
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
        self.racks_of(name).iter().for_each(|rack| self.stir_rack(rack, context));
    }

    fn stir_rack(&self, name: &Name, context: &mut Context) {
        context.mark(Kind::SgpuRack, name);
        self.bindings.in_rack(name).for_each(|it| context.mark(Kind::Node, &it.node));
    }

    /// Only the Nodes whose count of working GPUs may differ are looked at.
    pub(super) fn rejudge(&mut self, context: &mut Context) {
        let old = std::mem::replace(&mut self.rulings, self.declared.judge(&self.plan));
        for (name, verdict) in &self.rulings.verdicts {
            if old.verdicts.get(name) != Some(verdict) {
                let name = Name::global(name);
                self.policies.entry(name.clone()).and_modify(|policy| policy.is_told = false);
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
