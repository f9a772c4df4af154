//! Between quantities and the engine's integers: thousandths for `cpu`, TFLOPS and GPUs, and whole
//! units otherwise.

use std::collections::BTreeMap;

use quotum_api::Quantity;
use quotum_api::tensor_fusion::names::{TFLOPS, VRAM};
use quotum_engine::{Amount, Engine, ResourceId};

use crate::Control;
use crate::pods::{PodResources, ResourceList};

pub fn is_gpu(resource: &str) -> bool {
    resource.ends_with("/gpu")
}

pub(crate) fn is_fraction(resource: &str) -> bool {
    resource == TFLOPS || resource == VRAM
}

/// Whether a resource may be a GPU, a part of one, or another vendor's device of the same use.
/// A device plugin can give those any name, so every extended resource is taken for one, except
/// those that webhooks are known to add to pods.
pub(crate) fn is_accelerator(resource: &str) -> bool {
    const DOMAINS: [&str; 8] = [
        "kubernetes.io",
        "management.workload.openshift.io",
        "mellanox.com",
        "networking.gke.io.networks",
        "openshift.io",
        "rdma",
        "sgx.intel.com",
        "vpc.amazonaws.com",
    ];
    const NETWORKS: [&str; 8] =
        ["eni", "hostdev", "mlnx", "network", "nic", "rdma", "roce", "sriov"];
    let Some((domain, name)) = resource.split_once('/') else { return false };
    let mut words = name.split(|it: char| !it.is_ascii_alphabetic());
    let is_network = |word: &str| NETWORKS.iter().any(|it| word.starts_with(it));
    names_a_gpu(resource) || !(DOMAINS.contains(&domain) || words.any(is_network))
}

pub(crate) fn names_a_gpu(resource: &str) -> bool {
    resource.to_ascii_lowercase().contains("gpu")
}

/// Rounds up. A pod takes whole GPUs, and only a row of a trace takes less.
pub fn to_amount(resource: &str, quantity: Quantity) -> i64 {
    match resource {
        "cpu" | TFLOPS => quantity.ceil_milli(),
        _ => quantity.ceil_units().saturating_mul(step(resource)),
    }
}

fn step(resource: &str) -> i64 {
    if is_gpu(resource) { 1000 } else { 1 }
}

pub(crate) fn to_quota(resource: &str, quantity: Quantity) -> Amount {
    match to_amount(resource, quantity) {
        i64::MAX => Amount::UNLIMITED,
        amount => amount.max(0).into(),
    }
}

pub fn to_quantity(resource: &str, amount: Amount) -> Quantity {
    let amount = amount.get();
    match resource {
        "cpu" | TFLOPS => Quantity::from_milli(amount),
        _ if is_gpu(resource) => Quantity::from_milli(amount),
        "memory" | "ephemeral-storage" | VRAM => Quantity::binary(amount),
        _ if resource.starts_with("hugepages-") => Quantity::binary(amount),
        _ => Quantity::from_units(amount),
    }
}

pub(crate) fn to_amounts(engine: &mut Engine, list: &ResourceList) -> Vec<(ResourceId, i64)> {
    list.iter().map(|(name, each)| (engine.resource(name), to_amount(name, *each))).collect()
}

/// Rounds down, since a node has no more than it says.
pub(crate) fn to_capacities(engine: &mut Engine, list: &ResourceList) -> Vec<(ResourceId, i64)> {
    let capacities = list.iter().map(|(name, each)| {
        let amount = to_amount(name, *each);
        (
            engine.resource(name),
            amount.saturating_sub(step(name) * i64::from(to_quantity(name, amount.into()) > *each)),
        )
    });
    capacities.collect()
}

impl Control {
    /// What a pod with these requests is charged, after the configured transformations.
    pub fn charge_for(&mut self, requests: BTreeMap<String, Quantity>) -> Vec<(ResourceId, i64)> {
        let charge = PodResources::of_one_container(requests).charge(&self.configuration.resources);
        to_amounts(&mut self.engine, &charge)
    }

    /// What such a pod takes of a node.
    pub fn size_for(&mut self, requests: &BTreeMap<String, Quantity>) -> Vec<(ResourceId, i64)> {
        to_amounts(&mut self.engine, requests)
    }
}
