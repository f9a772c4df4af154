//! Pods that a ResourceQuota refuses because they do not say how much CPU or memory they need.
//!
//! Admission lets such a job through, since a webhook may yet fill the amounts in. The answers name the risk.

use quotum_api::Kind;
use quotum_reconcile::Name;
use quotum_simulator::SimulatedCluster;
use serde_json::Value;

/// The keys of a ResourceQuota that every container has to state, each with its side and its resource.
const REQUIRED: [(&str, &str, &str); 6] = [
    ("cpu", "requests", "cpu"),
    ("memory", "requests", "memory"),
    ("requests.cpu", "requests", "cpu"),
    ("requests.memory", "requests", "memory"),
    ("limits.cpu", "limits", "cpu"),
    ("limits.memory", "limits", "memory"),
];

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Why the API server would refuse the pods of a Workload. A quota with scopes is not judged.
pub fn refusal(cluster: &SimulatedCluster, workload: &Name) -> Option<String> {
    let beside =
        |kind| cluster.objects_of(kind).filter(|(key, _)| key.name.namespace == workload.namespace);
    let mut quotas = beside(Kind::ResourceQuota).filter(|(_, it)| {
        it["spec"]["scopes"][0].is_null() && it["spec"]["scopeSelector"].is_null()
    });
    quotas.find_map(|(quota, object)| {
        let sets = &cluster.object(&workload.key(Kind::Workload))?["spec"]["podSets"];
        let (key, ..) = REQUIRED.into_iter().find(|&(key, side, resource)| {
            // A limit stands in for a missing request.
            let states = |it: &Value, [request, limit]: [&str; 2]| {
                !it[limit][resource].is_null()
                    || (side == "requests" && !it[request][resource].is_null())
            };
            let has_default = || {
                let mut ranges =
                    beside(Kind::LimitRange).flat_map(|(_, it)| items(&it["spec"]["limits"]));
                ranges.any(|it| {
                    it["type"] == "Container" && states(it, ["defaultRequest", "default"])
                })
            };
            let pods = items(sets)
                .map(|it| &it["template"]["spec"])
                .filter(|it| it["resources"].is_null());
            let mut containers =
                pods.flat_map(|it| items(&it["containers"]).chain(items(&it["initContainers"])));
            !object["spec"]["hard"][key].is_null()
                && containers.any(|it| !states(&it["resources"], ["requests", "limits"]))
                && !has_default()
        })?;
        Some(format!(
            "{quota} refuses its pods, because it limits {key} and not every container sets that"
        ))
    })
}
