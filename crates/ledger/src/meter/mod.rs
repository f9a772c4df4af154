//! Counting GPU time as it is used. The controller and the simulator both do that here.

mod hardware;
mod job;
mod quotas;
mod rows;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::{Account, Gpus, JobId, Millis, Page, Periods};
use hardware::Hardware;
pub use job::{Holding, RunId};
pub(crate) use job::{Job, Stretch};
use quotas::Quotas;
pub use quotas::Shares;
pub use rows::Counters;
use rows::OpenRows;

/// How long a job that is over is remembered, so that a pod which is heard of late does not count as another job.
const REMEMBERED_FOR: Millis = Millis(300_000);

/// All that a [`Meter`] needs to go on after a restart, apart from what the cluster's objects show.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    /// The page of the open period, which ends where counting has got to.
    pub open: Page,
    /// The start of the period before the open one, or of the open one if that is the first.
    pub previous: Millis,
    pub(crate) jobs: BTreeMap<JobId, Job>,
}

/// Turns what jobs hold into pages. Each change applies from the time to which it was last advanced.
#[derive(Clone)]
pub struct Meter {
    periods: Periods,
    now: Millis,
    previous: Millis,
    rows: OpenRows,
    jobs: BTreeMap<JobId, Job>,
    quotas: Quotas,
    hardware: Hardware,
    closed: Vec<Page>,
}

impl Checkpoint {
    /// The checkpoint of a ledger that has counted nothing yet.
    pub fn at(start: Millis) -> Self {
        let open = Page { time: start..start, part: (1, 1), ..Page::default() };
        Self { open, previous: start, jobs: BTreeMap::new() }
    }
}

/// Time and pages.
impl Meter {
    /// Goes on from a checkpoint, with no job holding anything.
    pub fn new(periods: Periods, Checkpoint { open, previous, jobs }: Checkpoint) -> Self {
        let Page { time, rows, hardware, gaps, .. } = open;
        Self {
            now: time.end,
            previous,
            rows: OpenRows::new(time.start..periods.end_after(time.end), rows),
            jobs,
            quotas: Quotas::default(),
            hardware: Hardware::resume(hardware, gaps),
            closed: Vec::new(),
            periods,
        }
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// Moves time on, and closes the page of each period that has ended. Time never runs backwards.
    pub fn advance(&mut self, to: Millis) {
        while self.rows.period.end <= to && self.rows.period.end < Millis::MAX {
            self.now = self.rows.period.end;
            let page = self.open_page();
            self.closed.extend(page.split());
            self.previous = self.rows.period.start;
            self.rows.begin_period(self.now..self.periods.end_after(self.now));
            self.hardware.begin_period(self.now);
            self.quotas.forget_old_shares(self.now);
        }
        self.now = self.now.max(to);
    }

    /// The pages that have been closed and not yet taken.
    pub fn closed(&self) -> &[Page] {
        &self.closed
    }

    pub fn take_closed(&mut self) -> Vec<Page> {
        std::mem::take(&mut self.closed)
    }

    /// The page of the open period, until now.
    pub fn open_page(&mut self) -> Page {
        let Self { now, rows, jobs, quotas, .. } = self;
        jobs.retain(|_, job| {
            job.count_until(*now, quotas, rows);
            let is_recent = job.last_active().is_some_and(|(_, at)| *now - *at < REMEMBERED_FOR);
            !job.is_over || !job.holdings.is_empty() || is_recent
        });
        let (hardware, gaps) = self.hardware.until(self.now);
        let time = self.rows.period.start..self.now;
        Page { time, part: (1, 1), rows: self.rows.sorted(), hardware, gaps }
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        Checkpoint { open: self.open_page(), previous: self.previous, jobs: self.jobs.clone() }
    }

    pub fn counters(&mut self) -> &Counters {
        self.rows.counters.get_or_insert_default()
    }
}

/// Queues and hardware.
impl Meter {
    /// Sets the cohorts above a queue, nearest first, and its nominal quota in each flavor.
    pub fn set_queue(&mut self, queue: &str, cohorts: &[&str], quotas: &BTreeMap<&str, Gpus>) {
        self.quotas.set(queue, quotas, self.now);
        if !self.quotas.set_cohorts(queue, cohorts) {
            return;
        }
        let is_in_queue =
            |job: &&mut Job| job.holdings.iter().any(|it| *it.account.queue == *queue);
        for job in self.jobs.values_mut().filter(is_in_queue) {
            job.count_until(self.now, &self.quotas, &mut self.rows);
            job.holdings.iter_mut().for_each(|it| self.quotas.fill_in_cohorts(&mut it.account));
        }
    }

    /// What was borrowed since some time, by which a successor divides the time that it makes up for or takes back.
    pub(crate) fn shares_since(&self, time: Millis) -> Vec<Shares> {
        self.quotas.shares_since(time)
    }

    pub(crate) fn restore_shares(&mut self, all: Vec<Shares>) {
        all.into_iter().for_each(|it| self.quotas.restore(it));
    }

    pub fn set_hardware(&mut self, by_model: &BTreeMap<Arc<str>, Gpus>) {
        self.hardware.set_present(by_model, self.now);
    }

    pub fn hardware(&self) -> BTreeMap<Arc<str>, Gpus> {
        self.hardware.present()
    }

    /// Declares that pods may have come or gone unseen since some time, until [`end_gap`](Self::end_gap).
    pub fn begin_gap(&mut self, since: Millis) {
        self.hardware.begin_gap(since.min(self.now), self.now);
    }

    pub fn end_gap(&mut self) {
        self.hardware.end_gap(self.now);
    }
}

/// Jobs.
impl Meter {
    /// A holding with the present cohorts of its queue.
    pub(crate) fn with_cohorts(&self, mut holding: Holding) -> Holding {
        self.quotas.fill_in_cohorts(&mut holding.account);
        holding
    }

    /// Adds to what a job holds, or with negative GPUs takes from it. A change from `since`, an earlier time, is made up
    /// for as far back as the start of the previous period.
    pub fn change(&mut self, id: JobId, holding: Holding, since: Millis) {
        let holding = self.with_cohorts(holding);
        let Self { now, rows, quotas, .. } = self;
        let job = self.jobs.entry(id).or_default();
        job.count_until(*now, quotas, rows);
        if holding.run > job.run {
            // Only an eviction comes between two runs, whether or not it was seen.
            job.evict(holding.run.before(), rows);
            (job.run, job.is_over) = (holding.run, false);
        }
        job.record_past(&holding, self.previous, since..*now, quotas, rows);
        if holding.run != RunId::UNDATED {
            quotas.add_held(&holding.account, holding.gpus, *now);
        }
        self.hardware.add_held(&holding.account.model, holding.gpus, *now);
        let is_same = |it: &&mut Holding| it.run == holding.run && it.account == holding.account;
        match job.holdings.iter_mut().find(is_same) {
            Some(it) => it.gpus += holding.gpus,
            None => job.holdings.push(holding),
        }
        job.holdings.retain(|it| it.gpus != Gpus::ZERO);
        debug_assert!(job.holdings.iter().all(|it| it.gpus > Gpus::ZERO));
    }

    /// Takes back some time for which a holding has been counted, as far as [`change`](Self::change) would.
    pub(crate) fn take_back(&mut self, id: JobId, holding: Holding, time: Range<Millis>) {
        let holding = self.with_cohorts(holding).negated();
        if let Some(job) = self.jobs.get_mut(&id) {
            job.record_past(&holding, self.previous, time, &self.quotas, &mut self.rows);
        }
    }

    /// Replaces what a job holds. After an eviction, that begins a new run.
    pub fn hold(&mut self, id: JobId, holdings: impl IntoIterator<Item = (Arc<Account>, Gpus)>) {
        let (old, run) = self.jobs.get(&id).map_or_else(Default::default, |job| {
            let has_ended = job.is_over || job.evicted >= Some(job.run);
            (job.holdings.clone(), RunId(job.run.0.saturating_add(has_ended.into())))
        });
        for it in old {
            self.change(id, it.negated(), self.now);
        }
        for (account, gpus) in holdings {
            self.change(id, Holding { account, gpus, run }, self.now);
        }
    }

    /// Makes a job's run safe from an eviction up to a checkpoint.
    pub fn keep_until(&mut self, id: JobId, checkpoint: Millis) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.count_until(self.now, &self.quotas, &mut self.rows);
            job.keep_until(checkpoint, &self.quotas);
        }
    }

    /// Makes every run safe from an eviction in the periods that ended by some time.
    pub fn keep_all_until(&mut self, time: Millis) {
        self.jobs.values_mut().for_each(|job| job.stretches.retain(|it| it.time.end > time));
    }

    /// Counts a job's runs as lost, up to this one or else all so far.
    pub fn evict(&mut self, id: JobId, run: Option<RunId>) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.count_until(self.now, &self.quotas, &mut self.rows);
            job.evict(run.unwrap_or(job.run), &mut self.rows);
        }
    }

    /// Notes that a job has finished or is gone. Its pods count until they stop.
    pub fn finish(&mut self, id: JobId) {
        if let Some(job) = self.jobs.get_mut(&id) {
            (job.is_over, job.stretches) = (true, Vec::new());
        }
    }

    /// Notes that a job has been counted in an account until now, in case the checkpoint that said so was lost.
    pub(crate) fn assume_counted(&mut self, id: JobId, mut account: Arc<Account>) {
        self.quotas.fill_in_cohorts(&mut account);
        let job = self.jobs.entry(id).or_default();
        if job.last_held.is_empty() {
            job.last_held.push((account, self.now));
        }
    }

    /// Leaves a job out of the counts of jobs. Its GPU time counts as any other's.
    pub fn leave_uncounted(&mut self, id: JobId) {
        self.jobs.entry(id).or_default().is_uncounted = true;
    }

    /// The jobs that are not over.
    pub fn unfinished(&self) -> Vec<JobId> {
        self.jobs.iter().filter(|(_, it)| !it.is_over).map(|(id, _)| *id).collect()
    }

    /// A job's latest run, and the account that it last held GPUs of.
    pub fn last_run(&self, id: JobId) -> Option<(RunId, &Arc<Account>)> {
        let job = self.jobs.get(&id)?;
        Some((job.run, &job.last_active()?.0))
    }
}

impl Checkpoint {
    /// What an eviction could still turn into lost time, as the start of its period, its account and its amount.
    pub fn at_risk(&self) -> impl Iterator<Item = (Millis, &Account, crate::GpuTime)> {
        let stretches = self.jobs.values().flat_map(|it| &it.stretches);
        stretches.map(|it| (it.period, &*it.account, it.used.held))
    }
}
