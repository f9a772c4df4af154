//! Between quantities and the engine's integers. [`Resource`] says what one step stands for.

use quotum_api::{Quantity, Resource};
use quotum_engine::{Amount, ResourceId};
use quotum_lifecycle::Capacity;
use quotum_pods::ResourceList;

pub(crate) fn is_fraction(resource: &str) -> bool {
    Resource::of(resource).is_fraction()
}

/// What a pod takes for a request. It rounds up.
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

/// What a pod takes for each of its requests.
pub(crate) fn to_amounts(capacity: &mut Capacity, list: &ResourceList) -> Vec<(ResourceId, i64)> {
    list.iter().map(|(name, each)| (capacity.resource(name), to_amount(name, *each))).collect()
}

/// What a node has of each resource. It rounds down.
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
