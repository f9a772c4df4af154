//! The webhooks of `quotum run`, called by an API server.

use std::net::{Ipv4Addr, TcpStream};

use anyhow::Result;
use quotum_cluster::{Cluster, Options, free_port, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, PATIENCE, Replica};
use crate::install::manifests;
use crate::service::get;

pub fn kueue(version: &str, kind: &str, name: &str, spec: Value) -> String {
    let api_version = format!("kueue.x-k8s.io/{version}");
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
        .to_string()
}

fn queue_with_quota(name: &str, quota: &str) -> String {
    let flavors = json!([{"name": "a", "resources": [{"name": "cpu", "nominalQuota": quota}]}]);
    let groups = json!([{"coveredResources": ["cpu"], "flavors": flavors}]);
    kueue("v1beta2", "ClusterQueue", name, json!({"resourceGroups": groups}))
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "none"}]})
}

fn job(name: &str, labels: Value) -> String {
    let mut spec = json!({"template": {"spec": pod_spec()}});
    spec["template"]["spec"]["restartPolicy"] = json!("Never");
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "labels": labels}, "spec": spec})
        .to_string()
}

/// Creates an object, and returns it as it was stored, before any controller could touch it.
fn create(cluster: &Cluster, object: &str) -> Result<Value> {
    let created = cluster.admin().run_with_input(&["create", "-ojson", "-f-"], object)?;
    Ok(serde_json::from_str(&created)?)
}

fn read(cluster: &Cluster, plural: &str, version: &str, name: &str) -> Result<Value> {
    cluster.get_json(&[&format!("{plural}.{version}.kueue.x-k8s.io"), name])
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, reason: &str) {
    let outcome = format!("{result:?}");
    assert!(result.is_err() && outcome.contains(reason), "expected `{reason}` in {outcome}");
}

#[test]
fn objects_are_defaulted_validated_and_converted() -> Result<()> {
    let fixture = Fixture::install(Options::default(), json!({}))?;
    let mut replica = fixture.start_replica()?;
    mistakes_are_refused_by_field(&fixture)?;
    new_objects_are_mutated(&fixture)?;
    every_version_is_served(&fixture)?;
    a_started_pod_keeps_to_what_it_was_charged(&fixture)?;
    assert!(replica.process.terminate(PATIENCE)?.success());
    an_outage_blocks_only_what_is_queued(&fixture)
}

fn mistakes_are_refused_by_field(cluster: &Cluster) -> Result<()> {
    let reason =
        "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota: must not be negative";
    assert_refused(cluster.apply(&queue_with_quota("gpus", "-1")), reason);
    cluster.apply(&queue_with_quota("gpus", "1"))?;
    assert_refused(cluster.apply(&queue_with_quota("gpus", "-1")), reason);

    // The review of this update is larger than a web server takes by default.
    let mut large = pod_spec();
    large["containers"][0]["args"] = json!(["x".repeat(1_200_000)]);
    let pod_sets = json!({"podSets": [{"template": {"spec": large}}]});
    create(cluster, &kueue("v1beta2", "Workload", "large", pod_sets))?;
    cluster.kubectl(&["label", "workload", "large", "size=large"])?;
    cluster.kubectl(&["delete", "workload", "large"]).map(drop)
}

fn new_objects_are_mutated(cluster: &Cluster) -> Result<()> {
    let queued = create(cluster, &job("queued", json!({"kueue.x-k8s.io/queue-name": "main"})))?;
    assert_eq!(queued["spec"]["suspend"], true);
    assert_eq!(create(cluster, &job("plain", json!({})))?["spec"]["suspend"], false);
    for kind in ["ClusterQueue", "ResourceFlavor"] {
        let created = create(cluster, &kueue("v1beta2", kind, "new", json!({})))?;
        assert_eq!(created["metadata"]["finalizers"], json!(["kueue.x-k8s.io/resource-in-use"]));
    }
    Ok(())
}

fn every_version_is_served(cluster: &Cluster) -> Result<()> {
    let levels = json!({"levels": [{"nodeLabel": "rack"}]});
    cluster.apply(&kueue("v1alpha1", "Cohort", "team", json!({"parent": "all"})))?;
    cluster.apply(&kueue("v1alpha1", "Topology", "racks", levels.clone()))?;
    for (version, parent) in
        [("v1alpha1", "parent"), ("v1beta1", "parentName"), ("v1beta2", "parentName")]
    {
        assert_eq!(read(cluster, "cohorts", version, "team")?["spec"], json!({parent: "all"}));
        assert_eq!(read(cluster, "topologies", version, "racks")?["spec"], levels);
    }
    let old = json!({"cohort": "team", "flavorFungibility": {"whenCanBorrow": "Borrow"}});
    cluster.apply(&kueue("v1beta1", "ClusterQueue", "old", old))?;
    for (version, cohort) in [("v1beta1", "cohort"), ("v1beta2", "cohortName")] {
        let spec = &read(cluster, "clusterqueues", version, "old")?["spec"];
        assert_eq!(spec[cohort], "team");
        assert_eq!(spec["flavorFungibility"]["whenCanBorrow"], "MayStopSearch");
    }
    Ok(())
}

fn a_started_pod_keeps_to_what_it_was_charged(cluster: &Cluster) -> Result<()> {
    let mut spec = pod_spec();
    spec["containers"][0]["resources"] = json!({"requests": {"cpu": "2"}});
    let resize = |name, cpu| {
        let container = json!({"name": "main", "resources": {"requests": {"cpu": cpu}}});
        let patch = json!({"spec": {"containers": [container]}}).to_string();
        cluster.kubectl(&["patch", "pod", name, "--subresource=resize", "-p", &patch])
    };
    for (name, labels) in [("paid", json!({"kueue.x-k8s.io/podset": "main"})), ("other", json!({}))]
    {
        let metadata = json!({"name": name, "labels": labels});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        create(cluster, &pod.to_string())?;
    }
    resize("other", "3")?;
    assert_refused(resize("paid", "3"), "containers[0].resources.requests.cpu: cannot grow");
    resize("paid", "1500m")?;
    for edit in
        ["label pod paid kueue.x-k8s.io/podset-", "annotate pod paid kueue.x-k8s.io/workload=w"]
    {
        assert_refused(
            cluster.kubectl(&edit.split(' ').collect::<Vec<_>>()),
            "once the pod has started",
        );
    }
    Ok(())
}

fn an_outage_blocks_only_what_is_queued(cluster: &Cluster) -> Result<()> {
    let queued = job("blocked", json!({"kueue.x-k8s.io/queue-name": "main"}));
    assert_refused(create(cluster, &queued), "failed calling webhook");
    create(cluster, &job("free", json!({})))?;
    cluster.kubectl(&["label", "pod", "paid", "note=free"])?;
    cluster.kubectl(&["create", "deployment", "free", "--image=none"])?;
    cluster.kubectl(&["run", "free", "--image=none"]).map(drop)
}

/// Our CRDs as an old Kueue had them: v1beta1 alone.
fn crds_at_v1beta1() -> Result<String> {
    let url = format!("--webhook-url=https://127.0.0.1:{}", free_port()?);
    let printed = manifests(&["--crds", "--serve-v1beta1-workloads", "-ojson", &url])?;
    let mut list: Value = serde_json::from_str(&printed)?;
    let crds = list["items"].as_array_mut().into_iter().flatten();
    for crd in crds.filter(|it| it["spec"]["group"] == "kueue.x-k8s.io") {
        crd["spec"]["versions"] = json!([crd["spec"]["versions"][1]]);
        crd["spec"]["versions"][0]["storage"] = json!(true);
        crd["spec"]["conversion"] = json!({"strategy": "None"});
    }
    Ok(list.to_string())
}

#[test]
fn objects_stored_at_v1beta1_do_not_hold_up_the_sync() -> Result<()> {
    let cluster = Cluster::start(Options::default())?;
    cluster.apply(&crds_at_v1beta1()?)?;
    let workload = json!({"queueName": "main", "podSets": [{"template": {"spec": pod_spec()}}]});
    let invalid = json!({"fairSharing": {"weight": "-1"}});
    let objects = [
        kueue("v1beta1", "ClusterQueue", "old", json!({"cohort": "all", "namespaceSelector": {}})),
        kueue("v1beta1", "ClusterQueue", "invalid", invalid),
        kueue("v1beta1", "LocalQueue", "main", json!({"clusterQueue": "old"})),
        kueue("v1beta1", "Workload", "work", workload),
    ];
    wait_for("the old kinds", PATIENCE, || cluster.apply(&objects.join("\n")).map(|_| true))?;

    let fixture = Fixture::install_on(cluster, json!({}), &["--serve-v1beta1-workloads"])?;
    let _replica = fixture.start_replica()?;
    assert_eq!(read(&fixture, "clusterqueues", "v1beta2", "old")?["spec"]["cohortName"], "all");
    wait_for("the old Workload's admission", PATIENCE, || {
        let workload = read(&fixture, "workloads", "v1beta2", "work")?;
        Ok(workload["status"]["admission"]["clusterQueue"] == "old")
    })?;
    let no_worse = r#"--patch={"metadata": {"finalizers": null, "labels": {"a": "b"}}}"#;
    fixture.kubectl(&["patch", "clusterqueue", "invalid", "--type=merge", no_worse]).map(drop)
}

#[test]
fn nothing_is_served_until_a_registration_appears() -> Result<()> {
    let cluster = Cluster::start(Options::default())?;
    cluster.apply(&manifests(&["--crds"])?)?;
    let alone = json!({"leaderElection": {"leaderElect": false}});
    let mut replica = Replica::spawn(cluster.folder(), cluster.kubeconfig(), &alone)?;
    replica.wait_until_ready()?;
    assert_eq!(get(replica.ports.health, "/readyz/webhooks")?.0, 200);
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, replica.ports.webhook)).is_err());
    assert_eq!(cluster.kubectl(&["get", "secrets", "-A", "-oname"])?, "");

    let url = format!("--webhook-url=https://127.0.0.1:{}", replica.ports.webhook);
    cluster.apply(&manifests(&[&url])?)?;
    let trial = || {
        let args = ["create", "--dry-run=server", "-f-"];
        cluster.admin().run_with_input(&args, &queue_with_quota("gpus", "-1"))
    };
    replica.process.wait_until("a refusal", PATIENCE, || {
        Ok(trial().is_err_and(|error| error.to_string().contains("must not be negative")))
    })
}
