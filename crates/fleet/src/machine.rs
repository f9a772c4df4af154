//! The effective state of one slot's GPUs.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use quotum_api::mokka::{ProfileSpec, RackGpu};
use serde::{Deserialize, Serialize};

use crate::runtime::power_limit;
use crate::{Declared, Plan, Rulings, Runtime};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Slot {
    pub inventory: String,
    pub rack_group: String,
    pub rack_index: i32,
    pub node_index: i32,
}

impl fmt::Display for Slot {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        let Self { inventory, rack_group, rack_index, node_index } = self;
        write!(text, "{inventory}/{rack_group}/{rack_index}/{node_index}")
    }
}

impl FromStr for Slot {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "expected an inventory, a group and two indexes, as in lab/train/0/7";
        let [inventory, group, rack, node] = text.split('/').collect::<Vec<_>>()[..] else {
            return Err(EXPECTED);
        };
        let (Ok(rack_index), Ok(node_index)) = (rack.parse(), node.parse()) else {
            return Err(EXPECTED);
        };
        Ok(Self { inventory: inventory.into(), rack_group: group.into(), rack_index, node_index })
    }
}

/// A simulated node, with all that a GPU driver would know of it. It changes only when an object does, and not with
/// time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    pub slot: Slot,
    pub profile: ProfileSpec,
    pub fabric_uuid: String,
    pub clique_id: i32,
    /// When the inventory was created.
    pub powered_on: Timestamp,
    /// The GPUs, in the order of their indexes.
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gpu {
    pub identity: RackGpu,
    pub runtime: Runtime,
    /// When the policy that gives the GPU's device state was created, or else the inventory.
    pub state_since: Timestamp,
}

impl Machine {
    /// The name of each GPU, as its driver reports it.
    pub fn gpu_name(&self) -> &str {
        let model = &self.profile.node.gpus.model;
        if model.product_name.is_empty() { &model.product } else { &model.product_name }
    }

    /// The power limit of each GPU, or 0 if the profile gives none.
    pub fn power_limit_milliwatts(&self) -> i64 {
        power_limit(&self.profile)
    }

    /// The memory of each GPU that the driver keeps.
    pub fn reserved_bytes(&self) -> u64 {
        let memory = &self.profile.node.gpus.memory;
        let reserved = memory.reserved.unwrap_or_default().ceil_units();
        reserved.min(memory.capacity.ceil_units()).max(0) as u64
    }
}

impl Gpu {
    /// The PCI bus ID as NVML writes it, such as `00000000:1A:00.0`.
    pub fn bus_id(&self) -> String {
        format!("0000{}", self.identity.pci_address.to_uppercase())
    }
}

/// The plan and the rulings on policies, worked out once for any number of slots.
pub struct Machines {
    pub plan: Plan,
    pub rulings: Rulings,
}

impl Declared {
    pub fn machines(&self) -> Machines {
        let plan = self.plan();
        Machines { rulings: self.judge(&plan), plan }
    }

    /// See [`Machines::get`].
    pub fn machine(&self, slot: &Slot) -> Option<Machine> {
        self.machines().get(slot)
    }
}

impl Machines {
    /// The machine in a slot. Absent unless an admitted group with a valid profile has that slot.
    pub fn get(&self, slot: &Slot) -> Option<Machine> {
        let (Self { plan, rulings }, rack, node) = (self, slot.rack_index, slot.node_index);
        let group =
            plan.get(&slot.inventory)?.admitted_groups().find(|it| it.id == slot.rack_group)?;
        let profile = &group.profile;
        if !(0..group.racks).contains(&rack) || !(0..profile.nodes_per_rack()).contains(&node) {
            return None;
        }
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
