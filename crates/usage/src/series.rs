//! One resource's use over a sliding window, in bounded space.
//!
//! Every change starts a slice, so a series with few changes is exact. When there are too many,
//! the shortest neighbours are merged, and none then spans more than a thirtieth of the window.
//! Times are in milliseconds.

use std::collections::BTreeMap;

pub(crate) const MAX_SLICES: usize = 128;
const SLICES_AFTER_MERGING: usize = 64;
/// The most distinct amounts that a merged slice keeps exactly. With more, it sorts them into bins.
const EXACT_LEVELS: usize = 8;
const BINS: u64 = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    pub(crate) slices: Vec<Slice>,
    /// Whether the last slice is the present use.
    pub(crate) is_open: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slice {
    pub start: i64,
    pub end: i64,
    pub peak: i64,
    /// How use varied within the slice. Absent if it was at its peak throughout.
    pub spread: Option<Box<Spread>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spread {
    pub mean: f64,
    /// Amounts, highest first, each with how long use was at it or somewhat below.
    pub levels: Vec<(i64, i64)>,
}

/// The peak, the 95th percentile and the mean of use, over the time that was observed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    pub observed: f64,
    pub peak: i64,
    pub p95: i64,
    pub mean: f64,
}

impl Slice {
    fn levels(&self) -> impl Iterator<Item = (i64, i64)> {
        let steady = self.spread.is_none().then_some((self.peak, self.end - self.start));
        self.spread.iter().flat_map(|it| it.levels.iter().copied()).chain(steady)
    }

    pub fn observed(&self) -> i64 {
        self.levels().map(|(_, length)| length).sum()
    }

    fn mean(&self) -> f64 {
        self.spread.as_ref().map_or(self.peak as f64, |it| it.mean)
    }

    /// Ends the slice at `end`, since the time after that was not observed. Its peak still counts.
    fn shorten_to(&mut self, end: i64) {
        let length = self.end - self.start;
        (self.start, self.end) = (self.start.min(end), self.end.min(end));
        let mut excess = length - (self.end - self.start);
        for (_, time) in self.spread.iter_mut().flat_map(|it| it.levels.iter_mut().rev()) {
            let taken = excess.min(*time);
            (*time, excess) = (*time - taken, excess - taken);
        }
    }

    /// The share of the slice that lies after `from`. Absent if all of it lies before.
    fn share_after(&self, from: i64) -> Option<f64> {
        match self.start >= from {
            true => Some(1.0),
            false => {
                (self.end > from).then(|| (self.end - from) as f64 / (self.end - self.start) as f64)
            }
        }
    }

    fn absorb(&mut self, next: &Self) {
        let [ours, theirs] = [self.observed(), next.observed()].map(|it| it as f64);
        let mean = (self.mean() * ours + next.mean() * theirs) / (ours + theirs).max(1.0);
        let peak = self.peak.max(next.peak);
        let mut levels: Vec<_> = self.levels().chain(next.levels()).filter(|it| it.1 > 0).collect();
        levels.sort_unstable_by(|a, b| b.cmp(a));
        join(&mut levels, |amount| amount);
        if levels.len() > EXACT_LEVELS {
            // Bins of a power of two nest, so merging again adds no further error.
            let width = (peak.unsigned_abs() / BINS + 1).next_power_of_two();
            join(&mut levels, |amount| amount >> width.ilog2());
        }
        (self.end, self.peak, self.spread) =
            (next.end, peak, Some(Box::new(Spread { mean, levels })));
    }
}

/// Joins neighbouring levels that are in one bin into one level, at the higher amount.
fn join(levels: &mut Vec<(i64, i64)>, bin: impl Fn(i64) -> i64) {
    levels.dedup_by(|lower, higher| {
        let is_same = bin(lower.0) == bin(higher.0);
        higher.1 += if is_same { lower.1 } else { 0 };
        is_same
    });
}

impl Series {
    /// Records that use is `amount` from now on, or unknown. Returns whether that is a new peak for the window.
    pub fn record(&mut self, now: i64, amount: Option<i64>, window: i64) -> bool {
        let now = self.advance(now, window);
        let present = self.slices.last().filter(|_| self.is_open).map(|it| it.peak);
        self.is_open = amount.is_some();
        let Some(peak) = amount.map(|it| it.max(0)).filter(|it| Some(*it) != present) else {
            return false;
        };
        if self.slices.len() >= MAX_SLICES && self.expired(now, window) > 0 {
            self.slices.remove(0);
        } else if self.slices.len() >= MAX_SLICES {
            self.merge();
            self.drop_levels_that_cannot_matter(window);
        }
        let is_new_peak = self.slices[self.expired(now, window)..].iter().all(|it| it.peak < peak);
        self.slices.push(Slice { start: now, end: now, peak, spread: None });
        is_new_peak
    }

    /// Records that nothing has changed until `now`. Returns the time, which never runs backwards.
    pub fn advance(&mut self, now: i64, window: i64) -> i64 {
        let Some(last) = self.slices.last_mut() else { return now };
        let now = now.max(last.end);
        if self.is_open {
            last.end = now;
        }
        // A gap may be a clock that is ahead, so only time that was observed pushes slices out.
        let expired = self.expired(now, window);
        let observed = || self.slices[expired..].iter().map(Slice::observed).sum::<i64>();
        if expired > 0 && observed() >= window - window / 20 {
            self.slices.drain(..expired);
        }
        now
    }

    /// How many slices lie before the window.
    fn expired(&self, now: i64, window: i64) -> usize {
        self.slices.partition_point(|it| it.share_after(now - window).is_none())
    }

    /// Records that use is known up to `end` and no further. Later peaks count as if they had been at `end`.
    pub(crate) fn close_at(&mut self, end: i64) {
        let was_open = std::mem::take(&mut self.is_open);
        if let Some(last) = self.slices.last_mut().filter(|_| was_open) {
            last.end = last.end.max(end);
        }
        self.slices.iter_mut().filter(|it| it.end > end).for_each(|it| it.shorten_to(end));
    }

    /// Appends a later series, which takes precedence where the two overlap.
    pub(crate) fn append(&mut self, later: Self) {
        let Some(first) = later.slices.first() else { return };
        self.close_at(first.start);
        self.slices.extend(later.slices);
        if self.slices.len() > MAX_SLICES {
            self.merge();
        }
    }

    /// The figures of the time after `from`. A slice that straddles `from` counts in proportion, and its peak in full.
    pub fn figures(&self, from: i64) -> Option<Figures> {
        let slices = || self.slices.iter().filter_map(|it| Some((it, it.share_after(from)?)));
        let peak = slices().map(|(it, _)| it.peak).max()?;
        let mut levels = Vec::with_capacity(self.slices.len());
        let (mut observed, mut area) = (0.0, 0.0);
        for (slice, share) in slices() {
            levels.extend(slice.levels().map(|(amount, length)| (amount, length as f64 * share)));
            observed += slice.observed() as f64 * share;
            area += slice.observed() as f64 * share * slice.mean();
        }
        // The margin keeps rounding from deciding a tie.
        let mut left = observed / 20.0 + 0.025;
        levels.sort_unstable_by_key(|(amount, _)| *amount);
        let p95 = levels.into_iter().rev().find(|(_, length)| {
            left -= length;
            left < 0.0
        });
        let mean = if observed > 0.0 { area / observed } else { peak as f64 };
        Some(Figures { observed, peak, p95: p95.map_or(peak, |it| it.0), mean })
    }

    fn merge(&mut self) {
        while self.slices.len() > SLICES_AFTER_MERGING {
            let pairs = self.slices.windows(2).enumerate();
            let Some((at, _)) = pairs.min_by_key(|(_, pair)| pair[1].end - pair[0].start) else {
                return;
            };
            let next = self.slices.remove(at + 1);
            self.slices[at].absorb(&next);
        }
    }

    /// Drops the levels that can no longer be the 95th percentile. A window that holds a slice holds every later one
    /// too. Once those have spent a twentieth of the window at some amount or above, nothing below it in that slice can
    /// be the p95.
    fn drop_levels_that_cannot_matter(&mut self, window: i64) {
        let (mut later, mut length) = (BTreeMap::<i64, i64>::new(), 0);
        let enough = window / 20 + 1;
        for slice in self.slices.iter_mut().rev() {
            let least = later.first_key_value().filter(|_| length > enough).map_or(0, |it| *it.0);
            if let Some(spread) = &mut slice.spread {
                join(&mut spread.levels, |amount| amount.max(least));
                // An allocator may answer `shrink_to_fit` with the same block.
                spread.levels = spread.levels.to_vec();
            }
            for (amount, more) in slice.levels().filter(|(amount, _)| *amount > least) {
                *later.entry(amount).or_default() += more;
                length += more;
            }
            while let Some(lowest) = later.first_entry().filter(|it| length - it.get() > enough) {
                length -= lowest.remove();
            }
        }
    }
}
