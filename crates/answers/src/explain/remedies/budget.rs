//! Raising the budget that holds a job, or that has it yield.

use quotum_api::annotations::GPU_HOURS;
use quotum_api::budget::OverBudget;
use quotum_control::WaitReason;
use quotum_lifecycle::NotQueuedReason;
use quotum_reconcile::Name;
use quotum_views::{Edit, Remedy};
use serde_json::json;

use super::{Candidate, Step, Trial, least};
use crate::Error;

/// The largest raise that is tried, in GPU-hours.
const MOST: i128 = 1_000_000_000;

/// The least whole number of GPU-hours that starts the job.
pub fn raise(trial: &Trial) -> Result<Option<Remedy>, Error> {
    let (capacity, all) = (trial.cluster.control().capacity(), trial.cluster.control().budgets());
    let queue = capacity.workload(trial.id).and_then(|it| it.queue());
    let budget = all.iter().find(|budget| match &trial.reason {
        Some(WaitReason::NotQueued(NotQueuedReason::OverBudget(hold))) => hold.node == budget.node,
        _ => {
            budget.over_budget == OverBudget::Yield
                && budget.is_spent()
                && queue.is_some_and(|it| capacity.path(it).any(|it| it == budget.node))
        }
    });
    let Some(budget) = budget else { return Ok(None) };
    let key = Name::global(&budget.name).key(budget.kind);
    let too_few = budget.budget.hours().max(budget.spent.hours()) as i128;
    let attempt = |more: i128| {
        let to = format!("{}/{}", too_few + more, budget.budget.period.name());
        trial.attempt(Candidate {
            description: format!("raise {GPU_HOURS} of {key} from {} to {to}", budget.budget),
            steps: vec![Step::Patch(
                key.clone(),
                json!({"metadata": {"annotations": {GPU_HOURS: to}}}),
            )],
            edits: vec![Edit {
                kind: key.kind.name().into(),
                name: budget.name.clone(),
                field: GPU_HOURS.into(),
                from: Some(budget.budget.to_string()),
                to: Some(to),
                ..Edit::default()
            }],
        })
    };
    if attempt(MOST)?.is_none() {
        return Ok(None);
    }
    attempt(least(MOST, |more| attempt(more).is_ok_and(|it| it.is_some())))
}
