//! Finds a trace's header, and which cell holds each column.

use std::path::Path;

use quotum_api::suggest;

use super::ColumnRule;
use super::dialect::{Dialect, NEVER_RAN, SWF_TITLES};
use super::mapping::{Feed, Unit};
use super::records::{Record, Records};
use crate::diagnostics::{Diagnostic, Diagnostics, Severity, did_you_mean};
use crate::source::{Location, Source};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines of titles and notes may stand above the header, and how long a header may be.
const MAX_PREAMBLE_LINES: usize = 20;
const MAX_SLURM_COLUMNS: usize = 256;
const MAX_HEADER_BYTES: usize = 1 << 16;
const EXPECTED: &str = "a trace starts with a header such as `queue,submit,duration,gpus`; `--column submit=TITLE` takes another title";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Queue,
    Submit,
    Duration,
    Gpus,
    Name,
    Pods,
    Priority,
    Cpu,
    Memory,
    GpuModel,
    Topology,
    User,
    Wait,
    Start,
    TimeLimit,
}

impl Column {
    pub const ALL: [Self; 15] = [
        Self::Queue,
        Self::Submit,
        Self::Duration,
        Self::Gpus,
        Self::Name,
        Self::Pods,
        Self::Priority,
        Self::Cpu,
        Self::Memory,
        Self::GpuModel,
        Self::Topology,
        Self::User,
        Self::Wait,
        Self::Start,
        Self::TimeLimit,
    ];
    /// The columns that a replay does not need, and whose faults are therefore no errors.
    pub const DETAILS: [Self; 4] = [Self::User, Self::Wait, Self::Start, Self::TimeLimit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Submit => "submit",
            Self::Duration => "duration",
            Self::Gpus => "gpus",
            Self::Name => "name",
            Self::Pods => "pods",
            Self::Priority => "priority",
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::GpuModel => "gpu_model",
            Self::Topology => "topology",
            Self::User => "user",
            Self::Wait => "wait",
            Self::Start => "start",
            Self::TimeLimit => "time_limit",
        }
    }

    pub fn titled(title: &str) -> Option<Self> {
        let title = normalize(title);
        Self::ALL.into_iter().find(|column| column.name() == title)
    }

    fn is_required(self) -> bool {
        matches!(self, Self::Queue | Self::Submit | Self::Duration | Self::Gpus)
    }

    /// The column that an unknown title, such as `subimt` or `submit_time`, may be meant as.
    fn resembling(title: &str) -> Option<Self> {
        let title = normalize(title);
        let is_part = |column: &Self| title.contains(column.name().trim_end_matches('s'));
        // Too many unrelated titles are a letter or two from the short ones, as `state` is from `start`.
        let is_short = |it: &Self| matches!(it, Self::User | Self::Wait | Self::Start);
        match suggest(&title, Self::ALL.into_iter().filter(|it| !is_short(it)).map(Self::name)) {
            Some(name) => Self::titled(name),
            None => Self::ALL.into_iter().filter(|column| column.is_required()).find(is_part),
        }
    }
}

fn normalize(title: &str) -> String {
    title.trim().trim_matches('"').to_lowercase().replace([' ', '-'], "_")
}

pub(super) struct Header {
    feeds: [Option<Feed>; Column::ALL.len()],
    /// The normalized titles, up to the last that is not empty.
    titles: Vec<String>,
    pub dialect: Dialect,
}

/// The values of one row's columns that are worked out, and not simply a cell as it is written.
pub(super) type Derived = [Option<String>; Column::ALL.len()];

impl Header {
    /// Gives the header and the records after it, unless a required column is missing.
    pub fn read<'a>(
        source: &'a Source,
        rules: &[ColumnRule],
        diagnostics: &mut Diagnostics,
    ) -> Option<(Self, Records<'a>)> {
        let file = Path::new(source.name.strip_suffix(".gz").unwrap_or(&source.name));
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("swf")) {
            let mut header = Self::new(SWF_TITLES.into_iter(), Dialect::Swf);
            let is_sound = header.follow(rules, &stem, source.at(0..0), diagnostics);
            return is_sound.then(|| (header, Records::new(source, 0, b' ', Dialect::Swf)));
        }
        let (offset, delimiter) = locate(source, rules, diagnostics)?;
        let line = source.text[offset..].lines().next().unwrap_or_default();
        let names: Vec<_> =
            line.split(char::from(delimiter)).take(MAX_SLURM_COLUMNS).map(normalize).collect();
        let dialect = Dialect::of(&names, delimiter);
        let is_slurm = dialect == Dialect::Slurm;
        let mut records = Records::new(source, offset, delimiter, dialect);
        let titles = records.next_record()?;

        let mut header = Self::new(titles.cells(), dialect);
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

        let absent =
            || Column::ALL.into_iter().filter(|column| header.feeds[*column as usize].is_none());
        let is_used = |index| header.feeds.iter().flatten().any(|it| it.position() == Some(index));
        let missed = absent().filter(|it| it.is_required() || (rules.is_empty() && !is_slurm));
        for diagnostic in missed.filter_map(|column| describe_absent(column, titles, is_used)) {
            diagnostics.push(diagnostic);
        }
        if header.position(Column::Name) == Some(0) {
            warn_of_names_read_as_comments(source, offset, delimiter, diagnostics);
        }
        (!absent().any(Column::is_required)).then_some((header, records))
    }

    fn new<'t>(titles: impl Iterator<Item = &'t str>, dialect: Dialect) -> Self {
        let mut titles: Vec<_> = titles.map(normalize).collect();
        while titles.pop_if(|it| it.is_empty()).is_some() {}
        let own = |column: Column| {
            Some(Feed::Cell(titles.iter().position(|it| it == column.name())?, Unit::AsWritten))
        };
        Self { feeds: Column::ALL.map(own), titles, dialect }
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
            self.feeds[rule.column as usize] = rule.feed(position, stem).or_else(|| {
                let hint = match (text.contains(':'), suggest(&normalize(text), &self.titles)) {
                    (true, _) => format!("the units are {}", ColumnRule::units()),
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
        if self.dialect == Dialect::Csv {
            self.share_units(rules);
        }
        if self.position(Column::Start) == self.position(Column::Submit) {
            self.feeds[Column::Start as usize] = None;
        }
        diagnostics.error_count() == errors
    }

    /// Gives each detail that no rule names the unit of the column that it is compared with.
    fn share_units(&mut self, rules: &[ColumnRule]) {
        for (column, like) in [
            (Column::Start, Column::Submit),
            (Column::Wait, Column::Duration),
            (Column::TimeLimit, Column::Duration),
        ] {
            let rule = |column| rules.iter().rfind(|it| it.column == column);
            if let (None, Some(rule), Some(Feed::Cell(_, unit))) =
                (rule(column), rule(like), &mut self.feeds[column as usize])
            {
                *unit = rule.unit;
            }
        }
    }

    pub fn has_details(&self) -> bool {
        Column::DETAILS.iter().any(|it| self.feeds[*it as usize].is_some())
    }

    /// The number of cells.
    pub fn width(&self) -> usize {
        self.titles.len()
    }

    pub fn position(&self, column: Column) -> Option<usize> {
        self.feeds[column as usize].as_ref()?.position()
    }

    /// Whether a record repeats the header, as happens in files that were joined end to end.
    pub fn is_repeated_in(&self, record: &Record) -> bool {
        self.position(Column::Submit).is_some_and(|at| {
            let cell = record.cell(at);
            cell.len() == self.titles[at].len() && normalize(cell) == self.titles[at]
        })
    }

    /// Works out the derived columns of a record, or else returns why the row is left out.
    pub fn derive(&self, record: &Record, all: &mut Derived) -> Result<(), &'static str> {
        let cell = |title: &str| {
            self.titles.iter().position(|it| it == title).map_or("", |at| record.cell(at))
        };
        self.dialect.excuse(cell).map_or(Ok(()), Err)?;
        let is_unknown = |column| self.position(column).is_some_and(|at| record.cell(at) == "-1");
        if self.dialect == Dialect::Swf
            && [Column::Duration, Column::Gpus].into_iter().any(is_unknown)
        {
            return Err(NEVER_RAN);
        }
        for ((derived, feed), column) in all.iter_mut().zip(&self.feeds).zip(Column::ALL) {
            if let Some(feed) =
                feed.as_ref().filter(|it| !matches!(it, Feed::Cell(_, Unit::AsWritten)))
            {
                let blank = || Column::DETAILS.contains(&column).then(String::new);
                *derived = Some(feed.read(record).or_else(blank).ok_or(NEVER_RAN)?);
            }
        }
        // Slurm can spread GPUs unevenly over a job's nodes.
        if self.dialect == Dialect::Slurm {
            let (gpus, nodes) =
                (all[Column::Gpus as usize].as_deref().unwrap_or(""), cell("nnodes"));
            let is_even = gpus
                .parse::<u32>()
                .ok()
                .zip(nodes.parse().ok())
                .is_some_and(|(gpus, nodes)| gpus.checked_rem(nodes) == Some(0));
            all[Column::Pods as usize] = (!is_even).then(String::new);
        }
        Ok(())
    }
}

/// The offset and delimiter of the first line that names a column.
fn locate(
    source: &Source,
    rules: &[ColumnRule],
    diagnostics: &mut Diagnostics,
) -> Option<(usize, u8)> {
    let known: Vec<_> = rules
        .iter()
        .flat_map(ColumnRule::titles)
        .chain(["JobID", "JobIDRaw"])
        .map(normalize)
        .collect();
    let best_delimiter = |line| best_delimiter(line, &known);
    let is_blank = |line: &str| {
        line.bytes().all(|byte| byte.is_ascii_whitespace() || DELIMITERS.contains(&byte))
    };
    let lines: Vec<_> = lines_with_offsets(source)
        .filter(|(_, line)| !is_blank(line) && !line.trim_start().starts_with('#'))
        .take(MAX_PREAMBLE_LINES + 1)
        .collect();
    let Some(&(first_offset, first_line)) = lines.first() else {
        diagnostics
            .push(Diagnostic::error(format!("the trace {} is empty", source.name)).hint(EXPECTED));
        return None;
    };

    let naming = |columns| lines.iter().position(|(_, line)| best_delimiter(line).0 >= columns);
    let Some(position) = naming(2).or_else(|| naming(1)) else {
        let location = source.at(first_offset..first_offset + first_line.len());
        diagnostics.push(
            Diagnostic::error("this line names none of a trace's columns")
                .at(location)
                .hint(EXPECTED),
        );
        return None;
    };
    for &(offset, line) in &lines[..position] {
        let warning = Diagnostic::warning("this line is above the header, and is passed over");
        diagnostics.push(
            warning
                .at(source.at(offset..offset + line.len()))
                .hint("start it with `#` to make it a comment"),
        );
    }
    let (offset, line) = lines[position];
    Some((offset, best_delimiter(line).1))
}

/// The most columns that any delimiter finds named in a line, and that delimiter.
fn best_delimiter(line: &str, known: &[String]) -> (usize, u8) {
    let line = &line[..line.floor_char_boundary(MAX_HEADER_BYTES)];
    let named = |delimiter| {
        (
            line.split(char::from(delimiter))
                .filter(|it| Column::titled(it).is_some() || known.contains(&normalize(it)))
                .count(),
            delimiter,
        )
    };
    DELIMITERS.into_iter().rev().map(named).max_by_key(|&(count, _)| count).unwrap_or_default()
}

/// The message about a column that the trace lacks, if one is needed. A title that only resembles an optional column
/// may well be unrelated, so that is a warning.
fn describe_absent<'a>(
    column: Column,
    titles: &Record<'a>,
    is_used: impl Fn(usize) -> bool,
) -> Option<Diagnostic<'a>> {
    let name = column.name();
    let lookalike = titles
        .cells()
        .enumerate()
        .position(|(at, title)| !is_used(at) && Column::resembling(title) == Some(column));
    let missing = || Diagnostic::error(format!("the trace has no `{name}` column"));
    match (column.is_required(), lookalike) {
        (true, Some(index)) => {
            let hint =
                format!("if this is it, rename it or add `--column {name}={}`", titles.cell(index));
            Some(missing().at(titles.cell_location(index)).hint(hint))
        }
        (true, None) => Some(missing().at(titles.location()).hint(EXPECTED)),
        (false, Some(index)) => {
            let message = format!("the column `{}` is passed over", titles.cell(index));
            Some(
                Diagnostic::warning(message)
                    .at(titles.cell_location(index))
                    .hint(did_you_mean(name)),
            )
        }
        (false, None) => None,
    }
}

/// Warns of rows that start with `#`. With names in the first column, `#12,team-a,0,60,8` may be a job as well as a
/// comment.
fn warn_of_names_read_as_comments(
    source: &Source,
    header: usize,
    delimiter: u8,
    diagnostics: &mut Diagnostics,
) {
    for (offset, line) in lines_with_offsets(source).skip_while(|&(offset, _)| offset <= header) {
        if line.starts_with('#') && !line.starts_with("# ") && line.contains(char::from(delimiter))
        {
            diagnostics.push_with(Severity::Warning, || {
                Diagnostic::warning("this row starts with `#`, and is read as a comment")
                    .at(source.at(offset..offset + line.len()))
                    .hint(
                        "if it is a job, put its name in quotes; if not, put a space after the `#`",
                    )
            });
        }
    }
}

fn lines_with_offsets(source: &Source) -> impl Iterator<Item = (usize, &str)> {
    source.text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), line))
    })
}
