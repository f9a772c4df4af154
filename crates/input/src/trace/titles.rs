//! Finds the line with a trace's titles, and describes what is wrong with it.

use super::ColumnRule;
use super::column::{Column, normalize};
use super::records::Record;
use crate::diagnostics::{Diagnostic, Diagnostics, Severity, did_you_mean};
use crate::source::Source;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines of titles and notes may stand above the header, and how long a header may be.
const MAX_PREAMBLE_LINES: usize = 20;
const MAX_HEADER_BYTES: usize = 1 << 16;
const EXPECTED: &str = "a trace starts with a header such as `queue,submit,duration,gpus`; `--column submit=TITLE` takes another title";
const SACCT_TABLE: &str = "sacct cuts its values short to fit a table; export with `--parsable2`";

/// The offset and delimiter of the first line that names a column.
pub(super) fn locate(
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
        let is_table = first_line.split_whitespace().any(|it| it.starts_with("JobID"));
        diagnostics.push(
            Diagnostic::error("this line names none of a trace's columns")
                .at(location)
                .hint(if is_table { SACCT_TABLE } else { EXPECTED }),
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
pub(super) fn describe_absent<'a>(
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
    let titled = |name| titles.cells().find(|it| normalize(it) == name);
    if let (Column::Duration, Some(end), Some(start)) = (column, titled("end"), titled("start")) {
        let hint = format!("add `--column duration={end}-{start}`");
        return Some(missing().at(titles.location()).hint(hint));
    }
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
pub(super) fn warn_of_names_read_as_comments(
    source: &Source,
    header: usize,
    delimiter: u8,
    diagnostics: &mut Diagnostics,
) {
    for (offset, line) in lines_with_offsets(source).skip_while(|&(offset, _)| offset <= header) {
        if line.starts_with('#') && !line.starts_with("# ") && line.contains(char::from(delimiter))
        {
            diagnostics.caveat(format!(
                "Rows of {} whose names start with # are taken for comments",
                source.name
            ));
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
