//! The ledger of GPU-hours, as its ConfigMaps have it.

mod beside_kueue;
mod creators;
mod kills;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use quotum_cluster::Cluster;
use quotum_ledger::names::LABEL;
use quotum_ledger::{Account, Millis, Records};
use serde_json::{Value, json};

use crate::fixture::NAMESPACE;
use crate::objects::*;
use crate::team::NODE;

const ALWAYS: std::ops::Range<Millis> = Millis::MIN..Millis::MAX;
const FINANCE: &str = "--as=finance";

/// Adds a Node with GPUs, and lets finance read the ledger.
fn prepare(cluster: &Cluster) -> Result<()> {
    let status =
        json!({"allocatable": {GPU: "64"}, "conditions": [{"type": "Ready", "status": "True"}]});
    cluster.apply(&object("v1", "Node", NODE, json!({"status": status})).to_string())?;
    let role = ["--role=quotum-ledger-reader", "--user=finance", "-n", NAMESPACE];
    cluster.kubectl(&[&["create", "rolebinding", "finance"], &role[..]].concat()).map(drop)
}

fn read(cluster: &Cluster) -> Result<Records> {
    let listed = items(cluster, &["configmaps", "-n", NAMESPACE, "-l", LABEL, FINANCE])?;
    let config_maps: Vec<ConfigMap> = serde_json::from_value(listed.into())?;
    let records = Records::read(&config_maps);
    ensure!(records.unread.is_empty(), "{:?}", records.unread);
    Ok(records)
}

/// The GPU-milliseconds of some accounts.
fn held(records: &Records, counts: impl Fn(&Account) -> bool) -> i64 {
    let rows = records.rows_in(&ALWAYS).filter(|it| counts(&it.account));
    rows.map(|it| i64::from(it.used.held)).sum()
}

/// Plays the scheduler.
fn bind(cluster: &Cluster, pod: &Value) -> Result<()> {
    let place =
        json!({"metadata": {"namespace": pod["metadata"]["namespace"]}, "target": {"name": NODE}});
    let binding = object("v1", "Binding", name(pod), place).to_string();
    cluster.admin().run_with_input(&["create", "-f-"], &binding).map(drop)
}
