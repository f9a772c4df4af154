//! Workloads: where each stands, and the writes that move it through its life.

mod admission;
mod bar;
mod checks;
mod explain;
mod lifecycle;
mod milestones;
mod owner;
mod preemption;
mod record;
mod sync;
mod transitions;

pub use explain::{Explanation, Reason};
pub use milestones::{Milestone, Reached};
pub(crate) use record::WorkloadRecord;
pub(crate) use transitions::Transition;
