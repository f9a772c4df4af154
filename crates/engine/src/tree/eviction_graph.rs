//! Evictions as a directed graph of workloads.

use foldhash::{HashMap, HashSet};
use slab::Slab;
use smallvec::{SmallVec, smallvec};

use crate::WorkloadId;
use crate::work::count_steps;

/// A preemptor and its victim.
pub(crate) type Eviction = (WorkloadId, WorkloadId);

/// Workloads that evictions link to each other, in either direction.
pub(crate) type Parties = HashSet<WorkloadId>;

/// A workload with at least one eviction. Its lists hold positions in the graph, so a walk needs no lookups.
#[derive(Clone)]
struct Party {
    id: WorkloadId,
    preemptors: SmallVec<[usize; 2]>,
    victims: SmallVec<[usize; 2]>,
}

#[derive(Clone, Default)]
pub(crate) struct EvictionGraph {
    parties: Slab<Party>,
    positions: HashMap<WorkloadId, usize>,
}

/// A set of positions in a graph, which holds until the graph changes.
pub(crate) struct Reached(SmallVec<[u64; 8]>);

impl Reached {
    fn has(&self, at: usize) -> bool {
        self.0[at / 64] >> (at % 64) & 1 == 1
    }

    /// Adds a position, and returns whether it is new.
    fn insert(&mut self, at: usize) -> bool {
        let is_new = !self.has(at);
        self.0[at / 64] |= 1 << (at % 64);
        is_new
    }
}

/// The evictions that a walk follows.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    ToPreemptors,
    Both,
}

/// The parties that can be reached from some, which are among them.
struct Walk<'a> {
    graph: &'a EvictionGraph,
    direction: Direction,
    reached: Reached,
    open: SmallVec<[usize; 64]>,
}

impl<'a> Iterator for Walk<'a> {
    type Item = &'a Party;

    fn next(&mut self) -> Option<&'a Party> {
        let party = &self.graph.parties[self.open.pop()?];
        let victims = if self.direction == Direction::Both { &party.victims[..] } else { &[] };
        count_steps(1);
        for others in [&party.preemptors[..], victims] {
            for &other in others {
                if self.reached.insert(other) {
                    self.open.push(other);
                }
            }
        }
        Some(party)
    }
}

impl EvictionGraph {
    /// The number of workloads that are party to an eviction.
    pub fn party_count(&self) -> usize {
        self.parties.len()
    }

    /// Adds an eviction, and returns whether it is new.
    pub fn insert(&mut self, eviction: Eviction) -> bool {
        let is_new = !self.contains(eviction);
        if is_new {
            let [by, victim] = [eviction.0, eviction.1].map(|id| {
                *self.positions.entry(id).or_insert_with(|| {
                    self.parties.insert(Party { id, preemptors: smallvec![], victims: smallvec![] })
                })
            });
            self.parties[by].victims.push(victim);
            self.parties[victim].preemptors.push(by);
        }
        is_new
    }

    pub fn contains(&self, (by, victim): Eviction) -> bool {
        let victim = self.party(victim);
        victim.is_some_and(|it| it.preemptors.iter().any(|at| self.parties[*at].id == by))
    }

    /// The workloads that have evicted any, in no particular order.
    pub fn preemptors(&self) -> impl Iterator<Item = WorkloadId> {
        self.parties.iter().filter(|(_, it)| !it.victims.is_empty()).map(|(_, it)| it.id)
    }

    /// The workloads that have been evicted, in no particular order.
    pub fn victims(&self) -> impl Iterator<Item = WorkloadId> {
        self.parties.iter().filter(|(_, it)| !it.preemptors.is_empty()).map(|(_, it)| it.id)
    }

    /// The evictions in which a workload is the preemptor.
    pub fn by(&self, preemptor: WorkloadId) -> impl Iterator<Item = Eviction> {
        let victims = self.party(preemptor).into_iter().flat_map(|it| &it.victims);
        victims.map(move |at| (preemptor, self.parties[*at].id))
    }

    /// These workloads, and all that evictions link to them.
    pub fn parties(&self, ids: &[WorkloadId]) -> Parties {
        self.walk(ids, Direction::Both).map(|it| it.id).chain(ids.iter().copied()).collect()
    }

    /// Whether something holds for every eviction among the parties of a workload.
    pub fn all_among_parties(&self, id: WorkloadId, holds: impl Fn(Eviction) -> bool) -> bool {
        self.walk(&[id], Direction::Both)
            .all(|by| by.victims.iter().all(|at| holds((by.id, self.parties[*at].id))))
    }

    /// The workloads that evicted this one, directly or through others.
    pub fn preemptors_of(&self, id: WorkloadId) -> impl Iterator<Item = WorkloadId> {
        self.walk(&[id], Direction::ToPreemptors).skip(1).map(|it| it.id)
    }

    /// Whether `other` is among the [preemptors](Self::preemptors_of) of a workload. `known` keeps them for the next call.
    pub fn is_preemptor_of(
        &self,
        other: WorkloadId,
        id: WorkloadId,
        known: &std::cell::OnceCell<Reached>,
    ) -> bool {
        let find = || {
            let mut walk = self.walk(&[id], Direction::ToPreemptors);
            walk.by_ref().for_each(drop);
            walk.reached
        };
        let has_victims = |at: &&usize| !self.parties[**at].victims.is_empty();
        let other = self.positions.get(&other).filter(has_victims);
        other.is_some_and(|at| known.get_or_init(find).has(*at))
    }

    /// Removes the evictions of one workload.
    pub fn remove(&mut self, id: WorkloadId) {
        let Some(at) = self.positions.remove(&id) else { return };
        let Party { preemptors, victims, .. } = self.parties.remove(at);
        for position in preemptors.into_iter().chain(victims) {
            let Some(other) = self.parties.get_mut(position) else { continue };
            other.preemptors.retain(|it| *it != at);
            other.victims.retain(|it| *it != at);
            if other.preemptors.is_empty() && other.victims.is_empty() {
                self.positions.remove(&self.parties.remove(position).id);
            }
        }
    }

    /// Removes the evictions of a workload, and of all that evictions link to it.
    pub fn remove_parties(&mut self, id: WorkloadId) {
        if self.positions.contains_key(&id) {
            for party in self.parties(&[id]) {
                self.positions.remove(&party).map(|at| self.parties.remove(at));
            }
        }
    }

    /// Keeps only the evictions among these workloads, which must come from [`Self::parties`].
    pub fn retain(&mut self, parties: &Parties) {
        if parties.is_empty() {
            // A large episode must not slow down the later ones.
            *self = Self::default();
        }
        self.parties.retain(|_, it| parties.contains(&it.id));
        self.positions.retain(|id, _| parties.contains(id));
    }

    fn party(&self, id: WorkloadId) -> Option<&Party> {
        Some(&self.parties[*self.positions.get(&id)?])
    }

    fn walk(&self, from: &[WorkloadId], direction: Direction) -> Walk<'_> {
        let mut reached = Reached(smallvec![0; self.parties.capacity().div_ceil(64)]);
        let known = from.iter().filter_map(|id| self.positions.get(id).copied());
        let open = known.filter(|at| reached.insert(*at)).collect();
        Walk { graph: self, direction, reached, open }
    }
}
