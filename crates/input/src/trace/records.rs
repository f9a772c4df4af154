//! Splits a trace into records, and knows where each record and cell is written.

use std::ops::Range;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::dialect::Dialect;
use crate::source::{Location, Source};

pub(super) struct Records<'a> {
    reader: Reader<&'a [u8]>,
    /// Where the reader's input starts: its offset in the source, and the lines before it.
    start: (usize, usize),
    record: Record<'a>,
    /// Runs of white space separate the cells, and `;` starts a comment.
    is_spaced: bool,
}

pub(super) struct Record<'a> {
    source: &'a Source,
    pub delimiter: u8,
    cells: StringRecord,
    span: Range<usize>,
    pub line: usize,
}

impl<'a> Records<'a> {
    pub fn new(source: &'a Source, offset: usize, delimiter: u8, dialect: Dialect) -> Self {
        // sacct itself quotes nothing, and a comment of a job may have a stray quote.
        let is_as_sacct_wrote = delimiter == b'|' && !source.text[offset..].starts_with('"');
        let has_quotes =
            dialect == Dialect::Csv || (dialect == Dialect::Slurm && !is_as_sacct_wrote);
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .comment(Some(b'#'))
            .quoting(has_quotes)
            .delimiter(delimiter)
            .from_reader(&source.text.as_bytes()[offset..]);
        let line = source.at(offset..offset).line();
        let record =
            Record { source, delimiter, cells: StringRecord::new(), span: offset..offset, line };
        Self { reader, start: (offset, line - 1), record, is_spaced: dialect == Dialect::Swf }
    }

    /// The next record that has anything in it.
    pub fn next_record(&mut self) -> Option<&Record<'a>> {
        let (offset, lines_before) = self.start;
        let record = &mut self.record;
        loop {
            let mut line = lines_before + self.reader.position().line() as usize;
            // Reading valid text from memory, with rows of any length, cannot fail.
            self.reader.read_record(&mut record.cells).ok().filter(|&found| found)?;
            let end = offset + self.reader.position().byte() as usize;

            // The reader counts the blank lines and comments before a record as part of it.
            let mut text = record.source.text.get(record.span.end..end)?;
            while text.starts_with(['\n', '#']) {
                text = text.split_once('\n').map_or("", |(_, rest)| rest);
                line += 1;
            }
            (record.span, record.line) = (end - text.len()..end, line);
            if self.is_spaced {
                record.cells = text.split(';').take(1).flat_map(str::split_whitespace).collect();
            }
            if record.cells().any(|cell| !cell.is_empty()) && !text.trim_start().starts_with('#') {
                return Some(record);
            }
        }
    }
}

impl<'a> Record<'a> {
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(clean)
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
    let trimmed = cell.trim();
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| trimmed.len() < cell.len()).unwrap_or(trimmed)
}
