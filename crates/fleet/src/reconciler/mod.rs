//! Keeps racks, bindings and Nodes true to the inventories.
//!
//! A rack's `nodeRef` is the only record of a binding. A Node shows its slot only after that is
//! written, and stops showing it before that is cleared.

mod allocation;
mod bindings;
mod groups;
mod health;
mod nodes;
mod plan;
mod projection;
mod rack_writes;
mod racks;
mod status;
mod virtual_nodes;

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use quotum_api::mokka::names::INVENTORY_FINALIZER;
use quotum_api::{Kind, Object, Problem};
use quotum_reconcile::{Context, Crd, Driver, Key, Name, Outcome, Reconciler, Step, Verb, Watch};

use crate::{Declared, Plan, Rulings};
use bindings::Bindings;
use groups::Groups;
use nodes::Nodes;
use racks::Racks;
use status::{InventoryRecord, PolicyRecord};
pub use virtual_nodes::is_virtual_node;
pub(crate) use virtual_nodes::ready_condition;

/// Writes racks, binds Nodes to their slots, and makes the Nodes advertise their GPUs.
#[derive(Clone, Default)]
pub struct FleetReconciler {
    taints_virtual_nodes: bool,
    needs_nodes: bool,

    declared: Declared,
    plan: Plan,
    rulings: Rulings,
    is_plan_stale: bool,
    are_rulings_stale: bool,
    groups: Groups,

    inventories: BTreeMap<Name, InventoryRecord>,
    policies: HashMap<Name, PolicyRecord>,
    racks: Racks,
    nodes: Nodes,
    bindings: Bindings,
}

impl FleetReconciler {
    pub fn driver(taints_virtual_nodes: bool, now: Timestamp) -> Box<Driver> {
        Box::new(Driver::new(
            FleetReconciler { taints_virtual_nodes, ..FleetReconciler::default() },
            now,
        ))
    }
}

impl Reconciler for FleetReconciler {
    fn watches(&self) -> Vec<Watch> {
        use Verb::{Create, Delete, Own, Patch, PatchStatus};
        let mokka = |kind| Watch::all(kind).crd(Crd::Prerequisite);
        vec![
            mokka(Kind::SgpuInventory).writes(&[Patch, PatchStatus, Own]),
            mokka(Kind::SgpuRackProfile),
            mokka(Kind::SgpuRuntimePolicy).writes(&[PatchStatus]),
            mokka(Kind::SgpuRack).writes(&[Create, Patch, PatchStatus, Delete]),
            Watch::all(Kind::Node).when(self.needs_nodes).writes(&[
                Create,
                Patch,
                PatchStatus,
                Delete,
            ]),
        ]
    }

    fn observe(
        &mut self,
        key: &Key,
        object: &Object,
        problem: Option<&Problem>,
        context: &mut Context,
    ) -> bool {
        let name = &key.name;
        if self.declared.observe(object, problem) {
            self.note_declaration(key.kind);
        }
        match object {
            Object::SgpuRackProfile(_) => {}
            Object::SgpuInventory(it) => self.set_inventory(name, it, context),
            Object::SgpuRuntimePolicy(it) => self.set_policy(name, it, context),
            Object::SgpuRack(it) => self.set_rack(name, Some(it), context),
            Object::Node(it) => self.set_node(name, it, context),
            _ => return false,
        }
        self.needs_nodes |= matches!(key.kind, Kind::SgpuInventory | Kind::SgpuRack);
        true
    }

    fn forget(&mut self, Key { kind, name }: &Key, context: &mut Context) {
        if self.declared.forget(*kind, &name.name) {
            self.note_declaration(*kind);
        }
        match kind {
            Kind::SgpuInventory => _ = self.inventories.remove(name),
            Kind::SgpuRuntimePolicy => _ = self.policies.remove(name),
            Kind::SgpuRack => self.set_rack(name, None, context),
            Kind::Node => self.remove_node(name, context),
            _ => {}
        }
    }

    fn catch_up(&mut self, context: &mut Context) {
        if std::mem::take(&mut self.is_plan_stale) {
            self.replan(context);
        }
        if std::mem::take(&mut self.are_rulings_stale) {
            self.judge_policies(context);
        }
        self.allocate(context);
    }

    fn step(&mut self, Key { kind, name }: &Key, context: &mut Context) -> Option<Step> {
        match kind {
            Kind::SgpuInventory => {
                let meta = &self.inventories.get(name)?.meta;
                let is_needed =
                    !meta.is_deleting || self.racks.owned_by(&meta.uid).next().is_some();
                meta.set_named_finalizer(INVENTORY_FINALIZER, is_needed)
            }
            Kind::SgpuRack => self.rack_step(name, context),
            Kind::Node => self.node_step(name, context),
            _ => None,
        }
    }

    fn report(&mut self, Key { kind, name }: &Key, context: &mut Context) -> Option<Step> {
        match kind {
            Kind::SgpuInventory => self.inventory_report(name, context.now),
            Kind::SgpuRack => self.rack_report(name, context),
            Kind::SgpuRuntimePolicy => self.policy_report(name, context.now),
            _ => None,
        }
    }

    /// Whether a write of a policy's status changed nothing. Upstream's CRD drops a policy's conditions, so no retry
    /// would ever change anything.
    fn is_final(&mut self, target: &Key, outcome: &Outcome, _: Timestamp) -> bool {
        let is_dropped = target.kind == Kind::SgpuRuntimePolicy && *outcome == Outcome::Unchanged;
        if is_dropped && let Some(policy) = self.policies.get_mut(&target.name) {
            policy.is_reported = true;
        }
        is_dropped
    }
}

impl FleetReconciler {
    fn note_declaration(&mut self, kind: Kind) {
        self.is_plan_stale |= kind != Kind::SgpuRuntimePolicy;
        self.are_rulings_stale = true;
    }
}
