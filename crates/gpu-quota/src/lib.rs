//! GPUResourceQuota: what each namespace is charged, and which pods may start. It does no I/O.
//!
//! [`GpuQuotaReconciler`] lifts a scheduling gate from each pod that fits, so a limit holds whoever
//! admits jobs. Admission keeps a [`GpuQuotaLedger`] of its own, and leaves room for the pods that
//! are about to be released.

mod account;
mod reconciler;
mod ledger;
mod room;
mod status;

pub use reconciler::GpuQuotaReconciler;
pub use ledger::{GpuQuotaLedger, QuotaFigures};
pub use room::Release;

