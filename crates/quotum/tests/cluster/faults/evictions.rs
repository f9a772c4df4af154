//! Preemptors and victims whose writes the API server refuses.

use anyhow::Result;
use quotum_cluster::{Fault, Options, Proxy, Request, Rule, wait_for};
use serde_json::json;

use super::*;
use crate::fixture::Fixture;

fn urgent(name: &str, queue: &str, gpus: u32) -> Value {
    let high = json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "high"}}});
    merged(job(name, queue, gpus), high)
}

fn start(cluster: &Cluster, job: Value) -> Result<()> {
    create(cluster, [job.clone()])?;
    expect_start(cluster, name(&job))
}

fn evictions(cluster: &Cluster, job: &str) -> Result<u64> {
    let status = &workload_of(cluster, job)?["status"];
    Ok(status["schedulingStats"]["evictions"][0]["count"].as_u64().unwrap_or(0))
}

fn is_status_of(job: &str) -> impl Fn(&Request) -> bool + use<> {
    let workload = format!("/workloads/job-{job}-");
    move |it| it.is_write() && it.path.contains(&workload) && it.path.ends_with("/status")
}

#[test]
fn workloads_and_quotas_that_cannot_be_written_or_read_harm_nobody_else() -> Result<()> {
    let fixture = Fixture::install(Options::default(), json!({}))?;
    let proxy = fixture.proxy()?;
    let replica = fixture.start_replica_behind(&proxy, &[])?;
    let refusal = a_preemptor_that_cannot_be_admitted_stops_evicting(&fixture, &proxy)?;
    a_victim_whose_job_cannot_be_suspended_is_passed_over(&fixture, &proxy)?;
    a_victim_that_cannot_be_evicted_is_passed_over(&fixture, &proxy)?;
    let outage = an_outage_costs_two_victims(&fixture, &proxy)?;
    rightsizing::a_queue_whose_status_cannot_be_written_is_not_cut(&fixture, &proxy)?;
    assert_eq!(evictions(&fixture, "outage-1")?, 0, "a third victim");
    assert_eq!(evictions(&fixture, "healthy")?, 1);
    drop((outage, refusal));

    rightsizing::time_without_a_watch_leads_to_no_cut(&fixture, &proxy)?;
    expect_start(&fixture, "refused")?;
    rightsizing::a_404_at_the_start_deletes_no_history(&fixture, &proxy, replica)
}

fn a_preemptor_that_cannot_be_admitted_stops_evicting(
    fixture: &Fixture,
    proxy: &Proxy,
) -> Result<Rule> {
    add_queue(fixture, "preemptor")?;
    start(fixture, job("healthy", "preemptor", 8))?;
    let refusal = proxy.inject(Fault::Status(403), is_status_of("refused"));
    create(fixture, [urgent("refused", "preemptor", 8)])?;
    wait_for("several refusals", PATIENCE, || {
        Ok(proxy.requests(is_status_of("refused")).len() > 3)
    })?;
    expect_start(fixture, "healthy")?;
    Ok(refusal)
}

/// Starts two Jobs in a new queue. The newer is the first choice of a preemptor.
fn two_jobs(fixture: &Fixture, queue: &str) -> Result<[String; 2]> {
    add_queue(fixture, queue)?;
    let names = ["older", "newer"].map(|it| format!("{queue}-{it}"));
    names.iter().try_for_each(|it| start(fixture, job(it, queue, 4)))?;
    Ok(names)
}

fn a_victim_whose_job_cannot_be_suspended_is_passed_over(
    fixture: &Fixture,
    proxy: &Proxy,
) -> Result<()> {
    let [older, newer] = two_jobs(fixture, "frozen")?;
    let path = format!("/jobs/{newer}");
    let _refusal = proxy.inject(Fault::Status(403), move |it| it.path.contains(&path));
    start(fixture, urgent("past-frozen", "frozen", 4))?;
    assert_eq!([is_started(fixture, &older)?, is_started(fixture, &newer)?], [false, true]);
    Ok(())
}

fn a_victim_that_cannot_be_evicted_is_passed_over(fixture: &Fixture, proxy: &Proxy) -> Result<()> {
    let [older, newer] = two_jobs(fixture, "locked")?;
    let refusal = proxy.inject(Fault::Status(403), is_status_of(&newer));
    start(fixture, urgent("past-locked", "locked", 4))?;
    drop(refusal);
    // A new version ends the backoff, so an eviction that was still wanted would be written now.
    let workload = workload_of(fixture, &newer)?;
    fixture.kubectl(&["label", "workload", name(&workload), "touched=yes"])?;
    add_queue(fixture, "later")?;
    run_job(fixture, "later", "later")?;
    assert_eq!([evictions(fixture, &older)?, evictions(fixture, &newer)?], [1, 0]);
    Ok(())
}

fn an_outage_costs_two_victims(fixture: &Fixture, proxy: &Proxy) -> Result<Rule> {
    add_queue(fixture, "outage")?;
    (0..4).try_for_each(|it| start(fixture, job(&format!("outage-{it}"), "outage", 2)))?;
    let outage = proxy.inject(Fault::Status(403), |it| it.path.contains("/jobs/outage-"));
    create(fixture, [urgent("during-outage", "outage", 2)])?;
    wait_for("a second victim", PATIENCE, || Ok(evictions(fixture, "outage-2")? == 1))?;
    Ok(outage)
}
