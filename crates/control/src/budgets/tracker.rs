//! The accounts of all budgets, kept true to what workloads hold.

use std::collections::{BTreeMap, BTreeSet};

use quotum_api::budget::OverBudget;
use quotum_api::calendar::CalendarPeriod;
use quotum_engine::{QueueId, QuotaNodeId, WorkloadId};
use quotum_ledger::{GpuTime, Gpus, Millis};
use quotum_lifecycle::Capacity;
use quotum_reconcile::Key;

use super::account::Account;
use super::holders::{Holder, Part, weighted};
use super::holds::Waiters;
use super::meter::{Meter, Run};
use super::pod_nodes::PodNodes;
use super::sources::{Source, Sources};

#[derive(Clone)]
pub(super) struct Tracker {
    pub now: Millis,
    /// When admission began to count for itself.
    pub since: Millis,
    pub meter: Meter,
    pub accounts: BTreeMap<QuotaNodeId, Account>,
    pub nodes: BTreeMap<Key, QuotaNodeId>,
    pub sources: Sources,
    pub holders: BTreeMap<WorkloadId, Holder>,
    pub waiters: Waiters,
    pub pod_nodes: PodNodes,
    /// A workload has given GPUs back since the last review, so a round may choose other flavors.
    pub has_freed: bool,
    /// The accounts that have changed since their last review.
    pub changed: BTreeSet<QuotaNodeId>,
    timers: BTreeSet<(Millis, QuotaNodeId)>,
}

impl Tracker {
    pub fn new(meter: Meter, pod_nodes: PodNodes, now: Millis) -> Self {
        let (accounts, nodes, sources, holders, waiters, changed, timers) = Default::default();
        Self {
            now,
            since: now,
            meter,
            accounts,
            nodes,
            sources,
            holders,
            waiters,
            pod_nodes,
            has_freed: false,
            changed,
            timers,
        }
    }

    /// Moves time on. Returns whether a period has ended.
    pub fn advance(&mut self, now: Millis) -> bool {
        self.now = now;
        while let Some(&(_, node)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.timers.pop_first();
            self.changed.insert(node);
        }
        self.meter.advance(now)
    }

    pub fn wake_at(&self) -> Option<Millis> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn is_review_due(&self) -> bool {
        !self.changed.is_empty() || !self.pod_nodes.changed.is_empty() || self.has_freed
    }

    pub fn set_timer(&mut self, node: QuotaNodeId) {
        let Some(account) = self.accounts.get_mut(&node) else { return };
        let at = account.next_change(self.now);
        if let Some(old) = account.wake_at.replace(at) {
            self.timers.remove(&(old, node));
        }
        self.timers.extend((at < Millis::MAX).then_some((at, node)));
    }

    /// Replaces the accounts with empty ones, and forgets every holder once its run is on the meter.
    pub fn replace_accounts(&mut self, accounts: Vec<Account>) {
        self.read_holders();
        self.nodes = accounts.iter().map(|it| (it.key.clone(), it.node)).collect();
        self.accounts = accounts.into_iter().map(|it| (it.node, it)).collect();
        self.changed = self.accounts.keys().copied().collect();
        (self.sources, self.holders, self.waiters, self.timers) = Default::default();
    }

    /// The accounts on the path from a queue to its root.
    pub fn accounts_over(
        &self,
        queue: QueueId,
        capacity: &Capacity,
    ) -> impl Iterator<Item = &Account> {
        capacity.path(queue).filter_map(|it| self.accounts.get(&it))
    }

    pub fn add_holder(
        &mut self,
        id: WorkloadId,
        queue: QueueId,
        mut holder: Holder,
        capacity: &Capacity,
    ) {
        for node in capacity.path(queue) {
            let Some(account) = self.accounts.get_mut(&node) else { continue };
            let gpus = weighted(&holder.parts, &account.terms.weights, Source::most_weight);
            let on_nodes = weighted(&holder.on_nodes, &account.terms.weights, Source::least_weight);
            if holder.counted_until.is_some() {
                account.add_rate(on_nodes, self.now);
            }
            if let Some(end) = holder.end {
                account.commitments.insert(id, gpus, end);
            }
            holder.charges.push((node, on_nodes));
            self.changed.insert(node);
        }
        self.holders.insert(id, holder);
    }

    /// Ends a workload's run. With `is_gain`, held workloads may have what was left of its time limit.
    pub fn remove_holder(&mut self, id: WorkloadId, is_gain: bool) {
        let Some(Holder { on_nodes, counted_until, end, charges, .. }) = self.holders.remove(&id)
        else {
            return;
        };
        if let Some(from) = counted_until {
            add_runs(&mut self.meter, &on_nodes, from, self.now);
        }
        for (node, gpus) in charges {
            let Some(account) = self.accounts.get_mut(&node) else { continue };
            if counted_until.is_some() {
                account.add_rate(Gpus::ZERO - gpus, self.now);
            }
            account.has_gained |=
                end.is_some_and(|it| account.commitments.remove(id, it)) && is_gain;
            self.changed.insert(node);
        }
    }

    /// Puts on the meter what the holders have held until now.
    pub fn read_holders(&mut self) {
        for Holder { on_nodes, counted_until, .. } in self.holders.values_mut() {
            if let Some(from) = counted_until {
                add_runs(&mut self.meter, on_nodes, std::mem::replace(from, self.now), self.now);
            }
        }
    }

    /// Sets what is spent of each budget from the meter, which must have [all that is held](Self::read_holders).
    pub fn recount(&mut self) {
        let mut spent = BTreeMap::<_, GpuTime>::new();
        for (source, time) in self.meter.sums() {
            for account in source.payers().filter_map(|it| self.accounts.get(self.nodes.get(&it)?))
            {
                let weight = source.least_weight(&account.terms.weights);
                let time = time[account.terms.budget.period as usize];
                *spent.entry(account.node).or_default() +=
                    time.times(Gpus::from_milli(weight.into()));
            }
        }
        for (node, account) in &mut self.accounts {
            account.set_spent(spent.remove(node).unwrap_or_default(), self.now);
            self.changed.insert(*node);
        }
    }

    /// Whether some budget over a queue is spent, and has its workloads yield.
    pub fn yields(&self, queue: QueueId, capacity: &Capacity) -> bool {
        self.accounts_over(queue, capacity)
            .any(|it| it.terms.over_budget == OverBudget::Yield && it.is_spent(self.now))
    }

    /// See [`super::Budgets::awaited_period`].
    pub fn awaited_period(&self, any_pending: bool) -> Option<CalendarPeriod> {
        let is_awaited = |it: &&Account| {
            let changes = it.is_spent(self.now) || it.runs_out_at(self.now).is_some();
            let concerns_others = match it.terms.over_budget {
                OverBudget::Warn => false,
                OverBudget::Yield => any_pending && (changes || it.rate() > Gpus::ZERO),
                // A head that comes to be held no longer blocks others.
                OverBudget::Hold => any_pending && it.next_change(self.now) < it.period().end,
            };
            concerns_others || it.held.iter().any(|(_, id)| self.waiters.may_ever_start(*id))
        };
        self.accounts.values().filter(is_awaited).map(|it| it.terms.budget.period).max()
    }
}

pub(super) fn add_runs(meter: &mut Meter, parts: &[Part], from: Millis, to: Millis) {
    for part in parts {
        meter.add(Run { source: part.source.clone(), gpus: part.gpus(), time: from..to });
    }
}
