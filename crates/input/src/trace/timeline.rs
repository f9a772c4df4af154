//! Puts the submissions of all logs on one clock.

use std::ops::Range;

use jiff::Timestamp;

use super::Trace;
use super::cells::Cells;
use super::column::Column;
use super::mapping::Feed;
use super::notes::{Note, Notes};
use super::unit::Unit;
use crate::limits::MAX_TIME;
use crate::source::Location;
use crate::time::{Moment, Refusal};

const MIXED_SUBMISSIONS: Refusal = Refusal {
    message: "mixes dates with offsets from the start",
    hint: "write every `submit` of every trace the same way",
};
const DATES_TOO_FAR_APART: Refusal =
    Refusal { message: "is more than 100 years from an earlier row", hint: "check the year" };
const MISSING_DATE: Refusal = Refusal {
    message: "is no date that a job can have",
    hint: "fill it in, or start the line with `#` to leave the row out",
};
const UNCERTAIN: Note = Note::new(
    "jobs that were submitted or started in an hour that a change of the clocks repeats or skips may be an hour off",
    Some("sacct writes exact times with SLURM_TIME_FORMAT=%s"),
);
const ROUNDED: Note = Note::new(
    "rows whose submission a spreadsheet has rounded to a few digits may be hours off",
    Some("give the column a format without an exponent, and save the file again"),
);
/// Ten years, which no log of seconds lasts, and a log of milliseconds reaches in four days.
const IMPLAUSIBLE_MS: i64 = 10 * 365 * 86_400_000;

#[derive(Default)]
pub(super) struct Timeline {
    /// Whether submissions are dates, and their range. Those of logs with a start date do not count.
    seen: Option<(bool, Range<i64>)>,
    is_mixed: bool,
    previous: Option<i64>,
    /// The rows of each log that counts from a date of its own, and that date.
    dated_logs: Vec<(Range<usize>, i64)>,
}

impl Timeline {
    /// Reads a row's submission. `has_start_date` says that its log will be [added](Self::add_dated_log).
    pub fn submission<'a>(
        &mut self,
        cells: &mut Cells<'_, 'a>,
        has_start_date: bool,
        notes: &mut Notes<'a>,
    ) -> Option<Moment> {
        let submission = cells.submission(self.previous)?;
        let time = submission.milliseconds;
        self.previous = Some(time);
        if submission.is_uncertain || cells.derived.start.is_some_and(|it| it.is_uncertain) {
            notes.add(UNCERTAIN, cells.record.location());
        }
        if is_rounded(cells.header.feed(Column::Submit), cells) {
            notes.add(ROUNDED, cells.record.location());
        }
        match cells.header.feed(Column::Submit) {
            Some(Feed::Cell(_, Unit::Unix(_)))
                if time <= 0 && !cells.header.is_ruled(Column::Submit) =>
            {
                return cells.refuse(Column::Submit, MISSING_DATE);
            }
            Some(Feed::Cell(at, Unit::AsWritten))
                if !submission.is_date && time > IMPLAUSIBLE_MS =>
            {
                note_implausible(&cells.header.titles()[*at], cells.record.location(), notes);
            }
            _ => {}
        }
        if has_start_date && !submission.is_date {
            return Some(submission);
        }
        let (are_dates, range) = self.seen.get_or_insert((submission.is_date, time..time));
        if *are_dates != submission.is_date || has_start_date {
            let is_reported = std::mem::replace(&mut self.is_mixed, true);
            return if is_reported {
                None
            } else {
                cells.refuse(Column::Submit, MIXED_SUBMISSIONS)
            };
        }
        let (earliest, latest) = (range.start.min(time), range.end.max(time));
        if i128::from(latest - earliest) > MAX_TIME.as_millis() {
            return cells.refuse(Column::Submit, DATES_TOO_FAR_APART);
        }
        *range = earliest..latest;
        Some(submission)
    }

    pub fn add_dated_log(&mut self, rows: Range<usize>, start_date: i64) {
        self.dated_logs.push((rows, start_date));
    }

    /// Makes all rows count from one date, unless some log has none.
    pub fn align(&self, trace: &mut Trace) {
        if let Some((false, _)) = self.seen {
            return;
        }
        for (rows, start_date) in &self.dated_logs {
            trace.rows[rows.clone()].iter_mut().for_each(|row| row.submit_ms += start_date);
        }
        let starts = self.dated_logs.iter().map(|(_, start_date)| *start_date);
        if let Some(first) = starts.chain(trace.rows.iter().map(|row| row.submit_ms)).min() {
            trace.first_date = Timestamp::from_millisecond(first).ok();
            trace.rows.iter_mut().for_each(|row| row.submit_ms -= first);
        }
    }
}

#[cold]
fn note_implausible<'a>(title: &str, at: Location<'a>, notes: &mut Notes<'a>) {
    let text = format!(
        "without a unit, as in `--column submit={title}:ms`, some jobs come more than ten years after the start"
    );
    notes.add(Note::worded(text, "if the numbers are seconds, confirm it with the unit `s`"), at);
}

/// Whether a submission is written as a spreadsheet shows a long number, such as `1.67253E+09`.
fn is_rounded(feed: Option<&Feed>, cells: &Cells<'_, '_>) -> bool {
    let Some(Feed::Cell(at, _)) = feed else { return false };
    let Some((digits, exponent)) = cells.record.cell(*at).split_once("E+") else { return false };
    let decimals = digits.split_once('.').map_or(0, |(_, it)| it.len());
    exponent.parse::<usize>().is_ok_and(|it| it >= 8 && it > decimals)
}
