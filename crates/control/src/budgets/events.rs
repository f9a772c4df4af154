//! The Events at 80% and 100% of a budget. An annotation records the last, so that no later leader repeats it.

use quotum_api::annotations::LAST_BUDGET_EVENT;
use quotum_api::budget::OverBudget;
use quotum_reconcile::{Change, Key, Step};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::declared::Declared;
use super::{BudgetStanding, words};

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct LastEvent {
    version: u32,
    budget: String,
    /// The start of the period.
    since: String,
    percent: u8,
}

pub(super) fn step(key: &Key, declared: &Declared, standing: &BudgetStanding) -> Option<Step> {
    let new = LastEvent {
        version: VERSION,
        budget: standing.budget.to_string(),
        since: standing.period.start.to_string(),
        percent: standing.threshold?,
    };
    let last = declared.last_event.as_deref().and_then(|it| serde_json::from_str(it).ok());
    let is_said = last.is_some_and(|last: LastEvent| {
        last.version > VERSION
            || (last.budget == new.budget && last.since == new.since && last.percent >= new.percent)
    });
    if is_said || declared.meta.is_deleting {
        return None;
    }
    let (reason, message) = describe(standing);
    let annotations = json!({LAST_BUDGET_EVENT: serde_json::to_string(&new).ok()?});
    let step = Step::from(Change::Patch(json!({"metadata": {"annotations": annotations}})));
    Some(step.with_event(declared.meta.warning(key.clone(), reason, message)))
}

fn describe(standing: &BudgetStanding) -> (&'static str, String) {
    let (budget, end) = (words::amount(standing), standing.period.end);
    if standing.is_spent() {
        let effect = match standing.over_budget {
            OverBudget::Warn => format!("Jobs go on as before, and it begins again at {end}"),
            OverBudget::Yield => {
                format!("Until {end}, jobs run only on GPUs that nobody else wants")
            }
            OverBudget::Hold => format!("Until {end}, no job that asks for GPUs starts"),
        };
        return ("BudgetSpent", format!("The budget of {budget} is spent. {effect}"));
    }
    let outlook = match standing.runs_out_at {
        Some(at) => format!("At this rate it runs out at {at:.0}"),
        None => format!("At this rate it lasts until it begins again at {end}"),
    };
    let spent = words::hours(standing.spent);
    (
        "BudgetNearlySpent",
        format!("{spent} GPU-hours are spent of the budget of {budget}. {outlook}"),
    )
}
