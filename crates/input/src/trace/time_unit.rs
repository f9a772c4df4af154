//! Notices when the numbers in a log's `submit` column cannot be seconds from its start.

use std::ops::Range;

use super::column::Column;
use super::dialect::Dialect;
use super::header::Header;
use super::mapping::{Feed, is_blank};
use super::unit::{Unit, date_of_digits};
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::source::{Location, Source};

/// How many numbers are enough to judge a column by.
const SAMPLE: usize = 1000;
/// The years 2000 to 2039 in seconds since 1970, and 2010 to 2035 in a spreadsheet's days.
const UNIX_SECONDS: Range<f64> = 946_684_800.0..2_208_988_800.0;
const SPREADSHEET_DAYS: Range<f64> = 40_179.0..49_675.0;
/// Four years as days. As seconds it would be a log of 25 minutes that follows 11 idle hours.
const SPREADSHEET_SPAN: f64 = 1461.0;

/// The first numbers of a column.
struct Sample<'a> {
    numbers: Vec<f64>,
    first: Location<'a>,
}

/// Settles the unit of a log's times. Returns false, having said why, if the user has to.
pub(super) fn settle(header: &mut Header, source: &Source, diagnostics: &mut Diagnostics) -> bool {
    let Some(&Feed::Cell(at, given)) = header.feed(Column::Submit) else { return true };
    let sample = Sample::of(header, source, at);
    let (title, is_slurm) = (header.titles()[at].clone(), header.dialect == Dialect::Slurm);
    let option = |unit: &str| format!("`--column submit={title}:{unit}`");
    let unit = sample.as_ref().and_then(|it| it.unit_of_dates(given)).unwrap_or(given);
    if let Some(Sample { first, .. }) = &sample
        && given == Unit::AsWritten
        && unit != given
        && !is_slurm
    {
        let message = format!("submit: `{}` and the rest are read as dates", first.text().trim());
        let hint = format!("confirm it with {}, or give another unit", option(unit.name()));
        diagnostics.push(Diagnostic::warning(message).at(*first).hint(hint));
    }
    if let Some(sample) = &sample
        && unit == Unit::AsWritten
        && header.dialect != Dialect::Swf
        // sacct writes no times from the start.
        && (is_slurm || sample.may_be_spreadsheet_dates())
    {
        let text = sample.first.text().trim();
        let message = format!("submit: `{text}` may be a spreadsheet's number for a date");
        let hint =
            format!("if it is, add {}; for seconds, add {}", option("spreadsheet"), option("s"));
        diagnostics.push(Diagnostic::error(message).at(sample.first).hint(hint));
        return false;
    }
    if unit == Unit::Spreadsheet
        && let Some(&Feed::Cell(at, Unit::AsWritten)) = header.feed(Column::Duration)
        && let Some(sample) = Sample::of(header, source, at).filter(Sample::may_be_days)
    {
        let (text, title) = (sample.first.text().trim(), &header.titles()[at]);
        let message = format!("duration: `{text}` may be a spreadsheet's number of days");
        let hint = format!(
            "if it is, add `--column duration={title}:d`; for seconds, add `--column duration={title}:s`"
        );
        diagnostics.push(Diagnostic::error(message).at(sample.first).hint(hint));
        return false;
    }
    header.set_unit(Column::Submit, unit);
    header.assume_unit(Column::Start, unit);
    for column in [Column::Duration, Column::Wait] {
        if let Some(&Feed::Difference([_, start], Unit::AsWritten)) = header.feed(column)
            && unit.is_of_dates()
            && let Some(starts) = Sample::of(header, source, start)
            && sample
                .as_ref()
                .is_some_and(|it| (0.5..2.0).contains(&(starts.median() / it.median())))
        {
            header.set_unit(column, unit);
        }
    }
    true
}

impl<'a> Sample<'a> {
    /// Absent if the column does not begin with a number.
    fn of(header: &Header, source: &'a Source, at: usize) -> Option<Self> {
        let (mut records, mut numbers, mut first) = (header.records(source), Vec::new(), None);
        // Seconds pass through the range of a spreadsheet's dates, so only a whole column can tell them apart.
        let mut may_be_dates = true;
        while (may_be_dates || numbers.len() < SAMPLE)
            && let Some(record) = records.next_record()
        {
            match record.cell(at).parse::<f64>() {
                Ok(number) if number.is_finite() && !record.is_ambiguous => {
                    first.get_or_insert_with(|| record.cell_location(at));
                    may_be_dates &= SPREADSHEET_DAYS.contains(&number);
                    numbers.push(number);
                }
                _ if is_blank(record.cell(at)) || record.is_ambiguous || first.is_some() => {}
                _ => return None,
            }
        }
        numbers.sort_by(f64::total_cmp);
        Some(Self { numbers, first: first? })
    }

    fn median(&self) -> f64 {
        self.numbers[self.numbers.len() / 2]
    }

    /// The unit in which the numbers are dates, if they can be nothing else. A few that are not do not count, since
    /// logs write 0 or -1 for a date that they lack.
    fn unit_of_dates(&self, given: Unit) -> Option<Unit> {
        let mostly = |test: &dyn Fn(f64) -> bool| {
            let fitting = self.numbers.iter().filter(|it| test(**it)).count();
            fitting * 2 > self.numbers.len()
                && fitting >= self.numbers.iter().filter(|it| **it > 0.0).count()
        };
        let is_unix = |factor: f64| mostly(&|it| UNIX_SECONDS.contains(&(it * factor)));
        let is_recent = |it| date_of_digits(it).is_some_and(|it| (1990..2100).contains(&it.year()));
        match given {
            Unit::AsWritten if mostly(&is_recent) && self.numbers[0] > 0.0 => Some(Unit::Digits),
            Unit::AsWritten => {
                [1.0, 1e-3, 1e-6, 1e-9].into_iter().find(|it| is_unix(*it)).map(Unit::Unix)
            }
            Unit::DAYS if self.numbers[0] > 36_525.0 => Some(Unit::Spreadsheet),
            Unit::Scaled(factor, "") if factor < 1.0 && is_unix(factor) => Some(Unit::Unix(factor)),
            _ => None,
        }
    }

    /// Whether durations are too short for seconds, and have fractions as days do.
    fn may_be_days(&self) -> bool {
        self.median() < 10.0 && self.numbers.iter().any(|it| it.fract() != 0.0)
    }

    fn may_be_spreadsheet_dates(&self) -> bool {
        let (least, most) = (self.numbers[0], self.numbers[self.numbers.len() - 1]);
        let any_is_finer_than = |step: f64| {
            self.numbers.iter().any(|it| (it / step - (it / step).round()).abs() > 1e-4)
        };
        let is_dense = most - least < SPREADSHEET_SPAN
            && (any_is_finer_than(1.0) || (least < most && any_is_finer_than(10.0)));
        SPREADSHEET_DAYS.contains(&least) && SPREADSHEET_DAYS.contains(&most) && is_dense
    }
}
