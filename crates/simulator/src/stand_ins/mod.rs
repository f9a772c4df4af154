//! Stand-ins for the parts of Kubernetes that run jobs: their controllers, the scheduler and the
//! kubelet.

mod gpu_pods;
pub mod job_pods;
pub mod jobs;
mod pods;
pub mod scheduler;
pub mod statuses;

use quotum_control::Control;
use quotum_engine::{Domain, WorkloadId};
use quotum_lifecycle::EvictionReason;

/// Whether admission has chosen a workload's hosts. It then replaces those that are lost, which is no eviction.
pub fn has_placed_hosts(id: WorkloadId, control: &Control) -> bool {
    let placements = control.capacity().admission(id).into_iter().flat_map(|it| &*it.placements);
    placements
        .flat_map(|it| it.domains.first())
        .any(|(domain, _)| matches!(domain, Domain::Host(_)))
}

/// Whether admission has evicted a workload because it lost nodes that nothing could replace.
pub fn is_evicted_for_nodes(id: WorkloadId, control: &Control) -> bool {
    control
        .lifecycle()
        .status(id)
        .evicted
        .is_some_and(|it| it.reason == EvictionReason::NodeFailures)
}
