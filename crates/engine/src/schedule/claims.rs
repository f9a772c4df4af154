//! The starts that a round has decided and that have to wait, mostly for victims to stop.
//!
//! Between rounds the engine shows what is really held. The next round begins where the last one
//! ended: with the victims gone and the claims in their place.

use super::Round;
use crate::engine::place;
use crate::queue::Turn;
use crate::{AccountId, Admission, Engine, Shape, State, WorkloadId};

#[derive(Clone)]
pub(super) struct Claim {
    pub workload: WorkloadId,
    pub shape: Shape,
    pub admission: Admission,
    /// Those that it evicted, whether or not they have to stop in the end.
    pub victims: Vec<WorkloadId>,
    /// That of the nodes on which the admission was placed.
    pub floor_edition: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Claims {
    /// In the order in which they were decided.
    claims: Vec<Claim>,
    /// Sorted. Evicted holders whose room the last round counted as free.
    leaving: Vec<WorkloadId>,
    /// Those of them that had a try in line still to come when that round ended.
    ready: Vec<WorkloadId>,
    /// Victims that have stopped and are back in line, where a round has tried them already.
    returned: Vec<WorkloadId>,
    /// A newcomer may come before those whose claim cost nobody anything.
    has_newcomer: bool,
    /// The claims' nodes and ceilings, which are charged between rounds to keep other trees out.
    charged: Vec<Admission>,
}

impl Claims {
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.leaving.is_empty()
    }

    pub fn note_newcomer(&mut self) {
        self.has_newcomer = true;
    }

    pub(super) fn add(&mut self, claim: Claim) {
        self.claims.push(claim);
    }

    pub fn note_leaving(&mut self, id: WorkloadId, is_ready: bool) {
        if let Err(at) = self.leaving.binary_search(&id) {
            self.leaving.insert(at, id);
        }
        self.ready.extend(is_ready.then_some(id));
    }

    /// If the last round counted on it to stop, returns whether that left it parked.
    pub fn note_return(&mut self, id: WorkloadId) -> Option<bool> {
        let at = self.leaving.binary_search(&id).ok()?;
        self.returned.push(self.leaving.remove(at));
        Some(!self.ready.contains(&id))
    }

    pub fn claimants(&self) -> impl Iterator<Item = WorkloadId> {
        self.claims.iter().map(|it| it.workload)
    }

    /// Those that must stop before it starts: its own victims, or failing that all. Absent
    /// unless it has a claim.
    pub fn awaited_by(&self, id: WorkloadId) -> Option<Vec<WorkloadId>> {
        let mut own = self.claims.iter().find(|it| it.workload == id)?.victims.clone();
        own.retain(|it| self.leaving.binary_search(it).is_ok());
        Some(if own.is_empty() { self.leaving.clone() } else { own })
    }
}

impl Engine {
    pub(super) fn resume_claims(&mut self, round: &mut Round) {
        let Claims { claims, leaving, ready, returned, has_newcomer, .. } =
            std::mem::take(&mut self.trees[round.root.index()].claims);
        (round.tried, round.began_with_victims) = (returned, !leaving.is_empty());
        for id in leaving {
            match self.workloads.hold(id) {
                Some(hold) if hold.evicted && !hold.is_unstoppable => {
                    round.release(self, id, !ready.contains(&id));
                }
                _ => self.stir(round.root, true),
            }
        }
        for claim in claims {
            let stands = !has_newcomer || !claim.victims.is_empty();
            match stands.then(|| self.renewed(&claim)).flatten() {
                Some(admission) => {
                    round.evictions.extend(claim.victims.iter().map(|it| (claim.workload, *it)));
                    round.start(self, claim.workload, admission);
                    round.resumed.push(claim.workload);
                }
                None => {
                    self.give_up(&claim);
                    self.stir(round.root, true);
                }
            }
        }
    }

    /// What was claimed, if the workload still asks for it and it still fits.
    fn renewed(&mut self, claim: &Claim) -> Option<Admission> {
        let (queue, shape) = (claim.admission.queue, claim.shape.clone());
        self.workloads
            .get(claim.workload)
            .filter(|it| it.state == State::Waiting { queue, shape })?;
        let (floor, mut wanted) = (&mut self.room.floor, claim.admission.clone());
        if !wanted.placements.is_empty() && claim.floor_edition != floor.edition {
            let gang = floor.gang(&claim.shape, &wanted).ok()??;
            wanted.placements = floor.place(&gang)?.into();
        }
        self.room.fits(&wanted, None).then_some(wanted)
    }

    /// A preemptor chooses afresh, and before anyone else.
    fn give_up(&mut self, claim: &Claim) {
        if !claim.victims.is_empty() {
            self.let_go_first(claim.workload, None);
        }
    }

    /// For a tree whose quotas or flavors have changed. Returns the victims that are still stopping.
    pub(crate) fn drop_claims(&mut self, root: AccountId) -> Vec<WorkloadId> {
        let charged = self.release_claimed(root);
        let Claims { claims, leaving, .. } = std::mem::take(&mut self.trees[root.index()].claims);
        claims.iter().rev().for_each(|claim| self.give_up(claim));
        charged.iter().for_each(|it| self.wake_sharers(it));
        leaving
    }

    pub(super) fn release_claimed(&mut self, root: AccountId) -> Vec<Admission> {
        let charged = std::mem::take(&mut self.trees[root.index()].claims.charged);
        charged.iter().for_each(|it| self.room.vacate(it));
        charged
    }

    /// Answers a question without counting the tree's claims on top of their victims.
    pub(crate) fn without_claimed<T>(
        &mut self,
        root: AccountId,
        ask: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let charged = self.release_claimed(root);
        let answer = ask(self);
        charged.iter().for_each(|it| self.room.occupy(it));
        self.trees[root.index()].claims.charged = charged;
        answer
    }

    /// `before` is what was charged before the round.
    pub(super) fn hold_claimed(&mut self, root: AccountId, before: &[Admission]) {
        let claims = &mut self.trees[root.index()].claims;
        let shared = (claims.claims.iter().map(|it| &it.admission))
            .filter(|it| !it.placements.is_empty() || !it.draws.is_empty());
        claims.charged =
            shared.map(|it| Admission { grants: Default::default(), ..it.clone() }).collect();
        claims.charged.iter().for_each(|it| self.room.occupy(it));
        let given_up: Vec<_> = before.iter().filter(|it| !claims.charged.contains(it)).collect();
        given_up.into_iter().for_each(|it| self.wake_other_trees(root, it));
    }

    /// A preemptor is the head of its queue in the next cycle, and is committed before other heads.
    pub(crate) fn let_go_first(&mut self, id: WorkloadId, cleared: Option<Admission>) {
        let Some(workload) = self.workloads.get(id) else { return };
        let State::Waiting { queue, shape } = &workload.state else { return };
        let queue = &mut self.queues[queue.index()];
        if !queue.spec.strict_fifo {
            queue.line.pin(place(id, workload), shape);
        }
        queue.turn = Some(Turn { goes_first: true, cleared, ..Turn::new(id) });
    }
}
