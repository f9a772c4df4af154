//! Splits sacct's lines into cells.
//!
//! sacct quotes nothing, so a field that people write may hold `|` or a line break. The fields around it have a
//! known form, which nearly always leaves only one way to read the row.

use std::cell::OnceCell;

use csv::StringRecord;
use foldhash::HashSet;

use super::export::FIELDS;
use super::id::{JobId, is_title_of_id};
use crate::time;
use crate::trace::header::Header;
use crate::trace::mapping::is_blank;

/// How many separators and lines the fields of one row may hold.
const MAX_EXTRA_CELLS: usize = 1000;
const MAX_LINES: usize = 200;

/// What a field can hold.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Anything, the separator too.
    Text,
    Id,
    Time,
    /// A number or a duration, or a word such as `UNLIMITED`.
    Number,
    Resources,
    State,
    /// The name of an account or the like, which other rows have too.
    Name,
    Other,
}

impl Form {
    fn of(title: &str) -> Self {
        match title {
            "jobname" | "constraints" | "submitline" | "comment" | "admincomment"
            | "systemcomment" | "workdir" | "container" | "extra" | "licenses" | "wckey"
            | "stdin" | "stdout" | "stderr" => Self::Text,
            "jobid" | "jobidraw" => Self::Id,
            "submit" | "eligible" | "start" | "end" => Self::Time,
            "elapsed" | "elapsedraw" | "timelimit" | "timelimitraw" | "suspended" | "cputime"
            | "cputimeraw" | "nnodes" | "ncpus" | "alloccpus" | "allocnodes" | "reqcpus"
            | "reqnodes" | "exitcode" | "derivedexitcode" | "priority" | "uid" | "gid"
            | "dbindex" => Self::Number,
            "alloctres" | "reqtres" => Self::Resources,
            "state" => Self::State,
            "account" | "user" | "group" | "partition" | "cluster" | "qos" => Self::Name,
            _ => Self::Other,
        }
    }

    fn fits(self, cell: &str) -> bool {
        let is_number = || cell.starts_with(|it: char| it.is_ascii_digit());
        match self {
            Self::Text | Self::Other => true,
            Self::Id => cell.split('.').next().is_some_and(|it| JobId::parse(it, "").is_some()),
            Self::Time => {
                matches!(cell, "Unknown" | "None")
                    || time::resembles_date(cell)
                    || cell.parse::<u64>().is_ok_and(|it| it >= 1_000_000_000)
            }
            Self::Number => {
                is_number()
                    || is_blank(cell)
                    || matches!(cell, "UNLIMITED" | "Partition_Limit" | "INVALID")
            }
            Self::Resources => {
                cell.is_empty() || cell.split(',').all(|it| it.contains('=') && !it.contains(' '))
            }
            Self::State => cell.bytes().take(4).filter(u8::is_ascii_uppercase).count() == 4,
            Self::Name => !cell.contains([' ', '\n']),
        }
    }
}

pub struct Lines<'a> {
    /// The export, from its header on.
    text: &'a str,
    forms: Vec<Form>,
    /// Whether each field is read. The others may remain in doubt.
    is_read: Vec<bool>,
    /// Whether lines end in a separator, as with `--parsable`.
    has_last_bar: bool,
    /// The position and text of the names in all rows that are beyond doubt, once a row has needed them.
    names: OnceCell<HashSet<(usize, &'a str)>>,
}

/// The part of the text that one record took.
pub struct Split {
    pub length: usize,
    pub lines: usize,
    pub is_ambiguous: bool,
}

enum Reading {
    /// The index of the first piece of each field, and then the number of pieces.
    One(Vec<usize>),
    Several,
    None,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str, header: &Header) -> Self {
        let titles = header.titles();
        let is_read =
            |(at, title): (usize, &String)| header.is_used(at) || FIELDS.contains(&&**title);
        Self {
            text,
            forms: titles.iter().map(|it| Form::of(it)).collect(),
            is_read: titles.iter().enumerate().map(is_read).collect(),
            has_last_bar: text.lines().next().is_some_and(|it| it.trim_end().ends_with('|')),
            names: OnceCell::new(),
        }
    }

    /// Splits the record at the start of `rest`, which is not empty. A line that is no record gives no cells.
    pub fn split(&self, rest: &'a str, cells: &mut StringRecord) -> Split {
        let mut lines = rest.split_inclusive('\n');
        let first = lines.next().unwrap_or_default();
        let mut split = Split { length: first.len(), lines: 1, is_ambiguous: false };
        cells.clear();
        cells.extend(self.pieces(first));
        // The name of a job may start with `#`.
        let is_comment = first.trim_start().starts_with('#')
            && !(self.forms.first() == Some(&Form::Text) && self.starts_row(first, false));
        let is_blank = first.bytes().all(|it| it == b'|' || it.is_ascii_whitespace());
        if is_comment || is_blank {
            cells.clear();
            return split;
        }
        let is_header = || cells.iter().any(is_title_of_id);
        if !self.forms.contains(&Form::Text) || (cells.len() != self.forms.len() && is_header()) {
            return split;
        }
        split.is_ambiguous = cells.len() != self.forms.len() && !self.read(first, cells);
        // The lines that start no row belong to a field of this one, if it is unfinished or its last field is text.
        for line in lines.take(MAX_LINES) {
            let is_open = split.is_ambiguous || self.forms.last() == Some(&Form::Text);
            if !is_open || self.starts_row(line, split.is_ambiguous) {
                break;
            }
            (split.length, split.lines) = (split.length + line.len(), split.lines + 1);
            split.is_ambiguous = split.is_ambiguous && !self.read(&rest[..split.length], cells);
        }
        split
    }

    fn pieces<'t>(&self, row: &'t str) -> impl Iterator<Item = &'t str> + use<'t> {
        let row = row.trim_end();
        row.strip_suffix('|').filter(|_| self.has_last_bar).unwrap_or(row).split('|')
    }

    /// Whether a line starts a row or a header, however damaged. The rest of a row that `is_unfinished` may have an ID
    /// or times too, so it takes more to end one.
    fn starts_row(&self, line: &str, is_unfinished: bool) -> bool {
        let pieces: Vec<_> = self.pieces(line).collect();
        let id = self.forms.iter().position(|it| *it == Form::Id).unwrap_or_default();
        let fits_beyond_id = pieces.len() > id + 1
            && self.forms.iter().zip(&pieces).take(id + 2).all(|(form, it)| form.fits(it.trim()));
        let has_date = || pieces.len() > 2 && pieces.iter().any(|it| time::date(it).is_ok());
        pieces.iter().copied().any(is_title_of_id)
            || (fits_beyond_id && !(is_unfinished && self.forms[..id].contains(&Form::Text)))
            || (!is_unfinished && has_date())
            || !matches!(self.readings(&pieces, false), Reading::None)
    }

    /// Fills in the cells of a row that has too many or too few, if there is one way to.
    fn read(&self, row: &str, cells: &mut StringRecord) -> bool {
        let pieces: Vec<_> = self.pieces(row).collect();
        let reading = match self.readings(&pieces, false) {
            Reading::Several => self.readings(&pieces, true),
            reading => reading,
        };
        let Reading::One(starts) = reading else { return false };
        cells.clear();
        cells.extend(starts.windows(2).map(|it| pieces[it[0]..it[1]].join("|").replace('\n', " ")));
        true
    }

    /// The ways to give each field one piece that fits it, or a text field several.
    fn readings(&self, pieces: &[&str], names_are_known: bool) -> Reading {
        let width = self.forms.len();
        let Some(extra) = pieces.len().checked_sub(width).filter(|it| *it <= MAX_EXTRA_CELLS)
        else {
            return Reading::None;
        };
        let fits = |field: usize, shift: usize| {
            let (form, piece) = (self.forms[field], pieces[field + shift].trim());
            let must_be_known = names_are_known && form == Form::Name && self.is_read[field];
            form.fits(piece) && (!must_be_known || self.names().contains(&(field, piece)))
        };
        // `can_end[field][shift]` says whether the fields from this one on fit, if those before took `shift` extra pieces.
        let mut can_end = vec![vec![false; extra + 1]; width + 1];
        can_end[width][extra] = true;
        for field in (0..width).rev() {
            for shift in (0..=extra).rev() {
                let takes_more =
                    self.forms[field] == Form::Text && shift < extra && can_end[field][shift + 1];
                can_end[field][shift] =
                    takes_more || (can_end[field + 1][shift] && fits(field, shift));
            }
        }
        if !can_end[0][0] {
            return Reading::None;
        }
        let (mut shifts, mut starts) = (vec![0], Vec::new());
        for (field, form) in self.forms.iter().enumerate() {
            let first = field + shifts[0];
            starts.push(first);
            if *form == Form::Text {
                shifts = (shifts[0]..=extra).filter(|it| can_end[field + 1][*it]).collect();
            } else if self.is_read[field]
                && shifts.iter().any(|it| pieces[field + it] != pieces[first])
            {
                return Reading::Several;
            }
        }
        starts.push(pieces.len());
        Reading::One(starts)
    }

    fn names(&self) -> &HashSet<(usize, &'a str)> {
        self.names.get_or_init(|| {
            let rows =
                self.text.lines().skip(1).filter(|it| self.pieces(it).count() == self.forms.len());
            let cells = rows.flat_map(|it| self.pieces(it).map(str::trim).enumerate());
            cells.filter(|(at, name)| self.forms[*at] == Form::Name && !name.is_empty()).collect()
        })
    }
}
