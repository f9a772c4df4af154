//! One budget in its present period: what is spent, and whether a workload may start under it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;
use std::ops::Range;

use quotum_api::budget::OverBudget;
use quotum_engine::{QuotaNodeId, WorkloadId};
use quotum_ledger::{GpuIntegral, GpuTime, Gpus, Millis};
use quotum_lifecycle::BudgetCause;
use quotum_reconcile::Key;

use super::commitments::{Commitments, Periods};
use super::declared::Terms;
use super::meter::{Meter, overlap};

/// The shares of a budget at which there is an Event, in percent.
const THRESHOLDS: [u8; 2] = [80, 100];
/// Two years, within which the short days, weeks, months and quarters all come round.
const ALL_LENGTHS_WITHIN: Millis = Millis(2 * 366 * 86_400_000);

/// What a waiting workload would take of one budget.
#[derive(Clone, Copy)]
pub(super) struct Ask {
    /// Its GPUs, each multiplied by its weight.
    pub gpus: Gpus,
    pub limit: Option<Millis>,
    pub created: Millis,
}

impl Ask {
    fn total(self) -> GpuTime {
        self.gpus.held_for(self.limit.unwrap_or_default())
    }

    /// What a run from `start` until the time limit takes of a period. It is zero for a workload without a limit.
    fn use_in(self, period: &Range<Millis>, start: Millis) -> GpuTime {
        self.gpus.held_for(overlap(&(start..start + self.limit.unwrap_or_default()), period))
    }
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
    /// The later periods, once for each pattern of lengths. A time limit may fit only a short one, such as February.
    later_periods: OnceCell<Vec<Periods>>,
    /// The waiting workloads that it allows and could come to hold, by their [cost](Self::cost).
    queued: BTreeSet<(GpuTime, WorkloadId)>,
    /// Those of them that have a time limit, by all that it comes to.
    limited: BTreeMap<(GpuTime, WorkloadId), Ask>,
    /// The workloads that it holds, by their cost. Another budget may hold them too.
    pub held: BTreeSet<(GpuTime, WorkloadId)>,
    /// More may be left than when the held workloads were last judged.
    pub has_gained: bool,
    /// It was spent when the held workloads were last judged.
    was_spent: bool,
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
            later_periods: OnceCell::new(),
            queued: BTreeSet::new(),
            limited: BTreeMap::new(),
            held: BTreeSet::new(),
            has_gained: false,
            was_spent: false,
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
        (self.limit() - self.spent(now) - self.commitments.left(now)).max(GpuTime::ZERO)
    }

    /// The most that a workload can use in the present period. It is zero for one without a time limit.
    ///
    /// The limit counts from the workload's creation and not from now. Otherwise a held workload would get cheaper as the
    /// period ends, and start just in time to use up the rest.
    fn cost(&self, ask: Ask) -> GpuTime {
        ask.use_in(self.period(), ask.created.max(self.period().start))
    }

    /// Whether a workload may start now.
    fn allows(&self, ask: Ask, now: Millis) -> bool {
        !self.is_spent(now) && self.cost(ask) <= self.left(now) && self.fits_later(ask, now)
    }

    /// What the time limits of the workloads that hold quota leave of each later period.
    fn left_later(&self) -> impl Iterator<Item = (&Range<Millis>, GpuTime)> {
        self.commitments
            .later()
            .map(|(period, time)| (period, (self.limit() - time).max(GpuTime::ZERO)))
    }

    /// Whether the later periods have room for a run from `start`, which is in the present one.
    fn fits_later(&self, ask: Ask, start: Millis) -> bool {
        self.left_later().all(|(period, left)| ask.use_in(period, start) <= left)
    }

    /// The allowed workloads that the later periods may come to have no room for.
    fn too_long(&self) -> impl Iterator<Item = (WorkloadId, Ask)> {
        let left = self.left_later().map(|(_, it)| it).min();
        let largest = self.limited.iter().rev().take_while(move |(key, _)| Some(key.0) > left);
        largest.map(|(key, ask)| (key.1, *ask))
    }

    /// Lists a waiting workload as allowed or as held. Returns whether [the next change](Self::next_change) may be sooner.
    pub fn list(&mut self, id: WorkloadId, ask: Ask, now: Millis) -> bool {
        let key = (self.cost(ask), id);
        if !self.allows(ask, now) {
            self.held.insert(key);
            return false;
        }
        self.queued.insert(key);
        self.limited.extend(ask.limit.map(|_| ((ask.total(), id), ask)));
        self.queued.last() == Some(&key)
            || self.wake_at.is_some_and(|at| !self.fits_later(ask, at - Millis(1)))
    }

    pub fn unlist(&mut self, id: WorkloadId, ask: Ask) {
        let key = (self.cost(ask), id);
        self.held.remove(&key);
        self.queued.remove(&key);
        self.limited.remove(&(ask.total(), id));
    }

    /// Why a workload may not start now.
    pub fn objection(&self, ask: Ask, meter: &Meter, now: Millis) -> Option<BudgetCause> {
        if self.allows(ask, now) {
            None
        } else if self.is_too_small(ask, meter) {
            Some(BudgetCause::TooSmall)
        } else if self.is_spent(now) {
            Some(BudgetCause::Spent)
        } else {
            Some(BudgetCause::TimeLimit)
        }
    }

    /// Whether a workload could start in no period, even with nothing else spent.
    fn is_too_small(&self, ask: Ask, meter: &Meter) -> bool {
        let could_start_in = |periods: &Periods| {
            let start = periods[0].start.max(ask.created);
            periods.iter().all(|it| ask.use_in(it, start) <= self.limit())
        };
        let later = || self.later_periods.get_or_init(|| self.find_later_periods(meter)).iter();
        self.limit() == GpuTime::ZERO
            || !(could_start_in(&self.commitments.periods) || later().any(could_start_in))
    }

    fn find_later_periods(&self, meter: &Meter) -> Vec<Periods> {
        let after = |it: &Range<Millis>| meter.after(self.terms.budget.period, it);
        let next = |[_, second, last]: &Periods| Some([second.clone(), last.clone(), after(last)]);
        let (all, mut lengths) =
            (successors(next(&self.commitments.periods), next), BTreeSet::new());
        all.take_while(|it| it[0].start < self.period().start + ALL_LENGTHS_WITHIN)
            .filter(|all| lengths.insert(all.each_ref().map(|it| it.end - it.start)))
            .collect()
    }

    /// The workloads that have to be judged again: those that it has allowed and that no longer fit, and held ones that
    /// may fit or have another cause.
    pub fn take_doubtful(&mut self, now: Millis) -> Vec<WorkloadId> {
        let (is_spent, left) = (self.is_spent(now), self.left(now));
        let has_gained = std::mem::take(&mut self.has_gained) && !is_spent;
        let has_other_cause = std::mem::replace(&mut self.was_spent, is_spent) != is_spent;
        let too_large = self.queued.iter().rev().take_while(|it| is_spent || it.0 > left);
        let held =
            self.held.iter().take_while(|it| has_other_cause || (has_gained && it.0 <= left));
        let too_long = self.too_long().filter(|(_, ask)| !self.fits_later(*ask, now));
        too_large.chain(held).map(|it| it.1).chain(too_long.map(|it| it.0)).collect()
    }

    /// When the budget will be spent if the same GPUs stay held. Absent if it is spent, or lasts the period.
    pub fn runs_out_at(&self, now: Millis) -> Option<Millis> {
        self.time_to_use(self.limit() - self.spent(now), self.rate(), now)
    }

    /// When time alone next changes anything: at a threshold, when too little of this period or of a later one is left
    /// for a queued workload, or when the period ends.
    pub fn next_change(&self, now: Millis) -> Millis {
        let next = THRESHOLDS.into_iter().map(|it| self.share(it) - self.spent(now));
        let threshold = next.filter(|it| *it > GpuTime::ZERO).take(1).map(|it| (it, self.rate()));
        // What is left shrinks only by the workloads that have no limit.
        let largest = self.queued.last().filter(|it| it.0 > GpuTime::ZERO).map(|(cost, _)| {
            (self.left(now) - *cost + GpuTime::from(1), self.rate() - self.commitments.gpus())
        });
        let times =
            threshold.chain(largest).filter_map(|(time, gpus)| self.time_to_use(time, gpus, now));
        let end = times.min().unwrap_or(self.period().end);
        self.too_long().fold(end, |end, (_, ask)| {
            first_time(now..end, |at| !self.fits_later(ask, at)).unwrap_or(end)
        })
    }

    /// The first moment at which some GPUs will have used this much more, if that is before the period ends.
    fn time_to_use(&self, time: GpuTime, gpus: Gpus, now: Millis) -> Option<Millis> {
        let is_used = |at| gpus.held_for(at - now) >= time;
        if time > GpuTime::ZERO { first_time(now..self.period().end, is_used) } else { None }
    }
}

/// The first moment after the start of a range, and before its end, from which on something is true.
fn first_time(within: Range<Millis>, is_true: impl Fn(Millis) -> bool) -> Option<Millis> {
    let (mut before, mut first) = (within.start, within.end - Millis(1));
    if first <= before || !is_true(first) {
        return None;
    }
    while (first - before).0 > 1 {
        let middle = before + Millis((first - before).0 / 2);
        if is_true(middle) {
            first = middle;
        } else {
            before = middle;
        }
    }
    Some(first)
}
