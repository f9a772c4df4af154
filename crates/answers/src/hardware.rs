//! Quota beside the hardware that it stands for.

use std::collections::BTreeMap;

use quotum_engine::{Amount, FlavorResource, Node};
use quotum_lifecycle::Capacity;
use quotum_views::Hardware;

/// The quota for one resource of a flavor's Nodes, and what they have of it.
pub struct Balance {
    pub pair: FlavorResource,
    pub view: Hardware,
    /// By how much the quota exceeds the hardware. It is negative if there is more hardware.
    pub excess: Amount,
    /// Whether any Node has the resource, in whichever flavor.
    pub is_on_any_node: bool,
    /// Whether some of the Nodes are also in a flavor whose quota is not counted here.
    pub is_shared: bool,
}

/// A balance for each flavor and resource that has quota. It includes the quota of every flavor whose Nodes are all
/// among the flavor's own, since they compete for the same hardware. A cordoned Node counts, as it is expected back.
pub fn balances(capacity: &Capacity) -> Vec<Balance> {
    balances_with(capacity, [])
}

/// The balances if quotas were changed by these amounts.
pub fn balances_with(
    capacity: &Capacity,
    changes: impl IntoIterator<Item = (FlavorResource, Amount)>,
) -> Vec<Balance> {
    let mut quotas = BTreeMap::<FlavorResource, (Amount, Vec<&Node>)>::new();
    for (pair, nominal) in capacity.nominal_quotas().chain(changes) {
        let nodes =
            || capacity.nodes().map(|it| it.node).filter(|it| is_in(it, pair, capacity)).collect();
        quotas.entry(pair).or_insert_with(|| (Amount::ZERO, nodes())).0 += nominal;
    }
    let balances = quotas.iter().map(|(&pair, (_, nodes))| {
        let (mut flavors, mut quota, mut is_shared) = (Vec::new(), Amount::ZERO, false);
        for (other, (amount, theirs)) in
            quotas.iter().filter(|(it, _)| it.resource == pair.resource)
        {
            if *other == pair
                || (!theirs.is_empty() && theirs.iter().all(|it| is_in(it, pair, capacity)))
            {
                flavors.push(capacity.flavor_name(other.flavor).to_owned());
                quota += *amount;
            } else {
                is_shared |= theirs.iter().any(|it| is_in(it, pair, capacity));
            }
        }
        flavors.sort_unstable();
        let allocatable: Amount = nodes.iter().map(|it| it.amount_of(pair.resource)).sum();
        let [quota_text, allocatable_text] =
            [quota, allocatable].map(|it| capacity.quantity(pair.resource, it).to_string());
        let resource = capacity.resource_name(pair.resource).into();
        Balance {
            pair,
            view: Hardware { flavors, resource, quota: quota_text, allocatable: allocatable_text },
            excess: quota - allocatable,
            is_on_any_node: capacity
                .nodes()
                .any(|it| it.node.amount_of(pair.resource).is_positive()),
            is_shared,
        }
    });
    balances.collect()
}

fn is_in(node: &Node, pair: FlavorResource, capacity: &Capacity) -> bool {
    node.amount_of(pair.resource).is_positive() && capacity.flavor_spec(pair.flavor).includes(node)
}
