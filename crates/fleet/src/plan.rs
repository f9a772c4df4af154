//! Which inventories are admitted, and what their groups are made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use quotum_api::mokka::{
    FabricScope, InstanceReference, InventoryCapacity, RackGroup, RackIdentity, RackSpec,
};

use crate::declared::DeclaredInventory;
use crate::identity::RackId;
use crate::labels::Labels;
use crate::{Declared, Profile};

/// The most rack groups, racks and nodes that all inventories together may have.
const LIMITS: [(&str, i64); 3] = [("rack groups", 64), ("racks", 100_000), ("nodes", 100_000)];

/// Why a condition is false.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// Inventories by name.
pub type Plan = BTreeMap<String, Inventory>;

#[derive(Clone, Debug, PartialEq)]
pub struct Inventory {
    pub reference: InstanceReference,
    pub is_deleting: bool,
    /// Why the inventory is refused. While it is, its racks and bindings stay as they are.
    pub refusal: Option<Fault>,
    /// The rack groups, by id. One that is at fault also keeps its racks and bindings.
    pub groups: BTreeMap<String, (RackGroup, Result<Arc<Group>, Fault>)>,
}

/// A group whose profile is resolved.
#[derive(Debug, PartialEq)]
pub struct Group {
    pub inventory: InstanceReference,
    pub created: Timestamp,
    pub has_virtual_nodes: bool,
    pub id: String,
    pub racks: i32,
    pub selector: LabelSelector,
    pub profile: Arc<Profile>,
}

impl Declared {
    /// Works out which inventories and groups are admitted. It renders no rack, so an inventory of any size is judged
    /// at once.
    pub fn plan(&self) -> Plan {
        let mut by_age: Vec<_> = self.inventories.values().collect();
        by_age.sort_by_key(|it| (it.created, &it.reference.name));
        let (mut plan, mut taken) = (Plan::new(), [0; 3]);
        for declared in by_age {
            let groups = declared.spec.rack_groups.iter();
            let groups = groups.map(|it| (it.id.clone(), (it.clone(), self.resolve(declared, it))));
            let mut inventory = Inventory {
                reference: declared.reference.clone(),
                is_deleting: declared.is_deleting,
                refusal: declared
                    .problem
                    .as_ref()
                    .map(|problem| Fault::new("InvalidInventory", problem)),
                groups: groups.collect(),
            };
            if inventory.is_admitted() {
                inventory.refusal = admit(&inventory, &mut taken).err();
            }
            plan.insert(declared.reference.name.clone(), inventory);
        }
        plan
    }

    fn resolve(
        &self,
        inventory: &DeclaredInventory,
        group: &RackGroup,
    ) -> Result<Arc<Group>, Fault> {
        Ok(Arc::new(Group {
            profile: self.profile(&group.profile_ref.name)?,
            inventory: inventory.reference.clone(),
            created: inventory.created,
            has_virtual_nodes: inventory.has_virtual_nodes,
            id: group.id.clone(),
            racks: group.count,
            selector: group.placement.clone().and_then(|it| it.node_selector).unwrap_or_default(),
        }))
    }
}

/// Adds all that the inventory needs to `taken`, or fails and adds nothing if that would exceed a limit.
fn admit(inventory: &Inventory, taken: &mut [i64; 3]) -> Result<(), Fault> {
    let mut wanted = [inventory.groups.len() as i64, 0, 0];
    for group in inventory.admitted_groups() {
        wanted[1] += i64::from(group.racks);
        wanted[2] += i64::from(group.racks) * i64::from(group.profile.nodes_per_rack());
    }
    for (((what, limit), wanted), taken) in LIMITS.into_iter().zip(wanted).zip(*taken) {
        if taken + wanted > limit {
            let message = format!(
                "it has {wanted} {what}, older inventories have {taken}, and all may have {limit}"
            );
            return Err(Fault::new("CapacityExceeded", message));
        }
    }
    taken.iter_mut().zip(wanted).for_each(|(taken, wanted)| *taken += wanted);
    Ok(())
}

impl Inventory {
    pub fn is_admitted(&self) -> bool {
        self.refusal.is_none() && !self.is_deleting
    }

    /// The groups whose racks are to exist. A plan has at most 64.
    pub fn admitted_groups(&self) -> impl Iterator<Item = &Arc<Group>> {
        self.groups.values().filter_map(|(_, it)| it.as_ref().ok()).filter(|_| self.is_admitted())
    }

    /// The fault of a group whose profile could not be resolved. An invalid profile comes before a missing one.
    pub fn unresolved(&self) -> Option<&Fault> {
        let faults = self.groups.values().filter_map(|(_, it)| it.as_ref().err());
        faults.min_by_key(|fault| fault.reason != "InvalidProfile")
    }
}

impl Group {
    pub fn rack(&self, index: i32) -> RackId<'_> {
        RackId { inventory_uid: &self.inventory.uid, group: &self.id, index }
    }

    pub fn rack_name(&self, index: i32) -> String {
        self.rack(index).name(&self.inventory.name)
    }

    /// The spec of the group's rack at this index, with every slot unbound.
    pub fn render(&self, index: i32) -> RackSpec {
        let (rack, profile) = (self.rack(index), &self.profile);
        RackSpec {
            inventory_ref: self.inventory.clone(),
            profile_ref: profile.reference.clone(),
            identity: RackIdentity {
                rack_group: self.id.clone(),
                rack_index: index,
                fabric_uuid: rack.fabric_uuid(),
                clique_id: 0,
            },
            nodes: (0..profile.nodes_per_rack()).map(|it| profile.render_slot(rack, it)).collect(),
        }
    }

    /// The UUID of a node's fabric, and its clique in that fabric. Two nodes have the same if their GPUs reach each
    /// other.
    pub fn clique(&self, rack: i32, node: i32) -> (String, i32) {
        match self.profile.fabric_scope() {
            FabricScope::Node => (self.rack(rack).fabric_uuid(), node),
            FabricScope::Rack => (self.rack(rack).fabric_uuid(), 0),
            FabricScope::Cluster => (self.rack(0).fabric_uuid(), 0),
        }
    }

    pub fn capacity(&self) -> InventoryCapacity {
        let nodes = self.racks.saturating_mul(self.profile.nodes_per_rack());
        let gpus = nodes.saturating_mul(self.profile.gpus_per_node());
        InventoryCapacity { racks: self.racks, nodes, gpus }
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        let mut exact = self.selector.match_labels.iter().flatten();
        exact.all(|(key, value)| labels.get(key) == Some(value))
            && self.selector.match_expressions.iter().flatten().all(|term| {
                let value = labels.get(&term.key);
                let is_listed = term.values.iter().flatten().any(|listed| Some(listed) == value);
                match term.operator.as_str() {
                    "In" => is_listed,
                    "NotIn" => !is_listed,
                    "Exists" => value.is_some(),
                    _ => value.is_none(),
                }
            })
    }
}
