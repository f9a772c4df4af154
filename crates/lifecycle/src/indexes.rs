//! What follows from the workloads, and is kept up to date so that no question needs a scan.

use quotum_api::config::AdmissionFairSharing;

use crate::QueueUsage;
use crate::changed_workloads::ChangedWorkloads;
use crate::holding_changes::HoldingChanges;

#[derive(Clone)]
pub(crate) struct Indexes {
    pub usage: QueueUsage,
    pub holding_changes: HoldingChanges,
    pub changed: ChangedWorkloads,
    /// How many workloads block admission, because they hold quota and their pods are not ready.
    pub blocking: usize,
}

impl Indexes {
    pub fn new(fair_sharing: Option<AdmissionFairSharing>) -> Self {
        let (holding_changes, changed, blocking) = Default::default();
        Self { usage: QueueUsage::new(fair_sharing), holding_changes, changed, blocking }
    }

    pub fn is_blocked(&self) -> bool {
        self.blocking > 0
    }
}
