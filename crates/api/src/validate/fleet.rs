//! What makes an inventory or a profile unusable.
//!
//! No webhook refuses these: the object is stored, and an inventory's conditions tell of them.

use std::collections::HashSet;

use super::NEGATIVE;
use super::metadata::check_selector;
use crate::Problem;
use crate::mokka::names::labels::{ASSIGNED, CLIQUE};
use crate::mokka::{FabricScope, GpuFabric, Gpus, InventorySpec, Network, ProfileSpec};
use crate::place::{Place, survey};
use crate::shape::Shape;

const POSITIVE: &str = "must be given, and above 0";
const NEEDED: &str = "must be given";

pub fn inventory_faults(spec: &InventorySpec) -> Vec<Problem> {
    survey(|at| {
        let (at, mut ids) = (at.field("spec.rackGroups"), HashSet::new());
        at.require(!spec.rack_groups.is_empty(), "needs at least 1 entry");
        for (at, group) in at.items(&spec.rack_groups) {
            at.field("id").require_shape(&group.id, Shape::DnsLabel);
            at.field("id").require_new(&group.id, &mut ids);
            at.field("count").require(group.count > 0, POSITIVE);
            let selector = group.placement.as_ref().and_then(|it| it.node_selector.as_ref());
            let Some(selector) = selector else { continue };
            let at = at.field("placement.nodeSelector");
            check_selector(at, selector);
            let exact = selector.match_labels.iter().flat_map(|labels| labels.keys());
            let keys = exact.chain(selector.match_expressions.iter().flatten().map(|it| &it.key));
            for key in keys.filter(|key| [ASSIGNED, CLIQUE].contains(&key.as_str())) {
                at.fail(format!("must not use `{key}`, which binding sets"));
            }
        }
    })
}

pub fn profile_faults(spec: &ProfileSpec) -> Vec<Problem> {
    survey(|at| {
        let (nodes, topology) = (spec.rack.nodes_per_rack, &spec.node.topology);
        at.field("spec.rack.nodesPerRack")
            .require((1..=1024).contains(&nodes), "must be 1 to 1024");
        check_gpus(at.field("spec.node.gpus"), &spec.node.gpus);
        let at = at.field("spec.node.topology");
        check_slots(at.field("gpuSlots"), spec);
        topology.gpu_fabric.iter().for_each(|it| check_fabric(at.field("gpuFabric"), it, spec));
        topology.network.iter().for_each(|it| check_network(at.field("network"), it));
    })
}

fn check_gpus(at: Place, gpus: &Gpus) {
    at.field("count").require((1..=64).contains(&gpus.count), "must be 1 to 64");
    at.field("memory.capacity").require(!gpus.memory.capacity.is_negative(), NEGATIVE);
    let attributes = at.field("capabilities.attributes");
    for (key, it) in gpus.capabilities.iter().flat_map(|it| &it.attributes) {
        let given =
            [it.bool.is_some(), it.int.is_some(), !it.string.is_empty(), !it.strings.is_empty()];
        attributes.key(key).require_shape(key, Shape::LabelName);
        attributes.key(key).require(
            given.into_iter().filter(|is_given| *is_given).count() <= 1,
            "takes only one of `bool`, `int`, `string` and `strings`",
        );
    }
}

fn check_slots(at: Place, spec: &ProfileSpec) {
    let (slots, count) = (&spec.node.topology.gpu_slots, spec.node.gpus.count);
    if usize::try_from(count) != Ok(slots.len()) {
        at.fail(format!("needs an entry for each of {count} GPUs, but has {}", slots.len()));
    }
    let (mut indexes, mut addresses) = (HashSet::new(), HashSet::new());
    for (at, slot) in at.items(slots) {
        at.field("index").require((0..count).contains(&slot.index), "must be below the GPU count");
        at.field("index").require_new(slot.index, &mut indexes);
        at.field("pciAddress").require_shape(&slot.pci_address, Shape::PciAddress);
        at.field("pciAddress").require_new(&slot.pci_address, &mut addresses);
        at.field("rootComplex").require_shape(&slot.root_complex, Shape::RootComplex);
        at.field("numaNode").require(slot.numa_node >= 0, NEGATIVE);
        at.field("hostProcessorIndex").require(slot.host_processor_index >= 0, NEGATIVE);
    }
}

fn check_fabric(at: Place, fabric: &GpuFabric, spec: &ProfileSpec) {
    at.field("type").require(!fabric.r#type.is_empty(), NEEDED);
    at.field("generation").require(fabric.generation > 0, POSITIVE);
    at.field("linksPerGPU").require(fabric.links_per_gpu > 0, POSITIVE);
    at.field("bandwidthPerLinkMBps").require(fabric.bandwidth_per_link_mbps > 0, POSITIVE);
    let domain = fabric.domain.clone().unwrap_or_default();
    let (size, per_node) = (at.field("domain.gpuCount"), spec.node.gpus.count);
    let (expected, place) = match domain.scope {
        None => return at.field("domain.scope").fail(NEEDED),
        // Its size depends on the inventory.
        Some(FabricScope::Cluster) => return size.require(domain.gpu_count > 0, POSITIVE),
        Some(FabricScope::Rack) => (per_node.saturating_mul(spec.rack.nodes_per_rack), "rack"),
        Some(FabricScope::Node) => (per_node, "node"),
    };
    if domain.gpu_count != expected {
        size.fail(format!("must be {expected}, the number of GPUs in a {place}"));
    }
}

fn check_network(at: Place, network: &Network) {
    at.field("type").require(!network.r#type.is_empty(), NEEDED);
    at.field("adapterModel").require(!network.adapter_model.is_empty(), NEEDED);
    at.field("firmwareVersion").require(!network.firmware_version.is_empty(), NEEDED);
    at.field("linkSpeedGbps").require(network.link_speed_gbps > 0, POSITIVE);
    at.field("adaptersPerGPU").require(network.adapters_per_gpu > 0, POSITIVE);
}
