//! Deleting what a change omits, as a GitOps tool would.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use quotum_api::Kind;
use quotum_api::annotations::AT;
use quotum_input::{Manifest, Scenario};

use crate::check::key_of;

/// The kinds that administrators usually keep together, so that a reader may expect all of them to be pruned.
const SETUP_KINDS: [Kind; 8] = [
    Kind::ResourceFlavor,
    Kind::Topology,
    Kind::Cohort,
    Kind::ClusterQueue,
    Kind::LocalQueue,
    Kind::QuotaGrant,
    Kind::AdmissionCheck,
    Kind::WorkloadPriorityClass,
];

/// Adds to the change a deletion of every object that it omits, of the kinds that it has. Objects that have an owner, and
/// the jobs and Nodes of a cluster, were never in a repository, and stay. Returns sentences on what was not pruned.
pub fn prune(scenario: &mut Scenario) -> Vec<String> {
    let kinds: BTreeSet<_> =
        scenario.change.iter().filter(|it| it.delete_at.is_none()).map(|it| it.kind).collect();
    let mut seen: BTreeSet<_> = scenario.change.iter().filter_map(key_of).collect();
    let mut spared = BTreeSet::new();
    for manifest in &scenario.manifests {
        let (kind, meta) = (manifest.kind, &manifest.value["metadata"]);
        let is_made_by_others =
            kind.is_job() || matches!(kind, Kind::Workload | Kind::Node | Kind::Namespace);
        if !meta["ownerReferences"][0].is_null()
            || (is_made_by_others && !meta["resourceVersion"].is_null())
        {
            continue;
        }
        if !kinds.contains(&kind) {
            spared.extend(SETUP_KINDS.contains(&kind).then(|| kind.name()));
        } else if key_of(manifest).is_some_and(|key| seen.insert(key)) {
            // One that comes later is deleted as it comes.
            let mut deletion = Manifest {
                at: SignedDuration::ZERO,
                delete_at: Some(manifest.at),
                ..manifest.clone()
            };
            json_patch::merge(
                &mut deletion.value,
                &serde_json::json!({"metadata": {"annotations": {AT: null}}}),
            );
            scenario.change.push(deletion);
        }
    }
    let spared = Vec::from_iter(spared).join(", ");
    let sentence =
        format!("The change has no object of these kinds, so none of them is pruned: {spared}.");
    Vec::from_iter((!spared.is_empty()).then_some(sentence))
}
