//! The statuses of inventories, racks and policies.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use quotum_api::Kind;
use quotum_api::mokka::names::INVENTORY_FINALIZER;
use quotum_api::mokka::{
    InventoryCapacity, InventoryStatus, InventoryUsage, PolicyStatus, RackGroup, RackGroupStatus,
    RackStatus, SgpuInventory, SgpuRuntimePolicy,
};
use quotum_reconcile::{Context, Meta, Name, Stamp, Step};

use super::FleetReconciler;
use super::health::{BindingProblem, RackHealth};
use super::nodes::Eligibility;
use super::racks::RackRecord;
use crate::{Fault, Inventory};

/// A condition's type, and its reason and message when it is true.
type ConditionText = [&'static str; 3];

const ACCEPTED: ConditionText = ["Accepted", "Accepted", "it is valid, and in force"];
const RESOLVED: ConditionText =
    ["ResolvedRefs", "ProfilesResolved", "every group has a valid profile"];
const PROGRAMMED: ConditionText =
    ["Programmed", "Programmed", "every rack and bound Node is as declared"];
const SATISFIED: ConditionText =
    ["RequestsSatisfied", "RequestsSatisfied", "every matching Node has a slot"];
const READY: ConditionText = ["Ready", "Ready", "every bound Node shows its slot"];

#[derive(Clone)]
pub(super) struct InventoryRecord {
    pub meta: Meta,
    status: InventoryStatus,
}

#[derive(Clone)]
pub(super) struct PolicyRecord {
    meta: Meta,
    status: PolicyStatus,
    /// Whether the API server has stored as much of the present verdict as it ever will.
    pub is_reported: bool,
}

impl FleetReconciler {
    pub(super) fn set_inventory(
        &mut self,
        name: &Name,
        inventory: &SgpuInventory,
        context: &mut Context,
    ) {
        let new = InventoryRecord {
            meta: Meta::of(&inventory.metadata),
            status: inventory.status.clone(),
        };
        let is_held = |it: &InventoryRecord| it.meta.has(INVENTORY_FINALIZER);
        let becomes_held = is_held(&new) && !self.inventories.get(name).is_some_and(is_held);
        self.inventories.insert(name.clone(), new);
        if becomes_held {
            self.mark_inventory(&name.name, context);
        }
        context.mark(Kind::SgpuInventory, name);
        context.mark_for_report(Kind::SgpuInventory, name);
    }

    pub(super) fn set_policy(
        &mut self,
        name: &Name,
        policy: &SgpuRuntimePolicy,
        context: &mut Context,
    ) {
        let (meta, status) = (Meta::of(&policy.metadata), policy.status.clone());
        self.policies.insert(name.clone(), PolicyRecord { meta, status, is_reported: false });
        context.mark_for_report(Kind::SgpuRuntimePolicy, name);
    }

    pub(super) fn policy_report(&self, name: &Name, now: Timestamp) -> Option<Step> {
        let record = self.policies.get(name).filter(|it| !it.is_reported)?;
        let target = &self.declared.policy(&name.name)?.target;
        let fault = self.rulings.verdicts.get(&*name.name)?.as_ref().err();
        let status = PolicyStatus {
            rack_groups_summary: joined(&target.rack_groups),
            rack_indexes_summary: joined(&target.rack_indexes),
            node_indexes_summary: joined(&target.node_indexes),
            gpu_indexes_summary: joined(&target.gpu_indexes),
            conditions: conditions(
                &record.status.conditions,
                &record.meta,
                now,
                [(ACCEPTED, fault.cloned())],
            ),
        };
        let mut step = Step::status(&record.status, &status)?;
        // On upstream's CRD, an Event is the only trace of a rejection.
        let about = name.key(Kind::SgpuRuntimePolicy);
        step.events.extend(fault.map(|it| record.meta.warning(about, it.reason, &it.message)));
        Some(step)
    }

    pub(super) fn rack_report(&mut self, name: &Name, context: &mut Context) -> Option<Step> {
        self.update_health(name, context);
        let rack = self.racks.get(name).filter(|it| !it.meta.is_deleting)?;
        let (owner, health) = (rack.owner.as_ref()?, rack.health.as_ref()?);
        self.plan.get(&owner.name).filter(|it| it.reference == *owner)?;
        let fault = health.problems.first().map(|(problem, node)| problem.fault(node));
        let status = RackStatus {
            observed_generation: rack.meta.generation,
            assigned_nodes: Some(health.bound),
            conditions: conditions(
                &rack.status.conditions,
                &rack.meta,
                context.now,
                [(READY, fault)],
            ),
        };
        Step::status(&rack.status, &status)
    }

    pub(super) fn inventory_report(&self, name: &Name, now: Timestamp) -> Option<Step> {
        let record = self.inventories.get(name).filter(|it| !it.meta.is_deleting)?;
        let inventory = self.plan.get(&*name.name)?;
        let owned = self.racks.owned_by(&inventory.reference.uid);
        let racks: Vec<_> = owned.filter_map(|rack| self.racks.get(rack)).collect();
        let groups: Vec<_> = inventory
            .groups
            .values()
            .map(|(group, _)| self.group_status(name, group, &racks))
            .collect();
        let sum = |of: fn(&RackGroupStatus) -> i32| groups.iter().map(of).sum();
        let ours = (self.groups.iter().enumerate())
            .filter(|(_, it)| it.inventory == *name)
            .fold(0, |mask, (position, _)| mask | 1 << position);
        let usage = InventoryUsage {
            requested_nodes: self.nodes.count(ours, |_| true),
            allocated_nodes: sum(|it| it.usage.allocated_nodes),
            available_nodes: sum(|it| it.usage.available_nodes),
            pending_nodes: sum(|it| it.usage.pending_nodes),
        };
        let verdicts = [
            (ACCEPTED, inventory.refusal.clone()),
            (RESOLVED, inventory.unresolved().cloned()),
            (PROGRAMMED, self.why_not_programmed(name, inventory, &racks)),
            (
                SATISFIED,
                why_not_satisfied(self.nodes.count(ours, Eligibility::is_ambiguous), usage, &racks),
            ),
        ];
        let status = InventoryStatus {
            rack_groups_summary: joined(inventory.groups.keys()),
            capacity: Some(InventoryCapacity {
                racks: sum(|it| it.capacity.racks),
                nodes: sum(|it| it.capacity.nodes),
                gpus: sum(|it| it.capacity.gpus),
            }),
            usage: Some(usage),
            conditions: conditions(&record.status.conditions, &record.meta, now, verdicts),
            rack_groups: groups,
        };
        Step::status(&record.status, &status)
    }

    fn group_status(
        &self,
        inventory: &Name,
        declared: &RackGroup,
        racks: &[&RackRecord],
    ) -> RackGroupStatus {
        let mut admitted = self.groups.iter().enumerate();
        let admitted =
            admitted.find(|(_, it)| it.inventory == *inventory && it.group.id == declared.id);
        let capacity = admitted.map(|(_, it)| it.group.capacity()).unwrap_or_default();
        let ours = racks.iter().filter(|it| it.group == declared.id).flat_map(|it| &it.health);
        let (bound, live) =
            ours.fold((0, 0), |(bound, live), it| (bound + it.bound, live + it.live));
        let usage = InventoryUsage {
            requested_nodes: admitted
                .map_or(0, |(position, _)| self.nodes.count(1 << position, |_| true)),
            allocated_nodes: live,
            available_nodes: (capacity.nodes - bound).max(0),
            pending_nodes: admitted.map_or(0, |(_, it)| it.waiting_count() as i32),
        };
        let (id, profile_name) = (declared.id.clone(), declared.profile_ref.name.clone());
        RackGroupStatus { id, profile_name, capacity, usage }
    }

    fn why_not_programmed(
        &self,
        name: &Name,
        inventory: &Inventory,
        racks: &[&RackRecord],
    ) -> Option<Fault> {
        let unresolved =
            inventory.unresolved().map(|it| Fault::new("ReferencesUnresolved", &it.message));
        if let Some(fault) = inventory.refusal.clone().or(unresolved) {
            return Some(fault);
        }
        let mut pending =
            racks.iter().filter(|it| it.health.as_ref().is_none_or(|it| it.is_pending)).count();
        for wanted in self.groups.iter().filter(|it| it.inventory == *name).flat_map(|it| &it.racks)
        {
            match self.racks.get(wanted) {
                None => pending += 1,
                Some(rack) if rack.owner.as_ref() == Some(&inventory.reference) => {}
                Some(_) => {
                    let message = format!("the rack {wanted} exists, and has another owner");
                    return Some(Fault::new("RackOwnershipConflict", message));
                }
            }
        }
        if pending > 0 {
            return Some(Fault::new(
                "RacksPending",
                format!("racks yet to be written or removed: {pending}"),
            ));
        }
        let conflict = first_with(racks, BindingProblem::Conflicted);
        conflict.or_else(|| {
            let (problem, node) = problems(racks).next()?;
            Some(Fault { reason: "ProjectionIncomplete", ..problem.fault(node) })
        })
    }
}

fn why_not_satisfied(
    ambiguous: i32,
    usage: InventoryUsage,
    racks: &[&RackRecord],
) -> Option<Fault> {
    let ambiguity = (ambiguous > 0)
        .then(|| format!("Nodes that match several groups, and so are bound to none: {ambiguous}"));
    match (
        ambiguity.or_else(|| Some(first_with(racks, BindingProblem::Duplicate)?.message)),
        usage.pending_nodes,
    ) {
        (Some(message), _) => Some(Fault::new("PlacementConflicts", message)),
        (None, 0) => None,
        (None, pending) => {
            Some(Fault::new("PendingNodes", format!("Nodes that wait for a free slot: {pending}")))
        }
    }
}

fn problems<'a>(racks: &[&'a RackRecord]) -> impl Iterator<Item = &'a (BindingProblem, Name)> {
    racks.iter().flat_map(|it| &it.health).flat_map(|it: &RackHealth| &it.problems)
}

fn first_with(racks: &[&RackRecord], wanted: BindingProblem) -> Option<Fault> {
    problems(racks).find(|(problem, _)| *problem == wanted).map(|(_, node)| wanted.fault(node))
}

/// The new conditions. As in Mokka, a change of reason also moves the transition time.
fn conditions<const N: usize>(
    old: &[Condition],
    meta: &Meta,
    now: Timestamp,
    verdicts: [(ConditionText, Option<Fault>); N],
) -> Vec<Condition> {
    let (mut all, stamp) = (old.to_vec(), Stamp { now, generation: meta.generation });
    for ([type_, reason, message], fault) in verdicts {
        let (reason, message) =
            fault.as_ref().map_or((reason, message), |it| (it.reason, &it.message));
        for changed in all.iter_mut().filter(|it| it.type_ == type_ && it.reason != reason) {
            changed.last_transition_time = stamp.time();
        }
        stamp.set(&mut all, type_, fault.is_none(), reason, message);
    }
    all
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(",")
}
