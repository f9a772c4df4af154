//! What has been spent in the present day, week, month and quarter, for budgets.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_api::calendar::CalendarPeriod;
use serde::{Deserialize, Serialize};

use crate::names::TOTALS_KEY;
use crate::stored::codec::{self, Unread};
use crate::{GpuTime, Millis, Page, length_within};

/// The sums that the head carries, so that admission reads no page.
///
/// Each array is indexed by [`CalendarPeriod`], and is for the period that
/// contains `until`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    /// The time up to which the ledger has counted.
    pub until: Timestamp,
    /// The time at which the ledger began.
    pub since: Timestamp,
    /// When each period began, by the ledger's time zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starts: Option<[Timestamp; 4]>,
    /// The seconds of each period that lie in a gap, and so may lack some GPU time.
    pub gap_seconds: [i64; 4],
    pub spent: Vec<Spent>,
}

/// The owned, borrowed and lost GPU time of one queue on one flavor and model. A name is empty if it is not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub queue: String,
    /// The queue's own cohort when the time was used.
    pub cohort: String,
    /// The cohorts above that one then, with spaces between them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ancestors: String,
    pub flavor: String,
    pub model: String,
    pub time: [GpuTime; 4],
}

/// What the totals need of one page.
#[derive(Clone, Debug, Default)]
pub struct PageTotals {
    pub(crate) time: Range<Millis>,
    pub(crate) part: (u32, u32),
    pub(crate) gaps: Vec<Range<Millis>>,
    /// The GPU time by period, and by the names in a [`Spent`].
    spent: Vec<(Millis, [Arc<str>; 5], GpuTime)>,
}

impl PageTotals {
    /// The sums of a page, of which periods before `oldest` are left out.
    pub fn of(page: &Page, oldest: Millis) -> Self {
        let mut spent = BTreeMap::<_, GpuTime>::new();
        for row in page.rows.iter().filter(|it| it.period >= oldest && it.account.is_queued()) {
            let it = &row.account;
            let names = [&it.queue, &it.cohort, &it.ancestors, &it.flavor, &it.model];
            *spent.entry((row.period, names)).or_default() += row.used.held;
        }
        let spent = spent.into_iter().map(|((at, names), time)| (at, names.map(Arc::clone), time));
        let Page { time, part, gaps, .. } = page;
        Self { time: time.clone(), part: *part, gaps: gaps.clone(), spent: spent.collect() }
    }

    pub(crate) fn forget_before(&mut self, oldest: Millis) {
        if self.time.end < oldest {
            self.spent = Vec::new();
        }
    }
}

impl Totals {
    /// The earliest time that the totals at `until` may depend on. A week can begin before its quarter.
    pub fn oldest_needed(until: Millis, zone: &TimeZone) -> Millis {
        let starts = CalendarPeriod::ALL.map(|it| it.around(until.timestamp(), zone).start);
        starts.into_iter().map(Millis::of).fold(until, Millis::min)
    }

    /// Adds up pages, which are in the order of their periods and parts. One that is missing counts as a gap.
    pub fn add_up(pages: &[&PageTotals], span: Range<Millis>, zone: &TimeZone) -> Self {
        let starts = CalendarPeriod::ALL.map(|it| it.around(span.end.timestamp(), zone).start);
        let starts = starts.map(Millis::of);
        let (mut sums, mut gaps, mut covered) =
            (foldhash::HashMap::<_, [GpuTime; 4]>::default(), Vec::new(), span.start);
        for parts in pages.chunk_by(|a, b| a.time == b.time) {
            if parts.len() == parts[0].part.1 as usize {
                gaps.push(covered..parts[0].time.start);
                covered = parts[0].time.end;
            }
            gaps.extend(parts.iter().flat_map(|it| it.gaps.iter().cloned()));
            for (period, names, time) in parts.iter().flat_map(|it| &it.spent) {
                let sums = sums.entry(names).or_default().iter_mut().zip(starts);
                sums.filter(|(_, start)| period >= start).for_each(|(sum, _)| *sum += *time);
            }
        }
        let mut sums: Vec<_> = sums.into_iter().filter(|it| it.1 != [GpuTime::ZERO; 4]).collect();
        sums.sort_unstable();
        let spent = sums.into_iter().map(|(names, time)| {
            let [queue, cohort, ancestors, flavor, model] =
                names.each_ref().map(|it| it.to_string());
            Spent { queue, cohort, ancestors, flavor, model, time }
        });
        let gap_seconds = starts.map(|start| {
            length_within(gaps.iter().cloned(), &(start..span.end)).seconds().ceil() as i64
        });
        let (since, until) = (span.start.timestamp(), span.end.timestamp());
        Self {
            until,
            since,
            starts: Some(starts.map(Millis::timestamp)),
            gap_seconds,
            spent: spent.collect(),
        }
    }

    /// Reads the totals in the head.
    pub fn read(head: &ConfigMap) -> Result<Self, Unread> {
        codec::unpack(codec::bytes(head, TOTALS_KEY)?)
    }

    /// The value that the head has under [`TOTALS_KEY`].
    pub fn pack(&self) -> Vec<u8> {
        codec::pack(self)
    }
}
