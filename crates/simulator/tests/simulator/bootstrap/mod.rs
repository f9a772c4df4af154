//! The `Kueue` component, and the queues that it makes.

mod hardware;
mod options;
mod ownership;
mod states;
mod weaknesses;

use serde_json::{Value, json};

use crate::cluster::*;

const MANAGED: &str = "kueue.openshift.io/managed";
const OLDER: &str = "kueue-managed";
const MODEL: &str = "nvidia.com/gpu.product";
const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
const FOLLOWS: &str = "quotum.dev/follows-hardware";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A cluster with none of the flavors and queues that other tests are given.
fn bare(docs: impl IntoIterator<Item = Doc>) -> Cluster {
    Cluster::load(docs.into_iter().map(|it| it.0).collect(), &[])
}

fn component(state: &str) -> Doc {
    let version = "components.platform.opendatahub.io/v1alpha1";
    object(version, "Kueue", "default-kueue", json!({"spec": {"managementState": state}}))
}

fn managed() -> Doc {
    component("Managed")
}

pub fn with_option(name: &str, value: &str) -> Doc {
    managed().annotated(&format!("quotum.dev/{name}"), value)
}

fn labelled(doc: Doc, labels: Value) -> Doc {
    doc.with(json!({"metadata": {"labels": labels}}))
}

fn within(namespace: &str, doc: Doc) -> Doc {
    doc.with(json!({"metadata": {"namespace": namespace}}))
}

fn namespace(name: &str, labels: Value) -> Doc {
    labelled(object("v1", "Namespace", name, json!({})), labels)
}

/// The managed namespace `ml`.
pub fn ml() -> Doc {
    namespace("ml", json!({MANAGED: "true"}))
}

fn offering(node: Doc, amounts: Value) -> Doc {
    node.with(json!({"status": {"allocatable": amounts}}))
}

/// A Node with 32 CPUs and 128 GiB.
fn node(name: &str, gpus: u32) -> Doc {
    let amounts = json!({"cpu": "32", "memory": "128Gi", GPU: gpus.to_string()});
    offering(object("v1", "Node", name, json!({})), amounts)
}

fn of_model(name: &str, model: &str, gpus: u32) -> Doc {
    labelled(node(name, gpus), json!({MODEL: model}))
}

fn unready(node: Doc) -> Doc {
    node.with(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}))
}

fn cordoned(node: Doc) -> Doc {
    node.spec(json!({"unschedulable": true}))
}

fn tainted(node: Doc, key: &str) -> Doc {
    node.spec(json!({"taints": [{"key": key, "effect": "NoSchedule"}]}))
}

fn daemon_set(name: &str, requests: Value) -> Doc {
    let set = object("apps/v1", "DaemonSet", name, json!({"spec": {"selector": {}}}));
    within("kube-system", set.requests(requests))
}

/// A Job in `ml` that names no queue.
fn plain_job(name: &str, gpus: i64) -> Doc {
    within("ml", object("batch/v1", "Job", name, json!({})).requests(json!({GPU: gpus})))
}

fn operator() -> Doc {
    object("operators.coreos.com/v2", "OperatorCondition", "kueue-operator.v1.1.0", json!({}))
}

fn config_map(text: &str) -> Doc {
    let data = json!({"data": {"controller_manager_config.yaml": text}});
    within("opendatahub", object("v1", "ConfigMap", "kueue-manager-config", data))
}

fn operator_config(cluster: &Cluster) -> Value {
    cluster.get("Kueue", "cluster")["spec"]["config"].take()
}

/// The sorted names of the objects of a kind, with their namespaces.
fn names(cluster: &Cluster, kind: &str) -> Vec<String> {
    let name = |it: &Value| {
        let parts = ["namespace", "name"].map(|field| it["metadata"][field].as_str());
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    };
    let mut all: Vec<_> =
        cluster.objects().iter().filter(|it| it["kind"] == kind).map(name).collect();
    all.sort();
    all
}

/// A queue's quota of a resource, as `flavor=amount` for each flavor that covers it.
fn quota_in(cluster: &Cluster, queue: &str, resource: &str) -> String {
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let groups = each(&cluster.get("ClusterQueue", queue)["spec"]["resourceGroups"]);
    let quotas = groups.iter().flat_map(|it| each(&it["flavors"])).filter_map(|flavor| {
        let quota = each(&flavor["resources"]).into_iter().find(|it| it["name"] == resource)?;
        Some(format!("{}={}", flavor["name"].as_str()?, quota["nominalQuota"].as_str()?))
    });
    quotas.collect::<Vec<_>>().join(" ")
}

fn gpus(cluster: &Cluster) -> String {
    quota_in(cluster, "default", GPU).replace("nvidia-gpu-flavor=", "")
}

fn cpus(cluster: &Cluster) -> String {
    quota_in(cluster, "default", "cpu").replace("default-flavor=", "")
}

/// A condition of the component: its status, reason and message.
fn said(cluster: &Cluster, type_: &str) -> String {
    let component = cluster.get("Kueue", "default-kueue");
    let fields = ["status", "reason", "message"];
    fields.map(|it| condition(&component, type_)[it].as_str().unwrap_or_default()).join(" ")
}

#[track_caller]
fn assert_said(cluster: &Cluster, type_: &str, start: &str) {
    let said = said(cluster, type_);
    assert!(said.starts_with(start), "{type_}: {said}");
}
