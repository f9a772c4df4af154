//! Where one page ends and the next begins.

use jiff::tz::TimeZone;
use quotum_api::calendar::CalendarPeriod;
use quotum_api::config::{Configuration, Resolution};

use crate::Millis;

const HOUR: i64 = 3_600_000;

#[derive(Clone, Debug)]
pub struct Periods {
    zone: TimeZone,
    resolution: Resolution,
    /// Further ends, so that a simulation can answer for exact bounds.
    extra_ends: Vec<Millis>,
}

impl Periods {
    pub fn new(configuration: &Configuration) -> Self {
        let own = &configuration.quotum;
        Self { zone: own.zone(), resolution: own.ledger.resolution, extra_ends: Vec::new() }
    }

    pub fn with_ends(self, extra_ends: Vec<Millis>) -> Self {
        Self { extra_ends, ..self }
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The first end of a period after `time`. Hours count from midnight, since some zones are half an hour off UTC's.
    pub(crate) fn end_after(&self, time: Millis) -> Millis {
        let day = CalendarPeriod::Day.around(time.timestamp(), &self.zone);
        let (start, end) = (Millis::of(day.start), Millis::of(day.end));
        let hour = (self.resolution == Resolution::Hour)
            .then(|| time + Millis(HOUR - (time - start).0.rem_euclid(HOUR)));
        let ends = self.extra_ends.iter().copied().chain(hour).chain([end]);
        ends.filter(|it| *it > time).min().unwrap_or(Millis::MAX)
    }
}
