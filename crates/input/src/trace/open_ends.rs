//! Rows whose duration is an end less a start, and that began before their log or end after it.

use super::column::Column;
use super::dialect::Dialect;
use super::header::{Derived, Header};
use super::mapping::{Feed, is_blank};
use super::notes::{NEVER_RAN, Note, Notes, STILL_RUNNING};
use super::records::Record;
use super::unit::Unit;
use crate::source::Source;
use crate::time::Moment;

const BEGAN_BEFORE: Note = Note::new("jobs that began before their log run from its start", None);
const CANNOT_BE_PLACED: Note = Note::new("rows that lack a start or an end are left out", None);

pub(super) struct OpenEnds<'a> {
    header: &'a Header,
    source: &'a Source,
    /// The cells of the submission, the start and the end, with their units.
    cells: [Option<(usize, Unit)>; 3],
    /// The earliest and the latest time in the log, once a row has needed them.
    bounds: Option<Option<[Moment; 2]>>,
}

impl<'a> OpenEnds<'a> {
    /// Absent unless the log's durations are differences.
    pub fn new(header: &'a Header, source: &'a Source) -> Option<Self> {
        let &Feed::Difference([end, start], unit) = header.feed(Column::Duration)? else {
            return None;
        };
        let submit = match header.feed(Column::Submit) {
            // A job of Slurm may become eligible long after the export.
            Some(&Feed::Cell(at, unit)) if header.titles()[at] == "eligible" => {
                header.find("submit").map(|at| (at, unit))
            }
            Some(&Feed::Cell(at, unit)) => Some((at, unit)),
            _ => None,
        };
        let unit = submit.map(|it| it.1).filter(|it| it.is_of_dates()).unwrap_or(unit);
        Some(Self {
            header,
            source,
            cells: [submit, Some((start, unit)), Some((end, unit))],
            bounds: None,
        })
    }

    /// Fills in the duration of a row that lacks a start or an end. Returns whether it is a job to replay.
    pub fn prepare<'s>(
        &mut self,
        record: &Record<'s>,
        derived: &mut Derived,
        notes: &mut Notes<'s>,
    ) -> bool {
        let [lacks_submit, lacks_start, lacks_end] =
            self.cells.map(|it| it.is_some_and(|(at, _)| is_blank(record.cell(at))));
        if !lacks_start && !lacks_end {
            return true;
        }
        let mut note = |note| notes.add(note, record.location());
        // A job that was submitted during the log cannot have begun before it.
        if lacks_start && !lacks_submit {
            note(NEVER_RAN);
            return false;
        }
        let [_, start, end] = self.times(record);
        let (start, end) = match self.bounds() {
            Some([first, last]) => (
                if lacks_start { Some(first) } else { start },
                if lacks_end { Some(last) } else { end },
            ),
            None => (None, None),
        };
        let Some((start, end)) = start.zip(end).filter(|(a, b)| a.is_date == b.is_date) else {
            note(CANNOT_BE_PLACED);
            return false;
        };
        derived.set(Column::Duration, format!("{}ms", end.milliseconds - start.milliseconds));
        if lacks_start {
            derived.submission = Some(start);
            note(BEGAN_BEFORE);
        }
        // Slurm's running jobs are counted once it is known that no later export has their end.
        if lacks_end && self.header.dialect != Dialect::Slurm {
            note(STILL_RUNNING);
        }
        true
    }

    fn times(&self, record: &Record) -> [Option<Moment>; 3] {
        self.cells.map(|cell| {
            let (at, unit) = cell?;
            Moment::of(&unit.apply(record.cell(at)), self.header.zone.as_ref(), None)
        })
    }

    /// Reads the whole log for its first and last time. Absent if it has none, or mixes dates with offsets.
    fn bounds(&mut self) -> Option<[Moment; 2]> {
        if self.bounds.is_none() {
            let (mut records, mut bounds) = (self.header.records(self.source), None);
            let mut is_mixed = false;
            while let Some(record) = records.next_record() {
                for time in
                    self.times(record).into_iter().flatten().filter(|_| !record.is_ambiguous)
                {
                    let [first, last] = bounds.get_or_insert([time; 2]);
                    is_mixed |= first.is_date != time.is_date;
                    first.milliseconds = first.milliseconds.min(time.milliseconds);
                    last.milliseconds = last.milliseconds.max(time.milliseconds);
                }
            }
            self.bounds = Some(bounds.filter(|_| !is_mixed));
        }
        self.bounds.flatten()
    }
}
