//! How a budget of GPU-hours stands. `docs/budgets.md` defines each field.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Section;
use crate::text::{count, percent, small_hours};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub kind: String,
    pub name: String,
    pub gpu_hours: f64,
    pub period: &'static str,
    pub over_budget: &'static str,
    pub weights: BTreeMap<String, f64>,
    pub period_start: String,
    pub period_end: String,
    pub spent_gpu_hours: f64,
    /// What running jobs will still use in the period if they last until their time limits.
    pub committed_gpu_hours: f64,
    /// The GPU-hours that each hour takes at present.
    pub rate: f64,
    pub is_spent: bool,
    /// When it will be spent at that rate. Absent if it is spent, or lasts the period.
    pub runs_out_at: Option<String>,
    pub held_jobs: u64,
    /// Sentences on why more may be spent than is known.
    pub unknown: Vec<String>,
}

impl Budget {
    pub(crate) fn sections(all: &[Self]) -> [Section; 2] {
        let rows = all.iter().map(|it| {
            let runs_out = match &it.runs_out_at {
                _ if it.is_spent => "spent",
                Some(at) => at,
                None => "not at this rate",
            };
            vec![
                format!("{} {}", it.kind, it.name),
                format!("{}/{}", it.gpu_hours, it.period),
                it.over_budget.into(),
                runs_out.into(),
                it.period_end.clone(),
                small_hours(it.spent_gpu_hours),
                percent((it.gpu_hours > 0.0).then(|| it.spent_gpu_hours / it.gpu_hours)),
                count(it.held_jobs),
            ]
        });
        let header =
            ["OF", "GPU-HOURS", "OVER BUDGET", "RUNS OUT", "PERIOD ENDS", "SPENT", "SHARE", "HELD"];
        let mut unknown: Vec<_> = all.iter().flat_map(|it| &it.unknown).cloned().collect();
        unknown.sort_unstable();
        unknown.dedup();
        [
            Section::Table {
                title: "Budgets",
                header: header.into(),
                names: 5,
                rows: rows.collect(),
            },
            Section::list("More may be spent", &unknown),
        ]
    }
}
