//! The ledger of GPU-hours.
//!
//! A [`Meter`] is told what jobs hold, and closes a [`Page`] for each hour or day. The simulator feeds one from its
//! jobs, and [`LedgerReconciler`] from a cluster's pods. Pages and the [`Head`] are stored in ConfigMaps, from which
//! [`Records`] reads them back. Time is always an argument.

mod account;
mod gpu_time;
mod meter;
pub mod names;
mod page;
mod periods;
mod reconciler;
mod records;
mod stored;
mod totals;

pub use account::{Account, JobId};
pub use gpu_time::{GpuIntegral, GpuTime, Gpus, Millis};
pub use meter::{Checkpoint, Counters, Holding, Meter, RunId, Shares};
pub use page::{HardwareTime, JobCounts, LastHeld, Page, Row, UsedTime, length_within};
pub use periods::{Periods, start_of_hour};
pub use reconciler::{Capacity, LedgerReconciler};
pub use records::Records;
pub use stored::codec::Unread;
pub use stored::{Head, Role, RunningPod, labels_for};
pub use totals::{PageTotals, Spent, Totals};
