//! One budget in its present period: what is spent, and whether a workload may start under it.

use std::collections::BTreeSet;
use std::ops::Range;

use quotum_api::budget::OverBudget;
use quotum_engine::{QuotaNodeId, WorkloadId};
use quotum_ledger::{GpuIntegral, GpuTime, Gpus, Millis};
use quotum_lifecycle::BudgetCause;
use quotum_reconcile::Key;

use super::commitments::{Commitments, PERIODS};
use super::declared::Terms;
use super::meter::{Meter, overlap};

/// The shares of a budget at which there is an Event, in percent.
const THRESHOLDS: [u8; 2] = [80, 100];

/// What a waiting workload would take of one budget.
#[derive(Clone, Copy)]
pub(super) struct Ask {
    /// Its GPUs, each multiplied by its weight.
    pub gpus: Gpus,
    pub limit: Option<Millis>,
    pub created: Millis,
}

#[derive(Clone)]
pub(super) struct Account {
    pub key: Key,
    pub node: QuotaNodeId,
    pub terms: Terms,
    /// The weighted GPUs that are held, and what they have added up to since the account was made.
    spending: GpuIntegral,
    /// What is spent beyond that integral.
    offset: GpuTime,
    pub commitments: Commitments,
    /// The workloads in their queues that it could come to hold, by their [cost](Self::cost).
    pub queued: BTreeSet<(GpuTime, WorkloadId)>,
    /// The workloads that it holds, likewise.
    pub held: BTreeSet<(GpuTime, WorkloadId)>,
    /// More may be left than when the held workloads were last judged.
    pub has_gained: bool,
    /// The threshold that it had reached at its last review.
    pub reviewed_threshold: Option<u8>,
    pub wake_at: Option<Millis>,
}

impl Account {
    pub fn new(key: Key, node: QuotaNodeId, terms: Terms, meter: &Meter) -> Self {
        let present = meter.period(terms.budget.period);
        let next = meter.after(terms.budget.period, &present);
        let last = meter.after(terms.budget.period, &next);
        Self {
            key,
            node,
            terms,
            spending: GpuIntegral::default(),
            offset: GpuTime::ZERO,
            commitments: Commitments::new([present, next, last]),
            queued: BTreeSet::new(),
            held: BTreeSet::new(),
            has_gained: false,
            reviewed_threshold: None,
            wake_at: None,
        }
    }

    pub fn period(&self) -> &Range<Millis> {
        &self.commitments.periods[0]
    }

    pub fn holds(&self) -> bool {
        self.terms.over_budget == OverBudget::Hold
    }

    fn limit(&self) -> GpuTime {
        self.terms.budget.gpu_millis.into()
    }

    pub fn spent(&self, now: Millis) -> GpuTime {
        self.offset + self.spending.until(now)
    }

    pub fn set_spent(&mut self, spent: GpuTime, now: Millis) {
        self.has_gained |= spent < self.spent(now);
        self.offset = spent - self.spending.until(now);
    }

    /// The weighted GPUs that are held now.
    pub fn rate(&self) -> Gpus {
        self.spending.level()
    }

    pub fn add_rate(&mut self, gpus: Gpus, now: Millis) {
        self.spending.set(self.rate() + gpus, now);
    }

    pub fn is_spent(&self, now: Millis) -> bool {
        self.spent(now) >= self.limit()
    }

    fn share(&self, percent: u8) -> GpuTime {
        self.limit().times(Gpus::from_ratio(percent.into(), 100))
    }

    /// The highest threshold that has been reached.
    pub fn threshold(&self, now: Millis) -> Option<u8> {
        THRESHOLDS.into_iter().rfind(|it| self.spent(now) >= self.share(*it))
    }

    /// What is neither spent nor within the time limits of the workloads that hold quota.
    pub fn left(&self, now: Millis) -> GpuTime {
        (self.limit() - self.spent(now) - self.commitments.left(0, now)).max(GpuTime::ZERO)
    }

    /// The most that a workload can use in the present period. It is zero for one without a time limit.
    ///
    /// The limit counts from the workload's creation and not from now. Otherwise a held workload would get cheaper as the
    /// period ends, and start just in time to use up the rest.
    pub fn cost(&self, ask: Ask) -> GpuTime {
        let rest = overlap(&(ask.created..Millis::MAX), self.period());
        ask.gpus.held_for(ask.limit.unwrap_or_default().min(rest))
    }

    /// Why a workload may not start now.
    pub fn objection(&self, ask: Ask, now: Millis) -> Option<BudgetCause> {
        if ask.gpus == Gpus::ZERO {
            return None;
        }
        let (periods, limit) = (&self.commitments.periods, ask.limit.unwrap_or_default());
        let use_in =
            |at: usize, start| ask.gpus.held_for(overlap(&(start..start + limit), &periods[at]));
        let overspends_later = |at| {
            let own = use_in(at, now);
            own > GpuTime::ZERO && own + self.commitments.left(at, now) > self.limit()
        };
        let cause = match self.is_spent(now) {
            true => BudgetCause::Spent,
            false if self.cost(ask) > self.left(now) => BudgetCause::TimeLimit,
            false if (1..PERIODS).any(overspends_later) => BudgetCause::TimeLimit,
            false => return None,
        };
        let is_too_small = self.limit() == GpuTime::ZERO
            || (1..PERIODS).any(|at| use_in(at, periods[1].start) > self.limit());
        Some(if is_too_small { BudgetCause::TooSmall } else { cause })
    }

    /// The workloads that have to be judged again: those in their queues that no longer fit, and held ones that may.
    pub fn take_doubtful(&mut self, now: Millis) -> Vec<WorkloadId> {
        let (has_gained, left) = (std::mem::take(&mut self.has_gained), self.left(now));
        if self.is_spent(now) {
            return self.queued.iter().map(|it| it.1).collect();
        }
        let too_large = self.queued.iter().rev().take_while(|it| it.0 > left);
        let small_enough = self.held.iter().take_while(|it| has_gained && it.0 <= left);
        too_large.chain(small_enough).map(|it| it.1).collect()
    }

    /// When the budget will be spent if the same GPUs stay held. Absent if it is spent, or lasts the period.
    pub fn runs_out_at(&self, now: Millis) -> Option<Millis> {
        self.time_to_use(self.limit() - self.spent(now), self.rate(), now)
    }

    /// When time alone next changes anything: at a threshold, when too little is left for a queued workload, or when the
    /// period ends.
    pub fn next_change(&self, now: Millis) -> Millis {
        let next = THRESHOLDS.into_iter().map(|it| self.share(it) - self.spent(now));
        let threshold = next.filter(|it| *it > GpuTime::ZERO).take(1).map(|it| (it, self.rate()));
        // What is left shrinks only by the workloads that have no limit.
        let largest = self.queued.last().filter(|it| it.0 > GpuTime::ZERO).map(|(cost, _)| {
            (self.left(now) - *cost + GpuTime::from(1), self.rate() - self.commitments.gpus())
        });
        let times =
            threshold.chain(largest).filter_map(|(time, gpus)| self.time_to_use(time, gpus, now));
        times.min().unwrap_or(self.period().end)
    }

    /// The first moment at which some GPUs will have used this much more, if that is before the period ends.
    fn time_to_use(&self, time: GpuTime, gpus: Gpus, now: Millis) -> Option<Millis> {
        let (mut short, mut enough) = (0, (self.period().end - now).0 - 1);
        if time <= GpuTime::ZERO || enough <= 0 || gpus.held_for(Millis(enough)) < time {
            return None;
        }
        while enough - short > 1 {
            let middle = short + (enough - short) / 2;
            if gpus.held_for(Millis(middle)) < time {
                short = middle;
            } else {
                enough = middle;
            }
        }
        Some(now + Millis(enough))
    }
}
