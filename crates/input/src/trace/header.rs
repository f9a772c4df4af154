//! Which cell of a trace's rows holds each column.

use std::path::Path;

use jiff::tz::TimeZone;
use quotum_api::suggest;

use super::column::{Column, normalize};
use super::dialect::Dialect;
use super::mapping::{ColumnRule, Feed};
use super::records::{Record, Records};
use super::titles::{describe_absent, locate, warn_of_names_read_as_comments};
use super::unit::Unit;
use super::{ModelGpus, Options, slurm, swf};
use crate::diagnostics::{Diagnostic, Diagnostics, did_you_mean};
use crate::source::{Location, Source};
use crate::time::Moment;

const MAX_SLURM_COLUMNS: usize = 256;

pub(super) struct Header {
    feeds: [Option<Feed>; Column::ALL.len()],
    /// The unit of each column that the user has given a rule for.
    ruled: [Option<Unit>; Column::ALL.len()],
    /// The normalized titles, up to the last that is not empty.
    titles: Vec<String>,
    /// The offset of the titles in the file.
    offset: usize,
    pub delimiter: u8,
    pub dialect: Dialect,
    /// The zone of dates that name none, if that is not UTC.
    pub zone: Option<TimeZone>,
}

/// The values of one row's columns that are worked out, and not simply a cell as it is written.
#[derive(Default)]
pub(super) struct Derived {
    texts: [Option<String>; Column::ALL.len()],
    /// The columns that every row has a text for, and those that this one was given.
    computed: Vec<Column>,
    overridden: Vec<Column>,
    pub submission: Option<Moment>,
    pub start: Option<Moment>,
    /// See [`Demand::recorded_gpus`](super::Demand::recorded_gpus).
    pub recorded_gpus: Vec<ModelGpus>,
}

impl Derived {
    pub fn set(&mut self, column: Column, text: impl Into<String>) {
        self.texts[column as usize] = Some(text.into());
        self.overridden.push(column);
    }
}

impl Header {
    /// Reads the header, unless a required column is missing.
    pub fn read(source: &Source, options: Options, diagnostics: &mut Diagnostics) -> Option<Self> {
        let rules = options.columns;
        let file = Path::new(source.name.strip_suffix(".gz").unwrap_or(&source.name));
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("swf")) {
            let mut header = Self::new(swf::TITLES.into_iter(), 0, b' ', Dialect::Swf, options);
            return header.follow(rules, &stem, source.at(0..0), diagnostics).then_some(header);
        }
        let (offset, delimiter) = locate(source, rules, diagnostics)?;
        let line = source.text[offset..].lines().next().unwrap_or_default();
        let names: Vec<_> =
            line.split(char::from(delimiter)).take(MAX_SLURM_COLUMNS).map(normalize).collect();
        let dialect = Dialect::of(&names, delimiter);
        let is_slurm = dialect == Dialect::Slurm;
        let mut records = Records::quoted(source, offset, delimiter);
        let titles = records.next_record()?;

        let mut header = Self::new(titles.cells(), offset, delimiter, dialect, options);
        for (index, column) in
            titles.cells().enumerate().filter_map(|(at, it)| Some((at, Column::titled(it)?)))
        {
            if header.position(column) != Some(index) && !Column::DETAILS.contains(&column) {
                let error =
                    Diagnostic::error(format!("the column `{}` appears twice", column.name()));
                diagnostics
                    .push(error.at(titles.cell_location(index)).hint("rename or remove one"));
            }
        }
        header.follow(rules, &stem, titles.location(), diagnostics).then_some(())?;

        let absent = || Column::ALL.into_iter().filter(|column| header.feed(*column).is_none());
        let is_used = |index| header.is_used(index);
        let missed = absent().filter(|it| it.is_required() || (rules.is_empty() && !is_slurm));
        for diagnostic in missed.filter_map(|column| describe_absent(column, titles, is_used)) {
            diagnostics.push(diagnostic);
        }
        if header.position(Column::Name) == Some(0) {
            warn_of_names_read_as_comments(source, offset, delimiter, diagnostics);
        }
        (!absent().any(Column::is_required)).then_some(header)
    }

    fn new<'t>(
        titles: impl Iterator<Item = &'t str>,
        offset: usize,
        delimiter: u8,
        dialect: Dialect,
        options: Options,
    ) -> Self {
        let mut titles: Vec<_> = titles.map(normalize).collect();
        while titles.pop_if(|it| it.is_empty()).is_some() {}
        let own = |column: Column| {
            Some(Feed::Cell(titles.iter().position(|it| it == column.name())?, Unit::AsWritten))
        };
        let (feeds, zone) = (Column::ALL.map(own), options.time_zone.cloned());
        Self { feeds, ruled: Default::default(), titles, offset, delimiter, dialect, zone }
    }

    /// Applies the dialect's rules, and the user's over them. Returns whether the user's all apply.
    fn follow(
        &mut self,
        rules: &[ColumnRule],
        stem: &str,
        at: Location,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        let position = |title: &str| self.titles.iter().position(|it| *it == normalize(title));
        for rule in self.dialect.rules().collect::<Vec<_>>().iter().rev() {
            rule.feed(position, stem)
                .into_iter()
                .for_each(|it| self.feeds[rule.column as usize] = Some(it));
        }
        let errors = diagnostics.error_count();
        for rule in rules {
            let (name, text) = (rule.column.name(), &rule.expression);
            self.ruled[rule.column as usize] = Some(rule.unit);
            self.feeds[rule.column as usize] = rule.feed(position, stem).or_else(|| {
                let hint = match (text.contains(':'), suggest(&normalize(text), &self.titles)) {
                    (true, _) => format!("the units are {}", Unit::names()),
                    (false, Some(title)) => did_you_mean(title),
                    (false, None) => {
                        format!("for the same value in every row, write `{name}=={text}`")
                    }
                };
                diagnostics.push(
                    Diagnostic::error(format!("--column {name}: the trace has no column `{text}`"))
                        .at(at)
                        .hint(hint),
                );
                None
            });
        }
        // A start that stands in for the submission says nothing of the wait.
        if self.position(Column::Start) == self.position(Column::Submit) {
            self.feeds[Column::Start as usize] = None;
        }
        // SWF is in seconds throughout, and sacct's durations have units until a spreadsheet makes days of them.
        let is_shared =
            |it: &Unit| *it == Unit::DAYS || (self.dialect == Dialect::Csv && !it.is_of_dates());
        if let Some(unit) = self.ruled[Column::Duration as usize].filter(is_shared) {
            self.assume_unit(Column::Wait, unit);
            self.assume_unit(Column::TimeLimit, unit);
            self.assume_unit(Column::CheckpointEvery, unit);
        }
        diagnostics.error_count() == errors
    }

    /// Gives a unit to a column that has none, and for which the user has no rule.
    pub fn assume_unit(&mut self, column: Column, unit: Unit) {
        if !self.is_ruled(column)
            && matches!(self.feed(column), Some(Feed::Cell(_, Unit::AsWritten)))
        {
            self.set_unit(column, unit);
        }
    }

    pub fn set_unit(&mut self, column: Column, unit: Unit) {
        if let Some(Feed::Cell(_, old) | Feed::Difference(_, old)) =
            &mut self.feeds[column as usize]
        {
            *old = unit;
        }
    }

    /// The records after the header.
    pub fn records<'a>(&self, source: &'a Source) -> Records<'a> {
        // sacct itself quotes nothing, and a comment of a job may have a stray quote.
        let is_quoted = source.text[self.offset..].starts_with('"');
        match (self.dialect, self.delimiter) {
            (Dialect::Swf, _) => Records::spaced(source),
            (Dialect::Slurm, b'|') if !is_quoted => {
                let lines = slurm::Lines::new(&source.text[self.offset..], self);
                Records::of_sacct(source, self.offset, lines)
            }
            _ => {
                let mut records = Records::quoted(source, self.offset, self.delimiter);
                records.next_record();
                records
            }
        }
    }

    pub fn titles(&self) -> &[String] {
        &self.titles
    }

    /// The position of a normalized title.
    pub fn find(&self, title: &str) -> Option<usize> {
        self.titles.iter().position(|it| it == title)
    }

    pub fn feed(&self, column: Column) -> Option<&Feed> {
        self.feeds[column as usize].as_ref()
    }

    pub fn position(&self, column: Column) -> Option<usize> {
        self.feed(column)?.positions().first().copied()
    }

    pub fn is_ruled(&self, column: Column) -> bool {
        self.ruled[column as usize].is_some()
    }

    /// Whether a row's model is the type of its GPUs in Slurm's lists of resources.
    pub fn has_models_in_lists(&self) -> bool {
        self.dialect == Dialect::Slurm && self.feed(Column::GpuModel).is_none()
    }

    /// Whether any column is read from the cell at this position.
    pub fn is_used(&self, position: usize) -> bool {
        self.feeds.iter().flatten().any(|it| it.positions().contains(&position))
    }

    pub fn has_details(&self) -> bool {
        self.dialect == Dialect::Slurm || Column::DETAILS.iter().any(|it| self.feed(*it).is_some())
    }

    /// Whether a record is a header, as happens in files that were joined end to end.
    pub fn is_repeated_in(&self, record: &Record) -> bool {
        self.position(Column::Submit).is_some_and(|at| {
            let cell = record.cell(at);
            matches!(cell.as_bytes(), [first, ..] if !first.is_ascii_digit())
                && normalize(cell) == self.titles[at]
        })
    }

    /// Whether a repeated header has the columns that are read in the same places.
    pub fn agrees_with(&self, record: &Record) -> bool {
        let mut titles = self.titles.iter().enumerate();
        let is_read = |at| self.is_used(at) || self.dialect == Dialect::Slurm;
        titles.all(|(at, title)| !is_read(at) || normalize(record.cell(at)) == *title)
    }

    /// Room for the derived values of this header's rows.
    pub fn derived(&self) -> Derived {
        let is_computed =
            |it: &Column| !matches!(self.feed(*it), None | Some(Feed::Cell(_, Unit::AsWritten)));
        Derived {
            computed: Column::ALL.into_iter().filter(is_computed).collect(),
            ..Derived::default()
        }
    }

    /// Works out the derived columns of a record.
    pub fn derive(&self, record: &Record, derived: &mut Derived) {
        (derived.submission, derived.start) = (None, None);
        derived.recorded_gpus.clear();
        if let Some(&Feed::Cell(at, Unit::Tres)) = self.feed(Column::Gpus)
            && let Some(gpus) = slurm::Gpus::in_tres(record.cell(at), None)
        {
            derived.recorded_gpus = gpus.recorded();
        }
        while let Some(column) = derived.overridden.pop() {
            derived.texts[column as usize] = None;
        }
        for &column in &derived.computed {
            derived.texts[column as usize] =
                self.feed(column).map(|it| it.read(record, self.zone.as_ref()));
        }
    }

    /// The text of a column, which is empty if the trace has no such column.
    pub fn text<'r>(&self, column: Column, record: &'r Record, derived: &'r Derived) -> &'r str {
        match (&derived.texts[column as usize], &self.feeds[column as usize]) {
            (Some(text), _) => text,
            (None, Some(Feed::Cell(at, _))) => record.cell(*at),
            (None, _) => "",
        }
    }
}
