//! Admission checks that queues use, and that jobs would wait on for ever.

use std::collections::BTreeMap;

use quotum_api::kueue::names::conditions::ACTIVE;
use quotum_api::kueue::names::controllers::{MULTI_KUEUE, PROVISIONING_REQUEST};
use quotum_api::{Kind, Object};
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;

use crate::lints::Lint;

/// A warning for each such check. An active one of a snapshot has its controller on the cluster, so it is a fault only
/// `in_a_run`, which plays no controller of checks.
pub fn unanswered(cluster: &SimulatedCluster, in_a_run: bool) -> Vec<Lint> {
    let mut queues_by_check = BTreeMap::<String, Vec<String>>::new();
    for queue in cluster.decoded(Kind::ClusterQueue) {
        let Object::ClusterQueue(queue) = queue else { continue };
        for rule in queue.spec.admission_checks_strategy.iter().flat_map(|it| &it.admission_checks)
        {
            queues_by_check
                .entry(rule.name.clone())
                .or_default()
                .extend(queue.metadata.name.clone());
        }
    }
    let lint = |check: Object| {
        let Object::AdmissionCheck(check) = check else { return None };
        let (name, controller) = (check.metadata.name?, check.spec.controller_name);
        let queues = match &queues_by_check.get(&name)?[..] {
            [one] => format!("ClusterQueue {one}"),
            several => format!("the ClusterQueues {}", several.join(", ")),
        };
        let is_active =
            check.status.conditions.iter().any(|it| it.type_ == ACTIVE && it.status == "True");
        let cause = match controller.as_str() {
            MULTI_KUEUE => "quotum does not support MultiKueue".into(),
            PROVISIONING_REQUEST => "quotum makes no ProvisioningRequests".into(),
            _ if !is_active => {
                format!("it is not Active, which only its controller {controller} can make it")
            }
            _ if cluster.is_snapshot() && !in_a_run => return None,
            _ => {
                format!("only its controller {controller} can answer it, and that is not simulated")
            }
        };
        let message = match is_active {
            true => format!("{cause}, so the jobs of {queues} that need it wait for ever"),
            false => format!("{cause}, so nothing is admitted in {queues}"),
        };
        let hint = "run a controller that answers it, or take it out of admissionChecksStrategy";
        Some(Lint::warning(Name::global(&name).key(Kind::AdmissionCheck), message, Some(hint)))
    };
    cluster.decoded(Kind::AdmissionCheck).filter_map(lint).collect()
}
