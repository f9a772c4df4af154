//! What budgets make of the Nodes that pods get, and of their GPU models.

use quotum_answers::UsageQuestion;
use quotum_views::Dimension;
use serde_json::{Value, json};

use crate::budgets::{DAY, HOUR, budget, holding, lasting, start_of};
use crate::cluster::*;
use crate::policies::{full, policy};

fn node(gpus: i64) -> Doc {
    let labels = json!({"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"});
    object(
        "v1",
        "Node",
        "n",
        json!({"metadata": {"labels": labels}, "status": {"allocatable": {GPU: gpus}}}),
    )
}

#[test]
fn pods_without_a_node_spend_nothing_until_they_get_one() {
    let docs = |at| {
        let jobs = [
            lasting("runs", "q", 4, 2 * HOUR),
            lasting("waits", "q", 8, HOUR),
            lasting("late", "q", 1, 60).at(at),
        ];
        [node(8), budget(queue("q", 16), "10/day", "hold")].into_iter().chain(jobs)
    };
    assert_eq!(start_of("late", docs(HOUR)), Some(HOUR as f64));
    assert_eq!(start_of("late", docs(4 * HOUR)), Some(DAY as f64));
}

#[test]
fn a_flavor_without_labels_has_the_weight_of_the_only_model_on_the_nodes() {
    let docs = |weights| {
        let jobs = [lasting("first", "q", 4, 2 * HOUR), lasting("late", "q", 1, 60).at(3 * HOUR)];
        [node(8), policy(holding("10/day"), "gpu-hour-weights", weights)].into_iter().chain(jobs)
    };
    assert_eq!(start_of("late", docs("80gb=2")), Some(DAY as f64));
    assert_eq!(start_of("late", docs("t4=2")), Some(3.0 * HOUR as f64));
}

#[test]
fn on_mixed_nodes_a_limit_has_the_weight_of_the_costliest_model_that_the_job_may_get() {
    // The limit comes to 16 GPU-hours on H100s, and to 2 on T4s.
    let start = |selector: Value, h100s: Doc| {
        let job = full("j", "q", 4, 2 * HOUR).at(60).pod(json!({"nodeSelector": selector}));
        let queue = policy(holding("10/day"), "gpu-hour-weights", "80gb=2,t4=0.25");
        let labels = json!({"nvidia.com/gpu.product": "Tesla-T4", "pool": "cheap"});
        let t4s = node(8).with(json!({"metadata": {"name": "t", "labels": labels}}));
        start_of("j", [h100s, t4s, queue, job])
    };
    assert_eq!(start(json!({}), node(8)), None);
    assert_eq!(start(json!({"pool": "cheap"}), node(8)), Some(60.0));
    assert_eq!(start(json!({}), node(8).deleted_at(HOUR)), Some(HOUR as f64));
}

fn t4s() -> Doc {
    node(8)
        .with(json!({"metadata": {"name": "t", "labels": {"nvidia.com/gpu.product": "Tesla-T4"}}}))
}

fn weighted(gpu_hours: &str) -> Doc {
    policy(holding(gpu_hours), "gpu-hour-weights", "80gb=4,t4=0.25")
}

#[test]
fn a_limit_has_the_weight_of_a_model_that_has_no_node_yet_or_of_a_node_that_names_none() {
    let job = || full("j", "q", 4, 10 * HOUR);
    assert_eq!(start_of("j", [t4s(), weighted("20/month"), job()]), Some(0.0));
    let selector = json!({"nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}});
    let docs = [t4s(), node(8).at(HOUR), weighted("50/month"), job().pod(selector)];
    assert_eq!(start_of("j", docs), None);
    let unlabelled = node(8).with(json!({"metadata": {"labels": null}}));
    assert_eq!(start_of("j", [t4s(), unlabelled, weighted("20/month"), job()]), None);
}

#[test]
fn a_running_job_spends_by_the_model_of_its_node_also_after_a_dump() {
    // The H100s come while the job runs on T4s, which makes 10 GPU-hours in all.
    let docs =
        [t4s(), node(8).at(4 * HOUR), weighted("11/month"), lasting("first", "q", 4, 10 * HOUR)];
    let late = || lasting("late", "q", 1, 60);
    assert_eq!(
        start_of("late", docs.into_iter().chain([late().at(12 * HOUR)])),
        Some(12.0 * HOUR as f64)
    );

    let selector = json!({"nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}});
    let first = lasting("first", "q", 4, 10 * HOUR).pod(selector);
    let mut cluster = Cluster::new([t4s(), node(8), weighted("100/month"), first]);
    let by_model = UsageQuestion { by: vec![Dimension::Model], ..UsageQuestion::default() };
    let usage = cluster.at(20 * HOUR).usage_of(&by_model);
    assert_eq!(json!(usage)["rows"][0]["model"], "NVIDIA-H100-80GB-HBM3");
    assert!(cluster.resume([late()]).at(1).pending_message("late").contains("is spent"));
}

#[test]
fn a_pod_on_a_node_spends_by_that_nodes_model() {
    let on = |node: &str| {
        let spec = json!({"nodeName": node, "containers": pod_spec(json!({GPU: 4}))["containers"]});
        let labels = json!({"kueue.x-k8s.io/queue-name": "q"});
        let pod = object("v1", "Pod", "p", json!({"metadata": {"labels": labels}, "spec": spec}));
        let late = lasting("late", "q", 1, 60).at(2 * HOUR);
        start_of("late", [t4s(), self::node(8), weighted("20/day"), pod.runs_for(3 * HOUR), late])
    };
    assert_eq!([on("t"), on("n")], [Some(2.0 * HOUR as f64), Some(DAY as f64)]);
}
