//! Quotas that are judged, announced and cut. Unless a test says otherwise, the window is 10 hours,
//! the grace period 2, and the target half of 100 CPUs.

mod cuts;
mod history;
mod judging;
mod kinds;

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

fn status(cluster: &Cluster) -> Value {
    cluster.get("ResourceQuotaDescriptor", "r")["status"].take()
}

/// Those of `OutOfPolicy`, `RightsizeScheduled` and `Rightsized`.
fn reasons(cluster: &Cluster) -> String {
    let conditions = status(cluster)["conditions"].as_array().cloned().unwrap_or_default();
    conditions.iter().filter_map(|it| it["reason"].as_str()).collect::<Vec<_>>().join(" ")
}

fn hard(cluster: &Cluster) -> Value {
    cluster.get("ResourceQuota", "r")["spec"]["hard"][CPU].take()
}
