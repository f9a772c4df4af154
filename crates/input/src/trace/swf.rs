//! The Standard Workload Format: a line of numbers for each job, with -1 for what is unknown.

use foldhash::HashMap;

use super::column::Column;
use super::header::{Derived, Header};
use super::notes::{Note, Notes};
use super::records::Record;
use crate::source::Source;

pub(super) const TITLES: [&str; 18] = [
    "job",
    "submit",
    "wait",
    "run",
    "processors",
    "cpu_time",
    "used_memory",
    "requested_processors",
    "requested_time",
    "requested_memory",
    "status",
    "user",
    "group",
    "program",
    "swf_queue",
    "partition",
    "preceding_job",
    "think_time",
];
const JOB: usize = 0;
const RUN: usize = 3;
const REQUESTED_PROCESSORS: usize = 7;
const STATUS: usize = 10;

const INCOMPLETE: Note =
    Note::new("rows whose submission, run time or processors are -1 are left out", None);
const REQUESTED: Note = Note::new(
    "jobs that do not say how many processors they had get those that they requested",
    None,
);
const UNKNOWN_TEAM: Note = Note::new("jobs whose team is -1 share the queue `unknown`", None);
const PARTS: Note = Note::caveat("jobs that ran in several parts are replayed in one piece");
const SHORT: Note = Note::new("rows that have fewer than 18 fields may be misread", None);

/// The date at which a log's times begin, in milliseconds, if its header gives one.
pub(super) fn start_date(source: &Source) -> Option<i64> {
    let lines = source.text.lines().map(str::trim).filter(|it| !it.is_empty());
    let mut fields = lines.map_while(|it| it.strip_prefix(';')).filter_map(|it| it.split_once(':'));
    let (_, seconds) =
        fields.find(|(name, _)| name.trim().eq_ignore_ascii_case("UnixStartTime"))?;
    seconds.trim().parse::<u32>().ok().filter(|it| *it > 0).map(|it| i64::from(it) * 1000)
}

/// What the lines of one file mean.
pub(super) struct Log<'a> {
    /// The jobs that were swapped out and ran in parts, by their number.
    parted: HashMap<&'a str, Parts>,
}

#[derive(Default)]
struct Parts {
    seconds: f64,
    /// Whether a line for the whole job stands beside those of its parts.
    has_whole: bool,
    is_seen: bool,
}

fn is_part(status: &str) -> bool {
    matches!(status.parse(), Ok(2.0..=4.0))
}

fn is_unknown(cell: &str) -> bool {
    cell.parse() == Ok(-1.0)
}

impl<'a> Log<'a> {
    pub fn new(source: &'a Source) -> Self {
        let lines = source.text.lines().filter(|it| !it.trim_start().starts_with([';', '#']));
        let field = |line: &'a str, at| line.split_ascii_whitespace().nth(at).unwrap_or_default();
        let mut parted = HashMap::<_, Parts>::default();
        for line in lines.clone().filter(|it| is_part(field(it, STATUS))) {
            let seconds = field(line, RUN).parse().unwrap_or(0.0_f64).max(0.0);
            parted.entry(field(line, JOB)).or_default().seconds += seconds;
        }
        if !parted.is_empty() {
            for line in lines.filter(|it| !is_part(field(it, STATUS))) {
                parted.entry(field(line, JOB)).and_modify(|it| it.has_whole = true);
            }
        }
        Self { parted }
    }

    /// Fills in what a line leaves unknown. Returns whether it is a job to replay.
    pub fn prepare(
        &mut self,
        header: &Header,
        record: &Record<'a>,
        derived: &mut Derived,
        notes: &mut Notes<'a>,
    ) -> bool {
        let mut note = |note| notes.add(note, record.location());
        let lacks = |column| header.position(column).is_some_and(|at| is_unknown(record.cell(at)));
        let mut lacks_duration = lacks(Column::Duration);
        if let Some(parts) = self.parted.get_mut(record.cell(JOB)) {
            let is_part = is_part(record.cell(STATUS));
            if is_part && (parts.has_whole || std::mem::replace(&mut parts.is_seen, true)) {
                return false;
            }
            if (is_part || lacks_duration) && !header.is_ruled(Column::Duration) {
                derived.set(Column::Duration, parts.seconds.to_string());
                lacks_duration = false;
            }
            note(PARTS);
        }
        let requested = Some(record.cell(REQUESTED_PROCESSORS))
            .filter(|it| !header.is_ruled(Column::Gpus) && !is_unknown(it));
        if lacks(Column::Submit) || lacks_duration || (lacks(Column::Gpus) && requested.is_none()) {
            note(INCOMPLETE);
            return false;
        }
        if let Some(requested) = requested.filter(|_| lacks(Column::Gpus)) {
            derived.set(Column::Gpus, requested);
            note(REQUESTED);
        }
        if lacks(Column::Queue) {
            derived.set(Column::Queue, "unknown");
            note(UNKNOWN_TEAM);
        }
        if record.width() < TITLES.len() {
            note(SHORT);
        }
        true
    }
}
