//! Placement, carried out by the real scheduler and Job controller.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::objects::*;
use crate::webhooks::kueue;

const HOST: &str = "kubernetes.io/hostname";
/// How long these tests wait. Kubernetes waits a minute before it fails the pods of a Node that is gone.
const PATIENCE: Duration = Duration::from_secs(180);

fn node(name: &str, rack: &str) -> String {
    let room = json!({GPU: "2", "cpu": "8", "memory": "8Gi", "pods": "10"});
    let node = json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name, "rack": rack, "pool": "h100"}},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    node.to_string()
}

/// The node and the name of each live pod, by rank, once the ranks are on these nodes.
fn expect_ranks_on(cluster: &Cluster, nodes: [&str; 5]) -> Result<Vec<(Value, Value)>> {
    let mut by_rank = BTreeMap::new();
    wait_for(&format!("the ranks to be on {nodes:?}"), PATIENCE, || {
        let live =
            pods_of(cluster, "train")?.into_iter().filter(|it| it["status"]["phase"] != "Failed");
        let ranks = live.map(|pod| {
            let rank =
                pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"].to_string();
            (rank, (pod["spec"]["nodeName"].clone(), pod["metadata"]["name"].clone()))
        });
        by_rank = ranks.collect();
        Ok(by_rank.values().map(|(node, _)| node).eq(&nodes))
    })?;
    Ok(by_rank.into_values().collect())
}

#[test]
fn pods_are_bound_by_rank_and_only_those_of_a_lost_node_move() -> Result<()> {
    let fixture =
        Fixture::install(Options { controller_manager: true, scheduler: true }, json!({}))?;
    let _replica = fixture.start_replica()?;
    let nodes = [("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b"), ("b3", "b"), ("b4", "b")];
    fixture.apply(&nodes.map(|(name, rack)| node(name, rack)).join("\n"))?;
    let levels = json!({"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOST}]});
    fixture.apply(&kueue("v1beta2", "Topology", "dc", levels))?;
    fixture.apply(&queue(
        "main",
        12,
        json!({"topologyName": "dc", "nodeLabels": {"pool": "h100"}}),
    ))?;

    let mut train = job("train", "main", 1);
    let template =
        json!({"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"}}});
    let spec = json!({"completionMode": "Indexed", "completions": 5, "parallelism": 5, "template": template});
    json_patch::merge(&mut train["spec"], &spec);
    fixture.apply(&train.to_string())?;
    let before = expect_ranks_on(&fixture, ["b1", "b1", "b2", "b2", "b3"])?;

    fixture.kubectl(&["delete", "node", "b2"])?;
    expect_event(&fixture, "ReplacedNodes", "b2")?;
    let after = expect_ranks_on(&fixture, ["b1", "b1", "b4", "b4", "b3"])?;
    assert!([0, 1, 4].iter().all(|rank| before[*rank] == after[*rank]), "{before:?} {after:?}");
    assert!(!is_true(&workload_of(&fixture, "train")?, "Evicted"));
    Ok(())
}
