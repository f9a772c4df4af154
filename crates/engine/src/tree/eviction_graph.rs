//! Evictions as a directed graph of workloads.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use crate::WorkloadId;

/// A preemptor and its victim.
pub(crate) type Eviction = (WorkloadId, WorkloadId);

/// A set of evictions, each listed under both of its workloads. No list is empty.
#[derive(Clone, Default)]
pub(crate) struct EvictionGraph(BTreeMap<WorkloadId, BTreeSet<Eviction>>);

impl EvictionGraph {
    /// The number of workloads that are party to an eviction.
    pub fn party_count(&self) -> usize {
        self.0.len()
    }

    /// Adds an eviction, and returns whether it is new.
    pub fn insert(&mut self, eviction: Eviction) -> bool {
        let is_new = self.0.entry(eviction.0).or_default().insert(eviction);
        self.0.entry(eviction.1).or_default().insert(eviction);
        is_new
    }

    /// Every eviction once, in the order of the preemptors.
    pub fn all(&self) -> impl Iterator<Item = Eviction> {
        self.0.iter().flat_map(|(id, own)| own.iter().filter(move |(by, _)| by == id)).copied()
    }

    /// The evictions in which a workload is the preemptor or the victim.
    pub fn of(&self, id: WorkloadId) -> impl Iterator<Item = Eviction> {
        self.0.get(&id).into_iter().flatten().copied()
    }

    /// The evictions in which a workload is the preemptor.
    pub fn by(&self, preemptor: WorkloadId) -> impl Iterator<Item = Eviction> {
        self.of(preemptor).filter(move |(by, _)| *by == preemptor)
    }

    /// These workloads, and all that evictions link to them in either direction.
    pub fn parties(&self, ids: impl IntoIterator<Item = WorkloadId>) -> BTreeSet<WorkloadId> {
        self.reachable(ids, |(by, victim)| [by, victim]).into_iter().collect()
    }

    /// Whether something holds for every eviction among the parties of a workload. It stops at the first exception.
    pub fn all_among_parties(&self, id: WorkloadId, holds: impl Fn(Eviction) -> bool) -> bool {
        let (mut found, mut open) = (BTreeSet::new(), vec![id]);
        while let Some(id) = open.pop() {
            if found.insert(id) {
                if !self.of(id).all(&holds) {
                    return false;
                }
                open.extend(self.of(id).map(|(by, victim)| if by == id { victim } else { by }));
            }
        }
        true
    }

    /// The workloads that evicted this one, directly or through others.
    pub fn preemptors_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        if self.of(id).all(|(by, _)| by == id) {
            return Vec::new();
        }
        self.reachable([id], |(by, _)| [by]).split_off(1)
    }

    /// Removes the evictions of one workload.
    pub fn remove(&mut self, id: WorkloadId) {
        for eviction @ (by, victim) in self.0.remove(&id).unwrap_or_default() {
            let other = if by == id { victim } else { by };
            if let Some(theirs) = self.0.get_mut(&other)
                && theirs.remove(&eviction)
                && theirs.is_empty()
            {
                self.0.remove(&other);
            }
        }
    }

    /// Removes the evictions of a workload, and of all that evictions link to it.
    pub fn remove_parties(&mut self, id: WorkloadId) {
        if self.0.contains_key(&id) {
            for party in self.parties([id]) {
                self.0.remove(&party);
            }
        }
    }

    /// Keeps only the evictions among these workloads, which must come from [`Self::parties`].
    pub fn retain(&mut self, parties: &BTreeSet<WorkloadId>) {
        self.0.retain(|id, _| parties.contains(id));
    }

    /// `from`, and then all that can be reached from it if each eviction leads to its `ends`.
    fn reachable<const N: usize>(
        &self,
        from: impl IntoIterator<Item = WorkloadId>,
        ends: impl Fn(Eviction) -> [WorkloadId; N],
    ) -> Vec<WorkloadId> {
        let mut seen = HashSet::default();
        let (mut found, mut visited): (Vec<_>, _) =
            (from.into_iter().filter(|it| seen.insert(*it)).collect(), 0);
        while let Some(&id) = found.get(visited) {
            for eviction in self.of(id) {
                found.extend(
                    ends(eviction).into_iter().filter(|end| *end != id && seen.insert(*end)),
                );
            }
            visited += 1;
        }
        found
    }
}
