//! Budgets of GPU-hours: what has been spent of each, and what follows from that.
//!
//! What is spent is the ledger's totals, and what workloads have held since those were written. Nothing is counted until
//! some budget exists.

mod account;
mod commitments;
mod declared;
mod editor;
mod events;
mod holders;
mod holds;
mod meter;
mod pod_nodes;
mod sources;
mod standing;
mod tracker;
pub(crate) mod words;

use jiff::Timestamp;
use quotum_api::calendar::CalendarPeriod;
use quotum_api::{Kind, Object};
use quotum_engine::{QuotaNodeId, WorkloadId};
use quotum_ledger::{Millis, Totals, Unread, names};
use quotum_lifecycle::{Capacity, Lifecycle};
use quotum_reconcile::{Key, Step};

use declared::Declarations;
pub(crate) use editor::BudgetEditor;
pub(crate) use pod_nodes::KnownFrom;
use pod_nodes::PodNodes;
pub use standing::{BudgetStanding, Uncounted};
use tracker::Tracker;

use crate::PodModels;

#[derive(Clone, Default)]
pub(crate) struct Budgets {
    declarations: Declarations,
    /// What the ledger's head says. Absent if there is none.
    head: Option<Result<Totals, Unread>>,
    /// Some budget has existed, or is known to be coming.
    is_needed: bool,
    /// A budget, the tree of cohorts, a flavor or a calendar period has changed since the accounts were made.
    are_accounts_stale: bool,
    has_new_head: bool,
    /// Some budget has had weights, for which the models of the Nodes matter.
    needs_nodes: bool,
    have_nodes_changed: bool,
    /// A budget, a weight or a Node is new, so what was reported of pods may be too little.
    needs_reports: bool,
    /// What was reported before there was a tracker.
    early_pod_nodes: PodNodes,
    /// Absent until the first decision after it is needed, by when the head has been listed.
    tracker: Option<Box<Tracker>>,
}

impl Budgets {
    /// Takes in an object, or its deletion.
    #[inline]
    pub(crate) fn set(&mut self, key: &Key, object: Option<&Object>) {
        match key.kind {
            Kind::ClusterQueue | Kind::Cohort => {
                self.are_accounts_stale |= self.declarations.set(key, object);
                let (declared, before) =
                    (self.declarations.get(key), (self.is_needed, self.needs_nodes));
                self.is_needed |= declared.is_some_and(|it| it.has_budget());
                self.needs_nodes |= declared.is_some_and(|it| it.has_weights());
                self.needs_reports |= before != (self.is_needed, self.needs_nodes);
            }
            Kind::ResourceFlavor => self.are_accounts_stale = true,
            // A simulation shows every ConfigMap to admission.
            Kind::ConfigMap if *key.name.name == *names::HEAD => {
                self.head = match object {
                    Some(Object::ConfigMap(head)) => Some(Totals::read(head)),
                    _ => None,
                };
                self.has_new_head = true;
            }
            _ => {}
        }
    }

    /// Counts from the next decision on, although no budget exists yet.
    pub(crate) fn expect(&mut self) {
        self.is_needed = true;
    }

    pub(crate) fn needs_nodes(&self) -> bool {
        self.is_needed && self.needs_nodes
    }

    pub(crate) fn note_changed_node(&mut self, is_new: bool) {
        self.have_nodes_changed |= self.needs_nodes;
        self.needs_reports |= self.needs_nodes && is_new;
    }

    /// Whether the pods of every workload have to be [reported](Self::set_pod_nodes) again.
    pub(crate) fn take_needs_reports(&mut self) -> bool {
        std::mem::take(&mut self.needs_reports)
    }

    /// Notes how many pods of each of a workload's pod sets have no node, and the models of the others.
    pub(crate) fn set_pod_nodes(
        &mut self,
        id: WorkloadId,
        from: KnownFrom,
        unscheduled: Vec<u32>,
        models: PodModels,
    ) {
        if self.is_needed {
            let all =
                self.tracker.as_mut().map_or(&mut self.early_pod_nodes, |it| &mut it.pod_nodes);
            all.set(id, from, unscheduled, models);
        }
    }

    /// Whether the ledger's head has to be watched.
    pub(crate) fn is_needed(&self) -> bool {
        self.is_needed
    }

    #[inline]
    pub(crate) fn is_review_due(&self, lifecycle: &Lifecycle) -> bool {
        self.is_needed
            && (self.are_accounts_stale
                || self.has_new_head
                || self.have_nodes_changed
                || lifecycle.has_listed_changes()
                || self.tracker.as_ref().is_none_or(|it| it.is_review_due()))
    }

    /// When a budget next reaches a threshold or begins a new period. That recurs for ever.
    #[inline]
    pub(crate) fn wake_at(&self) -> Option<Timestamp> {
        self.tracker.as_ref()?.wake_at().map(Millis::timestamp)
    }

    /// See [`crate::Control::awaited_budget_period`]. `any_pending` says that some workload waits in a queue.
    pub(crate) fn awaited_period(&self, any_pending: bool) -> Option<CalendarPeriod> {
        self.tracker.as_ref()?.awaited_period(any_pending)
    }

    /// The write that goes with an Event about the budget of a ClusterQueue or a Cohort, if one is due.
    pub(crate) fn step(&self, key: &Key, capacity: &Capacity) -> Option<Step> {
        let tracker = self.tracker.as_ref().filter(|_| !self.are_accounts_stale)?;
        let declared = self.declarations.get(key)?;
        events::step(key, declared, &self.standing(*tracker.nodes.get(key)?, capacity)?)
    }

    /// Every budget: those of ClusterQueues and then those of Cohorts, each in the order of their names.
    pub(crate) fn standings(&self, capacity: &Capacity) -> Vec<BudgetStanding> {
        let nodes = self.tracker.iter().flat_map(|it| it.nodes.values());
        let mut all: Vec<_> = nodes.filter_map(|it| self.standing(*it, capacity)).collect();
        all.sort_by_key(|it| it.kind == Kind::Cohort);
        all
    }

    pub(crate) fn standing(
        &self,
        node: QuotaNodeId,
        capacity: &Capacity,
    ) -> Option<BudgetStanding> {
        let tracker = self.tracker.as_ref()?;
        Some(BudgetStanding::of(
            tracker.accounts.get(&node)?,
            tracker,
            self.head.as_ref(),
            capacity,
        ))
    }
}
