//! Simulated racks on a real control plane, under the shipped permissions.

use std::collections::BTreeMap;

use anyhow::Result;
use quotum_cluster::{Cluster, Options, wait_for};
use serde_json::{Value, json};

use crate::fixture::{Fixture, PATIENCE};
use crate::objects::{GPU, is_true, items, pods_of, template};

pub fn mokka(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "mokka.nvidia.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn inventory(name: &str, racks: u32, profile: &str, has_virtual_nodes: bool) -> String {
    let groups = json!([{"id": "a", "count": racks, "profileRef": {"name": profile}}]);
    let mut inventory = mokka("SGPUInventory", name, json!({"rackGroups": groups}));
    inventory["metadata"]["annotations"] =
        json!({"quotum.dev/virtual-nodes": has_virtual_nodes.to_string()});
    inventory.to_string()
}

pub fn expect_programmed(cluster: &Cluster, inventory: &str, nodes: u32) -> Result<()> {
    wait_for(&format!("{inventory} to be programmed"), PATIENCE, || {
        let it = cluster.get_json(&["sinv", inventory])?;
        Ok(is_true(&it, "Programmed") && it["status"]["usage"]["allocatedNodes"] == nodes)
    })
}

fn expect_allocatable(cluster: &Cluster, gpus: u32) -> Result<()> {
    wait_for(&format!("{gpus} GPUs"), PATIENCE, || {
        let of = |node: &Value| node["status"]["allocatable"][GPU].as_str()?.parse::<u32>().ok();
        Ok(items(cluster, &["nodes"])?.iter().filter_map(of).sum::<u32>() == gpus)
    })
}

fn versions(cluster: &Cluster) -> Result<BTreeMap<String, Value>> {
    let objects = items(cluster, &["nodes,sgpuracks"])?.into_iter();
    let named = |mut it: Value| {
        Some((it["metadata"]["name"].as_str()?.into(), it["metadata"]["resourceVersion"].take()))
    };
    Ok(objects.filter_map(named).collect())
}

fn rewritten(cluster: &Cluster, since: &BTreeMap<String, Value>) -> Result<Vec<String>> {
    let changed = versions(cluster)?.into_iter().filter(|(name, it)| since.get(name) != Some(it));
    Ok(changed.map(|(name, _)| name).collect())
}

#[test]
fn racks_appear_as_nodes_and_a_failed_gpu_or_a_restart_rewrites_nothing_else() -> Result<()> {
    let cluster = Fixture::install(Options::default(), json!({}))?;
    let mut replica = cluster.start_replica()?;
    cluster.apply(&inventory("lab", 2, "builtin-gb300-nvl72", true))?;
    expect_programmed(&cluster, "lab", 36)?;
    expect_allocatable(&cluster, 144)?;
    wait_for("the racks and Leases", PATIENCE, || {
        let ready = items(&cluster, &["sgpuracks"])?
            .iter()
            .filter(|it| is_true(it, "Ready") && it["status"]["assignedNodes"] == 18)
            .count();
        Ok(ready == 2 && items(&cluster, &["leases", "-nkube-node-lease"])?.len() == 36)
    })?;
    for node in items(&cluster, &["nodes"])? {
        let taint =
            json!({"key": "quotum.dev/virtual-node", "value": "true", "effect": "NoSchedule"});
        assert!(is_true(&node, "Ready") && node["status"]["addresses"].is_null(), "{node}");
        assert_eq!(node["spec"]["taints"], json!([taint]));
    }

    let settled = versions(&cluster)?;
    let target = json!({
        "group": "mokka.nvidia.com", "kind": "SGPUInventory", "name": "lab",
        "rackIndexes": [1], "nodeIndexes": [7], "gpuIndexes": [2],
    });
    let spec = json!({"targetRef": target, "runtime": {"deviceState": "Failed"}});
    cluster.apply(&mokka("SGPURuntimePolicy", "broken", spec).to_string())?;
    wait_for("the verdict", PATIENCE, || {
        Ok(is_true(&cluster.get_json(&["srpol", "broken"])?, "Accepted"))
    })?;
    expect_allocatable(&cluster, 143)?;
    let written = rewritten(&cluster, &settled)?;
    assert!(
        matches!(&written[..], [it] if it.starts_with("lab-a-1-") && it.ends_with("-07")),
        "{written:?}"
    );

    // That the GPU comes back shows that the new controller has looked at everything.
    replica.process.terminate(PATIENCE)?;
    cluster.kubectl(&["delete", "srpol", "broken"])?;
    let replica = cluster.start_replica()?;
    expect_allocatable(&cluster, 144)?;
    cluster.apply(&inventory("lost", 1, "missing", false))?;
    wait_for("a report", PATIENCE, || {
        Ok(is_true(&cluster.get_json(&["sinv", "lost"])?, "Accepted"))
    })?;
    assert_eq!(rewritten(&cluster, &settled)?, written);

    cluster.kubectl(&["delete", "sinv", "lab"])?;
    assert_eq!(versions(&cluster)?, BTreeMap::new());
    assert!(!replica.process.log().contains("cannot write"), "{}", replica.process.log());
    Ok(())
}

#[test]
fn pods_run_and_go_on_virtual_nodes_and_a_real_node_is_bound_and_released() -> Result<()> {
    let cluster =
        Fixture::install(Options { controller_manager: true, scheduler: true }, json!({}))?;
    let _replica = cluster.start_replica()?;
    cluster.apply(&inventory("lab", 1, "builtin-t4", true))?;
    let mut template = template(4);
    template["spec"]["tolerations"] =
        json!([{"key": "quotum.dev/virtual-node", "operator": "Exists"}]);
    for (name, annotations) in
        [("brief", json!({"quotum.dev/runs-for": "2s"})), ("endless", json!({}))]
    {
        let metadata = json!({"name": name, "annotations": annotations});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}});
        cluster.apply(&job.to_string())?;
    }
    wait_for("a Job to end", PATIENCE, || {
        Ok(is_true(&cluster.get_json(&["job", "brief"])?, "Complete"))
    })?;
    wait_for("the other to run", PATIENCE, || {
        Ok(cluster.get_json(&["job", "endless"])?["status"]["ready"] == 1)
    })?;
    cluster.kubectl(&["patch", "job", "endless", "-p", r#"{"spec": {"suspend": true}}"#])?;
    wait_for("its pod to go", PATIENCE, || Ok(pods_of(&cluster, "endless")?.is_empty()))?;
    assert!(cluster.get_json(&["job", "endless"])?["status"]["failed"].is_null());

    let metadata = json!({"name": "real", "labels": {"mokka.nvidia.com/sgpu-node": "true"}});
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}).to_string())?;
    cluster.apply(&inventory("borrowed", 1, "builtin-h100", false))?;
    expect_programmed(&cluster, "borrowed", 1)?;
    expect_allocatable(&cluster, 16 + 8)?;
    cluster.kubectl(&["delete", "sinv", "borrowed"])?;
    let node = cluster.get_json(&["node", "real"])?;
    assert_eq!(
        (&node["metadata"]["labels"], &node["status"]["capacity"]),
        (&metadata["labels"], &Value::Null)
    );
    Ok(())
}
