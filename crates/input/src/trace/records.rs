//! Splits a trace into records, and knows where each record and cell is written.

use std::ops::Range;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::slurm;
use crate::source::{Location, Source};

pub(super) struct Records<'a> {
    splitter: Splitter<'a>,
    record: Record<'a>,
    /// The line on which the text after the record starts.
    next_line: usize,
}

enum Splitter<'a> {
    /// The reader of CSV, and the offset of its input in the source.
    Quoted(Reader<&'a [u8]>, usize),
    /// Runs of white space separate the cells, and `;` starts a comment.
    Spaced,
    Sacct(slurm::Lines<'a>),
}

pub(super) struct Record<'a> {
    source: &'a Source,
    pub delimiter: u8,
    cells: StringRecord,
    span: Range<usize>,
    pub line: usize,
    /// Whether it is unknown which cell is which, because some hold the separator.
    pub is_ambiguous: bool,
}

impl<'a> Records<'a> {
    pub fn quoted(source: &'a Source, offset: usize, delimiter: u8) -> Self {
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .comment(Some(b'#'))
            .delimiter(delimiter)
            .from_reader(&source.text.as_bytes()[offset..]);
        Self::new(source, offset, delimiter, Splitter::Quoted(reader, offset))
    }

    pub fn spaced(source: &'a Source) -> Self {
        Self::new(source, 0, b' ', Splitter::Spaced)
    }

    /// The records below the header that is at `offset`.
    pub fn of_sacct(source: &'a Source, offset: usize, lines: slurm::Lines<'a>) -> Self {
        let header = source.text[offset..].split_inclusive('\n').next().unwrap_or_default();
        Self::new(source, offset + header.len(), b'|', Splitter::Sacct(lines))
    }

    fn new(source: &'a Source, offset: usize, delimiter: u8, splitter: Splitter<'a>) -> Self {
        let (span, cells) = (offset..offset, StringRecord::new());
        let line = source.at(span.clone()).line();
        let record = Record { source, delimiter, cells, span, line, is_ambiguous: false };
        Self { splitter, record, next_line: line }
    }

    /// The next record that has anything in it.
    pub fn next_record(&mut self) -> Option<&Record<'a>> {
        let record = &mut self.record;
        loop {
            let (mut start, mut line) = (record.span.end, self.next_line);
            let rest = record.source.text.get(start..).filter(|it| !it.is_empty())?;
            let mut is_comment = false;
            let end = match &mut self.splitter {
                Splitter::Quoted(reader, offset) => {
                    let lines_before = reader.position().line();
                    // Reading valid text from memory, with rows of any length, cannot fail.
                    reader.read_record(&mut record.cells).ok().filter(|&found| found)?;
                    self.next_line += (reader.position().line() - lines_before) as usize;
                    let end = *offset + reader.position().byte() as usize;

                    // The reader counts the blank lines and comments before a record as part of it.
                    let mut text = record.source.text.get(start..end)?;
                    while text.starts_with(['\n', '#']) {
                        text = text.split_once('\n').map_or("", |(_, rest)| rest);
                        line += 1;
                    }
                    (start, is_comment) = (end - text.len(), text.trim_start().starts_with('#'));
                    end
                }
                Splitter::Spaced => {
                    let text = rest.split_inclusive('\n').next()?;
                    record.cells.clear();
                    record.cells.extend(text.split(';').take(1).flat_map(str::split_whitespace));
                    is_comment = text.trim_start().starts_with('#');
                    self.next_line += 1;
                    start + text.len()
                }
                Splitter::Sacct(lines) => {
                    let split = lines.split(rest, &mut record.cells);
                    record.is_ambiguous = split.is_ambiguous;
                    self.next_line += split.lines;
                    start + split.length
                }
            };
            (record.span, record.line) = (start..end, line);
            if record.cells().any(|cell| !cell.is_empty()) && !is_comment {
                return Some(record);
            }
        }
    }
}

impl<'a> Record<'a> {
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(clean)
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// The text of a cell, which is empty if the record has no such cell.
    pub fn cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", clean)
    }

    /// The first cell from `index` on that is not empty.
    pub fn filled_cell_from(&self, index: usize) -> Option<usize> {
        (index..self.cells.len()).find(|&index| !self.cell(index).is_empty())
    }

    /// The index of a cell whose unclosed quote has taken in the lines after it.
    pub fn unclosed_cell(&self) -> Option<usize> {
        if !self.cells.as_slice().contains('\n') {
            return None;
        }
        let is_closed = |cell: &str| {
            self.location().text().contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
        };
        self.cells.iter().position(|cell| cell.contains('\n') && !is_closed(cell))
    }

    pub fn location(&self) -> Location<'a> {
        self.source.at(self.span.clone())
    }

    /// Where a cell is written, or the end of the record if it has no such cell.
    pub fn cell_location(&self, index: usize) -> Location<'a> {
        let text = self.location().text().trim_end_matches('\n');
        if self.delimiter == b' ' {
            return self.source.at(self.span.start..self.span.start + text.len());
        }
        let mut in_quotes = false;
        let mut cells = text.as_bytes().split(|&byte| {
            in_quotes ^= byte == b'"';
            byte == self.delimiter && !in_quotes
        });
        let offset: usize = cells.by_ref().take(index).map(|cell| cell.len() + 1).sum();
        let start = self.span.start + offset.min(text.len());
        self.source.at(start..start + cells.next().map_or(0, <[u8]>::len))
    }
}

/// Drops the space around a cell, and quotes that the space hid from the reader.
fn clean(cell: &str) -> &str {
    if matches!(cell.as_bytes(), [] | [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~']) {
        return cell;
    }
    let trimmed = cell.trim();
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| trimmed.len() < cell.len()).unwrap_or(trimmed)
}
