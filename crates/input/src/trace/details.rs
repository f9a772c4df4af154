//! What a log records about a job beyond what is needed to replay it: its user, its wait and its time limit.

use foldhash::HashMap;

use super::cells::{Cells, Submission};
use super::dialect::Dialect;
use super::header::Column;
use crate::time;

/// The details of one row. They are kept apart from the rows, since many logs have none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Details {
    pub wait_ms: Option<i64>,
    pub time_limit_ms: Option<i64>,
    /// An index into [`Users::names`].
    pub user: Option<u32>,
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

/// The ways in which logs say that they have no value.
const NO_VALUE: [&str; 7] =
    ["", "-1", "Unknown", "None", "UNLIMITED", "Partition_Limit", "INVALID"];

impl Details {
    /// Reads a row's details. A cell that cannot be used is passed to `unusable`, and is no error, since a log may use
    /// one of these titles for something else.
    pub fn read(
        cells: &Cells<'_, '_>,
        submission: &Submission,
        users: &mut Users,
        mut unusable: impl FnMut(Column),
    ) -> Self {
        let mut read = |column, parse: &dyn Fn(&str) -> Option<i64>| {
            let text = cells.text(column);
            if NO_VALUE.iter().any(|it| it.eq_ignore_ascii_case(text)) {
                return None;
            }
            let value = parse(text).filter(|_| !cells.may_mark_thousands(column));
            if value.is_none() {
                unusable(column);
            }
            value
        };
        let duration = |text: &str| time::milliseconds(text).ok();
        let since_submission = |text: &str| {
            let start = match submission.is_date {
                true => time::date(text).ok()?.as_millisecond(),
                false => duration(text)?,
            };
            Some(start - submission.milliseconds).filter(|it| *it >= 0)
        };
        let user = cells.text(Column::User);
        let is_unknown = user.is_empty() || (user == "-1" && cells.header.dialect == Dialect::Swf);
        Self {
            wait_ms: read(Column::Wait, &duration)
                .or_else(|| read(Column::Start, &since_submission)),
            time_limit_ms: read(Column::TimeLimit, &duration).filter(|it| *it > 0),
            user: (!is_unknown).then(|| users.index(user)),
        }
    }
}
