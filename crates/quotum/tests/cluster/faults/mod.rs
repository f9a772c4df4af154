//! The controller and the commands behind a proxy that injects faults.

mod clock;
mod commands;
mod evictions;
mod handover;
mod reads;
mod rightsizing;
mod watch_events;
mod writes;

use anyhow::{Context, Result};
use quotum_cluster::{Cluster, wait_for};
use serde_json::{Value, json};

use crate::fixture::PATIENCE;
use crate::objects::*;

/// A queue of 8 GPUs with its LocalQueue in `default`.
fn add_queue(cluster: &Cluster, name: &str) -> Result<()> {
    cluster.apply(&queue(name, 8, json!({}))).map(drop)
}

/// Creates objects. It takes many in one call, and ones too large for the annotation of an apply.
fn create(cluster: &Cluster, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    let text: Vec<_> = objects.into_iter().map(|it| it.to_string()).collect();
    let arguments = ["create", "--validate=false", "-f-"];
    cluster.admin().run_with_input(&arguments, &text.join("\n")).map(drop)
}

fn is_started(cluster: &Cluster, job: &str) -> Result<bool> {
    Ok(cluster.get_json(&["job", job])?["spec"]["suspend"] == false)
}

fn expect_start(cluster: &Cluster, job: &str) -> Result<()> {
    wait_for(&format!("Job {job} to start"), PATIENCE, || is_started(cluster, job))
}

/// Submits a Job of one GPU, and waits until it starts.
fn run_job(cluster: &Cluster, name: &str, queue: &str) -> Result<()> {
    create(cluster, [job(name, queue, 1)]).with_context(|| format!("cannot submit {name}"))?;
    expect_start(cluster, name)
}
