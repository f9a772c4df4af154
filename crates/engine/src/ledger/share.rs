//! The dominant share: how much of its cohort's spare quota a quota node takes.

use std::cmp::Ordering;

use super::Ledger;
use crate::{Amount, QuotaNodeId};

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

impl Ledger {
    pub fn share(&self, id: QuotaNodeId) -> Share {
        let node = &self.nodes[id.index()];
        let lendable = node.parent.map_or(&[][..], |it| &self.nodes[it.index()].lendable);
        let mut ratio = 0.0_f64;
        for cells in
            node.cells.chunk_by(|a, b| a.flavor_resource.resource == b.flavor_resource.resource)
        {
            // Spare quota in one flavor does not offset borrowing in another.
            let listed = cells.iter().filter(|cell| cell.listed);
            let borrowed: Amount =
                listed.map(|cell| (cell.usage - cell.quota).max(Amount::ZERO)).sum();
            let total = lendable
                .iter()
                .find(|(resource, _)| *resource == cells[0].flavor_resource.resource);
            if let Some((_, total)) =
                total.filter(|(_, total)| borrowed.is_positive() && *total > 0.0)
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

    pub fn borrows_anything(&self, node: QuotaNodeId) -> bool {
        self.cells(node).iter().any(|cell| cell.usage > cell.quota)
    }
}
