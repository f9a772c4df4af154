//! The ledger of GPU-hours.

mod codec;
mod gpu_time;
mod hours;
pub mod names;
mod totals;

pub use codec::Unread;
pub use gpu_time::{GpuIntegral, GpuTime, Gpus, Millis};
pub use hours::{Account, AccountId, Holding, HoldingLog, UsedTime};
pub use totals::{Spent, Totals};
