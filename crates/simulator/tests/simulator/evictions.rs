//! Nobody is evicted for nothing, and the room goes to the preemptor.

use serde_json::json;

use crate::cluster::*;
use crate::kinds::template;

fn two_queues() -> [Doc; 3] {
    let [a, b] = ["a", "b"].map(|it| queue(it, 8).reclaiming().preempting());
    [fair_sharing(), a, b]
}

/// Played one eviction at a time, the last arrival evicts all six others, and five start again.
fn one_arrival(stops_in: i64, job: fn(&str, &str, i64) -> Doc) -> Cluster {
    let jobs = [("b", 8), ("a", 1), ("b", 1), ("b", 4), ("b", 1), ("a", 1), ("a", 8)];
    let jobs = jobs.into_iter().zip(0..).map(|((queue, gpus), index)| {
        let doc = job(&format!("w{index}"), queue, gpus).at(10 * index).stops_in(stops_in);
        if [2, 6].contains(&index) { doc.high() } else { doc }
    });
    Cluster::new(two_queues().into_iter().chain(jobs))
}

#[test]
fn a_job_that_would_start_again_at_once_is_left_running() {
    let stateful_set = |name: &str, queue: &str, gpus| {
        let labels = json!({"kueue.x-k8s.io/queue-name": queue});
        let spec = json!({"replicas": 1, "template": template(gpus)});
        object(
            "apps/v1",
            "StatefulSet",
            name,
            json!({"metadata": {"labels": labels}, "spec": spec}),
        )
    };
    for (stops_in, kind) in [(0, job as fn(&str, &str, i64) -> Doc), (30, job), (30, stateful_set)]
    {
        let mut cluster = one_arrival(stops_in, kind);
        assert_eq!(cluster.at(100).running(), ["w1", "w2", "w3", "w4", "w5", "w6"]);
        let evictions = [0, 1, 2, 3, 4, 5, 6].map(|it| cluster.evictions(&format!("w{it}")));
        assert_eq!(evictions, [1, 0, 0, 0, 0, 0, 0]);
    }
}

#[test]
fn a_victim_names_the_job_that_gets_its_room() {
    // `mine` evicts `peer` and `small`, which then evicts `large`. So only `large` has to stop.
    let mut cluster = Cluster::new([
        fair_sharing(),
        queue("spare", 2),
        queue("owner", 2).reclaiming(),
        queue("q", 4).preempting(),
        job("large", "q", 4).stops_in(30),
        job("first", "q", 1).high().at(1),
        job("peer", "q", 2).at(2),
        job("small", "q", 1).high().at(3),
        job("mine", "owner", 3).at(10),
    ]);
    cluster.at(20);
    let uid = cluster.get("Workload", "mine")["metadata"]["uid"].clone();
    let victim = cluster.get("Workload", "large");
    let preempted = condition(&victim, "Preempted");
    assert_eq!(preempted["reason"], "InCohortFairSharing");
    assert!(preempted["message"].as_str().unwrap().contains(uid.as_str().unwrap()), "{preempted}");
    assert!(cluster.pending_message("mine").ends_with("the preemption of 1 workload(s)"));
    assert_eq!(cluster.at(40).running(), ["first", "mine", "peer", "small"]);
}

#[test]
fn a_job_that_would_be_evicted_at_once_is_not_started() {
    // The borrower is first in line when the room is freed, and the owner is second in its queue.
    let mut cluster = Cluster::new([
        queue("owner", 4).reclaiming(),
        queue("borrower", 0),
        job("old", "owner", 4).runs_for(100),
        job("never", "owner", 99).at(1),
        job("guest", "borrower", 4).at(2),
        job("mine", "owner", 4).at(3),
    ]);
    assert_eq!(cluster.at(100).running(), ["mine"]);
    let summary = cluster.summary();
    assert_eq!((summary.total.evictions, summary.total.started), (0, 2));
}

#[test]
fn a_newcomer_takes_the_place_of_a_start_that_waits_for_anothers_victim() {
    let mut cluster = Cluster::new([
        queue("owner", 2).reclaiming(),
        queue("other", 6),
        queue("borrower", 0),
        job("guest", "borrower", 8).stops_in(30),
        job("low", "other", 6).at(5),
        job("mine", "owner", 2).at(10),
        job("urgent", "other", 6).high().at(20),
    ]);
    assert!(cluster.at(39).running().is_empty());
    assert_eq!(cluster.at(40).running(), ["mine", "urgent"]);
}

/// One ClusterQueue with the LocalQueues `heavy`, `light` and `q`.
fn by_usage(strategy: &str, gpus: i64, jobs: impl IntoIterator<Item = Doc>) -> Cluster {
    let sampling = json!({"usageHalfLifeTime": "1h", "usageSamplingInterval": "1m"});
    let scope = json!({"admissionMode": "UsageBasedAdmissionFairSharing"});
    let locals = ["heavy", "light"].map(|it| kueue("LocalQueue", it, json!({"clusterQueue": "q"})));
    let settings = [
        configuration(json!({"admissionFairSharing": sampling})),
        queue("q", gpus)
            .preempting()
            .spec(json!({"admissionScope": scope, "queueingStrategy": strategy})),
    ];
    Cluster::new(settings.into_iter().chain(locals).chain(jobs))
}

#[test]
fn a_victim_that_has_used_less_does_not_take_its_room_back() {
    for strategy in ["BestEffortFIFO", "StrictFIFO"] {
        let jobs = [
            job("past", "heavy", 4).runs_for(7200),
            job("small", "light", 4).at(7260).stops_in(10),
            job("urgent", "heavy", 4).high().at(7800),
        ];
        let mut cluster = by_usage(strategy, 4, jobs);
        assert_eq!(cluster.at(8400).running(), ["urgent"], "{strategy}");
        assert_eq!(cluster.evictions("small"), 1);
    }
}

/// Kueue's report 14547.
#[test]
fn the_victim_comes_from_the_local_queue_that_has_used_most() {
    let jobs = [
        job("old1", "heavy", 2),
        job("old2", "heavy", 2).at(1),
        job("new", "light", 2).at(7200),
        job("urgent", "q", 2).high().at(7260),
    ];
    assert_eq!(by_usage("BestEffortFIFO", 6, jobs).at(7260).running(), ["new", "old1", "urgent"]);
}

#[test]
fn a_victim_that_never_stops_is_passed_over() {
    // Nothing that quotum knows of runs a bare Workload, so it cannot stop one.
    let template = json!({"spec": pod_spec(json!({GPU: 4}))});
    let bare =
        json!({"queueName": "q", "podSets": [{"name": "main", "count": 1, "template": template}]});
    let mut cluster = Cluster::new([
        queue("q", 8).preempting(),
        job("older", "q", 4),
        kueue("Workload", "deaf", bare).at(1).stops_in(86_400),
        job("urgent", "q", 4).high().at(10),
    ]);
    assert_eq!(cluster.at(909).running(), ["older"]);
    assert_eq!(cluster.at(910).running(), ["urgent"]);
}

#[test]
fn a_suspended_job_is_given_its_time_to_stop() {
    let mut cluster = Cluster::new([
        queue("q", 8).preempting(),
        job("older", "q", 4),
        job("slow", "q", 4).at(1).stops_in(3600),
        job("urgent", "q", 4).high().at(10),
    ]);
    assert_eq!(cluster.at(3610).running(), ["older", "urgent"]);
    assert_eq!(cluster.evictions("older"), 0);
}

#[test]
fn every_preemptor_gets_its_room_after_a_restart() {
    let mut cluster = Cluster::new([
        queue("owner", 4).reclaiming(),
        queue("other", 0),
        queue("borrower", 0),
        job("first", "borrower", 2).stops_in(30),
        job("second", "borrower", 2).stops_in(30),
        job("bystander", "other", 2).high().at(5),
        job("mine1", "owner", 2).at(10),
        job("mine2", "owner", 2).at(10),
    ]);
    // It could no longer take the room back from a bystander.
    let mut cluster = cluster.at(20).restart([
        queue("owner", 4).spec(json!({"preemption": null})).quota(&[(GPU, json!(0))]).at(1),
        queue("borrower", 4).at(1),
    ]);
    assert_eq!(cluster.at(60).running(), ["mine1", "mine2"]);
}

#[test]
fn a_victim_whose_queue_is_resumed_while_it_stops_is_tried_again() {
    let paused = |policy: &str| {
        kueue("LocalQueue", "paused", json!({"clusterQueue": "q", "stopPolicy": policy}))
    };
    let mut cluster = Cluster::new([
        queue("q", 4).preempting(),
        kueue("LocalQueue", "q", json!({"clusterQueue": "q"})),
        paused("None"),
        job("older", "q", 2).runs_for(15),
        job("victim", "paused", 2).at(1).stops_in(30),
        paused("Hold").at(5),
        job("urgent", "q", 2).high().at(10),
        paused("None").at(20),
    ]);
    assert_eq!(cluster.at(40).running(), ["urgent", "victim"]);
    assert_eq!(cluster.evictions("victim"), 1);
}

#[test]
fn a_victim_whose_local_queue_has_moved_does_not_take_its_room_back() {
    let moving = |to: &str| kueue("LocalQueue", "moving", json!({"clusterQueue": to}));
    let mut cluster = Cluster::new([
        queue("old", 0),
        queue("new", 2).reclaiming().preempting(),
        moving("old"),
        job("victim", "moving", 2).high(),
        moving("new").at(10),
        job("preemptor", "moving", 2).at(20),
    ]);
    assert_eq!(cluster.at(30).running(), ["preemptor"]);
    assert_eq!(cluster.evictions("victim"), 1);
}

#[test]
fn a_preemptor_that_loses_its_room_to_a_higher_priority_evicts_its_victims_again() {
    let middle =
        object("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "middle", json!({"value": 50}));
    let in_middle = json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "middle"}}});
    let mut cluster = Cluster::new([
        middle,
        queue("q", 8).preempting(),
        job("first", "q", 2).high().runs_for(100),
        job("quick", "q", 2).at(1),
        job("slow", "q", 2).at(2).stops_in(200),
        job("peer", "q", 2).with(in_middle.clone()).at(3),
        job("preemptor", "q", 4).with(in_middle).at(10),
        job("urgent", "q", 2).high().at(20).runs_for(100),
    ]);
    // The room of `first` and of `slow` goes to the preemptor, and not back to its victims.
    assert_eq!(cluster.at(110).running(), ["peer", "urgent"]);
    assert_eq!(cluster.at(130).running(), ["peer", "preemptor"]);
}
