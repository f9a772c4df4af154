//! Nodes in racks, gangs that ask for them, and where those were placed.

use serde_json::{Value, json};

use crate::cluster::*;

pub const HOST: &str = "kubernetes.io/hostname";

pub fn levels(labels: &[&str]) -> [Doc; 2] {
    let levels: Vec<_> = labels.iter().map(|label| json!({"nodeLabel": label})).collect();
    let flavor = json!({"topologyName": "dc", "nodeLabels": {"pool": "h100"}});
    [kueue("Topology", "dc", json!({"levels": levels})), kueue("ResourceFlavor", "h100", flavor)]
}

pub fn node(name: &str, rack: &str, gpus: i64) -> Doc {
    let labels = json!({"pool": "h100", "rack": rack});
    object(
        "v1",
        "Node",
        name,
        json!({"metadata": {"labels": labels}, "status": {"allocatable": {GPU: gpus}}}),
    )
}

/// Hosts in racks, each given as its name, its rack and its GPUs.
pub fn racks(nodes: &[(&str, &str, i64)], rest: impl IntoIterator<Item = Doc>) -> Cluster {
    let nodes = nodes.iter().map(|(name, rack, gpus)| node(name, rack, *gpus));
    Cluster::new(levels(&["rack", HOST]).into_iter().chain(nodes).chain(rest))
}

/// A Job whose pods have one GPU each. Each request is the end of a `podset-` annotation, and its value.
pub fn gang(name: &str, pods: i64, requests: &[(&str, &str)]) -> Doc {
    let annotations =
        requests.iter().map(|(key, it)| (format!("kueue.x-k8s.io/podset-{key}"), json!(it)));
    let template = json!({"metadata": {"annotations": Value::from_iter(annotations)}});
    job(name, "q", 1).spec(json!({"parallelism": pods, "completions": pods, "template": template}))
}

pub fn pod(name: &str, node: &str, gpus: i64) -> Doc {
    object("v1", "Pod", name, json!({"spec": pod_spec(json!({GPU: gpus}))}))
        .spec(json!({"nodeName": node}))
}

pub fn placed_set(cluster: &Cluster, job: &str, pod_set: usize) -> String {
    let admission = &cluster.get("Workload", job)["status"]["admission"];
    let domains = domains(&admission["podSetAssignments"][pod_set]).into_iter();
    domains.map(|(domain, pods)| format!("{domain}:{pods}")).collect::<Vec<_>>().join(" ")
}

pub fn placed(cluster: &Cluster, job: &str) -> String {
    placed_set(cluster, job, 0)
}

pub const IN_RACK: (&str, &str) = ("required-topology", "rack");

/// A Workload `w` in one rack: a leader, and workers. Each is given as its GPUs and more of its spec.
pub fn team(leader: (i64, Value), workers: i64, worker: (i64, Value)) -> Doc {
    let set = |name, count, (gpus, more): (i64, Value)| {
        let request = json!({"required": "rack", "podSetGroupName": "team"});
        let spec = Doc(pod_spec(json!({GPU: gpus}))).with(more).0;
        json!({"name": name, "count": count, "topologyRequest": request, "template": {"spec": spec}})
    };
    let sets = [set("leader", 1, leader), set("workers", workers, worker)];
    kueue("Workload", "w", json!({"queueName": "q", "podSets": sets}))
}

pub fn tainted(node: Doc, effect: &str) -> Doc {
    node.spec(json!({"taints": [{"key": "repair", "effect": effect}]}))
}
