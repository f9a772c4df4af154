//! Adding up the ledger's rows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;
use jiff::tz::TimeZone;
use quotum_api::calendar::CalendarPeriod;
use quotum_ledger::{Account, GpuTime, Millis, Records, Row, start_of_hour};
use quotum_views::{Dimension, GpuHours, HardwareHours, Usage, UsageRow};

use super::period::{Period, middle, text};
use super::{Price, Sources, UsageAnswer, UsageQuestion};
use crate::tidy;

#[derive(Default)]
struct Sum {
    jobs: u64,
    /// The owned, borrowed, lost and unqueued time.
    times: [GpuTime; 4],
    cost: f64,
    lacks_price: bool,
}

fn times_of(Row { account, used, .. }: &Row) -> [GpuTime; 4] {
    match account.is_queued() {
        true => [used.owned(), used.borrowed, used.lost, GpuTime::ZERO],
        false => [GpuTime::ZERO, GpuTime::ZERO, GpuTime::ZERO, used.held],
    }
}

impl Sum {
    fn add_priced(&mut self, part: &Self, prices: [Option<&Price>; 4]) {
        self.jobs += part.jobs;
        for ((sum, time), price) in self.times.iter_mut().zip(part.times).zip(prices) {
            *sum += time;
            self.cost += time.hours() * price.map_or(0.0, |it| it.1);
            self.lacks_price |= price.is_none() && tidy(time.hours()) != 0.0;
        }
    }

    fn is_empty(&self) -> bool {
        self.jobs == 0 && self.times.iter().all(|it| *it == GpuTime::ZERO)
    }

    fn view(&self, has_prices: bool) -> GpuHours {
        let [owned, borrowed, lost, unqueued] = self.times;
        GpuHours {
            jobs: self.jobs,
            gpu_hours: tidy((owned + borrowed + lost).hours()),
            owned_gpu_hours: tidy(owned.hours()),
            borrowed_gpu_hours: tidy(borrowed.hours()),
            lost_gpu_hours: tidy(lost.hours()),
            unqueued_gpu_hours: tidy(unqueued.hours()),
            cost: (has_prices && !self.lacks_price && !self.is_empty()).then(|| tidy(self.cost)),
        }
    }
}

/// The hour, day or month around some time. Absent for any other dimension.
fn span_of(dimension: &Dimension, time: Millis, zone: &TimeZone) -> Option<Range<Millis>> {
    let calendar = match dimension {
        Dimension::Hour => {
            let start = start_of_hour(time, zone);
            return Some(start..start + Millis::from_seconds(3600));
        }
        Dimension::Day => CalendarPeriod::Day,
        Dimension::Month => CalendarPeriod::Month,
        _ => return None,
    };
    let span = calendar.around(time.timestamp(), zone);
    Some(Millis::of(span.start)..Millis::of(span.end))
}

fn name_in<'a>(account: &'a Account, dimension: &Dimension) -> &'a str {
    match dimension {
        Dimension::Cohort => &account.cohort,
        Dimension::Queue => &account.queue,
        Dimension::Namespace => &account.namespace,
        Dimension::Model => account.model_or_flavor(),
        Dimension::User => &account.user,
        Dimension::Label(key) => account.labels.get(&**key).map_or("", |it| it),
        Dimension::Hour | Dimension::Day | Dimension::Month => "",
    }
}

pub(super) fn add_up(sources: &Sources, period: &Period, question: &UsageQuestion) -> UsageAnswer {
    let (time, zone) = (&period.time, sources.zone);
    let mut by = Vec::new();
    question.by.iter().for_each(|it| by.extend((!by.contains(it)).then(|| it.clone())));
    by.sort_by_key(Dimension::rank);
    let titles: Vec<_> = by.iter().map(Dimension::to_string).collect();
    let all = || sources.workloads.into_iter().chain([sources.ledger]);
    // A page's span is its hour, day or month. A job that was running at the span's first page counts there.
    let (mut spans, mut first_pages) = (HashMap::default(), BTreeMap::new());
    for page in all()
        .flat_map(Records::pages)
        .filter(|it| time.contains(&it.time.start) && !it.time.is_empty())
    {
        let at = if by.contains(&Dimension::Hour) { page.time.start } else { middle(&page.time) };
        let own = by.iter().filter_map(|it| span_of(it, at, zone));
        let span = own.fold((Millis::MIN, Millis::MAX), |(start, end), it| {
            (start.max(it.start), end.min(it.end))
        });
        spans.insert(page.time.start, (span, *first_pages.entry(span).or_insert(page.time.start)));
    }
    let first_page = first_pages.into_values().min().unwrap_or(time.start);
    let (mut parts, mut jobs) = (HashMap::<_, Sum>::default(), 0);
    let rows = all().flat_map(|it| it.rows_in(time));
    for row in rows
        .filter(|row| question.namespace.as_ref().is_none_or(|it| **it == *row.account.namespace))
    {
        let Some(&((start, end), first)) = spans.get(&row.period) else { continue };
        let names: Vec<_> = by.iter().map(|it| name_in(&row.account, it)).collect();
        let part = parts
            .entry(((start, end), names, [row.account.model_or_flavor(), &row.account.flavor]))
            .or_default();
        part.jobs += row.jobs_from(first, &titles);
        part.times.iter_mut().zip(times_of(row)).for_each(|(sum, time)| *sum += time);
        jobs += row.jobs_from(first_page, &[]);
    }

    let mut parts: Vec<_> = parts.into_iter().filter(|(_, it)| !it.is_empty()).collect();
    parts.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let (mut rows, mut total, mut prices) =
        (BTreeMap::<_, Sum>::new(), Sum::default(), HashMap::default());
    let has_prices = question.prices.all().next().is_some();
    let mut unused_prices: BTreeSet<_> =
        question.prices.all().filter_map(|it| it.0.clone()).collect();
    let (mut models_without_price, mut tied_prices) = (BTreeSet::new(), None);
    for ((span, names, model), part) in parts {
        let prices = *prices.entry(model).or_insert_with(|| {
            tied_prices = tied_prices.take().or_else(|| question.prices.tie(model));
            question.prices.of(model)
        });
        for name in prices.iter().filter_map(|it| it.as_ref()?.0.as_ref()) {
            unused_prices.remove(name);
        }
        let mut alone = Sum::default();
        for sum in [rows.entry((span, names)).or_default(), &mut total, &mut alone] {
            sum.add_priced(&part, prices);
        }
        if has_prices && alone.lacks_price {
            models_without_price.insert(model[0].to_owned());
        }
    }
    total.jobs = jobs;
    let spans: BTreeSet<_> = rows.keys().map(|(span, _)| *span).collect();
    let gap_within =
        |start: Millis, end: Millis| period.gap_within(&(start.max(time.start)..end.min(time.end)));
    let in_rows: Millis = spans.into_iter().map(|(start, end)| gap_within(start, end)).sum();
    let rows = rows.into_iter().map(|(((start, end), names), sum)| {
        let mut row = UsageRow::new(sum.view(has_prices), gap_within(start, end).seconds());
        for (dimension, name) in by.iter().zip(names) {
            let local = |format| {
                Some(start.timestamp().to_zoned(zone.clone()).strftime(format).to_string())
            };
            let name = match dimension {
                Dimension::Hour => local("%Y-%m-%dT%H:00%:z"),
                Dimension::Day => local("%Y-%m-%d"),
                Dimension::Month => local("%Y-%m"),
                _ => (!name.is_empty()).then(|| name.into()),
            };
            row.set_name(dimension, name);
        }
        row
    });
    let view = Usage {
        from: text(time.start),
        to: text(time.end),
        rows: rows.collect(),
        total: total.view(has_prices),
        hardware: if question.namespace.is_none() {
            hardware(sources.ledger, period)
        } else {
            None
        },
        gaps: period.gap_views(),
        gap_seconds_without_rows: (period.gap_within(time) - in_rows).seconds(),
        is_from_a_ledger: sources.is_stored,
        by,
    };
    UsageAnswer { view, unknown: Vec::new(), models_without_price, unused_prices, tied_prices }
}

/// What became of the Nodes' GPUs while the ledger was kept. Absent if it knows of no Node.
fn hardware(ledger: &Records, period: &Period) -> Option<HardwareHours> {
    let estimated = ledger.head.as_ref().and_then(|it| it.estimated_until).unwrap_or(Millis::MIN);
    let (mut total, mut unobserved, mut held, mut from) =
        (GpuTime::ZERO, GpuTime::ZERO, [GpuTime::ZERO; 2], None);
    for page in ledger.whole_pages_in(&period.time).filter(|it| it.time.start >= estimated) {
        from = from.or(Some(page.time.start));
        for it in page.hardware.values() {
            (total, unobserved) = (total + it.total, unobserved + it.unobserved);
        }
    }
    for row in ledger.rows_in(&(from?..period.time.end)).filter(|it| ledger.is_whole(it.period)) {
        held[usize::from(!row.account.is_queued())] += row.used.held;
    }
    (total > GpuTime::ZERO).then(|| HardwareHours {
        from: text(from.unwrap_or_default()),
        gpu_hours: tidy(total.hours()),
        used_gpu_hours: tidy(held[0].hours()),
        unqueued_gpu_hours: tidy(held[1].hours()),
        idle_gpu_hours: tidy((total - held[0] - held[1] - unobserved).hours()),
        unobserved_gpu_hours: tidy(unobserved.hours()),
    })
}
