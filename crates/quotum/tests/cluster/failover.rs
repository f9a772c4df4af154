//! Replicas that die, freeze and lose their API server.

use std::fs;

use anyhow::{Context, Result};
use quotum_cluster::{Cluster, Options, free_port, wait_for};
use serde_json::json;

use crate::fixture::{Fixture, PATIENCE, Replica};
use crate::objects::*;

const ADMITTING: &str = "admitting";

#[test]
fn quota_holds_through_every_change_of_leader() -> Result<()> {
    let election = json!({"leaseDuration": "8s", "renewDeadline": "6s", "retryPeriod": "1s"});
    let mut fixture = Fixture::install(Options::default(), json!({"leaderElection": election}))?;
    let mut first = fixture.start_replica()?;
    first.wait_for_log(ADMITTING, 1)?;
    let mut second = fixture.start_replica()?;
    fixture.apply(&queue("main", 4, json!({})))?;
    for name in ["a", "b", "c", "d", "e", "f"] {
        fixture.apply(&job(name, "main", 2).to_string())?;
    }
    expect_started(&fixture, &["a", "b"])?;
    assert!(!second.process.log().contains(ADMITTING));

    // The leader is killed.
    fixture.take_out_of_service(&first);
    first.process.kill();
    fixture.kubectl(&["delete", "job", "a"])?;
    expect_started(&fixture, &["b", "c"])?;
    wait_for_both_leases(&second)?;

    // The leader is frozen, and wakes to news of free quota that its successor has given away.
    let mut third = fixture.start_replica()?;
    fixture.take_out_of_service(&second);
    second.process.freeze()?;
    fixture.kubectl(&["delete", "job", "b"])?;
    expect_started(&fixture, &["c", "d"])?;
    wait_for_both_leases(&third)?;
    second.process.resume()?;
    second.wait_for_log("lost the Lease", 2)?;
    fixture.put_in_service(&second);
    a_write_that_lands_late_is_revoked(&fixture, "f")?;
    expect_started(&fixture, &["c", "d"])?;
    assert_eq!(second.process.log().matches(ADMITTING).count(), 1);

    // The API server is away for longer than the Lease lasts.
    fixture.cluster.stop_api_server();
    third.wait_for_log("lost the Lease", 2)?;
    fixture.cluster.restart_api_server()?;
    fixture.kubectl(&["delete", "job", "c"])?;
    expect_started(&fixture, &["d", "e"])?;

    // Both stop in good order, and leave the Lease free.
    for replica in [&mut second, &mut third] {
        assert!(replica.process.terminate(PATIENCE)?.success());
    }
    let lease = fixture.get_json(&["lease", "c1f6bfd2.kueue.x-k8s.io", "-nkueue-system"])?;
    assert!(lease["spec"]["holderIdentity"].is_null(), "{lease}");
    let evicted = items(&fixture, &["workloads"])?.into_iter().filter(|it| is_true(it, "Evicted"));
    assert_eq!(evicted.count(), 1, "only the late one was disturbed");
    Ok(())
}

/// Waits until a replica holds both Leases. Each changes hands in its own time, so a replica that admits may not yet
/// have the other.
fn wait_for_both_leases(replica: &Replica) -> Result<()> {
    replica.wait_for_log("holding the Lease", 2)
}

/// Writes the admission that a deposed leader could still have had on its way.
fn a_write_that_lands_late_is_revoked(cluster: &Cluster, job: &str) -> Result<()> {
    let status = &workload_of(cluster, "d")?["status"];
    let workload = workload_of(cluster, job)?;
    let name = workload["metadata"]["name"].as_str().context("a name")?;
    let patch =
        json!({"status": {"admission": status["admission"], "conditions": status["conditions"]}});
    cluster.kubectl(&[
        "patch",
        "workload",
        name,
        "--subresource=status",
        "--type=merge",
        "-p",
        &patch.to_string(),
    ])?;
    wait_for("the admission to be revoked", PATIENCE, || {
        let workload = workload_of(cluster, job)?;
        Ok(is_true(&workload, "Requeued") && workload["status"]["admission"].is_null())
    })?;
    assert_eq!(cluster.get_json(&["job", job])?["metadata"]["generation"], 1, "it never started");
    Ok(())
}

#[test]
fn an_unreachable_or_forbidden_api_is_named() -> Result<()> {
    let cluster = Cluster::start(Options::default())?;
    let failure = |kubeconfig: &_, elect: bool| -> Result<String> {
        let settings = json!({"namespace": "default", "leaderElection": {"leaderElect": elect}});
        let mut replica = Replica::spawn(cluster.folder(), kubeconfig, &settings)?;
        assert_eq!(replica.process.wait(PATIENCE)?.code(), Some(1));
        Ok(replica.process.log().lines().last().unwrap_or_default().into())
    };
    cluster.kubectl(&["create", "serviceaccount", "nobody"])?;
    let nobody = cluster.kubeconfig_for("default", "nobody")?;
    let said = failure(&nobody, true)?;
    assert!(said.contains(r#"nobody" cannot get resource "leases""#), "{said}");
    let said = failure(&nobody, false)?;
    assert!(said.contains(r#"nobody" cannot list resource"#), "{said}");

    let (elsewhere, server) =
        (cluster.folder().join("elsewhere"), format!("https://127.0.0.1:{}", free_port()?));
    fs::write(&elsewhere, fs::read_to_string(&nobody)?.replace(&cluster.url(), &server))?;
    let said = failure(&elsewhere, true)?;
    assert!(said.contains(&format!("no answer from the API server at {server}")), "{said}");
    Ok(())
}
