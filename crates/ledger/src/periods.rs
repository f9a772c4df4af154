//! Where one page ends and the next begins.

use jiff::Span;
use jiff::tz::TimeZone;
use quotum_api::calendar::CalendarPeriod;
use quotum_api::config::{Configuration, Resolution};

use crate::Millis;

const HOUR: i64 = 3_600_000;

#[derive(Clone, Debug)]
pub struct Periods {
    pub zone: TimeZone,
    pub resolution: Resolution,
    /// The start and the end of a question to a simulation. Pages end there too, so that the answer is exact.
    pub bounds: [Option<Millis>; 2],
}

impl Periods {
    pub fn new(configuration: &Configuration) -> Self {
        let own = &configuration.quotum;
        Self { zone: own.zone(), resolution: own.ledger.resolution, bounds: [None; 2] }
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// Whether the question goes on after some time.
    pub fn reaches_past(&self, time: Millis) -> bool {
        self.bounds[1].is_none_or(|end| end > time)
    }

    /// The start of the calendar month that is some months before the one of `now`.
    pub fn horizon(&self, months: i32, now: Millis) -> Millis {
        let month = CalendarPeriod::Month.around(now.timestamp(), &self.zone).start;
        let back = Span::new().try_months(months);
        let start = back.and_then(|it| month.to_zoned(self.zone.clone()).checked_sub(it));
        start.map_or(Millis::MIN, |it| Millis::of(it.timestamp()))
    }

    /// The first end of a period after `time`.
    pub(crate) fn end_after(&self, time: Millis) -> Millis {
        let day = Millis::of(CalendarPeriod::Day.around(time.timestamp(), &self.zone).end);
        let hour = (self.resolution == Resolution::Hour)
            .then(|| start_of_hour(time, &self.zone) + Millis(HOUR));
        let ends = self.bounds.into_iter().chain([hour, Some(day)]).flatten();
        ends.filter(|it| *it > time).min().unwrap_or(Millis::MAX)
    }
}

/// The start of the hour that contains `time`. Hours count from midnight, since some zones are half an hour off UTC's.
pub fn start_of_hour(time: Millis, zone: &TimeZone) -> Millis {
    let midnight = Millis::of(CalendarPeriod::Day.around(time.timestamp(), zone).start);
    time - Millis((time - midnight).0.rem_euclid(HOUR))
}
