//! What commands print. A view model is the JSON contract, and its table is made from it alone.

mod rightsizing;
mod summary;
mod summary_table;
mod text;
mod usage;

pub use rightsizing::{
    QuotaName, QuotaProposal, ResourceProposal, Restoration, Reversal, Rightsizing, Waits,
};
pub use summary::{Figures, NeverStarted, QueueSummary, Summary};
pub use usage::{Dimension, GpuHours, Usage, UsageRow};
