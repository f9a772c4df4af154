//! Quota that moves from one ClusterQueue or Cohort to another, and the form in which a status keeps it.

use std::collections::BTreeMap;

use quotum_api::grant::{GrantSource, GrantSourceKind, GrantTransfer, GrantedResource};
use quotum_engine::{Amount, FlavorResource, QuotaNodeId};
use quotum_lifecycle::Capacity;

use super::QuotaKey;
use crate::amounts::to_quota;

/// Quota that a grant moves. Without a source it is new hardware.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub from: Option<QuotaNodeId>,
    pub to: QuotaNodeId,
    pub flavor_resource: FlavorResource,
    pub amount: Amount,
}

impl Transfer {
    /// The quotas that it changes.
    pub fn quotas(&self) -> impl Iterator<Item = QuotaKey> + use<> {
        let flavor_resource = self.flavor_resource;
        self.from.into_iter().chain([self.to]).map(move |node| (node, flavor_resource))
    }
}

/// What changes hands when the transfers `new` replace `old`. New hardware has no other side, and is left out.
pub(super) fn difference(old: &[Transfer], new: &[Transfer]) -> Vec<Transfer> {
    let mut net = BTreeMap::<_, Amount>::new();
    for (transfers, sign) in [(old, -1_i64), (new, 1)] {
        for Transfer { from, to, flavor_resource, amount } in transfers {
            if let Some(from) = from {
                *net.entry((*from, *to, *flavor_resource)).or_default() += *amount * sign;
            }
        }
    }
    net.retain(|_, amount| *amount != Amount::ZERO);
    let moves = net.into_iter().map(|((source, recipient, flavor_resource), amount)| {
        let (from, to, amount) = match amount.is_positive() {
            true => (source, recipient, amount),
            false => (recipient, source, -amount),
        };
        Transfer { from: Some(from), to, flavor_resource, amount }
    });
    moves.collect()
}

pub(super) fn name_of(node: QuotaNodeId, capacity: &Capacity) -> GrantSource {
    let kind = match capacity.as_queue(node) {
        Some(_) => GrantSourceKind::ClusterQueue,
        None => GrantSourceKind::Cohort,
    };
    GrantSource { kind, name: capacity.name_of(node).into() }
}

/// Transfers as a status lists them. They are sorted by names, since ids differ from one controller to the next.
pub(super) fn to_status(transfers: &[Transfer], capacity: &Capacity) -> Vec<GrantTransfer> {
    let listed = transfers.iter().map(|it| {
        let FlavorResource { flavor, resource } = it.flavor_resource;
        GrantTransfer {
            from: it.from.map(|node| name_of(node, capacity)),
            to: name_of(it.to, capacity),
            resource: GrantedResource {
                flavor: capacity.flavor_name(flavor).into(),
                name: capacity.resource_name(resource).into(),
                quantity: capacity.quantity(resource, it.amount),
            },
        }
    });
    let mut listed: Vec<_> = listed.collect();
    listed.sort_by_cached_key(|GrantTransfer { from, to, resource }| {
        (from.clone(), to.clone(), resource.flavor.clone(), resource.name.clone())
    });
    listed
}

pub(super) fn from_status(listed: &[GrantTransfer], capacity: &mut Capacity) -> Vec<Transfer> {
    let transfers = listed.iter().map(|GrantTransfer { from, to, resource }| {
        let mut node = |GrantSource { kind, name }: &GrantSource| match kind {
            GrantSourceKind::ClusterQueue => QuotaNodeId::from(capacity.queue(name)),
            GrantSourceKind::Cohort => capacity.cohort(name).into(),
        };
        let (from, to) = (from.as_ref().map(&mut node), node(to));
        let flavor_resource = FlavorResource {
            resource: capacity.resource(&resource.name),
            flavor: capacity.flavor(&resource.flavor),
        };
        Transfer { from, to, flavor_resource, amount: to_quota(&resource.name, resource.quantity) }
    });
    transfers.collect()
}
