//! Workloads: where each stands, and the writes that move it through its life.

mod admission;
mod checks;
mod eviction;
mod explain;
mod failed_writes;
mod lifecycle;
mod milestones;
mod misfit;
mod not_queued;
mod owner;
mod record;
mod refusals;
mod sync;
mod timers;
mod transitions;

pub(crate) use eviction::Eviction;
pub use explain::{Explanation, Reason};
pub use milestones::{Milestone, Reached};
pub(crate) use record::{Owner, PodSetDigest, WorkloadRecord};
pub(crate) use sync::WATCH_LAG;
pub(crate) use transitions::{OUTGROWN, Transition};
