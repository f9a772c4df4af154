//! Which Node gets which slot, and when it loses it.

use quotum_api::Kind;
use quotum_reconcile::{Context, Name};

use super::bindings::Binding;
use super::groups::Fate;
use super::node::NodeRecord;
use super::{FleetReconciler, virtual_nodes};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Standing {
    /// The groups that the Node matches.
    pub groups: u64,
    /// It has no slot, and none that is meant for it.
    pub is_free: bool,
}

impl Standing {
    pub fn is_ambiguous(self) -> bool {
        self.is_free && self.groups.count_ones() > 1
    }

    fn waits_for(self) -> Option<usize> {
        (self.is_free && self.groups.is_power_of_two()).then(|| self.groups.ilog2() as usize)
    }
}

impl FleetReconciler {
    /// After a change to a Node, to its bindings or to the groups.
    pub(super) fn restand(&mut self, name: &Name, context: &mut Context) {
        let Some(node) = self.nodes.get(name) else { return };
        let bindings = self.bindings.of_node(&node.seen.uid);
        let groups = match &node.seen.offer {
            _ if node.seen.is_virtual => {
                let berth = virtual_nodes::place(name).and_then(|(rack, _)| self.berths.get(&rack));
                berth.map_or(0, |it| 1 << it.group)
            }
            Some(labels) => (self.groups.iter().enumerate())
                .filter(|(_, it)| !it.group.has_virtual_nodes && it.group.selects(labels))
                .fold(0, |mask, (position, _)| mask | 1 << position),
            None => 0,
        };
        let standing = Standing { groups, is_free: bindings.is_empty() && !node.seen.is_virtual };
        bindings.iter().for_each(|it| context.mark(Kind::SgpuRack, &it.rack));
        context.mark(Kind::Node, name);
        self.set_standing(name, Some(standing));
    }

    pub(super) fn set_standing(&mut self, name: &Name, new: Option<Standing>) {
        let Some(node) = self.nodes.get_mut(name).filter(|node| node.standing != new) else {
            return;
        };
        let (old, turn) =
            (std::mem::replace(&mut node.standing, new), (node.seen.created, name.clone()));
        for (standing, change) in old.map(|it| (it, -1)).into_iter().chain(new.map(|it| (it, 1))) {
            *self.census.entry(standing).or_default() += change;
            self.recounted |= standing.groups;
        }
        if let Some(group) = old.and_then(Standing::waits_for) {
            self.groups[group].waiting.remove(&turn);
        }
        if let Some(group) = new.and_then(Standing::waits_for) {
            self.groups[group].waiting.insert(turn);
        }
    }

    /// Gives each waiting Node the lowest free slot of its group.
    pub(super) fn allocate(&mut self, context: &mut Context) {
        for group in 0..self.groups.len() {
            while let (Some((_, node)), Some(index)) =
                (self.groups[group].waiting.first(), self.groups[group].vacant.first())
            {
                let state = &self.groups[group];
                let (node, rack) = (node.clone(), state.racks[*index as usize].clone());
                let (slot, size) =
                    (self.bindings.lowest_free_slot(&rack), state.group.profile.nodes_per_rack());
                match self.fate(&rack) {
                    Fate::Wanted(_) if slot < size => self.claim(&rack, slot, &node, context),
                    _ => _ = self.groups[group].vacant.pop_first(),
                }
            }
            if self.recounted & 1 << group != 0 {
                context.mark_for_report(Kind::SgpuInventory, &self.groups[group].inventory);
            }
        }
        self.recounted = 0;
    }

    pub(super) fn claim(&mut self, rack: &Name, slot: i32, node: &Name, context: &mut Context) {
        let Some(node_uid) = self.nodes.get(node).map(|it| it.seen.uid.clone()) else { return };
        let (rack, node) = (rack.clone(), node.clone());
        self.bindings.insert(Binding {
            rack,
            slot,
            node: node.clone(),
            node_uid,
            is_written: false,
        });
        self.restand(&node, context);
    }

    pub(super) fn release(&mut self, binding: &Binding, context: &mut Context) {
        self.bindings.remove(&binding.rack, binding.slot);
        self.offer_slots(&binding.rack);
        self.restand(&binding.node, context);
    }

    pub(super) fn offer_slots(&mut self, rack: &Name) {
        if let Some(berth) = self.berths.get(rack) {
            self.groups[berth.group].vacant.insert(berth.index);
        }
    }

    /// Absent if that UID is gone.
    pub(super) fn bound_node(&self, binding: &Binding) -> Option<&NodeRecord> {
        self.nodes.get(&binding.node).map(|it| &**it).filter(|it| it.seen.uid == binding.node_uid)
    }

    pub(super) fn is_duplicate(&self, binding: &Binding) -> bool {
        self.bindings.of_node(&binding.node_uid).len() > 1
    }

    /// Whether the binding is to stay, given the fate of its rack.
    pub(super) fn stands(&self, binding: &Binding, fate: Fate) -> bool {
        let Fate::Wanted(berth) = fate else {
            return binding.is_written && matches!(fate, Fate::LeftAlone);
        };
        let group = &self.groups[berth.group].group;
        let fits = |node: &NodeRecord| {
            if node.seen.is_virtual || group.has_virtual_nodes {
                let is_its_own = binding.node == virtual_nodes::name(&binding.rack, binding.slot);
                node.seen.is_virtual && group.has_virtual_nodes && is_its_own
            } else if self.is_duplicate(binding) {
                // Which of the two is right is for a person to say.
                binding.is_written
            } else {
                node.standing.is_some_and(|it| it.groups & 1 << berth.group != 0)
            }
        };
        binding.slot < group.profile.nodes_per_rack() && self.bound_node(binding).is_some_and(fits)
    }

    /// Whether its Node shows nothing of the binding any more, so that it may be cleared.
    pub(super) fn is_vacated(&self, binding: &Binding) -> bool {
        self.bound_node(binding).is_none_or(|node| match node.seen.is_virtual {
            true => self.home_of(&binding.node).is_some(),
            false => {
                !node.seen.shows(binding)
                    && (!node.seen.is_simulated() || self.is_duplicate(binding))
            }
        })
    }
}
