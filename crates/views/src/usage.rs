//! GPU-hours for a period. `docs/usage.md` defines each field.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::text::{as_text_in_a_spreadsheet, count, hours, money, table};

const LABEL_PREFIX: &str = "label:";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Usage {
    pub from: String,
    pub to: String,
    pub by: Vec<Dimension>,
    #[serde(flatten)]
    pub total: GpuHours,
    pub rows: Vec<UsageRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware: Option<HardwareHours>,
    pub gaps: Vec<Gap>,
    /// How much of the gaps lies in times that have no row.
    #[serde(skip)]
    pub gap_seconds_without_rows: f64,
    /// Whether the figures come from a stored ledger, whose CSV always has the same columns.
    #[serde(skip)]
    pub is_from_a_ledger: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Dimension {
    Month,
    Day,
    Hour,
    Cohort,
    Queue,
    Namespace,
    Model,
    User,
    /// The label with this key.
    Label(String),
}

/// The GPU-hours of one group of jobs. A name is absent if there is none, or the rows are not divided by it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow {
    /// The row's `month`, `day` and `hour`, as far as the rows are divided by those.
    #[serde(flatten)]
    pub times: BTreeMap<String, Option<String>>,
    pub cohort: Option<String>,
    pub queue: Option<String>,
    pub namespace: Option<String>,
    pub model: Option<String>,
    pub user: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Option<String>>,
    #[serde(flatten)]
    pub hours: GpuHours,
    /// How much of the row's time lies in a gap.
    pub gap_seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GpuHours {
    pub jobs: u64,
    /// The sum of the owned, borrowed and lost GPU-hours.
    pub gpu_hours: f64,
    pub owned_gpu_hours: f64,
    pub borrowed_gpu_hours: f64,
    pub lost_gpu_hours: f64,
    pub unqueued_gpu_hours: f64,
    /// The cost of all four. Absent unless every hour among them has a price.
    pub cost: Option<f64>,
}

/// The GPU-hours that the Nodes had, as the sum of the other four.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HardwareHours {
    /// The time from which the Nodes are known.
    pub from: String,
    pub gpu_hours: f64,
    pub used_gpu_hours: f64,
    pub unqueued_gpu_hours: f64,
    pub idle_gpu_hours: f64,
    pub unobserved_gpu_hours: f64,
}

/// A time whose hours may be missing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gap {
    pub from: String,
    pub to: String,
    pub cause: GapCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum GapCause {
    BeforeLedger,
    Unobserved,
    Unreadable,
    NotYetRecorded,
}

impl Dimension {
    /// What the rows are divided by unless the user says otherwise.
    pub const USUAL: [Self; 4] = [Self::Cohort, Self::Queue, Self::Namespace, Self::Model];
    const NAMED: [(Self, &str); 8] = [
        (Self::Month, "month"),
        (Self::Day, "day"),
        (Self::Hour, "hour"),
        (Self::Cohort, "cohort"),
        (Self::Queue, "queue"),
        (Self::Namespace, "namespace"),
        (Self::Model, "model"),
        (Self::User, "user"),
    ];

    /// The dimension's place among the columns. Labels come last.
    pub fn rank(&self) -> usize {
        Self::NAMED.iter().position(|(it, _)| it == self).unwrap_or(Self::NAMED.len())
    }

    fn is_time(&self) -> bool {
        matches!(self, Self::Month | Self::Day | Self::Hour)
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "{LABEL_PREFIX}{key}"),
            _ => f.write_str(Self::NAMED[self.rank()].1),
        }
    }
}

impl FromStr for Dimension {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let label = text.strip_prefix(LABEL_PREFIX).map(str::trim).filter(|it| !it.is_empty());
        let named = Self::NAMED.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        named.map(|(it, _)| it).or(label.map(|it| Self::Label(it.into()))).ok_or(
            "expected cohort, queue, namespace, model, user, hour, day, month, or a label such as label:cost-centre",
        )
    }
}

impl Serialize for Dimension {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl UsageRow {
    pub fn new(hours: GpuHours, gap_seconds: f64) -> Self {
        let (times, cohort, queue, namespace, model, user, labels) = Default::default();
        Self { times, cohort, queue, namespace, model, user, labels, hours, gap_seconds }
    }

    pub fn set_name(&mut self, dimension: &Dimension, name: Option<String>) {
        *match dimension {
            Dimension::Cohort => &mut self.cohort,
            Dimension::Queue => &mut self.queue,
            Dimension::Namespace => &mut self.namespace,
            Dimension::Model => &mut self.model,
            Dimension::User => &mut self.user,
            Dimension::Label(key) => self.labels.entry(key.clone()).or_default(),
            time => self.times.entry(time.to_string()).or_default(),
        } = name;
    }

    pub fn name(&self, dimension: &Dimension) -> Option<&str> {
        match dimension {
            Dimension::Cohort => &self.cohort,
            Dimension::Queue => &self.queue,
            Dimension::Namespace => &self.namespace,
            Dimension::Model => &self.model,
            Dimension::User => &self.user,
            Dimension::Label(key) => self.labels.get(key)?,
            time => self.times.get(&time.to_string())?,
        }
        .as_deref()
    }
}

impl GpuHours {
    fn parts(&self) -> [f64; 4] {
        [self.gpu_hours, self.owned_gpu_hours, self.borrowed_gpu_hours, self.lost_gpu_hours]
    }
}

impl Usage {
    fn has_unqueued(&self) -> bool {
        self.total.unqueued_gpu_hours != 0.0
    }

    /// The rows as CSV. There is no total, since it would be counted twice in a sum.
    pub fn to_csv(&self) -> Result<String, csv::Error> {
        let mut bytes = Vec::new();
        let mut csv = csv::Writer::from_writer(&mut bytes);
        let more = if self.is_from_a_ledger || self.has_unqueued() { 2 } else { 0 };
        let figures =
            ["jobs", "gpuHours", "ownedGpuHours", "borrowedGpuHours", "lostGpuHours", "cost"];
        let figures =
            figures.into_iter().chain(["unqueuedGpuHours", "gapSeconds"].into_iter().take(more));
        csv.write_record(
            self.by.iter().map(Dimension::to_string).chain(figures.map(String::from)),
        )?;
        for row in &self.rows {
            let names = self.by.iter().map(|it| match row.name(it).unwrap_or_default() {
                name if it.is_time() || name.is_empty() => name.into(),
                name => as_text_in_a_spreadsheet(name),
            });
            let parts = row.hours.parts().map(|it| format!("{it:.4}"));
            let cost = row.hours.cost.map(|it| format!("{it:.2}")).unwrap_or_default();
            let last = [
                format!("{:.4}", row.hours.unqueued_gpu_hours),
                row.gap_seconds.ceil().to_string(),
            ];
            let figures = [row.hours.jobs.to_string()].into_iter().chain(parts).chain([cost]);
            csv.write_record(names.chain(figures).chain(last.into_iter().take(more)))?;
        }
        if self.gap_seconds_without_rows > 0.0 && more > 0 {
            // Its figures are empty, since they are not known to be zero.
            let empty = std::iter::repeat_n(String::new(), self.by.len() + 7);
            csv.write_record(empty.chain([self.gap_seconds_without_rows.ceil().to_string()]))?;
        }
        drop(csv);
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn table(&self) -> String {
        let has_prices = self.rows.iter().any(|it| it.hours.cost.is_some());
        let line = |names: Vec<&str>, it: &GpuHours| {
            let unqueued = self.has_unqueued().then(|| hours(it.unqueued_gpu_hours));
            let cost = has_prices.then(|| it.cost.map_or("-".into(), money));
            let names = names.into_iter().map(String::from).chain([count(it.jobs)]);
            names.chain(it.parts().map(hours)).chain(unqueued).chain(cost).collect::<Vec<_>>()
        };
        let rows = self.rows.iter().map(|row| {
            line(self.by.iter().map(|it| row.name(it).unwrap_or("-")).collect(), &row.hours)
        });
        let all = ["(all)"].into_iter().chain(std::iter::repeat("")).take(self.by.len()).collect();
        let figures = ["jobs", "gpu-hours", "owned", "borrowed", "lost"].into_iter();
        let figures = figures
            .chain(self.has_unqueued().then_some("unqueued"))
            .chain(has_prices.then_some("cost"));
        let header = self.by.iter().map(Dimension::to_string).chain(figures.map(String::from));
        table(
            header.map(|it| it.to_uppercase()),
            self.by.len(),
            rows.chain([line(all, &self.total)]),
        )
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { from, to, .. } = self;
        match (self.rows.is_empty(), self.gaps.is_empty()) {
            (true, true) => writeln!(f, "No job held a GPU from {from} to {to}.")?,
            (true, false) => writeln!(f, "No GPU-hour is recorded from {from} to {to}.")?,
            (false, _) => writeln!(f, "From {from} to {to}:\n\n{}", self.table())?,
        }
        let Some(it) = &self.hardware else { return Ok(()) };
        let since =
            if it.from == *from { "The".into() } else { format!("From {} on, the", it.from) };
        let [all, used, unqueued] =
            [it.gpu_hours, it.used_gpu_hours, it.unqueued_gpu_hours].map(hours);
        write!(
            f,
            "\n{since} Nodes had {all} GPU-hours: {used} used in queues, {unqueued} unqueued, "
        )?;
        match it.idle_gpu_hours {
            idle if idle <= -0.05 => write!(f, "which is {} more than that", hours(-idle))?,
            idle => write!(f, "{} idle", hours(idle))?,
        }
        if it.unobserved_gpu_hours > 0.0 {
            write!(f, ", {} not observed", hours(it.unobserved_gpu_hours))?;
        }
        writeln!(f, ".")
    }
}
