use super::*;

fn object(kind: &str, version: &str, mut body: Value) -> Value {
    body["apiVersion"] = json!(format!("kueue.x-k8s.io/{version}"));
    body["kind"] = json!(kind);
    body
}

#[track_caller]
fn assert_converts_both_ways(kind: &str, (older, old): (&str, Value), (newer, new): (&str, Value)) {
    let (old, new) = (object(kind, older, old), object(kind, newer, new));
    assert_eq!(convert(old.clone(), newer), Ok(new.clone()));
    assert_eq!(convert(new, older), Ok(old));
}

#[test]
fn renames_keep_unknown_fields() {
    assert_converts_both_ways(
        "Cohort",
        ("v1alpha1", json!({"spec": {"parent": "root", "novel": 1}})),
        ("v1beta1", json!({"spec": {"parentName": "root", "novel": 1}})),
    );
    assert_converts_both_ways(
        "LocalQueue",
        ("v1beta1", json!({"status": {"flavorUsage": []}})),
        ("v1beta2", json!({"status": {"flavorsUsage": []}})),
    );
}

#[test]
fn workloads_change_form_and_back() {
    let status = |assignment| json!({"admission": {"podSetAssignments": [{"topologyAssignment": assignment}]}});
    let old = json!({
        "spec": {"priorityClassName": "high", "priorityClassSource": "scheduling.k8s.io/priorityclass"},
        "status": status(json!({"levels": ["rack"], "domains": [{"values": ["r1"], "count": 2}]})),
    });
    let slice = json!({"domainCount": 1, "valuesPerLevel": [{"universal": "r1"}], "podCounts": {"universal": 2}});
    let new = json!({
        "spec": {"priorityClassRef": {"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "high"}},
        "status": status(json!({"levels": ["rack"], "slices": [slice]})),
    });
    assert_converts_both_ways("Workload", ("v1beta1", old), ("v1beta2", new));
}

#[test]
fn old_spellings_of_a_cluster_queue_are_modernised() {
    let old = json!({
        "spec": {"cohort": "c", "admissionChecks": ["a"], "flavorFungibility": {"whenCanBorrow": "Borrow"}},
        "status": {"pendingWorkloadsStatus": {}},
    });
    let new = json!({
        "spec": {
            "cohortName": "c",
            "admissionChecksStrategy": {"admissionChecks": [{"name": "a"}]},
            "flavorFungibility": {"whenCanBorrow": "MayStopSearch"},
        },
        "status": {},
    });
    let converted = convert(object("ClusterQueue", "v1beta1", old), "kueue.x-k8s.io/v1beta2");
    assert_eq!(converted, Ok(object("ClusterQueue", "v1beta2", new)));
}

#[test]
fn a_configuration_keeps_its_meaning_in_the_older_version() {
    let file = json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"});
    assert_eq!(
        convert(file, "v1beta1").unwrap()["waitForPodsReady"],
        json!({"enable": true, "timeout": "30m", "blockAdmission": false})
    );
}

#[test]
fn what_cannot_be_converted_is_a_problem() {
    assert!(convert(json!([]), "v1beta2").is_err());
    assert!(convert(object("Workload", "v1beta2", json!({})), "v1alpha1").is_err());
}
