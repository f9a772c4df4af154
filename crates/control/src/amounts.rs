//! Between quantities and the engine's integers: millicores for `cpu`, whole units otherwise.

use std::collections::BTreeMap;

use quotum_api::Quantity;
use quotum_engine::{Amount, Engine, ResourceId, UNLIMITED};

use crate::Control;
use crate::pods::{ResourceList, transform};

/// Rounds up.
pub fn to_amount(resource: &str, quantity: Quantity) -> i64 {
    if resource == "cpu" { quantity.ceil_milli() } else { quantity.ceil_units() }
}

pub(crate) fn to_quota(resource: &str, quantity: Quantity) -> Amount {
    match to_amount(resource, quantity) {
        i64::MAX => UNLIMITED,
        amount => amount.max(0).into(),
    }
}

pub fn to_quantity(resource: &str, amount: Amount) -> Quantity {
    match resource {
        "cpu" => Quantity::from_milli(amount),
        "memory" | "ephemeral-storage" => Quantity::binary(amount),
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
            amount.saturating_sub((to_quantity(name, amount.into()) > *each).into()),
        )
    });
    capacities.collect()
}

impl Control {
    /// What a pod with these requests is charged, after the configured transformations.
    pub fn charge_for(&mut self, requests: BTreeMap<String, Quantity>) -> Vec<(ResourceId, i64)> {
        to_amounts(&mut self.engine, &transform(requests, &self.configuration.resources))
    }

    /// What such a pod takes of a node.
    pub fn size_for(&mut self, requests: &BTreeMap<String, Quantity>) -> Vec<(ResourceId, i64)> {
        to_amounts(&mut self.engine, requests)
    }
}
