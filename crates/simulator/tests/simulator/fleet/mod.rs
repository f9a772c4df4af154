//! Simulated racks, and the Nodes in them.

mod binding;
mod faults;
mod gpus;
mod virtual_nodes;

use serde_json::{Value, json};

use crate::cluster::*;

const MOKKA: &str = "mokka.nvidia.com/v1alpha1";
const ELIGIBLE: &str = "mokka.nvidia.com/sgpu-node";
const ASSIGNED: &str = "mokka.nvidia.com/sgpu-assigned";
const ASSIGNMENT: &str = "mokka.nvidia.com/sgpu-assignment";
const CLIQUE: &str = "nvidia.com/gpu.clique";

/// The profile `pair`, with two GPUs in each node.
pub fn profile(nodes_per_rack: i32) -> Doc {
    let slot = |index| json!({"index": index, "pciAddress": format!("0000:0{index}:00.0"), "rootComplex": "pci0000:00"});
    let gpus = json!({"count": 2, "model": {"productName": "Test GPU"}, "memory": {"capacity": "1Gi"}, "pci": {}});
    let node = json!({"gpus": gpus, "topology": {"gpuSlots": [slot(0), slot(1)]}});
    object(
        MOKKA,
        "SGPURackProfile",
        "pair",
        json!({"spec": {"rack": {"nodesPerRack": nodes_per_rack}, "node": node}}),
    )
}

/// A rack group that takes the Nodes of the pool of its own name.
fn group(id: &str, racks: i32) -> Value {
    let placement = json!({"nodeSelector": {"matchLabels": {"pool": id}}});
    json!({"id": id, "count": racks, "profileRef": {"name": "pair"}, "placement": placement})
}

fn changed(value: Value, patch: Value) -> Value {
    Doc(value).with(patch).0
}

fn inventory(name: &str, groups: &[Value]) -> Doc {
    object(MOKKA, "SGPUInventory", name, json!({"spec": {"rackGroups": groups}}))
}

/// The inventory `lab`, with the one group `a`.
pub fn lab(racks: i32) -> Doc {
    inventory("lab", &[group("a", racks)])
}

pub fn node(name: &str, pool: &str) -> Doc {
    object("v1", "Node", name, json!({"metadata": {"labels": {ELIGIBLE: "true", "pool": pool}}}))
}

fn labelled(doc: Doc, labels: Value) -> Doc {
    doc.with(json!({"metadata": {"labels": labels}}))
}

fn policy(name: &str, lists: Value, state: &str) -> Doc {
    let target = json!({"group": "mokka.nvidia.com", "kind": "SGPUInventory", "name": "lab"});
    let spec = json!({"targetRef": changed(target, lists), "runtime": {"deviceState": state}});
    object(MOKKA, "SGPURuntimePolicy", name, json!({"spec": spec}))
}

fn all(cluster: &Cluster, kind: &str) -> Vec<Value> {
    let mut objects = cluster.objects();
    objects.retain(|it| it["kind"] == kind);
    objects.sort_by_key(|it| it["metadata"]["name"].to_string());
    objects
}

/// The Node in each slot, with `-` for none and `|` between racks.
fn slots(cluster: &Cluster) -> String {
    let rack = |rack: &Value| {
        let slots = rack["spec"]["nodes"].as_array().into_iter().flatten();
        slots.map(|it| it["nodeRef"]["name"].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
    };
    all(cluster, "SGPURack").iter().map(rack).collect::<Vec<_>>().join(" | ")
}

/// The reasons of the conditions that are false.
fn complaints(object: &Value) -> Vec<String> {
    let conditions = object["status"]["conditions"].as_array().expect("it has conditions").iter();
    conditions
        .filter(|it| it["status"] == "False")
        .filter_map(|it| it["reason"].as_str())
        .map(Into::into)
        .collect()
}

fn of_lab(cluster: &Cluster) -> Vec<String> {
    complaints(&cluster.get("SGPUInventory", "lab"))
}

/// A Node's GPU capacity and allocatable GPUs.
fn gpus(node: &Value) -> [&str; 2] {
    ["capacity", "allocatable"].map(|field| node["status"][field][GPU].as_str().unwrap_or("none"))
}

/// A new controller, after somebody has edited objects of a kind behind the old one's back.
fn tampered(cluster: &Cluster, kind: &str, edit: impl FnOnce(&mut Vec<Value>)) -> Cluster {
    let (mut edited, mut others) = (all(cluster, kind), cluster.objects());
    edit(&mut edited);
    others.retain(|it| it["kind"] != kind);
    Cluster::load([others, edited].concat(), &[])
}
