//! GPUResourceQuota.
//!
//! The gate has the last word on every pod, so a ceiling holds whoever admits jobs. Admission keeps
//! the same [`GpuQuotaLedger`], and leaves room for the pods that the gate is about to release.

mod account;
mod gate;
mod ledger;
mod room;
mod status;

pub use gate::Gate;
pub(crate) use ledger::GpuQuotaLedger;
pub use ledger::QuotaFigures;
