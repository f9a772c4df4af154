//! Which runtime policies hold, and for which GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use quotum_api::mokka::{DeviceState, InstanceReference, PolicySpec, PolicyTarget, RuntimeState};
use serde_json::{Value, json};

use crate::{Declared, Fault, Group, Inventory, Plan};

const AXES: [&str; 3] = ["rack", "node", "GPU"];

#[derive(Debug, PartialEq)]
pub struct Policy {
    pub reference: InstanceReference,
    pub created: Timestamp,
    /// What the policy applies to, with its lists in order.
    pub target: PolicyTarget,
    pub runtime: RuntimeState,
    /// The paths of the fields that the policy sets.
    leaves: BTreeSet<String>,
    problem: Option<String>,
}

/// What became of every policy.
#[derive(Clone, Default)]
pub struct Rulings {
    /// Whether each policy was accepted, by the policy's name.
    pub verdicts: BTreeMap<String, Result<(), Fault>>,
    /// The accepted policies, by the inventory's name, broadest first.
    accepted: BTreeMap<String, Vec<Arc<Policy>>>,
}

impl Policy {
    pub(crate) fn new(
        reference: InstanceReference,
        created: Timestamp,
        spec: &PolicySpec,
        problem: Option<String>,
    ) -> Self {
        let (mut target, runtime) =
            (spec.target_ref.clone(), spec.runtime.clone().unwrap_or_default());
        target.rack_groups.sort_unstable();
        for list in [&mut target.rack_indexes, &mut target.node_indexes, &mut target.gpu_indexes] {
            list.sort_unstable();
        }
        let mut leaves = BTreeSet::new();
        collect_leaves("runtime".into(), &json!(runtime), &mut leaves);
        Self { reference, created, target, runtime, leaves, problem }
    }

    pub fn selects_group(&self, id: &str) -> bool {
        let listed = &self.target.rack_groups;
        listed.is_empty() || listed.iter().any(|it| it == id)
    }

    /// Whether the policy selects a part of a group. `indexes` are those of a rack, then of a node in it, then of a GPU
    /// in that.
    pub fn selects(&self, group: &str, indexes: &[i32]) -> bool {
        self.axes().into_iter().zip(indexes).all(|(listed, index)| allows(listed, *index))
            && self.selects_group(group)
    }

    fn axes(&self) -> [&[i32]; 3] {
        [&self.target.rack_indexes, &self.target.node_indexes, &self.target.gpu_indexes]
    }

    /// How narrow the policy's target is, from 0 for the inventory to 4 for a GPU.
    fn scope(&self) -> usize {
        let deepest = self.axes().iter().rposition(|listed| !listed.is_empty());
        deepest.map_or(usize::from(!self.target.rack_groups.is_empty()), |axis| axis + 2)
    }

    fn check_target(&self, inventory: &Inventory) -> Result<(), String> {
        self.problem.clone().map_or(Ok(()), Err)?;
        let mut groups = self.target.rack_groups.iter();
        if let Some(id) = groups.find(|id| !inventory.groups.contains_key(*id)) {
            return Err(format!("the inventory {} has no rack group {id}", self.target.name));
        }
        for (axis, listed) in self.axes().into_iter().enumerate() {
            let selected = extents(inventory).filter(|(id, _)| self.selects_group(id));
            let extent = selected.map(|(_, extents)| extents[axis]).max().unwrap_or(0);
            if let Some(index) = listed.iter().find(|index| !(0..extent).contains(*index)) {
                return Err(format!("no selected rack group has a {} {index}", AXES[axis]));
            }
        }
        Ok(())
    }

    fn conflict_with(&self, older: &Policy, inventory: &Inventory) -> Option<Fault> {
        let share_a_gpu = |(id, extents): (&str, [i32; 3])| {
            let mut axes = self.axes().into_iter().zip(older.axes()).zip(extents);
            axes.all(|((ours, theirs), extent)| overlap(ours, theirs, extent))
                && self.selects_group(id)
                && older.selects_group(id)
        };
        if self.scope() != older.scope() || !extents(inventory).any(share_a_gpu) {
            return None;
        }
        let common: Vec<_> = self.leaves.intersection(&older.leaves).map(String::as_str).collect();
        (!common.is_empty()).then(|| {
            let (winner, fields) = (&older.reference.name, common.join(", "));
            Fault::new(
                "Conflicted",
                format!(
                    "the older policy {winner} sets {fields} for one of its GPUs, at the same scope"
                ),
            )
        })
    }
}

/// How many racks, nodes in a rack and GPUs in a node each group has.
fn extents(inventory: &Inventory) -> impl Iterator<Item = (&str, [i32; 3])> {
    inventory.groups.iter().map(|(id, (declared, group))| {
        let shape = |it: &Arc<Group>| (it.profile.nodes_per_rack(), it.profile.gpus_per_node());
        let (nodes, gpus) = group.as_ref().map_or((0, 0), shape);
        (id.as_str(), [declared.count, nodes, gpus])
    })
}

fn allows(listed: &[i32], index: i32) -> bool {
    listed.is_empty() || listed.binary_search(&index).is_ok()
}

/// Whether both lists allow some index below `extent`.
fn overlap(ours: &[i32], theirs: &[i32], extent: i32) -> bool {
    let mut candidates = ours.iter().chain(theirs).chain(&[0]);
    candidates.any(|index| *index < extent && allows(ours, *index) && allows(theirs, *index))
}

fn collect_leaves(path: String, value: &Value, leaves: &mut BTreeSet<String>) {
    match value {
        // A percent range is one value.
        Value::Object(fields) if !fields.contains_key("minimum") => {
            fields
                .iter()
                .for_each(|(name, it)| collect_leaves(format!("{path}.{name}"), it, leaves));
        }
        _ => _ = leaves.insert(path),
    }
}

impl Declared {
    pub fn judge(&self, plan: &Plan) -> Rulings {
        let mut by_age: Vec<_> = self.policies.values().collect();
        by_age.sort_by_key(|it| (it.created, &it.reference.uid));
        let mut rulings = Rulings::default();
        for policy in by_age {
            let verdict = rulings.consider(policy, plan);
            rulings.verdicts.insert(policy.reference.name.clone(), verdict);
        }
        rulings.accepted.values_mut().for_each(|all| all.sort_by_key(|it| it.scope()));
        rulings
    }
}

impl Rulings {
    fn consider(&mut self, policy: &Arc<Policy>, plan: &Plan) -> Result<(), Fault> {
        let name = &policy.target.name;
        let missing = || Fault::new("TargetNotFound", format!("there is no inventory {name}"));
        let inventory = plan.get(name).ok_or_else(missing)?;
        policy.check_target(inventory).map_err(|why| Fault::new("InvalidTarget", why))?;
        let accepted = self.accepted.entry(name.clone()).or_default();
        accepted
            .iter()
            .find_map(|older| policy.conflict_with(older, inventory))
            .map_or(Ok(()), Err)?;
        accepted.push(policy.clone());
        Ok(())
    }

    /// The accepted policies that select a GPU of the slot, broadest first.
    pub(crate) fn for_slot(&self, group: &Group, rack: i32, node: i32) -> Vec<&Policy> {
        let accepted = self.accepted.get(&group.inventory.name).into_iter().flatten();
        accepted.map(|it| &**it).filter(|it| it.selects(&group.id, &[rack, node])).collect()
    }

    /// How many of a slot's GPUs can be allocated.
    pub fn working_gpus(&self, group: &Group, rack: i32, node: i32) -> i32 {
        let policies = self.for_slot(group, rack, node);
        let defaults = group.profile.spec.defaults.as_ref().and_then(|it| it.runtime.as_ref());
        let works = |gpu: &i32| {
            let narrowest_first =
                policies.iter().rev().filter(|it| allows(&it.target.gpu_indexes, *gpu));
            let mut layers = narrowest_first.map(|it| &it.runtime).chain(defaults);
            layers.find_map(|it| it.device_state) != Some(DeviceState::Failed)
        };
        (0..group.profile.gpus_per_node()).filter(works).count() as i32
    }

    /// The policies on GPU health that differ between two sets of rulings.
    pub fn health_changes<'a>(&'a self, other: &'a Rulings) -> Vec<&'a Policy> {
        let on_health = |rulings: &'a Rulings| -> BTreeMap<&'a str, &'a Policy> {
            let all =
                rulings.accepted.values().flatten().filter(|it| it.runtime.device_state.is_some());
            all.map(|it| (it.reference.name.as_str(), &**it)).collect()
        };
        let (ours, theirs) = (on_health(self), on_health(other));
        let both = ours.iter().chain(&theirs);
        both.filter(|(name, _)| ours.get(*name) != theirs.get(*name)).map(|(_, it)| *it).collect()
    }
}
