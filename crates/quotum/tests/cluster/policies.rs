//! The scheduling policies, beside the real Job controller.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, PATIENCE};
use crate::objects::*;
use crate::webhooks::kueue;

const WITH_JOB_CONTROLLER: Options = Options { controller_manager: true, scheduler: false };

/// Creates a queue that has these policies from the start.
fn queue_with(cluster: &Cluster, name: &str, gpus: u32, policies: Value) -> Result<()> {
    for line in queue(name, gpus, json!({})).lines() {
        let mut object: Value = serde_json::from_str(line)?;
        if object["kind"] == "ClusterQueue" {
            object["metadata"]["annotations"] = policies.clone();
        }
        cluster.apply(&object.to_string())?;
    }
    Ok(())
}

fn limited(job: Value, seconds: u32) -> Value {
    let labels = json!({"kueue.x-k8s.io/max-exec-time-seconds": seconds.to_string()});
    merged(job, json!({"metadata": {"labels": labels}}))
}

fn annotated(job: Value, key: &str, value: &str) -> Value {
    merged(job, json!({"metadata": {"annotations": {key: value}}}))
}

fn high(job: Value) -> Value {
    merged(job, json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "high"}}}))
}

/// Submits a job, and waits until exactly these are started.
fn start(cluster: &Cluster, job: Value, started: &[&str]) -> Result<()> {
    cluster.apply(&job.to_string())?;
    expect_started(cluster, started)
}

/// Submits a job, and waits until it says this of why it waits.
fn hold(cluster: &Cluster, job: Value, part_of_message: &str) -> Result<()> {
    cluster.apply(&job.to_string())?;
    expect_pending(cluster, name(&job), part_of_message)
}

fn clear(cluster: &Cluster) -> Result<()> {
    cluster.kubectl(&["delete", "jobs", "--all"])?;
    expect_started(cluster, &[])
}

fn reserved_start(cluster: &Cluster, job: &str) -> Result<Timestamp> {
    let workload = workload_of(cluster, job)?;
    let stored = workload["metadata"]["annotations"]["quotum.dev/preemption"].as_str();
    let stored: Value = serde_json::from_str(stored.context("no annotation")?)?;
    assert_eq!(stored["waitsFor"], "ReservedStart");
    Ok(serde_json::from_value(stored["startsBy"].clone())?)
}

#[test]
fn a_reserved_start_is_backfilled_outlasts_a_restart_and_is_made() -> Result<()> {
    let election = json!({"leaseDuration": "8s", "renewDeadline": "6s", "retryPeriod": "1s"});
    let fixture = Fixture::install(WITH_JOB_CONTROLLER, json!({"leaderElection": election}))?;
    let mut replica = fixture.start_replica()?;
    queue_with(&fixture, "main", 4, json!({"quotum.dev/reserve-after": "1s"}))?;

    start(&fixture, limited(job("first", "main", 2), 3600), &["first"])?;
    let at = since(&workload_of(&fixture, "first")?, "Admitted")? + SignedDuration::from_hours(1);
    hold(&fixture, limited(job("large", "main", 4), 3600), &format!("it starts by {at}"))?;
    assert_eq!(reserved_start(&fixture, "large")?, at);
    // It gets a start of its own, after that of the large job.
    let after = format!("it starts by {}", at + SignedDuration::from_hours(1));
    hold(&fixture, limited(job("long", "main", 1), 7200), &after)?;
    let short = merged(job("short", "main", 1), json!({"spec": {"activeDeadlineSeconds": 1800}}));
    start(&fixture, short, &["first", "short"])?;

    replica.process.kill();
    fixture.take_out_of_service(&replica);
    let _replica = fixture.start_replica()?;
    let filler = annotated(job("filler", "main", 1), "quotum.dev/evictable", "true");
    start(&fixture, filler, &["filler", "first", "short"])?;
    assert_eq!(reserved_start(&fixture, "large")?, at);
    expect_pending(&fixture, "long", &after)?;

    fixture.kubectl(&["delete", "jobs", "first", "short"])?;
    expect_started(&fixture, &["large"])?;
    expect_event(&fixture, "Preempted", "due to its reserved start")?;
    assert_eq!(
        condition(&workload_of(&fixture, "filler")?, "Preempted")["reason"],
        "ReservedStart"
    );
    Ok(())
}

#[test]
fn policies_decide_who_goes_first_and_who_is_preempted() -> Result<()> {
    let fixture = Fixture::install(WITH_JOB_CONTROLLER, json!({}))?;
    let _replica = fixture.start_replica()?;
    the_shortest_goes_first(&fixture)?;
    a_preemptor_is_woken_when_its_victim_has_had_its_time(&fixture)?;
    a_cohort_caps_the_priorities_beneath_it(&fixture)?;
    the_job_that_loses_least_is_evicted(&fixture)?;
    a_mistyped_policy_is_reported_and_its_queue_works(&fixture)
}

fn the_shortest_goes_first(cluster: &Cluster) -> Result<()> {
    queue_with(cluster, "ordered", 1, json!({"quotum.dev/order": "shortest-first"}))?;
    start(cluster, job("holder", "ordered", 1), &["holder"])?;
    cluster.apply(&limited(job("long", "ordered", 1), 7200).to_string())?;
    cluster.apply(&limited(job("short", "ordered", 1), 3600).to_string())?;
    wait_for("both to be queued", PATIENCE, || {
        Ok(cluster.get_json(&["clusterqueue", "ordered"])?["status"]["pendingWorkloads"] == 2)
    })?;
    cluster.kubectl(&["delete", "job", "holder"])?;
    expect_started(cluster, &["short"])?;
    clear(cluster)
}

fn a_preemptor_is_woken_when_its_victim_has_had_its_time(cluster: &Cluster) -> Result<()> {
    queue_with(cluster, "patient", 1, json!({"quotum.dev/min-run-time": "1h"}))?;
    start(cluster, job("victim", "patient", 1), &["victim"])?;
    let admitted = since(&workload_of(cluster, "victim")?, "Admitted")?;
    let message = format!("can preempt at {}", admitted + SignedDuration::from_hours(1));
    hold(cluster, high(job("urgent", "patient", 1)), &message)?;

    // The time is cut to end in a few seconds, after which nothing else happens.
    let seconds = Timestamp::now().as_second() - admitted.as_second() + 4;
    let policy = format!("quotum.dev/min-run-time={seconds}s");
    cluster.kubectl(&["annotate", "--overwrite", "clusterqueue", "patient", &policy])?;
    expect_started(cluster, &["urgent"])?;
    let evicted = since(&workload_of(cluster, "victim")?, "Evicted")?;
    assert!(evicted >= admitted + SignedDuration::from_secs(seconds), "{admitted} {evicted}");
    clear(cluster)
}

fn a_cohort_caps_the_priorities_beneath_it(cluster: &Cluster) -> Result<()> {
    cluster.apply(&kueue("v1beta2", "Cohort", "team", json!({})))?;
    cluster.kubectl(&["annotate", "cohort", "team", "quotum.dev/max-priority=0"])?;
    cluster.apply(&queue("capped", 1, json!({})))?;
    let patch = json!({"spec": {"cohortName": "team"}}).to_string();
    cluster.kubectl(&["patch", "clusterqueue", "capped", "--type=merge", "-p", &patch])?;
    start(cluster, job("modest", "capped", 1), &["modest"])?;
    hold(cluster, high(job("pushy", "capped", 1)), "1 more needed")?;
    assert!(!is_true(&workload_of(cluster, "modest")?, "Evicted"));
    assert_eq!(workload_of(cluster, "pushy")?["spec"]["priority"], 100);

    cluster.kubectl(&["annotate", "clusterqueue", "capped", "quotum.dev/max-priority=100"])?;
    expect_started(cluster, &["pushy"])?;
    clear(cluster)
}

fn the_job_that_loses_least_is_evicted(cluster: &Cluster) -> Result<()> {
    queue_with(cluster, "thrifty", 2, json!({"quotum.dev/victim-order": "least-loss"}))?;
    let saving = annotated(job("saving", "thrifty", 1), "quotum.dev/checkpoint-every", "1s");
    start(cluster, saving, &["saving"])?;
    start(cluster, job("newest", "thrifty", 1), &["newest", "saving"])?;
    let admitted = since(&workload_of(cluster, "newest")?, "Admitted")?;
    wait_for("the newest job to have work to lose", PATIENCE, || {
        Ok(Timestamp::now() > admitted + SignedDuration::from_secs(2))
    })?;
    start(cluster, high(job("pressing", "thrifty", 1)), &["newest", "pressing"])?;
    clear(cluster)
}

fn a_mistyped_policy_is_reported_and_its_queue_works(cluster: &Cluster) -> Result<()> {
    let policies = json!({"quotum.dev/reserve-after": "soon", "quotum.dev/min-runtime": "1h"});
    queue_with(cluster, "mistyped", 1, policies)?;
    expect_event(
        cluster,
        "InvalidPolicy",
        "quotum.dev/reserve-after is `soon`, but takes a duration",
    )?;
    expect_event(cluster, "InvalidPolicy", "may be meant as quotum.dev/min-run-time")?;
    start(cluster, job("plain", "mistyped", 1), &["plain"])?;
    start(cluster, high(job("higher", "mistyped", 1)), &["higher"])
}
