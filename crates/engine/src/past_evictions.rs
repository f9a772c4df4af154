//! The evictions that were carried out among workloads that are all still there.
//!
//! A loop can take one step in each episode, so only a longer memory sees it come round.

use std::collections::{BTreeMap, BTreeSet};

use crate::WorkloadId;

/// Preemptor and victim.
pub(crate) type Edge = (WorkloadId, WorkloadId);

/// Each edge is listed under both of its ends.
#[derive(Clone, Default)]
pub(crate) struct PastEvictions(BTreeMap<WorkloadId, BTreeSet<Edge>>);

impl PastEvictions {
    /// Returns whether it is the first of its pair.
    pub fn insert(&mut self, edge: Edge) -> bool {
        self.0.entry(edge.0).or_default().insert(edge);
        self.0.entry(edge.1).or_default().insert(edge)
    }

    pub fn of(&self, id: WorkloadId) -> impl Iterator<Item = Edge> {
        self.0.get(&id).into_iter().flatten().copied()
    }

    /// Everyone whom evictions link to this workload, and itself unless there is nobody.
    pub fn parties(&self, id: WorkloadId) -> BTreeSet<WorkloadId> {
        let (mut found, mut open) = (BTreeSet::new(), Vec::from_iter(self.of(id)));
        while let Some((preemptor, victim)) = open.pop() {
            for end in [preemptor, victim].into_iter().filter(|it| found.insert(*it)) {
                open.extend(self.of(end));
            }
        }
        found
    }

    /// A party that leaves changes what the others compete for, so all of theirs are forgotten.
    pub fn forget(&mut self, id: WorkloadId) {
        self.parties(id).iter().for_each(|it| _ = self.0.remove(it));
    }
}
