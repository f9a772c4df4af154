//! The words for a budget, and for why it holds a workload. They have no figure that changes, so a condition needs one write.

use quotum_ledger::GpuTime;
use quotum_lifecycle::{BudgetCause, BudgetHold};

use super::BudgetStanding;
use crate::view::View;

/// GPU-hours with two decimals, or with two digits if they are under a tenth.
pub(super) fn hours(time: GpuTime) -> f64 {
    let mut scales = [1e2, 1e3, 1e4, 1e5, 1e6].into_iter();
    let scale = scales.find(|it| time.hours() * it >= 10.0).unwrap_or(1e7);
    (time.hours() * scale).round() / scale
}

/// A budget's size, as in `10000 GPU-hours a month`.
pub(super) fn amount(standing: &BudgetStanding) -> String {
    let (hours, period) = (standing.budget.hours(), standing.budget.period.name());
    format!("{hours} GPU-hour{} a {period}", if hours == 1.0 { "" } else { "s" })
}

/// Why a workload is held, as a clause.
pub(crate) fn held(view: View, hold: BudgetHold) -> String {
    let Some(it) = view.budgets.standing(hold.node, view.capacity()) else {
        return format!("it waits for the budget of {}", view.capacity().name_of(hold.node));
    };
    let (budget, end) =
        (format!("the budget of {} {}, {}", it.kind, it.name, amount(&it)), it.period.end);
    match hold.cause {
        BudgetCause::Spent => format!("{budget}, is spent until {end}"),
        BudgetCause::TimeLimit => {
            format!("its time limit would overspend {budget}, which begins again at {end}")
        }
        BudgetCause::TooSmall if it.budget.gpu_millis == 0 => format!("{budget}, allows no GPUs"),
        BudgetCause::TooSmall => {
            format!("its time limit would overspend {budget}, even with nothing else spent")
        }
    }
}
