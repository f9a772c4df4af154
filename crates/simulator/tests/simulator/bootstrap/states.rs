//! `Managed`, `Unmanaged` and `Removed`, and the roles that go with them.

use super::*;

fn auth(groups: &[&str]) -> Doc {
    let spec = json!({"spec": {"adminGroups": groups}});
    object("services.platform.opendatahub.io/v1alpha1", "Auth", "auth", spec)
}

fn admins(cluster: &Cluster) -> Vec<Value> {
    let mut bindings =
        cluster.objects().into_iter().filter(|it| it["kind"] == "ClusterRoleBinding");
    let subjects = bindings.next().and_then(|it| it["subjects"].as_array().cloned());
    subjects.into_iter().flatten().map(|it| it["name"].clone()).collect()
}

#[test]
fn unmanaged_keeps_the_queues_and_admits_nothing() {
    let docs = || [component("Unmanaged"), operator(), ml(), node("a", 8), plain_job("train", 8)];
    let mut cluster = bare(docs());
    let waiting = cluster.summary().never_started;
    assert!(waiting[0].message.contains("left to the Kueue operator"), "{waiting:?}");
    assert_eq!(names(&cluster, "LocalQueue"), ["ml/default"]);
    assert!(names(&cluster, "Workload").is_empty());
    assert_said(&cluster, "KueueReady", "True");
    assert_said(&cluster, "DeploymentsAvailable", "False Unmanaged");
    assert_said(&cluster, "OperatorConfigured", "True NoConfigMap");

    for next in [managed().at(10), component("Removed").at(10)] {
        let mut cluster = bare(docs().into_iter().chain([next]));
        assert!(cluster.at(9).running().is_empty());
        assert_eq!(cluster.at(10).running(), ["train"]);
        assert!(!operator_config(&cluster).is_null());
    }
}

#[test]
fn in_a_snapshot_the_operators_kueue_is_played_too() {
    let real = json!({"metadata": {"resourceVersion": "7", "uid": "5f0c"}});
    let docs =
        [component("Unmanaged").with(real), operator(), ml(), node("a", 8), plain_job("train", 8)];
    assert_eq!(bare(docs).at(0).running(), ["train"]);
}

#[test]
fn without_a_bootstrap_the_queues_stay_as_they_are_and_admit() {
    for ending in [component("Removed").at(10), managed().at(5).deleted_at(10)] {
        let mut cluster = bare([
            managed(),
            auth(&["ops"]),
            ml(),
            node("a", 8),
            ending,
            node("b", 8).at(20),
            namespace("web", json!({MANAGED: "true"})).at(20),
            plain_job("train", 8).at(20),
        ]);
        assert_eq!(gpus(cluster.at(20)), "8");
        assert_eq!(names(&cluster, "LocalQueue"), ["ml/default"]);
        assert_eq!(cluster.running(), ["train"]);
        assert!(admins(&cluster).is_empty());
        assert!(
            cluster.get("ClusterQueue", "default")["metadata"]["annotations"][FOLLOWS].is_null()
        );
    }
    assert_said(bare([component("Removed")]).at(0), "KueueReady", "False Removed");
}

#[test]
fn a_stop_holds_up_the_bootstrap_only_and_ends_with_its_cause() {
    let mut cluster = bare([
        managed(),
        ml(),
        node("a", 8),
        operator().at(10).deleted_at(30),
        node("b", 8).at(20),
        plain_job("train", 8).at(20),
    ]);
    assert_eq!((gpus(cluster.at(20)), cluster.running()), ("8".into(), vec!["train".into()]));
    assert_eq!(gpus(cluster.at(30)), "16");
    assert_said(&cluster, "Ready", "True");
}

#[test]
fn a_broken_config_map_stops_only_its_conversion() {
    for broken in ["integrations: [", "manageJobsWithoutQueueName: often", "just words", "- a"] {
        let mut cluster = bare([
            component("Unmanaged"),
            operator(),
            config_map("manageJobsWithoutQueueName: true"),
            config_map(broken).at(10),
            node("a", 8).at(20),
            config_map("# nothing yet").at(30),
        ]);
        let message =
            "False InvalidConfigMap ConfigMap opendatahub/kueue-manager-config cannot be read";
        assert_said(cluster.at(20), "Ready", message);
        assert_eq!(operator_config(&cluster)["workloadManagement"]["labelPolicy"], "None");
        assert_eq!(gpus(&cluster), "8");
        assert_said(cluster.at(30), "Ready", "True");
    }
}

#[test]
fn a_tenants_config_map_counts_only_if_its_namespace_is_named() {
    let map = within("ml", config_map("manageJobsWithoutQueueName: true"));
    let named = component("Unmanaged").annotated("quotum.dev/applications-namespace", "ml");
    let mut cluster = bare([component("Unmanaged"), operator(), map, named.at(10)]);
    assert!(operator_config(cluster.at(0))["workloadManagement"].is_null());
    assert!(!operator_config(cluster.at(10))["workloadManagement"].is_null());
}

#[test]
fn the_viewer_role_is_labelled_and_the_admins_are_bound() {
    let mut cluster = bare([
        managed(),
        object(RBAC, "ClusterRole", "kueue-clusterqueue-viewer-role", json!({})),
        auth(&["ops", "", "system:authenticated"]).at(10),
        auth(&["sre", "ops"]).at(20).deleted_at(30),
    ]);
    let role = cluster.at(0).get("ClusterRole", "kueue-clusterqueue-viewer-role");
    assert_eq!(role["metadata"]["labels"]["rbac.kueue.x-k8s.io/batch-user"], "true");
    assert!(names(&cluster, "ClusterRoleBinding").is_empty());
    assert_eq!(admins(cluster.at(10)), ["ops"]);
    assert_eq!(admins(cluster.at(20)), ["ops", "sre"]);
    assert!(names(cluster.at(30), "ClusterRoleBinding").is_empty());
}
