//! Where a column comes from in a log that calls it something else.

use std::str::FromStr;

use jiff::Timestamp;
use quotum_api::suggest;

use super::header::Column;
use super::records::Record;
use crate::time;

/// One `--column`, such as `submit=submit_time:ms`.
#[derive(Clone, Debug)]
pub struct ColumnRule {
    pub(super) column: Column,
    /// One title, two with `*` or `-` between them, or a constant after `=`.
    pub(super) expression: String,
    pub(super) unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    AsWritten,
    /// A number is multiplied by this, and the suffix appended.
    Scaled(f64, &'static str),
    /// The number is a time since 1970, in units of this many seconds.
    Unix(f64),
    /// The GPUs in a list of Slurm's trackable resources.
    Tres,
}

const UNITS: [(&str, Unit); 14] = [
    ("ns", Unit::Scaled(1e-9, "")),
    ("us", Unit::Scaled(1e-6, "")),
    ("ms", Unit::Scaled(1e-3, "")),
    ("s", Unit::Scaled(1.0, "")),
    ("m", Unit::Scaled(60.0, "")),
    ("h", Unit::Scaled(3600.0, "")),
    ("d", Unit::Scaled(86_400.0, "")),
    ("unix", Unit::Unix(1.0)),
    ("unix-ms", Unit::Unix(1e-3)),
    ("milli", Unit::Scaled(1e-3, "")),
    ("Ki", Unit::Scaled(1.0, "Ki")),
    ("Mi", Unit::Scaled(1.0, "Mi")),
    ("Gi", Unit::Scaled(1.0, "Gi")),
    ("tres", Unit::Tres),
];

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
        let unit = rest
            .rsplit_once(':')
            .and_then(|(rest, name)| Some((rest, UNITS.iter().find(|it| it.0 == name)?.1)));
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

    pub(super) fn units() -> String {
        UNITS.map(|(name, _)| name).join(", ")
    }
}

impl Feed {
    /// The cell that a mistake is shown at.
    pub fn position(&self) -> Option<usize> {
        match self {
            Self::Cell(at, _) | Self::Product([at, _], _) | Self::Difference([at, _], _) => {
                Some(*at)
            }
            Self::Constant(_) => None,
        }
    }

    /// The column's value in a record. Absent for a job that never ran. What cannot be worked out is passed on as text,
    /// to be refused later.
    pub fn read(&self, record: &Record) -> Option<String> {
        let number = |at: usize| {
            let text = record.cell(at);
            text.parse()
                .ok()
                .or_else(|| Some(time::date(text).ok()?.as_millisecond() as f64 / 1000.0))
        };
        let combine =
            |[left, right]: [usize; 2], sign: char, unit: Unit| match (number(left), number(right))
            {
                (Some::<f64>(a), Some(b)) => {
                    unit.apply(&if sign == '*' { a * b } else { a - b }.to_string())
                }
                _ => format!("{} {sign} {}", record.cell(left), record.cell(right)),
            };
        Some(match self {
            Self::Cell(at, unit) => unit.apply(record.cell(*at)),
            Self::Product(cells, unit) => combine(*cells, '*', *unit),
            Self::Difference(cells, _) if cells.iter().any(|it| record.cell(*it).is_empty()) => {
                return None;
            }
            // The time between two dates has a unit already.
            Self::Difference(cells, _) if time::resembles_date(record.cell(cells[0])) => {
                combine(*cells, '-', Unit::Scaled(1.0, ""))
            }
            Self::Difference(cells, unit) => combine(*cells, '-', *unit),
            Self::Constant(text) => text.clone(),
        })
    }
}

impl Unit {
    fn apply(self, text: &str) -> String {
        match (self, text.parse::<f64>()) {
            (Self::Scaled(factor, suffix), Ok(number)) => {
                format!("{}{suffix}", (number * factor * 1e6).round() / 1e6)
            }
            (Self::Unix(factor), Ok(number)) => {
                Timestamp::from_millisecond((number * factor * 1000.0).round() as i64)
                    .map_or(text.into(), |it| it.to_string())
            }
            (Self::Tres, _) => gpus_in(text),
            _ => text.into(),
        }
    }
}

/// The GPUs in a list of Slurm's trackable resources. `gres/gpu` is the total. Where only models are tracked, as in
/// `gres/gpu:a100`, they add up.
fn gpus_in(tres: &str) -> String {
    let is_whole = |entry: &str| entry.contains('=') || tres.is_empty();
    if !tres.split(',').all(is_whole) {
        return tres.into();
    }
    let entries = tres.split(',').filter_map(|it| it.split_once('='));
    let total =
        entries.clone().find(|(name, _)| *name == "gres/gpu").map(|(_, count)| count.to_owned());
    let by_model = entries
        .filter(|(name, _)| name.starts_with("gres/gpu:"))
        .map(|(_, count)| count.parse::<u32>().map(u64::from));
    total.unwrap_or_else(|| {
        by_model.sum::<Result<u64, _>>().map_or(tres.into(), |it| it.to_string())
    })
}
