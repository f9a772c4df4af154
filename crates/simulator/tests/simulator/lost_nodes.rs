//! Nodes that go, fail or shrink under running workloads.

use serde_json::json;

use crate::cluster::*;
use crate::racks::*;

fn simulated(name: &str, gpus: i64) -> Doc {
    let labels = json!({"mokka.nvidia.com/sgpu-assigned": "true"});
    node(name, "r", gpus).with(json!({"metadata": {"labels": labels}}))
}

/// A Workload with no job, whose pods have two GPUs each.
pub fn workload(name: &str, pods: i64) -> Doc {
    let set = json!({"count": pods, "template": {"spec": pod_spec(json!({GPU: 2}))}});
    kueue("Workload", name, json!({"queueName": "q", "podSets": [set]}))
}

/// A pod of a Workload, released to the node `a` and bound there.
fn member(name: &str, workload: &str) -> Doc {
    (pod(name, "a", 2).annotated("kueue.x-k8s.io/workload", workload))
        .with(json!({"metadata": {"labels": {"kueue.x-k8s.io/podset": "main"}}}))
        .spec(json!({"nodeSelector": {HOST: "a"}}))
        .at(1)
}

#[test]
fn the_pods_of_lost_nodes_move_within_their_domain() {
    let not_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let hosts = ["c", "d", "e"].map(|name| (name, "r1", 2));
    let changes = [
        node("a", "r1", 2).deleted_at(10),
        node("b", "r1", 2),
        node("b", "r1", 2).with(not_ready).at(10),
    ];
    let rest = [
        node("z", "r2", 2),
        queue("q", 99),
        gang("j", 6, &[IN_RACK]),
        node("e", "r1", 2).at(15).deleted_at(20),
    ];
    let mut cluster = racks(&hosts, changes.into_iter().chain(rest));
    assert_eq!(placed(cluster.at(9), "j"), "a:2 b:2 c:2");
    let listed =
        [10, 11].map(|it| cluster.at(it).get("Workload", "j")["status"]["unhealthyNodes"].take());
    assert_eq!(listed, [json!([{"name": "a"}]), json!([{"name": "b"}])]);
    assert_eq!(placed(cluster.at(12), "j"), "c:2 d:2 e:2");
    assert_eq!(cluster.evictions("j"), 0);

    let workload = cluster.at(21).get("Workload", "j");
    assert_eq!(condition(&workload, "Evicted")["reason"], "NodeFailures");
    assert_eq!(condition(&workload, "Requeued")["status"], "True");
}

#[test]
fn a_broken_slice_is_mended_in_its_own_rack() {
    let mut cluster = racks(
        &[("a", "r1", 1), ("d", "r2", 1), ("e", "r2", 1), ("f", "r3", 1)],
        [
            node("b", "r1", 1).deleted_at(10),
            node("c", "r1", 8).at(5),
            queue("q", 99),
            gang("j", 4, &[("slice-required-topology", "rack"), ("slice-size", "2")]),
        ],
    );
    assert_eq!(placed(cluster.at(0), "j"), "a:1 b:1 d:1 e:1");
    assert_eq!(placed(cluster.at(11), "j"), "a:1 c:1 d:1 e:1");
}

#[test]
fn a_group_with_no_pod_left_is_placed_afresh_and_together() {
    let rest = [
        node("a", "r1", 5).deleted_at(10),
        queue("q", 99),
        team((1, json!({})), 2, (2, json!({}))),
    ];
    let mut cluster = racks(&[("b", "r2", 1), ("c", "r3", 8)], rest);
    assert_eq!([0, 1].map(|set| placed_set(cluster.at(9), "w", set)), ["a:1", "a:2"]);
    assert_eq!([0, 1].map(|set| placed_set(cluster.at(11), "w", set)), ["c:1", "c:2"]);
    assert_eq!(cluster.evictions("w"), 0);
}

#[test]
fn trace_rows_lose_nodes_as_jobs_do() {
    let trace = "queue,submit,duration,gpus,pods,topology\nq,0,3600,2,2,rack\n";
    for (spare_at, evictions, end) in [(30, 0, 3660.0), (90, 1, 3690.0)] {
        for loss in [simulated("a", 1).at(30).deleted_at(60), simulated("a", 0).at(60)] {
            let nodes =
                [simulated("a", 1), loss, node("b", "r", 1), node("c", "r", 1).at(spare_at)];
            let docs =
                || levels(&["rack", HOST]).into_iter().chain(nodes.clone()).chain([queue("q", 99)]);
            let rows = Cluster::with_trace(docs(), &[("jobs.csv", trace)]).summary();
            assert_eq!(
                (rows.total.interruptions, rows.total.evictions, rows.duration_seconds),
                (1, evictions, end)
            );
            assert_eq!(
                Cluster::new(docs().chain([gang("j", 2, &[IN_RACK]).runs_for(3600)])).summary(),
                rows
            );
        }
    }
}

#[test]
fn a_node_that_loses_simulated_gpus_sheds_the_lowest_and_then_the_youngest() {
    let jobs = [job("old", "q", 2), job("young", "q", 2).at(1), job("high", "q", 2).high().at(2)];
    let nodes = [(0, 6), (10, 5), (20, 3)].map(|(second, gpus)| simulated("a", gpus).at(second));
    let rest = [queue("q", 99), node("b", "r", 2).at(5)];
    let mut cluster = racks(&[], jobs.into_iter().chain(nodes).chain(rest));
    let hosts = ["old", "young", "high"].map(|job| placed(cluster.at(11), job));
    assert_eq!(hosts, ["a:1", "b:1", "a:1"]);
    assert_eq!(cluster.at(21).running(), ["high", "young"]);
    assert_eq!(condition(&cluster.get("Workload", "old"), "Evicted")["reason"], "NodeFailures");
}

#[test]
fn pods_that_stay_on_lost_simulated_gpus_are_deleted() {
    let jobs = [workload("v", 1), workload("w", 1), member("v0", "v"), member("w0", "w")];
    let rest =
        [simulated("a", 4), simulated("a", 2).at(10), node("b", "r", 8).at(5), queue("q", 99)];
    let mut cluster = racks(&[], jobs.into_iter().chain(rest));
    assert_eq!(["v", "w"].map(|it| placed(cluster.at(11), it)), ["a:1", "b:1"]);
    assert_eq!(["v0", "w0"].map(|it| cluster.get("Pod", it).is_null()), [false, true]);
}

#[test]
fn a_pod_is_deleted_when_the_simulated_node_that_it_was_left_on_returns() {
    let nodes =
        [simulated("a", 2).deleted_at(10), node("b", "r", 2).at(5), simulated("a", 2).at(20)];
    let rest = [workload("w", 1), member("w0", "w"), queue("q", 99)];
    let mut cluster = racks(&[], nodes.into_iter().chain(rest));
    assert_eq!(placed(cluster.at(11), "w"), "b:1");
    assert!(!cluster.get("Pod", "w0").is_null());
    assert!(cluster.at(20).get("Pod", "w0").is_null());
}

#[test]
fn a_real_node_that_shrinks_keeps_only_workloads_whose_pods_are_seen_on_it() {
    let jobs =
        [job("unseen", "q", 2), workload("bound", 1), workload("half", 2), workload("podless", 1)];
    let unbound = member("half1", "half").spec(json!({"nodeName": null}));
    let pods = [member("bound0", "bound"), member("half0", "half"), unbound];
    let rest = [node("a", "r", 0).at(10), node("b", "r", 16).at(5), queue("q", 99)];
    let mut cluster = racks(&[("a", "r", 10)], jobs.into_iter().chain(pods).chain(rest));
    let hosts = ["unseen", "bound", "half", "podless"].map(|it| placed(cluster.at(11), it));
    assert_eq!(hosts, ["b:1", "a:1", "b:2", "b:1"]);
    assert_eq!(cluster.get("Pod", "half0")["spec"]["nodeName"], "a");
    assert_eq!(cluster.get("Pod", "half1")["status"]["phase"], "Failed");
}

/// Kueue's report 14187.
#[test]
fn a_lost_pod_waits_for_a_node_that_an_evicted_job_is_leaving() {
    let play = |newcomer: Option<Doc>| {
        let leaving = job("leaving", "old", 1).pod(json!({"nodeSelector": {HOST: "n3"}}));
        let docs = [
            node("n2", "a", 1).deleted_at(130),
            queue("q", 9),
            queue("old", 1),
            leaving.stops_in(60),
            gang("train", 2, &[IN_RACK]).at(60),
            queue("old", 1).spec(json!({"stopPolicy": "HoldAndDrain"})).at(120),
        ];
        let mut cluster =
            racks(&[("n1", "a", 1), ("n3", "a", 1)], docs.into_iter().chain(newcomer));
        assert_eq!(placed(cluster.at(200), "train"), "n1:1 n3:1");
        assert_eq!(cluster.evictions("train"), 0);
    };
    play(None);
    play(Some(gang("next", 1, &[]).high().at(150)));
}

#[test]
fn a_lost_node_is_listed_and_may_return_within_a_second() {
    let docs = |back_at| {
        [
            node("a", "r", 2).deleted_at(10),
            node("a", "r", 2).annotated("quotum.dev/at", back_at),
            queue("q", 9),
            workload("w", 1),
        ]
    };
    let mut cluster = racks(&[], docs("10500ms"));
    assert_eq!(
        cluster.at(10).get("Workload", "w")["status"]["unhealthyNodes"],
        json!([{"name": "a"}])
    );
    assert!(cluster.at(11).get("Workload", "w")["status"]["unhealthyNodes"].is_null());
    assert_eq!(cluster.evictions("w"), 0);
    assert_eq!(racks(&[], docs("12s")).at(12).evictions("w"), 1);
}

#[test]
fn a_lone_pod_that_is_bound_takes_no_second_node() {
    let taint = json!({"taints": [{"key": "broken", "effect": "NoSchedule"}]});
    let settings =
        configuration(json!({"featureGates": {"TASReplaceNodeOnPodTermination": false}}));
    let changes =
        [node("a", "r", 2), node("a", "r", 2).spec(taint).at(10), workload("next", 1).at(20)];
    let docs = [settings, queue("q", 9), crate::pods::pod("p", 2)].into_iter().chain(changes);
    let mut cluster = racks(&[("b", "r", 2)], docs);
    assert_eq!([placed(cluster.at(20), "p"), placed(&cluster, "next")], ["a:1", "b:1"]);
}
