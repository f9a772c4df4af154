//! Why evictions stop. `docs/admission.md` has the argument in full.
//!
//! Priority, reclaiming and fair shares form no common order, so workloads can evict each other in
//! a loop. Three rules, none of which acts until an eviction would come round again, end that:
//!
//! 1. Within an *episode* nobody evicts the same workload twice, or one that evicted it, directly
//!    or through others. An episode ends when a workload arrives or leaves while all is quiet.
//! 2. If that leaves a workload waiting, or a preemptor ends the episode waiting, it gets a
//!    *preemption ban*, which lasts until a party to those evictions leaves. So does an eviction
//!    that has been carried out twice, in any episodes, and so unrelated arrivals keep no loop
//!    going. Evictions that only ever go down in priority are no loop, and get no ban.
//! 3. The *nominal override*: neither rule holds for a workload within its queue's nominal quota,
//!    once all else is at rest. It is then *protected*: nobody evicts it in that episode. Protected
//!    workloads lie within nominal quota, so they never stand in the way of another override.

use crate::WorkloadId;
use crate::past_evictions::{Edge, PastEvictions};
use crate::workload::Workloads;

#[derive(Clone)]
struct PreemptionBan {
    preemptor: WorkloadId,
    /// Sorted.
    spared: Vec<WorkloadId>,
    /// Sorted. Everyone whom evictions linked to the preemptor, and the spared.
    parties: Vec<WorkloadId>,
}

#[derive(Clone, Default)]
pub(crate) struct History {
    /// Preemptor and victim, in this episode.
    evictions: Vec<Edge>,
    past: PastEvictions,
    bans: Vec<PreemptionBan>,
    /// Sorted.
    protected: Vec<WorkloadId>,
}

impl History {
    /// Those that `preemptor` may not evict, sorted.
    pub fn spared_by(&self, preemptor: WorkloadId) -> Vec<WorkloadId> {
        if self.evictions.is_empty() && self.bans.is_empty() && self.protected.is_empty() {
            return Vec::new();
        }
        let mut spared = self.reachable(vec![preemptor], |(by, victim)| [(victim, by)]);
        spared.retain(|id| *id != preemptor);
        let evicted = self.evictions.iter().filter(|(by, _)| *by == preemptor);
        spared.extend(evicted.map(|(_, victim)| victim).chain(&self.protected));
        spared.extend(
            self.bans.iter().filter(|it| it.preemptor == preemptor).flat_map(|it| &it.spared),
        );
        spared.sort_unstable();
        spared.dedup();
        spared
    }

    /// Sorted.
    pub fn protected(&self) -> &[WorkloadId] {
        &self.protected
    }

    pub fn note_eviction(&mut self, preemptor: WorkloadId, victim: WorkloadId) {
        self.evictions.push((preemptor, victim));
    }

    /// For an eviction that the round has not taken back.
    pub fn note_decision(&mut self, (preemptor, victim): Edge, workloads: &Workloads) {
        if self.past.insert((preemptor, victim)) {
            return;
        }
        let parties = self.past.parties(preemptor);
        let mut evictions = parties.iter().flat_map(|it| self.past.of(*it));
        if !evictions.all(|edge| goes_down(edge, workloads)) && !self.has_ban(preemptor, victim) {
            let parties = parties.into_iter().collect();
            self.bans.push(PreemptionBan { preemptor, spared: vec![victim], parties });
        }
    }

    fn has_ban(&self, preemptor: WorkloadId, spared: WorkloadId) -> bool {
        let mut own = self.bans.iter().filter(|it| it.preemptor == preemptor);
        own.any(|it| it.spared.binary_search(&spared).is_ok())
    }

    pub fn protect(&mut self, id: WorkloadId) {
        if let Err(at) = self.protected.binary_search(&id) {
            self.protected.insert(at, id);
        }
    }

    pub fn unprotect(&mut self, id: WorkloadId) {
        self.protected.retain(|other| *other != id);
    }

    pub fn note_banned(&mut self, preemptor: WorkloadId, workloads: &Workloads) {
        let linked = self.reachable(vec![preemptor], either_way);
        let mut evictions =
            self.evictions.iter().filter(|(by, _)| linked.binary_search(by).is_ok());
        if evictions.all(|edge| goes_down(*edge, workloads)) && self.protected.is_empty() {
            return;
        }
        for spared in self.spared_by(preemptor) {
            if workloads.quota_reservation(spared).is_some() && !self.has_ban(preemptor, spared) {
                let parties = self.reachable(vec![preemptor, spared], either_way);
                self.bans.push(PreemptionBan { preemptor, spared: vec![spared], parties });
            }
        }
    }

    /// Its parties are no longer known, so it covers every holder and ends when any of them does.
    pub fn restore_ban(&mut self, preemptor: WorkloadId, mut holders: Vec<WorkloadId>) {
        holders.sort_unstable();
        let mut parties = [&holders[..], &[preemptor]].concat();
        parties.sort_unstable();
        self.bans.push(PreemptionBan { preemptor, spared: holders, parties });
    }

    pub fn end_bans_of(&mut self, preemptor: WorkloadId) {
        self.bans.retain(|ban| ban.preemptor != preemptor);
    }

    /// Ends the episode, except around victims that are still stopping: a loop that turns slowly
    /// must be seen whole, however many workloads arrive meanwhile. Returns whether any of it
    /// ended.
    pub fn end_episode(&mut self, workloads: &Workloads) -> bool {
        let remembered = |it: &Self| it.evictions.len() + it.protected.len();
        let before = remembered(self);
        if before == 0 {
            return false;
        }
        let victims = self.evictions.iter().map(|(_, victim)| *victim);
        let leaving = victims.filter(|victim| workloads.is_leaving(*victim)).collect();
        let unsettled = self.reachable(leaving, either_way);
        let stays = |id: &WorkloadId| unsettled.binary_search(id).is_ok();
        let mut preemptors: Vec<_> = self.evictions.iter().map(|(by, _)| *by).collect();
        preemptors.dedup();
        for in_vain in preemptors.into_iter().filter(|by| !stays(by)) {
            if workloads.quota_reservation(in_vain).is_none() {
                self.note_banned(in_vain, workloads);
            }
        }
        self.evictions.retain(|(by, _)| stays(by));
        self.protected.retain(stays);
        remembered(self) < before
    }

    pub fn forget(&mut self, id: WorkloadId) {
        self.evictions.retain(|(by, victim)| *by != id && *victim != id);
        self.bans.retain(|ban| ban.parties.binary_search(&id).is_err());
        self.past.forget(id);
        self.unprotect(id);
    }

    /// `found` and all that can be reached from it, sorted, with `steps` orienting each eviction.
    fn reachable<const N: usize>(
        &self,
        mut found: Vec<WorkloadId>,
        steps: impl Fn(Edge) -> [Edge; N],
    ) -> Vec<WorkloadId> {
        loop {
            found.sort_unstable();
            found.dedup();
            let has = |id: &WorkloadId| found.binary_search(id).is_ok();
            let edges = self.evictions.iter().flat_map(|edge| steps(*edge));
            let next: Vec<_> = edges.filter(|(from, to)| has(from) && !has(to)).collect();
            if next.is_empty() {
                return found;
            }
            found.extend(next.into_iter().map(|(_, to)| to));
        }
    }
}

fn either_way((by, victim): Edge) -> [Edge; 2] {
    [(by, victim), (victim, by)]
}

fn goes_down((by, victim): Edge, workloads: &Workloads) -> bool {
    let priority = |id| workloads.get(id).map(|it| it.priority);
    priority(by) > priority(victim)
}
