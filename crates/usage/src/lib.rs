//! Use over time: what a quota's history says it should be.
//!
//! A [`Record`] follows one [`Quota`]. It is told of every change, and judged against a [`Policy`]
//! from time to time. Time is always an argument.
//! [`RightsizingReconciler`] keeps the records in ConfigMaps, and cuts the quotas.

mod cohorts;
mod judgement;
mod migration;
mod policy;
mod pool;
mod proposal;
mod quota;
mod reconciler;
mod record;
mod series;
mod stored;
mod tree_loans;

pub use cohorts::{Cohorts, Lending, Member, MemberName};
pub use judgement::{Judgement, Plan, Verdict};
pub use policy::{Fault, Policy, Settings, quota_of};
pub use quota::{Quota, patch};
pub use reconciler::RightsizingReconciler;
pub use record::Record;
pub use series::{Figures, Series};
pub use stored::Unread;

use jiff::{SignedDuration, Timestamp};

fn after(time: Timestamp, length: SignedDuration) -> Timestamp {
    time.saturating_add(length).unwrap_or(time)
}
