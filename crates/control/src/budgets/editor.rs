//! Bringing the budgets up to date: with time, with the catalog, with the ledger and with the workloads.

use std::collections::BTreeSet;

use quotum_api::Kind;
use quotum_api::kueue::names::conditions::{ADMITTED, FINISHED};
use quotum_engine::{Admission, Decision, Grant, QueueId, WorkloadId};
use quotum_ledger::Millis;
use quotum_lifecycle::Lifecycle;
use quotum_reconcile::Context;

use super::Budgets;
use super::account::Account;
use super::holders::{Holder, Part, PartReader, time_limit};
use super::meter::Meter;
use super::pod_nodes::PodNodes;
use super::sources::Inventory;
use super::tracker::{Tracker, add_runs};
use crate::PodModels;
use crate::catalog::Catalog;
use crate::limits::NamespaceLimits;
use crate::placement::Nodes;
use crate::workloads::Workloads;

/// The borrowed state that budgets read and change.
pub(crate) struct BudgetEditor<'a> {
    pub lifecycle: &'a mut Lifecycle,
    pub context: &'a mut Context,
    pub catalog: &'a Catalog,
    pub limits: &'a NamespaceLimits,
    pub nodes: &'a Nodes,
    pub workloads: &'a Workloads,
}

impl BudgetEditor<'_> {
    /// Moves time on. The changes since the last call belong to the earlier time, so this comes before anything else moves.
    pub fn advance(&mut self, budgets: &mut Budgets) {
        let Some(tracker) = &mut budgets.tracker else { return };
        self.follow_changes(tracker);
        budgets.are_accounts_stale |= tracker.advance(Millis::of(self.context.now));
    }

    /// Holds and releases workloads before a round. Returns the queues that yield, if they may be others than before.
    pub fn review(&mut self, budgets: &mut Budgets) -> Option<BTreeSet<QueueId>> {
        let is_first = budgets.tracker.is_none();
        let begin = || Box::new(self.begin(std::mem::take(&mut budgets.early_pod_nodes)));
        let tracker = budgets.tracker.get_or_insert_with(begin);
        let has_other_model = std::mem::take(&mut budgets.have_nodes_changed)
            && tracker.sources.are_outdated(self.inventory());
        let is_stale =
            std::mem::take(&mut budgets.are_accounts_stale) || is_first || has_other_model;
        let has_new_head = std::mem::take(&mut budgets.has_new_head);
        let claims = if is_stale { tracker.waiters.claims() } else { Vec::new() };
        if is_stale {
            let capacity = self.lifecycle.capacity_mut();
            let accounts = budgets.declarations.budgets().map(|(key, terms)| {
                let node = match key.kind {
                    Kind::Cohort => capacity.cohort(&key.name.name).into(),
                    _ => capacity.queue(&key.name.name).into(),
                };
                Account::new(key.clone(), node, terms, &tracker.meter)
            });
            tracker.replace_accounts(accounts.collect());
            self.lifecycle.list_changes();
        }
        if is_stale || has_new_head {
            tracker.read_holders();
            if has_new_head && let Some(Ok(totals)) = &budgets.head {
                tracker.meter.take(totals, tracker.now);
            }
            tracker.recount();
        }
        self.follow_holders_then_others(tracker, &claims);
        if std::mem::take(&mut tracker.has_freed) {
            tracker.waiters.drop_offers().into_iter().for_each(|id| self.judge(tracker, id));
        }

        let has_crossed = self.review_accounts(tracker);
        let capacity = self.lifecycle.capacity();
        let queues = self.catalog.quotas().queue_ids();
        (is_stale || has_crossed)
            .then(|| queues.filter(|it| tracker.yields(*it, capacity)).collect())
    }

    /// Takes back the decisions of a round that would overspend a budget.
    pub fn check_round(&mut self, budgets: &mut Budgets, decisions: &mut Vec<Decision>) {
        if let Some(tracker) = &mut budgets.tracker {
            self.judge_starts(tracker, decisions);
            self.follow_changes(tracker);
            // Neither a start nor a hold changes what is spent, so no threshold is crossed.
            self.review_accounts(tracker);
        }
    }

    /// Begins to count, from the runs that Workloads still show. The ledger's totals replace those that they cover.
    fn begin(&mut self, pod_nodes: PodNodes) -> Tracker {
        let now = Millis::of(self.context.now);
        let mut tracker = Tracker::new(
            Meter::new(self.catalog.configuration().quotum.zone(), now),
            pod_nodes,
            now,
        );
        let mut runs = Vec::new();
        for (_, record) in self.workloads.iter() {
            let since =
                |type_| Some(Millis::of(record.true_condition(type_)?.last_transition_time.0));
            if let Some(time) = since(ADMITTED).zip(since(FINISHED)) {
                runs.extend(
                    record.past_admission(self.lifecycle.capacity_mut()).map(|it| (it, None, time)),
                );
            }
        }
        runs.extend(self.lifecycle.ids().filter_map(|id| {
            let start = Millis::from_seconds(self.lifecycle.status(id).phase.admitted_at()?.0);
            Some((self.lifecycle.capacity().admission(id)?.clone(), Some(id), (start, now)))
        }));
        for (admission, id, (start, end)) in runs {
            let parts = match id {
                Some(id) => self.parts_on_nodes(&mut tracker, id, &admission),
                None => self.reader(&mut tracker).held(
                    &admission.grants,
                    &admission,
                    None,
                    &PodModels::default(),
                ),
            };
            add_runs(&mut tracker.meter, &parts, start, end.min(now));
        }
        tracker
    }

    fn follow_changes(&mut self, tracker: &mut Tracker) {
        self.follow_holders_then_others(tracker, &[]);
    }

    /// Takes in the workloads that have changed. Those that wait are judged against all that is held, and against the
    /// `claims` that were made before the accounts were.
    fn follow_holders_then_others(&mut self, tracker: &mut Tracker, claims: &[WorkloadId]) {
        for id in std::mem::take(&mut tracker.pod_nodes.changed) {
            if tracker.holders.contains_key(&id) {
                self.follow_holder(tracker, id);
            }
        }
        while let changed @ [_, ..] = &self.lifecycle.take_listed_changes()[..] {
            changed.iter().for_each(|id| self.follow_holder(tracker, *id));
            claims.iter().for_each(|id| self.restore_claim(tracker, *id));
            changed.iter().for_each(|id| self.judge(tracker, *id));
        }
    }

    pub(super) fn follow_holder(&mut self, tracker: &mut Tracker, id: WorkloadId) {
        let capacity = self.lifecycle.capacity();
        let Some(admission) = capacity.admission(id) else {
            if !(tracker.waiters.has_claim(id)
                && capacity.workload(id).is_some_and(|it| it.is_pending()))
            {
                let has_run = tracker.holders.get(&id).is_some_and(|it| it.counted_until.is_some());
                tracker.has_freed |= has_run && tracker.waiters.has_offers();
                tracker.pod_nodes.forget(id);
                tracker.waiters.take_claim(id);
                tracker.remove_holder(id, true);
            }
            return;
        };
        tracker.waiters.take_claim(id);
        let parts = self.parts_of(tracker, id, admission);
        let on_nodes = self.parts_on_nodes(tracker, id, admission);
        let admitted_at = self.lifecycle.status(id).phase.admitted_at();
        let start = admitted_at.map_or(tracker.now, |it| Millis::from_seconds(it.0));
        let end = time_limit(id, capacity).map(|it| start + it);
        let counted_until = admitted_at.map(|_| tracker.now);
        let old = tracker.holders.get(&id).filter(|it| it.parts == parts);
        if old.is_some_and(|it| {
            it.on_nodes == on_nodes
                && it.end == end
                && it.counted_until.is_some() == counted_until.is_some()
        }) {
            return;
        }
        // An admission leaves its limit where the reservation had it, but for the part of a second.
        let is_gain = old.is_none_or(|it| it.counted_until.is_some());
        tracker.remove_holder(id, is_gain);
        if !parts.is_empty() {
            let holder = Holder { parts, on_nodes, counted_until, end, charges: Vec::new() };
            tracker.add_holder(id, admission.queue, holder, capacity);
        }
    }

    /// Reviews the accounts that have changed. Returns whether any has crossed a threshold.
    fn review_accounts(&mut self, tracker: &mut Tracker) -> bool {
        let mut has_crossed = false;
        while let Some(node) = tracker.changed.pop_first() {
            let Some(account) = tracker.accounts.get_mut(&node) else { continue };
            account.commitments.advance(tracker.now);
            let threshold = account.threshold(tracker.now);
            if std::mem::replace(&mut account.reviewed_threshold, threshold) != threshold {
                self.context.work_queue.mark(account.key.clone());
                has_crossed = true;
            }
            for id in account.take_doubtful(tracker.now) {
                self.judge(tracker, id);
            }
            tracker.set_timer(node);
        }
        self.follow_changes(tracker);
        has_crossed
    }

    pub(super) fn reader<'a>(&'a self, tracker: &'a mut Tracker) -> PartReader<'a> {
        PartReader { sources: &mut tracker.sources, inventory: self.inventory() }
    }

    pub(super) fn parts_of(
        &self,
        tracker: &mut Tracker,
        id: WorkloadId,
        admission: &Admission,
    ) -> Vec<Part> {
        self.parts_in(tracker, id, &admission.grants, admission)
    }

    fn parts_on_nodes(
        &self,
        tracker: &mut Tracker,
        id: WorkloadId,
        admission: &Admission,
    ) -> Vec<Part> {
        let grants = tracker.pod_nodes.on_nodes(id, admission);
        self.parts_in(tracker, id, &grants, admission)
    }

    fn parts_in(
        &self,
        tracker: &mut Tracker,
        id: WorkloadId,
        grants: &[Grant],
        admission: &Admission,
    ) -> Vec<Part> {
        let models = tracker.pod_nodes.models(id);
        self.reader(tracker).held(grants, admission, Some(&self.lifecycle.spec(id).shape), &models)
    }

    fn inventory(&self) -> Inventory<'_> {
        Inventory { capacity: self.lifecycle.capacity(), limits: self.limits, nodes: self.nodes }
    }
}
