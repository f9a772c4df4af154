//! Placing pods on nodes. A comment with a number names a report against Kueue.

use serde_json::json;

use crate::cluster::*;
use crate::racks::*;

#[test]
fn packing_follows_the_request() {
    let slices = |level, size| [IN_RACK, ("slice-required-topology", level), ("slice-size", size)];
    let layers =
        r#"[{"topology": "rack", "size": 4}, {"topology": "kubernetes.io/hostname", "size": 2}]"#;
    for (pods, requests, expected) in [
        (7, &[IN_RACK][..], "a:3 b:3 d:1"),
        (7, &[("unconstrained-topology", "true")], "a:3 b:1 c:2 d:1"),
        (2, &[], "c:2"),
        (4, &slices(HOST, "2"), "a:2 c:2"),
        (4, &slices("rack", "4"), "a:1 c:2 d:1"),
        (4, &[("slice-required-topology-constraints", layers)], "a:2 c:2"),
        (3, &slices(HOST, "2"), "a:2 c:1"),
    ] {
        let hosts = [("a", "r", 3), ("b", "r", 3), ("c", "r", 2), ("d", "r", 1)];
        let mut cluster = racks(&hosts, [queue("q", 99), gang("j", pods, requests)]);
        assert_eq!(placed(cluster.at(0), "j"), expected, "{pods} pods, {requests:?}");
    }
}

#[test]
fn a_leader_is_placed_with_its_workers() {
    let workload = team((2, json!({})), 4, (1, json!({})));
    let hosts = [("a", "r1", 4), ("b", "r1", 1), ("c", "r2", 4), ("d", "r2", 2)];
    let mut cluster = racks(&hosts, [queue("q", 99), workload]);
    assert_eq!([0, 1].map(|set| placed_set(cluster.at(0), "w", set)), ["c:1", "c:2 d:2"]);
}

#[test]
fn a_topology_without_hosts_pools_its_nodes() {
    let nodes = [node("a", "r1", 2), node("b", "r1", 2), node("c", "r2", 3)];
    let jobs = [queue("q", 99), gang("j", 4, &[IN_RACK]), gang("k", 4, &[IN_RACK]).at(1)];
    let mut cluster = Cluster::new(levels(&["rack"]).into_iter().chain(nodes).chain(jobs));
    assert_eq!(placed(cluster.at(1), "j"), "r1:4");
    assert_eq!(cluster.restart([]).at(0).running(), ["j"]);
}

#[test]
fn taints_selectors_and_foreign_pods_take_nodes_away() {
    let taint = json!({"taints": [{"key": "repair", "effect": "NoSchedule"}]});
    let mut cluster = racks(
        &[("b", "r1", 8), ("c", "r2", 8)],
        [
            node("a", "r1", 8).spec(taint),
            pod("daemon", "b", 6).deleted_at(60),
            queue("q", 99),
            job("j", "q", 4).pod(json!({"nodeSelector": {"rack": "r1"}})),
        ],
    );
    let message = cluster.at(0).pending_message("j");
    let excluded =
        r#"excluded: nodeSelector: 1, resource "nvidia.com/gpu": 1, taint "repair=:NoSchedule": 1"#;
    assert!(
        message.contains("doesn't allow to fit any of 1 pod(s)") && message.contains(excluded),
        "{message}"
    );
    assert_eq!(placed(cluster.at(60), "j"), "b:1");
}

#[test]
fn a_request_that_no_domain_could_hold_says_what_would_fit() {
    let stray = node("x", "", 8).with(json!({"metadata": {"labels": {"rack": null}}}));
    let jobs = [gang("big", 9, &[IN_RACK]), gang("odd", 1, &[("required-topology", "row")])];
    let rest = [stray, queue("q", 99).preempting(), gang("low", 2, &[])].into_iter();
    let mut cluster =
        racks(&[("a", "r1", 8), ("b", "r2", 4)], rest.chain(jobs.map(|it| it.high().at(1))));
    let summary = cluster.summary();
    assert_eq!(summary.total.evictions, 0);
    assert!(summary.never_started.iter().all(|it| it.reason == "NeverFits"), "{summary}");
    let message = cluster.pending_message("big");
    assert!(
        message.contains("At most 8 pod(s) would fit")
            && message.contains("1 node(s) are left out"),
        "{message}"
    );
    assert!(cluster.pending_message("odd").contains(r#"requested level "row" (it has rack, "#));
}

#[test]
fn only_those_who_stand_in_the_way_are_evicted() {
    let lows = ["l1", "l2", "l3", "l4"].map(|name| job(name, "q", 4));
    let rest = [queue("q", 99).preempting(), job("big", "q", 8).high().at(10)];
    let mut cluster = racks(&[("a", "r", 8), ("b", "r", 8)], lows.into_iter().chain(rest));
    assert_eq!(cluster.at(10).running(), ["big", "l1", "l2"]);
    assert_eq!(placed(&cluster, "big"), "b:1");
}

#[test]
fn partial_admission_shrinks_to_the_nodes() {
    let elastic = gang("j", 8, &[IN_RACK]).annotated("kueue.x-k8s.io/job-min-parallelism", "2");
    let mut cluster = racks(&[("a", "r1", 5), ("b", "r2", 4)], [queue("q", 99), elastic]);
    assert_eq!(placed(cluster.at(0), "j"), "a:5");
}

#[test]
fn free_nodes_of_a_later_flavor_come_before_victims() {
    let mut both = queue("q", 99).preempting();
    let flavors = &mut both.0["spec"]["resourceGroups"][0]["flavors"];
    *flavors = json!([flavors[0], Doc(flavors[0].clone()).with(json!({"name": "a100"})).0]);
    let older = json!({"topologyName": "dc", "nodeLabels": {"pool": "a100"}});
    let spare = node("b", "r", 8).with(json!({"metadata": {"labels": {"pool": "a100"}}}));
    let jobs = [job("low", "q", 8), job("high", "q", 8).high().at(1)];
    let mut cluster = racks(
        &[("a", "r", 8)],
        [kueue("ResourceFlavor", "a100", older), spare, both].into_iter().chain(jobs),
    );
    assert_eq!(placed(cluster.at(1), "high"), "b:1");
    assert_eq!(cluster.evictions("low"), 0);
}

/// 14570
#[test]
fn queues_and_flavors_that_share_a_node_do_not_overbook_it() {
    let twin =
        kueue("ResourceFlavor", "twin", json!({"topologyName": "dc", "nodeLabels": {"rack": "r"}}));
    let mut apart = queue("b", 8).spec(json!({"cohortName": "other"}));
    apart.0["spec"]["resourceGroups"][0]["flavors"][0]["name"] = json!("twin");
    for second in [queue("b", 8), apart] {
        let jobs = [job("j", "a", 8).runs_for(10), job("k", "b", 8)];
        let mut cluster =
            racks(&[("n", "r", 8)], [twin.clone(), queue("a", 8), second].into_iter().chain(jobs));
        assert_eq!(cluster.at(0).running(), ["j"]);
        assert_eq!(cluster.at(10).running(), ["k"]);
    }
}

#[test]
fn another_cohort_cannot_take_the_nodes_that_a_preemptor_is_clearing() {
    let mut cluster = racks(
        &[("n", "r", 8)],
        [
            queue("q", 99).preempting(),
            queue("apart", 99).spec(json!({"cohortName": "other"})),
            job("quick", "q", 4).stops_in(1),
            job("slow", "q", 4).stops_in(60),
            job("other", "apart", 4).at(5),
            job("big", "q", 8).high().at(10),
        ],
    );
    assert!(cluster.at(30).running().is_empty());
    assert_eq!(cluster.at(70).running(), ["big"]);
}

/// 10076
#[test]
fn a_pod_that_outlasts_its_workload_is_avoided_or_waited_for() {
    let first = kueue(
        "Workload",
        "w1",
        json!({"queueName": "q", "podSets": [{"template": {"spec": pod_spec(json!({GPU: 8}))}}]}),
    );
    let lingering = (pod("p1", "n1", 8).annotated("kueue.x-k8s.io/workload", "w1"))
        .with(json!({"metadata": {"labels": {"kueue.x-k8s.io/podset": "main"}}}))
        .spec(json!({"nodeSelector": {HOST: "n1"}}));
    let later = [job("w2", "q", 8).at(20), job("w3", "q", 8).at(21)];
    let docs = [queue("q", 16), first.runs_for(10), lingering.at(1).deleted_at(130)];
    let mut cluster = racks(&[("n1", "r", 8), ("n2", "r", 8)], docs.into_iter().chain(later));
    assert_eq!(["w2", "w3"].map(|job| placed(cluster.at(129), job)), ["n2:1", "n1:1"]);
    assert!(cluster.get("Job", "w3")["status"]["ready"].is_null());
    assert_eq!(cluster.at(130).get("Job", "w3")["status"]["ready"], 1);
}

/// 5276
#[test]
fn a_restart_or_a_new_topology_forgets_no_usage() {
    let [topology, _] = levels(&["rack", HOST]);
    let again = [topology.clone().deleted_at(5), topology.at(6)];
    let jobs = [queue("q", 16), job("w1", "q", 8), job("w2", "q", 8).at(1)];
    let mut cluster = racks(&[("n", "r", 8)], jobs.into_iter().chain(again));
    assert_eq!(cluster.at(10).running(), ["w1"]);
    for seed in 0..20 {
        let mut objects = cluster.objects();
        fastrand::Rng::with_seed(seed).shuffle(&mut objects);
        assert_eq!(Cluster::load(objects, &[]).at(1).running(), ["w1"], "seed {seed}");
    }
}

#[test]
fn without_a_topology_an_admitted_job_still_waits_for_nodes() {
    let trace = "queue,submit,duration,gpus\nq,0,900,1\nq,0,900,1\nq,0,60,8\n";
    let docs = || [node("a", "r", 8), node("b", "r", 8), queue("q", 16)];
    let spread = Cluster::with_trace(docs(), &[("jobs.csv", trace)]).summary();
    assert_eq!((spread.total.p95_wait_seconds, spread.stranded_gpu_hours), (900.0, Some(3.5)));

    let jobs = [
        job("a", "q", 1).runs_for(900),
        job("b", "q", 1).runs_for(900),
        job("c", "q", 8).runs_for(60),
    ];
    assert_eq!(Cluster::new(docs().into_iter().chain(jobs)).summary(), spread);

    let packed = levels(&[HOST]).into_iter().chain(docs());
    let packed = Cluster::with_trace(packed, &[("jobs.csv", trace)]).summary();
    assert_eq!((packed.total.p95_wait_seconds, packed.stranded_gpu_hours), (0.0, Some(0.0)));
    assert!(
        !Cluster::with_trace([queue("q", 16)], &[("jobs.csv", trace)]).summary().nodes_modelled
    );
}

#[test]
fn a_trace_names_a_level() {
    let trace =
        "queue,submit,duration,gpus,pods,topology\nq,0,60,8,8,rack\nq,0,60,8,8,preferred:rack\n";
    let nodes = [node("a", "r1", 4), node("b", "r2", 4), queue("q", 99)];
    let summary = Cluster::with_trace(
        levels(&["rack", HOST]).into_iter().chain(nodes),
        &[("jobs.csv", trace)],
    )
    .summary();
    assert_eq!((summary.total.finished, &*summary.never_started[0].reason), (1, "NeverFits"));
}

#[test]
fn a_taint_that_is_tolerated_only_for_a_time_takes_the_node_away() {
    let briefly = json!([{"key": "repair", "effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 300}]);
    let nodes = [tainted(node("a", "r", 8), "NoExecute"), node("b", "r", 8).at(10)];
    let rest = [queue("q", 99), job("j", "q", 8).pod(json!({"tolerations": briefly}))];
    let mut cluster = racks(&[], nodes.into_iter().chain(rest));
    assert!(cluster.at(0).pending_message("j").contains(r#"taint "repair=:NoExecute": 1"#));
    assert_eq!(placed(cluster.at(10), "j"), "b:1");
    assert_eq!(cluster.evictions("j"), 0);
}

#[test]
fn a_leader_and_its_workers_each_follow_their_own_filter() {
    let tolerant = json!({"nodeSelector": {HOST: "a"}, "tolerations": [{"key": "repair", "operator": "Exists"}]});
    let on = |host| json!({"nodeSelector": {HOST: host}});
    for (leader, workers, expected) in
        [(json!({}), tolerant, ["b:1", "a:2"]), (on("b"), on("c"), ["b:1", "c:2"])]
    {
        let rest = [tainted(node("a", "r", 8), "NoSchedule"), queue("q", 99)];
        let rest = rest.into_iter().chain([team((1, leader), 2, (1, workers))]);
        let mut cluster = racks(&[("b", "r", 1), ("c", "r", 2)], rest);
        assert_eq!([0, 1].map(|set| placed_set(cluster.at(0), "w", set)), expected);
    }
}

#[test]
fn a_leader_that_fits_nowhere_is_named() {
    let workload = team((9, json!({})), 2, (1, json!({})));
    let message = racks(&[("a", "r", 8)], [queue("q", 99), workload]).at(0).pending_message("w");
    assert!(
        message.contains("pod set leader: ") && message.contains("any of 1 pod(s)"),
        "{message}"
    );
}

#[test]
fn one_node_stands_for_a_hostname_that_two_have() {
    let twin = |name| node(name, "r", 8).with(json!({"metadata": {"labels": {HOST: "h"}}}));
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    for (good, other) in [("a", "b"), ("b", "a")] {
        let failing = vec![twin(other), twin(other).with(down.clone()).at(2)];
        for others in
            [vec![twin(other).with(down.clone())], vec![twin(other).deleted_at(2)], failing]
        {
            let rest = [twin(good), queue("q", 99), job("j", "q", 4), job("k", "q", 4).at(5)];
            let rest = rest.into_iter().chain(others).chain([job("extra", "q", 4).at(6)]);
            let mut cluster = racks(&[], rest);
            assert_eq!(cluster.at(10).running(), ["j", "k"]);
            assert_eq!(cluster.evictions("j"), 0);
        }
    }
}

#[test]
fn a_preemptor_looks_again_at_the_nodes_that_it_cleared() {
    let flavor = levels(&["rack", HOST])[1].clone();
    for change in [
        node("b", "r2", 2),
        tainted(node("b", "r1", 2), "NoSchedule"),
        flavor.spec(json!({"nodeTaints": [{"key": "repair", "effect": "NoSchedule"}]})),
    ] {
        let jobs =
            [gang("low", 4, &[IN_RACK]).stops_in(60), gang("high", 4, &[IN_RACK]).high().at(10)];
        let rest = jobs.into_iter().chain([queue("q", 99).preempting(), change.at(20)]);
        let mut cluster = racks(&[("a", "r1", 2), ("b", "r1", 2)], rest);
        assert!(cluster.at(100).running().is_empty());
        assert_eq!(cluster.evictions("high"), 0);
    }
}

#[test]
fn pods_in_a_pool_take_room_on_its_nodes() {
    let mut plain = queue("plain", 99);
    plain.0["spec"]["resourceGroups"][0]["flavors"][0]["name"] = json!("any");
    let rest = [kueue("ResourceFlavor", "any", json!({})), plain, queue("q", 99)];
    let nodes = [node("a", "r", 8), node("b", "r", 8)];
    let docs: Vec<_> = levels(&["rack"]).into_iter().chain(nodes).chain(rest).collect();
    for second in ["q", "plain"] {
        let trace =
            format!("queue,submit,duration,gpus,pods\nq,0,3600,16,2\n{second},600,60,8,1\n");
        let summary = Cluster::with_trace(docs.clone(), &[("jobs.csv", &trace)]).summary();
        assert_eq!(
            (summary.total.p95_wait_seconds, summary.stranded_gpu_hours),
            (3000.0, Some(0.0))
        );
    }
}

/// Kueue's report 15636.
#[test]
fn a_pool_counts_only_for_pods_that_some_of_its_nodes_would_take() {
    let head = node("head", "b", 1).with(json!({"metadata": {"labels": {"role": "head"}}}));
    let nodes = [node("a1", "a", 3), node("b1", "b", 4), head];
    let on_head = json!({"nodeSelector": {"role": "head"}});
    let jobs = [
        team((1, on_head.clone()), 2, (1, json!({}))),
        gang("too-many", 2, &[IN_RACK]).pod(on_head).at(1),
    ];
    let mut cluster =
        Cluster::new(levels(&["rack"]).into_iter().chain(nodes).chain([queue("q", 9)]).chain(jobs));
    cluster.at(1);
    assert_eq!([0, 1].map(|it| placed_set(&cluster, "w", it)), ["b:1", "b:2"]);
    assert_eq!(placed(&cluster, "too-many"), "");
}

#[test]
fn a_newcomer_takes_a_free_node_and_does_not_wait_for_anothers_victim() {
    let on_first = json!({"nodeSelector": {HOST: "n1"}});
    let docs = [
        queue("q", 16).preempting(),
        gang("slow", 8, &[]).pod(on_first.clone()).stops_in(600),
        gang("urgent", 2, &[]).pod(on_first).high().at(10),
        gang("small", 1, &[]).at(20),
    ];
    let mut cluster = racks(&[("n1", "a", 8), ("n2", "a", 8)], docs);
    assert_eq!(placed(cluster.at(20), "small"), "n2:1");
    assert_eq!(placed(cluster.at(610), "urgent"), "n1:2");
}

#[test]
fn nodes_that_a_stuck_head_held_are_offered_again_after_a_minute() {
    let of_guest = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "guest"}}});
    let docs = [
        queue("q", 12),
        queue("guest", 0),
        gang("long", 2, &[]),
        gang("short", 2, &[]).runs_for(100),
        gang("stuck", 4, &[IN_RACK]).at(10),
        gang("fits", 2, &[]).with(of_guest).at(20),
    ];
    let mut cluster = racks(&[("n1", "a", 4)], docs);
    assert_eq!(cluster.at(159).running(), ["long"]);
    assert_eq!(cluster.at(160).running(), ["fits", "long"]);
}

#[test]
fn a_flavor_that_is_only_a_budget_needs_no_topology() {
    let transformation = json!({"input": GPU, "strategy": "Retain", "outputs": {"credits": 1}});
    let group = |resource, flavor| {
        let flavors =
            json!([{"name": flavor, "resources": [{"name": resource, "nominalQuota": 2}]}]);
        json!({"coveredResources": [resource], "flavors": flavors})
    };
    let mut cluster = racks(
        &[("a", "r", 8)],
        [
            configuration(json!({"resources": {"transformations": [transformation]}})),
            kueue("ResourceFlavor", "budget", json!({})),
            queue("q", 0)
                .spec(json!({"resourceGroups": [group(GPU, "h100"), group("credits", "budget")]})),
            gang("j", 2, &[IN_RACK]),
        ],
    );
    assert_eq!(placed(cluster.at(0), "j"), "a:2");
}

#[test]
fn inner_slices_fill_the_smallest_hosts_first() {
    let layers =
        json!([{"topology": "rack", "size": 8}, {"topology": HOST, "size": 4}]).to_string();
    let job = gang(
        "j",
        16,
        &[("preferred-topology", "rack"), ("slice-required-topology-constraints", &layers)],
    );
    let hosts = [("a", "r1", 6), ("b", "r1", 8), ("c", "r2", 2), ("d", "r2", 8)];
    assert_eq!(placed(racks(&hosts, [queue("q", 99), job]).at(0), "j"), "a:4 b:4 d:8");
}

#[test]
fn the_workers_of_a_group_may_be_in_slices() {
    let mut sliced = team((1, json!({})), 4, (1, json!({})));
    let request = &mut sliced.0["spec"]["podSets"][1]["topologyRequest"];
    (request["podSetSliceRequiredTopology"], request["podSetSliceSize"]) = (json!(HOST), json!(2));
    let hosts = [("a", "r1", 3), ("b", "r1", 1), ("c", "r1", 1), ("d", "r2", 3), ("e", "r2", 2)];
    let mut cluster = racks(&hosts, [queue("q", 99), sliced]);
    assert_eq!(
        [placed_set(cluster.at(0), "w", 0), placed_set(&cluster, "w", 1)],
        ["d:1", "d:2 e:2"]
    );
}

#[test]
fn a_node_that_is_freed_is_offered_to_other_cohorts_even_just_after_an_unrelated_node_has_come() {
    let unrelated =
        node("elsewhere", "r2", 0).at(50).with(json!({"metadata": {"labels": {"pool": "cpu"}}}));
    let apart = queue("apart", 8).spec(json!({"cohortName": "other"}));
    let jobs = [job("first", "apart", 8).runs_for(100), job("next", "q", 8).at(1)];
    let docs = [queue("q", 8), apart, unrelated].into_iter().chain(jobs);
    assert_eq!(racks(&[("a", "r1", 8)], docs).at(100).running(), ["next"]);
}
