//! The real programs, started as callers start them.

use std::time::Duration;

use anyhow::Result;
use quotum_cluster::{Cluster, Options, wait_for};

const PATIENCE: Duration = Duration::from_secs(90);

const NODE_AND_JOB: &str = "
apiVersion: v1
kind: Node
metadata: {name: node}
status: {allocatable: {cpu: 4, pods: 10}, capacity: {cpu: 4, pods: 10}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: job}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: none}]}
";

#[test]
fn a_job_gets_a_pod_on_a_node() -> Result<()> {
    let cluster = Cluster::start(Options { controller_manager: true, scheduler: true })?;
    cluster.apply(NODE_AND_JOB)?;
    wait_for("a bound pod", PATIENCE, || {
        Ok(cluster.get_json(&["pods"])?["items"][0]["spec"]["nodeName"] == "node")
    })?;
    cluster.kubectl(&["delete", "job", "job"])?;
    wait_for("the garbage collector", PATIENCE, || {
        Ok(cluster.get_json(&["pods"])?["items"][0]["metadata"]["deletionTimestamp"].is_string())
    })?;

    let folder = cluster.folder().to_owned();
    drop(cluster);
    assert!(!folder.exists());
    Ok(())
}

#[test]
fn objects_and_tokens_outlast_a_restart() -> Result<()> {
    let mut cluster = Cluster::start(Options::default())?;
    cluster.kubectl(&["create", "serviceaccount", "robot"])?;
    let robot = cluster.admin().with_kubeconfig(&cluster.kubeconfig_for("default", "robot")?);

    cluster.stop_api_server();
    assert!(cluster.kubectl(&["get", "namespaces"]).is_err());
    cluster.restart_etcd()?;
    cluster.restart_api_server()?;

    let refusal = robot.run(&["get", "secrets"]).unwrap_err().to_string();
    assert!(refusal.contains(r#""system:serviceaccount:default:robot" cannot list"#), "{refusal}");
    Ok(())
}

#[test]
fn writes_are_counted_but_reads_and_leases_are_not() -> Result<()> {
    let cluster = Cluster::start(Options::default())?;
    wait_for("a write that counts once, when the server's own are over", PATIENCE, || {
        let before = cluster.writes()?;
        cluster.apply("apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: a}")?;
        cluster.kubectl(&["delete", "lease", "a"])?;
        cluster.kubectl(&[
            "label",
            "--overwrite",
            "namespace",
            "default",
            &format!("n={before}"),
        ])?;
        Ok(cluster.writes()? == before + 1)
    })
}
