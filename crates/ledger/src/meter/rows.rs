//! The rows of the open page.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::{Account, GpuTime, JobCounts, LastHeld, Millis, Row, UsedTime};

/// Sums since this process took up the ledger, by queue, cohort, namespace and model. Unlike in a row, `borrowed`
/// includes what was lost later, so that an eviction makes no sum fall.
pub type Counters = BTreeMap<[Arc<str>; 4], UsedTime>;

#[derive(Clone, Default)]
pub(super) struct OpenRows {
    /// The open period. Its end lies ahead.
    pub period: Range<Millis>,
    rows: HashMap<(Millis, Arc<Account>), (UsedTime, JobCounts)>,
    pub counters: Option<Counters>,
}

impl OpenRows {
    pub fn new(period: Range<Millis>, rows: Vec<Row>) -> Self {
        let rows = rows.into_iter().map(|it| ((it.period, it.account), (it.used, it.jobs)));
        Self { period, rows: rows.collect(), counters: None }
    }

    /// Adds time that was used, or with negative amounts takes back some that was not.
    pub fn add(&mut self, period: Millis, account: &Arc<Account>, used: UsedTime) {
        self.row(period, account).0 += used;
        self.count(account, used);
    }

    /// Turns time that has been added as owned or borrowed into lost time.
    pub fn lose(&mut self, period: Millis, account: &Arc<Account>, used: UsedTime) {
        let lost = UsedTime { lost: used.held, ..UsedTime::default() };
        self.row(period, account).0 += UsedTime { borrowed: GpuTime::ZERO - used.borrowed, ..lost };
        self.count(account, lost);
    }

    pub fn add_job(&mut self, account: &Arc<Account>, last: Vec<LastHeld>) {
        let period = self.period.start;
        self.row(period, account).1.add(last, period);
    }

    pub fn sorted(&self) -> Vec<Row> {
        #[expect(clippy::disallowed_methods, reason = "the rows are sorted below")]
        let rows = self.rows.iter().map(|((period, account), (used, jobs))| Row {
            period: *period,
            account: account.clone(),
            used: *used,
            jobs: jobs.clone(),
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable_by(|a, b| (a.period, &a.account).cmp(&(b.period, &b.account)));
        rows
    }

    pub fn begin_period(&mut self, period: Range<Millis>) {
        self.rows.clear();
        self.period = period;
    }

    fn row(&mut self, period: Millis, account: &Arc<Account>) -> &mut (UsedTime, JobCounts) {
        self.rows.entry((period, account.clone())).or_default()
    }

    fn count(&mut self, account: &Account, used: UsedTime) {
        if let Some(counters) = &mut self.counters {
            let Account { queue, cohort, namespace, model, .. } = account;
            *counters.entry([queue, cohort, namespace, model].map(Arc::clone)).or_default() += used;
        }
    }
}
