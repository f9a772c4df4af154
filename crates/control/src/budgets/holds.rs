//! Which workloads wait for a budget that holds.
//!
//! A workload is kept out of its queue if it could not start even alone, at its smallest and in its cheapest flavors. Those
//! in the queue can still be too much together, and only a round chooses their flavors. So the starts of each round are
//! judged again, one after another, and those that do not fit are taken back before anything is written.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::Kind;
use quotum_api::budget::Weights;
use quotum_engine::{Admission, Decision, QueueId, QuotaNodeId, Shape, State, WorkloadId};
use quotum_ledger::{Gpus, Millis};
use quotum_lifecycle::{BudgetCause, BudgetHold, NotQueuedReason};

use super::account::{Account, Ask};
use super::editor::BudgetEditor;
use super::holders::{Holder, Part, time_limit, weighted};
use super::sources::Source;
use super::tracker::Tracker;

/// A workload that waits under a budget that holds.
#[derive(Clone)]
struct Waiter {
    hold: Option<BudgetHold>,
    /// The accounts that list it, each with what it asks of that.
    asks: Vec<(QuotaNodeId, Ask)>,
    /// What a round gave it and was taken back. It is judged by that while it is held, or each round would do the same.
    offer: Option<Offer>,
}

#[derive(Clone)]
struct Offer {
    queue: QueueId,
    shape: Shape,
    parts: Vec<Part>,
}

#[derive(Clone, Default)]
pub(super) struct Waiters {
    all: BTreeMap<WorkloadId, Waiter>,
    /// The preemptors whose victims are stopping, each with since when. Their time limits count as a holder's do, so that
    /// nobody is evicted for a workload that is then held.
    claims: BTreeMap<WorkloadId, Millis>,
    /// The workloads that are held for what a round gave them, and that other flavors might not be held for.
    with_offers: BTreeSet<WorkloadId>,
}

impl Waiters {
    pub fn may_ever_start(&self, id: WorkloadId) -> bool {
        self.all.get(&id).and_then(|it| it.hold).is_none_or(|it| it.cause != BudgetCause::TooSmall)
    }

    pub fn has_offers(&self) -> bool {
        !self.with_offers.is_empty()
    }

    /// Forgets what rounds gave those workloads, and returns them.
    pub fn drop_offers(&mut self) -> BTreeSet<WorkloadId> {
        for id in &self.with_offers {
            self.all.entry(*id).and_modify(|it| it.offer = None);
        }
        std::mem::take(&mut self.with_offers)
    }

    pub fn claims(&self) -> Vec<WorkloadId> {
        self.claims.keys().copied().collect()
    }

    pub fn has_claim(&self, id: WorkloadId) -> bool {
        self.claims.contains_key(&id)
    }

    pub fn take_claim(&mut self, id: WorkloadId) {
        self.claims.remove(&id);
    }
}

impl BudgetEditor<'_> {
    /// Holds or releases a workload, and lists it with the accounts that could change that.
    pub(super) fn judge(&mut self, tracker: &mut Tracker, id: WorkloadId) {
        self.judge_by(tracker, id, None);
    }

    fn judge_by(&mut self, tracker: &mut Tracker, id: WorkloadId, new_offer: Option<Offer>) {
        let old = unlist(tracker, id);
        let queue = new_offer.as_ref().map(|it| it.queue).or_else(|| self.queue_awaited_by(id));
        let is_held = |it: &QueueId| {
            tracker.accounts_over(*it, self.lifecycle.capacity()).any(Account::holds)
        };
        let Some(queue) = queue.filter(|it| is_held(it) && !tracker.waiters.has_claim(id)) else {
            return self.set_hold(id, None, false);
        };
        let shape = &self.lifecycle.spec(id).shape;
        let (is_new, old_offer) = (old.is_none(), old.and_then(|it| it.offer));
        let offer = new_offer.or(old_offer.filter(|it| it.queue == queue && it.shape == *shape));
        let choices = match &offer {
            Some(offer) => vec![vec![offer.parts.clone()]],
            None => self.reader(tracker).choices(shape, queue),
        };
        let asks = self.asks(tracker, id, queue, |it| least(&choices, it));
        let hold = objection(tracker, &asks);
        if hold.is_some() && offer.is_some() {
            let choices = self.reader(tracker).choices(shape, queue);
            if objection(tracker, &self.asks(tracker, id, queue, |it| least(&choices, it)))
                .is_none()
            {
                tracker.waiters.with_offers.insert(id);
            }
        }
        for &(node, ask) in &asks {
            if tracker.accounts.get_mut(&node).is_some_and(|it| it.list(id, ask, tracker.now)) {
                tracker.set_timer(node);
            }
        }
        tracker
            .waiters
            .all
            .insert(id, Waiter { hold, asks, offer: offer.filter(|_| hold.is_some()) });
        self.set_hold(id, hold, is_new && hold.is_some());
    }

    /// The queue in which a workload waits, or would but for a budget.
    fn queue_awaited_by(&self, id: WorkloadId) -> Option<QueueId> {
        match self.lifecycle.capacity().workload(id)?.state {
            State::Pending { queue, .. } => Some(queue),
            State::Reserved(_) => None,
            State::NotQueued => match self.lifecycle.why_not_queued(id)? {
                NotQueuedReason::OverBudget(_) => {
                    self.lifecycle.queues().fed_by(self.lifecycle.spec(id).local_queue)
                }
                _ => None,
            },
        }
    }

    /// What a workload would take of each budget over its queue that holds, and in which its GPUs count at all.
    fn asks(
        &self,
        tracker: &Tracker,
        id: WorkloadId,
        queue: QueueId,
        gpus: impl Fn(&Weights) -> Gpus,
    ) -> Vec<(QuotaNodeId, Ask)> {
        let capacity = self.lifecycle.capacity();
        let created = Millis::from_seconds(self.lifecycle.spec(id).created.0);
        let limit = time_limit(id, capacity);
        let accounts = tracker.accounts_over(queue, capacity).filter(|it| it.holds());
        let asks =
            accounts.map(|it| (it.node, Ask { gpus: gpus(&it.terms.weights), limit, created }));
        asks.filter(|(_, it)| it.gpus > Gpus::ZERO).collect()
    }

    /// Tells the lifecycle of a hold. With `has_new_words`, the Workload's message is reviewed even if the hold is the same.
    fn set_hold(&mut self, id: WorkloadId, hold: Option<BudgetHold>, has_new_words: bool) {
        if self.lifecycle.capacity().workload(id).is_some()
            && (self.lifecycle.set_budget_hold(id, hold) || has_new_words)
            && let Some((name, _)) = self.workloads.by_id(id)
        {
            self.context.mark_for_report(Kind::Workload, name);
        }
    }

    /// Judges the starts and the preemptors of a round in turn, and takes back those that a budget cannot pay for.
    pub(super) fn judge_starts(&mut self, tracker: &mut Tracker, decisions: &mut Vec<Decision>) {
        let earlier = std::mem::take(&mut tracker.waiters.claims);
        let preemptors = self.preemptors(decisions);
        let reserved = decisions.iter().filter_map(|it| match it {
            Decision::Reserved(id) => Some(*id),
            _ => None,
        });
        let in_turn: Vec<_> =
            earlier.keys().copied().chain(preemptors).chain(reserved.clone()).collect();
        let mut unjudged: foldhash::HashSet<_> = in_turn.iter().copied().collect();
        let reserved: foldhash::HashSet<_> = reserved.collect();
        for (id, since) in &earlier {
            // A claim that comes and goes within one instant must not release what it has displaced, or that would repeat.
            let is_lost = !reserved.contains(id) && self.deferred_start(*id).is_none();
            tracker.remove_holder(*id, is_lost && *since < tracker.now);
        }

        let mut refused = Vec::new();
        for id in in_turn.into_iter().filter(|it| unjudged.remove(it)) {
            let given = match reserved.contains(&id) {
                true => self.lifecycle.capacity().admission(id),
                false => self.deferred_start(id),
            };
            let Some(admission) = given else {
                self.judge(tracker, id);
                continue;
            };
            let (queue, parts) = (admission.queue, self.parts_of(tracker, id, admission));
            let asks =
                self.asks(tracker, id, queue, |it| weighted(&parts, it, Source::most_weight));
            if objection(tracker, &asks).is_some() {
                let shape = self.lifecycle.spec(id).shape.clone();
                self.judge_by(tracker, id, Some(Offer { queue, shape, parts }));
                refused.push((id, queue));
            } else if reserved.contains(&id) {
                self.follow_holder(tracker, id);
            } else if !asks.is_empty() {
                self.claim(tracker, id, earlier.get(&id).copied().unwrap_or(tracker.now));
            }
        }
        if !refused.is_empty() {
            self.take_back(&refused, decisions);
        }
    }

    /// The workloads for which a round has evicted, in the order in which it decided their starts.
    fn preemptors(&self, decisions: &[Decision]) -> Vec<WorkloadId> {
        let capacity = self.lifecycle.capacity();
        let evictions = decisions.iter().filter_map(|it| match *it {
            Decision::Evicted { preemptor, .. } => {
                Some((preemptor, capacity.workload(preemptor)?.queue()?))
            }
            _ => None,
        });
        let queues: BTreeMap<_, _> = evictions.collect();
        let trees: BTreeMap<_, _> =
            queues.values().map(|it| (capacity.path(*it).last(), *it)).collect();
        let starts = trees.into_values().flat_map(|it| capacity.deferred_starts_beside(it));
        starts.map(|(id, _)| id).filter(|it| queues.contains_key(it)).collect()
    }

    /// Drops the decisions that rested on these starts. Any eviction in their trees may have been for room that they took.
    fn take_back(&mut self, refused: &[(WorkloadId, QueueId)], decisions: &mut Vec<Decision>) {
        let root = |editor: &Self, queue| editor.lifecycle.capacity().path(queue).last();
        let ids: foldhash::HashSet<_> = refused.iter().map(|it| it.0).collect();
        let roots: foldhash::HashSet<_> = refused.iter().map(|it| root(self, it.1)).collect();
        decisions.retain(|decision| match *decision {
            Decision::Reserved(id) | Decision::Tried(id) => !ids.contains(&id),
            Decision::Evicted { victim, preemptor, .. } => {
                let queue = self.lifecycle.capacity().admission(victim).map(|it| it.queue);
                let is_in_doubt = queue.is_some_and(|it| roots.contains(&root(self, it)));
                if is_in_doubt {
                    self.lifecycle.take_back_preemption(preemptor, victim);
                }
                !is_in_doubt
            }
        });
    }

    /// What a pending workload gets once victims have stopped.
    fn deferred_start(&self, id: WorkloadId) -> Option<&Admission> {
        let capacity = self.lifecycle.capacity();
        let queue = capacity.workload(id).filter(|it| it.is_pending())?.queue()?;
        capacity.deferred_starts_beside(queue).find(|it| it.0 == id).map(|it| it.1)
    }

    pub(super) fn restore_claim(&mut self, tracker: &mut Tracker, id: WorkloadId) {
        if !tracker.waiters.has_claim(id) {
            self.claim(tracker, id, tracker.now);
        }
    }

    fn claim(&mut self, tracker: &mut Tracker, id: WorkloadId, since: Millis) {
        let Some(admission) = self.deferred_start(id) else { return };
        let (capacity, parts) = (self.lifecycle.capacity(), self.parts_of(tracker, id, admission));
        let end = time_limit(id, capacity).map(|it| tracker.now + it);
        unlist(tracker, id);
        let holder =
            Holder { parts, on_nodes: Vec::new(), counted_until: None, end, charges: Vec::new() };
        tracker.add_holder(id, admission.queue, holder, capacity);
        tracker.waiters.claims.insert(id, since);
    }
}

/// The weighted GPUs of the cheapest of each list of choices.
fn least(choices: &[Vec<Vec<Part>>], weights: &Weights) -> Gpus {
    choices
        .iter()
        .filter_map(|all| all.iter().map(|it| weighted(it, weights, Source::most_weight)).min())
        .sum()
}

/// The budget that holds a workload for longest.
fn objection(tracker: &Tracker, asks: &[(QuotaNodeId, Ask)]) -> Option<BudgetHold> {
    let all = asks.iter().filter_map(|&(node, ask)| {
        let account = tracker.accounts.get(&node)?;
        let cause = account.objection(ask, &tracker.meter, tracker.now)?;
        Some((
            (cause == BudgetCause::TooSmall, account.period().end, cause),
            BudgetHold { node, cause },
        ))
    });
    all.rev().max_by_key(|(rank, _)| *rank).map(|(_, hold)| hold)
}

fn unlist(tracker: &mut Tracker, id: WorkloadId) -> Option<Waiter> {
    let waiter = tracker.waiters.all.remove(&id)?;
    tracker.waiters.with_offers.remove(&id);
    for &(node, ask) in &waiter.asks {
        tracker.accounts.entry(node).and_modify(|it| it.unlist(id, ask));
    }
    Some(waiter)
}
