//! Durations and times on the command line.

use anyhow::Result;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned};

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

/// One end of a period. A date or a local time is in a zone that the ledger or another option names.
#[derive(Clone, Copy)]
pub enum Bound {
    Exact(Timestamp),
    Date(Date),
    Local(DateTime),
}

pub fn bound(text: &str) -> Result<Bound, &'static str> {
    // A date or a local time can be read from any longer form too, so those forms come first.
    let bound =
        if let Ok(time) = text.parse().or_else(|_| text.parse().map(|it: Zoned| it.timestamp())) {
            Some(Bound::Exact(time))
        } else if text.contains('[') {
            None
        } else if text.contains(['T', 't', ' ']) {
            text.parse().ok().map(Bound::Local)
        } else {
            text.parse().ok().map(Bound::Date)
        };
    bound.ok_or("expected a date such as 2026-03-01, or a time such as 2026-03-01T08:00 or 2026-03-01T07:00:00Z")
}

impl Bound {
    /// The moment in a zone. A time of day that a change of the clocks repeats or skips is refused.
    pub fn in_zone(self, zone: &TimeZone) -> Result<Timestamp, String> {
        let local = match self {
            Self::Exact(time) => return Ok(time),
            Self::Date(date) => date.into(),
            Self::Local(time) => time,
        };
        let time = zone.to_ambiguous_timestamp(local);
        let fault = match (self, time.offset()) {
            (Self::Local(_), AmbiguousOffset::Fold { .. }) => "occurs twice",
            (Self::Local(_), AmbiguousOffset::Gap { .. }) => "does not occur",
            _ => return time.compatible().map_err(|_| format!("{local} is out of range")),
        };
        let name = zone.iana_name().unwrap_or("the time zone");
        Err(format!(
            "{local} {fault} in {name}, since the clocks change; add its offset from UTC, such as +01:00"
        ))
    }
}
