//! The GPU time that was recorded in one period.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Account, GpuTime, Millis};

/// The most that the rows of a page take as JSON, so that it fits in a ConfigMap even if it does not compress.
const MAX_ROW_BYTES: usize = 900_000;

/// All that was recorded in one hour or day, or a part of its rows. Times count from the Unix epoch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub time: Range<Millis>,
    /// Which part of the period's pages this is, from 1, and how many there are. The first has the hardware and the gaps.
    pub part: (u32, u32),
    pub rows: Vec<Row>,
    /// The GPUs of the Nodes, by model.
    pub hardware: BTreeMap<Arc<str>, HardwareTime>,
    /// The times in which pods may have come or gone unseen. One may begin before the page does.
    pub gaps: Vec<Range<Millis>>,
}

/// What one account used in one period.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The start of the period. A row that corrects an earlier page has that page's, and adds to its rows.
    pub period: Millis,
    pub account: Arc<Account>,
    pub used: UsedTime,
    pub jobs: JobCounts,
}

/// GPU time, and two parts of it that do not overlap. The rest was owned.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UsedTime {
    pub held: GpuTime,
    pub borrowed: GpuTime,
    pub lost: GpuTime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HardwareTime {
    pub total: GpuTime,
    /// The part that lies in a gap, and that no known pod held.
    pub unobserved: GpuTime,
}

/// The jobs of a row, by when each had last held a GPU. That lets any span of periods count a job once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobCounts {
    /// The jobs that had never held a GPU.
    pub new: u32,
    /// The jobs that held the account's GPUs when the period began, and none of another since.
    pub continued: u32,
    /// For each other job, the accounts whose GPUs it had held.
    pub others: Vec<Vec<LastHeld>>,
}

/// When a job had last held GPUs of some account, and the names in which that account differs from the row's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastHeld(pub Millis, pub Vec<String>);

impl UsedTime {
    pub fn owned(&self) -> GpuTime {
        self.held - self.borrowed - self.lost
    }
}

impl AddAssign for UsedTime {
    fn add_assign(&mut self, more: Self) {
        self.held += more.held;
        self.borrowed += more.borrowed;
        self.lost += more.lost;
    }
}

impl JobCounts {
    pub(crate) fn add(&mut self, last: Vec<LastHeld>, period: Millis) {
        let is_own = |LastHeld(at, names): &LastHeld| *at == period && names.is_empty();
        if last.is_empty() {
            self.new += 1;
        } else if last.iter().any(is_own) && last.iter().all(|it| it.0 <= period) {
            self.continued += 1;
        } else {
            self.others.push(last);
        }
    }
}

impl Row {
    /// The row's jobs that no earlier row from `start` on has counted, among the rows that agree with it in the names
    /// `by`. Those are as [`Account::differences`] gives them.
    pub fn jobs_from(&self, start: Millis, by: &[String]) -> u64 {
        let JobCounts { new, continued, others } = &self.jobs;
        let has_counted =
            |LastHeld(at, names): &LastHeld| *at > start && !names.iter().any(|it| by.contains(it));
        let others = others.iter().filter(|it| !it.iter().any(has_counted)).count() as u64;
        u64::from(*new) + others + if self.period <= start { (*continued).into() } else { 0 }
    }

    /// A bound on the row's size as JSON. A byte of text takes at most six, and only a user's name can need that.
    fn most_bytes(&self) -> usize {
        let Account { queue, cohort, ancestors, namespace, user, flavor, model, labels } =
            &*self.account;
        let names =
            [queue, cohort, ancestors, namespace, flavor, model].into_iter().chain(labels.values());
        let escapes = user.bytes().filter(|it| *it < b' ' || b"\"\\".contains(it)).count();
        names.map(|it| it.len()).sum::<usize>()
            + user.len()
            + 5 * escapes
            + 40 * (1 + self.jobs.others.iter().map(Vec::len).sum::<usize>())
    }
}

impl Page {
    /// The page in parts that each fit in a ConfigMap.
    pub(crate) fn split(mut self) -> Vec<Self> {
        let (rows, time) = (std::mem::take(&mut self.rows), self.time.clone());
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for row in rows {
            if bytes + row.most_bytes() > MAX_ROW_BYTES && bytes > 0 {
                let next = Self { time: time.clone(), ..Self::default() };
                parts.push(std::mem::replace(&mut self, next));
                bytes = 0;
            }
            bytes += row.most_bytes();
            self.rows.push(row);
        }
        parts.push(self);
        let count = parts.len() as u32;
        parts.iter_mut().zip(1..).for_each(|(page, number)| page.part = (number, count));
        parts
    }

    /// The start of the earliest period that the page says something about.
    pub fn earliest(&self) -> Millis {
        let starts =
            self.rows.iter().map(|it| it.period).chain(self.gaps.iter().map(|it| it.start));
        starts.fold(self.time.start, Millis::min)
    }
}

/// The parts of some spans of time that lie `within` another, in order and with those that touch made one.
pub(crate) fn merge_within(
    spans: impl IntoIterator<Item = Range<Millis>>,
    within: &Range<Millis>,
) -> Vec<Range<Millis>> {
    let clipped = spans.into_iter().map(|it| it.start.max(within.start)..it.end.min(within.end));
    let mut all: Vec<_> = clipped.filter(|it| !it.is_empty()).collect();
    all.sort_unstable_by_key(|it| it.start);
    all.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    all
}

/// How much of `within` some spans of time cover.
pub fn length_within(
    spans: impl IntoIterator<Item = Range<Millis>>,
    within: &Range<Millis>,
) -> Millis {
    merge_within(spans, within).into_iter().map(|it| it.end - it.start).sum()
}
