//! What the controller's reconcilers declare that they watch and write.

use jiff::Timestamp;
use quotum_api::config::Configuration;
use quotum_api::parts::Part;
use quotum_bootstrap::BootstrapReconciler;
use quotum_control::Control;
use quotum_fleet::{FleetReconciler, KubeletReconciler};
use quotum_gpu_quota::GpuQuotaReconciler;
use quotum_ledger::LedgerReconciler;
use quotum_reconcile::{Driver, Reconciler, Watch};
use quotum_usage::RightsizingReconciler;

/// The watches of a part's reconcilers.
pub(crate) fn of(part: Part, configuration: &Configuration) -> Vec<Watch> {
    let now = Timestamp::UNIX_EPOCH;
    let declared = |driver: Box<Driver>| driver.reconciler().watches();
    match part {
        Part::Admission => Control::new(configuration.clone(), now).reconciler().watches(),
        Part::GpuQuota => declared(GpuQuotaReconciler::driver(configuration, true, now)),
        Part::Bootstrap => declared(BootstrapReconciler::driver(configuration, now)),
        Part::Rightsizing => declared(RightsizingReconciler::driver(configuration, now)),
        Part::Ledger => declared(LedgerReconciler::driver(configuration, true, now)),
        Part::Fleet => [FleetReconciler::driver(true, now), KubeletReconciler::driver(now)]
            .map(declared)
            .concat(),
    }
}

/// Every watch of every reconciler, whether or not it is needed yet. Of those for the same objects, only the first is
/// given, so that a snapshot lists no kind twice.
pub fn watches(configuration: &Configuration) -> Vec<Watch> {
    let mut all = Vec::<Watch>::new();
    for watch in Part::ALL.into_iter().flat_map(|part| of(part, configuration)) {
        if !all.iter().any(|it| it.kind == watch.kind && it.objects == watch.objects) {
            all.push(watch);
        }
    }
    all
}
