//! Durations as Go writes them (`1h30m`, `1.5s`), with days and weeks besides.

use std::borrow::Cow;
use std::fmt;

use jiff::SignedDuration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::decimal::Decimal;

const SECOND: u64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("expected a duration such as 90s, 1h30m or 2d")]
    NoNumber,
    #[error("a duration needs a unit, as in 90s, 1h30m or 2d")]
    NoUnit,
    #[error("`{0}` is not a unit of time; use ns, us, ms, s, m, h, d or w")]
    UnknownUnit(String),
    #[error("a duration can be at most 292 years")]
    TooLong,
}

/// Parses an optional sign and then numbers with units. Parts of a nanosecond are dropped.
pub fn parse(text: &str) -> Result<SignedDuration, Error> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(SignedDuration::ZERO);
    }
    let mut nanos = 0_i128;
    loop {
        let (number, tail) = Decimal::split_off(rest).ok_or(Error::NoNumber)?;
        let unit_length = tail.find(|next: char| next.is_ascii_digit() || next == '.');
        let (unit, tail) = tail.split_at(unit_length.unwrap_or(tail.len()));
        nanos = nanos.saturating_add(number.scale(nanos_in(unit)?, 0).whole);
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    let nanos = if text.starts_with('-') { -nanos } else { nanos };
    i64::try_from(nanos).map(SignedDuration::from_nanos).map_err(|_| Error::TooLong)
}

fn nanos_in(unit: &str) -> Result<u64, Error> {
    Ok(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        "d" => 24 * 3600 * SECOND,
        "w" => 7 * 24 * 3600 * SECOND,
        "" => return Err(Error::NoUnit),
        _ => return Err(Error::UnknownUnit(unit.to_owned())),
    })
}

/// A duration that is a string on the wire. It prints in units that Go can read back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GoDuration(pub SignedDuration);

impl GoDuration {
    pub const fn from_secs(seconds: i64) -> Self {
        GoDuration(SignedDuration::from_secs(seconds))
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_negative() {
            formatter.write_str("-")?;
        }
        let length = self.0.unsigned_abs();
        let (seconds, nanos) = (length.as_secs(), length.subsec_nanos());
        for (count, unit) in [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm')] {
            if count > 0 {
                write!(formatter, "{count}{unit}")?;
            }
        }
        match (seconds % 60, nanos) {
            (0, 0) if seconds > 0 => Ok(()),
            (seconds, 0) => write!(formatter, "{seconds}s"),
            (seconds, _) => {
                write!(formatter, "{seconds}.{}s", format!("{nanos:09}").trim_end_matches('0'))
            }
        }
    }
}

impl Serialize for GoDuration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(&String::deserialize(deserializer)?).map(GoDuration).map_err(de::Error::custom)
    }
}

impl JsonSchema for GoDuration {
    fn schema_name() -> Cow<'static, str> {
        "GoDuration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "duration"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_exact_and_print_as_go_reads_them() {
        for (written, printed) in [
            ("0", "0s"),
            ("90m", "1h30m"),
            ("1w1.5d", "204h"),
            ("-.1s", "-0.1s"),
            ("1m1µs", "1m0.000001s"),
            ("1.9ns", "0.000000001s"),
        ] {
            assert_eq!(GoDuration(parse(written).unwrap()).to_string(), printed);
            assert_eq!(parse(printed), parse(written));
        }
    }

    #[test]
    fn each_fault_has_its_own_error() {
        assert_eq!(parse(""), Err(Error::NoNumber));
        assert_eq!(parse("1h30"), Err(Error::NoUnit));
        assert_eq!(parse("5min"), Err(Error::UnknownUnit("min".to_owned())));
        assert_eq!(parse(&format!("{}w", "9".repeat(99))), Err(Error::TooLong));
    }
}
