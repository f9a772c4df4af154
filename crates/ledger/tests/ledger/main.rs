//! The ledger's reconciler, on objects in memory. The fault simulation in the simulator's tests audits it too.

mod charges;
mod cluster;
mod format;
mod outages;
mod storage;
