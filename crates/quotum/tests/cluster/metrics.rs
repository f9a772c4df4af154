//! The metrics of queues and cohorts as they come and go, with the labels that the configuration asks for.

use anyhow::{Result, ensure};
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::json;

use crate::fixture::{Fixture, PATIENCE, Replica};
use crate::objects::*;
use crate::team::pod;
use crate::webhooks::kueue;

/// A function that reads a replica's metrics, without the label of its role.
pub fn scraper<'a>(
    cluster: &'a Cluster,
    replica: &Replica,
) -> Result<impl Fn() -> Result<String> + use<'a>> {
    cluster.kubectl(&["create", "serviceaccount", "prometheus"])?;
    let role = ["--clusterrole=quotum-metrics-reader", "--serviceaccount=default:prometheus"];
    cluster.kubectl(&[&["create", "clusterrolebinding", "scrape"], &role[..]].concat())?;
    let token = format!("--token={}", cluster.kubectl(&["create", "token", "prometheus"])?.trim());
    let server = format!("--server=https://127.0.0.1:{}", replica.ports.metrics);
    let scrape = move || {
        let page = cluster.kubectl(&[
            "get",
            "--raw=/metrics",
            &server,
            "--insecure-skip-tls-verify",
            &token,
        ])?;
        Ok(page.replace(",replica_role=\"leader\"", ""))
    };
    wait_for("the metrics", PATIENCE, || scrape().map(|_| true))?;
    Ok(scrape)
}

#[test]
fn series_follow_their_objects_and_the_configuration() -> Result<()> {
    let custom = json!([
        {"name": "team", "sourceAnnotationKey": "example.com/team"},
        {"name": "kind", "sourceKind": "Workload", "trackedValues": ["train"]},
    ]);
    let local = json!({"enable": true, "localQueueSelector": {"matchLabels": {"watched": "yes"}}});
    let settings = json!({
        "featureGates": {"CustomMetricLabels": true, "UnadmittedWorkloadsObservability": true},
        "metrics": {"enableClusterQueueResources": true, "customLabels": custom, "localQueueMetrics": local},
    });
    let cluster =
        Fixture::install(Options { controller_manager: true, scheduler: false }, settings)?;
    let replica = cluster.start_replica()?;
    let scrape = scraper(&cluster, &replica)?;
    let expect = |present: &[&str], absent: &[&str]| {
        wait_for("the series", PATIENCE, || {
            let page = scrape()?;
            for text in present {
                ensure!(page.contains(text), "no {text} in {page}");
            }
            for text in absent {
                ensure!(!page.contains(text), "{text} is in {page}");
            }
            Ok(true)
        })
    };

    cluster.apply(&queue("main", 2, json!({})))?;
    cluster.apply(&kueue("v1beta2", "Cohort", "child", json!({"parentName": "implied"})))?;
    cluster.kubectl(&["annotate", "clusterqueue", "main", "example.com/team=a\"b"])?;
    let mut lone = pod("lone", 2);
    lone["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "main", "kind": "train"});
    cluster.apply(&lone.to_string())?;
    expect(
        &[
            r#"kueue_cohort_info{cohort="implied",parent_cohort="",root_cohort="implied"} 1"#,
            r#"kueue_admitted_active_workloads{cluster_queue="main",custom_kind="train",custom_team="a\"b"} 1"#,
            r#"kueue_pod_scheduling_gate_removal_seconds_count{cluster_queue="main",name="kueue.x-k8s.io/admission",is_group="false",custom_team="a\"b"} 1"#,
            r#"le="1"}"#,
        ],
        &["kueue_local_queue_"],
    )?;

    cluster.kubectl(&["label", "localqueue", "main", "watched=yes"])?;
    cluster.kubectl(&[
        "patch",
        "clusterqueue",
        "main",
        "--type=merge",
        r#"--patch={"spec": {"stopPolicy": "Hold"}}"#,
    ])?;
    cluster.apply(&job("waits", "main", 1).to_string())?;
    cluster.kubectl(&["delete", "cohort", "child"])?;
    expect(
        &[
            r#"kueue_cluster_queue_resource_pending{cluster_queue="main",resource="nvidia.com/gpu",custom_team="a\"b"} 1"#,
            r#"kueue_local_queue_unadmitted_workloads{name="main",namespace="default",cluster_queue="main",reason="NoReservation",underlying_cause="Suspended"} 1"#,
        ],
        &["kueue_cohort_info"],
    )?;

    cluster.apply(&kueue("v1beta2", "LocalQueue", "stray", json!({"clusterQueue": "missing"})))?;
    cluster.apply(&job("lost", "stray", 1).to_string())?;
    let pod_sets = json!([{"template": job("idle", "main", 1)["spec"]["template"]}]);
    cluster.apply(&kueue(
        "v1beta2",
        "Workload",
        "idle",
        json!({"queueName": "main", "active": false, "podSets": pod_sets}),
    ))?;
    cluster.kubectl(&["wait", "workload/idle", "--for=condition=Evicted"])?;
    expect(
        &[
            r#"kueue_unadmitted_workloads{cluster_queue="missing",reason="NoReservation",underlying_cause="Misconfigured",custom_team=""} 1"#,
            r#"underlying_cause="Deactivated""#,
        ],
        &["kueue_evicted_workloads_total"],
    )?;

    // No scrape sees the queue gone.
    cluster.kubectl(&["delete", "pod/lone", "job/waits"])?;
    cluster.kubectl(&["delete", "clusterqueue", "main"])?;
    cluster.apply(&queue("main", 2, json!({})))?;
    expect(
        &[r#"kueue_cluster_queue_status{cluster_queue="main",status="active",custom_team=""} 1"#],
        &["kueue_admitted_workloads_total"],
    )
}
