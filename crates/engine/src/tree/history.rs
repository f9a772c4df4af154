//! Why evictions stop. `docs/admission.md` has the argument in full.
//!
//! Priority, reclaiming and fair shares form no common order, so workloads can evict each other in
//! a loop. Three rules, none of which acts until an eviction would come round again, end that:
//!
//! 1. Within an *episode* nobody evicts the same workload twice, or one that evicted it, directly
//!    or through others. An episode ends when a workload arrives or leaves while all is quiet.
//!    A preemptor that has lost its room to a higher priority may evict its victims once more.
//! 2. If that leaves a workload waiting, or a preemptor ends the episode waiting, it gets a
//!    *preemption ban*, which lasts until a party to those evictions leaves. So does an eviction
//!    that has been carried out twice, in any episodes, and so unrelated arrivals keep no loop
//!    going. Evictions that only ever go down in priority are no loop, and get no ban.
//! 3. The *nominal override*: neither rule holds for a workload within its queue's nominal quota,
//!    once all else is at rest. It is then *protected*: nobody evicts it in that episode. Protected
//!    workloads lie within nominal quota, so they never stand in the way of another override.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::eviction_graph::{Eviction, EvictionGraph};
use crate::WorkloadId;
use crate::cache::Workloads;

/// A ban on one workload evicting certain others.
#[derive(Clone)]
struct PreemptionBan {
    /// The workloads that it may not evict, sorted.
    spared: Vec<WorkloadId>,
    /// The workloads whose departure ends the ban: the spared, the preemptor, and all that
    /// evictions linked to them.
    parties: Arc<BTreeSet<WorkloadId>>,
}

/// What one cohort tree remembers of its evictions.
#[derive(Clone, Default)]
pub(crate) struct History {
    /// The evictions of this episode, including those that a round took back.
    episode: EvictionGraph,
    /// The evictions that were carried out among workloads that are all still there. A loop can
    /// take one step in each episode, so only this longer memory sees it come round.
    past: EvictionGraph,
    /// The evictions of this episode that may be made once more.
    repeatable: BTreeSet<Eviction>,
    /// The bans, by preemptor. No list is empty.
    bans: BTreeMap<WorkloadId, Vec<PreemptionBan>>,
    /// The workloads that started by the nominal override in this episode, sorted.
    protected: Vec<WorkloadId>,
}

impl History {
    /// The workloads that `preemptor` may not evict, sorted.
    pub fn spared_by(&self, preemptor: WorkloadId) -> Vec<WorkloadId> {
        if self.episode_size() == 0 && self.bans.is_empty() {
            return Vec::new();
        }
        let mut spared = self.protected.clone();
        spared.extend(self.episode.preemptors_of(preemptor));
        let own = self.episode.by(preemptor);
        spared.extend(own.filter(|it| !self.repeatable.contains(it)).map(|(_, victim)| victim));
        spared.extend(self.bans_of(preemptor).flat_map(|it| &it.spared));
        spared.sort_unstable();
        spared.dedup();
        spared
    }

    /// The workloads that nobody may evict, sorted.
    pub fn protected(&self) -> &[WorkloadId] {
        &self.protected
    }

    pub fn note_eviction(&mut self, eviction @ (_, victim): Eviction, workloads: &Workloads) {
        self.episode.insert(eviction);
        self.repeatable.remove(&eviction);
        // The victim's own victims would otherwise keep it waiting behind lower priorities. Each repeat takes an
        // eviction by a higher priority, so repeats end.
        if self.episode.by(victim).next().is_some() && all_go_down(&self.episode, victim, workloads)
        {
            self.repeatable.extend(self.episode.by(victim));
        }
    }

    /// Records an eviction that the round has not taken back, and bans it if it is a repeat.
    pub fn note_decision(&mut self, (preemptor, victim): Eviction, workloads: &Workloads) {
        if self.past.insert((preemptor, victim)) {
            return;
        }
        if !self.has_ban(preemptor, victim) && !all_go_down(&self.past, preemptor, workloads) {
            self.add_ban(preemptor, vec![victim], Arc::new(self.past.parties([preemptor])));
        }
    }

    fn bans_of(&self, preemptor: WorkloadId) -> impl Iterator<Item = &PreemptionBan> {
        self.bans.get(&preemptor).into_iter().flatten()
    }

    fn add_ban(
        &mut self,
        preemptor: WorkloadId,
        spared: Vec<WorkloadId>,
        parties: Arc<BTreeSet<WorkloadId>>,
    ) {
        self.bans.entry(preemptor).or_default().push(PreemptionBan { spared, parties });
    }

    fn has_ban(&self, preemptor: WorkloadId, spared: WorkloadId) -> bool {
        self.bans_of(preemptor).any(|it| it.spared.binary_search(&spared).is_ok())
    }

    pub fn protect(&mut self, id: WorkloadId) {
        if let Err(at) = self.protected.binary_search(&id) {
            self.protected.insert(at, id);
        }
    }

    pub fn unprotect(&mut self, id: WorkloadId) {
        self.protected.retain(|other| *other != id);
    }

    /// Bans a waiting workload from evicting the holders that this episode puts out of its reach.
    pub fn note_banned(&mut self, preemptor: WorkloadId, workloads: &Workloads) {
        if self.protected.is_empty() && all_go_down(&self.episode, preemptor, workloads) {
            return;
        }
        let mut new = self.spared_by(preemptor);
        new.retain(|it| {
            workloads.quota_reservation(*it).is_some() && !self.has_ban(preemptor, *it)
        });
        if new.is_empty() {
            return;
        }
        // The holders that evictions link to the preemptor all have the same parties.
        let linked = Arc::new(self.episode.parties([preemptor]));
        for spared in new.extract_if(.., |it| !linked.contains(it)).collect::<Vec<_>>() {
            self.add_ban(
                preemptor,
                vec![spared],
                Arc::new(self.episode.parties([preemptor, spared])),
            );
        }
        if !new.is_empty() {
            self.add_ban(preemptor, new, linked);
        }
    }

    /// Restores a ban whose parties are no longer known. It covers every holder, and ends when any
    /// of them does.
    pub fn restore_ban(&mut self, preemptor: WorkloadId, mut holders: Vec<WorkloadId>) {
        holders.sort_unstable();
        let parties = holders.iter().copied().chain([preemptor]).collect();
        self.add_ban(preemptor, holders, Arc::new(parties));
    }

    pub fn end_bans_of(&mut self, preemptor: WorkloadId) {
        self.bans.remove(&preemptor);
    }

    /// Ends the episode, except around victims that are still stopping: a slow loop must be seen
    /// whole, however many workloads arrive meanwhile. Returns whether any of it ended.
    pub fn end_episode(&mut self, workloads: &Workloads) -> bool {
        let before = self.episode_size();
        if before == 0 {
            return false;
        }
        let victims = self.episode.all().map(|(_, victim)| victim);
        let unsettled = self.episode.parties(victims.filter(|it| workloads.is_leaving(*it)));
        let mut preemptors: Vec<_> = self.episode.all().map(|(by, _)| by).collect();
        preemptors.dedup();
        for preemptor in preemptors {
            if !unsettled.contains(&preemptor) && workloads.quota_reservation(preemptor).is_none() {
                self.note_banned(preemptor, workloads);
            }
        }
        self.episode.retain(&unsettled);
        self.repeatable.retain(|(by, _)| unsettled.contains(by));
        self.protected.retain(|id| unsettled.contains(id));
        self.episode_size() < before
    }

    fn episode_size(&self) -> usize {
        self.episode.party_count() + self.protected.len()
    }

    /// Forgets a workload that has left the tree.
    pub fn forget(&mut self, id: WorkloadId) {
        self.episode.remove(id);
        self.repeatable.retain(|(by, victim)| *by != id && *victim != id);
        self.bans.retain(|_, own| {
            own.retain(|ban| !ban.parties.contains(&id));
            !own.is_empty()
        });
        // Its departure changes what the other parties compete for, so their past says nothing.
        self.past.remove_parties(id);
        self.unprotect(id);
    }
}

/// Whether every eviction among a workload's parties was of a lower priority, so that they form no loop.
fn all_go_down(graph: &EvictionGraph, id: WorkloadId, workloads: &Workloads) -> bool {
    let priority = |id| workloads.get(id).map(|it| it.priority);
    graph.all_among_parties(id, |(by, victim)| priority(by) > priority(victim))
}
