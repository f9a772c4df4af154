//! Finds a trace's header, and which cell holds each column.

use quotum_api::suggest;

use super::records::{Record, Records};
use crate::diagnostics::{Diagnostic, Diagnostics, Severity, did_you_mean};
use crate::source::Source;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines of titles and notes may stand above the header, and how long a header may be.
const MAX_PREAMBLE_LINES: usize = 20;
const MAX_HEADER_BYTES: usize = 1 << 16;
const EXPECTED: &str = "a trace starts with a header such as `queue,submit,duration,gpus`";

#[derive(Clone, Copy, PartialEq, Eq)]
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
}

impl Column {
    const ALL: [Self; 11] = [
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
    ];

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
        match suggest(&title, Self::ALL.map(Self::name)) {
            Some(name) => Self::titled(name),
            None => Self::ALL.into_iter().filter(|column| column.is_required()).find(is_part),
        }
    }
}

fn normalize(title: &str) -> String {
    title.trim().trim_matches('"').to_lowercase().replace([' ', '-'], "_")
}

pub(super) struct Header {
    positions: [Option<usize>; Column::ALL.len()],
    /// The number of cells, up to the last that has a title.
    pub width: usize,
}

impl Header {
    /// Gives the header and the records after it, unless a required column is missing.
    pub fn read<'a>(
        source: &'a Source,
        diagnostics: &mut Diagnostics,
    ) -> Option<(Self, Records<'a>)> {
        let (offset, delimiter) = locate(source, diagnostics)?;
        let mut records = Records::new(source, offset, delimiter);
        let titles = records.next_record()?;

        let mut header = Self { positions: Default::default(), width: 0 };
        for (index, title) in titles.cells().enumerate().filter(|(_, title)| !title.is_empty()) {
            header.width = index + 1;
            let Some(column) = Column::titled(title) else { continue };
            if *header.positions[column as usize].get_or_insert(index) != index {
                let error =
                    Diagnostic::error(format!("the column `{}` appears twice", column.name()));
                diagnostics
                    .push(error.at(titles.cell_location(index)).hint("rename or remove one"));
            }
        }

        let absent = || Column::ALL.into_iter().filter(|&column| header.position(column).is_none());
        for diagnostic in absent().filter_map(|column| describe_absent(column, titles)) {
            diagnostics.push(diagnostic);
        }
        if header.position(Column::Name) == Some(0) {
            warn_of_names_read_as_comments(source, offset, delimiter, diagnostics);
        }
        (!absent().any(Column::is_required)).then_some((header, records))
    }

    pub fn position(&self, column: Column) -> Option<usize> {
        self.positions[column as usize]
    }
}

/// The offset and delimiter of the first line that names a column.
fn locate(source: &Source, diagnostics: &mut Diagnostics) -> Option<(usize, u8)> {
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
fn best_delimiter(line: &str) -> (usize, u8) {
    let line = &line[..line.floor_char_boundary(MAX_HEADER_BYTES)];
    let named = |delimiter| {
        (line.split(char::from(delimiter)).filter_map(Column::titled).count(), delimiter)
    };
    DELIMITERS.into_iter().rev().map(named).max_by_key(|&(count, _)| count).unwrap_or_default()
}

/// A title that only resembles an optional column may well be unrelated, so it is a warning.
fn describe_absent<'a>(column: Column, titles: &Record<'a>) -> Option<Diagnostic<'a>> {
    let name = column.name();
    let lookalike = titles.cells().position(|title| Column::resembling(title) == Some(column));
    let missing = || Diagnostic::error(format!("the trace has no `{name}` column"));
    match (column.is_required(), lookalike) {
        (true, Some(index)) => {
            Some(missing().at(titles.cell_location(index)).hint(did_you_mean(name)))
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

/// With names in the first column, `#12,team-a,0,60,8` may be a job as well as a comment.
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
