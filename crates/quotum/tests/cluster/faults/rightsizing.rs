//! Rightsizing while it cannot see a quota.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use quotum_cluster::{Fault, Proxy, Request, wait_for};
use serde_json::json;

use super::*;
use crate::fixture::{Fixture, NAMESPACE, Replica};

/// The flag for another namespace, since jobs that wait in a namespace keep its quota from being cut.
const ELSEWHERE: &str = "--namespace=idle";
const CPU: &str = "requests.cpu";

fn is_of_quotas(request: &Request) -> bool {
    request.reads("resourcequotas")
}

fn patch_status(cluster: &Cluster, kind: &str, status: Value) -> Result<()> {
    let patch = json!({"status": status}).to_string();
    let arguments =
        ["patch", kind, "cpu", "--subresource=status", "--type=merge", "-p", &patch, ELSEWHERE];
    cluster.kubectl(&arguments).map(drop)
}

fn set_use(cluster: &Cluster, cpus: &str) -> Result<()> {
    patch_status(cluster, "quota", json!({"hard": {CPU: "16"}, "used": {CPU: cpus}}))
}

fn expect(cluster: &Cluster, what: &str, test: impl Fn(&Value) -> bool) -> Result<()> {
    wait_for(what, PATIENCE, || Ok(test(&cluster.get_json(&["rqd", "cpu", ELSEWHERE])?)))
}

fn quota(cluster: &Cluster) -> Result<Value> {
    Ok(cluster.get_json(&["quota", "cpu", ELSEWHERE])?["spec"]["hard"][CPU].take())
}

fn descriptor(name: &str, resource: &str, metadata: Value) -> Value {
    let policy = json!({"metadata": metadata, "spec": {
        "allocationStrategy": {"allocationStrategyType": "Constant", "constant": {"constantAllocated": true}},
        "targetAllocationsPolicy": {"requestsTargetPercent": {resource: 50}},
    }});
    let version = "quotamanagement.usagemetricscollector.sigs.k8s.io/v1alpha1";
    object(version, "ResourceQuotaDescriptor", name, policy)
}

pub fn a_queue_whose_status_cannot_be_written_is_not_cut(
    fixture: &Fixture,
    proxy: &Proxy,
) -> Result<()> {
    add_queue(fixture, "stale")?;
    run_job(fixture, "shown", "stale")?;
    let queue = || fixture.get_json(&["clusterqueue", "stale"]);
    wait_for("its status", PATIENCE, || Ok(queue()?["status"]["admittedWorkloads"] == 1))?;
    let _refusal =
        proxy.inject(Fault::Status(403), |it| it.path.ends_with("/clusterqueues/stale/status"));
    create(fixture, [job("unshown", "stale", 7)])?;
    expect_start(fixture, "unshown")?;

    for setting in ["rightsizing=enabled", "observation-window=2s", "grace-period=1s"] {
        fixture.kubectl(&[
            "annotate",
            "clusterqueue",
            "stale",
            &format!("quotum.dev/{setting}"),
        ])?;
    }
    let kind = json!({"quotum.dev/quota-kind": "ClusterQueue"});
    create(
        fixture,
        [descriptor("stale", GPU, json!({"namespace": NAMESPACE, "annotations": kind}))],
    )?;
    wait_for("the date of the cut to be well past", PATIENCE, || {
        let status = fixture.get_json(&["rqd", "stale", "-n", NAMESPACE])?["status"].take();
        let due: Timestamp = serde_json::from_value(status["scheduledRightsizeDate"].clone())?;
        Ok(Timestamp::now() > due + SignedDuration::from_secs(5))
    })?;
    assert_eq!(
        queue()?["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"],
        8
    );
    Ok(())
}

pub fn time_without_a_watch_leads_to_no_cut(fixture: &Fixture, proxy: &Proxy) -> Result<()> {
    let settings = json!({
        "quotum.dev/rightsizing": "enabled",
        "quotum.dev/observation-window": "4s",
        "quotum.dev/grace-period": "10s",
    });
    let limits = json!({"metadata": {"namespace": "idle", "annotations": settings}, "spec": {"hard": {CPU: "16"}}});
    fixture.kubectl(&["create", "namespace", "idle"])?;
    create(fixture, [object("v1", "ResourceQuota", "cpu", limits)])?;
    set_use(fixture, "2")?;
    create(fixture, [descriptor("cpu", "cpu", json!({"namespace": "idle"}))])?;
    expect(fixture, "the announcement", |it| is_true(it, "RightsizeScheduled"))?;

    let fault = proxy.inject(Fault::Status(403), is_of_quotas);
    proxy.cut(is_of_quotas);
    set_use(fixture, "16")?;
    let status = fixture.get_json(&["rqd", "cpu", ELSEWHERE])?["status"].take();
    let due: Timestamp = serde_json::from_value(status["scheduledRightsizeDate"].clone())?;
    expect(fixture, "the gap", |it| it["status"].to_string().contains("WatchDown"))?;
    wait_for("the date to pass", PATIENCE, || {
        Ok(Timestamp::now() > due + SignedDuration::from_secs(2))
    })?;
    drop(fault);
    expect(fixture, "the new use", |it| it["status"].to_string().contains("TargetsMet"))?;
    assert_eq!(quota(fixture)?, "16");

    // It is cut as soon as it is seen to be idle.
    fixture.kubectl(&[
        "annotate",
        "--overwrite",
        "quota",
        "cpu",
        "quotum.dev/grace-period=1s",
        ELSEWHERE,
    ])?;
    set_use(fixture, "2")?;
    expect(fixture, "the cut", |it| it["status"]["preRightsizeQuota"][CPU] == "16")?;
    assert_eq!(quota(fixture)?, "4");
    Ok(())
}

pub fn a_404_at_the_start_deletes_no_history(
    fixture: &Fixture,
    proxy: &Proxy,
    mut replica: Replica,
) -> Result<()> {
    fixture.take_out_of_service(&replica);
    replica.process.terminate(PATIENCE)?;
    // Only the history can bring it back.
    patch_status(fixture, "rqd", Value::Null)?;
    let first_request = OnceLock::new();
    let _fault = proxy.inject(Fault::Status(404), move |it| {
        is_of_quotas(it)
            && first_request.get_or_init(Instant::now).elapsed() < Duration::from_secs(5)
    });
    let _replica = fixture.start_replica_behind(proxy, &[])?;
    expect(fixture, "the history", |it| it["status"]["preRightsizeQuota"][CPU] == "16")
}
