//! The effective state of one slot's GPUs.

use jiff::Timestamp;
use quotum_api::mokka::{ProfileSpec, RackGpu};
use serde::{Deserialize, Serialize};

use crate::{Declared, Runtime};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Slot {
    pub inventory: String,
    pub rack_group: String,
    pub rack_index: i32,
    pub node_index: i32,
}

/// All that a driver would know. It changes only when an object does, and not with time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    pub slot: Slot,
    pub profile: ProfileSpec,
    pub fabric_uuid: String,
    pub clique_id: i32,
    /// When the inventory was created.
    pub powered_on: Timestamp,
    /// In the order of their indexes.
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gpu {
    pub identity: RackGpu,
    pub runtime: Runtime,
    /// When the policy that gives its device state was created, or else the inventory.
    pub state_since: Timestamp,
}

impl Declared {
    /// Absent unless an admitted group with a valid profile has that slot.
    pub fn machine(&self, slot: &Slot) -> Option<Machine> {
        let (plan, rack, node) = (self.plan(), slot.rack_index, slot.node_index);
        let group =
            plan.get(&slot.inventory)?.admitted_groups().find(|it| it.id == slot.rack_group)?;
        let profile = &group.profile;
        if !(0..group.racks).contains(&rack) || !(0..profile.nodes_per_rack()).contains(&node) {
            return None;
        }
        let rulings = self.judge(&plan);
        let policies = rulings.for_slot(group, rack, node);
        let gpu = |identity: RackGpu| {
            let (mut runtime, mut state_since) = (Runtime::of(&profile.spec), group.created);
            for policy in
                policies.iter().filter(|it| it.selects(&group.id, &[rack, node, identity.index]))
            {
                runtime.overlay(&policy.runtime);
                if policy.runtime.device_state.is_some() {
                    state_since = policy.created;
                }
            }
            Gpu { identity, runtime, state_since }
        };
        let (fabric_uuid, clique_id) = group.clique(rack, node);
        Some(Machine {
            slot: slot.clone(),
            profile: profile.spec.clone(),
            fabric_uuid,
            clique_id,
            powered_on: group.created,
            gpus: profile.render_slot(group.rack(rack), node).gpus.into_iter().map(gpu).collect(),
        })
    }
}
