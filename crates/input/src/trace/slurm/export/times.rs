//! When the job of a row ran, and for how long.

use super::{Entry, Export, Field};
use crate::time::{self, Moment};
use crate::trace::cells::Cells;
use crate::trace::column::Column;
use crate::trace::header::Derived;
use crate::trace::mapping::{Feed, is_blank};
use crate::trace::records::Record;
use crate::trace::unit::Unit;

const HOUR_MS: i64 = 3_600_000;

impl Export<'_> {
    /// Reads a row's times in their order, which places those that a change of the clocks repeats.
    pub(super) fn read_times(
        &mut self,
        record: &Record,
        elapsed: Option<i64>,
        derived: &mut Derived,
        entry: &mut Entry,
    ) {
        let (header, ms) = (self.header, |it: Option<Moment>| it.map(|it| it.milliseconds));
        let read = |text: Option<&str>, not_before| match self.unit {
            Unit::AsWritten => Moment::of_date(text?, header.zone.as_ref(), not_before).ok(),
            unit => Moment::of(&unit.apply(text?), header.zone.as_ref(), not_before),
        };
        let submitted = read(self.cell(record, Field::Submit), self.previous_submission);
        let (title, chosen) = header
            .position(Column::Submit)
            .map(|at| (&*header.titles()[at], record.cell(at)))
            .unzip();
        let eligible = match title {
            Some("eligible") if chosen.is_some_and(is_blank) => submitted,
            Some("eligible") => read(chosen, ms(submitted)),
            Some("submit") => submitted,
            _ => None,
        };
        let suspended =
            if self.is_duration_a_span() { 0 } else { self.suspended_ms(record).unwrap_or(0) };
        let end = read(self.cell(record, Field::End), None);
        let by_end = ms(end).zip(elapsed).map(|(end, elapsed)| end - elapsed - suspended);
        let start = match self.cell(record, Field::Start) {
            None | Some("") => {
                end.zip(by_end).map(|(end, milliseconds)| Moment { milliseconds, ..end })
            }
            start => read(start, ms(eligible).max(by_end)),
        };
        (entry.submitted, entry.started) = (ms(submitted.or(eligible)), ms(start));
        entry.spans_clock_change = header.zone.is_none()
            && self.unit == Unit::AsWritten
            && by_end.zip(entry.started).is_some_and(|(a, b)| (a - b).abs() == HOUR_MS);
        self.previous_submission = entry.submitted;
        if let Some(eligible) = eligible {
            // Slurm can move Eligible and Submit past the start of a job that it has requeued.
            let is_in_time =
                |it: &Moment| entry.started.is_none_or(|start| it.milliseconds <= start);
            derived.submission =
                [Some(eligible), submitted, start].into_iter().flatten().find(is_in_time);
        }
        derived.start = start.filter(|_| !header.is_ruled(Column::Start));
    }

    /// The time for which a job was suspended. Absent if its cell is not as sacct writes it.
    fn suspended_ms(&self, record: &Record) -> Option<i64> {
        let Some(text) = self.cell(record, Field::Suspended).filter(|it| !is_blank(it)) else {
            return Some(0);
        };
        let clock = with_hours(text).filter(|_| self.header.delimiter == b'|');
        time::milliseconds(clock.as_deref().unwrap_or(text))
            .ok()
            .filter(|it| *it == 0 || text.contains(':'))
    }

    /// Whether durations are `End` less `Start`, which unlike `Elapsed` includes suspended time.
    fn is_duration_a_span(&self) -> bool {
        matches!(self.header.feed(Column::Duration), Some(Feed::Difference(..)))
    }

    /// How much of a row's duration it did not run. Absent once it has reported why that is not known.
    pub fn suspended_in_duration_ms(&self, cells: &mut Cells) -> Option<i64> {
        if !self.is_duration_a_span() || self.header.is_ruled(Column::Duration) {
            return Some(0);
        }
        self.suspended_ms(cells.record).or_else(|| {
            let text = self.cell(cells.record, Field::Suspended).unwrap_or_default();
            cells.report(Column::Duration, || {
                let hint = "write it as sacct does, such as `01:30:00`, or export `Elapsed` too";
                (format!("the suspended time `{text}` cannot be read"), hint.into())
            })
        })
    }

    /// Refuses an `Elapsed` that a spreadsheet has saved as a part of a day.
    pub fn check_elapsed(&self, cells: &mut Cells) -> bool {
        let text = cells.text(Column::Duration);
        let is_elapsed = || self.header.position(Column::Duration) == self.header.find("elapsed");
        let is_days = text.parse::<f64>().is_ok_and(|it| it.fract() != 0.0)
            && !self.header.is_ruled(Column::Duration)
            && is_elapsed();
        if is_days {
            cells.report::<()>(Column::Duration, || {
                let hint = "if it is, add `--column duration=Elapsed:d`";
                (format!("`{text}` may be a spreadsheet's number of days"), hint.into())
            });
        }
        !is_days
    }
}

/// Rewrites `[DAYS-]MM:SS`, which sacct's manual allows, with hours.
pub(super) fn with_hours(clock: &str) -> Option<String> {
    let (days, rest) = clock.split_once('-').unwrap_or(("0", clock));
    (rest.len() == "MM:SS".len() && rest.as_bytes()[2] == b':').then(|| format!("{days}-00:{rest}"))
}
