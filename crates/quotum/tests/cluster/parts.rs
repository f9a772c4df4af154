//! Parts that run without the others, under only their own roles.

use anyhow::Result;
use quotum_cluster::{Cluster, Options};
use serde_json::json;

use crate::fixture::{Fixture, PATIENCE};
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
        !stored.contains("quotum.dev/created-by") && !stored.contains("quotum-ledger"),
        "{stored}"
    );
    Ok(())
}
