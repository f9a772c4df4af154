//! Parts that run without the others, under only their own roles.

use anyhow::Result;
use quotum_cluster::{Cluster, Options};
use serde_json::json;

use crate::fixture::{Fixture, PATIENCE};
use crate::fleet::{expect_programmed, inventory};
use crate::objects::*;

#[test]
fn admission_works_alone() -> Result<()> {
    let cluster = Cluster::start(Options::default())?;
    let cluster = Fixture::install_on(cluster, json!({}), &["--parts=admission"])?;
    let mut replica = cluster.start_replica()?;
    cluster.apply(&queue("main", 1, json!({})))?;
    cluster.apply(&job("first", "main", 1).to_string())?;
    expect_started(&cluster, &["first"])?;
    assert!(replica.process.terminate(PATIENCE)?.success());

    let (log, stored) =
        (replica.process.log(), cluster.kubectl(&["get", "jobs,cm", "-A", "-ojson"])?);
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
    assert!(
        !stored.contains("quotum.dev/created-by") && !stored.contains("quotum.dev/ledger"),
        "{stored}"
    );
    Ok(())
}

#[test]
fn a_fleet_needs_no_webhook_and_nothing_of_kueues() -> Result<()> {
    let cluster = Cluster::start(Options::default())?;
    let cluster = Fixture::install_on(cluster, json!({}), &["--parts=fleet,rightsizing"])?;
    cluster.kubectl(&["wait", "crds", "--all", "--for=condition=Established"])?;
    let mut replica = cluster.spawn_replica()?;
    replica.wait_until_ready()?;
    cluster.apply(&inventory("lab", 1, "builtin-gb300-nvl72", true))?;
    expect_programmed(&cluster, "lab", 18)?;
    assert!(replica.process.terminate(PATIENCE)?.success());

    let log = replica.process.log();
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
    let kinds = "crds,clusterroles,leases,secrets,mutatingwebhookconfigurations";
    let installed = cluster.kubectl(&["get", kinds, "-A", "-oname"])?;
    assert!(!installed.contains("kueue") && !installed.contains("webhook"), "{installed}");
    Ok(())
}
