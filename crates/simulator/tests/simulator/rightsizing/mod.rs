//! Quotas that are judged, announced and cut. Unless a test says otherwise, the window is 10 hours,
//! the grace period 2, and the target half of 100 CPUs.

mod cohorts;
mod cuts;
mod flavors;
mod formats;
mod history;
mod judging;
mod kinds;
mod outages;
mod traces;

use serde_json::{Value, json};

use crate::cluster::*;

const HOUR: i64 = 3600;
const CPU: &str = "requests.cpu";

fn short(doc: Doc) -> Doc {
    doc.annotated("quotum.dev/observation-window", "10h").annotated("quotum.dev/grace-period", "2h")
}

pub fn enabled(doc: Doc) -> Doc {
    doc.annotated("quotum.dev/rightsizing", "enabled")
}

fn quota_of(hard: Value, used: Value) -> Doc {
    short(object(
        "v1",
        "ResourceQuota",
        "r",
        json!({"spec": {"hard": hard}, "status": {"hard": hard, "used": used}}),
    ))
}

pub fn quota(used: u32) -> Doc {
    quota_of(json!({CPU: "100"}), json!({CPU: used.to_string()}))
}

fn descriptor_with(targets: Value) -> Doc {
    let version = "quotamanagement.usagemetricscollector.sigs.k8s.io/v1alpha1";
    let descriptor = object(
        version,
        "ResourceQuotaDescriptor",
        "r",
        json!({"spec": {"targetAllocationsPolicy": targets}}),
    );
    with_strategy(descriptor, "Constant", json!({"constant": {"constantAllocated": true}}))
}

pub fn descriptor() -> Doc {
    descriptor_with(json!({"requestsTargetPercent": {"cpu": 50}}))
}

fn with_strategy(descriptor: Doc, type_: &str, mut member: Value) -> Doc {
    member["allocationStrategyType"] = type_.into();
    descriptor.spec(json!({"allocationStrategy": null})).spec(json!({"allocationStrategy": member}))
}

fn for_queue() -> Doc {
    descriptor_with(json!({"requestsTargetPercent": {GPU: 80}}))
        .annotated("quotum.dev/quota-kind", "ClusterQueue")
        .with(json!({"metadata": {"namespace": "kueue-system"}}))
}

/// The nominal quota of each flavor of a queue.
fn nominal(cluster: &Cluster, queue: &str) -> String {
    let flavors = cluster.get("ClusterQueue", queue)["spec"]["resourceGroups"][0]["flavors"].take();
    let each = flavors.as_array().into_iter().flatten();
    let each = each.map(|it| format!("{}={}", it["name"], it["resources"][0]["nominalQuota"]));
    each.collect::<Vec<_>>().join(" ").replace('"', "")
}

/// A new controller, which finds these objects at a time of the first day.
fn found_at(time: &str, items: Vec<Value>) -> Cluster {
    let taken =
        json!({"annotations": {"quotum.dev/snapshot-taken-at": format!("2026-01-01T{time}:00Z")}});
    Cluster::load(
        vec![json!({"apiVersion": "v1", "kind": "List", "metadata": taken, "items": items})],
        &[],
    )
}

/// A new controller, which finds the objects of `hour` at the time `later`.
fn restarted(cluster: &mut Cluster, hour: i64, later: &str, edit: impl Fn(&mut Value)) -> Cluster {
    let mut items = cluster.at(hour * HOUR).objects();
    items.iter_mut().filter(|it| it["kind"] == "ConfigMap").for_each(edit);
    found_at(later, items)
}

fn histories(cluster: &Cluster) -> Vec<Value> {
    cluster.objects().into_iter().filter(|it| it["kind"] == "ConfigMap").collect()
}

fn status(cluster: &Cluster) -> Value {
    cluster.get("ResourceQuotaDescriptor", "r")["status"].take()
}

/// The reasons of `OutOfPolicy`, `RightsizeScheduled` and `Rightsized`.
fn reasons(cluster: &Cluster) -> String {
    let conditions = status(cluster)["conditions"].as_array().cloned().unwrap_or_default();
    conditions.iter().filter_map(|it| it["reason"].as_str()).collect::<Vec<_>>().join(" ")
}

fn hard(cluster: &Cluster) -> Value {
    cluster.get("ResourceQuota", "r")["spec"]["hard"][CPU].take()
}
