//! What queues and waiting Workloads say about themselves.

use serde_json::json;

use crate::cluster::*;

#[test]
fn queues_count_their_workloads_and_what_they_borrow() {
    let mut cluster = Cluster::new([
        fair_sharing(),
        queue("a", 2),
        queue("b", 6),
        job("in", "a", 5),
        job("out", "a", 5),
    ]);
    let cluster = cluster.at(0);
    let [status, local] =
        ["ClusterQueue", "LocalQueue"].map(|kind| cluster.get(kind, "a")["status"].take());
    for status in [&status, &local] {
        assert_eq!(
            ["pendingWorkloads", "reservingWorkloads", "admittedWorkloads"].map(|it| &status[it]),
            [1, 1, 1]
        );
    }
    assert_eq!(
        status["flavorsUsage"][0]["resources"],
        json!([{"name": GPU, "total": "5", "borrowed": "3"}])
    );
    assert_eq!(local["flavorsReservation"][0]["resources"], json!([{"name": GPU, "total": "5"}]));
    assert_eq!(status["fairSharing"]["weightedShare"], 375);
}

#[test]
fn a_share_follows_an_edit_elsewhere_in_the_tree() {
    let mut cluster = Cluster::new([
        fair_sharing(),
        queue("a", 0),
        queue("b", 4),
        job("it", "a", 2),
        queue("b", 8).at(10),
    ]);
    assert_eq!(
        cluster.at(10).get("ClusterQueue", "a")["status"]["fairSharing"]["weightedShare"],
        250
    );
}

#[test]
fn an_inactive_queue_names_every_cause_and_still_lends() {
    let broken = json!({"stopPolicy": "Hold", "admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}});
    let mut cluster = Cluster::new([
        queue("a", 4).spec(broken),
        queue("b", 0),
        job("own", "a", 1),
        job("borrower", "b", 4),
    ]);
    assert_eq!(cluster.at(0).running(), ["borrower"]);
    assert_eq!(
        condition(&cluster.get("ClusterQueue", "a"), "Active")["message"],
        "Can't admit new workloads: is stopped, references missing AdmissionCheck(s): budget."
    );
    assert_eq!(
        condition(&cluster.get("LocalQueue", "a"), "Active")["reason"],
        "ClusterQueueIsInactive"
    );
    assert_eq!(cluster.pending_message("own"), "ClusterQueue a is inactive");
}

#[test]
fn a_workload_starts_when_its_namespace_comes_to_match() {
    let selective = json!({"namespaceSelector": {"matchLabels": {"team": "a"}}});
    let labelled =
        object("v1", "Namespace", "default", json!({"metadata": {"labels": {"team": "a"}}}));
    let mut cluster =
        Cluster::new([queue("q", 4).spec(selective), job("it", "q", 1), labelled.at(10)]);
    assert_eq!(
        cluster.at(9).pending_message("it"),
        "workload namespace doesn't match ClusterQueue selector"
    );
    assert_eq!(cluster.at(10).running(), ["it"]);
}

#[test]
fn a_reservation_is_not_admitted_before_its_checks_pass() {
    let active = json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let check = kueue("AdmissionCheck", "budget", json!({"controllerName": "example.com/budget"}));
    let mut cluster = Cluster::new([
        check.with(json!({"status": {"conditions": [active]}})),
        queue("q", 4)
            .spec(json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}})),
        job("it", "q", 1),
    ]);
    assert!(cluster.at(0).running().is_empty());
    assert_eq!(cluster.get("Workload", "it")["status"]["admissionChecks"][0]["state"], "Pending");
    let status = cluster.get("ClusterQueue", "q")["status"].take();
    assert_eq!([&status["reservingWorkloads"], &status["admittedWorkloads"]], [1, 0]);
}

#[test]
fn a_flavor_in_use_outlasts_its_deletion() {
    let mut cluster = Cluster::new([
        kueue("ResourceFlavor", "h100", json!({})).deleted_at(10),
        queue("q", 4).deleted_at(20),
    ]);
    assert!(!cluster.at(19).get("ResourceFlavor", "h100").is_null());
    assert!(cluster.at(20).get("ResourceFlavor", "h100").is_null());
}

#[test]
fn a_queue_that_misuses_multi_kueue_is_inactive() {
    let activity = |rules| {
        let active = json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let check = |name, controller: &str| {
            let spec = json!({"controllerName": format!("kueue.x-k8s.io/{controller}")});
            kueue("AdmissionCheck", name, spec).with(json!({"status": {"conditions": [active]}}))
        };
        let flavors = ["h100", "placed"]
            .map(|it| json!({"name": it, "resources": [{"name": GPU, "nominalQuota": 1}]}));
        let mut cluster = Cluster::new([
            check("east", "multikueue"),
            check("west", "multikueue"),
            check("scale", "provisioning-request"),
            kueue(
                "ResourceFlavor",
                "placed",
                json!({"nodeLabels": {"a": "b"}, "topologyName": "absent"}),
            ),
            queue("q", 0).spec(json!({
                "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
                "admissionChecksStrategy": {"admissionChecks": rules},
            })),
        ]);
        condition(&cluster.at(0).get("ClusterQueue", "q"), "Active")["reason"].clone()
    };
    for (rules, reason) in [
        (json!([{"name": "scale"}]), "TopologyNotFound"),
        (json!([{"name": "east", "onFlavors": ["placed", "h100"]}]), "Ready"),
        (json!([{"name": "east"}, {"name": "west"}]), "MultipleMultiKueueAdmissionChecks"),
        (
            json!([{"name": "east", "onFlavors": ["h100"]}]),
            "MultiKueueAdmissionCheckAppliedPerFlavor",
        ),
        (json!([{"name": "east"}, {"name": "scale"}]), "MultiKueueWithProvisioningRequest"),
    ] {
        assert_eq!(activity(rules), reason);
    }
}
