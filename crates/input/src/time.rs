//! Durations and dates, as annotations and traces write them.

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil};

use crate::limits::MAX_TIME;

/// Why a piece of text cannot be used. The message follows the text: "`-5m` is negative".
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub message: &'static str,
    pub hint: &'static str,
}

pub(crate) const NOT_A_DURATION: Refusal = Refusal {
    message: "is not a duration",
    hint: "write a number and a unit, such as `90s`, `1h30m` or `2d`",
};
pub(crate) const NOT_A_DATE: Refusal = Refusal {
    message: "is not a date",
    hint: "write dates with the year first, such as `2026-01-31T09:00:00Z` or `2026-01-31 09:00`",
};
const NEGATIVE: Refusal = Refusal { message: "is negative", hint: "times count from zero" };
pub(crate) const TOO_LONG: Refusal = Refusal {
    message: "is more than 100 years",
    hint: "check the unit; a number of milliseconds is written `1500ms`",
};

pub(crate) fn duration(text: &str) -> Result<SignedDuration, Refusal> {
    within_limits(quotum_api::duration::parse(text).map_err(|_| NOT_A_DURATION)?)
}

/// Reads seconds, `[DAYS-]HH:MM:SS` or a duration with its unit, to the nearest millisecond.
pub(crate) fn milliseconds(text: &str) -> Result<i64, Refusal> {
    let time = match text.parse::<f64>() {
        // Within the limits, an `f64` is far finer than a millisecond.
        Ok(seconds) if seconds.is_finite() => {
            within_limits(SignedDuration::from_millis((seconds * 1000.0).round() as i64))?
        }
        _ => clock(text).map_or_else(|| duration(text), within_limits)?,
    };
    Ok(time.as_secs() * 1000 + i64::from((time.subsec_micros() + 500) / 1000))
}

fn clock(text: &str) -> Option<SignedDuration> {
    let (days, rest) = text.split_once('-').unwrap_or(("0", text));
    let parts: Vec<_> = [days]
        .into_iter()
        .chain(rest.split(':'))
        .map(|it| it.parse::<u32>().ok().map(i64::from))
        .collect::<Option<_>>()?;
    let [days, hours, minutes, seconds] = parts[..] else { return None };
    Some(SignedDuration::from_secs(((days * 24 + hours) * 60 + minutes) * 60 + seconds))
}

fn within_limits(time: SignedDuration) -> Result<SignedDuration, Refusal> {
    if time.is_negative() {
        Err(NEGATIVE)
    } else if time > MAX_TIME {
        Err(TOO_LONG)
    } else {
        Ok(time)
    }
}

/// Whether this is meant as a date, even if as one that [`date`] refuses.
pub(crate) fn resembles_date(text: &str) -> bool {
    let rest = text.trim_start_matches(|character: char| character.is_ascii_digit());
    rest.len() < text.len() && rest.starts_with(['-', '/'])
}

/// Reads an RFC 3339 date. Without a zone it is in UTC.
pub(crate) fn date(text: &str) -> Result<Timestamp, Refusal> {
    let text = text.strip_suffix(" UTC").unwrap_or(text);
    let date = if names_zone(text) {
        text.parse()
    } else {
        text.parse::<civil::DateTime>().and_then(|civil| Offset::UTC.to_timestamp(civil))
    };
    date.map_err(|_| NOT_A_DATE)
}

/// Reads a date without a zone, as RFC 3339 or a spreadsheet writes it with the year first: `2026/3/2 9:00`.
fn local_date(text: &str) -> Option<civil::DateTime> {
    text.parse().ok().or_else(|| {
        let text = text.replace('/', "-");
        text.find('-').filter(|year_digits| *year_digits == 4)?;
        let mut formats = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d"].into_iter();
        formats.find_map(|it| civil::DateTime::strptime(it, &text).ok())
    })
}

fn names_zone(date: &str) -> bool {
    let time_of_day = date.get("2026-01-31".len()..).unwrap_or_default();
    time_of_day.bytes().any(|it| matches!(it, b'Z' | b'z' | b'+' | b'-' | b'[' | b'U'))
}

static UTC: TimeZone = TimeZone::UTC;

/// A time in a log.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// The time from the start of the run or, for a date, from the Unix epoch.
    pub milliseconds: i64,
    pub is_date: bool,
    /// Whether a change of the clocks repeats or skips this time of day.
    pub is_uncertain: bool,
}

impl Moment {
    pub fn offset(milliseconds: i64) -> Self {
        Self { milliseconds, is_date: false, is_uncertain: false }
    }

    /// Reads a date or an offset, as [`Self::of_date`] and [`milliseconds`] do.
    pub fn of(text: &str, zone: Option<&TimeZone>, not_before: Option<i64>) -> Option<Self> {
        match resembles_date(text) {
            true => Self::of_date(text, zone, not_before).ok(),
            false => milliseconds(text).ok().map(Self::offset),
        }
    }

    /// Reads a date, which is in `zone` unless it names its own. A time of day that occurs twice is the first, unless
    /// only the second respects `not_before`.
    pub fn of_date(
        text: &str,
        zone: Option<&TimeZone>,
        not_before: Option<i64>,
    ) -> Result<Self, Refusal> {
        if names_zone(text) {
            let milliseconds = date(text)?.as_millisecond();
            return Ok(Self { milliseconds, is_date: true, is_uncertain: false });
        }
        let local =
            zone.unwrap_or(&UTC).to_ambiguous_timestamp(local_date(text).ok_or(NOT_A_DATE)?);
        if let AmbiguousOffset::Unambiguous { offset } = local.offset() {
            let date = offset.to_timestamp(local.datetime()).map_err(|_| NOT_A_DATE)?;
            return Ok(Self {
                milliseconds: date.as_millisecond(),
                is_date: true,
                is_uncertain: false,
            });
        }
        let [first, last] = [local.compatible(), local.later()]
            .map(|it| it.map(Timestamp::as_millisecond).map_err(|_| NOT_A_DATE));
        let (first, last) = (first?, last?);
        let is_last = not_before.is_some_and(|it| first < it && it <= last);
        Ok(Self {
            milliseconds: if is_last { last } else { first },
            is_date: true,
            is_uncertain: true,
        })
    }
}
