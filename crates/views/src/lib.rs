//! What commands print. A view model is the JSON contract, and its table is made from it alone.

mod budget;
mod explanation;
mod findings;
mod jobs;
mod outlook;
mod overview;
mod plan;
mod plan_text;
mod qualified;
mod quotas;
mod rightsizing;
mod section;
mod status;
mod summary;
mod summary_table;
pub mod text;
mod usage;

pub use budget::Budget;
pub use explanation::{Edit, Explanation, Holder, JobState, Limit, Remedy};
pub use findings::{Finding, Findings, Severity};
pub use jobs::{JobCsv, JobFate, JobRow};
pub use outlook::{FlavorQuantity, Grant, Outlook, ReservedStart};
pub use overview::{Moment, NodeLoad, Overview, Rack, Series, Timeline, WaitingJob};
pub use plan::{Comparison, Effects, Hardware, Plan, RejectedGrant};
pub use qualified::Qualified;
pub use quotas::{QuotaRow, QuotaTable};
pub use rightsizing::{
    QuotaName, QuotaProposal, Removed, ResourceProposal, Restoration, Reversal, Rightsizing, Waits,
};
pub use section::Section;
pub use status::{Account, Balance, Status};
pub use summary::{
    Delays, Figures, NeverStarted, QueueSummary, RecordedWaits, SizeSummary, Summary,
};
pub use usage::{Dimension, Gap, GapCause, GpuHours, HardwareHours, Usage, UsageRow};
