//! How objects become input to the engine, and its decisions become writes.
//!
//! [`Control`] does no I/O and reads no clock, so the simulator and the controller share it. A
//! shell drives it in a loop:
//!
//! 1. [`observe`](Control::observe) and [`forget`](Control::forget) what the store reports, and
//!    [`lead`](Control::lead) once everything has been seen;
//! 2. send each [`next_write`](Control::next_write), and [`settle`](Control::settle) it;
//! 3. [`decide`](Control::decide) while that is due;
//! 4. when there is room, send each [`next_report`](Control::next_report);
//! 5. sleep until [`wake_at`](Control::wake_at) or the next change.
//!
//! A [`Driver`] is driven in the same way, and runs one of the parts that go beside admission.

mod amounts;
mod bootstrap;
mod ceilings;
mod census;
mod consumption;
mod control;
mod default_queues;
mod fleet;
mod gpu_quota;
mod groups;
mod jobs;
mod kubelet;
mod namespaces;
mod observe;
mod pending;
mod placement;
mod pod_usage;
mod pods;
mod pool;
mod priorities;
mod quotas;
mod rightsizing;
mod tally;
mod workloads;
mod writes;

pub use amounts::{is_gpu, to_amount, to_quantity};
pub use bootstrap::Bootstrap;
pub use bootstrap::Hardware;
pub use ceilings::CeilingLabel;
pub use census::{Census, Count};
pub use control::Control;
pub use fleet::Fleet;
pub use fleet::is_virtual as is_virtual_node;
pub use gpu_quota::Gate;
pub use gpu_quota::QuotaFigures;
pub use kubelet::Kubelet;
pub use pending::PendingWorkload;
pub use quotum_reconcile::{
    Change, Driver, Event, Gauge, Importance, Key, Name, Outcome, Reconciler, Ticket, Write,
};
pub use rightsizing::Rightsizer;
pub use tally::Holdings;
pub use workloads::{Explanation, Milestone, Reached, Reason};
pub use writes::Writes;
