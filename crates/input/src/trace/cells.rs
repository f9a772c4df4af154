//! Reads the values in one row of a trace, and reports those that are wrong.

use quotum_api::{MILLI_PER_GPU, Quantity};

use super::Demand;
use super::column::Column;
use super::dialect::Dialect;
use super::header::{Derived, Header};
use super::mapping::Feed;
use super::names::{label_key, label_value};
use super::records::Record;
use crate::diagnostics::{Diagnostic, Diagnostics, Severity};
use crate::limits::{MAX_GPUS, MAX_PODS};
use crate::time::{self, Moment, Refusal};

const NOT_A_TIME: Refusal = Refusal {
    message: "is not a time",
    hint: "write seconds, such as `5400` or `0.25`, or give a unit, such as `1h30m`",
};

const NOT_A_SUBMISSION: Refusal = Refusal {
    message: "is not a time or a date",
    hint: "write seconds (`5400`), a duration (`1h30m`) or a date (`2026-01-31 09:00`)",
};
const AMBIGUOUS_POINT: Refusal = Refusal {
    message: "is ambiguous: where `;` separates cells, a point may mark thousands",
    hint: "save the file without thousands separators, or separate its cells with commas",
};

const TOO_LATE: &str = "is more than 100 years from the start";

const NOT_GPUS: Refusal = Refusal {
    message: "is not a number of gpus",
    hint: "write a number from 0 to a billion, such as `8` or `0.5`",
};

const NOT_A_TOPOLOGY: Refusal = Refusal {
    message: "is not a topology request",
    hint: "write a level such as `rack`, `preferred:rack` or `required:rack`, or `unconstrained`",
};

/// Reads the cells of one record. Each reading method gives `None` once it has reported why.
pub(super) struct Cells<'r, 'a> {
    pub header: &'r Header,
    pub record: &'r Record<'a>,
    pub derived: &'r Derived,
    pub diagnostics: &'r mut Diagnostics,
}

impl<'r> Cells<'r, '_> {
    /// The columns that [`Self::demand`] reads.
    pub const DEMAND: [Column; 6] = [
        Column::Gpus,
        Column::Pods,
        Column::Cpu,
        Column::Memory,
        Column::GpuModel,
        Column::Topology,
    ];

    /// The text of a column, which is empty if the trace has no such column.
    pub fn text(&self, column: Column) -> &'r str {
        self.header.text(column, self.record, self.derived)
    }

    pub fn required(&mut self, column: Column) -> Option<&'r str> {
        match self.text(column) {
            "" => self.report(column, || {
                (
                    "no value".into(),
                    "fill it in, or start the line with `#` to leave the row out".into(),
                )
            }),
            text => Some(text),
        }
    }

    /// The text of a number, unless its point may mark thousands. Spreadsheets separate cells with `;` in the countries
    /// where `3.600` is three thousand six hundred.
    fn numeral(&mut self, column: Column) -> Option<&'r str> {
        let text = self.required(column)?;
        if self.may_mark_thousands(column) {
            return self.refuse(column, AMBIGUOUS_POINT);
        }
        Some(text)
    }

    pub fn may_mark_thousands(&self, column: Column) -> bool {
        let mut positions = self.header.feed(column).into_iter().flat_map(Feed::positions);
        self.record.delimiter == b';'
            && positions.any(|at| may_mark_thousands(self.record.cell(*at)))
    }

    /// Whether the record lines up with the header. If not, its values mean nothing.
    pub fn check_shape(&mut self) -> bool {
        let width = self.header.titles().len();
        let (index, message, hint) = if let Some(index) = self.record.unclosed_cell() {
            (
                index,
                "this quote is not closed",
                "close it, and write a quote inside a value as `\"\"`",
            )
        } else if let Some(index) = self.record.filled_cell_from(width) {
            (
                index,
                "the row has more cells than the header",
                "put quotes around a value that contains the separator",
            )
        } else if self.header.dialect == Dialect::Slurm && self.record.width() < width {
            (width, "the row has fewer cells than the header", "the file may have been cut short")
        } else {
            return true;
        };
        let error = || Diagnostic::error(message).at(self.record.cell_location(index)).hint(hint);
        self.diagnostics.push_with(Severity::Error, error);
        false
    }

    /// Reads the submission. `previous` is that of the row before, which helps to place a time that occurs twice.
    pub fn submission(&mut self, previous: Option<i64>) -> Option<Moment> {
        if self.derived.submission.is_some() {
            return self.derived.submission;
        }
        let text = self.required(Column::Submit)?;
        if !time::resembles_date(text) {
            return self.time(Column::Submit).map(Moment::offset);
        }
        match Moment::of_date(text, self.header.zone.as_ref(), previous) {
            Ok(date) => Some(date),
            Err(refusal) => self.refuse(Column::Submit, refusal),
        }
    }

    pub fn time(&mut self, column: Column) -> Option<i64> {
        match time::milliseconds(self.numeral(column)?) {
            Ok(milliseconds) => Some(milliseconds),
            Err(time::NOT_A_DURATION) if column == Column::Submit => {
                self.refuse(column, NOT_A_SUBMISSION)
            }
            Err(time::TOO_LONG) if column == Column::Submit => {
                let (text, at) = (self.text(column), self.header.position(column));
                let title = at.map_or("TITLE", |at| &self.header.titles()[at]);
                let hint = || {
                    format!(
                        "give its unit, as in `--column submit={title}:ms`; there are also `us`, `ns` and `unix-ms`"
                    )
                };
                self.report(column, || (format!("`{text}` {TOO_LATE}"), hint()))
            }
            Err(time::NOT_A_DURATION) => self.refuse(column, NOT_A_TIME),
            Err(refusal) => self.refuse(column, refusal),
        }
    }

    pub fn demand(&mut self) -> Option<Demand> {
        let gpus = self.milli_gpus();
        let pods = match self.text(Column::Pods) {
            "" => Some(1),
            _ => self.count(Column::Pods, 1, MAX_PODS),
        };
        let (cpu, memory) = (self.quantity(Column::Cpu), self.quantity(Column::Memory));
        let (gpus, pods) = (gpus?, pods?);
        if gpus % pods != 0
            || (pods > 1 && gpus / pods > MILLI_PER_GPU && gpus / pods % MILLI_PER_GPU != 0)
        {
            let hint = "`gpus` is the whole job's, and every pod gets as many whole ones, or the same part of one";
            let gpus = self.text(Column::Gpus);
            return self.report(Column::Gpus, || {
                (format!("{gpus} cannot be divided among {pods} pods"), hint.into())
            });
        }
        let topology = self.text(Column::Topology).split_once(':');
        if topology.is_some_and(|(mode, level)| {
            !matches!(mode, "required" | "preferred") || level.trim().is_empty()
        }) {
            return self.refuse(Column::Topology, NOT_A_TOPOLOGY);
        }
        let given = |column| Some(self.text(column)).filter(|text| !text.is_empty());
        let models = given(Column::GpuModel).and_then(|text| {
            let models = text.split('|').filter(|it| !it.trim().is_empty()).map(label_value);
            Some(models.collect::<Vec<_>>().join("|")).filter(|it| !it.is_empty())
        });
        let topology = given(Column::Topology).map(|text| match topology {
            Some((mode, level)) => format!("{mode}:{}", label_key(level)),
            None => label_key(text),
        });
        Some(Demand {
            pods: pods as u32,
            milli_gpus: gpus,
            cpu: cpu?,
            memory: memory?,
            gpu_model: models,
            topology,
            recorded_gpus: Vec::new(),
        })
    }

    /// Reads the GPUs to the nearest thousandth. An amount above zero never rounds to zero.
    fn milli_gpus(&mut self) -> Option<i64> {
        let gpus = self.numeral(Column::Gpus)?.parse::<f64>().ok();
        match gpus.filter(|it| (0.0..=MAX_GPUS as f64).contains(it)) {
            Some(gpus) => {
                Some(((gpus * MILLI_PER_GPU as f64).round() as i64).max((gpus > 0.0).into()))
            }
            None => self.refuse(Column::Gpus, NOT_GPUS),
        }
    }

    fn count(&mut self, column: Column, least: i64, most: i64) -> Option<i64> {
        let text = self.numeral(column)?;
        whole_number(text).filter(|count| (least..=most).contains(count)).or_else(|| {
            let hint = || format!("write a whole number from {least} to {most}");
            self.report(column, || {
                (format!("`{text}` is not a number of {}", column.name()), hint())
            })
        })
    }

    fn quantity(&mut self, column: Column) -> Option<Option<Quantity>> {
        let text = self.text(column);
        let message = match text.parse() {
            _ if text.is_empty() => return Some(None),
            Ok(_) if text.starts_with('-') => "is negative",
            Ok(quantity) => return Some(Some(quantity)),
            Err(_) => "is not a quantity",
        };
        self.refuse(
            column,
            Refusal { message, hint: "write it as Kubernetes does, such as `8`, `500m` or `64Gi`" },
        )
    }

    pub fn refuse<T>(&mut self, column: Column, refusal: Refusal) -> Option<T> {
        let text = self.text(column);
        self.report(column, || (format!("`{text}` {}", refusal.message), refusal.hint.into()))
    }

    /// Reports an error in a cell. `word` gives the message and the hint.
    pub fn report<T>(
        &mut self,
        column: Column,
        word: impl FnOnce() -> (String, String),
    ) -> Option<T> {
        self.diagnostics.push_with(Severity::Error, || {
            let (message, hint) = word();
            let location =
                self.record.cell_location(self.header.position(column).unwrap_or_default());
            Diagnostic::error(format!("{}: {message}", column.name())).at(location).hint(hint)
        });
        None
    }
}

/// Reads an integer. It also takes `4.0`, which is how data frames write a column of integers that has gaps, and a
/// spreadsheet's `4E+00`.
pub(super) fn whole_number(text: &str) -> Option<i64> {
    if text.contains(['e', 'E']) {
        return text.parse::<f64>().ok().filter(|it| it.fract() == 0.0).map(|it| it as i64);
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
}

fn may_mark_thousands(text: &str) -> bool {
    text.split_once('.').is_some_and(|(head, tail)| {
        matches!(head.parse(), Ok(1..1000)) && tail.len() == 3 && tail.parse::<u16>().is_ok()
    })
}
