//! Kubernetes quantities, with exact arithmetic.

mod text;
mod wire;

#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

pub use text::QuantityError;

const NANOS_PER_UNIT: i128 = 1_000_000_000;
const NANOS_PER_MILLI: i128 = 1_000_000;
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS_PER_UNIT;

/// An amount such as `500m` or `16Gi`.
///
/// As in Kubernetes, it saturates at ±`i64::MAX` units, and rounding goes away from zero so that a
/// small amount never becomes none. The notation that it was written in affects only printing.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    pub const ZERO: Quantity = Quantity::from_units(0);
    pub const ONE: Quantity = Quantity::from_units(1);
    /// The smallest amount above zero.
    pub const NANO: Quantity = Quantity::new(1, Notation::Decimal);

    const fn new(nanos: i128, notation: Notation) -> Self {
        let nanos = match nanos {
            MAX_NANOS.. => MAX_NANOS,
            _ if nanos < -MAX_NANOS => -MAX_NANOS,
            _ => nanos,
        };
        Quantity { nanos, notation }
    }

    pub const fn from_units(units: i128) -> Self {
        Quantity::new(units.saturating_mul(NANOS_PER_UNIT), Notation::Decimal)
    }

    pub const fn from_milli(thousandths: i128) -> Self {
        Quantity::new(thousandths.saturating_mul(NANOS_PER_MILLI), Notation::Decimal)
    }

    /// Whole units that print with a binary suffix where one is exact, and in decimal otherwise.
    pub const fn binary(units: i128) -> Self {
        let notation = if units % 1024 == 0 { Notation::Binary } else { Notation::Decimal };
        Quantity::new(units.saturating_mul(NANOS_PER_UNIT), notation)
    }

    /// The amount in whole units, rounded away from zero.
    pub fn ceil_units(self) -> i64 {
        self.in_multiples_of(NANOS_PER_UNIT)
    }

    /// The amount in thousandths, rounded away from zero and saturating.
    pub fn ceil_milli(self) -> i64 {
        self.in_multiples_of(NANOS_PER_MILLI)
    }

    pub fn to_f64(self) -> f64 {
        // Whole amounts convert exactly even where their count of nanos would not.
        let (units, nanos) = (self.nanos / NANOS_PER_UNIT, self.nanos % NANOS_PER_UNIT);
        if nanos == 0 { units as f64 } else { self.nanos as f64 / NANOS_PER_UNIT as f64 }
    }

    pub const fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub const fn is_zero(self) -> bool {
        self.nanos == 0
    }

    fn in_multiples_of(self, nanos: i128) -> i64 {
        divide_away_from_zero(self.nanos, nanos).clamp((-i64::MAX).into(), i64::MAX.into()) as i64
    }

    /// The notation of a sum. Zero has no notation worth keeping, so a sum that starts there takes its first term's.
    fn notation_with(self, other: Quantity) -> Notation {
        if self.is_zero() { other.notation } else { self.notation }
    }
}

fn divide_away_from_zero(dividend: i128, divisor: i128) -> i128 {
    dividend / divisor + (dividend % divisor).signum()
}

impl Add for Quantity {
    type Output = Quantity;

    fn add(self, other: Quantity) -> Quantity {
        Quantity::new(self.nanos + other.nanos, self.notation_with(other))
    }
}

impl Sub for Quantity {
    type Output = Quantity;

    fn sub(self, other: Quantity) -> Quantity {
        Quantity::new(self.nanos - other.nanos, self.notation_with(other))
    }
}

impl Mul for Quantity {
    type Output = Quantity;

    fn mul(self, other: Quantity) -> Quantity {
        // Taken apart, the fraction's product always fits, and the whole part's overflows only
        // where the result saturates anyway.
        let whole = (self.nanos / NANOS_PER_UNIT).saturating_mul(other.nanos);
        let fraction =
            divide_away_from_zero(self.nanos % NANOS_PER_UNIT * other.nanos, NANOS_PER_UNIT);
        Quantity::new(whole.saturating_add(fraction), self.notation)
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Quantity) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Quantity) {
        *self = *self - other;
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}
