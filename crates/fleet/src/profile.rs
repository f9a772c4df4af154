//! A profile that is fit to render racks from.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::mokka::{
    FabricScope, GpuSlot, ProfileRevision, ProfileSpec, RackGpu, RackNode, profile_faults,
};
use sha2::{Digest, Sha256};

use crate::identity::{RackId, hex};

const MAX_RACK_BYTES: usize = 1 << 20;
/// The size of a rack's spec apart from its slots.
const RACK_HEADER_BYTES: usize = 450;

#[derive(Debug, PartialEq)]
pub struct Profile {
    pub reference: ProfileRevision,
    /// The spec, with its lists in order.
    pub spec: ProfileSpec,
}

impl Profile {
    /// Checks a profile and puts its lists in order. An error says what is wrong with it.
    pub fn new(meta: &ObjectMeta, mut spec: ProfileSpec) -> Result<Self, String> {
        if let Some(fault) = profile_faults(&spec).first() {
            return Err(fault.to_string());
        }
        put_in_order(&mut spec);
        let reference = ProfileRevision {
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            generation: meta.generation.unwrap_or(1),
            revision: hex(&Sha256::digest(as_go_writes_it(&spec))),
        };
        let profile = Self { reference, spec };
        match profile.rack_bytes() {
            ..=MAX_RACK_BYTES => Ok(profile),
            bytes => Err(format!("a rack would take {bytes} bytes, and may take at most 1 MiB")),
        }
    }

    pub fn nodes_per_rack(&self) -> i32 {
        self.spec.rack.nodes_per_rack
    }

    pub fn gpus_per_node(&self) -> i32 {
        self.spec.node.gpus.count
    }

    /// How far the GPU fabric reaches. Without a fabric, the rack counts as the domain.
    pub fn fabric_scope(&self) -> FabricScope {
        let fabric = self.spec.node.topology.gpu_fabric.as_ref();
        fabric.and_then(|it| it.domain.as_ref()?.scope).unwrap_or(FabricScope::Rack)
    }

    /// One slot of a rack, unbound.
    pub fn render_slot(&self, rack: RackId, index: i32) -> RackNode {
        let gpu = |slot: &GpuSlot| RackGpu {
            index: slot.index,
            uuid: rack.gpu_uuid(index, slot.index),
            serial: rack.serial(index, slot.index),
            minor_number: slot.index,
            pci_address: slot.pci_address.clone(),
            root_complex: slot.root_complex.clone(),
            numa_node: slot.numa_node,
            host_processor_index: slot.host_processor_index,
        };
        let gpus = self.spec.node.topology.gpu_slots.iter().map(gpu).collect();
        RackNode { index, node_ref: None, gpus }
    }

    /// The size of a rack's spec. Slots differ in length only by the digits of their index, so the last stands for all.
    fn rack_bytes(&self) -> usize {
        let any_rack = RackId { inventory_uid: "", group: "", index: 0 };
        let slot = self.render_slot(any_rack, self.nodes_per_rack() - 1);
        let with_comma = serde_json::to_vec(&slot).map_or(0, |json| json.len() + 1);
        RACK_HEADER_BYTES + with_comma * self.nodes_per_rack() as usize
    }
}

fn put_in_order(spec: &mut ProfileSpec) {
    spec.node.topology.gpu_slots.sort_by_key(|slot| slot.index);
    let gpus = &mut spec.node.gpus;
    for clocks in gpus.clocks.iter_mut().flat_map(|it| &mut it.supported) {
        clocks.graphics_mhz.sort_unstable();
    }
    for attribute in gpus.capabilities.iter_mut().flat_map(|it| it.attributes.values_mut()) {
        attribute.strings.sort_unstable();
    }
}

/// The spec as Go's JSON encoder writes it, which escapes what would be unsafe in HTML or JavaScript.
fn as_go_writes_it(spec: &ProfileSpec) -> String {
    let json = serde_json::to_string(spec).unwrap_or_default();
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(json, |json, escaped| json.replace(escaped, &format!("\\u{:04x}", escaped as u32)))
}
