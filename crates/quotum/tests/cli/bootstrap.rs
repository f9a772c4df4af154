use insta_cmd::assert_cmd_snapshot;

use crate::Folder;

const NODES: &str = "
apiVersion: v1
kind: Node
metadata: {name: cpu}
status: {allocatable: {cpu: 16, memory: 64Gi}}
---
apiVersion: v1
kind: Node
metadata:
  name: h100
  labels: {nvidia.com/gpu.product: NVIDIA-H100, topology.kubernetes.io/zone: east}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: drained}
spec: {unschedulable: true}
status: {allocatable: {cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}}
";
const NAMESPACE: &str =
    "{apiVersion: v1, kind: Namespace, metadata: {name: old, labels: {kueue-managed: 'true'}}}";

fn folder() -> Folder {
    Folder::with(&[("nodes.yaml", NODES), ("namespace.yaml", NAMESPACE)])
}

#[test]
fn commented_yaml() {
    assert_cmd_snapshot!(folder().quotum("bootstrap nodes.yaml --by-model -n ml"));
}

#[test]
fn a_table_of_teams() {
    assert_cmd_snapshot!(folder().quotum("bootstrap . --teams research=3,prod=5,dev=1 -o table"));
}

#[test]
fn no_nodes_is_a_warning() {
    assert_cmd_snapshot!(folder().quotum("bootstrap namespace.yaml -o table"));
}

#[test]
fn a_name_that_no_cluster_takes_is_a_usage_error() {
    assert_cmd_snapshot!(folder().quotum("bootstrap nodes.yaml --teams Research=1"));
}

#[test]
fn what_it_prints_passes_a_strict_check() {
    for options in ["-n a", "--mig --topology -n a", "--by-model --teams a=1,b=2 -n a -n b"] {
        let queues = folder().stdout(&format!("bootstrap nodes.yaml {options}"));
        Folder::with(&[("nodes.yaml", NODES), ("queues.yaml", &queues)]).stdout("check . --strict");
    }
}
