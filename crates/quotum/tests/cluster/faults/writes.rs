//! Writes that hang, are throttled, or can never be stored.

use std::time::Duration;

use anyhow::Result;
use quotum_cluster::{Fault, Options, Proxy, Request, wait_for};
use serde_json::json;

use super::*;
use crate::fixture::{Fixture, Replica};
use crate::service::get;

/// etcd's default limit on a request.
const ETCD_BYTES: usize = 1536 << 10;

#[test]
fn one_namespace_object_or_clock_delays_nobody_else() -> Result<()> {
    let fixture = Fixture::install(Options::default(), json!({}))?;
    let proxy = fixture.proxy()?;
    let replica = clock::steps_neither_fire_timers_nor_stall_them(&fixture, &proxy)?;
    a_workload_too_large_to_admit_gives_way(&fixture)?;
    throttled_events_hold_up_no_decision(&fixture, &proxy)?;
    a_namespace_whose_writes_hang_waits_alone(&fixture, &proxy, &replica)?;
    watch_events::a_watch_is_lost_until_it_has_caught_up(&fixture)
}

fn a_workload_too_large_to_admit_gives_way(fixture: &Fixture) -> Result<()> {
    add_queue(fixture, "large")?;
    let hold = |policy: &str| {
        let patch = json!({"spec": {"stopPolicy": policy}}).to_string();
        fixture.kubectl(&["patch", "clusterqueue", "large", "--type=merge", "-p", &patch])
    };
    hold("Hold")?;
    // An admission names each pod set, so with eight it is much larger than a waiting condition.
    let workload = |padding: usize| {
        let mut sets: Vec<_> = (0..8)
            .map(|number| json!({"name": format!("{number:x>60}"), "template": template(1)}))
            .collect();
        sets[0]["template"]["spec"]["containers"][0]["args"] = json!(["x".repeat(padding)]);
        let spec = json!({"spec": {"queueName": "large", "podSets": sets}});
        object("kueue.x-k8s.io/v1beta2", "Workload", "huge", spec)
    };
    let mut paddings = (1..40).map(|step| ETCD_BYTES - 1500 - step * 500);
    assert!(paddings.any(|padding| create(fixture, [workload(padding)]).is_ok()));
    hold("None")?;
    expect_event(fixture, "WriteRefused", "default/huge: etcdserver: request is too large")?;
    run_job(fixture, "behind-huge", "large")?;
    fixture.kubectl(&["delete", "workload", "huge", "--wait=false"]).map(drop)
}

/// A preemption takes several writes in a row, which would outlast the wait if each met the pause.
fn throttled_events_hold_up_no_decision(fixture: &Fixture, proxy: &Proxy) -> Result<()> {
    add_queue(fixture, "events")?;
    let is_event = |it: &Request| it.path.ends_with("/events");
    let before = proxy.requests(is_event).len();
    let _throttle = proxy.inject(Fault::Throttle(30), is_event);
    run_job(fixture, "victim", "events")?;
    wait_for("an Event", PATIENCE, || Ok(proxy.requests(is_event).len() > before))?;
    let high = json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "high"}}});
    create(fixture, [merged(job("preemptor", "events", 8), high)])?;
    expect_start(fixture, "preemptor")
}

/// Sixteen at a time, the namespace's first tries alone would outlast the wait.
fn a_namespace_whose_writes_hang_waits_alone(
    fixture: &Fixture,
    proxy: &Proxy,
    replica: &Replica,
) -> Result<()> {
    const JOBS: usize = 160;
    add_queue(fixture, "prompt")?;
    fixture.kubectl(&["create", "namespace", "slow"])?;
    let is_slow = |it: &Request| it.is_write() && it.path.contains("/namespaces/slow/");
    let fault = proxy.inject(Fault::LateStatus(Duration::from_secs(12), 500), is_slow);
    let in_slow = json!({"metadata": {"namespace": "slow"}});
    create(
        fixture,
        (0..JOBS).map(|it| merged(job(&format!("s{it}"), "none", 1), in_slow.clone())),
    )?;
    run_job(fixture, "elsewhere", "prompt")?;

    // The namespace's failures are not the replica's.
    let is_trial = |it: &Request| it.parameter("dryRun").is_some();
    let before = proxy.requests(is_trial).len();
    wait_for("a trial write", PATIENCE, || Ok(proxy.requests(is_trial).len() > before))?;
    assert_eq!(get(replica.ports.health, "/readyz")?.0, 200);
    drop(fault);
    wait_for("the namespace to catch up", PATIENCE, || {
        Ok(fixture.kubectl(&["get", "workloads", "-nslow", "-oname"])?.lines().count() == JOBS)
    })?;
    assert!(!replica.process.log().contains("admission cannot"));
    Ok(())
}
