//! What admission watches and writes.

use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_ledger::names::HEAD_SELECTOR;
use quotum_reconcile::Verb::{Create, Delete, Own, Patch, PatchStatus};
use quotum_reconcile::{Crd, Watch};

/// The watches in three stages: settings, so that each job is worked out once; then Workloads and
/// jobs; then pods, so that none is kept whole for a Workload that exists already.
pub(crate) fn declare(
    configuration: &Configuration,
    job_kinds: &[Kind],
    needs_nodes: bool,
    needs_ledger: bool,
) -> Vec<Watch> {
    // Without one of the essential kinds, every managed job would be stopped for good.
    let essential = |kind| Watch::all(kind).crd(Crd::Essential);
    let expected = |kind| Watch::all(kind).crd(Crd::Expected);
    let settings = [
        // A label shows the webhook which namespaces have a default queue.
        Watch::all(Kind::Namespace).writes(&[Patch]),
        Watch::all(Kind::LimitRange),
        Watch::all(Kind::ResourceQuota),
        Watch::all(Kind::GpuResourceQuota).crd(Crd::Removable),
        Watch::all(Kind::WorkloadProfile).crd(Crd::Removable),
        Watch::all(Kind::PriorityClass),
        Watch::all(Kind::RuntimeClass),
        expected(Kind::WorkloadPriorityClass),
        // The patches of Kueue's settings and of QuotaGrants are for their finalizers, and for the last Event of a budget.
        expected(Kind::Topology).writes(&[Patch]),
        essential(Kind::ResourceFlavor).writes(&[Patch]),
        expected(Kind::AdmissionCheck).writes(&[Patch]),
        expected(Kind::Cohort).writes(&[Patch, PatchStatus]),
        essential(Kind::ClusterQueue).writes(&[Patch, PatchStatus]),
        essential(Kind::LocalQueue).writes(&[PatchStatus]),
        Watch::all(Kind::QuotaGrant).crd(Crd::Removable).writes(&[Patch, PatchStatus]),
        Watch::all(Kind::Node).when(needs_nodes),
        Watch::in_own_namespace(Kind::ConfigMap, HEAD_SELECTOR).when(needs_ledger),
    ];
    let mut watches = Vec::from(settings.map(Watch::with_previous));

    watches.push(essential(Kind::Workload).writes(&[Create, Patch, PatchStatus, Delete]));
    let retention = &configuration.object_retention_policies.workloads;
    for &kind in job_kinds.iter().filter(|it| **it != Kind::Pod) {
        watches.push(job(kind, retention.after_deactivated_by_kueue.is_some()).with_previous());
    }

    // Any pod may be released to its node, failed when that is lost, or stopped as unpaid for.
    watches.push(Watch::all(Kind::Pod).writes(if job_kinds.contains(&Kind::Pod) {
        &[Patch, PatchStatus, Delete, Own]
    } else {
        &[Patch, PatchStatus, Delete]
    }));
    watches
}

/// The watch of a kind of job. A job is deleted only if quotum has deactivated it, and the
/// retention policy `deletes` such jobs.
fn job(kind: Kind, deletes: bool) -> Watch {
    Watch::all(kind).crd(Crd::Removable).writes(match (kind, deletes) {
        _ if kind.serving().is_some() => &[Own],
        (Kind::Job, true) => &[Patch, PatchStatus, Delete, Own],
        (Kind::Job, false) => &[Patch, PatchStatus, Own],
        (_, true) => &[Patch, Delete, Own],
        (_, false) => &[Patch, Own],
    })
}
