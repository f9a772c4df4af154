//! The kinds that admission watches.

use quotum_api::Kind;

/// These are listed first, so that each job and Workload is worked out once.
const SETTINGS: [Kind; 14] = [
    Kind::Namespace,
    Kind::LimitRange,
    Kind::ResourceQuota,
    Kind::GpuResourceQuota,
    Kind::WorkloadProfile,
    Kind::PriorityClass,
    Kind::RuntimeClass,
    Kind::WorkloadPriorityClass,
    Kind::Topology,
    Kind::ResourceFlavor,
    Kind::AdmissionCheck,
    Kind::Cohort,
    Kind::ClusterQueue,
    Kind::LocalQueue,
];

/// Pods come after Workloads, so that none is kept whole for a Workload that exists already.
/// There are many Nodes, so they are watched only once something needs them.
pub(crate) fn kinds(job_kinds: &[Kind], needs_nodes: bool) -> Vec<Kind> {
    let jobs = job_kinds.iter().copied().filter(|it| *it != Kind::Pod);
    let all = SETTINGS.into_iter().chain(jobs).chain([Kind::Workload, Kind::Pod]);
    all.chain(needs_nodes.then_some(Kind::Node)).collect()
}
