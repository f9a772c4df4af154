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
        self.share_after(id, &[])
    }

    /// The share that a quota node would have if a holder at or under it had stopped.
    pub fn share_without(&self, id: QuotaNodeId, admission: &Admission) -> Share {
        self.share_after(id, &self.deltas(id, admission, -1))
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

    /// An upper bound on what a queue could be given before the share of `node`, which is on its path, passes `share`.
    /// The queue first gives up what is `freed`.
    pub fn most_within_share(
        &self,
        queue: QueueId,
        flavor_resource: FlavorResource,
        node: QuotaNodeId,
        share: Share,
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
        let allowed = Amount::new(allowed as i128).min(Amount::UNLIMITED);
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
                left - excess(&cell)
                    + below.map(|it| self.cell(it, flavor_resource).unused_kept()).sum()
            }
        }
    }

    fn deltas(&self, id: QuotaNodeId, admission: &Admission, sign: i64) -> Deltas {
        let totals = admission.totals().filter(|(_, amount)| amount.is_positive());
        let deltas = totals.map(|(flavor_resource, amount)| {
            let below = self.path(admission.queue).take_while(|it| *it != id);
            let delta = below.fold(amount * sign, |delta, node| {
                let cell = self.cell(node, flavor_resource);
                Cell { usage: cell.usage + delta, ..cell }.shared_usage() - cell.shared_usage()
            });
            (flavor_resource, delta)
        });
        deltas.collect()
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
        let mut ratio = 0.0_f64;
        for cells in
            node.cells.chunk_by(|a, b| a.flavor_resource.resource == b.flavor_resource.resource)
        {
            // Spare quota in one flavor does not offset borrowing in another.
            let listed = cells.iter().filter(|cell| cell.listings > 0);
            let borrowed: Amount = listed.map(|cell| excess(cell).max(Amount::ZERO)).sum();
            if borrowed.is_positive()
                && let Some(total) = self.lendable(id, cells[0].flavor_resource.resource)
            {
                // The order of these operations is Kueue's, since shares are compared exactly.
                ratio = ratio.max(borrowed.to_f64() * 1000.0 / total);
            }
        }
        match node.declared.weight {
            weight if weight > 0.0 => Share { unbounded: false, value: ratio / weight },
            _ => Share { unbounded: ratio > 0.0, value: ratio },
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
