//! What a Node shows of its slot: labels, the annotation, and GPUs to allocate.
//!
//! Labels come first and go last, since one of them says that the capacity is ours.

use quotum_api::merge_patch;
use quotum_api::mokka::InstanceReference;
use quotum_api::mokka::names::annotations::ASSIGNMENT;
use quotum_api::mokka::names::labels::{ASSIGNED, CLIQUE};
use quotum_api::{Kind, Quantity};
use quotum_reconcile::{Change, Context, Name, Step};
use serde_json::{Value, json};

use super::bindings::Binding;
use super::groups::RackLocation;
use super::nodes::{Amounts, NodeDigest, RESOURCES};
use super::plan::Disposition;
use super::{FleetReconciler, virtual_nodes};

use crate::{Assignment, ProfileInstance};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Projection {
    Complete,
    Incomplete,
    /// One of the labels or the annotation that Mokka sets on a bound Node has somebody else's value.
    Conflicted,
}

impl FleetReconciler {
    pub(super) fn node_step(&mut self, name: &Name, context: &mut Context) -> Option<Step> {
        let Some(node) = self.nodes.get(name) else { return self.create_virtual_node(name) };
        let (projection, change) = self.next_change(name, &node.digest);
        if projection != node.projection {
            let bindings = self.bindings.of_node(&node.digest.uid);
            bindings.iter().for_each(|it| context.mark(Kind::SgpuRack, &it.rack));
            self.nodes.set_projection(name, projection);
        }
        change.map(Step::from)
    }

    fn next_change(&self, name: &Name, node: &NodeDigest) -> (Projection, Option<Change>) {
        let bindings = self.bindings.of_node(&node.uid);
        let is_valid = |binding: &Binding| self.is_valid(binding, self.disposition(&binding.rack));
        let ending =
            bindings.iter().find(|it| it.is_written && !is_valid(it) && !self.is_vacated(it));
        let change = match (bindings, ending) {
            _ if node.is_virtual && !bindings.iter().any(is_valid) => {
                (self.slot_for(name).is_none() && !node.is_deleting).then_some(Change::Delete)
            }
            (_, Some(ending)) => withdraw(node, node.shows(ending)),
            // Its rack went without waiting for it.
            ([], _) if node.is_simulated() => withdraw(node, node.own_assignment().is_some()),
            ([only], _) if only.is_written && is_valid(only) => {
                match self.disposition(&only.rack) {
                    Disposition::Wanted(location) => return self.project(node, only, location),
                    _ if node.shows(only) => return (Projection::Complete, None),
                    _ => None,
                }
            }
            _ => None,
        };
        (Projection::Incomplete, change)
    }

    fn project(
        &self,
        node: &NodeDigest,
        binding: &Binding,
        location: RackLocation,
    ) -> (Projection, Option<Change>) {
        let Some(assignment) = self.assignment(binding, location) else {
            return (Projection::Incomplete, None);
        };
        let clique = self.clique(location, binding.slot);
        let differs =
            |seen: &Option<Box<str>>, wanted: &str| seen.as_deref().is_some_and(|it| it != wanted);
        // What we wrote for an earlier slot or revision is ours to replace.
        let is_conflicted = if differs(&node.assignment, &assignment) {
            node.own_assignment().is_none()
        } else {
            differs(&node.assigned, "true") || (differs(&node.clique, &clique) && !node.is_virtual)
        };
        if is_conflicted {
            let capacity = node.is_simulated().then(|| self.resize(node, location, binding.slot));
            return (Projection::Conflicted, capacity.flatten());
        }
        let is_ours = !node.has_real_gpus();
        let hardware = if is_ours { &self.groups[location.group].labels } else { &node.hardware };
        let mut labels = merge_patch::between_labels(&node.hardware, hardware);
        for (key, seen, wanted) in
            [(ASSIGNED, &node.assigned, "true"), (CLIQUE, &node.clique, &clique)]
        {
            if seen.as_deref() != Some(wanted) {
                labels.insert(key.into(), wanted.into());
            }
        }
        if labels.is_empty() && node.assignment.as_deref() == Some(&assignment) {
            return match is_ours.then(|| self.resize(node, location, binding.slot)).flatten() {
                None => (Projection::Complete, None),
                // A GPU that fails or recovers is no fault of the rack's.
                change if node.capacity[0].is_some() => (Projection::Complete, change),
                change => (Projection::Incomplete, change),
            };
        }
        let mut patch = json!({"metadata": {"annotations": {ASSIGNMENT: assignment}}});
        if !labels.is_empty() {
            patch["metadata"]["labels"] = labels.into();
        }
        if let Some(taints) = &node.taints_once_ready {
            patch["spec"] = json!({"taints": taints});
        }
        (Projection::Incomplete, Some(Change::Patch(patch)))
    }

    /// The annotation for a binding, once the rack is rendered from the present profile.
    fn assignment(&self, binding: &Binding, location: RackLocation) -> Option<String> {
        let group = &self.groups[location.group].group;
        let profile = &group.profile.reference;
        let rack = self.racks.get(&binding.rack).filter(|rack| rack.profile == *profile)?;
        let assignment = Assignment {
            v: Assignment::VERSION,
            inventory: group.inventory.clone(),
            rack: InstanceReference {
                name: binding.rack.name.to_string(),
                uid: rack.meta.uid.to_string(),
            },
            profile: ProfileInstance {
                name: profile.name.clone(),
                uid: profile.uid.clone(),
                revision: profile.revision.clone(),
            },
            rack_group: group.id.clone(),
            rack_index: location.index,
            node_index: binding.slot,
            node_uid: binding.node_uid.to_string(),
        };
        Some(assignment.annotation())
    }

    pub(super) fn clique(&self, location: RackLocation, slot: i32) -> String {
        let (fabric, clique) = self.groups[location.group].group.clique(location.index, slot);
        format!("{fabric}.{clique}")
    }

    /// The capacity of a slot, and how much of it can be allocated.
    pub(super) fn amounts(&self, location: RackLocation, slot: i32) -> (Amounts, Amounts) {
        let group = &self.groups[location.group].group;
        let [cpu, memory] =
            virtual_nodes::host(&group.profile).map(|it| group.has_virtual_nodes.then_some(it));
        let with = |gpus: i32| [Some(gpus.into()), cpu, memory];
        (
            with(group.profile.gpus_per_node()),
            with(self.rulings.working_gpus(group, location.index, slot)),
        )
    }

    fn resize(&self, node: &NodeDigest, location: RackLocation, slot: i32) -> Option<Change> {
        let (capacity, allocatable) = self.amounts(location, slot);
        // A kubelet would put allocatable back to what it derives from capacity.
        let capacity = if node.has_kubelet { allocatable } else { capacity };
        let is_met = |wanted: Amounts, seen: Amounts| {
            wanted.iter().zip(seen).all(|(it, seen)| it.is_none() || *it == seen)
        };
        let patch = || json!({"capacity": resource_list(capacity), "allocatable": resource_list(allocatable)});
        (!is_met(capacity, node.capacity) || !is_met(allocatable, node.allocatable))
            .then(|| Change::PatchStatus(patch()))
    }
}

pub(super) fn resource_list(amounts: Amounts) -> Value {
    let text = |name, units: i64| match name {
        "memory" => Quantity::binary(units.into()).to_string(),
        _ => units.to_string(),
    };
    RESOURCES
        .into_iter()
        .zip(amounts)
        .filter_map(|(name, it)| Some((name, text(name, it?))))
        .collect()
}

/// The next write that removes a Node's simulated GPUs and their labels, and Mokka's two labels and its annotation too
/// if they are `ours`.
fn withdraw(node: &NodeDigest, ours: bool) -> Option<Change> {
    if node.is_simulated() && node.capacity[0].or(node.allocatable[0]).is_some() {
        let none = json!({RESOURCES[0]: null});
        return Some(Change::PatchStatus(json!({"capacity": none, "allocatable": none})));
    }
    let mut keys = Vec::new();
    if node.is_simulated() {
        keys.extend(node.hardware.keys().map(String::as_str));
    }
    if ours {
        keys.extend([ASSIGNED, CLIQUE]);
    }
    let mut metadata =
        json!({"labels": keys.into_iter().map(|key| (key, Value::Null)).collect::<Value>()});
    if ours {
        metadata["annotations"] = json!({ASSIGNMENT: null});
    }
    (ours || node.is_simulated()).then(|| Change::Patch(json!({"metadata": metadata})))
}
