//! Reading all of admission's state at once.

use jiff::Timestamp;
use quotum_api::config::Configuration;
use quotum_engine::QuotaReservation;
use quotum_lifecycle::{Capacity, Lifecycle};
use quotum_reconcile::{Context, Name};

use crate::budgets::Budgets;
use crate::catalog::Catalog;
use crate::groups::Groups;
use crate::jobs::{JobRecord, Jobs};
use crate::limits::NamespaceLimits;
use crate::pod_usage::PodUsage;
use crate::workloads::{Owner, WorkloadRecord, Workloads};

/// A shared reference to each piece of state. A function that takes one can change nothing.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub context: &'a Context,
    pub catalog: &'a Catalog,
    pub limits: &'a NamespaceLimits,
    pub budgets: &'a Budgets,
    pub lifecycle: &'a Lifecycle,
    pub workloads: &'a Workloads,
    pub jobs: &'a Jobs,
    pub groups: &'a Groups,
    pub pod_usage: &'a PodUsage,
}

impl<'a> View<'a> {
    pub fn now(self) -> Timestamp {
        self.context.now
    }

    pub fn configuration(self) -> &'a Configuration {
        self.catalog.configuration()
    }

    pub fn capacity(self) -> &'a Capacity {
        self.lifecycle.capacity()
    }

    /// The job that a Workload is for. Pods that are gated one by one count as one job.
    pub fn job_of(self, workload: &WorkloadRecord) -> Option<&'a JobRecord> {
        match &workload.spec.owner {
            Owner::Unmanaged => None,
            Owner::Job { key, uid } => {
                self.jobs.get(key).filter(|job| job.meta.uid == *uid && job.is_queued)
            }
            Owner::Pods { group, .. } => self.groups.job(group),
        }
    }

    /// The quota that the engine holds for a Workload, whether or not its status shows that yet.
    pub fn reservation(self, workload: &Name) -> Option<&'a QuotaReservation> {
        self.lifecycle.reservation(self.workloads.get(workload)?.id?)
    }

    /// Whether an eviction has been decided, and is yet to be seen in the Workload's status.
    pub fn is_being_evicted(self, workload: &WorkloadRecord) -> bool {
        workload.id.is_some_and(|id| self.lifecycle.unwritten_eviction(id).is_some())
    }

    /// Whether pods still hold what the Workload has reserved, whatever its job says.
    pub fn pays_for_pods(self, name: &Name, workload: &WorkloadRecord) -> bool {
        workload.reservation().is_some() && self.pod_usage.of(name).holding > 0
    }
}
