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

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::eviction_graph::{Eviction, EvictionGraph, Parties, Reached};
use crate::WorkloadId;
use crate::cache::Workloads;

/// The workloads that one may not evict, each with those whose departure ends that ban: the spared, the preemptor, and
/// all that evictions linked to them.
type PreemptionBans = HashMap<WorkloadId, Arc<Parties>>;

/// What one cohort tree remembers of its evictions.
#[derive(Clone, Default)]
pub(crate) struct History {
    /// The evictions of this episode, including those that a round took back.
    episode: EvictionGraph,
    /// The parties of the last ban, until the episode changes. Bans come in runs, among the same workloads.
    last_parties: Option<Arc<Parties>>,
    /// The evictions that were carried out among workloads that are all still there. A loop can
    /// take one step in each episode, so only this longer memory sees it come round.
    past: EvictionGraph,
    /// The evictions of this episode that may be made once more.
    repeatable: BTreeSet<Eviction>,
    /// The bans, by preemptor. None is empty.
    bans: HashMap<WorkloadId, PreemptionBans>,
    /// The workloads that started by the nominal override in this episode, sorted.
    protected: Vec<WorkloadId>,
}

/// The holders that a history keeps one workload from evicting. A search looks at few, so it asks about each.
pub(crate) struct Spared<'a> {
    history: &'a History,
    /// Absent under the nominal override, which spares only the protected.
    preemptor: Option<WorkloadId>,
    own_preemptors: OnceCell<Reached>,
    has_spared_any: Cell<bool>,
}

impl Spared<'_> {
    pub fn contains(&self, holder: WorkloadId) -> bool {
        let History { episode, repeatable, protected, .. } = self.history;
        let is_spared = protected.binary_search(&holder).is_ok()
            || self.preemptor.is_some_and(|it| {
                self.history.has_ban(it, holder)
                    || (episode.contains((it, holder)) && !repeatable.contains(&(it, holder)))
                    || episode.is_preemptor_of(holder, it, &self.own_preemptors)
            });
        self.has_spared_any.set(self.has_spared_any.get() || is_spared);
        is_spared
    }

    /// Whether any holder that was asked about is spared. If none is, the history has made no difference.
    pub fn has_spared_any(&self) -> bool {
        self.has_spared_any.get()
    }
}

impl History {
    /// The holders that a preemptor may not evict or, without one, that nobody may. Absent if there is no history.
    pub fn spared_by(&self, preemptor: Option<WorkloadId>) -> Option<Spared<'_>> {
        (self.episode_size() > 0 || !self.bans.is_empty()).then(|| Spared {
            history: self,
            preemptor,
            own_preemptors: OnceCell::new(),
            has_spared_any: Cell::new(false),
        })
    }

    pub fn note_eviction(&mut self, eviction @ (_, victim): Eviction, workloads: &Workloads) {
        self.episode.insert(eviction);
        self.last_parties.take_if(|it| it.contains(&eviction.0) != it.contains(&victim));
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
            self.add_ban(preemptor, victim, Arc::new(self.past.parties(&[preemptor])));
        }
    }

    fn add_ban(&mut self, preemptor: WorkloadId, spared: WorkloadId, parties: Arc<Parties>) {
        self.bans.entry(preemptor).or_default().insert(spared, parties);
    }

    fn has_ban(&self, preemptor: WorkloadId, spared: WorkloadId) -> bool {
        self.bans.get(&preemptor).is_some_and(|it| it.contains_key(&spared))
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
        let own = self.episode.by(preemptor).filter(|it| !self.repeatable.contains(it));
        let linked = self.episode.preemptors_of(preemptor).chain(own.map(|(_, victim)| victim));
        let known = self.bans.get(&preemptor);
        let new = linked.chain(self.protected.iter().copied()).filter(|it| {
            workloads.quota_reservation(*it).is_some()
                && known.is_none_or(|all| !all.contains_key(it))
        });
        let new: Vec<_> = new.collect();
        if new.is_empty() {
            return;
        }
        // The holders that evictions link to the preemptor all have the same parties.
        let last = self.last_parties.take().filter(|it| it.contains(&preemptor));
        let linked = last.unwrap_or_else(|| Arc::new(self.episode.parties(&[preemptor])));
        for spared in new {
            let parties = match linked.contains(&spared) {
                true => linked.clone(),
                false => Arc::new(self.episode.parties(&[preemptor, spared])),
            };
            self.add_ban(preemptor, spared, parties);
        }
        self.last_parties = Some(linked);
    }

    /// Restores a ban whose parties are no longer known. It covers every holder, and ends when any
    /// of them does.
    pub fn restore_ban(&mut self, preemptor: WorkloadId, holders: Vec<WorkloadId>) {
        let parties = Arc::new(holders.iter().copied().chain([preemptor]).collect());
        for holder in holders {
            self.add_ban(preemptor, holder, Arc::clone(&parties));
        }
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
        let leaving: Vec<_> =
            self.episode.victims().filter(|it| workloads.is_leaving(*it)).collect();
        let unsettled = self.episode.parties(&leaving);
        let is_left_waiting =
            |id: &WorkloadId| !unsettled.contains(id) && workloads.quota_reservation(*id).is_none();
        for preemptor in self.episode.preemptors().filter(is_left_waiting).collect::<Vec<_>>() {
            self.note_banned(preemptor, workloads);
        }
        self.episode.retain(&unsettled);
        self.last_parties = None;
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
        self.last_parties = None;
        self.repeatable.retain(|(by, victim)| *by != id && *victim != id);
        if !self.bans.is_empty() {
            self.bans.retain(|_, own| {
                own.retain(|_, parties| !parties.contains(&id));
                !own.is_empty()
            });
        }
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
