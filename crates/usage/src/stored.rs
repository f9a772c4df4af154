//! A record as text. `docs/rightsizing.md` describes the format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

use crate::series::{MAX_SLICES, Slice, Spread};
use crate::{Record, Series};

/// The size limit for a stored record, since a ConfigMap holds 1 MiB.
const MAX_BYTES: usize = 900 * 1024;
/// A bound on times in milliseconds, which no timestamp exceeds.
const LATEST_MILLIS: i64 = 1 << 48;
const EARLIEST_MILLIS: i64 = -(1 << 48);

impl Record {
    pub const FORMAT: u32 = 2;
    /// The key of the record in its ConfigMap. Each format has a key of its own, so a release that cannot read it does
    /// not overwrite it.
    pub const KEY: &str = "record.2";
    pub const KEY_OF_FORMAT_1: &str = "record";

    pub fn to_text(&self) -> String {
        let text = serde_json::to_string(self).unwrap_or_default();
        if text.len() <= MAX_BYTES {
            return text;
        }
        // Peaks decide, so the p95 is what gives way. It can only come out higher.
        let mut coarse = self.clone();
        let all = coarse.series.values_mut().chain(coarse.cohort_use.values_mut());
        for slice in all.flat_map(|it| &mut it.slices) {
            let only = (slice.peak, slice.observed());
            slice.spread.iter_mut().for_each(|it| it.levels = vec![only]);
        }
        serde_json::to_string(&coarse).unwrap_or_default()
    }

    /// Reads the data of a ConfigMap. The time since it was saved is a gap.
    pub fn read(data: &BTreeMap<String, String>, now: Timestamp) -> Result<Self, Unread> {
        let field = |key| data.get(key).map_or("", String::as_str);
        let parse = |key| {
            serde_json::from_str::<Self>(field(key)).map_err(|it| Unread::Damaged(it.to_string()))
        };
        let mut record = match Self::format_of(data) {
            Some(1) => parse(Self::KEY_OF_FORMAT_1)?.migrated(parse(Self::KEY).ok()),
            Some(Self::FORMAT) => parse(Self::KEY)?,
            Some(format) if format > Self::FORMAT => return Err(Unread::Newer(format)),
            _ => return Err(Unread::Damaged(format!("its format is {:?}", field("format")))),
        };
        record.rewind_to(now);
        Ok(record)
    }

    pub fn format_of(data: &BTreeMap<String, String>) -> Option<u32> {
        data.get("format")?.parse().ok()
    }
}

/// Why a stored record cannot be used.
#[derive(Clone, Debug, PartialEq)]
pub enum Unread {
    Damaged(String),
    /// A later release wrote the record, in this format.
    Newer(u32),
}

pub(crate) fn serialize<S: Serializer>(
    all: &BTreeMap<String, Series>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_map(all.iter().map(|(key, series)| (key, rows(series))))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, Series>, D::Error> {
    let all = BTreeMap::<String, Vec<Vec<i64>>>::deserialize(from)?.into_iter();
    all.map(|(key, rows)| match series(&rows) {
        Some(series) => Ok((key, series)),
        None => Err(Error::custom(format!("the use of {key:?} does not add up"))),
    })
    .collect()
}

fn rows(series: &Series) -> Vec<Vec<i64>> {
    let mut previous = 0;
    let rows = series.slices.iter().map(|slice| {
        let gap = slice.start - std::mem::replace(&mut previous, slice.end);
        let mut row = vec![gap, slice.end - slice.start, slice.peak];
        if let Some(spread) = &slice.spread {
            row.push((spread.mean.round() as i64).min(slice.peak));
            row.extend(spread.levels.iter().flat_map(|(amount, length)| [*amount, *length]));
        }
        row
    });
    rows.collect()
}

fn series(rows: &[Vec<i64>]) -> Option<Series> {
    let mut slices = Vec::<Slice>::with_capacity(rows.len().next_power_of_two().min(MAX_SLICES));
    for row in rows {
        let [gap, length, peak, ref rest @ ..] = row[..] else { return None };
        let least_gap = if slices.is_empty() { EARLIEST_MILLIS } else { 0 };
        (gap >= least_gap && row[1..].iter().all(|it| *it >= 0)).then_some(())?;
        let start = slices.last().map_or(0, |it| it.end).checked_add(gap)?;
        let spread = match rest.split_first() {
            None => None,
            Some((mean, levels)) => {
                let (levels, odd) = levels.as_chunks::<2>();
                let observed: i128 = levels.iter().map(|[_, length]| i128::from(*length)).sum();
                let is_sound = odd.is_empty()
                    && observed <= length.into()
                    && *mean <= peak
                    && levels.iter().all(|[amount, _]| *amount <= peak)
                    && levels.is_sorted_by(|a, b| a[0] > b[0]);
                let levels = levels.iter().map(|it| (it[0], it[1])).collect();
                Some(Box::new(is_sound.then_some(Spread { mean: *mean as f64, levels })?))
            }
        };
        let end = start.checked_add(length).filter(|it| *it <= LATEST_MILLIS)?;
        slices.push(Slice { start, end, peak, spread });
    }
    (slices.len() <= MAX_SLICES).then_some(Series { slices, is_open: false })
}
