//! GPUResourceQuota: what each namespace is charged, and which pods may start. It does no I/O.
//!
//! [`GpuQuotaReconciler`] lifts a scheduling gate from each pod that fits, so a limit holds whoever
//! admits jobs. Admission keeps a [`GpuQuotaLedger`] of its own, and leaves room for the pods that
//! are about to be released.

mod fit;
mod ledger;
mod namespace;
mod reconciler;
mod status;

pub use fit::Release;
pub use ledger::{GpuQuotaLedger, QuotaFigures, reservation_of};
pub use namespace::Reservation;
pub use reconciler::GpuQuotaReconciler;
