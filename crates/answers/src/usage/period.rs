//! The time that an answer covers, and the gaps in it.

use std::ops::Range;

use jiff::tz::TimeZone;
use quotum_api::calendar::CalendarPeriod;
use quotum_ledger::Millis;
use quotum_views::{Gap, GapCause};

use super::{Sources, UsageQuestion};

/// How far a ledger may be behind while its controller works. It writes at least once a minute.
const USUAL_DELAY: Millis = Millis(180_000);

pub(super) struct Period {
    pub time: Range<Millis>,
    /// What the ledger covers.
    pub recorded: Range<Millis>,
    /// Whether a bound had to be moved, since it lay within one of the ledger's hours or days.
    pub is_moved: bool,
    pub gaps: Vec<(GapCause, Range<Millis>)>,
}

impl Period {
    pub fn new(sources: &Sources, question: &UsageQuestion) -> Self {
        let Sources { ledger, now, .. } = *sources;
        let recorded = ledger.span().unwrap_or(now..now);
        let latest = if now - recorded.end > USUAL_DELAY { now } else { recorded.end };
        let earlier = sources.workloads.and_then(|it| it.span()).map(|it| it.start);
        let to = question.to.map_or(latest, |it| Millis::of(it).min(latest));
        let from = question.from.map_or(earlier.unwrap_or(recorded.start), Millis::of).min(to);
        // Both bounds move alike, so that two periods which meet share no hour.
        let [start, end] = [from, to].map(|time| match ledger.period_around(time) {
            // Such a page is of a day in an earlier time zone, and goes with the date that has most of it.
            Some(page) if is_midnight(time, sources.zone) && middle(page) < time => page.end,
            page => page.map_or(time, |it| it.start),
        });
        let whole = ledger.period_around(to).filter(|_| start == end && from < to);
        let time = whole.cloned().unwrap_or(start..end.max(start));

        let unobserved = ledger.gaps_in(&time).into_iter().map(|it| (GapCause::Unobserved, it));
        let missing = ledger.missing_in(&time).into_iter().map(|it| (GapCause::Unreadable, it));
        let outside = [
            (GapCause::BeforeLedger, time.start..time.end.min(recorded.start)),
            (GapCause::NotYetRecorded, time.start.max(recorded.end)..time.end),
        ];
        let outside = outside.into_iter().filter(|(_, it)| sources.is_stored && !it.is_empty());
        let mut gaps: Vec<_> = unobserved.chain(missing).chain(outside).collect();
        gaps.sort_by_key(|(_, it)| it.start);
        Self { is_moved: time != (from..to), time, recorded, gaps }
    }

    pub fn gaps_of(&self, cause: GapCause) -> impl Iterator<Item = &Range<Millis>> + Clone {
        self.gaps.iter().filter(move |(it, _)| *it == cause).map(|(_, time)| time)
    }

    /// How much of some time lies in a gap.
    pub fn gap_within(&self, time: &Range<Millis>) -> Millis {
        quotum_ledger::length_within(self.gaps.iter().map(|(_, it)| it.clone()), time)
    }

    pub fn gap_views(&self) -> Vec<Gap> {
        let view = |(cause, time): &(_, Range<_>)| Gap {
            from: text(time.start),
            to: text(time.end),
            cause: *cause,
        };
        self.gaps.iter().map(view).collect()
    }
}

pub(super) fn middle(time: &Range<Millis>) -> Millis {
    Millis(time.start.0.midpoint(time.end.0))
}

fn is_midnight(time: Millis, zone: &TimeZone) -> bool {
    Millis::of(CalendarPeriod::Day.around(time.timestamp(), zone).start) == time
}

pub(super) fn text(time: Millis) -> String {
    format!("{:.0}", time.timestamp())
}
