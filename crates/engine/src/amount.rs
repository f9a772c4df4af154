//! How much there is of a resource.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

/// An amount in the resource's own unit, wide enough that no sum of 64-bit requests overflows it.
///
/// It can be scaled by a count of pods, but a count is not an amount, and two amounts have no
/// product.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(i128);

impl Amount {
    pub const ZERO: Self = Self(0);

    /// An amount beyond any sum of requests, even after adding or subtracting them.
    pub const UNLIMITED: Self = Self(1 << 104);

    #[inline]
    pub const fn new(units: i128) -> Self {
        Self(units)
    }

    #[inline]
    pub const fn get(self) -> i128 {
        self.0
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        #[cold]
        #[inline(never)]
        fn from_wide(units: i128) -> f64 {
            units as f64
        }
        // The conversion from 64 bits is one instruction, and gives the same result.
        i64::try_from(self.0).map_or_else(|_| from_wide(self.0), |it| it as f64)
    }

    #[inline]
    pub const fn is_positive(self) -> bool {
        self.0 > 0
    }
}

impl From<i64> for Amount {
    #[inline]
    fn from(units: i64) -> Self {
        Self(units.into())
    }
}

impl Add for Amount {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Amount {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Neg for Amount {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl SubAssign for Amount {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}

impl Mul<u32> for Amount {
    type Output = Self;

    #[inline]
    fn mul(self, count: u32) -> Self {
        Self(self.0 * i128::from(count))
    }
}

impl Mul<i64> for Amount {
    type Output = Self;

    #[inline]
    fn mul(self, times: i64) -> Self {
        Self(self.0 * i128::from(times))
    }
}

impl Div<u32> for Amount {
    type Output = Self;

    #[inline]
    fn div(self, count: u32) -> Self {
        Self(self.0 / i128::from(count))
    }
}

impl Sum for Amount {
    #[inline]
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}
