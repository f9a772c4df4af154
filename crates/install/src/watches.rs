//! What the controller's reconcilers declare that they watch and write.

use jiff::Timestamp;
use quotum_api::config::Configuration;
use quotum_bootstrap::BootstrapReconciler;
use quotum_control::Control;
use quotum_fleet::{FleetReconciler, KubeletReconciler};
use quotum_gpu_quota::GpuQuotaReconciler;
use quotum_reconcile::{Driver, Reconciler, Watch};
use quotum_usage::RightsizingReconciler;

/// The watches that the reconcilers declare, by the feature whose role they go into.
pub(crate) struct Declared {
    /// The watches of admission and the GPU quota.
    pub core: Vec<Watch>,
    pub rightsizing: Vec<Watch>,
    pub bootstrap: Vec<Watch>,
    /// The watches of the fleet and the kubelet of its virtual Nodes.
    pub fleet: Vec<Watch>,
}

impl Declared {
    pub fn by(configuration: &Configuration) -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let of = |driver: Box<Driver>| driver.reconciler().watches();
        let admission = Control::new(configuration.clone(), now).reconciler().watches();
        Self {
            core: [admission, of(GpuQuotaReconciler::driver(configuration, true, now))].concat(),
            rightsizing: of(RightsizingReconciler::driver(configuration, now)),
            bootstrap: of(BootstrapReconciler::driver(configuration, now)),
            fleet: [FleetReconciler::driver(true, now), KubeletReconciler::driver(now)]
                .map(of)
                .concat(),
        }
    }
}

/// Every watch of every reconciler, whether or not it is needed yet.
pub fn watches(configuration: &Configuration) -> Vec<Watch> {
    let Declared { core, rightsizing, bootstrap, fleet } = Declared::by(configuration);
    [core, rightsizing, bootstrap, fleet].concat()
}
