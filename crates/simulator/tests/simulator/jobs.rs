//! The life of a Job and of a bare Workload.

use serde_json::json;

use crate::cluster::*;

fn steered_flavor() -> Doc {
    let toleration = json!({"key": "gpu", "operator": "Exists", "effect": "NoSchedule"});
    kueue(
        "ResourceFlavor",
        "h100",
        json!({"nodeLabels": {"pool": "h100"}, "tolerations": [toleration]}),
    )
}

#[test]
fn a_job_is_steered_to_its_flavor_and_restored_when_evicted() {
    let mut cluster = Cluster::new([
        steered_flavor(),
        queue("q", 4).preempting(),
        job("low", "q", 4).pod(json!({"nodeSelector": {"zone": "a"}})).runs_for(100),
        job("high", "q", 4).high().at(10).runs_for(10),
    ]);
    let started = cluster.at(0).get("Job", "low")["spec"].take();
    assert_eq!(started["suspend"], false);
    assert_eq!(started["template"]["spec"]["nodeSelector"], json!({"pool": "h100", "zone": "a"}));
    assert_eq!(started["template"]["spec"]["tolerations"][0]["key"], "gpu");

    let stopped = cluster.at(10).get("Job", "low")["spec"].take();
    assert_eq!(stopped["suspend"], true);
    assert_eq!(stopped["template"]["spec"]["nodeSelector"], json!({"zone": "a"}));
    assert!(stopped["template"]["spec"]["tolerations"].is_null());
    let victim = cluster.get("Workload", "low");
    assert_eq!(condition(&victim, "Preempted")["reason"], "InClusterQueue");
    assert_eq!(victim["status"]["accumulatedPastExecutionTimeSeconds"], 10);

    assert_eq!(cluster.summary().duration_seconds, 120.0, "an eviction restarts it");
    let finished = cluster.get("Workload", "low");
    assert_eq!(condition(&finished, "Finished")["reason"], "Succeeded");
    assert!(finished["metadata"]["finalizers"].is_null());
}

#[test]
fn a_partly_admitted_job_competes_at_full_size_again_after_an_eviction() {
    let elastic = job("wide", "q", 1).spec(json!({"parallelism": 8}));
    let mut cluster = Cluster::new([
        queue("q", 8).preempting(),
        job("first", "q", 3).high().runs_for(15),
        elastic.annotated("kueue.x-k8s.io/job-min-parallelism", "2").at(1),
        job("urgent", "q", 5).high().at(10).runs_for(5),
    ]);
    assert_eq!(cluster.at(1).get("Job", "wide")["spec"]["parallelism"], 5);
    assert_eq!(cluster.at(15).get("Job", "wide")["spec"]["parallelism"], 8);
    assert_eq!(cluster.usage("wide"), json!({GPU: "8"}));
}

#[test]
fn a_waiting_job_can_be_resized_moved_and_promoted() {
    let mut cluster = Cluster::new([
        queue("a", 2).spec(json!({"cohortName": null})),
        queue("b", 4).preempting(),
        job("other", "b", 4),
        job("edited", "a", 8),
        job("edited", "b", 4).at(10),
        job("edited", "b", 4).high().at(20),
    ]);
    assert!(cluster.at(10).pending_message("edited").ends_with("4 more needed"));
    assert_eq!(cluster.at(20).running(), ["edited"]);
}

#[test]
fn a_running_job_that_grows_is_queued_again_at_its_new_size() {
    let sized = |pods| job("grows", "q", 1).spec(json!({"parallelism": pods}));
    let mut cluster = Cluster::new([queue("q", 4), sized(2), sized(6).at(10), sized(3).at(20)]);
    assert_eq!(cluster.at(10).get("Job", "grows")["spec"]["suspend"], true);
    assert_eq!(cluster.at(20).usage("grows"), json!({GPU: "3"}));
}

#[test]
fn a_deleted_job_holds_its_quota_until_its_pods_have_stopped() {
    let mut cluster = Cluster::new([
        queue("q", 4),
        job("slow", "q", 4).deleted_at(10).stops_in(30),
        job("next", "q", 4).at(1),
    ]);
    assert!(cluster.at(39).usage("next").is_null());
    assert_eq!(cluster.at(40).running(), ["next"]);
    assert!(cluster.get("Workload", "slow").is_null());
}

#[test]
fn a_job_without_a_queue_is_left_alone() {
    let outsider = job("outsider", "q", 64).with(json!({"metadata": {"labels": null}})).runs_for(5);
    let mut cluster = Cluster::new([queue("q", 4), outsider]);
    let total = cluster.summary().total;
    assert_eq!((total.finished, total.unfinished), (0, 0));
    assert_eq!(condition(&cluster.get("Job", "outsider"), "Complete")["status"], "True");
}

#[test]
fn a_job_waits_for_its_priority_class() {
    let labels = json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "later"}}});
    let class =
        object("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "later", json!({"value": 7}));
    let mut cluster =
        Cluster::new([queue("q", 4), job("early", "q", 1).with(labels), class.at(10)]);
    assert!(cluster.at(9).get("Workload", "early").is_null());
    assert_eq!(cluster.at(10).get("Workload", "early")["spec"]["priority"], 7);
}

fn bare(name: &str, priority: i32) -> Doc {
    let pod_sets = json!([{"template": {"spec": pod_spec(json!({GPU: 4}))}}]);
    kueue("Workload", name, json!({"queueName": "q", "priority": priority, "podSets": pod_sets}))
}

#[test]
fn a_bare_workload_runs_is_preempted_and_finishes() {
    let mut cluster = Cluster::new([
        queue("q", 4).preempting(),
        bare("low", 0).runs_for(60).stops_in(5),
        bare("high", 1).at(10).runs_for(20),
    ]);
    assert_eq!(cluster.at(15).running(), ["high"]);
    let summary = cluster.summary();
    assert_eq!(
        (summary.total.finished, summary.total.evictions, summary.duration_seconds),
        (2, 1, 95.0)
    );
}

#[test]
fn a_deactivated_workload_stops_and_returns_when_reactivated() {
    let mut cluster = Cluster::new([
        queue("q", 4),
        bare("paused", 0),
        bare("paused", 0).spec(json!({"active": false})).at(10),
        bare("paused", 0).at(20),
    ]);
    assert_eq!(
        condition(&cluster.at(10).get("Workload", "paused"), "Evicted")["reason"],
        "Deactivated"
    );
    assert_eq!(cluster.at(20).running(), ["paused"]);
}

#[test]
fn a_drained_queue_evicts_and_readmits() {
    let stopped = |policy| queue("q", 4).spec(json!({"stopPolicy": policy}));
    let mut cluster = Cluster::new([
        queue("q", 4),
        job("steady", "q", 4),
        stopped("Hold").at(10),
        stopped("HoldAndDrain").at(20),
        queue("q", 4).at(30),
    ]);
    assert_eq!(cluster.at(10).running(), ["steady"]);
    assert!(cluster.at(20).running().is_empty());
    assert_eq!(cluster.at(30).running(), ["steady"]);
}

#[test]
fn a_restart_writes_nothing_to_a_settled_cluster() {
    let mut cluster = Cluster::new([
        steered_flavor(),
        queue("a", 4).reclaiming(),
        queue("b", 2),
        job("borrower", "b", 5),
        job("owner", "a", 3).at(1),
        job("small", "b", 1),
    ]);
    let essence = |cluster: &Cluster| -> Vec<_> {
        let mut objects = cluster.objects();
        // The dump's ledger implies quotum's own namespace.
        objects.retain(|it| it["metadata"]["name"] != "kueue-system");
        objects.sort_by_key(|it| it["metadata"]["uid"].to_string());
        objects.iter().map(|it| (it["spec"].clone(), it["status"].clone())).collect()
    };
    let before = essence(cluster.at(10));
    assert_eq!(essence(cluster.restart([]).at(100)), before);
}

#[test]
fn a_preemptor_that_was_itself_preempted_may_evict_the_same_victim_again() {
    let top = json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "top"}}});
    let mut cluster = Cluster::new([
        object("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "top", json!({"value": 200})),
        queue("q", 4).preempting(),
        job("low", "q", 2).stops_in(30),
        job("mid", "q", 4).high().at(600),
        job("top", "q", 2).with(top).at(610).runs_for(600),
    ]);
    assert_eq!(cluster.at(700).running(), ["low", "top"]);
    assert_eq!(cluster.at(1300).running(), ["mid"]);
}

#[test]
fn a_workload_has_the_last_value_of_a_repeated_variable() {
    let env = |pairs: &[(&str, &str)]| -> Vec<_> {
        pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
    };
    let mut repeating = job("it", "q", 1);
    repeating.0["spec"]["template"]["spec"]["containers"][0]["env"] =
        env(&[("A", "1"), ("B", "2"), ("A", "3")]).into();
    let workload = Cluster::new([queue("q", 4), repeating]).at(0).get("Workload", "it");
    assert_eq!(
        workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["env"],
        json!(env(&[("A", "3"), ("B", "2")]))
    );
}

#[test]
fn a_workload_says_whether_its_pods_have_become_ready() {
    let docs = [
        queue("q", 1).preempting(),
        job("it", "q", 1),
        job("urgent", "q", 1).high().at(10).runs_for(10),
    ];
    let reason = |it: &Cluster| condition(&it.get("Workload", "it"), "PodsReady")["reason"].clone();
    let mut cluster = Cluster::new(docs.clone());
    assert_eq!(
        [0, 10, 20].map(|it| reason(cluster.at(it))),
        ["Started", "WaitForStart", "Started"]
    );

    let disabled = configuration(json!({"featureGates": {"DisableWaitForPodsReady": true}}));
    assert!(reason(Cluster::new(docs.into_iter().chain([disabled])).at(0)).is_null());
}
