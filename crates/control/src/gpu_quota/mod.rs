//! GPUResourceQuota.
//!
//! The gate has the last word on every pod, so a ceiling holds whoever admits jobs. Admission keeps
//! the same [`Books`], and leaves room for the pods that the gate is about to release.

mod account;
mod books;
mod gate;
mod room;
mod status;

pub(crate) use books::Books;
pub use books::QuotaFigures;
