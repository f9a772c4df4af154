//! The life of a workload, from its submission to its end.
//!
//! A [`Lifecycle`] owns the engine, and decides everything about a workload that the engine does
//! not: whether it may queue, which admission checks it needs, when it times out or backs off, how
//! its LocalQueue ranks, and what happens when it loses a node.
//!
//! It answers with a [`Transition`], which the workload's [`Keeper`] carries out:
//!
//! - For a Workload object, the keeper writes the transition to the object. When the watch shows
//!   the result, it calls [`Lifecycle::observe`].
//! - For a row of a trace, the keeper calls [`Lifecycle::apply`] at once.

mod capacity;
mod changed_workloads;
mod counts;
mod engine_state;
mod entry;
mod entry_editor;
mod fairness;
mod holding_changes;
mod indexes;
mod lifecycle;
mod node_checks;
mod node_replacement;
mod past_runs;
mod queue_usage;
mod queues;
mod reasons;
mod rules;
mod run_times;
mod settings;
mod status;
mod timers;
mod transition;

pub use capacity::Capacity;
pub use counts::{Count, Counted, Holdings};
pub use entry::{Keeper, Spec};
pub use holding_changes::{HoldingChange, HoldingChangeKind, HoldingChanges};
pub use lifecycle::Lifecycle;
pub use node_replacement::NodeReplacement;
pub use queue_usage::QueueUsage;
pub use queues::{CheckRule, ClusterQueuePolicy, LocalQueueId, LocalQueuePolicy, Queues};
pub use reasons::{BudgetCause, BudgetHold, DeactivationCause, EvictionReason, NotQueuedReason};
pub use run_times::RunSpec;
pub use status::{Check, Evicted, Phase, Readiness, Requeue, Status};
pub use transition::{Eviction, RequeueReason, Transition, UnreserveReason};
