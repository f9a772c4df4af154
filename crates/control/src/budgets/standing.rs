//! How a budget stands, for whoever asks.

use std::ops::Range;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::budget::{Budget, OverBudget, Weights};
use quotum_engine::QuotaNodeId;
use quotum_ledger::{GpuTime, Gpus, Millis, Totals, Unread};
use quotum_lifecycle::Capacity;

use super::account::Account;
use super::meter::CLOCK_SKEW;
use super::tracker::Tracker;

/// A budget in its present period. GPUs and GPU time are multiplied by their weights.
#[derive(Clone, Debug)]
pub struct BudgetStanding {
    pub node: QuotaNodeId,
    pub kind: Kind,
    pub name: String,
    pub budget: Budget,
    pub over_budget: OverBudget,
    pub weights: Weights,
    pub period: Range<Timestamp>,
    pub spent: GpuTime,
    /// What the workloads that hold quota will still use in the period, if they last until their time limits.
    pub committed: GpuTime,
    /// The GPUs that are held now.
    pub rate: Gpus,
    /// The highest share at which there is an Event that has been reached, in percent.
    pub threshold: Option<u8>,
    /// When it will be spent at that rate. Absent if it is spent, or lasts the period.
    pub runs_out_at: Option<Timestamp>,
    pub held_workloads: usize,
    pub uncounted: Vec<Uncounted>,
}

/// Why more may be spent than is known. Where the ledger is silent, only the last runs of existing Workloads count.
#[derive(Clone, Debug, PartialEq)]
pub enum Uncounted {
    /// There are no totals, and admission has counted for itself only from this time.
    NoLedger {
        until: Timestamp,
        unread: Option<Unread>,
    },
    /// The ledger began at this time.
    BeforeLedger(Timestamp),
    /// The ledger's totals end at this time, well before admission began to count.
    AfterLedger(Timestamp),
    Gaps {
        seconds: i64,
    },
}

impl BudgetStanding {
    pub(super) fn of(
        account: &Account,
        tracker: &Tracker,
        head: Option<&Result<Totals, Unread>>,
        capacity: &Capacity,
    ) -> Self {
        let (now, terms, period) = (tracker.now, &account.terms, account.period());
        Self {
            node: account.node,
            kind: account.key.kind,
            name: capacity.name_of(account.node).into(),
            budget: terms.budget,
            over_budget: terms.over_budget,
            weights: terms.weights.clone(),
            period: period.start.timestamp()..period.end.timestamp(),
            spent: account.spent(now),
            committed: account.commitments.left(now),
            rate: account.rate(),
            threshold: account.threshold(now),
            runs_out_at: account.runs_out_at(now).map(Millis::timestamp),
            held_workloads: account.held.len(),
            uncounted: uncounted(account, tracker, head.and_then(|it| it.as_ref().err())),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.threshold == Some(100)
    }
}

fn uncounted(account: &Account, tracker: &Tracker, unread: Option<&Unread>) -> Vec<Uncounted> {
    let seconds = tracker.meter.gap_seconds(account.terms.budget.period);
    let mut all = Vec::from_iter((seconds > 0).then_some(Uncounted::Gaps { seconds }));
    let unseen = account.period().start..tracker.since;
    match tracker.meter.ledger() {
        _ if unseen.is_empty() => {}
        None => {
            all.push(Uncounted::NoLedger {
                until: unseen.end.timestamp(),
                unread: unread.cloned(),
            });
        }
        Some(Range { start, end }) => {
            let is_late = |time: Millis| time + CLOCK_SKEW < unseen.end;
            all.extend((start > unseen.start).then(|| Uncounted::BeforeLedger(start.timestamp())));
            all.extend(is_late(end).then(|| Uncounted::AfterLedger(end.timestamp())));
        }
    }
    all
}
