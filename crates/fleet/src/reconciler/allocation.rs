//! Which Node gets which slot, and when it loses it.

use k8s_openapi::api::core::v1::Node;
use quotum_api::Kind;
use quotum_reconcile::{Context, Name};

use super::bindings::Binding;
use super::nodes::{Eligibility, NodeRecord};
use super::plan::Disposition;
use super::{FleetReconciler, virtual_nodes};

impl FleetReconciler {
    pub(super) fn set_node(&mut self, name: &Name, node: &Node, context: &mut Context) {
        let is_new = self.nodes.get(name).is_none();
        if !self.nodes.observe(name, node) {
            return;
        }
        // A virtual Node is on no waiting list, so its rack has to look for it.
        if is_new
            && virtual_nodes::is_virtual_node(&node.metadata)
            && let Some((rack, _)) = virtual_nodes::parse_name(name)
        {
            context.mark(Kind::SgpuRack, &rack);
        }
        self.refresh_eligibility(name, context);
    }

    pub(super) fn remove_node(&mut self, name: &Name, context: &mut Context) {
        self.refresh_eligibility(name, context);
        self.set_eligibility(name, None);
        self.nodes.remove(name);
    }

    /// Works out a Node's groups again, after a change to it, its bindings or the groups.
    pub(super) fn refresh_eligibility(&mut self, name: &Name, context: &mut Context) {
        let Some(node) = self.nodes.get(name) else { return };
        let bindings = self.bindings.of_node(&node.digest.uid);
        let groups = match &node.digest.selectable_labels {
            _ if node.digest.is_virtual => {
                let location =
                    virtual_nodes::parse_name(name).and_then(|(rack, _)| self.groups.locate(&rack));
                location.map_or(0, |it| 1 << it.group)
            }
            Some(labels) => (self.groups.iter().enumerate())
                .filter(|(_, it)| !it.group.has_virtual_nodes && it.group.selects(labels))
                .fold(0, |mask, (position, _)| mask | 1 << position),
            None => 0,
        };
        let eligibility =
            Eligibility { groups, is_free: bindings.is_empty() && !node.digest.is_virtual };
        bindings.iter().for_each(|it| context.mark(Kind::SgpuRack, &it.rack));
        context.mark(Kind::Node, name);
        self.set_eligibility(name, Some(eligibility));
    }

    fn set_eligibility(&mut self, name: &Name, new: Option<Eligibility>) {
        if let Some((created, old)) = self.nodes.set_eligibility(name, new) {
            let [from, to] = [old, new].map(|it| it.and_then(Eligibility::waits_for));
            self.groups.move_waiting((created, name.clone()), from, to);
        }
    }

    /// Gives each waiting Node the lowest free slot of its group.
    pub(super) fn allocate(&mut self, context: &mut Context) {
        for group in 0..self.groups.count() {
            while let Some((node, rack)) = self.groups[group].next_candidate() {
                let slot = self.bindings.lowest_free_slot(&rack);
                let size = self.groups[group].group.profile.nodes_per_rack();
                match self.disposition(&rack) {
                    Disposition::Wanted(_) if slot < size => {
                        self.reserve_slot(&rack, slot, &node, context);
                    }
                    _ => self.groups.set_vacant(&rack, false),
                }
            }
        }
        let recounted = self.nodes.take_recounted_groups();
        for (position, group) in self.groups.iter().enumerate() {
            if recounted & 1 << position != 0 {
                context.mark_for_report(Kind::SgpuInventory, &group.inventory);
            }
        }
    }

    pub(super) fn reserve_slot(
        &mut self,
        rack: &Name,
        slot: i32,
        node: &Name,
        context: &mut Context,
    ) {
        let Some(node_uid) = self.nodes.get(node).map(|it| it.digest.uid.clone()) else {
            debug_assert!(false, "{node} is given a slot, and is not known");
            return;
        };
        let (rack, node) = (rack.clone(), node.clone());
        self.bindings.insert(Binding {
            rack,
            slot,
            node: node.clone(),
            node_uid,
            is_written: false,
        });
        self.refresh_eligibility(&node, context);
    }

    pub(super) fn release(&mut self, binding: &Binding, context: &mut Context) {
        self.bindings.remove(&binding.rack, binding.slot);
        self.groups.set_vacant(&binding.rack, true);
        self.refresh_eligibility(&binding.node, context);
    }

    /// The Node of a binding, unless the Node with that UID is gone.
    pub(super) fn bound_node(&self, binding: &Binding) -> Option<&NodeRecord> {
        self.nodes.get(&binding.node).filter(|it| it.digest.uid == binding.node_uid)
    }

    pub(super) fn is_duplicate(&self, binding: &Binding) -> bool {
        self.bindings.of_node(&binding.node_uid).len() > 1
    }

    /// Whether the binding is to stay, given the disposition of its rack.
    pub(super) fn is_valid(&self, binding: &Binding, disposition: Disposition) -> bool {
        let Disposition::Wanted(location) = disposition else {
            return binding.is_written && matches!(disposition, Disposition::Unmanaged);
        };
        let group = &self.groups[location.group].group;
        let fits = |node: &NodeRecord| {
            if node.digest.is_virtual || group.has_virtual_nodes {
                let is_its_own = binding.node == virtual_nodes::name(&binding.rack, binding.slot);
                node.digest.is_virtual && group.has_virtual_nodes && is_its_own
            } else if self.is_duplicate(binding) {
                // Which of the two is right is for a person to say.
                binding.is_written
            } else {
                node.eligibility.is_some_and(|it| it.groups & 1 << location.group != 0)
            }
        };
        binding.slot < group.profile.nodes_per_rack() && self.bound_node(binding).is_some_and(fits)
    }

    /// Whether the binding's Node shows nothing of it any more, so that it may be cleared.
    pub(super) fn is_vacated(&self, binding: &Binding) -> bool {
        self.bound_node(binding).is_none_or(|node| match node.digest.is_virtual {
            true => self.slot_for(&binding.node).is_some(),
            false => {
                !node.digest.shows(binding)
                    && (!node.digest.is_simulated() || self.is_duplicate(binding))
            }
        })
    }
}
