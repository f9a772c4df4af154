//! How far a rack and its Nodes are from the plan. Inventories add these up.

use quotum_api::Kind;
use quotum_reconcile::{Context, Name};

use super::FleetReconciler;
use super::plan::Disposition;
use super::projection::Projection;
use crate::Fault;

/// What can be wrong with a binding, the most serious first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum BindingProblem {
    Duplicate,
    Gone,
    Conflicted,
    Incomplete,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct RackHealth {
    /// Whether the rack has yet to be written or deleted.
    pub is_pending: bool,
    pub bound: i32,
    /// How many bound slots have a Node that exists.
    pub live: i32,
    /// Each problem, with the first Node that has it, the most serious first.
    pub problems: Vec<(BindingProblem, Name)>,
}

impl BindingProblem {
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
    pub(super) fn update_health(&mut self, name: &Name, context: &mut Context) {
        let is_pending = match self.disposition(name) {
            Disposition::Wanted(location) => !self.is_as_rendered(name, location),
            disposition => matches!(disposition, Disposition::Unwanted),
        };
        let mut health = RackHealth { is_pending, ..RackHealth::default() };
        for binding in self.bindings.in_rack(name) {
            let node = self.bound_node(binding);
            health.is_pending |= !binding.is_written;
            health.bound += i32::from(binding.is_written);
            health.live += i32::from(binding.is_written && node.is_some());
            let problem = match node.map(|it| it.projection) {
                _ if !binding.is_written => continue,
                _ if self.is_duplicate(binding) => BindingProblem::Duplicate,
                None => BindingProblem::Gone,
                Some(Projection::Conflicted) => BindingProblem::Conflicted,
                Some(Projection::Incomplete) => BindingProblem::Incomplete,
                Some(Projection::Complete) => continue,
            };
            if health.problems.iter().all(|(known, _)| *known != problem) {
                health.problems.push((problem, binding.node.clone()));
            }
        }
        health.problems.sort_unstable();
        if let Some(rack) = self.racks.set_health(name, health) {
            context.mark_for_report(Kind::SgpuRack, name);
            if let Some(owner) = &rack.owner {
                context.mark_for_report(Kind::SgpuInventory, &Name::global(&owner.name));
            }
        }
    }
}
