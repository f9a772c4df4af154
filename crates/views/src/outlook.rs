//! What is set for later: the policies in force, reserved starts, grants and budgets. `docs/answers.md` defines each field.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Budget, Section};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outlook {
    /// The policies of each ClusterQueue that has any, by the names of their annotations without the prefix.
    pub policies: BTreeMap<String, BTreeMap<&'static str, String>>,
    pub reserved_starts: Vec<ReservedStart>,
    pub grants: Vec<Grant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<Budget>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReservedStart {
    pub job: String,
    pub queue: String,
    /// The time by which the job starts. Absent while jobs without a time limit hold its room.
    pub starts_by: Option<String>,
    /// The job waits for its victims' minimum run time, and not under `reserve-after`.
    pub awaits_min_run_time: bool,
    pub resources: Vec<FlavorQuantity>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub name: String,
    pub phase: String,
    pub cluster_queue: String,
    /// The kind and the name of the source. Absent for new hardware.
    pub from: Option<String>,
    pub start: String,
    pub end: String,
    pub resources: Vec<FlavorQuantity>,
    /// Why the grant is rejected.
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FlavorQuantity {
    pub flavor: String,
    pub resource: String,
    pub quantity: String,
}

impl FlavorQuantity {
    /// Amounts in words, as tables and explanations give them.
    pub fn listed(all: &[Self]) -> String {
        let each = all.iter().map(|it| format!("{} {} in {}", it.quantity, it.resource, it.flavor));
        each.collect::<Vec<_>>().join(", ")
    }
}

impl Outlook {
    /// The tables that have any rows.
    pub fn sections(&self) -> Vec<Section> {
        let table = |title, header: &[&'static str], rows| Section::Table {
            title,
            header: header.into(),
            names: header.len(),
            rows,
        };
        let mut queues_by_policies = BTreeMap::<String, Vec<String>>::new();
        for (queue, policies) in &self.policies {
            let each = policies.iter().map(|(name, value)| format!("{name}: {value}"));
            queues_by_policies
                .entry(each.collect::<Vec<_>>().join(", "))
                .or_default()
                .push(queue.clone());
        }
        let policies = queues_by_policies.into_iter().map(|(policies, queues)| {
            vec![crate::text::some_of(queues.into_iter()).unwrap_or_default(), policies]
        });
        let starts = self.reserved_starts.iter().map(|it| {
            let why = if it.awaits_min_run_time { "min-run-time" } else { "reserve-after" };
            let by = it.starts_by.clone().unwrap_or("unknown".into());
            vec![
                it.job.clone(),
                it.queue.clone(),
                by,
                why.into(),
                FlavorQuantity::listed(&it.resources),
            ]
        });
        let grants = self.grants.iter().map(|it| {
            let phase =
                it.message.as_ref().map_or(it.phase.clone(), |why| format!("{}: {why}", it.phase));
            let from = it.from.clone().unwrap_or("new hardware".into());
            vec![
                it.name.clone(),
                it.cluster_queue.clone(),
                from,
                it.start.clone(),
                it.end.clone(),
                FlavorQuantity::listed(&it.resources),
                phase,
            ]
        });
        let mut all = vec![
            table("Policies", &["QUEUES", "POLICIES"], policies.collect()),
            table(
                "Reserved starts",
                &["JOB", "QUEUE", "STARTS BY", "POLICY", "ROOM"],
                starts.collect(),
            ),
            table(
                "Grants",
                &["NAME", "QUEUE", "FROM", "START", "END", "QUOTA", "PHASE"],
                grants.collect(),
            ),
        ];
        all.extend(Budget::sections(&self.budgets));
        all.retain(|it| !it.is_empty());
        all
    }
}
