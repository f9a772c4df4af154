//! Evicting what is left on quota that a grant has moved, once for each move.
//!
//! A grant's status shows a move only when its evictions are written. A new leader therefore finishes the moves that no status
//! shows, and leaves alone what a lower quota has overdrawn since the others.

use std::collections::BTreeSet;

use quotum_engine::WorkloadId;
use quotum_lifecycle::Lifecycle;

use super::QuotaKey;

#[derive(Clone, Default)]
pub(super) struct Overdrafts {
    /// The quotas that have changed, and whose trees have yet to be checked for more usage than they now allow.
    unchecked: BTreeSet<QuotaKey>,
    /// The same for the moves that the last leader has left unfinished.
    inherited: BTreeSet<QuotaKey>,
    /// The victims whose evictions have yet to be written.
    unwritten: Vec<WorkloadId>,
}

impl Overdrafts {
    pub fn note_changed(&mut self, quotas: impl IntoIterator<Item = QuotaKey>) {
        self.unchecked.extend(quotas);
    }

    pub fn inherit(&mut self, quotas: BTreeSet<QuotaKey>) {
        self.inherited = quotas;
    }

    pub fn has_unchecked(&self) -> bool {
        !(self.unchecked.is_empty() && self.inherited.is_empty())
    }

    pub fn are_settled(&self) -> bool {
        !self.has_unchecked() && self.unwritten.is_empty()
    }

    pub fn evict(&mut self, lifecycle: &mut Lifecycle) {
        self.unchecked.append(&mut self.inherited);
        for (node, flavor_resource) in std::mem::take(&mut self.unchecked) {
            self.unwritten.extend(lifecycle.evict_overdraft(node, flavor_resource));
        }
    }

    pub fn forget_written(&mut self, lifecycle: &Lifecycle) {
        self.unwritten.retain(|id| {
            lifecycle.capacity().workload(*id).is_some()
                && lifecycle.unwritten_eviction(*id).is_some()
        });
    }
}
