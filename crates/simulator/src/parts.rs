//! The parts that run beside admission. As in a cluster, one runs only if there is work for it.

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::annotations::VIRTUAL_NODES;
use quotum_api::config::Configuration;
use quotum_input::Manifest;
use quotum_reconcile::Driver;

pub fn for_input(
    manifests: &[Manifest],
    configuration: &Configuration,
    start: Timestamp,
) -> Vec<Box<Driver>> {
    let has = |kinds: &[Kind]| manifests.iter().any(|it| kinds.contains(&it.kind));
    // No real pod can stray onto a virtual Node here, so they need no taint.
    let fleet = has(&[Kind::SgpuInventory, Kind::SgpuRack, Kind::SgpuRuntimePolicy])
        .then(|| quotum_fleet::FleetReconciler::driver(false, start));
    let gate = has(&[Kind::GpuResourceQuota])
        .then(|| quotum_gpu_quota::GpuQuotaReconciler::driver(configuration, true, start));
    let rightsizing = has(&[Kind::ResourceQuotaDescriptor])
        .then(|| quotum_usage::RightsizingReconciler::driver(configuration, start));
    let bootstrap = has(&[Kind::KueueComponent])
        .then(|| quotum_bootstrap::BootstrapReconciler::driver(configuration, start));
    fleet.into_iter().chain(bootstrap).chain(gate).chain(rightsizing).collect()
}

/// Whether it is a Node, or leads to some.
pub fn brings_nodes(manifest: &Manifest) -> bool {
    let asks_for_nodes = || manifest.value["metadata"]["annotations"][VIRTUAL_NODES] == "true";
    manifest.kind == Kind::Node || (manifest.kind == Kind::SgpuInventory && asks_for_nodes())
}
