//! Which Node is in which slot, in both directions.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use quotum_reconcile::Name;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Binding {
    pub rack: Name,
    pub slot: i32,
    pub node: Name,
    pub node_uid: Arc<str>,
    /// Whether the rack shows the binding. Until then it is a reservation of the slot and the Node.
    pub is_written: bool,
}

#[derive(Clone, Default)]
pub(super) struct Bindings {
    by_rack: HashMap<Name, BTreeMap<i32, Binding>>,
    by_node_uid: HashMap<Arc<str>, Vec<Binding>>,
}

impl Bindings {
    pub fn in_rack(&self, rack: &Name) -> impl Iterator<Item = &Binding> {
        self.by_rack.get(rack).into_iter().flat_map(BTreeMap::values)
    }

    pub fn in_slot(&self, rack: &Name, slot: i32) -> Option<&Binding> {
        self.by_rack.get(rack)?.get(&slot)
    }

    pub fn lowest_free_slot(&self, rack: &Name) -> i32 {
        let Some(slots) = self.by_rack.get(rack) else { return 0 };
        let mut taken = slots.range(0..).map(|(slot, _)| *slot);
        (0..).find(|slot| taken.next() != Some(*slot)).unwrap_or(0)
    }

    /// The bindings of a Node. It has several only if somebody has edited the racks.
    pub fn of_node(&self, uid: &str) -> &[Binding] {
        self.by_node_uid.get(uid).map_or(&[], Vec::as_slice)
    }

    /// Adds a binding, and returns the one that was in its slot.
    pub fn insert(&mut self, binding: Binding) -> Option<Binding> {
        let displaced = self.remove(&binding.rack, binding.slot);
        let of_node = self.by_node_uid.entry(binding.node_uid.clone());
        of_node.or_insert_with(|| Vec::with_capacity(1)).push(binding.clone());
        self.by_rack.entry(binding.rack.clone()).or_default().insert(binding.slot, binding);
        displaced
    }

    pub fn remove(&mut self, rack: &Name, slot: i32) -> Option<Binding> {
        let slots = self.by_rack.get_mut(rack)?;
        let binding = slots.remove(&slot)?;
        if slots.is_empty() {
            self.by_rack.remove(rack);
        }
        let of_node = self.by_node_uid.get_mut(&binding.node_uid)?;
        of_node.retain(|it| *it != binding);
        if of_node.is_empty() {
            self.by_node_uid.remove(&binding.node_uid);
        }
        Some(binding)
    }
}
