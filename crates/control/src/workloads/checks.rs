//! Which admission checks a reservation has to pass.

use quotum_api::kueue::{Admission, AdmissionCheckState, CheckState};

use crate::Control;
use crate::conditions::Stamp;

impl Control {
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
