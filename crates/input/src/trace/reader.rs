//! Merges the rows of all trace files into one [`Trace`].

use super::cells::Cells;
use super::column::Column;
use super::demands::Demands;
use super::details::{Details, Users};
use super::dialect::Dialect;
use super::header::Header;
use super::models::Flavors;
use super::notes::{Note, Notes};
use super::open_ends::OpenEnds;
use super::references::References;
use super::timeline::Timeline;
use super::{NO_DETAILS, Name, Options, Row, Trace, slurm, swf, time_unit};
use crate::Scenario;
use crate::declared::Declared;
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::limits::MAX_TRACE_LINES;
use crate::source::Source;

const AMBIGUOUS: Note = Note::new(
    "rows whose cells cannot be told apart are left out",
    Some(
        "sacct does not quote `|` or line breaks; put fields such as JobName and Comment last, or leave them out",
    ),
);

/// Reads the logs. `scenario` has the manifests that they are to run with.
pub(crate) fn read(
    sources: &[Source],
    options: Options,
    declared: &Declared<'_>,
    scenario: &Scenario,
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
        options,
        trace: Trace::default(),
        references: References::new(declared),
        demands: Demands::default(),
        users: Users::default(),
        timeline: Timeline::default(),
        slurm_jobs: slurm::Jobs::new(options),
        notes: Notes::default(),
    };
    for source in sources {
        if let Some(mut header) = Header::read(source, options, diagnostics)
            && time_unit::settle(&mut header, source, diagnostics)
        {
            reader.read_file(source, &header, diagnostics);
        }
    }
    reader.finish((!declared.is_open).then_some(scenario), diagnostics)
}

struct Reader<'a> {
    options: Options<'a>,
    trace: Trace,
    references: References<'a>,
    demands: Demands,
    users: Users,
    timeline: Timeline,
    slurm_jobs: slurm::Jobs<'a>,
    notes: Notes<'a>,
}

impl<'a> Reader<'a> {
    fn read_file(&mut self, source: &'a Source, header: &Header, diagnostics: &mut Diagnostics) {
        let is = |dialect| header.dialect == dialect;
        let mut export = is(Dialect::Slurm).then(|| slurm::Export::new(header, self.options));
        let mut swf = is(Dialect::Swf).then(|| swf::Log::new(source));
        let mut open_ends = OpenEnds::new(header, source);
        let is_as_written = is(Dialect::Swf) && !header.is_ruled(Column::Submit);
        let start_date = is_as_written.then(|| swf::start_date(source)).flatten();
        let (mut records, mut derived) = (header.records(source), header.derived());
        let (mut is_empty, first_row) = (true, self.trace.rows.len());
        let has_details = header.has_details();
        self.trace.files.push(source.name.clone());
        while let Some(record) = records.next_record() {
            is_empty = false;
            if header.is_repeated_in(record)
                || export.as_ref().is_some_and(|it| it.is_header(record))
            {
                if header.agrees_with(record) {
                    continue;
                }
                let error = Diagnostic::error("this header has other columns than the first");
                diagnostics
                    .push(error.at(record.location()).hint("give each log a `--trace` of its own"));
                break;
            }
            if record.is_ambiguous {
                self.notes.add(AMBIGUOUS, record.location());
                continue;
            }
            if export.as_ref().is_some_and(|it| it.is_step(record)) {
                self.notes.add(slurm::STEP, record.location());
                continue;
            }
            if !(Cells { header, record, derived: &derived, diagnostics }).check_shape() {
                continue;
            }
            header.derive(record, &mut derived);
            let entry = export.as_mut().map(|it| it.prepare(record, &mut derived));
            if let Some(entry) = entry.filter(|it| !it.has_run) {
                self.slurm_jobs.add_waiting(entry, export.as_ref().map_or("", |it| it.id(record)));
                continue;
            }
            let notes = &mut self.notes;
            if swf.as_mut().is_some_and(|it| !it.prepare(header, record, &mut derived, notes))
                || open_ends.as_mut().is_some_and(|it| !it.prepare(record, &mut derived, notes))
            {
                continue;
            }
            let mut cells = Cells { header, record, derived: &derived, diagnostics };
            if export.as_ref().is_none_or(|it| it.check_elapsed(&mut cells))
                && let Some(suspended_ms) =
                    export.as_ref().map_or(Some(0), |it| it.suspended_in_duration_ms(&mut cells))
                && let Some(mut row) = self.row(&mut cells, has_details, start_date.is_some())
            {
                row.duration_ms = (row.duration_ms - suspended_ms).max(0);
                entry.into_iter().for_each(|it| self.slurm_jobs.add_run(it, self.trace.rows.len()));
                self.trace.rows.push(row);
            }
        }
        if let Some(start_date) = start_date {
            self.timeline.add_dated_log(first_row..self.trace.rows.len(), start_date);
        }
        if is_empty {
            diagnostics.push(Diagnostic::warning(format!("the trace {} has no rows", source.name)));
        }
    }

    fn row(
        &mut self,
        cells: &mut Cells<'_, 'a>,
        has_details: bool,
        has_start_date: bool,
    ) -> Option<Row> {
        // Every cell is read before any is used, so that each bad one is reported.
        let queue = self.references.queue(cells, &mut self.notes);
        let submission = self.timeline.submission(cells, has_start_date, &mut self.notes);
        let duration = cells.time(Column::Duration);
        let (demand, priority) = (self.demands.read(cells), self.references.priority(cells));
        let mut row = Row {
            submit_ms: submission?.milliseconds,
            duration_ms: duration?,
            queue: queue?,
            demand: demand?,
            priority: priority?,
            name: self.trace.add_name(cells.text(Column::Name)).unwrap_or(Name::Origin {
                file: self.trace.files.len() as u32 - 1,
                line: cells.record.line as u32,
            }),
            details: NO_DETAILS,
        };
        if has_details {
            row.details = self.trace.details.len() as u32;
            self.trace.details.push(Details::read(
                cells,
                submission?,
                &mut self.users,
                &mut self.notes,
            ));
        }
        Some(row)
    }

    fn finish(self, scenario: Option<&Scenario>, diagnostics: &mut Diagnostics) -> Trace {
        let Self { mut trace, references, mut demands, timeline, slurm_jobs, mut notes, .. } = self;
        (trace.queues, trace.priority_classes) = (references.queues, references.priority_classes);
        let merged = slurm_jobs.merge(&mut trace, &mut demands, &mut notes);
        if let Some(scenario) = scenario.filter(|_| !merged.with_models.is_empty()) {
            Flavors::of(scenario).match_models(
                &merged.with_models,
                &mut trace,
                &mut demands,
                &mut notes,
            );
        }
        timeline.align(&mut trace);
        let mut is_dropped = merged.is_dropped.into_iter();
        trace.rows.retain(|_| !is_dropped.next().unwrap_or(false));
        trace.rows.sort_by_key(|row| row.submit_ms);
        Trace {
            demands: demands.all,
            users: self.users.names,
            caveats: [notes.report(diagnostics), diagnostics.take_caveats()].concat(),
            ..trace
        }
    }
}
