//! The budgets of a random cluster. They are small enough to be spent within its run.

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;

use crate::budgets::budget;
use crate::cluster::{Doc, kueue};
use crate::policies::policy;

/// Eight minutes before 2026 begins, so that a day turns while jobs still arrive.
pub const BEFORE_MIDNIGHT: Timestamp = Timestamp::constant(1_767_225_600 - 8 * 60, 0);

/// Gives a budget to about half of the versions of the ClusterQueues and of their Cohort.
pub fn add(docs: &mut Vec<Doc>, rng: &mut Rng) {
    if !docs.iter().any(|it| it.0["kind"] == "Cohort") {
        docs.push(kueue("Cohort", "all", json!({})));
    }
    for doc in docs {
        let sizes = match doc.0["kind"].as_str() {
            Some("ClusterQueue") => ["0.1/day", "0.25/day", "0.5/week"],
            Some("Cohort") => ["0.5/day", "1/day", "2/week"],
            _ => continue,
        };
        if rng.bool() {
            let over_budget = ["hold", "yield"][rng.usize(..2)];
            let with_budget = budget(doc.clone(), sizes[rng.usize(..3)], over_budget);
            *doc = policy(with_budget, "gpu-hour-weights", "a100=0.5");
        }
    }
}
