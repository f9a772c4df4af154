//! QuotaGrants, under the shipped CRD and roles.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, PATIENCE};
use crate::objects::*;
use crate::webhooks::kueue;

/// A grant of `research`'s GPUs to `vision`, between two numbers of seconds from now.
fn grant(name: &str, gpus: i64, period: [i64; 2]) -> Value {
    let [start, end] = period.map(in_seconds);
    let spec = json!({
        "clusterQueue": "vision", "from": {"kind": "ClusterQueue", "name": "research"},
        "start": start, "end": end,
        "resources": [{"flavor": "h100", "name": GPU, "quantity": gpus}],
    });
    object("quotum.dev/v1alpha1", "QuotaGrant", name, json!({"spec": spec}))
}

fn in_seconds(seconds: i64) -> String {
    format!("{:.0}", Timestamp::now() + SignedDuration::from_secs(seconds))
}

fn edit(cluster: &Cluster, grant: &str, spec: Value) -> Result<()> {
    let patch = json!({"spec": spec}).to_string();
    cluster.kubectl(&["patch", "quotagrant", grant, "--type=merge", "-p", &patch]).map(drop)
}

/// Waits for a grant to be in a phase, and returns it.
fn expect_phase(cluster: &Cluster, name: &str, phase: &str) -> Result<Value> {
    let mut grant = Value::Null;
    wait_for(&format!("{name} to be {phase}"), PATIENCE, || {
        grant = cluster.get_json(&["quotagrant", name])?;
        Ok(grant["status"]["phase"] == phase)
    })?;
    Ok(grant)
}

#[test]
fn a_grant_moves_quota_from_its_start_to_its_end() -> Result<()> {
    let fixture =
        Fixture::install(Options { controller_manager: true, scheduler: false }, json!({}))?;
    the_api_server_refuses_mistakes(&fixture);
    let replica = fixture.start_replica()?;
    let mut objects = vec![kueue("v1beta2", "ResourceFlavor", "h100", json!({}))];
    for (name, gpus) in [("research", 4), ("vision", 0)] {
        let flavors = json!([{"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]);
        let groups = json!([{"coveredResources": [GPU], "flavors": flavors}]);
        let spec = json!({"cohortName": "lab", "namespaceSelector": {}, "resourceGroups": groups});
        objects.push(kueue("v1beta2", "ClusterQueue", name, spec));
        objects.push(kueue("v1beta2", "LocalQueue", name, json!({"clusterQueue": name})));
    }
    fixture.apply(&objects.join("\n"))?;
    fixture.apply(&job("old", "research", 3).to_string())?;
    expect_started(&fixture, &["old"])?;

    a_scheduled_grant_keeps_jobs_and_other_grants_off_its_quota(&fixture)?;
    jobs_are_evicted_at_the_start_and_at_the_end(&fixture)?;
    a_grant_from_a_cohort_says_who_gives(&fixture)?;
    drop(replica);
    a_grant_that_is_deleted_while_no_controller_runs_is_taken_back(&fixture)
}

fn the_api_server_refuses_mistakes(cluster: &Cluster) {
    let gpus = |quantity: Value| json!({"flavor": "h100", "name": GPU, "quantity": quantity});
    for (spec, part_of_refusal) in [
        (json!({"end": in_seconds(-60)}), "end must be after start"),
        (json!({"start": "tomorrow"}), "spec.start"),
        (json!({"from": {"name": "vision"}}), "must not be the ClusterQueue that gets the quota"),
        (json!({"from": {"kind": "LocalQueue"}}), "spec.from.kind"),
        (json!({"clusterQueue": "Vision"}), "spec.clusterQueue"),
        (json!({"leadTime": "-1h"}), "must be a duration that is not negative"),
        (json!({"resources": []}), "spec.resources"),
        (json!({"resources": [gpus(json!(0))]}), "spec.resources[0].quantity"),
        (json!({"resources": [gpus(json!("0m"))]}), "spec.resources[0].quantity"),
        (json!({"resources": [gpus(json!(1)), gpus(json!(2))]}), "Duplicate value"),
    ] {
        let wrong = merged(grant("wrong", 1, [0, 60]), json!({"spec": spec}));
        let said = refusal(cluster.apply(&wrong.to_string()));
        assert!(said.contains(part_of_refusal), "{spec}: {said}");
    }
}

fn a_scheduled_grant_keeps_jobs_and_other_grants_off_its_quota(cluster: &Cluster) -> Result<()> {
    cluster.apply(&grant("paper", 4, [3600, 7200]).to_string())?;
    let spec = &expect_phase(cluster, "paper", "Scheduled")?["spec"];
    assert_eq!(spec["leadTime"], "24h");
    let table = cluster.kubectl(&["get", "quotagrants"])?;
    let rows: Vec<Vec<_>> = table.lines().map(|it| it.split_whitespace().collect()).collect();
    assert_eq!(
        rows[0],
        ["NAME", "CLUSTERQUEUE", "FROM", "START", "END", "QUANTITY", "PHASE", "AGE"]
    );
    let shown =
        json!(["paper", "vision", "research", spec["start"], spec["end"], "4", "Scheduled"]);
    assert_eq!(json!(rows[1][..7]), shown);

    cluster.apply(&job("late", "research", 1).to_string())?;
    expect_pending(cluster, "late", "when QuotaGrant paper starts, and it has no time limit")?;
    cluster.kubectl(&["delete", "job", "late"])?;

    cluster.apply(&grant("rival", 1, [7000, 9000]).to_string())?;
    let rival = expect_phase(cluster, "rival", "Rejected")?;
    assert_eq!(condition(&rival, "Accepted")["reason"], "InsufficientQuota");
    Ok(())
}

fn jobs_are_evicted_at_the_start_and_at_the_end(cluster: &Cluster) -> Result<()> {
    cluster.apply(&job("train", "vision", 4).to_string())?;
    expect_pending(cluster, "train", "more needed")?;
    let start = in_seconds(3);
    edit(cluster, "paper", json!({"start": start, "end": in_seconds(3600)}))?;
    expect_phase(cluster, "paper", "Active")?;
    expect_phase(cluster, "rival", "Scheduled")?;
    cluster.kubectl(&["delete", "quotagrant", "rival"])?;
    expect_started(cluster, &["train"])?;
    expect_event(cluster, "EvictedDueToPreempted", "because a QuotaGrant began or ended")?;
    assert!(since(&workload_of(cluster, "old")?, "Evicted")? >= start.parse()?);

    // Without this, the job would go on by borrowing.
    let patch = json!({"spec": {"cohortName": null}}).to_string();
    cluster.kubectl(&["patch", "clusterqueue", "vision", "--type=merge", "-p", &patch])?;
    let end = in_seconds(3);
    edit(cluster, "paper", json!({"end": end}))?;
    expect_phase(cluster, "paper", "Ended")?;
    expect_started(cluster, &["old"])?;
    assert!(since(&workload_of(cluster, "train")?, "Evicted")? >= end.parse()?);
    Ok(())
}

fn a_grant_from_a_cohort_says_who_gives(cluster: &Cluster) -> Result<()> {
    let from = json!({"spec": {"from": {"kind": "Cohort", "name": "lab"}}});
    cluster.apply(&merged(grant("pooled", 4, [-1, 3600]), from).to_string())?;
    let share = json!({
        "from": {"kind": "ClusterQueue", "name": "research"},
        "resource": {"flavor": "h100", "name": GPU, "quantity": "4"},
    });
    assert_eq!(expect_phase(cluster, "pooled", "Active")?["status"]["shares"], json!([share]));
    expect_started(cluster, &["train"])
}

fn a_grant_that_is_deleted_while_no_controller_runs_is_taken_back(fixture: &Fixture) -> Result<()> {
    fixture.kubectl(&["delete", "quotagrant", "pooled", "--wait=false"])?;
    let kept = fixture.get_json(&["quotagrant", "pooled"])?;
    assert_eq!(kept["metadata"]["finalizers"], json!(["quotum.dev/return-quota"]));
    let _replica = fixture.start_replica()?;
    expect_started(fixture, &["old"])?;
    wait_for("the grant to go", PATIENCE, || {
        Ok(!fixture.kubectl(&["get", "quotagrants", "-o", "name"])?.contains("pooled"))
    })
}
