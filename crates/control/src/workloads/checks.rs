//! Which admission checks a reservation has to pass.

use quotum_api::kueue::names::conditions::ADMITTED;
use quotum_api::kueue::{Admission, AdmissionCheckState, CheckState, WorkloadStatus};

use super::Transition;
use crate::Control;
use quotum_reconcile::Stamp;

const UNSATISFIED: &str = "UnsatisfiedAdmissionChecks";

impl Control {
    pub(super) fn unanswered_check(&self, status: &WorkloadStatus) -> Option<String> {
        let open = status.admission_checks.iter().filter(|it| it.state != CheckState::Ready);
        self.quotas.unsupported_check(open.map(|it| &*it.name))
    }

    /// Such a check is left as it is, since some other controller may yet answer it.
    pub(super) fn point_out_unsupported_checks(&self, transition: &mut Transition) {
        let Some(cause) = self.unanswered_check(&transition.status) else { return };
        let message = format!("The workload is not admitted: {cause}");
        if transition.status.condition(ADMITTED).is_none_or(|it| it.message != message) {
            transition.set(ADMITTED, false, UNSATISFIED, &message);
            transition.warn(UNSATISFIED, &message);
        }
    }

    /// Sorted by name. States that are already known are kept.
    pub(super) fn checks_for(
        &self,
        admission: &Admission,
        known: &[AdmissionCheckState],
        stamp: Stamp,
    ) -> Vec<AdmissionCheckState> {
        let queue = self.quotas.queues.get(&*admission.cluster_queue);
        let strategy = queue.and_then(|queue| queue.spec.admission_checks_strategy.as_ref());
        let flavors = admission.pod_set_assignments.iter().flat_map(|it| it.flavors.values());
        let rules = strategy.iter().flat_map(|it| &it.admission_checks).filter(|rule| {
            rule.on_flavors.is_empty() || flavors.clone().any(|it| rule.on_flavors.contains(it))
        });
        let mut checks: Vec<_> = rules
            .map(|rule| {
                let known = known.iter().find(|check| check.name == rule.name).cloned();
                known.unwrap_or_else(|| AdmissionCheckState {
                    name: rule.name.clone(),
                    state: CheckState::Pending,
                    last_transition_time: stamp.time(),
                    message: String::new(),
                    requeue_after_seconds: None,
                    retry_count: None,
                    pod_set_updates: Vec::new(),
                })
            })
            .collect();
        checks.sort_by(|a, b| a.name.cmp(&b.name));
        checks
    }
}
