//! Timers, admission checks and usage over time.

use serde_json::json;

use crate::cluster::*;

fn node(name: &str, gpus: i64) -> Doc {
    object("v1", "Node", name, json!({"status": {"allocatable": {GPU: gpus}}}))
}

#[test]
fn pods_that_are_not_ready_in_time_back_off_and_are_given_up() {
    let strategy = json!({"backoffLimitCount": 2, "backoffBaseSeconds": 10});
    let retention = json!({"workloads": {"afterDeactivatedByKueue": "100s"}});
    let settings = json!({"waitForPodsReady": {"timeout": "60s", "requeuingStrategy": strategy}, "objectRetentionPolicies": retention});
    let mut cluster =
        Cluster::new([configuration(settings), node("n", 1), queue("q", 2), job("j", "q", 2)]);
    for (second, is_admitted) in
        [(59, true), (60, false), (70, true), (130, false), (149, false), (150, true)]
    {
        assert_eq!(!cluster.at(second).running().is_empty(), is_admitted, "at {second}s");
    }
    assert_eq!(reason(cluster.at(210), "j", "Evicted"), "DeactivatedDueToRequeuingLimitExceeded");
    assert!(!cluster.at(309).get("Job", "j").is_null());
    assert!(cluster.at(310).get("Job", "j").is_null() && cluster.get("Workload", "j").is_null());
}

#[test]
fn a_run_ends_although_a_job_would_time_out_for_ever() {
    let summary = Cluster::new([node("n", 1), queue("q", 2), job("j", "q", 2)]).summary();
    assert!(summary.duration_seconds < 4.0 * 3600.0 && summary.total.started == 0, "{summary}");
}

#[test]
fn readiness_that_is_lost_has_its_own_timeout() {
    let settings = json!({"waitForPodsReady": {"timeout": "1h", "recoveryTimeout": "30s"}});
    let ready = |pods, second| job("j", "q", 1).with(json!({"status": {"ready": pods}})).at(second);
    let mut cluster = Cluster::new([
        configuration(settings),
        queue("q", 1),
        job("j", "q", 1),
        ready(0, 10),
        ready(1, 20),
        ready(0, 50),
    ]);
    assert_eq!(reason(cluster.at(10), "j", "PodsReady"), "WaitForRecovery");
    assert_eq!(reason(cluster.at(79), "j", "PodsReady"), "WaitForRecovery");
    let evictions = &cluster.at(80).get("Workload", "j")["status"]["schedulingStats"]["evictions"];
    assert_eq!(
        *evictions,
        json!([{"reason": "PodsReadyTimeout", "underlyingCause": "WaitForRecovery", "count": 1}])
    );
}

#[test]
fn block_admission_admits_one_at_a_time() {
    let settings = configuration(json!({"waitForPodsReady": {"blockAdmission": true}}));
    let docs = [
        settings,
        node("n", 1),
        node("m", 2).at(10),
        queue("a", 2),
        queue("b", 1),
        job("big", "a", 2),
        job("small", "b", 1),
    ];
    let mut cluster = Cluster::new(docs);
    assert_eq!(cluster.at(9).running(), ["big"]);
    assert_eq!(reason(&cluster, "small", "QuotaReserved"), "Waiting");
    assert_eq!(cluster.at(10).running(), ["big", "small"]);
}

#[test]
fn a_job_that_timed_out_does_not_pass_the_one_that_it_blocked() {
    let strategy = json!({"backoffBaseSeconds": 1});
    let settings = json!({"timeout": "30s", "blockAdmission": true, "requeuingStrategy": strategy});
    let never_ready = job("stuck", "q", 1).high().stops_in(10);
    let mut cluster = Cluster::new([
        configuration(json!({"waitForPodsReady": settings})),
        node("n", 1),
        queue("q", 9),
        never_ready.spec(json!({"parallelism": 2, "completions": 2})),
        job("blocked", "q", 1).at(1),
    ]);
    assert_eq!(cluster.at(29).running(), ["stuck"]);
    assert_eq!(cluster.at(31).running(), ["blocked"]);
    assert_eq!(
        cluster.at(32).get("Workload", "stuck")["status"]["requeueState"],
        json!({"count": 1})
    );
}

#[test]
fn execution_time_adds_up_over_evictions() {
    let limited = job("j", "q", 1)
        .with(json!({"metadata": {"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "100"}}}));
    let mut cluster = Cluster::new([
        queue("q", 1).preempting(),
        limited,
        job("urgent", "q", 1).high().at(40).runs_for(500),
    ]);
    assert_eq!(cluster.at(599).running(), ["j"]);
    assert_eq!(
        reason(cluster.at(600), "j", "Evicted"),
        "DeactivatedDueToMaximumExecutionTimeExceeded"
    );
    assert_eq!(cluster.get("Job", "j")["spec"]["suspend"], true);
}

#[test]
fn a_finished_workload_is_kept_for_as_long_as_asked() {
    let settings =
        configuration(json!({"objectRetentionPolicies": {"workloads": {"afterFinished": "1m"}}}));
    let mut cluster = Cluster::new([settings, queue("q", 1), job("j", "q", 1).runs_for(10)]);
    assert!(!cluster.at(69).get("Workload", "j").is_null());
    assert!(cluster.at(70).get("Workload", "j").is_null());
}

#[test]
fn a_drained_job_keeps_its_place() {
    let policy = |name: &str, second| queue("q", 1).spec(json!({"stopPolicy": name})).at(second);
    let mut cluster = Cluster::new([
        queue("q", 1),
        job("a", "q", 1),
        job("b", "q", 1).at(2),
        policy("HoldAndDrain", 10),
        policy("None", 20),
    ]);
    assert_eq!(cluster.at(20).running(), ["a"]);
    assert_eq!(reason(&cluster, "a", "Requeued"), "ClusterQueueRestarted");
}

pub fn by_usage(half_life: &str, gpus: i64) -> [Doc; 4] {
    let scope = json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}});
    let [x, y] = ["x", "y"].map(|name| kueue("LocalQueue", name, json!({"clusterQueue": "q"})));
    [
        configuration(json!({"admissionFairSharing": {"usageHalfLifeTime": half_life}})),
        queue("q", gpus).spec(scope),
        x,
        y,
    ]
}

#[test]
fn a_resource_that_a_queue_no_longer_covers_leaves_the_consumed_resources() {
    let docs = by_usage("1h", 1);
    let edited = docs[1].clone().quota(&[("cpu", json!(1))]).at(10);
    let mut cluster = Cluster::new(
        docs.into_iter().chain([edited, job("j", "y", 0).requests(json!({"cpu": 1})).at(20)]),
    );
    let status = cluster.at(3600).get("LocalQueue", "x")["status"]["fairSharing"].take();
    assert_eq!(status["admissionFairSharingStatus"]["consumedResources"], json!({"cpu": "0"}));
}

/// Kueue's report 13596.
#[test]
fn the_local_queue_that_has_used_less_goes_first() {
    let week = 168 * 3600;
    let jobs = [
        job("long", "x", 1).runs_for(week),
        job("x2", "x", 1).high().at(10),
        job("y1", "y", 1).at(20),
    ];
    let mut cluster = Cluster::new(by_usage("168h", 1).into_iter().chain(jobs));
    assert_eq!(cluster.at(week).running(), ["y1"]);
    let consumed = |cluster: &Cluster| {
        cluster.get("LocalQueue", "x")["status"]["fairSharing"]["admissionFairSharingStatus"]["consumedResources"][GPU].clone()
    };
    assert_eq!(consumed(&cluster), "500172u");
    assert_eq!(consumed(cluster.restart([by_usage("168h", 1)[0].clone()]).at(0)), "500172u");
}

#[test]
fn a_burst_from_one_local_queue_takes_turns_with_another() {
    let jobs = ["x1", "x2", "x3", "y1", "y2", "y3"].map(|name| job(name, &name[..1], 1));
    let mut cluster = Cluster::new(by_usage("1h", 4).into_iter().chain(jobs));
    assert_eq!(cluster.at(0).running(), ["x1", "x2", "y1", "y2"]);
}

#[test]
fn a_drained_cluster_queue_evicts_a_job_whose_local_queue_is_gone() {
    let mut cluster = Cluster::new([
        queue("q", 1),
        kueue("LocalQueue", "gone", json!({"clusterQueue": "q"})).deleted_at(10),
        job("train", "gone", 1),
        queue("q", 1).spec(json!({"stopPolicy": "HoldAndDrain"})).at(20),
    ]);
    assert_eq!(cluster.at(19).running(), ["train"]);
    assert!(cluster.at(20).running().is_empty());
}
