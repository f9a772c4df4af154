use serde_json::json;

use super::*;
use crate::GoDuration;
use crate::config::Configuration;

fn document(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec})
}

fn queue(version: &str, spec: Value) -> Value {
    document(&format!("kueue.x-k8s.io/{version}"), "ClusterQueue", spec)
}

fn complaints(document: Value) -> Vec<String> {
    let mut complaints: Vec<_> =
        accept(document).unwrap_err().iter().map(Problem::to_string).collect();
    complaints.sort();
    complaints
}

#[test]
fn documents_come_out_converted_and_defaulted() {
    let accepted =
        accept(queue("v1beta1", json!({"cohort": "c", "fairSharing": {}, "stopPolicy": null})));
    let spec = json!({
        "cohortName": "c",
        "fairSharing": {"weight": "1"},
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
        "preemption": {
            "borrowWithinCohort": {"policy": "Never"},
            "reclaimWithinCohort": "Never",
            "withinClusterQueue": "Never",
        },
        "queueingStrategy": "BestEffortFIFO",
        "stopPolicy": "None",
    });
    assert_eq!(
        accepted,
        Ok(Some(Accepted { kind: Kind::ClusterQueue, value: queue("v1beta2", spec) }))
    );
}

#[test]
fn one_run_finds_every_departure_from_the_schema() {
    let resources =
        json!([{"name": "cpu", "nominalQouta": 1}, {"name": "cpu", "nominalQuota": "1GB"}]);
    let spec = json!({
        "cohort": "c",
        "stopPolicy": "hold",
        "preemption": {"borrowWithinCohort": {"maxPriorityThreshold": "5"}},
        "resourceGroups": [{"coveredResources": [], "flavors": [{"resources": resources}]}],
    });
    assert_eq!(
        complaints(queue("v1beta2", spec)),
        [
            "spec.cohort: unknown field `cohort` (this is the v1beta1 name of `cohortName`)",
            "spec.preemption.borrowWithinCohort.maxPriorityThreshold: expected a whole number, \
             found the string `5` (remove the quotes)",
            "spec.resourceGroups[0].coveredResources: needs at least 1 entry",
            "spec.resourceGroups[0].flavors[0].name: the required field `name` is missing",
            "spec.resourceGroups[0].flavors[0].resources[0].nominalQouta: unknown field \
             `nominalQouta` (did you mean `nominalQuota`?)",
            "spec.resourceGroups[0].flavors[0].resources[1].name: `cpu` appears twice",
            "spec.resourceGroups[0].flavors[0].resources[1].nominalQuota: `1GB` is not a quantity \
             (`GB` is not a unit; did you mean `G`?)",
            "spec.stopPolicy: `hold` is not one of `None`, `Hold`, `HoldAndDrain` (did you mean `Hold`?)",
        ]
    );
}

#[test]
fn rules_run_beside_the_schema_without_repeating_it() {
    let spec = json!({"extra": 1, "podSets": [{"count": -1, "template": {}}], "priorityClassRef": {
        "group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high",
    }});
    assert_eq!(
        complaints(document("kueue.x-k8s.io/v1beta2", "Workload", spec)),
        [
            "spec.extra: unknown field `extra`",
            "spec.podSets[0].count: must be at least 0",
            "spec.priority: must be set along with a priority class",
        ]
    );
}

#[test]
fn problems_are_told_in_the_version_as_written() {
    assert_eq!(
        complaints(document("kueue.x-k8s.io/v1alpha1", "Cohort", json!({"parentName": "p"}))),
        ["spec.parentName: unknown field `parentName` (this is the v1beta2 name of `parent`)"]
    );
    let stored = FieldPath::root().key("status").key("flavorsUsage").index(1);
    assert_eq!(
        path_as_written(Kind::LocalQueue, "v1beta1", &stored).to_string(),
        "status.flavorUsage[1]"
    );
}

#[test]
fn built_in_kinds_may_have_new_fields_but_not_misspelt_ones() {
    let job = |field: &str, amount: Value| {
        let container = json!({"name": "c", "resources": {"limits": {"nvidia.com/gpu": amount}}});
        document(
            "batch/v1",
            "Job",
            json!({"template": {"spec": {"containers": [container], field: {}}}}),
        )
    };
    assert!(accept(job("schedulingGroup", json!(1))).is_ok());
    assert_eq!(
        complaints(job("nodeSelecter", json!(-1))),
        [
            "spec.template.spec.containers[0].resources.limits[nvidia.com/gpu]: must not be negative",
            "spec.template.spec.nodeSelecter: unknown field `nodeSelecter` (did you mean `nodeSelector`?)",
        ]
    );
}

#[test]
fn a_hand_written_node_needs_little() {
    let mut node = document("v1", "Node", json!(null));
    node["status"] = json!({"nodeInfo": {"architecture": "arm64"}, "allocatable": {"cpu": 0.5}});
    assert!(accept(node).is_ok());
}

#[test]
fn foreign_kinds_are_passed_over_and_slips_are_not() {
    let typed = |api_version, kind| document(api_version, kind, json!({}));
    for (api_version, kind) in [
        ("v1", "Secret"),
        ("batch.volcano.sh/v1alpha1", "Job"),
        ("kueue.x-k8s.io/v1beta2", "MultiKueueConfig"),
    ] {
        assert_eq!(accept(typed(api_version, kind)), Ok(None));
    }
    for (document, hint) in [
        (typed("kueue.x-k8s.io/v1beta2", "ClusterQeue"), "did you mean `ClusterQueue`?"),
        (typed("kueue.x-k8s.io/v1", "Cohort"), "use `kueue.x-k8s.io/v1beta2`"),
        (typed("kueue.k8s.io/v1beta2", "Cohort"), "did you mean `kueue.x-k8s.io/v1beta2`?"),
        (typed("v1", "Job"), "did you mean `batch/v1`?"),
        (json!({"kind": "Job"}), "add `apiVersion: batch/v1`"),
        (json!({"apiversion": "v1", "kind": "Node"}), "did you mean `apiVersion`?"),
    ] {
        assert_eq!(accept(document).unwrap_err()[0].hint.as_deref(), Some(hint));
    }
}

#[test]
fn objects_need_a_valid_name() {
    let namespace =
        |metadata| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    assert!(accept(namespace(json!({"generateName": "team-"}))).is_ok());
    assert_eq!(complaints(namespace(json!(null))), ["metadata.name: the Namespace needs a name"]);
    assert!(complaints(namespace(json!({"name": "a.b"})))[0].contains("not a valid name"));
}

fn configuration(version: &str, mut file: Value) -> Configuration {
    file["apiVersion"] = json!(format!("config.kueue.x-k8s.io/{version}"));
    file["kind"] = json!("Configuration");
    serde_json::from_value(accept(file).unwrap().unwrap().value).unwrap()
}

#[test]
fn an_empty_configuration_is_the_default() {
    assert_eq!(configuration("v1beta2", json!({})), Configuration::default());
    let zeroes = json!({"waitForPodsReady": {"timeout": "0s"}, "integrations": {"frameworks": []}});
    assert_eq!(configuration("v1beta2", zeroes), Configuration::default());
}

#[test]
fn v1beta1_features_are_off_until_enabled() {
    let off =
        configuration("v1beta1", json!({"fairSharing": {}, "waitForPodsReady": {"timeout": "1m"}}));
    assert_eq!((off.effective_wait_for_pods_ready(), &off.fair_sharing), (None, &None));

    let enable = json!({"enable": true});
    let on = configuration("v1beta1", json!({"fairSharing": enable, "waitForPodsReady": enable}));
    let wait = on.effective_wait_for_pods_ready().unwrap();
    assert_eq!((wait.timeout, wait.block_admission), (GoDuration::from_secs(300), true));
    assert_eq!(on.fair_sharing.unwrap().preemption_strategies.len(), 2);
}

#[test]
fn nonsense_in_any_field_is_refused_without_panic() {
    let passed_over = [Kind::ConfigMap, Kind::ClusterRole, Kind::ClusterRoleBinding];
    for kind in Kind::ALL.into_iter().filter(|it| !passed_over.contains(it)) {
        for version in kind.versions() {
            let api_version = kind.api_version().replace(kind.version(), version);
            for field in
                schema::of(kind, version).unwrap()["properties"].as_object().unwrap().keys()
            {
                let mut document = json!({"apiVersion": api_version, "kind": kind.name()});
                document[field] = json!([[null, 1.5]]);
                assert!(accept(document).is_err(), "{kind} {version} {field}");
            }
        }
    }
}
