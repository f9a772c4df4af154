use serde_json::{Value, json};

use super::*;
use crate::Kind;

fn object(kind: Kind, value: &Value) -> Object {
    Object::decode(kind, value).unwrap()
}

fn paths(problems: Vec<Problem>) -> Vec<String> {
    problems.iter().map(|problem| problem.path.to_string()).collect()
}

fn faults(kind: Kind, value: Value) -> Vec<String> {
    paths(validate(&object(kind, &value)))
}

/// The faults of replacing values, each named by a JSON pointer.
fn faults_of_edit(kind: Kind, old: &Value, edits: &[(&str, Value)]) -> Vec<String> {
    let mut new = old.clone();
    for (pointer, value) in edits {
        *new.pointer_mut(pointer).unwrap() = value.clone();
    }
    paths(validate_update(&object(kind, old), &object(kind, &new), &Default::default()))
}

const NONE: [&str; 0] = [];

fn groups(quota: Value) -> Value {
    json!([{"coveredResources": ["cpu"], "flavors": [{"name": "a", "resources": [quota]}]}])
}

#[test]
fn limits_need_someone_to_share_with() {
    let groups = groups(json!({"name": "cpu", "nominalQuota": 1, "lendingLimit": 2}));
    let limit = ["spec.resourceGroups[0].flavors[0].resources[0].lendingLimit"];
    assert_eq!(faults(Kind::Cohort, json!({"spec": {"resourceGroups": groups}})), limit);
    assert_eq!(
        faults(Kind::Cohort, json!({"spec": {"resourceGroups": groups, "parentName": "p"}})),
        NONE
    );
    assert_eq!(
        faults(Kind::ClusterQueue, json!({"spec": {"resourceGroups": groups, "cohortName": "p"}})),
        limit
    );
}

#[test]
fn a_cluster_queue_must_agree_with_itself() {
    let spec = json!({
        "resourceGroups": groups(json!({"name": "gpu", "nominalQuota": -1})),
        "fairSharing": {"weight": "1n"},
        "preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}},
        "flavorFungibility": {"preference": "BorrowingOverPreemption"},
        "admissionChecksStrategy": {"admissionChecks": [{"name": "c", "onFlavors": ["b"]}]},
        "namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "In"}]},
    });
    assert_eq!(
        faults(Kind::ClusterQueue, json!({"spec": spec})),
        [
            "spec.resourceGroups[0].flavors[0].resources[0].name",
            "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota",
            "spec.fairSharing.weight",
            "spec.preemption.borrowWithinCohort.policy",
            "spec.flavorFungibility.preference",
            "spec.admissionChecksStrategy.admissionChecks[0].onFlavors[0]",
            "spec.namespaceSelector.matchExpressions[0].values",
        ]
    );
}

#[test]
fn a_queue_without_quota_may_name_flavors_ahead_of_time() {
    let strategy = json!({"admissionChecks": [{"name": "c", "onFlavors": ["later"]}]});
    assert_eq!(
        faults(Kind::ClusterQueue, json!({"spec": {"admissionChecksStrategy": strategy}})),
        NONE
    );
}

#[test]
fn an_update_answers_only_for_the_problems_that_it_brings() {
    let queue = json!({"spec": {
        "stopPolicy": "None",
        "resourceGroups": groups(json!({"name": "cpu", "nominalQuota": 1})),
        "admissionChecksStrategy": {"admissionChecks": [{"name": "c", "onFlavors": ["gone"]}]},
    }});
    let flavor = "/spec/admissionChecksStrategy/admissionChecks/0/onFlavors/0";
    assert_eq!(
        faults_of_edit(Kind::ClusterQueue, &queue, &[("/spec/stopPolicy", json!("Hold"))]),
        NONE
    );
    assert_eq!(faults_of_edit(Kind::ClusterQueue, &queue, &[(flavor, json!("other"))]).len(), 1);
}

#[test]
fn flavors_and_topologies_are_well_formed() {
    let taint = json!({"key": "spot", "effect": "NoSchedule"});
    let flavor =
        json!({"topologyName": "t", "nodeTaints": [taint, taint], "tolerations": [{"value": "x"}]});
    assert_eq!(
        faults(Kind::ResourceFlavor, json!({"spec": flavor})),
        ["spec.nodeTaints[1]", "spec.tolerations[0].operator", "spec.topologyName"]
    );
    let levels =
        ["kubernetes.io/hostname", "rack", "rack"].map(|label| json!({"nodeLabel": label}));
    assert_eq!(
        faults(Kind::Topology, json!({"spec": {"levels": levels}})),
        ["spec.levels[0].nodeLabel", "spec.levels[2].nodeLabel"]
    );
}

fn reserved_workload() -> Value {
    let container = json!({"name": "c", "resources": {"requests": {"cpu": "1000m"}}});
    json!({
        "spec": {
            "queueName": "q",
            "priority": 1,
            "podSets": [{"count": 2, "template": {"metadata": {}, "spec": {"containers": [container]}}}],
        },
        "status": {
            "conditions": [{"type": "QuotaReserved", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}],
            "admission": {"clusterQueue": "q", "podSetAssignments": [{"count": 2, "resourceUsage": {"cpu": 2}}]},
            "reclaimablePods": [{"name": "main", "count": 1}],
        },
    })
}

#[test]
fn a_reservation_freezes_what_it_was_based_on() {
    let cpu = "/spec/podSets/0/template/spec/containers/0/resources/requests/cpu";
    let edit =
        |edits: &[(&str, Value)]| faults_of_edit(Kind::Workload, &reserved_workload(), edits);
    assert_eq!(faults(Kind::Workload, reserved_workload()), NONE);
    assert_eq!(edit(&[("/spec/priority", json!(5)), ("/spec/podSets/0/count", json!(1))]), NONE);
    assert_eq!(
        edit(&[(cpu, json!("1")), ("/spec/podSets/0/template/metadata", json!(null))]),
        NONE
    );
    assert_eq!(edit(&[(cpu, json!("2"))]), ["spec.podSets[0]"]);
    assert_eq!(edit(&[("/spec/podSets/0/count", json!(3))]), ["spec.podSets[0].count"]);
    assert_eq!(edit(&[("/spec/queueName", json!("r"))]), ["spec.queueName"]);
    assert_eq!(edit(&[("/status/reclaimablePods", json!([]))]), ["status.reclaimablePods"]);
    assert_eq!(edit(&[("/status/admission", json!(null))]), ["status.admission"]);
    assert_eq!(
        edit(&[("/status/admission/podSetAssignments/0/count", json!(3))]),
        ["status.admission.podSetAssignments[0].resourceUsage.cpu", "status.admission"]
    );
}

fn job(annotations: Value, template_annotations: Value) -> Value {
    json!({
        "metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}, "annotations": annotations},
        "spec": {"parallelism": 4, "suspend": false, "template": {"metadata": {"annotations": template_annotations}}},
    })
}

#[test]
fn a_job_may_run_at_its_minimum_but_not_ask_for_it() {
    let minimum = || json!({"kueue.x-k8s.io/job-min-parallelism": "4"});
    assert_eq!(faults(Kind::Job, job(minimum(), json!({}))).len(), 1);
    assert_eq!(faults(Kind::Job, job(minimum(), json!({"kueue.x-k8s.io/workload": "w"}))), NONE);
}

#[test]
fn a_job_changes_queue_only_while_suspended() {
    let job = job(json!({}), json!({}));
    let queue = || ("/metadata/labels/kueue.x-k8s.io~1queue-name", json!("other"));
    assert_eq!(
        faults_of_edit(Kind::Job, &job, &[queue()]),
        ["metadata.labels[kueue.x-k8s.io/queue-name]"]
    );
    assert_eq!(faults_of_edit(Kind::Job, &job, &[queue(), ("/spec/suspend", json!(true))]), NONE);
}

#[test]
fn topology_annotations_must_make_sense_together() {
    let count = |annotations: &[(&str, &str)]| {
        let annotations =
            annotations.iter().map(|(key, text)| (format!("kueue.x-k8s.io/podset-{key}"), *text));
        faults(Kind::Job, job(json!({}), annotations.collect())).len()
    };
    let layers = |json| count(&[("slice-required-topology-constraints", json)]);
    assert_eq!(count(&[("slice-required-topology", "rack"), ("slice-size", "2")]), 0);
    assert_eq!(count(&[("slice-required-topology", "rack"), ("slice-size", "5")]), 1);
    assert_eq!(count(&[("required-topology", "rack"), ("preferred-topology", "rack")]), 1);
    assert_eq!(count(&[("group-name", "7")]), 2);
    assert_eq!(layers(r#"[{"topology": "a", "size": 4}, {"topology": "b", "size": 2}]"#), 0);
    assert_eq!(layers(r#"[{"topology": "a", "size": 4}, {"topology": "b", "size": 3}]"#), 1);
    assert_eq!(layers(r#"[{"topology": "a", "size": 4}, {"topology": "b", "size": 0}]"#), 1);
    assert_eq!(layers("rack"), 1);
}

#[test]
fn a_configuration_must_be_safe_to_run() {
    assert_eq!(faults(Kind::Configuration, json!({})), NONE);
    let file = json!({"waitForPodsReady": {"timeout": "-1s"}, "managedJobsNamespaceSelector": {}, "fairSharing": {}});
    assert_eq!(
        faults(Kind::Configuration, file),
        [
            "waitForPodsReady.timeout",
            "managedJobsNamespaceSelector",
            "fairSharing.preemptionStrategies"
        ]
    );
}

#[test]
fn a_ray_job_has_a_cluster_of_its_own_or_names_one() {
    let kind = Kind::of("ray.io/v1", "RayJob").unwrap();
    let metadata = json!({"labels": {"kueue.x-k8s.io/queue-name": "q"}});
    let of = |spec| faults(kind, json!({"metadata": metadata, "spec": spec}));
    assert_eq!(of(json!({"clusterSelector": {"a": "b"}})), NONE);
    assert_eq!(
        of(json!({"clusterSelector": {"a": "b"}, "rayClusterSpec": {}})),
        ["spec.clusterSelector"]
    );
    assert!(of(json!({"shutdownAfterJobFinishes": true})).contains(&"spec.rayClusterSpec".into()));
}

#[test]
fn a_prebuilt_workload_has_the_name_of_its_group() {
    let of = |prebuilt| {
        let labels =
            json!({"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/pod-group-name": "g"});
        let annotations = json!({"kueue.x-k8s.io/pod-group-total-count": "1", "kueue.x-k8s.io/prebuilt-workload-name": prebuilt});
        faults(Kind::Pod, json!({"metadata": {"labels": labels, "annotations": annotations}}))
    };
    assert_eq!(of("g"), NONE);
    assert_eq!(of("other"), ["metadata.annotations[kueue.x-k8s.io/prebuilt-workload-name]"]);
}

#[test]
fn a_queue_with_a_wrong_on_flavors_is_frozen_only_under_its_gate() {
    let checks = json!({"admissionChecks": [{"name": "c", "onFlavors": ["gone"]}]});
    let queue = |quota: i32, finalizers: Value| {
        let groups = groups(json!({"name": "cpu", "nominalQuota": quota}));
        let spec = json!({"resourceGroups": groups, "admissionChecksStrategy": checks});
        object(Kind::ClusterQueue, &json!({"metadata": {"finalizers": finalizers}, "spec": spec}))
    };
    let mut strict = Configuration::default();
    strict.feature_gates.insert(Gate::RejectUpdatesToCQWithInvalidOnFlavors.name().into(), true);
    let old = queue(1, json!(["a/b"]));
    assert!(validate_update(&old, &queue(2, json!(["a/b"])), &Configuration::default()).is_empty());
    assert_eq!(validate_update(&old, &queue(2, json!(["a/b"])), &strict).len(), 1);
    assert!(validate_update(&old, &queue(1, json!([])), &strict).is_empty());
}

#[test]
fn settings_of_tls_and_of_custom_labels_are_checked() {
    let tls = json!({"minVersion": "VersionTLS11", "curvePreferences": [4588]});
    let labels = json!([{"name": "a-b"}, {"name": "kind", "sourceKind": "Workload"}, {"name": "team", "sourceLabelKey": "x y", "trackedValues": ["a", "a"]}]);
    let expected = [
        "metrics.customLabels[0].name",
        "metrics.customLabels[1].trackedValues",
        "metrics.customLabels[2].sourceLabelKey",
        "metrics.customLabels[2].trackedValues[1]",
        "tls.minVersion",
        "tls.curvePreferences",
    ];
    assert_eq!(
        faults(Kind::Configuration, json!({"tls": tls, "metrics": {"customLabels": labels}})),
        expected
    );
}

#[test]
fn a_priority_boost_must_be_a_number_under_its_gate() {
    let mut gated = Configuration::default();
    gated.feature_gates.insert(Gate::PriorityBoost.name().into(), true);
    for (boost, problems) in
        [("-5", 0), ("+5", 0), ("", 1), ("1.5", 1), (" 5", 1), ("2147483648", 1)]
    {
        let metadata = json!({"annotations": {"kueue.x-k8s.io/priority-boost": boost}});
        let template = json!({"spec": {"containers": [{"name": "main"}]}});
        let workload = object(
            Kind::Workload,
            &json!({"metadata": metadata, "spec": {"podSets": [{"template": template}]}}),
        );
        assert_eq!(validate_creation(&workload, &gated).len(), problems, "{boost}");
        assert!(validate_creation(&workload, &Configuration::default()).is_empty());
    }
}
