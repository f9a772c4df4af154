//! The dominant share: how much of its cohort's spare quota a quota node takes.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::{Cell, Ledger};
use crate::work::count_steps;
use crate::{Admission, Amount, FlavorResource, QueueId, QuotaNodeId, ResourceId};

#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// The node borrows with a weight of 0, which is more than any finite share.
    unbounded: bool,
    /// The share in thousandths, divided by the weight unless that is 0.
    value: f64,
}

impl Share {
    /// The figure that Kueue publishes as `weightedShare`.
    pub fn rounded_up(self) -> i64 {
        if self.unbounded { i64::MAX } else { self.value.ceil() as i64 }
    }

    pub fn as_f64(self) -> f64 {
        if self.unbounded { f64::INFINITY } else { self.value }
    }
}

impl Ord for Share {
    fn cmp(&self, other: &Self) -> Ordering {
        self.unbounded.cmp(&other.unbounded).then(self.value.total_cmp(&other.value))
    }
}

impl PartialOrd for Share {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Share {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Share {}

/// What a quota node's usage of some flavor resources would change by.
type Deltas = SmallVec<[(FlavorResource, Amount); 4]>;

impl Ledger {
    pub fn share(&self, id: QuotaNodeId) -> Share {
        let known = &self.nodes[id.index()].share;
        let present = known.get().filter(|(generation, _)| *generation == self.generation);
        let share = present.map_or_else(|| self.share_after(id, &[]), |(_, share)| share);
        known.set(Some((self.generation, share)));
        share
    }

    /// The share that a quota node would have if a holder at or under it had stopped.
    pub fn share_without(&self, id: QuotaNodeId, admission: &Admission) -> Share {
        self.share_after(id, &self.deltas(id, admission, -1))
    }

    /// The highest share that a quota node can have once a holder with at least this much has stopped under it.
    pub fn most_share_without(
        &self,
        id: QuotaNodeId,
        flavor_resource: FlavorResource,
        least: Amount,
    ) -> Share {
        let reaches_node = self.cell(id, flavor_resource).keepers == 0;
        self.share_after(id, &[(flavor_resource, if reaches_node { -least } else { Amount::ZERO })])
    }

    /// The one flavor resource of a tree in which a borrower's share falls whenever any of that is given back under it.
    pub fn only_flavor_resource(&self, root: QuotaNodeId) -> Option<FlavorResource> {
        let [only] = self.cells(root) else { return None };
        // Beyond that, one unit could be lost in rounding.
        let is_exact = only.quota.max(only.usage) < Amount::new(1 << 40);
        (only.keepers == 0 && is_exact).then_some(only.flavor_resource)
    }

    /// Whether a quota node would borrow something of an admission at or under it, and the share that it would have.
    pub fn share_with(&self, id: QuotaNodeId, admission: &Admission) -> (bool, Share) {
        let deltas = self.deltas(id, admission, 1);
        let borrows = deltas.iter().any(|(flavor_resource, delta)| {
            let cell = self.cell(id, *flavor_resource);
            cell.usage + *delta > cell.quota
        });
        (borrows, self.share_after(id, &deltas))
    }

    /// An upper bound on what a queue could be given before the share of `node`, which is on its path, passes `share`, or
    /// reaches it if `must_stay_below`. The queue first gives up what is `freed`.
    pub fn most_within_share(
        &self,
        queue: QueueId,
        flavor_resource: FlavorResource,
        node: QuotaNodeId,
        share: Share,
        must_stay_below: bool,
        freed: impl Fn(FlavorResource) -> Amount,
    ) -> Amount {
        let Some(total) =
            self.lendable(node, flavor_resource.resource).filter(|_| !share.unbounded)
        else {
            return Amount::UNLIMITED;
        };
        let weight = self.nodes[node.index()].declared.weight.max(0.0);
        // The margin is for rounding.
        let allowed = share.value * weight * total / 1000.0 * (1.0 + 1e-9);
        let mut allowed =
            if allowed < 1e18 { Amount::from(allowed as i64) } else { Amount::UNLIMITED };
        if must_stay_below && allowed.is_positive() && ratio(allowed, total) / weight >= share.value
        {
            allowed -= Amount::new(1);
        }
        let excess = |cell: &Cell| cell.usage - freed(cell.flavor_resource) - cell.quota;
        let in_other_flavors = self.cells(node).iter().filter(|cell| {
            let FlavorResource { resource, flavor } = cell.flavor_resource;
            cell.listings > 0
                && resource == flavor_resource.resource
                && flavor != flavor_resource.flavor
        });
        let left = allowed - in_other_flavors.map(|it| excess(it).max(Amount::ZERO)).sum();
        let cell = self.cell(node, flavor_resource);
        let below = self.path(queue).take_while(|it| *it != node);
        match cell.listings {
            0 => Amount::UNLIMITED,
            _ if left < Amount::ZERO => Amount::ZERO,
            _ => {
                left - excess(cell)
                    + below.map(|it| self.cell(it, flavor_resource).unused_kept()).sum()
            }
        }
    }

    fn deltas(&self, id: QuotaNodeId, admission: &Admission, sign: i64) -> Deltas {
        let mut deltas = Deltas::new();
        for (flavor_resource, amount) in admission.totals() {
            if amount.is_positive() {
                deltas.push((flavor_resource, amount * sign));
            }
        }
        if self.cells(id).iter().any(|it| it.keepers > 0) {
            for (flavor_resource, delta) in &mut deltas {
                for node in self.path(admission.queue).take_while(|it| *it != id) {
                    let cell = self.cell(node, *flavor_resource);
                    *delta = Cell { usage: cell.usage + *delta, ..*cell }.shared_usage()
                        - cell.shared_usage();
                }
            }
        }
        deltas
    }

    /// What a quota node's share of a resource is a share of. Absent if that is nothing.
    fn lendable(&self, id: QuotaNodeId, resource: ResourceId) -> Option<f64> {
        let lendable = &self.nodes[self.parent(id)?.index()].lendable;
        lendable.iter().find(|(it, total)| *it == resource && *total > 0.0).map(|(_, total)| *total)
    }

    fn share_after(&self, id: QuotaNodeId, deltas: &[(FlavorResource, Amount)]) -> Share {
        count_steps(1);
        let node = &self.nodes[id.index()];
        let excess = |cell: &Cell| {
            let delta = deltas.iter().find(|(it, _)| *it == cell.flavor_resource);
            cell.usage + delta.map_or(Amount::ZERO, |it| it.1) - cell.quota
        };
        let (mut highest, mut borrowed) = (0.0_f64, Amount::ZERO);
        for (index, cell) in node.cells.iter().enumerate() {
            // Spare quota in one flavor does not offset borrowing in another.
            if cell.listings > 0 {
                borrowed += excess(cell).max(Amount::ZERO);
            }
            let resource = cell.flavor_resource.resource;
            let is_last =
                node.cells.get(index + 1).is_none_or(|it| it.flavor_resource.resource != resource);
            if is_last && borrowed.is_positive() {
                let borrowed = std::mem::take(&mut borrowed);
                highest = highest
                    .max(self.lendable(id, resource).map_or(0.0, |total| ratio(borrowed, total)));
            }
        }
        match node.declared.weight {
            weight if weight > 0.0 => Share { unbounded: false, value: highest / weight },
            _ => Share { unbounded: highest > 0.0, value: highest },
        }
    }

    /// The quota nodes of a tree that borrow.
    pub fn borrowers_under(&self, root: QuotaNodeId) -> Vec<QuotaNodeId> {
        let mut all = self.subtree(root);
        all.retain(|it| self.borrows_anything(*it));
        all
    }

    pub fn borrows_anything(&self, node: QuotaNodeId) -> bool {
        self.cells(node).iter().any(|cell| cell.usage > cell.quota)
    }
}

/// The order of these operations is Kueue's, since shares are compared exactly.
fn ratio(borrowed: Amount, total: f64) -> f64 {
    borrowed.to_f64() * 1000.0 / total
}
