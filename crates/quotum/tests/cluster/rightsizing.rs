//! A quota is judged, announced, cut and reverted, with the real quota controller.

use std::process::Command;

use anyhow::{Result, ensure};
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NAMESPACE, PATIENCE};
use crate::metrics::scraper;
use crate::objects::{GPU, is_true, items, queue, template};

const CPU: &str = "requests.cpu";

fn quotum(cluster: &Cluster, arguments: &[&str]) -> Result<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quotum"));
    let output =
        command.args(arguments).arg("-ojson").env("KUBECONFIG", cluster.kubeconfig()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn pod(name: &str, cpus: u32) -> String {
    let container =
        json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": cpus}}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}}).to_string()
}

fn expect(cluster: &Cluster, what: &str, kind: &str, test: impl Fn(&Value) -> bool) -> Result<()> {
    wait_for(what, PATIENCE, || Ok(test(&cluster.get_json(&[kind, "compute"])?)))
}

fn set(cluster: &Cluster, setting: &str) -> Result<String> {
    cluster.kubectl(&[
        "annotate",
        "--overwrite",
        "quota",
        "compute",
        &format!("quotum.dev/{setting}"),
    ])
}

#[test]
fn a_quota_is_judged_announced_cut_and_reverted_across_a_crash() -> Result<()> {
    let election = json!({"leaderElection": {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "1s"}});
    let cluster = Fixture::install_without_ledger(
        Options { controller_manager: true, scheduler: false },
        election,
    )?;
    // Rightsizing needs neither of the other kinds of quota.
    cluster.kubectl(&["delete", "crd", "gpuresourcequotas.tensor-fusion.ai"])?;
    let mut replica = cluster.start_replica()?;
    let settings = json!({"quotum.dev/rightsizing": "enabled", "quotum.dev/observation-window": "20s", "quotum.dev/grace-period": "12s"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "compute", "annotations": settings}, "spec": {"hard": {CPU: "100"}}});
    cluster.apply(&quota.to_string())?;
    expect(&cluster, "the quota controller", "quota", |it| it["status"]["used"][CPU] == "0")?;
    cluster.apply(&pod("steady", 5))?;
    let descriptor = json!({
        "apiVersion": "quotamanagement.usagemetricscollector.sigs.k8s.io/v1alpha1",
        "kind": "ResourceQuotaDescriptor",
        "metadata": {"name": "compute"},
        "spec": {
            "allocationStrategy": {"allocationStrategyType": "Constant", "constant": {"constantAllocated": true}},
            "targetAllocationsPolicy": {"requestsTargetPercent": {"cpu": 50}},
        },
    });
    cluster.apply(&descriptor.to_string())?;
    expect(&cluster, "the announcement", "rqd", |it| is_true(it, "RightsizeScheduled"))?;
    let due = cluster.get_json(&["rqd", "compute"])?["status"]["scheduledRightsizeDate"].take();

    cluster.apply(&pod("burst", 10))?;
    cluster.kubectl(&["delete", "pod", "burst"])?;
    wait_for("the peak to be saved", PATIENCE, || {
        let saved =
            items(&cluster, &["configmaps", "-n", NAMESPACE, "-l", "quotum.dev/usage-history"])?;
        Ok(saved
            .iter()
            .any(|it| it["data"]["record.2"].as_str().is_some_and(|it| it.contains(",15000]"))))
    })?;
    replica.process.kill();
    cluster.take_out_of_service(&replica);
    // Only the history can bring these back, and a longer window keeps the peak from expiring.
    cluster.kubectl(&[
        "patch",
        "rqd",
        "compute",
        "--subresource=status",
        "--type=merge",
        "-p",
        r#"{"status": null}"#,
    ])?;
    set(&cluster, "observation-window=1h")?;
    let replica = cluster.start_replica()?;
    expect(&cluster, "the history", "rqd", |it| it["status"]["maxUsedQuota"][CPU] == "15")?;
    assert_eq!(cluster.get_json(&["rqd", "compute"])?["status"]["scheduledRightsizeDate"], due);
    let shown = quotum(&cluster, &["rightsize"])?["quotas"][0]["resources"][0].take();
    assert_eq!([&shown["peak"], &shown["proposal"], &shown["frees"]], ["15", "30", "70"]);
    let line = r#"quotum_rightsizing_proposed{kind="ResourceQuota",namespace="default",name="compute",priority_class="",allocation_strategy="Constant",resource="requests.cpu"} 30"#;
    assert!(scraper(&cluster, &replica)?()?.contains(line));

    set(&cluster, "observation-window=10s")?;
    expect(&cluster, "the cut", "quota", |it| it["status"]["hard"][CPU] == "30")?;
    // Without the peak it would be cut again.
    set(&cluster, "grace-period=1h")?;
    expect(&cluster, "the record of it", "rqd", |it| is_true(it, "Rightsized"))?;
    assert!(format!("{:?}", cluster.apply(&pod("large", 40))).contains("exceeded quota"));

    assert_eq!(quotum(&cluster, &["rightsize", "--revert", "-n", "default"])?["applied"], true);
    expect(&cluster, "the revert", "quota", |it| it["status"]["hard"][CPU] == "100")?;
    wait_for("the Events", PATIENCE, || {
        let events = items(&cluster, &["events"])?;
        let has = |reason| events.iter().any(|it| it["reason"] == reason);
        Ok(["OutOfPolicy", "RightsizeScheduled", "Rightsized", "Reverted"].into_iter().all(has))
    })?;
    a_queue_is_cut_and_its_gpu_hours_are_read(&cluster)
}

fn a_queue_is_cut_and_its_gpu_hours_are_read(cluster: &Cluster) -> Result<()> {
    cluster.apply(&queue("main", 16, json!({})))?;
    let sets = json!([{"name": "main", "count": 1, "template": template(4)}]);
    cluster.apply(&crate::webhooks::kueue(
        "v1beta2",
        "Workload",
        "w",
        json!({"queueName": "main", "podSets": sets}),
    ))?;
    wait_for("the admission", PATIENCE, || {
        Ok(cluster.get_json(&["cq", "main"])?["status"]["admittedWorkloads"] == 1)
    })?;
    let settings = ["rightsizing=enabled", "observation-window=3s", "grace-period=1s"];
    for setting in settings {
        cluster.kubectl(&["annotate", "cq", "main", &format!("quotum.dev/{setting}")])?;
    }
    let descriptor = json!({
        "apiVersion": "quotamanagement.usagemetricscollector.sigs.k8s.io/v1alpha1",
        "kind": "ResourceQuotaDescriptor",
        "metadata": {"name": "main", "namespace": NAMESPACE, "annotations": {"quotum.dev/quota-kind": "ClusterQueue"}},
        "spec": {
            "allocationStrategy": {"allocationStrategyType": "Periodic", "periodic": {"interval": "4s"}},
            "targetAllocationsPolicy": {"requestsTargetPercent": {GPU: 80}},
        },
    });
    cluster.apply(&descriptor.to_string())?;
    wait_for("the queue's cut", PATIENCE, || {
        let queue = cluster.get_json(&["cq", "main"])?;
        Ok(queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] == "5")
    })?;
    let row = quotum(cluster, &["usage"])?["rows"][0].take();
    assert_eq!([&row["queue"], &row["namespace"]], ["main", "default"]);
    assert!(row["ownedGpuHours"].as_f64().is_some_and(|it| it >= 4.0 * 4.0 / 3600.0), "{row}");
    Ok(())
}
