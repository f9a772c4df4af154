//! The units in which a log may write a column.

use jiff::civil::{self, DateTime};
use jiff::{SignedDuration, Timestamp};

use super::slurm::Gpus;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    AsWritten,
    /// A number is multiplied by this, and the suffix appended.
    Scaled(f64, &'static str),
    /// The number is a time since 1970, in units of this many seconds.
    Unix(f64),
    /// The number is a date, in days since the end of 1899.
    Spreadsheet,
    /// The number is the digits of a date, and perhaps of a time of day: `20260302` or `20260302090000`.
    Digits,
    /// The GPUs in a list of Slurm's trackable resources.
    Tres,
}

const UNITS: [(&str, Unit); 18] = [
    ("ns", Unit::Scaled(1e-9, "")),
    ("us", Unit::Scaled(1e-6, "")),
    ("ms", Unit::Scaled(1e-3, "")),
    ("s", Unit::Scaled(1.0, "")),
    ("m", Unit::Scaled(60.0, "")),
    ("h", Unit::Scaled(3600.0, "")),
    ("d", Unit::DAYS),
    ("unix", Unit::Unix(1.0)),
    ("unix-ms", Unit::Unix(1e-3)),
    ("unix-us", Unit::Unix(1e-6)),
    ("unix-ns", Unit::Unix(1e-9)),
    ("spreadsheet", Unit::Spreadsheet),
    ("yyyymmdd", Unit::Digits),
    ("milli", Unit::Scaled(1e-3, "")),
    ("Ki", Unit::Scaled(1.0, "Ki")),
    ("Mi", Unit::Scaled(1.0, "Mi")),
    ("Gi", Unit::Scaled(1.0, "Gi")),
    ("tres", Unit::Tres),
];

const SPREADSHEET_DAY_ZERO: DateTime = civil::datetime(1899, 12, 30, 0, 0, 0, 0);

impl Unit {
    pub const DAYS: Self = Self::Scaled(86_400.0, "");

    pub fn named(name: &str) -> Option<Self> {
        Some(UNITS.iter().find(|it| it.0 == name)?.1)
    }

    pub fn name(self) -> &'static str {
        UNITS.iter().find(|it| it.1 == self).map_or("", |it| it.0)
    }

    pub fn names() -> String {
        UNITS.map(|(name, _)| name).join(", ")
    }

    pub fn is_of_dates(self) -> bool {
        matches!(self, Self::Unix(_) | Self::Spreadsheet | Self::Digits)
    }

    /// Rewrites a cell as a trace would have it. What cannot be converted is passed on, to be refused later.
    pub fn apply(self, text: &str) -> String {
        let number = text.parse::<f64>().ok().filter(|it| it.is_finite());
        let converted = match (self, number) {
            (Self::Scaled(factor, suffix), Some(number)) => {
                Some(format!("{}{suffix}", (number * factor * 1e6).round() / 1e6))
            }
            (Self::Unix(factor), Some(number)) => {
                let date = Timestamp::from_millisecond((number * factor * 1000.0).round() as i64);
                date.ok().map(|it| it.to_string())
            }
            // A spreadsheet saves too few digits for parts of a second.
            (Self::Spreadsheet, Some(days)) => {
                let time = SignedDuration::from_secs((days * 86_400.0).round() as i64);
                SPREADSHEET_DAY_ZERO.checked_add(time).ok().map(|it| it.to_string())
            }
            (Self::Digits, Some(number)) => date_of_digits(number).map(|it| it.to_string()),
            (Self::Tres, _) => Gpus::in_tres(text, None).map(|it| it.amount()),
            _ => None,
        };
        converted.unwrap_or_else(|| text.into())
    }
}

pub(super) fn date_of_digits(number: f64) -> Option<DateTime> {
    let digits = number.to_string();
    let padded = matches!(digits.len(), 8 | 10 | 12 | 14).then(|| format!("{digits:0<14}"))?;
    DateTime::strptime("%Y%m%d%H%M%S", padded).ok()
}
