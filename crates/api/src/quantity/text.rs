//! Parsing quantities, and printing them in canonical form.

use std::fmt;
use std::str::FromStr;

use super::{NANOS_PER_UNIT, Notation, Quantity};
use crate::decimal::Decimal;

/// The suffixes of successive powers of 1000, starting from one nano.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// The suffixes of successive powers of 1024, starting from one unit.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("expected a quantity such as 8, 500m or 16Gi")]
    NoNumber,
    #[error("`{found}` is not a unit; did you mean `{meant}`?")]
    MisspeltUnit { found: String, meant: &'static str },
    #[error("`{0}` is not a unit; use m, k, M, G, T, P, E or Ki, Mi, Gi, Ti, Pi, Ei")]
    UnknownUnit(String),
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) = Decimal::split_off(unsigned).ok_or(QuantityError::NoNumber)?;
        let power_in = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);

        let (factor, exponent, notation) = if let Some(power) = power_in(&DECIMAL_SUFFIXES) {
            (1, 3 * power as i64, Notation::Decimal)
        } else if let Some(power) = power_in(&BINARY_SUFFIXES) {
            (1 << (10 * power), 9, Notation::Binary)
        } else if let Some(exponent) = parse_exponent(suffix) {
            (1, exponent.saturating_add(9), Notation::Exponent)
        } else {
            return Err(unit_error(suffix));
        };

        let scaled = number.scale(factor, exponent);
        let nanos = scaled.whole.saturating_add(scaled.has_remainder.into());
        Ok(Quantity::new(if text.starts_with('-') { -nanos } else { nanos }, notation))
    }
}

fn parse_exponent(suffix: &str) -> Option<i64> {
    let exponent = suffix.strip_prefix(['e', 'E'])?;
    let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    let extreme = if exponent.starts_with('-') { i64::MIN } else { i64::MAX };
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| exponent.parse().unwrap_or(extreme))
}

/// The error for an unknown unit. It recognises the usual slips: `GB`, `GiB`, `gi`, `K`, and a space before the unit.
fn unit_error(found: &str) -> QuantityError {
    let stem = found.trim().trim_end_matches(['b', 'B']);
    let above_one = || DECIMAL_SUFFIXES[4..].iter().chain(&BINARY_SUFFIXES[1..]);
    let meant = match found.trim() {
        "m" => Some("m"),
        _ => above_one().copied().find(|unit| unit.eq_ignore_ascii_case(stem)),
    };
    match meant {
        Some(meant) => QuantityError::MisspeltUnit { found: found.to_owned(), meant },
        None => QuantityError::UnknownUnit(found.to_owned()),
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.canonical())
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Quantity {
    /// The quantity as a whole number with the largest suffix that loses nothing.
    fn canonical(self) -> String {
        if self.is_zero() {
            return "0".to_owned();
        }
        let (units, fraction) = (self.nanos / NANOS_PER_UNIT, self.nanos % NANOS_PER_UNIT);
        if self.notation == Notation::Binary && fraction == 0 && units.abs() >= 1024 {
            let (number, power) = factor_out(units, 1024);
            return format!("{number}{}", BINARY_SUFFIXES[power]);
        }
        // Saturation keeps every power within its table.
        let (number, power) = factor_out(self.nanos, 1000);
        match 3 * power as i64 - 9 {
            exponent if self.notation == Notation::Exponent && exponent != 0 => {
                format!("{number}e{exponent}")
            }
            _ => format!("{number}{}", DECIMAL_SUFFIXES[power]),
        }
    }
}

/// Divides a non-zero `number` by `base` for as long as that is exact, and counts how often.
fn factor_out(mut number: i128, base: i128) -> (i128, usize) {
    let mut power = 0;
    while number % base == 0 {
        number /= base;
        power += 1;
    }
    (number, power)
}
