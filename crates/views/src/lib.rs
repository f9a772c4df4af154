//! What commands print. A view model is the JSON contract, and its table is made from it alone.

mod explanation;
mod findings;
mod overview;
mod plan;
mod qualified;
mod quotas;
mod rightsizing;
mod status;
mod summary;
mod summary_table;
pub mod text;
mod usage;

pub use explanation::{Edit, Explanation, Holder, JobState, Limit, Remedy};
pub use findings::{Finding, Findings, Severity};
pub use overview::{Moment, NodeLoad, Overview, Rack, Series, Timeline, WaitingJob};
pub use plan::{Comparison, Plan, Section};
pub use qualified::Qualified;
pub use quotas::{QuotaRow, QuotaTable};
pub use rightsizing::{
    QuotaName, QuotaProposal, Removed, ResourceProposal, Restoration, Reversal, Rightsizing, Waits,
};
pub use status::{Account, Balance, Status};
pub use summary::{Figures, NeverStarted, QueueSummary, Summary};
pub use usage::{Dimension, GpuHours, Usage, UsageRow};
