//! What one row of an export says about its job.

use std::num::NonZeroU32;

use super::gpus::{Gpus, Part};
use super::id::{JobId, is_title_of_id};
use crate::source::Location;
use crate::time::{self, Moment};
use crate::trace::Options;
use crate::trace::cells::{Cells, whole_number};
use crate::trace::column::Column;
use crate::trace::header::{Derived, Header};
use crate::trace::mapping::{Feed, is_blank};
use crate::trace::notes::Note;
use crate::trace::records::Record;
use crate::trace::unit::Unit;

pub const STEP: Note = Note::warning("rows that are steps of a job are left out");
const HOUR_MS: i64 = 3_600_000;

/// The fields that say what a row means, besides those that are columns of a trace.
#[derive(Clone, Copy)]
enum Field {
    Id,
    RawId,
    Cluster,
    Account,
    User,
    Partition,
    State,
    Submit,
    Start,
    End,
    Suspended,
    Nodes,
    AllocTres,
    ReqTres,
    AllocGres,
    ReqGres,
}

pub(super) const FIELDS: [&str; 16] = [
    "jobid",
    "jobidraw",
    "cluster",
    "account",
    "user",
    "partition",
    "state",
    "submit",
    "start",
    "end",
    "suspended",
    "nnodes",
    "alloctres",
    "reqtres",
    "allocgres",
    "reqgres",
];

/// What is needed to relate a row to the others of its job.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub(super) at: Location<'a>,
    pub(super) id: Option<JobId>,
    /// The submission as Slurm has it, which a requeue resets.
    pub(super) submitted: Option<i64>,
    pub(super) started: Option<i64>,
    pub has_run: bool,
    /// Whether the row could be the step `7.0`, which a spreadsheet saves as `7`.
    pub(super) may_be_step: bool,
    pub(super) is_running: bool,
    pub(super) has_model: bool,
    pub(super) lacks_gpus: bool,
    /// Whether its start and end are an hour more or less apart than it ran.
    pub(super) spans_clock_change: bool,
    pub(super) part: Option<Part>,
}

pub struct Export<'h> {
    header: &'h Header,
    positions: [Option<usize>; FIELDS.len()],
    /// The unit of all the times in a row.
    unit: Unit,
    shards_per_gpu: Option<NonZeroU32>,
    previous_submission: Option<i64>,
}

impl<'h> Export<'h> {
    pub fn new(header: &'h Header, options: Options) -> Self {
        let unit = match header.feed(Column::Submit) {
            Some(Feed::Cell(_, unit)) => *unit,
            _ => Unit::AsWritten,
        };
        let (positions, shards_per_gpu) =
            (FIELDS.map(|it| header.find(it)), options.shards_per_gpu);
        Self { header, positions, unit, shards_per_gpu, previous_submission: None }
    }

    fn cell<'r>(&self, record: &'r Record, field: Field) -> Option<&'r str> {
        self.positions[field as usize].map(|at| record.cell(at))
    }

    pub fn id<'r>(&self, record: &'r Record) -> &'r str {
        self.cell(record, Field::Id).or(self.cell(record, Field::RawId)).unwrap_or_default()
    }

    /// Whether a record is the header of another export.
    pub fn is_header(&self, record: &Record) -> bool {
        !self.id(record).starts_with(|it: char| it.is_ascii_digit())
            && record.cells().any(is_title_of_id)
    }

    pub fn is_step(&self, record: &Record) -> bool {
        // sacct cuts a long list of tasks short with dots.
        let id = self.id(record);
        id.contains('.') && !id.contains('[') && !(self.has_user(record) && id.ends_with(".0"))
    }

    /// Whether a row names its user, which that of a step never does.
    fn has_user(&self, record: &Record) -> bool {
        self.cell(record, Field::User).is_some_and(|it| !it.is_empty())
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

    /// Works out the columns that need more than one field.
    pub fn prepare<'a>(&mut self, record: &Record<'a>, derived: &mut Derived) -> Entry<'a> {
        let header = self.header;
        if !header.is_ruled(Column::Queue) && header.text(Column::Queue, record, derived).is_empty()
        {
            let mut teams = [Field::Account, Field::User, Field::Partition].into_iter();
            let team = teams.find_map(|it| self.cell(record, it).filter(|it| !it.is_empty()));
            derived.set(Column::Queue, team.unwrap_or_default());
        }
        // A spreadsheet that has saved the file may mean hours and minutes by two parts.
        for column in [Column::Duration, Column::TimeLimit] {
            if let Some(clock) = with_hours(header.text(column, record, derived))
                .filter(|_| header.delimiter == b'|')
            {
                derived.set(column, clock);
            }
        }
        let elapsed = time::milliseconds(header.text(Column::Duration, record, derived)).ok();
        let state = self.cell(record, Field::State).unwrap_or_default();
        let lacks = |field| self.cell(record, field).is_some_and(is_blank);
        let is_start_lost = self.cell(record, Field::Start) == Some("") && elapsed > Some(0);
        // Older versions of Slurm give a start to a job that is cancelled while it waits.
        let was_given_nothing = elapsed == Some(0) && lacks(Field::AllocTres);
        let has_start = !lacks(Field::Start) || is_start_lost;
        let has_run = has_start && !was_given_nothing && !matches!(state, "PENDING" | "REVOKED");
        let cluster = self.cell(record, Field::Cluster).unwrap_or_default();
        let mut entry = Entry {
            at: record.location(),
            id: JobId::parse(self.id(record).trim_end_matches(".0"), cluster),
            submitted: None,
            started: None,
            has_run,
            may_be_step: !self.has_user(record) && !self.id(record).contains(['_', '+']),
            is_running: lacks(Field::End) || matches!(state, "RUNNING" | "SUSPENDED"),
            has_model: false,
            lacks_gpus: false,
            spans_clock_change: false,
            part: None,
        };
        if has_run {
            self.read_times(record, elapsed, derived, &mut entry);
            self.read_gpus(record, derived, &mut entry);
        }
        entry
    }

    /// Reads a row's times in their order, which places those that a change of the clocks repeats.
    fn read_times(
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

    fn read_gpus(&self, record: &Record, derived: &mut Derived, entry: &mut Entry) {
        let header = self.header;
        let nodes = self
            .cell(record, Field::Nodes)
            .and_then(whole_number)
            .and_then(|it| u32::try_from(it).ok());
        let lists = [Field::AllocTres, Field::AllocGres, Field::ReqTres, Field::ReqGres];
        let (mut gpus, mut has_lists) = (Gpus::default(), false);
        for (field, list) in lists.into_iter().filter_map(|it| Some((it, self.cell(record, it)?))) {
            let nodes = nodes.or(gpus.nodes);
            let found = match field {
                Field::AllocGres => Some(Gpus::in_gres(list, 1)),
                Field::ReqGres => Some(Gpus::in_gres(list, nodes.unwrap_or(1))),
                _ => Gpus::in_tres(list, self.shards_per_gpu),
            };
            let Some(found) = found else {
                // The list is refused as a number of GPUs.
                if !header.is_ruled(Column::Gpus) {
                    derived.set(Column::Gpus, list);
                }
                return;
            };
            (gpus, has_lists) = (Gpus { nodes: nodes.or(found.nodes), ..found }, true);
            if gpus.is_any() {
                break;
            }
        }
        if has_lists && !header.is_ruled(Column::Gpus) {
            derived.set(Column::Gpus, gpus.amount());
            (entry.part, entry.lacks_gpus) = (gpus.part, !gpus.is_any());
            derived.recorded_gpus = gpus.recorded();
        } else {
            let devices = whole_number(header.text(Column::Gpus, record, derived));
            gpus.devices = devices.unwrap_or(1);
            (gpus.milli, gpus.part) = (gpus.devices.saturating_mul(1000), None);
            gpus.nodes = nodes.or(gpus.nodes).filter(|_| devices.is_some());
        }
        if !header.is_ruled(Column::Pods) {
            derived.set(Column::Pods, gpus.pods(gpus.nodes.unwrap_or(1)).to_string());
        }
        let models = gpus.models();
        if header.has_models_in_lists() && !models.is_empty() {
            derived.set(Column::GpuModel, models.join("|"));
            entry.has_model = true;
        }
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
fn with_hours(clock: &str) -> Option<String> {
    let (days, rest) = clock.split_once('-').unwrap_or(("0", clock));
    (rest.len() == "MM:SS".len() && rest.as_bytes()[2] == b':').then(|| format!("{days}-00:{rest}"))
}
