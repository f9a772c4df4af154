//! What a log records about a job beyond what is needed to replay it, such as its user, its wait and its time limit.

use std::num::{NonZeroI64, NonZeroU32};

use foldhash::HashMap;

use super::cells::Cells;
use super::column::Column;
use super::dialect::Dialect;
use super::mapping::is_blank;
use super::notes::{Note, Notes};
use crate::time::{self, Moment};

/// The details of one row. They are kept apart from the rows, since many logs have none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Details {
    pub wait_ms: Option<i64>,
    pub time_limit_ms: Option<NonZeroI64>,
    pub checkpoint_every_ms: Option<NonZeroI64>,
    pub is_evictable: bool,
    /// An index into [`Users::names`].
    pub user: Option<u32>,
    pub job_number: Option<NonZeroU32>,
}

#[derive(Default)]
pub(super) struct Users {
    pub names: Vec<String>,
    indexes: HashMap<String, u32>,
}

impl Users {
    fn index(&mut self, name: &str) -> u32 {
        self.indexes.get(name).copied().unwrap_or_else(|| {
            let index = self.names.len() as u32;
            self.names.push(name.into());
            self.indexes.insert(name.into(), index);
            index
        })
    }
}

/// The ways in which SWF and sacct say that there is no such time.
const NO_TIME: [&str; 4] = ["-1", "UNLIMITED", "Partition_Limit", "INVALID"];

impl Details {
    /// Reads a row's details. A cell that cannot be used is no error, since a log may use
    /// one of these titles for something else.
    pub fn read<'a>(
        cells: &Cells<'_, 'a>,
        submission: Moment,
        users: &mut Users,
        notes: &mut Notes<'a>,
    ) -> Self {
        let mut read = |column, parse: &dyn Fn(&str) -> Option<i64>| {
            let text = cells.text(column);
            if is_blank(text) || NO_TIME.iter().any(|it| it.eq_ignore_ascii_case(text)) {
                return None;
            }
            let value = parse(text).filter(|_| !cells.may_mark_thousands(column));
            if value.is_none() {
                notes.add(unusable(column), cells.record.location());
            }
            value
        };
        let duration = |text: &str| time::milliseconds(text).ok();
        let wait_until = |start: Moment| {
            let wait = start.milliseconds - submission.milliseconds;
            (start.is_date == submission.is_date && wait >= 0).then_some(wait)
        };
        let since_submission = |text: &str| {
            wait_until(Moment::of(text, cells.header.zone.as_ref(), Some(submission.milliseconds))?)
        };
        let user = cells.text(Column::User);
        let is_unknown = user.is_empty() || (user == "-1" && cells.header.dialect == Dialect::Swf);
        Self {
            wait_ms: read(Column::Wait, &duration)
                .or_else(|| wait_until(cells.derived.start?))
                .or_else(|| read(Column::Start, &since_submission)),
            time_limit_ms: read(Column::TimeLimit, &duration).and_then(NonZeroI64::new),
            checkpoint_every_ms: read(Column::CheckpointEvery, &duration).and_then(NonZeroI64::new),
            is_evictable: read(Column::Evictable, &truth) == Some(1),
            user: (!is_unknown).then(|| users.index(user)),
            job_number: None,
        }
    }
}

/// Reads a yes as 1 and a no as 0. A column of numbers with gaps is often saved with `1.0` for 1.
fn truth(text: &str) -> Option<i64> {
    let is_among = |words: [&str; 4]| words.iter().any(|it| it.eq_ignore_ascii_case(text));
    let is_yes = is_among(["true", "yes", "1", "1.0"]);
    (is_yes || is_among(["false", "no", "0", "0.0"])).then_some(is_yes.into())
}

fn unusable(column: Column) -> Note {
    let text = match column {
        Column::Wait => "cells of `wait` that cannot be used as a duration are passed over",
        Column::Start => {
            "cells of `start` that cannot be used as a time after the submission are passed over"
        }
        Column::CheckpointEvery => {
            "cells of `checkpoint_every` that cannot be used as a duration are passed over"
        }
        Column::Evictable => {
            "cells of `evictable` that cannot be used as true or false are passed over"
        }
        _ => "cells of `time_limit` that cannot be used as a duration are passed over",
    };
    Note::new(text, None)
}
