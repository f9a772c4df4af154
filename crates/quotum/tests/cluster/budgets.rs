//! Budgets on a real control plane, with a ledger whose head the test writes.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use quotum_cluster::{Cluster, Options, wait_for};
use quotum_ledger::{Spent, Totals, names};
use serde_json::json;

use crate::fixture::{Fixture, NAMESPACE, PATIENCE};
use crate::metrics::scraper;
use crate::objects::*;
use crate::webhooks::kueue;

/// Writes totals in which the queue has used this many GPU-hours.
fn set_spent(cluster: &Cluster, hours: i64) -> Result<()> {
    let [queue, cohort, flavor, model] = ["q", "all", "q", ""].map(String::from);
    let spent = vec![Spent {
        queue,
        cohort,
        flavor,
        model,
        time: [(hours * 3_600_000).into(); 4],
        ..Spent::default()
    }];
    let until = Timestamp::now() + SignedDuration::from_secs(1);
    let totals = Totals { since: Timestamp::UNIX_EPOCH, until, spent, ..Totals::default() };
    let rest = json!({
        "metadata": {"namespace": NAMESPACE, "labels": {names::LABEL: "head"}},
        "data": {names::FORMAT_KEY: "1"},
        "binaryData": {names::TOTALS_KEY: ByteString(totals.pack())},
    });
    cluster.apply(&object("v1", "ConfigMap", names::HEAD, rest).to_string()).map(drop)
}

/// Takes the Lease under which the ledger would be written.
fn keep_the_ledger_off(cluster: &Cluster) -> Result<()> {
    let now = format!("{:.6}", Timestamp::now());
    let spec = json!({"holderIdentity": "test", "leaseDurationSeconds": 3600, "renewTime": now});
    let rest = json!({"metadata": {"namespace": NAMESPACE}, "spec": spec});
    cluster.apply(&object("coordination.k8s.io/v1", "Lease", "quotum", rest).to_string()).map(drop)
}

fn set_budget(cluster: &Cluster, gpu_hours: &str) -> Result<()> {
    let budget = format!("quotum.dev/gpu-hours={gpu_hours}");
    cluster
        .kubectl(&[
            "annotate",
            "--overwrite",
            "cohort",
            "all",
            &budget,
            "quotum.dev/over-budget=hold",
        ])
        .map(drop)
}

#[test]
fn a_budget_counts_from_the_ledger_holds_through_a_restart_and_is_announced_once() -> Result<()> {
    let cluster =
        Fixture::install(Options { controller_manager: true, scheduler: false }, json!({}))?;
    keep_the_ledger_off(&cluster)?;
    let replica = cluster.start_replica()?;
    cluster.apply(&queue("q", 8, json!({})))?;
    cluster.apply(&kueue("v1beta2", "Cohort", "all", json!({})))?;
    cluster.kubectl(&[
        "patch",
        "clusterqueue",
        "q",
        "--type=merge",
        r#"-p={"spec":{"cohortName":"all"}}"#,
    ])?;
    set_spent(&cluster, 850)?;

    set_budget(&cluster, "1000")?;
    expect_event(&cluster, "InvalidPolicy", "a period after the number")?;
    set_budget(&cluster, "1000/quarter")?;
    expect_event(&cluster, "BudgetNearlySpent", "850 GPU-hours are spent")?;
    cluster.apply(&job("first", "q", 1).to_string())?;
    expect_started(&cluster, &["first"])?;

    set_spent(&cluster, 1000)?;
    expect_event(&cluster, "BudgetSpent", "no job that asks for GPUs starts")?;
    cluster.apply(&job("held", "q", 1).to_string())?;
    expect_pending(
        &cluster,
        "held",
        "the budget of Cohort all, 1000 GPU-hours a quarter, is spent until",
    )?;

    drop(replica);
    let replica = cluster.start_replica()?;
    let scrape = scraper(&cluster, &replica)?;
    wait_for("the new leader's gauges", PATIENCE, || {
        let page = scrape()?;
        for series in [
            r#"quotum_budget_held_workloads{kind="Cohort",name="all"} 1"#,
            r#"quotum_budget_spent_gpu_hours{kind="Cohort",name="all"} 1000"#,
        ] {
            ensure!(page.contains(series), "no {series} in {page}");
        }
        Ok(true)
    })?;
    expect_started(&cluster, &["first"])?;

    set_budget(&cluster, "2000/quarter")?;
    expect_started(&cluster, &["first", "held"])?;
    for reason in ["BudgetNearlySpent", "BudgetSpent"] {
        assert_eq!(
            items(&cluster, &["events", &format!("--field-selector=reason={reason}")])?.len(),
            1
        );
    }
    Ok(())
}
