//! The admission reconciler: how objects become input to the lifecycle, and its transitions
//! become writes.
//!
//! [`Control`] does no I/O and reads no clock, so the simulator and the controller share it. Both
//! run its [`quotum_reconcile::Driver`] as they run that of any other reconciler.
//!
//! Its state is in pieces, and only the module of a piece can change it: `catalog`, `limits`, `budgets`,
//! `workloads`, `jobs`, `groups`, `pod_usage` and `placement`. A decision that needs several reads
//! them through a `View`. The `reconciler` module hands each change to the pieces that it concerns.

mod amounts;
mod budgets;
mod catalog;
mod census;
mod control;
mod explain;
mod gpus;
mod groups;
mod jobs;
mod limits;
mod metric_subjects;
mod pending;
mod placement;
mod pod_models;
mod pod_usage;
mod pods;
mod pool;
mod reconciler;
mod request;
mod rows;
mod validity;
mod view;
mod watches;
mod workloads;

pub use amounts::{to_amount, to_quantity, to_timestamp};
pub use budgets::{BudgetStanding, Uncounted};
pub use catalog::{Catalog, GrantRecord, Quotas};
pub use census::{Census, QueueCensus};
pub use control::Control;
pub use explain::{Explanation, WaitCategory, WaitReason};
pub use gpus::counted_class;
pub use limits::{LimitLabel, NamespaceLimits};
pub use metric_subjects::MetricSubjects;
pub use pending::PendingWorkload;
pub use pod_models::PodModels;
pub use reconciler::AdmissionReconciler;
pub use rows::{AffectedRows, RowPods, RowRequest, Rows};
pub use workloads::{Milestone, OwnerReport, Reached, Workloads};
