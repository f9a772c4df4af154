//! The holders of quota by the hosts that they are placed on.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::{Placement, WorkloadId};

/// No list is empty. A host has room for few workloads, so the lists are short.
#[derive(Clone, Default)]
pub(crate) struct HoldersByHost(HashMap<Arc<str>, SmallVec<[WorkloadId; 2]>>);

impl HoldersByHost {
    pub fn insert(&mut self, id: WorkloadId, placements: &[Placement]) {
        for host in placements.iter().flat_map(Placement::hosts) {
            let holders = self.0.entry(host.clone()).or_default();
            // Several pod sets can share a host.
            if holders.last() != Some(&id) {
                holders.push(id);
            }
        }
    }

    pub fn remove(&mut self, id: WorkloadId, placements: &[Placement]) {
        for host in placements.iter().flat_map(Placement::hosts) {
            let Some(holders) = self.0.get_mut(host) else { continue };
            holders.retain(|it| *it != id);
            if holders.is_empty() {
                self.0.remove(host);
            }
        }
    }

    /// The holders on a host, in no particular order.
    pub fn on(&self, host: &str) -> &[WorkloadId] {
        self.0.get(host).map_or(&[], |it| it)
    }
}
