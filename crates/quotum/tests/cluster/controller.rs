//! `quotum run` beside the real Job controller, under its shipped ServiceAccount.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::json;

use crate::fixture::{Fixture, NAMESPACE, PATIENCE, Replica};
use crate::objects::*;
use crate::webhooks::kueue;

#[test]
fn jobs_are_queued_run_preempted_and_finished() -> Result<()> {
    let settings =
        json!({"metrics": {"enableClusterQueueResources": true}, "pprofBindAddress": ":1"});
    let fixture =
        Fixture::install(Options { controller_manager: true, scheduler: false }, settings)?;
    let replica = fixture.start_replica()?;
    replica.wait_for_log("does not honour this setting: there is no profiling endpoint", 1)?;
    fixture.apply(&queue("main", 4, json!({"nodeLabels": {"pool": "h100"}})))?;
    a_job_waits_runs_and_finishes(&fixture)?;
    a_higher_priority_takes_the_room_and_gives_it_back(&fixture)?;
    metrics_go_to_those_who_may_read_them(&fixture, &replica)?;
    a_workload_that_cannot_be_decoded_harms_only_itself(&fixture)?;
    a_settled_cluster_sees_only_the_ledgers_writes(&fixture)?;
    nothing_is_left_behind(&fixture)
}

fn a_job_waits_runs_and_finishes(cluster: &Cluster) -> Result<()> {
    cluster.apply(&job("first", "main", 4).to_string())?;
    expect_started(cluster, &["first"])?;
    cluster.apply(&job("second", "main", 3).to_string())?;
    expect_event(cluster, "Pending", "in flavor main, 3 more needed")?;
    let normal = items(cluster, &["events", "--field-selector=reason=Pending,type=Normal"])?;
    assert!(normal.is_empty(), "{normal:?}");
    wait_for("the queue's status", PATIENCE, || {
        let status = &cluster.get_json(&["localqueue", "main"])?["status"];
        Ok(status["pendingWorkloads"] == 1
            && status["flavorsUsage"][0]["resources"][0]["total"] == "4")
    })?;
    wait_for("a pod", PATIENCE, || Ok(pods_of(cluster, "first")?.len() == 1))?;
    let pod = &pods_of(cluster, "first")?[0];
    assert_eq!(pod["spec"]["nodeSelector"], json!({"pool": "h100"}));
    assert!(pods_of(cluster, "second")?.is_empty());

    set_phase(cluster, pod, "Succeeded")?;
    expect_started(cluster, &["second"])?;
    expect_event(cluster, "FinishedWorkload", "job-first-")?;
    wait_for("the finalizer to go", PATIENCE, || {
        let workload = workload_of(cluster, "first")?;
        Ok(is_true(&workload, "Finished") && workload["metadata"]["finalizers"].is_null())
    })?;
    assert!(workload_of(cluster, "second")?["status"]["resourceRequests"].is_null());
    Ok(())
}

fn a_higher_priority_takes_the_room_and_gives_it_back(cluster: &Cluster) -> Result<()> {
    wait_for("a pod", PATIENCE, || {
        Ok(cluster.get_json(&["job", "second"])?["status"]["active"] == 1)
    })?;
    let mut urgent = job("urgent", "main", 2);
    urgent["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = json!("high");
    cluster.apply(&urgent.to_string())?;
    expect_started(cluster, &["urgent"])?;
    expect_event(cluster, "Preempted", "due to prioritization in the ClusterQueue")?;
    for reason in ["Preempted", "PreemptedWorkload"] {
        expect_event(cluster, reason, "; preemptee effective priority: 0 (base: 0, boost: 0)")?;
    }
    let victim = workload_of(cluster, "second")?;
    assert!(is_true(&victim, "Requeued") && victim["status"]["admission"].is_null());
    let template = &cluster.get_json(&["job", "second"])?["spec"]["template"];
    assert!(template["spec"]["nodeSelector"].is_null(), "{template}");

    cluster.kubectl(&["delete", "job", "urgent"])?;
    expect_started(cluster, &["second"])
}

fn metrics_go_to_those_who_may_read_them(cluster: &Cluster, replica: &Replica) -> Result<()> {
    cluster.kubectl(&["create", "serviceaccount", "prometheus"])?;
    let scrape = |token: &str| {
        let server = format!("--server=https://127.0.0.1:{}", replica.ports.metrics);
        let token = format!("--token={}", token.trim());
        cluster.kubectl(&["get", "--raw=/metrics", &server, "--insecure-skip-tls-verify", &token])
    };
    let token = cluster.kubectl(&["create", "token", "prometheus"])?;
    assert!(format!("{:?}", scrape("guess")).contains("logged in"));
    assert!(format!("{:?}", scrape(&token)).contains("Forbidden"));
    let role = ["--clusterrole=quotum-metrics-reader", "--serviceaccount=default:prometheus"];
    cluster.kubectl(&[&["create", "clusterrolebinding", "scrape"], &role[..]].concat())?;
    wait_for("the metrics", PATIENCE, || scrape(&token).map(|_| true))?;

    let page = scrape(&token)?.replace(",replica_role=\"leader\"", "");
    for line in [
        r#"kueue_admitted_workloads_total{cluster_queue="main",priority_class=""} 3"#,
        r#"kueue_admission_wait_time_seconds_count{cluster_queue="main",priority_class="high"} 1"#,
        r#"kueue_preempted_workloads_total{preempting_cluster_queue="main",reason="InClusterQueue"} 1"#,
        r#"kueue_evicted_workloads_total{cluster_queue="main",reason="Preempted",underlying_cause="",priority_class=""} 1"#,
        r#"kueue_cluster_queue_status{cluster_queue="main",status="active"} 1.0"#,
        r#"kueue_cluster_queue_resource_usage{cluster_queue="main",cohort="",flavor="main",resource="nvidia.com/gpu"} 3.0"#,
        r#"kueue_local_queue_admitted_active_workloads{name="main",namespace="default"} 1.0"#,
    ] {
        assert!(page.lines().any(|it| it == line), "no {line} in {page}");
    }
    Ok(())
}

fn a_workload_that_cannot_be_decoded_harms_only_itself(cluster: &Cluster) -> Result<()> {
    let mut template = template(1);
    template["spec"]["containers"][0]["ports"] = json!("all of them");
    let spec = json!({"queueName": "main", "podSets": [{"template": template}]});
    // As quotum itself, which the webhooks let pass.
    let quotum = cluster.admin().with_kubeconfig(&cluster.kubeconfig_for(NAMESPACE, "quotum")?);
    quotum.run_with_input(
        &["create", "-ndefault", "-f-"],
        &kueue("v1beta2", "Workload", "odd", spec),
    )?;
    expect_event(cluster, "Inadmissible", "spec.podSets[0].template.spec.containers[0].ports")?;
    cluster.apply(&job("third", "main", 1).to_string())?;
    expect_started(cluster, &["second", "third"])
}

fn a_settled_cluster_sees_only_the_ledgers_writes(cluster: &Cluster) -> Result<()> {
    wait_for("the writes to stop", PATIENCE, || {
        let before = cluster.writes()?;
        sleep(Duration::from_secs(4));
        Ok(cluster.writes()? == before)
    })?;
    let (before, heads) = (cluster.writes()?, cluster.config_map_patches()?);
    sleep(Duration::from_secs(60));
    assert_eq!(cluster.writes()?, before);
    // The ledger's head is written once a minute, and may still be due for the last pod.
    let heads = cluster.config_map_patches()? - heads;
    assert!(heads <= 2, "{heads} patches of ConfigMaps");
    Ok(())
}

fn nothing_is_left_behind(cluster: &Cluster) -> Result<()> {
    cluster.kubectl(&["delete", "clusterqueues,resourceflavors", "--all", "--wait=false"])?;
    wait_for("the queue to say that it is going", PATIENCE, || {
        Ok(cluster.get_json(&["clusterqueue", "main"])?["status"]["conditions"][0]["reason"]
            == "Terminating")
    })?;
    cluster.kubectl(&["delete", "jobs", "--all"])?;
    cluster.kubectl(&["delete", "workload", "odd"])?;
    wait_for("everything to go", PATIENCE, || {
        Ok(items(cluster, &["workloads,clusterqueues,resourceflavors,pods"])?.is_empty())
    })
}
