//! Where a column comes from in a log that calls it something else.

use std::str::FromStr;

use jiff::tz::TimeZone;
use quotum_api::suggest;

use super::column::Column;
use super::records::Record;
use super::unit::Unit;
use crate::time::{self, Moment};

/// One `--column`, such as `submit=submit_time:ms`.
#[derive(Clone, Debug)]
pub struct ColumnRule {
    pub(super) column: Column,
    /// One title, two with `*` or `-` between them, or a constant after `=`.
    pub(super) expression: String,
    pub(super) unit: Unit,
}

impl FromStr for ColumnRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, rest) = text
            .split_once('=')
            .filter(|(_, it)| !it.is_empty())
            .ok_or("write it as COLUMN=TITLE, such as submit=submit_time:ms")?;
        let column = Column::titled(name).ok_or_else(|| {
            let all = Column::ALL.map(Column::name);
            let hint = suggest(name, all)
                .map_or_else(|| format!("one of {}", all.join(", ")), |it| format!("`{it}`"));
            format!("there is no column `{name}`; did you mean {hint}?")
        })?;
        let unit = rest.rsplit_once(':').and_then(|(rest, name)| Some((rest, Unit::named(name)?)));
        let (expression, unit) =
            unit.filter(|_| !rest.starts_with('=')).unwrap_or((rest, Unit::AsWritten));
        Ok(Self { column, expression: expression.into(), unit })
    }
}

#[derive(Clone, Debug)]
pub(super) enum Feed {
    Cell(usize, Unit),
    Product([usize; 2], Unit),
    Difference([usize; 2], Unit),
    Constant(String),
}

impl ColumnRule {
    /// Every title that the rule's expression may refer to.
    pub(super) fn titles(&self) -> impl Iterator<Item = &str> {
        self.expression.split(['*', '-']).chain([&*self.expression])
    }

    /// Resolves the rule against the positions of a log's titles. `{file}` in a constant stands for `stem`.
    pub(super) fn feed(
        &self,
        position: impl Fn(&str) -> Option<usize>,
        stem: &str,
    ) -> Option<Feed> {
        let (text, unit) = (&*self.expression, self.unit);
        let pair = |sign| {
            let mut splits = text.match_indices(sign).map(|(at, _)| (&text[..at], &text[at + 1..]));
            splits.find_map(|(left, right)| Some([position(left)?, position(right)?]))
        };
        match text.strip_prefix('=') {
            Some(constant) => Some(Feed::Constant(constant.replace("{file}", stem))),
            None => (position(text).map(|it| Feed::Cell(it, unit)))
                .or_else(|| Some(Feed::Product(pair('*')?, unit)))
                .or_else(|| Some(Feed::Difference(pair('-')?, unit)))
                .or_else(|| text.parse::<f64>().ok().map(|_| Feed::Constant(unit.apply(text)))),
        }
    }
}

impl Feed {
    /// The cells that are read. A mistake is shown at the first.
    pub fn positions(&self) -> &[usize] {
        match self {
            Self::Cell(at, _) => std::slice::from_ref(at),
            Self::Product(cells, _) | Self::Difference(cells, _) => cells,
            Self::Constant(_) => &[],
        }
    }

    /// The column's value in a record. What cannot be worked out is passed on as text, to be refused later.
    pub fn read(&self, record: &Record, zone: Option<&TimeZone>) -> String {
        match *self {
            Self::Cell(at, unit) => unit.apply(record.cell(at)),
            Self::Product(cells, unit) => {
                let [left, right] = cells.map(|at| record.cell(at));
                match (left.parse::<f64>(), right.parse::<f64>()) {
                    (Ok(left), Ok(right)) => unit.apply(&(left * right).to_string()),
                    _ => format!("{left} * {right}"),
                }
            }
            Self::Difference(cells, unit) => match cells.map(|at| record.cell(at)) {
                cells if cells.iter().any(|it| is_blank(it)) => String::new(),
                [left, right] => difference(left, right, unit, zone)
                    .unwrap_or_else(|| format!("{left} - {right}")),
            },
            Self::Constant(ref text) => text.clone(),
        }
    }
}

fn difference(left: &str, right: &str, unit: Unit, zone: Option<&TimeZone>) -> Option<String> {
    let between_dates = |end: &str, start: &str| {
        let start = Moment::of_date(start, zone, None).ok()?.milliseconds;
        let end = Moment::of_date(end, zone, Some(start)).ok()?.milliseconds;
        Some(((end - start) as f64 / 1000.0).to_string())
    };
    if unit.is_of_dates() {
        between_dates(&unit.apply(left), &unit.apply(right))
    } else if time::resembles_date(left) || time::resembles_date(right) {
        // The time between two dates has a unit already. A number beside a date is one too.
        between_dates(&Unit::Unix(1.0).apply(left), &Unit::Unix(1.0).apply(right))
    } else {
        Some(unit.apply(&(left.parse::<f64>().ok()? - right.parse::<f64>().ok()?).to_string()))
    }
}

/// Whether a cell has no value, in the words of sacct, a database or a data frame.
pub(super) fn is_blank(cell: &str) -> bool {
    const WORDS: [&str; 9] = ["", "Unknown", "None", "null", "\\N", "NaN", "NaT", "NA", "N/A"];
    !cell.starts_with(|it: char| it.is_ascii_digit())
        && WORDS.iter().any(|it| it.eq_ignore_ascii_case(cell))
}
