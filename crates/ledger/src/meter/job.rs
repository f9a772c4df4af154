//! What one job holds, and what an eviction would lose of it.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::quotas::Quotas;
use super::rows::OpenRows;
use crate::{Account, GpuTime, Gpus, LastHeld, Millis, UsedTime};

/// How many stretches a run keeps apart. Further ones of a period are merged, since pods can come and go without end.
const SEPARATE_STRETCHES: usize = 16;

/// How many earlier accounts of a job are remembered, for counting it once. Its pods can bring new ones without end.
const REMEMBERED_ACCOUNTS: usize = 16;

/// The number of one of a job's runs. A later run has a higher one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunId(pub i64);

impl RunId {
    /// The runs that were evicted before they could be observed. Their length is known and their time is a guess, so they
    /// make nobody else count as borrowing.
    pub const UNDATED: Self = Self(i64::MIN);

    pub(crate) fn before(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// Some GPUs that a job holds, and what they are charged to.
#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub account: Arc<Account>,
    pub gpus: Gpus,
    pub run: RunId,
}

impl Holding {
    /// The change that ends this holding.
    pub(crate) fn negated(self) -> Self {
        Self { gpus: Gpus::ZERO - self.gpus, ..self }
    }
}

/// Time of the present run that has been recorded as owned or borrowed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stretch {
    pub period: Millis,
    pub account: Arc<Account>,
    pub time: Range<Millis>,
    pub used: UsedTime,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Job {
    /// The holdings, which have been counted until `since`. They are not stored, since the pods show them.
    pub holdings: Vec<Holding>,
    pub since: Millis,
    /// The latest run, which the stretches are of.
    pub run: RunId,
    /// The latest run that was evicted. What its pods hold until they stop is lost too.
    pub evicted: Option<RunId>,
    /// Whether the job has finished or is gone, so that no eviction can follow.
    pub is_over: bool,
    /// Whether other pages count the job, so that these must not.
    pub is_uncounted: bool,
    pub stretches: Vec<Stretch>,
    /// When the job last held GPUs of each account.
    pub last_held: Vec<(Arc<Account>, Millis)>,
}

impl Job {
    pub(super) fn count_until(&mut self, now: Millis, quotas: &Quotas, rows: &mut OpenRows) {
        let time = std::mem::replace(&mut self.since, now)..now;
        for at in 0..self.holdings.len() {
            let holding = self.holdings[at].clone();
            self.record(&holding, rows.period.start, time.clone(), quotas, rows);
        }
    }

    /// Records a holding for the part of some time that lies in the open period, or in the `previous` one.
    pub(super) fn record_past(
        &mut self,
        holding: &Holding,
        previous: Millis,
        time: Range<Millis>,
        quotas: &Quotas,
        rows: &mut OpenRows,
    ) {
        let start = rows.period.start;
        self.record(holding, previous, time.start.max(previous)..time.end.min(start), quotas, rows);
        self.record(holding, start, time.start.max(start)..time.end, quotas, rows);
    }

    /// Records a holding for some time within one period. Negative GPUs take time back.
    fn record(
        &mut self,
        Holding { account, gpus, run }: &Holding,
        period: Millis,
        time: Range<Millis>,
        quotas: &Quotas,
        rows: &mut OpenRows,
    ) {
        if time.is_empty() {
            return;
        }
        if *gpus > Gpus::ZERO && period == rows.period.start {
            self.note_held(account, time.end, rows);
        }
        let mut used =
            UsedTime { held: gpus.held_for(time.end - time.start), ..Default::default() };
        if *run == RunId::UNDATED || Some(*run) <= self.evicted {
            used.lost = used.held;
            return rows.add(period, account, used);
        }
        used.borrowed = quotas.borrowed(account, *gpus, &time);
        rows.add(period, account, used);
        if self.is_over || !account.is_queued() {
            return;
        }
        let is_crowded = self.stretches.len() >= SEPARATE_STRETCHES;
        let recent = self.stretches.iter_mut().rev().take_while(|it| it.period == period);
        match recent.into_iter().find(|it| it.account == *account) {
            Some(it) if is_crowded || (it.time.end == time.start && it.gpus() == *gpus) => {
                it.time = it.time.start.min(time.start)..it.time.end.max(time.end);
                it.used += used;
            }
            _ => self.stretches.push(Stretch { period, account: account.clone(), time, used }),
        }
    }

    fn note_held(&mut self, account: &Arc<Account>, until: Millis, rows: &mut OpenRows) {
        let at = self.last_held.iter().position(|(it, _)| it == account);
        let here = at.map(|at| self.last_held[at].1);
        if here <= Some(rows.period.start) && !self.is_uncounted {
            let last = self.last_held.iter().map(|(it, at)| LastHeld(*at, it.differences(account)));
            rows.add_job(account, last.collect());
        }
        match at {
            Some(at) => self.last_held[at].1 = until.max(self.last_held[at].1),
            None => self.last_held.push((account.clone(), until)),
        }
        if self.last_held.len() > REMEMBERED_ACCOUNTS + self.holdings.len() {
            self.last_held.sort_by_key(|(_, at)| *at);
            self.last_held.remove(0);
        }
    }

    /// Makes the run safe from an eviction up to a checkpoint.
    pub(super) fn keep_until(&mut self, checkpoint: Millis, quotas: &Quotas) {
        self.stretches.retain(|it| it.time.end > checkpoint);
        for it in self.stretches.iter_mut().filter(|it| it.time.start < checkpoint) {
            let (gpus, rest) = (it.gpus(), checkpoint..it.time.end);
            let evenly = it.used.borrowed.spread_over(it.time.end - it.time.start);
            let is_known = quotas.knows_shares_at(&it.account, checkpoint);
            it.used = UsedTime {
                held: gpus.held_for(rest.end - rest.start),
                borrowed: match is_known {
                    true => quotas.borrowed(&it.account, gpus, &rest),
                    false => evenly.held_for(rest.end - rest.start),
                },
                lost: GpuTime::ZERO,
            };
            it.time = rest;
        }
    }

    /// Counts the runs up to this one as lost, from their last checkpoint on.
    pub(super) fn evict(&mut self, run: RunId, rows: &mut OpenRows) {
        self.evicted = self.evicted.max(Some(run));
        if self.run <= run {
            for Stretch { period, account, used, .. } in self.stretches.drain(..) {
                rows.lose(period, &account, used);
            }
        }
    }

    /// When the job last held a GPU.
    pub fn last_active(&self) -> Option<&(Arc<Account>, Millis)> {
        self.last_held.iter().max_by_key(|(_, at)| *at)
    }
}

impl Stretch {
    fn gpus(&self) -> Gpus {
        self.used.held.spread_over(self.time.end - self.time.start)
    }
}
