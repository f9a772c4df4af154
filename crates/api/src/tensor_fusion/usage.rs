//! The five sums that a quota limits.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Index, Mul, Sub};

use crate::Quantity;

/// What a GPU quota limits, in the order in which the limits are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Measure {
    TflopsRequest,
    VramRequest,
    TflopsLimit,
    VramLimit,
    Workers,
}

impl Measure {
    pub const ALL: [Self; 5] =
        [Self::TflopsRequest, Self::VramRequest, Self::TflopsLimit, Self::VramLimit, Self::Workers];

    /// The measure's name in a quota's status.
    pub fn name(self) -> &'static str {
        ["requests.tflops", "requests.vram", "limits.tflops", "limits.vram", "workers"]
            [self as usize]
    }

    /// The measure's name in a refusal, after `single.max.` or `total.max.`.
    pub fn limit_name(self) -> &'static str {
        ["tflops.request", "vram.request", "tflops.limit", "vram.limit", "workers.limit"]
            [self as usize]
    }

    /// A quantity in the measure's unit: thousandths of a TFLOPS, bytes or pods.
    pub fn amount(self, quantity: Quantity) -> i64 {
        match self {
            Self::TflopsRequest | Self::TflopsLimit => quantity.ceil_milli(),
            _ => quantity.ceil_units(),
        }
    }

    pub fn quantity(self, amount: i128) -> Quantity {
        match self {
            Self::TflopsRequest | Self::TflopsLimit => Quantity::from_milli(amount),
            Self::VramRequest | Self::VramLimit => Quantity::binary(amount),
            Self::Workers => Quantity::from_units(amount),
        }
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// An amount of each [`Measure`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage([i128; 5]);

impl Usage {
    pub fn of(amount: impl FnMut(Measure) -> i128) -> Self {
        Self(Measure::ALL.map(amount))
    }

    /// By how much each measure exceeds the other's, if at all.
    pub fn beyond(self, other: Self) -> Self {
        Self::of(|it| (self[it] - other[it]).max(0))
    }

    pub fn is_zero(self) -> bool {
        self == Self::default()
    }
}

impl Index<Measure> for Usage {
    type Output = i128;

    fn index(&self, measure: Measure) -> &i128 {
        &self.0[measure as usize]
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::of(|it| self[it] + other[it])
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::of(|it| self[it] - other[it])
    }
}

impl Mul<i128> for Usage {
    type Output = Self;

    fn mul(self, times: i128) -> Self {
        Self::of(|it| self[it] * times)
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}
