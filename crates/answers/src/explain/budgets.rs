//! What budgets mean for one job that waits.

use quotum_api::budget::OverBudget;
use quotum_control::WaitReason;
use quotum_engine::WorkloadId;
use quotum_lifecycle::{BudgetCause, NotQueuedReason};
use quotum_simulator::SimulatedCluster;
use quotum_views::Explanation;
use quotum_views::text::small_hours;

use crate::budgets::view;

/// Adds the budget that holds a job, or that has it yield.
pub fn describe(
    cluster: &SimulatedCluster,
    id: WorkloadId,
    reason: &WaitReason,
    answer: &mut Explanation,
) {
    let (capacity, all) = (cluster.control().capacity(), cluster.control().budgets());
    let (standing, cause) = match reason {
        WaitReason::NotQueued(NotQueuedReason::OverBudget(hold)) => {
            (all.iter().find(|it| it.node == hold.node), Some(hold.cause))
        }
        WaitReason::Quota(_) if !reason.never_fits() => {
            let queue = capacity.workload(id).and_then(|it| it.queue());
            let path = queue.into_iter().filter(|it| capacity.queue_spec(*it).yields());
            let over = path
                .flat_map(|it| capacity.path(it))
                .filter_map(|node| all.iter().find(|it| it.node == node));
            let spent = over.filter(|it| it.over_budget == OverBudget::Yield && it.is_spent());
            (spent.max_by_key(|it| it.period.end), None)
        }
        _ => return,
    };
    let Some(budget) = standing.map(|it| view(it, cluster)) else { return };
    let spent = format!(
        "{} GPU-hours have been used since {}",
        small_hours(budget.spent_gpu_hours),
        budget.period_start
    );
    answer.reasons.extend(match cause {
        Some(BudgetCause::TooSmall) => None,
        Some(BudgetCause::TimeLimit) if budget.committed_gpu_hours > 0.0 => Some(format!(
            "{spent}, and running jobs may use {} more within their time limits",
            small_hours(budget.committed_gpu_hours)
        )),
        Some(_) => Some(spent),
        None => Some(format!(
            "the budget of {} {}, {}/{}, is spent, so until {} it gets only GPUs that nobody else wants, and evicts nobody",
            budget.kind, budget.name, budget.gpu_hours, budget.period, budget.period_end
        )),
    });
    answer.budget = Some(budget);
}
