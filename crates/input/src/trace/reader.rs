//! Merges the rows of all trace files into one [`Trace`].

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use quotum_api::{Kind, suggest};

use super::cells::{Cells, Submission, whole_number};
use super::details::{Details, Users};
use super::header::{Column, Derived, Header};
use super::{ColumnRule, Demand, NO_DETAILS, Name, Priority, QueueRef, Row, Trace};
use crate::declared::{Declared, SYSTEM_PRIORITIES, no_such};
use crate::diagnostics::{Diagnostic, Diagnostics, did_you_mean};
use crate::limits::{MAX_TIME, MAX_TRACE_LINES};
use crate::source::Source;
use crate::time::Refusal;

const PRIORITY_OUT_OF_RANGE: Refusal = Refusal {
    message: "is not a priority",
    hint: "write a whole number that fits in 32 bits, or the name of a priority class",
};
const MIXED_SUBMISSIONS: Refusal = Refusal {
    message: "mixes dates with offsets from the start",
    hint: "write every `submit` of every trace the same way",
};
const DATES_TOO_FAR_APART: Refusal =
    Refusal { message: "is more than 100 years from an earlier row", hint: "check the year" };

pub(crate) fn read(
    sources: &[Source],
    rules: &[ColumnRule],
    declared: &Declared<'_>,
    diagnostics: &mut Diagnostics,
) -> Trace {
    let lines: usize = sources
        .iter()
        .map(|source| source.text.bytes().filter(|&byte| byte == b'\n').count())
        .sum();
    if lines > MAX_TRACE_LINES {
        let error = Diagnostic::error(format!("the traces have more than {MAX_TRACE_LINES} lines"));
        diagnostics.push(error.hint("replay a shorter period"));
        return Trace::default();
    }
    let mut reader = Reader {
        declared,
        trace: Trace::default(),
        queues: HashMap::default(),
        classes: HashMap::default(),
        demands: Demands::default(),
        submissions: None,
        users: Users::default(),
    };
    for source in sources {
        reader.read_file(source, rules, diagnostics);
    }
    reader.finish()
}

struct Reader<'d> {
    declared: &'d Declared<'d>,
    trace: Trace,
    /// The index of each queue, by its name. `None` marks an unknown name, which is reported only where it first
    /// appears.
    queues: HashMap<String, Option<u32>>,
    classes: HashMap<String, Option<Priority>>,
    demands: Demands,
    submissions: Option<Submissions>,
    users: Users,
}

/// The demands that have been read. Most rows repeat an earlier one letter for letter, and need not be parsed again.
#[derive(Default)]
struct Demands {
    by_spelling: HashMap<String, u32>,
    by_value: HashMap<Demand, u32>,
    spelling: String,
}

struct Submissions {
    are_dates: bool,
    are_mixed: bool,
    earliest: i64,
    latest: i64,
}

impl Reader<'_> {
    fn read_file(&mut self, source: &Source, rules: &[ColumnRule], diagnostics: &mut Diagnostics) {
        let Some((header, mut records)) = Header::read(source, rules, diagnostics) else { return };
        let (mut is_empty, mut derived, mut left_out) = (true, Derived::default(), BTreeMap::new());
        let mut unusable = BTreeMap::new();
        self.trace.files.push(source.name.clone());
        while let Some(record) = records.next_record() {
            is_empty = false;
            if header.is_repeated_in(record) {
                continue;
            }
            if let Err(why) = header.derive(record, &mut derived) {
                left_out.entry(why).or_insert((0, record.location())).0 += 1;
                continue;
            }
            let mut cells = Cells { header: &header, record, derived: &derived, diagnostics };
            if cells.check_shape()
                && let Some((mut row, submission)) = self.row(&mut cells)
            {
                if header.has_details() {
                    row.details = self.trace.details.len() as u32;
                    let note = |column: Column| {
                        let at = || record.cell_location(header.position(column).unwrap_or(0));
                        unusable.entry(column.name()).or_insert_with(|| (0, at())).0 += 1;
                    };
                    let details = Details::read(&cells, &submission, &mut self.users, note);
                    self.trace.details.push(details);
                }
                self.trace.rows.push(row);
            }
        }
        for (column, (cells, first)) in unusable {
            let message = format!(
                "cells of `{column}` that cannot be used are passed over: {cells}, from this one on"
            );
            diagnostics.push(Diagnostic::warning(message).at(first));
        }
        for (why, (rows, first)) in left_out {
            self.trace
                .caveats
                .push(format!("Rows of {} that {why} are left out: {rows}.", source.name));
            diagnostics.push(
                Diagnostic::warning(format!(
                    "rows that {why} are left out: {rows}, from this one on"
                ))
                .at(first),
            );
        }
        if is_empty {
            diagnostics.push(Diagnostic::warning(format!("the trace {} has no rows", source.name)));
        }
    }

    fn row(&mut self, cells: &mut Cells<'_, '_>) -> Option<(Row, Submission)> {
        // Every cell is read before any is used, so that each bad one is reported.
        let (queue, submit, duration) =
            (self.queue(cells), self.submit(cells), cells.time(Column::Duration));
        let (demand, priority) = (self.demand(cells), self.priority(cells));
        let submit = submit?;
        let row = Row {
            submit_ms: submit.milliseconds,
            duration_ms: duration?,
            queue: queue?,
            demand: demand?,
            priority: priority?,
            name: self.name(cells),
            details: NO_DETAILS,
        };
        Some((row, submit))
    }

    fn name(&mut self, cells: &Cells<'_, '_>) -> Name {
        let Trace { files, names, .. } = &mut self.trace;
        match (cells.text(Column::Name), u32::try_from(names.len())) {
            ("", _) | (_, Err(_)) => {
                Name::Origin { file: files.len() as u32 - 1, line: cells.record.line as u32 }
            }
            (name, Ok(start)) => {
                names.push_str(name);
                Name::Given { start, length: name.len() as u32 }
            }
        }
    }

    fn queue(&mut self, cells: &mut Cells<'_, '_>) -> Option<u32> {
        let text = cells.required(Column::Queue)?;
        if let Some(&index) = self.queues.get(text) {
            return index;
        }
        let folded = object_name(text);
        let is_known =
            |name| self.declared.is_open || !self.declared.is_unknown(Kind::ClusterQueue, "", name);
        let (kind, namespace, name, queue) = match text.split_once('/') {
            None if is_known(&folded) => {
                (Kind::ClusterQueue, "", &*folded, QueueRef::Cluster(folded.clone()))
            }
            None => (Kind::ClusterQueue, "", text, QueueRef::Cluster(text.into())),
            Some((namespace, name)) => {
                let queue = QueueRef::Local { namespace: namespace.into(), name: name.into() };
                (Kind::LocalQueue, namespace, name, queue)
            }
        };
        let index = if !self.declared.is_open && self.declared.is_unknown(kind, namespace, name) {
            cells.report(Column::Queue, || {
                let closest = closest_queue(self.declared, text);
                let hint = closest.unwrap_or_else(|| self.declared.advice(kind, namespace, name));
                (no_such(kind, namespace, name), hint)
            })
        } else {
            self.trace.queues.push(queue);
            Some(self.trace.queues.len() as u32 - 1)
        };
        self.queues.insert(text.to_owned(), index);
        index
    }

    fn submit(&mut self, cells: &mut Cells<'_, '_>) -> Option<Submission> {
        let submission = cells.submission()?;
        let time = submission.milliseconds;
        let first = Submissions {
            are_dates: submission.is_date,
            are_mixed: false,
            earliest: time,
            latest: time,
        };
        let seen = self.submissions.get_or_insert(first);
        if seen.are_dates != submission.is_date {
            let is_reported = std::mem::replace(&mut seen.are_mixed, true);
            return if is_reported {
                None
            } else {
                cells.refuse(Column::Submit, MIXED_SUBMISSIONS)
            };
        }
        let (earliest, latest) = (seen.earliest.min(time), seen.latest.max(time));
        if i128::from(latest - earliest) > MAX_TIME.as_millis() {
            return cells.refuse(Column::Submit, DATES_TOO_FAR_APART);
        }
        (seen.earliest, seen.latest) = (earliest, latest);
        Some(submission)
    }

    fn demand(&mut self, cells: &mut Cells<'_, '_>) -> Option<u32> {
        let Demands { by_spelling, by_value, spelling } = &mut self.demands;
        spelling.clear();
        for column in Cells::DEMAND {
            spelling.push_str(cells.text(column));
            spelling.push('\0');
        }
        if let Some(&index) = by_spelling.get(spelling) {
            return Some(index);
        }
        let index = *by_value.entry(cells.demand()?).or_insert_with_key(|demand| {
            self.trace.demands.push(demand.clone());
            self.trace.demands.len() as u32 - 1
        });
        by_spelling.insert(spelling.clone(), index);
        Some(index)
    }

    fn priority(&mut self, cells: &mut Cells<'_, '_>) -> Option<Priority> {
        let text = cells.text(Column::Priority);
        if text.is_empty() {
            return Some(Priority::Default);
        }
        if let Some(number) = whole_number(text) {
            return i32::try_from(number)
                .ok()
                .map(Priority::Value)
                .or_else(|| cells.refuse(Column::Priority, PRIORITY_OUT_OF_RANGE));
        }
        if let Some(&value) = self.classes.get(text) {
            return value;
        }
        let kinds = [Kind::WorkloadPriorityClass, Kind::PriorityClass];
        let value =
            if let Some(&(_, value)) = SYSTEM_PRIORITIES.iter().find(|(name, _)| *name == text) {
                Some(Priority::Value(value))
            } else if kinds.iter().any(|kind| !self.declared.is_unknown(*kind, "", text)) {
                self.trace.priority_classes.push(text.into());
                Some(Priority::Class(self.trace.priority_classes.len() as u32 - 1))
            } else {
                cells.report(Column::Priority, || {
                    let closest =
                        kinds.into_iter().find_map(|kind| self.declared.closest(kind, "", text));
                    let hint = closest
                        .map_or_else(|| "declare it, or write a whole number".into(), did_you_mean);
                    (format!("there is no priority class `{text}`"), hint)
                })
            };
        self.classes.insert(text.to_owned(), value);
        value
    }

    fn finish(self) -> Trace {
        let mut trace = Trace { users: self.users.names, ..self.trace };
        if let Some(Submissions { are_dates: true, earliest, .. }) = self.submissions {
            trace.first_date = Timestamp::from_millisecond(earliest).ok();
            for row in &mut trace.rows {
                row.submit_ms -= earliest;
            }
        }
        trace.rows.sort_by_key(|row| row.submit_ms);
        trace
    }
}

/// A hint that names the queue closest to `text`. It looks among both kinds of queue, since a LocalQueue is easily
/// written without its namespace.
fn closest_queue(declared: &Declared<'_>, text: &str) -> Option<String> {
    let qualified = |(namespace, name)| format!("{namespace}/{name}");
    if let Some(local) = declared.all(Kind::LocalQueue).find(|&(_, name)| name == text) {
        return Some(did_you_mean(&qualified(local)));
    }
    let local: Vec<_> = declared.all(Kind::LocalQueue).map(qualified).collect();
    let queues = declared.names(Kind::ClusterQueue, "").chain(local.iter().map(String::as_str));
    suggest(text, queues).map(did_you_mean)
}

/// A team's name in a form that an object can have: `Vision_Lab` is `vision-lab`.
fn object_name(team: &str) -> String {
    let is_kept = |it: char| it.is_ascii_alphanumeric() || it == '.' || it == '-';
    let name = team.to_ascii_lowercase().replace(|it| !is_kept(it), "-");
    let name = name.trim_matches(['-', '.']);
    if !name.is_empty() && !team.chars().any(|it| it.is_alphanumeric() && !it.is_ascii()) {
        return name.into();
    }
    // Teams may differ only in letters that a name cannot have.
    let mut checksum = flate2::Crc::new();
    checksum.update(team.as_bytes());
    format!("{}-{:08x}", if name.is_empty() { "team" } else { name }, checksum.sum())
}
