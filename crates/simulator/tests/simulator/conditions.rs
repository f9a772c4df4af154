//! What clients of Kueue expect to find on a Workload, and when.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::kinds::{queued, template};
use crate::pods::{all, member};

fn checked_queue(gpus: i64) -> [Doc; 2] {
    let active = json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let check = kueue("AdmissionCheck", "budget", json!({"controllerName": "example.com/budget"}));
    let strategy = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}});
    [check.with(json!({"status": {"conditions": [active]}})), queue("q", gpus).spec(strategy)]
}

fn workload_named(cluster: &Cluster, name: &str) -> Value {
    all(cluster, "Workload")
        .into_iter()
        .find(|it| it["metadata"]["name"] == name)
        .unwrap_or_default()
}

#[test]
fn pods_ready_is_false_while_a_job_waits_and_until_its_pods_start() {
    let node =
        |gpus: i64| object("v1", "Node", "n", json!({"status": {"allocatable": {GPU: gpus}}}));
    let mut cluster = Cluster::new([
        node(1),
        node(2).at(10),
        queue("q", 2),
        job("first", "q", 2),
        job("second", "q", 2),
    ]);
    let reasons =
        |cluster: &Cluster| ["first", "second"].map(|it| reason(cluster, it, "PodsReady"));
    assert_eq!(reasons(cluster.at(5)), ["WaitForStart", "WaitForStart"]);
    assert_eq!(reasons(cluster.at(10)), ["Started", "WaitForStart"]);
}

#[test]
fn a_waiting_workload_lists_its_checks() {
    let mut cluster =
        Cluster::new(checked_queue(1).into_iter().chain(["a", "b", "c"].map(|it| job(it, "q", 1))));
    let last = cluster.at(0).get("Workload", "c");
    assert!(last["status"]["admission"].is_null());
    assert_eq!(last["status"]["admissionChecks"][0]["name"], "budget");
}

#[test]
fn a_deleted_queue_does_not_wait_for_a_mere_reservation() {
    let [check, queue] = checked_queue(1);
    let mut cluster = Cluster::new([check, queue.deleted_at(10), job("j", "q", 1)]);
    assert_eq!(reason(cluster.at(9), "j", "QuotaReserved"), "QuotaReserved");
    assert!(cluster.at(10).get("ClusterQueue", "q").is_null());
    assert!(cluster.get("Workload", "j")["status"]["admission"].is_null());

    let local = kueue("LocalQueue", "own", json!({"clusterQueue": "q"})).deleted_at(10);
    let mut cluster = Cluster::new(checked_queue(1).into_iter().chain([local, job("j", "own", 1)]));
    assert_eq!(reason(cluster.at(10), "j", "QuotaReserved"), "Inadmissible");
}

#[test]
fn a_ray_job_that_fails_validation_is_held_until_it_is_mended() {
    let spec = json!({"shutdownAfterJobFinishes": true, "submissionMode": "HTTPMode", "rayClusterSpec": {"headGroupSpec": {"template": template(1)}}});
    let ray = queued("ray.io/v1", "RayJob", "ray", spec);
    let with_status = |status: &str, second| {
        ray.clone().with(json!({"status": {"jobDeploymentStatus": status}})).at(second)
    };
    let blocker = job("blocker", "q", 1).runs_for(20);
    let mut cluster = Cluster::new([
        queue("q", 1),
        blocker,
        ray.clone().at(1),
        with_status("ValidationFailed", 2),
        with_status("Suspended", 30),
    ]);
    assert_eq!(reason(cluster.at(29), "ray", "QuotaReserved"), "OnHold");
    assert!(reason(&cluster, "ray", "Finished").is_null() && cluster.running().is_empty());
    assert_eq!(cluster.at(30).running(), ["ray"]);
}

#[test]
fn a_group_whose_pods_disagree_on_a_copied_label_gets_no_workload() {
    let settings = configuration(
        json!({"integrations": {"frameworks": ["pod"], "labelKeysToCopy": ["team"]}}),
    );
    let of_team =
        |name, team| member(name, "2", 1).with(json!({"metadata": {"labels": {"team": team}}}));
    let mut cluster =
        Cluster::new([settings, queue("q", 2), of_team("a", "vision"), of_team("b", "speech")]);
    assert!(all(cluster.at(0), "Workload").is_empty());
}

#[test]
fn an_admission_that_states_no_usage_is_charged_what_its_pods_ask_for() {
    let reserved = json!({"type": "QuotaReserved", "status": "True", "reason": "QuotaReserved", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let admission = json!({"clusterQueue": "q", "podSetAssignments": [{"name": "main", "flavors": {GPU: "h100"}}]});
    let holder = crate::lost_nodes::workload("holder", 1)
        .with(json!({"status": {"admission": admission, "conditions": [reserved]}}));
    let mut cluster = Cluster::new([queue("q", 2), holder, job("next", "q", 1).at(1)]);
    assert_eq!(cluster.at(1).running(), ["holder"]);
}

#[test]
fn a_group_gets_the_labels_that_any_of_its_pods_has() {
    let settings = configuration(
        json!({"integrations": {"frameworks": ["pod"], "labelKeysToCopy": ["team"]}}),
    );
    let labelled = member("b", "2", 1).with(json!({"metadata": {"labels": {"team": "vision"}}}));
    let mut cluster = Cluster::new([settings, queue("q", 2), member("a", "2", 1), labelled.at(1)]);
    assert_eq!(workload_named(cluster.at(1), "g")["metadata"]["labels"]["team"], "vision");
}

#[test]
fn a_group_under_the_hash_of_the_first_release_takes_a_replacement() {
    let old = |name| member(name, "2", 1).annotated("kueue.x-k8s.io/role-hash", "0f0479c7");
    let mut cluster = Cluster::new([
        queue("q", 2),
        old("a"),
        old("b").deleted_at(10),
        member("c", "2", 1).at(20),
    ]);
    assert_eq!(crate::pods::pods(cluster.at(20)), "a+ c+");
    assert_eq!(workload_named(&cluster, "g")["spec"]["podSets"][0]["name"], "0f0479c7");
    assert_eq!(
        cluster.get("Pod", "c")["metadata"]["annotations"]["kueue.x-k8s.io/role-hash"],
        "0f0479c7"
    );
}

#[test]
fn objects_of_the_next_kueue_keep_their_fields() {
    let reference =
        json!({"apiGroup": "kueue.x-k8s.io", "kind": "DynamicQuotaOrchestrator", "name": "all"});
    let quotas = json!({"orchestratorRef": reference, "resourceGroups": []});
    let status = || json!({"status": {"effectiveQuotas": quotas}});
    let set = json!({"count": 3, "minCount": 0, "template": template(1)});
    let mut cluster = Cluster::new([
        fair_sharing(),
        queue("q", 2).with(status()),
        kueue("Cohort", "all", json!({})).with(status()),
        kueue("Workload", "w", json!({"queueName": "q", "podSets": [set.clone()]})),
        kueue("Workload", "x", json!({"queueName": "q", "podSets": [set]})).at(1),
    ]);
    assert_eq!(cluster.at(1).running(), ["w"]);
    for (kind, name) in [("ClusterQueue", "q"), ("Cohort", "all")] {
        let status = &cluster.get(kind, name)["status"];
        assert!(
            status["effectiveQuotas"] == quotas && status["fairSharing"].is_object(),
            "{status}"
        );
    }
}
