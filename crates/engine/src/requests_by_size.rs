//! The requests of waiting workloads in the order of their size, so that finding the smallest takes no scan.

use std::collections::{BTreeMap, BTreeSet};

use crate::work::count_steps;
use crate::{Admission, Amount, FlavorResource, WorkloadId};

#[derive(Clone, Default)]
pub struct RequestsBySize(BTreeMap<FlavorResource, BTreeSet<(Amount, WorkloadId)>>);

impl RequestsBySize {
    pub fn insert(&mut self, id: WorkloadId, wanted: &Admission) {
        for (flavor_resource, amount) in wanted.totals().filter(|(_, it)| it.is_positive()) {
            self.0.entry(flavor_resource).or_default().insert((amount, id));
        }
    }

    pub fn remove(&mut self, id: WorkloadId, wanted: &Admission) {
        for (flavor_resource, amount) in wanted.totals() {
            self.0.entry(flavor_resource).and_modify(|all| _ = all.remove(&(amount, id)));
        }
    }

    /// The least that any workload which `counts` wants of each flavor resource, unless that is more than `most` of it.
    pub fn smallest(
        &self,
        most: impl Fn(FlavorResource) -> Amount,
        counts: impl Fn(WorkloadId) -> bool,
    ) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.0.iter().filter_map(move |(flavor_resource, all)| {
            let most = most(*flavor_resource);
            let within = all.iter().take_while(|(amount, _)| *amount <= most);
            let (amount, _) = within.inspect(|_| count_steps(1)).find(|(_, id)| counts(*id))?;
            Some((*flavor_resource, *amount))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.values().all(BTreeSet::is_empty)
    }
}
