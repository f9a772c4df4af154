//! Faults that were reported against Kueue. Each comment gives the number of its report there.

use serde_json::json;

use crate::cluster::*;

/// 2678
#[test]
fn usage_of_a_resource_that_left_the_spec_is_still_counted() {
    let both = |cpu, memory| [("cpu", json!(cpu)), ("memory", json!(memory))];
    let mut cluster = Cluster::new([
        queue("a", 0).quota(&both(1, 1)),
        queue("b", 0).quota(&both(2, 1)),
        job("w1", "a", 0).requests(json!({"cpu": 2, "memory": 2})).runs_for(100),
        job("w2", "b", 0).requests(json!({"cpu": 1, "memory": 1})).at(1),
        queue("a", 0).quota(&[("cpu", json!(1))]).at(10),
    ]);
    assert_eq!(cluster.at(99).running(), ["w1"]);
    assert_eq!(cluster.at(100).running(), ["w2"]);
}

/// 804
#[test]
fn two_queues_reclaiming_at_once_never_overdraw() {
    let mut cluster = Cluster::new([
        queue("a", 4),
        queue("b", 4).reclaiming(),
        queue("c", 4).reclaiming(),
        job("a1", "a", 6).stops_in(3),
        job("a2", "a", 6).stops_in(5),
        job("b1", "b", 4).at(10),
        job("c1", "c", 4).at(10),
    ]);
    for second in 0..30 {
        let cluster = cluster.at(second);
        let reserved = ["a1", "a2", "b1", "c1"]
            .map(|job| cluster.usage(job)[GPU].as_str().map_or(0, |it| it.parse().unwrap()));
        assert!(reserved.iter().sum::<i32>() <= 12, "{reserved:?} at {second}s");
    }
    assert_eq!(cluster.running(), ["b1", "c1"]);
}

/// 1770
#[test]
fn a_lending_limit_does_not_get_in_the_way_of_preemption() {
    let mut lender = queue("a", 10).preempting();
    lender.0["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["lendingLimit"] = json!(4);
    let mut cluster = Cluster::new([
        lender,
        queue("b", 0),
        job("b1", "b", 4),
        job("low1", "a", 3),
        job("low2", "a", 3),
        job("b2", "b", 1).at(1),
        job("high", "a", 6).high().at(10),
    ]);
    assert_eq!(cluster.at(9).running(), ["b1", "low1", "low2"]);
    assert_eq!(cluster.at(10).running(), ["b1", "high"]);
    assert_eq!(cluster.evictions("b2"), 0);
}

/// 13553
#[test]
fn a_cycle_of_cohorts_stops_only_its_members_and_only_while_it_lasts() {
    let mut cluster = Cluster::new([
        kueue("Cohort", "x", json!({"parentName": "y"})),
        kueue("Cohort", "y", json!({"parentName": "x"})),
        queue("q", 4).spec(json!({"cohortName": "x"})),
        queue("r", 4).spec(json!({"cohortName": null})),
        job("in-q", "q", 1),
        job("in-r", "r", 1),
    ]);
    let mut cluster = cluster.at(1).restart([kueue("Cohort", "y", json!({})).at(10)]);
    assert_eq!(cluster.at(9).running(), ["in-r"]);
    assert_eq!(condition(&cluster.get("ClusterQueue", "q"), "Active")["reason"], "CohortCycle");
    assert_eq!(cluster.at(10).running(), ["in-q", "in-r"]);
    assert_eq!(condition(&cluster.get("ClusterQueue", "q"), "Active")["status"], "True");
}

/// 6947
#[test]
fn a_job_that_never_fits_does_not_hand_reclaimed_room_back() {
    let mut cluster = Cluster::new([
        queue("a", 3).reclaiming(),
        queue("b", 0),
        job("borrower", "b", 1),
        job("four", "a", 4).at(1),
        job("three", "a", 3).at(2),
    ]);
    let never_started = cluster.summary().never_started;
    assert_eq!((cluster.running(), cluster.evictions("borrower")), (vec!["three".into()], 1));
    assert_eq!(never_started.len(), 1);
    assert_eq!(
        (&*never_started[0].reason, &*never_started[0].examples[0]),
        ("NeverFits", "default/four")
    );
}

fn slow_victims() -> Cluster {
    Cluster::new([
        queue("a", 4).reclaiming(),
        queue("b", 0),
        job("v1", "b", 2).high().stops_in(1),
        job("v2", "b", 2).high().stops_in(60),
        job("owner", "a", 4).at(10),
    ])
}

/// 13662
#[test]
fn a_quick_victim_is_not_readmitted_while_a_slow_one_stops() {
    let mut cluster = slow_victims();
    assert!(cluster.at(69).running().is_empty());
    assert!(cluster.pending_message("owner").ends_with("Pending the preemption of 1 workload(s)"));
    assert_eq!(cluster.at(70).running(), ["owner"]);
    assert_eq!([cluster.evictions("v1"), cluster.evictions("v2")], [1, 1]);
}

/// 13662, across a restart
#[test]
fn a_claim_on_cleared_room_outlasts_a_restart() {
    let mut cluster = slow_victims().at(30).restart([]);
    assert!(cluster.at(39).running().is_empty());
    assert_eq!(cluster.at(40).running(), ["owner"]);
    assert_eq!([cluster.evictions("v1"), cluster.evictions("v2")], [1, 1]);
}

/// 4961
#[test]
fn a_cohort_of_weight_zero_keeps_its_own_quota() {
    let play = |first: &str, second: &str| {
        let child = json!({"parentName": "all", "fairSharing": {"weight": 0}});
        let mut cluster = Cluster::new([
            fair_sharing(),
            kueue("Cohort", "child", child).quota(&[(GPU, json!(1))]),
            queue("l", 0).reclaiming().spec(json!({"cohortName": "child"})),
            queue("h", 0).reclaiming(),
            job(first, first, 1),
            job(second, second, 1).at(1),
        ]);
        (cluster.summary().total.evictions, cluster.running())
    };
    assert_eq!(play("l", "h"), (0, vec!["l".into()]));
    assert_eq!(play("h", "l"), (1, vec!["l".into()]));
}

/// 14045
#[test]
fn requests_that_sum_past_the_largest_integer_do_not_wrap() {
    let pod_set =
        |name| json!({"name": name, "template": {"spec": pod_spec(json!({GPU: 1_i64 << 62}))}});
    let huge = kueue(
        "Workload",
        "huge",
        json!({"queueName": "q", "podSets": [pod_set("a"), pod_set("b")]}),
    );
    let mut cluster = Cluster::new([queue("q", 4), huge, job("ordinary", "q", 4).at(1)]);
    assert_eq!(cluster.at(1).running(), ["ordinary"]);
    assert_eq!(
        cluster.get("ClusterQueue", "q")["status"]["flavorsUsage"][0]["resources"][0]["total"],
        "4"
    );
}

/// 12952
#[test]
fn a_transformation_of_millicores_is_exact() {
    let rule =
        json!({"input": "cpu", "strategy": "Replace", "outputs": {"example.com/credits": 1000}});
    let mut cluster = Cluster::new([
        configuration(json!({"resources": {"transformations": [rule]}})),
        queue("q", 0).quota(&[("example.com/credits", json!(1000))]),
        job("small", "q", 0).requests(json!({"cpu": "300m"})),
    ]);
    assert_eq!(cluster.at(0).usage("small"), json!({"example.com/credits": "300"}));
}

/// 10495
#[test]
fn a_new_leader_does_not_count_a_deleted_workload() {
    let mut cluster = Cluster::new([queue("q", 4).preempting(), job("low", "q", 4).deleted_at(5)]);
    let mut cluster = cluster.at(5).restart([job("high", "q", 4).high().at(1)]);
    assert_eq!((cluster.summary().total.evictions, cluster.running()), (0, vec!["high".into()]));
    assert_eq!(cluster.get("ClusterQueue", "q")["status"]["reservingWorkloads"], 1);
}

/// 13676
#[test]
fn a_terminating_queue_keeps_its_status_true_and_goes_with_its_last_workload() {
    let mut cluster = Cluster::new([
        queue("q", 1).deleted_at(10),
        job("w1", "q", 1).runs_for(30),
        job("w2", "q", 1).at(1).deleted_at(20),
    ]);
    let queue = cluster.at(29).get("ClusterQueue", "q");
    assert_eq!(condition(&queue, "Active")["reason"], "Terminating");
    assert_eq!(queue["status"]["pendingWorkloads"], 0);
    assert!(cluster.at(30).get("ClusterQueue", "q").is_null());
}
