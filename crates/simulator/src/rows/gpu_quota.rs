//! What rows hold of their namespaces' GPU quotas, which have no Workload to read it from.

use quotum_engine::WorkloadId;
use quotum_gpu_quota::Reservation;
use quotum_input::{QueueRef, Trace};
use quotum_lifecycle::Lifecycle;
use quotum_reconcile::Name;

use super::demand;

/// The changes of rows' reservations that the reconcilers have yet to be told.
#[derive(Clone, Default)]
pub struct GpuReservations(Vec<(Name, Reservation)>);

impl GpuReservations {
    /// Notes what a row holds now. `id` is absent for a row that has ended.
    pub fn note(
        &mut self,
        trace: &Trace,
        index: usize,
        id: Option<WorkloadId>,
        lifecycle: &Lifecycle,
    ) {
        let row = &trace.rows[index];
        let QueueRef::Local { namespace, .. } = &trace.queues[row.queue as usize] else { return };
        let demand = &trace.demands[row.demand as usize];
        let Some(ask) = demand::gpus_of_pod(demand) else { return };
        let pod_set = id.and_then(|id| lifecycle.reservation(id)).map(|held| {
            let flavors = held.admission.grants.iter().map(|it| it.flavor_resource.flavor);
            let names = flavors.map(|it| lifecycle.capacity().flavor_name(it).to_owned());
            (demand.pods, ask, names.collect())
        });
        // No Workload can have a slash in its name.
        self.0.push((Name::new(namespace, &format!("row/{index}")), pod_set.into_iter().collect()));
    }

    pub fn take(&mut self) -> Vec<(Name, Reservation)> {
        std::mem::take(&mut self.0)
    }
}
