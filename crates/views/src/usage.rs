//! GPU-hours for a period. `docs/usage.md` defines each field.

use std::fmt;

use serde::Serialize;

use crate::text::{as_text_in_a_spreadsheet, count, hours, money, table};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Usage {
    pub from: String,
    pub to: String,
    pub by: Vec<Dimension>,
    #[serde(flatten)]
    pub total: GpuHours,
    pub rows: Vec<UsageRow>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Dimension {
    Cohort,
    Queue,
    Namespace,
    Model,
}

/// The GPU-hours of one group of jobs. A name is absent if there is none, or the rows are not divided by it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UsageRow {
    pub cohort: Option<String>,
    pub queue: Option<String>,
    pub namespace: Option<String>,
    pub model: Option<String>,
    #[serde(flatten)]
    pub hours: GpuHours,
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
    /// The cost of the GPU-hours. Absent unless every model among them has a price.
    pub cost: Option<f64>,
}

impl Dimension {
    pub const ALL: [Self; 4] = [Self::Cohort, Self::Queue, Self::Namespace, Self::Model];

    pub fn name(self) -> &'static str {
        ["cohort", "queue", "namespace", "model"][self as usize]
    }
}

impl UsageRow {
    fn name(&self, dimension: Dimension) -> Option<&str> {
        [&self.cohort, &self.queue, &self.namespace, &self.model][dimension as usize].as_deref()
    }
}

impl GpuHours {
    fn parts(&self) -> [f64; 4] {
        [self.gpu_hours, self.owned_gpu_hours, self.borrowed_gpu_hours, self.lost_gpu_hours]
    }
}

impl Usage {
    /// The rows as CSV. There is no total, since it would be counted twice in a sum.
    pub fn to_csv(&self) -> Result<String, csv::Error> {
        let mut bytes = Vec::new();
        let mut csv = csv::Writer::from_writer(&mut bytes);
        let figures =
            ["jobs", "gpuHours", "ownedGpuHours", "borrowedGpuHours", "lostGpuHours", "cost"];
        csv.write_record(self.by.iter().map(|it| it.name()).chain(figures))?;
        for row in &self.rows {
            let names = self
                .by
                .iter()
                .map(|it| row.name(*it).map(as_text_in_a_spreadsheet).unwrap_or_default());
            let parts = row.hours.parts().map(|it| format!("{it:.4}"));
            let cost = row.hours.cost.map(|it| format!("{it:.2}")).unwrap_or_default();
            csv.write_record(names.chain([row.hours.jobs.to_string()]).chain(parts).chain([cost]))?;
        }
        drop(csv);
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.rows.is_empty() {
            return writeln!(f, "No job held a GPU from {} to {}.", self.from, self.to);
        }
        let has_prices = self.rows.iter().any(|it| it.hours.cost.is_some());
        let line = |names: Vec<&str>, it: &GpuHours| {
            let cost = has_prices.then(|| it.cost.map_or("-".into(), money));
            let names = names.into_iter().map(String::from);
            names
                .chain([count(it.jobs)])
                .chain(it.parts().map(hours))
                .chain(cost)
                .collect::<Vec<_>>()
        };
        let rows = self.rows.iter().map(|row| {
            line(self.by.iter().map(|it| row.name(*it).unwrap_or("-")).collect(), &row.hours)
        });
        let all = ["(all)", "", "", ""].into_iter().take(self.by.len()).collect();
        let figures = ["jobs", "gpu-hours", "owned", "borrowed", "lost"]
            .into_iter()
            .chain(has_prices.then_some("cost"));
        let header = self.by.iter().map(|it| it.name()).chain(figures).map(str::to_uppercase);
        writeln!(f, "From {} to {}:\n", self.from, self.to)?;
        writeln!(f, "{}", table(header, self.by.len(), rows.chain([line(all, &self.total)])))
    }
}
