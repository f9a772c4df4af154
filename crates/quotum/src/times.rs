//! Durations and times on the command line.

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

pub fn duration(text: &str) -> Result<SignedDuration> {
    let duration = quotum_api::duration::parse(text)?;
    anyhow::ensure!(!duration.is_negative(), "a duration cannot be negative");
    Ok(duration)
}

pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    let midnight =
        || text.parse::<Date>().ok().filter(|_| !text.contains(':'))?.to_zoned(TimeZone::UTC).ok();
    let time = text.parse().ok().or_else(|| Some(midnight()?.timestamp()));
    time.ok_or("expected a date such as 2026-03-01, or a time such as 2026-03-01T09:00:00Z")
}

/// One end of a period. A date stands for its midnight, in a zone that another option may name.
#[derive(Clone, Copy)]
pub struct Bound {
    in_utc: Timestamp,
    date: Option<Date>,
}

pub fn bound(text: &str) -> Result<Bound, &'static str> {
    Ok(Bound { in_utc: time(text)?, date: text.parse().ok().filter(|_| !text.contains(':')) })
}

impl Bound {
    pub fn in_utc(self) -> Timestamp {
        self.in_utc
    }

    pub fn in_zone(self, zone: Option<&TimeZone>) -> Timestamp {
        let local = self.date.zip(zone).and_then(|(date, zone)| date.to_zoned(zone.clone()).ok());
        local.map_or(self.in_utc, |it| it.timestamp())
    }
}
