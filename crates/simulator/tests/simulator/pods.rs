//! Pods alone and in groups, and the kinds that serve from them.

use serde_json::{Value, json};

use crate::cluster::*;
use crate::kinds::{queued, template};

pub fn pod(name: &str, gpus: i64) -> Doc {
    queued("v1", "Pod", name, pod_spec(json!({GPU: gpus})))
}

pub fn member(name: &str, total: &str, gpus: i64) -> Doc {
    (pod(name, gpus).with(json!({"metadata": {"labels": {"kueue.x-k8s.io/pod-group-name": "g"}}})))
        .annotated("kueue.x-k8s.io/pod-group-total-count", total)
}

pub fn all(cluster: &Cluster, kind: &str) -> Vec<Value> {
    cluster.objects().into_iter().filter(|it| it["kind"] == kind).collect()
}

/// Each pod's name, with `+` if it runs, `?` if it is gated, and `.` if it has succeeded.
pub fn pods(cluster: &Cluster) -> String {
    let pods = all(cluster, "Pod").into_iter().map(|pod| {
        let mark = match pod["status"]["phase"].as_str() {
            Some("Running") => "+",
            Some("Succeeded") => ".",
            _ => "?",
        };
        format!("{}{mark}", pod["metadata"]["name"].as_str().unwrap_or_default())
    });
    let mut pods: Vec<_> = pods.collect();
    pods.sort();
    pods.join(" ")
}

fn has_finalizers(cluster: &Cluster) -> bool {
    [all(cluster, "Pod"), all(cluster, "Workload")]
        .concat()
        .iter()
        .any(|it| !it["metadata"]["finalizers"].is_null())
}

#[test]
fn a_pod_waits_runs_and_is_deleted_by_preemption() {
    let mut cluster = Cluster::new([
        queue("q", 1).preempting(),
        pod("a", 1).runs_for(10),
        pod("b", 1),
        pod("c", 1).high().at(20).runs_for(10),
    ]);
    assert_eq!(pods(cluster.at(0)), "a+ b?");
    assert_eq!(pods(cluster.at(10)), "a. b+");
    assert_eq!(pods(cluster.at(20)), "a. c+");
    let total = cluster.summary().total;
    assert_eq!((total.finished, total.unfinished, total.evictions), (2, 1, 1));
    assert!(!has_finalizers(&cluster) && all(&cluster, "Workload").len() == 2);
}

#[test]
fn a_group_starts_whole_and_gives_back_what_has_succeeded() {
    let mut cluster = Cluster::new([
        queue("q", 4),
        member("a", "3", 1).runs_for(10),
        member("b", "3", 1).runs_for(20),
        member("c", "3", 2).runs_for(30).at(5),
        member("extra", "3", 2).at(6),
        job("next", "q", 1).at(7),
    ]);
    assert_eq!(pods(cluster.at(4)), "a? b?");
    assert_eq!(pods(cluster.at(7)), "a+ b+ c+");
    assert_eq!(cluster.get("Job", "next")["spec"]["suspend"], true);
    assert_eq!(cluster.at(15).get("Job", "next")["spec"]["suspend"], false);
    let group =
        cluster.at(35).objects().into_iter().find(|it| it["metadata"]["name"] == "g").unwrap();
    assert_eq!(condition(&group, "Finished")["message"], "Pods succeeded: 3/3.");
    assert!(all(&cluster, "Pod").iter().all(|it| it["metadata"]["finalizers"].is_null()));
}

#[test]
fn a_replacement_starts_at_once_and_keeps_the_workload() {
    let originals =
        ["a", "b"].map(|name| member(name, "2", 1).deleted_at(if name == "a" { 10 } else { 30 }));
    let rest = [queue("q", 2), member("c", "2", 1).at(20), member("greedy", "2", 2).at(40)];
    let mut cluster = Cluster::new(originals.into_iter().chain(rest));
    assert_eq!(
        condition(&all(cluster.at(10), "Workload")[0], "WaitingForReplacementPods")["status"],
        "True"
    );
    assert_eq!(pods(cluster.at(20)), "b+ c+");
    assert_eq!(pods(cluster.at(40)), "c+ greedy?");
    assert!(is_running(&all(&cluster, "Workload")[0]));
}

#[test]
fn an_inconsistent_group_names_the_field() {
    let mut cluster = Cluster::new([queue("q", 4), member("a", "2", 1), member("b", "3", 1)]);
    let message = &cluster.summary().never_started[0].message;
    assert!(message.contains("pod-group-total-count] of pod b"), "{message}");
}

/// Kueue's report 13830.
#[test]
fn deleted_pods_disappear_without_help() {
    let serving = ["a", "b", "c"].map(|it| {
        member(it, "3", 1).annotated("kueue.x-k8s.io/pod-group-serving", "true").stops_in(5)
    });
    let lost = pod("lost", 1)
        .with(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "nowhere"}}}));
    let rest = [
        queue("q", 3).preempting(),
        lost.deleted_at(5),
        job("urgent", "q", 3).high().at(10).runs_for(10),
    ];
    let mut cluster = Cluster::new(serving.into_iter().chain(rest));
    assert_eq!(pods(cluster.at(14)), "a+ b+ c+");
    assert_eq!(cluster.at(15).running(), ["urgent"]);
    assert!(pods(cluster.at(25)).is_empty() && !has_finalizers(&cluster));
}

#[test]
fn a_deployment_runs_as_many_pods_as_fit() {
    let deployment = |replicas| {
        queued("apps/v1", "Deployment", "d", json!({"replicas": replicas, "template": template(1)}))
    };
    let urgent = job("urgent", "q", 1).high().at(10).runs_for(10);
    let mut cluster = Cluster::new([
        queue("q", 2).preempting(),
        deployment(3),
        urgent,
        deployment(1).at(30).deleted_at(40),
    ]);
    assert_eq!(pods(cluster.at(0)), "d-0+ d-1+ d-2?");
    assert_eq!(pods(cluster.at(10)), "d-0+ d-1? d-2?");
    assert_eq!(pods(cluster.at(20)), "d-0+ d-1? d-2+");
    assert_eq!(pods(cluster.at(30)), "d-0+");
    assert!(pods(cluster.at(40)).is_empty() && all(&cluster, "Workload").len() == 1);
}

#[test]
fn a_stateful_set_runs_whole_and_is_on_hold_without_replicas() {
    let set = |replicas| {
        queued(
            "apps/v1",
            "StatefulSet",
            "s",
            json!({"replicas": replicas, "template": template(1)}),
        )
    };
    let urgent = job("urgent", "q", 2).high().at(10).runs_for(10);
    let mut cluster = Cluster::new([
        queue("q", 3).preempting(),
        set(2),
        urgent,
        set(0).at(30),
        set(3).at(40).deleted_at(50),
    ]);
    assert_eq!(pods(cluster.at(0)), "s-0+ s-1+");
    assert_eq!(pods(cluster.at(10)), "s-0? s-1?");
    assert_eq!(pods(cluster.at(20)), "s-0+ s-1+");
    assert_eq!(
        condition(&cluster.at(30).get("Workload", "s"), "QuotaReserved")["reason"],
        "OnHold"
    );
    assert_eq!(pods(cluster.at(40)), "s-0+ s-1+ s-2+");
    assert!(pods(cluster.at(50)).is_empty() && all(&cluster, "Workload").len() == 1);
}

#[test]
fn each_replica_of_a_leader_worker_set_is_a_workload() {
    let templates =
        json!({"size": 2, "leaderTemplate": template(0), "workerTemplate": template(2)});
    let set = |replicas| {
        let spec = json!({"replicas": replicas, "leaderWorkerTemplate": templates});
        queued("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "l", spec)
    };
    let mut cluster = Cluster::new([queue("q", 4), set(3), set(1).at(10)]);
    let running = pods(cluster.at(0)).matches('+').count();
    assert_eq!((running, all(&cluster, "Workload").len()), (4, 3));
    assert_eq!(pods(cluster.at(10)), "l-0-0+ l-0-1+");
    let [workload] = &all(&cluster, "Workload")[..] else { panic!("one should be left") };
    assert_eq!(
        [0, 1].map(|it| workload["spec"]["podSets"][it]["name"].clone()),
        ["leader", "worker"]
    );
}
