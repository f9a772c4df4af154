//! Between quantities or times and the engine's integers. [`Resource`] says what one step stands for.

use jiff::Timestamp;
use quotum_api::{Quantity, Resource};
use quotum_engine::{Amount, ResourceId, Second};
use quotum_lifecycle::Capacity;
use quotum_pods::ResourceList;

pub(crate) fn is_fraction(resource: &str) -> bool {
    Resource::of(resource).is_fraction()
}

pub fn to_timestamp(second: Second) -> Timestamp {
    Timestamp::from_second(second.0).unwrap_or(Timestamp::MAX)
}

/// Converts a pod's request to the engine's units, rounding up.
pub fn to_amount(resource: &str, quantity: Quantity) -> i64 {
    Resource::of(resource).unit.ceil(quantity)
}

pub(crate) fn to_quota(resource: &str, quantity: Quantity) -> Amount {
    match to_amount(resource, quantity) {
        i64::MAX => Amount::UNLIMITED,
        amount => amount.max(0).into(),
    }
}

pub fn to_quantity(resource: &str, amount: Amount) -> Quantity {
    Resource::of(resource).unit.quantity(amount.get())
}

/// Converts each of a pod's requests to the engine's units, rounding up.
pub(crate) fn to_amounts(capacity: &mut Capacity, list: &ResourceList) -> Vec<(ResourceId, i64)> {
    list.iter().map(|(name, each)| (capacity.resource(name), to_amount(name, *each))).collect()
}

/// Converts a node's allocatable resources to the engine's units, rounding down.
pub(crate) fn to_allocatable(
    capacity: &mut Capacity,
    list: &ResourceList,
) -> Vec<(ResourceId, i64)> {
    let amounts = list.iter().map(|(name, each)| {
        let id = capacity.resource(name);
        (id, capacity.resource_type(id).unit.floor(*each))
    });
    amounts.collect()
}
