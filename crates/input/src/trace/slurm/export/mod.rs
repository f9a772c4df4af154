//! What one row of an export says about its job.

mod times;

use std::num::NonZeroU32;

use super::gpus::{Gpus, Part};
use super::id::{JobId, is_title_of_id};
use crate::source::Location;
use crate::time;
use crate::trace::Options;
use crate::trace::cells::whole_number;
use crate::trace::column::Column;
use crate::trace::header::{Derived, Header};
use crate::trace::mapping::{Feed, is_blank};
use crate::trace::notes::Note;
use crate::trace::records::Record;
use crate::trace::unit::Unit;
use times::with_hours;

pub const STEP: Note = Note::warning("rows that are steps of a job are left out");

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
}
