//! A page as it is stored: an array for each field of its rows, since that compresses to half of what rows do.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Account, GpuTime, HardwareTime, JobCounts, LastHeld, Millis, Page, Row, UsedTime};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredPage {
    from: Millis,
    to: Millis,
    part: u32,
    parts: u32,
    hardware: BTreeMap<Arc<str>, HardwareTime>,
    gaps: Vec<[Millis; 2]>,
    rows: Columns,
    /// The jobs that are neither new nor continued, each with the position of its row.
    other_jobs: Vec<(usize, Vec<LastHeld>)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Columns {
    period: Vec<Millis>,
    queue: Vec<Arc<str>>,
    cohort: Vec<Arc<str>>,
    /// Absent if no row has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ancestors: Option<Vec<Arc<str>>>,
    namespace: Vec<Arc<str>>,
    user: Vec<Arc<str>>,
    flavor: Vec<Arc<str>>,
    model: Vec<Arc<str>>,
    labels: BTreeMap<Arc<str>, Vec<Arc<str>>>,
    held: Vec<GpuTime>,
    borrowed: Vec<GpuTime>,
    lost: Vec<GpuTime>,
    new_jobs: Vec<u32>,
    continued_jobs: Vec<u32>,
}

impl From<&Page> for StoredPage {
    fn from(Page { time, part, rows, hardware, gaps }: &Page) -> Self {
        let names =
            |of: fn(&Account) -> &Arc<str>| rows.iter().map(|it| of(&it.account).clone()).collect();
        let times = |of: fn(&UsedTime) -> GpuTime| rows.iter().map(|it| of(&it.used)).collect();
        let mut labels = BTreeMap::<_, Vec<Arc<str>>>::new();
        for (at, row) in rows.iter().enumerate() {
            for (key, value) in &row.account.labels {
                let empty = || vec![Arc::default(); rows.len()];
                labels.entry(key.clone()).or_insert_with(empty)[at] = value.clone();
            }
        }
        let has_ancestors = rows.iter().any(|it| !it.account.ancestors.is_empty());
        let others = rows.iter().enumerate();
        let others =
            others.flat_map(|(at, row)| row.jobs.others.iter().map(move |it| (at, it.clone())));
        Self {
            from: time.start,
            to: time.end,
            part: part.0,
            parts: part.1,
            hardware: hardware.clone(),
            gaps: gaps.iter().map(|it| [it.start, it.end]).collect(),
            other_jobs: others.collect(),
            rows: Columns {
                period: rows.iter().map(|it| it.period).collect(),
                queue: names(|it| &it.queue),
                cohort: names(|it| &it.cohort),
                ancestors: has_ancestors.then(|| names(|it| &it.ancestors)),
                namespace: names(|it| &it.namespace),
                user: names(|it| &it.user),
                flavor: names(|it| &it.flavor),
                model: names(|it| &it.model),
                labels,
                held: times(|it| it.held),
                borrowed: times(|it| it.borrowed),
                lost: times(|it| it.lost),
                new_jobs: rows.iter().map(|it| it.jobs.new).collect(),
                continued_jobs: rows.iter().map(|it| it.jobs.continued).collect(),
            },
        }
    }
}

impl Columns {
    fn row(&self, at: usize) -> Option<Row> {
        let name = |column: &Vec<Arc<str>>| column.get(at).cloned();
        let mut labels = BTreeMap::new();
        for (key, column) in &self.labels {
            labels.extend(Some((key.clone(), name(column)?)).filter(|(_, it)| !it.is_empty()));
        }
        let account = Account {
            queue: name(&self.queue)?,
            cohort: name(&self.cohort)?,
            ancestors: self.ancestors.as_ref().map_or(Some(Arc::default()), name)?,
            namespace: name(&self.namespace)?,
            user: name(&self.user)?,
            flavor: name(&self.flavor)?,
            model: name(&self.model)?,
            labels,
        };
        Some(Row {
            period: *self.period.get(at)?,
            account: Arc::new(account),
            used: UsedTime {
                held: *self.held.get(at)?,
                borrowed: *self.borrowed.get(at)?,
                lost: *self.lost.get(at)?,
            },
            jobs: JobCounts {
                new: *self.new_jobs.get(at)?,
                continued: *self.continued_jobs.get(at)?,
                others: Vec::new(),
            },
        })
    }
}

impl TryFrom<StoredPage> for Page {
    type Error = &'static str;

    fn try_from(stored: StoredPage) -> Result<Self, Self::Error> {
        let StoredPage { from, to, part, parts, hardware, gaps, rows: columns, other_jobs } =
            stored;
        let is_date = |it: Millis| Millis::of(it.timestamp()) == it;
        if from > to || !is_date(from) || !is_date(to) || !(1..=parts).contains(&part) {
            return Err("its period or its part is impossible");
        }
        let count = columns.period.len().max(columns.held.len());
        let rows: Option<Vec<_>> = (0..count).map(|at| columns.row(at)).collect();
        let mut rows = rows.ok_or("its columns differ in length")?;
        for (at, last) in other_jobs {
            rows.get_mut(at).ok_or("a job has no row")?.jobs.others.push(last);
        }
        let gaps = gaps.into_iter().map(|[start, end]| start..end).collect();
        Ok(Self { time: from..to, part: (part, parts), rows, hardware, gaps })
    }
}
