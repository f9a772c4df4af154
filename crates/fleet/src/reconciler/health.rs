//! How far a rack and its Nodes are from the plan. Inventories add these up.

use quotum_api::Kind;
use quotum_reconcile::{Context, Name};

use crate::Fault;
use super::FleetReconciler;
use super::groups::Fate;
use super::projection::Projection;

/// The gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trouble {
    Duplicate,
    Gone,
    Conflicted,
    Incomplete,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Health {
    /// Its spec is yet to be written, or it is yet to go.
    pub is_pending: bool,
    pub bound: i32,
    /// Of the bound slots, those whose Node exists.
    pub live: i32,
    /// Each with the first Node that has it, the gravest first.
    pub troubles: Vec<(Trouble, Name)>,
}

impl Trouble {
    pub fn fault(self, node: &Name) -> Fault {
        let (reason, what) = match self {
            Self::Duplicate => ("DuplicateBindings", "is bound to more than one slot"),
            Self::Gone => ("InvalidBindings", "is bound, and no longer exists"),
            Self::Conflicted => (
                "NodeMetadataConflict",
                "has another value under a label or annotation of its binding",
            ),
            Self::Incomplete => ("ProjectionIncomplete", "does not yet show its binding as it is"),
        };
        Fault::new(reason, format!("the Node {node} {what}"))
    }
}

impl FleetReconciler {
    pub(super) fn review(&mut self, name: &Name, context: &mut Context) {
        let is_pending = match self.fate(name) {
            Fate::Wanted(berth) => !self.is_as_rendered(name, berth),
            fate => matches!(fate, Fate::Doomed),
        };
        let mut health = Health { is_pending, ..Health::default() };
        for binding in self.bindings.in_rack(name) {
            let node = self.bound_node(binding);
            health.is_pending |= !binding.is_written;
            health.bound += i32::from(binding.is_written);
            health.live += i32::from(binding.is_written && node.is_some());
            let trouble = match node.map(|it| it.projection) {
                _ if !binding.is_written => continue,
                _ if self.is_duplicate(binding) => Trouble::Duplicate,
                None => Trouble::Gone,
                Some(Projection::Conflicted) => Trouble::Conflicted,
                Some(Projection::Incomplete) => Trouble::Incomplete,
                Some(Projection::Complete) => continue,
            };
            if health.troubles.iter().all(|(known, _)| *known != trouble) {
                health.troubles.push((trouble, binding.node.clone()));
            }
        }
        health.troubles.sort_unstable();
        if let Some(rack) =
            self.racks.get_mut(name).filter(|it| it.health.as_ref() != Some(&health))
        {
            rack.health = Some(health);
            context.mark_for_report(Kind::SgpuRack, name);
            if let Some(owner) = &rack.owner {
                context.mark_for_report(Kind::SgpuInventory, &Name::global(&owner.name));
            }
        }
    }
}
