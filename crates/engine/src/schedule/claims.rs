//! The starts that a round has decided and that have to wait, mostly for victims to stop.
//!
//! Between rounds the engine shows what is really held. The next round begins where the last one
//! ended: with the victims gone and the claims in their place.

use super::{Applicant, Round, Verdict};
use crate::engine::place;
use crate::queue::Turn;
use crate::{Admission, Engine, FlavorId, QuotaNodeId, Shape, State, Workload, WorkloadId};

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

/// A preemptor whose claim has to be worked out again, after a restart or a change.
#[derive(Clone)]
struct Preemptor {
    workload: WorkloadId,
    victims: Vec<WorkloadId>,
    /// Those in which it has cleared room.
    flavors: Vec<FlavorId>,
}

#[derive(Clone, Default)]
pub(crate) struct Claims {
    /// In the order in which they were decided.
    claims: Vec<Claim>,
    preemptors: Vec<Preemptor>,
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
        self.claims.is_empty() && self.preemptors.is_empty() && self.leaving.is_empty()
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

    /// Returns whether the last round counted on it to stop.
    pub fn note_return(&mut self, id: WorkloadId) -> bool {
        let at = self.leaving.binary_search(&id);
        self.returned.extend(at.map(|at| self.leaving.remove(at)));
        at.is_ok()
    }

    pub fn claimants(&self) -> impl Iterator<Item = WorkloadId> {
        self.claims.iter().map(|it| it.workload)
    }

    /// Its own victims that have yet to stop.
    pub fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        let claims = self.claims.iter().map(|it| (it.workload, &it.victims));
        let all = claims.chain(self.preemptors.iter().map(|it| (it.workload, &it.victims)));
        let own = all.filter(|(it, _)| *it == id).flat_map(|(_, victims)| victims);
        own.copied().filter(|it| self.leaving.binary_search(it).is_ok()).collect()
    }

    /// How many have yet to stop, if it has a claim.
    pub fn awaited_by(&self, id: WorkloadId) -> usize {
        if self.claimants().any(|it| it == id) { self.leaving.len() } else { 0 }
    }

    /// `cleared` is what the victim holds.
    fn note_preemptor(&mut self, id: WorkloadId, victim: WorkloadId, cleared: Option<&Admission>) {
        let at = self.preemptors.iter().position(|it| it.workload == id).unwrap_or_else(|| {
            self.preemptors.push(Preemptor {
                workload: id,
                victims: Vec::new(),
                flavors: Vec::new(),
            });
            self.preemptors.len() - 1
        });
        self.preemptors[at].victims.push(victim);
        let grants = cleared.into_iter().flat_map(|it| &it.grants);
        self.preemptors[at].flavors.extend(grants.map(|it| it.flavor_resource.flavor));
    }
}

impl Claim {
    fn into_preemptor(self) -> Option<Preemptor> {
        let flavors = self.admission.grants.iter().map(|it| it.flavor_resource.flavor).collect();
        let Self { workload, victims, .. } = self;
        (!victims.is_empty()).then_some(Preemptor { workload, victims, flavors })
    }
}

impl Engine {
    pub(super) fn resume_claims(&mut self, round: &mut Round) {
        let Claims { claims, mut preemptors, leaving, ready, returned, has_newcomer, .. } =
            std::mem::take(&mut self.trees[round.root.index()].claims);
        (round.tried, round.began_with_victims) = (returned, !leaving.is_empty());
        for id in leaving {
            match self.workloads.hold(id) {
                Some(hold) if hold.evicted && !hold.is_unstoppable => round.release(self, id, true),
                _ => self.stir(round.root, true),
            }
        }
        for id in ready {
            if let Some(own @ Workload { state: State::Pending { queue, shape }, .. }) =
                self.workloads.get(id)
            {
                self.queues[queue.index()]
                    .line
                    .of(shape)
                    .wake_with_look_alikes(place(id, own), shape);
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
                    preemptors.extend(claim.into_preemptor());
                    self.stir(round.root, true);
                }
            }
        }
        // One that is a victim itself was evicted for the sake of those that are not.
        preemptors.sort_by_key(|it| {
            let workload = self.workloads.get(it.workload);
            (round.changes.contains_key(&it.workload), workload.map(|own| place(it.workload, own)))
        });
        preemptors.retain(|it| self.claim_again(round, it).is_none());
        preemptors.iter().rev().for_each(|it| self.let_go_first(it.workload, None));
    }

    /// Gives a preemptor room that is free in the flavors that it cleared.
    fn claim_again(&mut self, round: &mut Round, preemptor: &Preemptor) -> Option<()> {
        let (id, workload) = (preemptor.workload, self.workloads.get(preemptor.workload)?);
        let State::Pending { queue, shape } = &workload.state else { return None };
        let (queue, place, shape) = (*queue, place(id, workload), &shape.without_preemption());
        let applicant = Applicant { root: round.root, queue, place, shape, bookmarks: &[] };
        let (assignment, verdict) = self.plan_in(applicant, &preemptor.flavors);
        (verdict == Verdict::Fits && self.queue_spec(queue).active).then_some(())?;
        round.evictions.extend(preemptor.victims.iter().map(|it| (id, *it)));
        round.start(self, id, assignment.admission);
        Some(())
    }

    /// What was claimed, if the workload still asks for it and it still fits.
    fn renewed(&mut self, claim: &Claim) -> Option<Admission> {
        let (queue, shape) = (claim.admission.queue, claim.shape.clone());
        self.workloads
            .get(claim.workload)
            .filter(|it| it.state == State::Pending { queue, shape })?;
        let (floor, mut wanted) = (&mut self.room.floor, claim.admission.clone());
        if !wanted.placements.is_empty() && claim.floor_edition != floor.edition {
            let gang = floor.gang(&claim.shape, &wanted).ok()??;
            wanted.placements = floor.place(&gang)?.into();
        }
        // Later claims of other trees left room for it, but are charged on top of their victims.
        let is_shared = !wanted.placements.is_empty() || !wanted.charges.is_empty();
        let others = self.trees.iter().take_while(|_| is_shared).flat_map(|it| &it.claims.charged);
        self.room.without(others, |it| it.fits(&wanted, None)).then_some(wanted)
    }

    /// For trees whose quotas or flavors have changed. Preemptors and victims stay what they are,
    /// in whichever tree they now belong to.
    pub(crate) fn drop_claims(&mut self, roots: &[QuotaNodeId]) {
        let (mut preemptors, mut leaving) = (Vec::new(), Vec::new());
        for root in roots {
            self.release_claimed(*root).iter().for_each(|it| self.wake_sharers(it));
            let old = std::mem::take(&mut self.trees[root.index()].claims);
            preemptors.extend(old.claims.into_iter().filter_map(Claim::into_preemptor));
            preemptors.extend(old.preemptors);
            leaving.extend(old.leaving);
        }
        for preemptor in preemptors {
            let claims = self.claims_around(preemptor.workload);
            claims.into_iter().for_each(|it| it.preemptors.push(preemptor.clone()));
        }
        leaving.into_iter().for_each(|id| self.count_as_gone(id));
    }

    /// After a restart: this workload had evicted that one, so the room is for it.
    pub fn restore_preemption(&mut self, preemptor: Option<WorkloadId>, victim: WorkloadId) {
        self.count_as_gone(victim);
        let waits = |id: &WorkloadId| {
            self.workloads.get(*id).is_some_and(Workload::is_pending)
                || self.workloads.is_leaving(*id)
        };
        let Some(preemptor) = preemptor.filter(waits) else { return };
        let held =
            self.workloads.hold(victim).filter(|it| it.evicted).map(|it| it.admission.clone());
        let queue = self.workloads[preemptor].queue();
        if let Some(root) = queue.and_then(|it| self.room.ledger.root(it)) {
            let tree = &mut self.trees[root.index()];
            tree.history.note_eviction(preemptor, victim);
            tree.claims.note_preemptor(preemptor, victim, held.as_ref());
        }
    }

    /// Lets the next round give away the room of a holder that is stopping.
    fn count_as_gone(&mut self, id: WorkloadId) {
        let Some(hold) = self.workloads.hold(id).filter(|it| it.evicted) else { return };
        let queue = hold.admission.queue;
        self.claims_around(id).into_iter().for_each(|it| it.note_leaving(id, false));
        self.stir(queue, true);
    }

    /// Those of the workload's tree.
    fn claims_around(&mut self, id: WorkloadId) -> Option<&mut Claims> {
        let root = self.room.ledger.root(self.workloads.get(id)?.queue()?)?;
        Some(&mut self.trees[root.index()].claims)
    }

    pub(super) fn release_claimed(&mut self, root: QuotaNodeId) -> Vec<Admission> {
        let charged = std::mem::take(&mut self.trees[root.index()].claims.charged);
        charged.iter().for_each(|it| self.room.vacate(it));
        charged
    }

    /// Answers a question without counting the tree's claims on top of their victims.
    pub(crate) fn without_claimed<T>(
        &mut self,
        root: QuotaNodeId,
        ask: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let charged = self.release_claimed(root);
        let answer = ask(self);
        charged.iter().for_each(|it| self.room.occupy(it));
        self.trees[root.index()].claims.charged = charged;
        answer
    }

    /// `before` is what was charged before the round.
    pub(super) fn hold_claimed(&mut self, root: QuotaNodeId, before: &[Admission]) {
        let claims = &mut self.trees[root.index()].claims;
        let shared = (claims.claims.iter().map(|it| &it.admission))
            .filter(|it| !it.placements.is_empty() || !it.charges.is_empty());
        claims.charged =
            shared.map(|it| Admission { grants: Default::default(), ..it.clone() }).collect();
        claims.charged.iter().for_each(|it| self.room.occupy(it));
        let given_up: Vec<_> = before.iter().filter(|it| !claims.charged.contains(it)).collect();
        given_up.into_iter().for_each(|it| self.wake_other_trees(root, it));
    }

    /// A preemptor is the head of its queue in the next cycle, and is committed before other heads.
    pub(super) fn let_go_first(&mut self, id: WorkloadId, cleared: Option<Admission>) {
        let Some(workload) = self.workloads.get(id) else { return };
        let State::Pending { queue, shape } = &workload.state else { return };
        let queue = &mut self.queues[queue.index()];
        if !queue.spec.strict_fifo {
            queue.line.pin(place(id, workload), shape);
        }
        queue.turn = Some(Turn { goes_first: true, cleared, ..Turn::new(id) });
    }
}
