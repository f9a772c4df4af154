//! GPUs, time and their product, as integers. They become floats only to be shown.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use jiff::{SignedDuration, Timestamp};
use quotum_api::MILLI_PER_GPU;
use serde::{Deserialize, Serialize};

/// One GPU in fixed-point steps. A part of a GPU is a ratio of TFLOPS, and the steps are fine enough that its rounding
/// does not show in a sum of GPU-hours.
const ONE: i128 = 1_000_000_000_000_000;

/// A length of time in milliseconds, or a moment that long after a start. The ledger's moments count from the Unix epoch,
/// and a simulation's from the start of its run.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Millis(pub i64);

/// A number of GPUs, which need not be whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gpus(i128);

/// [`Gpus`] as they are stored, since any reader of JSON keeps such a number exact.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Millionths(u64);

/// GPUs multiplied by the time for which they were held. It is stored as whole GPU-milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "i64", into = "i64")]
pub struct GpuTime(i128);

macro_rules! saturating_arithmetic {
    ($($name:ident),*) => {$(
        impl $name {
            pub const ZERO: Self = Self(0);
        }

        impl Add for $name {
            type Output = Self;

            #[inline]
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl Sub for $name {
            type Output = Self;

            #[inline]
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl AddAssign for $name {
            #[inline]
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
                all.fold(Self::ZERO, Add::add)
            }
        }
    )*};
}

saturating_arithmetic!(Millis, Gpus, GpuTime);

impl Millis {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    pub fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub fn of(time: Timestamp) -> Self {
        Self(time.as_millisecond())
    }

    /// The moment this long after the Unix epoch, or else the nearest one that has a date.
    pub fn timestamp(self) -> Timestamp {
        let nearest = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_millisecond(self.0).unwrap_or(nearest)
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl From<SignedDuration> for Millis {
    fn from(duration: SignedDuration) -> Self {
        duration.as_millis().try_into().map_or(Self::MAX, Self)
    }
}

impl From<Millis> for SignedDuration {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}

impl From<Gpus> for Millionths {
    fn from(gpus: Gpus) -> Self {
        Self((gpus.to_f64() * 1e6).round() as u64)
    }
}

impl From<Millionths> for Gpus {
    fn from(Millionths(amount): Millionths) -> Self {
        Self::from_ratio(amount.into(), 1_000_000)
    }
}

impl From<i64> for GpuTime {
    fn from(gpu_millis: i64) -> Self {
        Self(i128::from(gpu_millis) * ONE)
    }
}

impl From<GpuTime> for i64 {
    fn from(time: GpuTime) -> Self {
        let rounded = time.0.saturating_add(ONE / 2).div_euclid(ONE);
        rounded.clamp(Self::MIN.into(), Self::MAX.into()) as Self
    }
}

impl Gpus {
    #[inline]
    pub fn from_milli(thousandths: i128) -> Self {
        Self(thousandths.saturating_mul(ONE / i128::from(MILLI_PER_GPU)))
    }

    /// The GPUs that make up `amount`, if one has `per_gpu` of it.
    pub fn from_ratio(amount: i128, per_gpu: i128) -> Self {
        let per_gpu = per_gpu.max(1);
        Self(amount.saturating_mul(ONE).saturating_add(per_gpu / 2) / per_gpu)
    }

    /// These GPUs as a fraction of each GPU in `all`.
    pub fn share_of(self, all: Self) -> Self {
        Self::from_ratio(self.0, all.0)
    }

    #[inline]
    pub fn held_for(self, time: Millis) -> GpuTime {
        GpuTime(self.0.saturating_mul(time.0.into()))
    }

    /// The number of whole GPUs that covers these.
    #[inline]
    pub fn ceil(self) -> u64 {
        (self.0.saturating_add(ONE - 1) / ONE).clamp(0, u64::MAX.into()) as u64
    }

    pub fn to_f64(self) -> f64 {
        in_ones(self.0)
    }
}

impl GpuTime {
    /// The time of several GPUs, if this is the time of one.
    pub fn times(self, gpus: Gpus) -> Self {
        let of_whole_millis = gpus.0.saturating_mul(self.0 / ONE);
        Self(of_whole_millis.saturating_add(gpus.0.saturating_mul(self.0 % ONE) / ONE))
    }

    pub fn hours(self) -> f64 {
        in_ones(self.0) / 3_600_000.0
    }

    /// The GPUs that would add up to this in `time`.
    pub fn spread_over(self, time: Millis) -> Gpus {
        Gpus(self.0 / i128::from(time.0.max(1)))
    }

    /// The mean number of GPUs, if this was spread over `time`.
    pub fn mean_over(self, time: Millis) -> f64 {
        in_ones(self.0) / time.0 as f64
    }

    /// This time as a fraction of `whole`. Absent if `whole` is zero.
    pub fn share_of(self, whole: Self) -> Option<f64> {
        (whole > Self::ZERO).then(|| in_ones(self.0) / in_ones(whole.0))
    }
}

/// Converts fixed-point steps to a float. The whole part is converted separately, so that it stays exact.
fn in_ones(steps: i128) -> f64 {
    (steps / ONE) as f64 + (steps % ONE) as f64 / ONE as f64
}

/// A number of GPUs that changes over time, and the GPU time that it adds up to.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuIntegral {
    level: Gpus,
    since: Millis,
    /// The sum up to `since`.
    total: GpuTime,
}

impl GpuIntegral {
    pub fn level(&self) -> Gpus {
        self.level
    }

    #[inline]
    pub fn set(&mut self, level: Gpus, now: Millis) {
        if level != self.level {
            *self = Self { level, since: now, total: self.until(now) };
        }
    }

    /// The sum up to `now`. A level that is set for a later moment does not count yet.
    #[inline]
    pub fn until(&self, now: Millis) -> GpuTime {
        self.total + self.level.held_for((now - self.since).max(Millis::ZERO))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Millis = Millis(3_600_000);

    #[test]
    fn parts_of_a_gpu_add_up_exactly_in_any_order() {
        let parts = [100, 200, 300].map(|it| Gpus::from_milli(it).held_for(HOUR));
        assert_eq!(parts.into_iter().sum::<GpuTime>().hours(), 0.6);
        assert_eq!(parts.into_iter().rev().sum::<GpuTime>().hours(), 0.6);
    }

    #[test]
    fn an_integral_counts_each_level_from_when_it_was_set() {
        let mut integral = GpuIntegral::default();
        integral.set(Gpus::from_milli(2000), HOUR);
        assert_eq!(integral.until(Millis::ZERO), GpuTime::ZERO);
        integral.set(Gpus::from_ratio(1, 4), HOUR + HOUR);
        assert_eq!(integral.until(HOUR + HOUR + HOUR).hours(), 2.25);
    }

    #[test]
    fn unlimited_quota_does_not_overflow() {
        let time = Gpus::from_milli(1 << 104).held_for(Millis::MAX);
        assert_eq!(time + time, time);
    }
}
