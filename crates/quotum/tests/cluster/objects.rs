//! Queues and jobs to apply, and ways to look at what became of them.

use anyhow::{Context, Result};
use jiff::Timestamp;
use quotum_cluster::{Cluster, wait_for};
use serde_json::{Value, json};

use crate::fixture::PATIENCE;
use crate::webhooks::kueue;

pub const GPU: &str = "nvidia.com/gpu";

pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    merged(rest, json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn refusal(result: Result<String>) -> String {
    result.map_or_else(|error| error.to_string(), |output| format!("allowed: {output}"))
}

/// A flavor, a ClusterQueue and a LocalQueue of one name, and the priority class `high`.
pub fn queue(name: &str, gpus: u32, flavor: Value) -> String {
    let flavors = json!([{"name": name, "resources": [{"name": GPU, "nominalQuota": gpus}]}]);
    let spec = json!({
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
    });
    let class = json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass",
        "metadata": {"name": "high"}, "value": 100,
    });
    [
        kueue("v1beta2", "ResourceFlavor", name, flavor),
        kueue("v1beta2", "ClusterQueue", name, spec),
        kueue("v1beta2", "LocalQueue", name, json!({"clusterQueue": name})),
        class.to_string(),
    ]
    .join("\n")
}

pub fn template(gpus: u32) -> Value {
    let container = json!({"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}});
    json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
}

pub fn job(name: &str, queue: &str, gpus: u32) -> Value {
    json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": name, "labels": {"kueue.x-k8s.io/queue-name": queue}},
        "spec": {"template": template(gpus)},
    })
}

pub fn is_true(object: &Value, type_: &str) -> bool {
    condition(object, type_)["status"] == "True"
}

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|it| it["type"] == type_).unwrap_or(&Value::Null)
}

/// When a condition last changed its status.
pub fn since(object: &Value, type_: &str) -> Result<Timestamp> {
    serde_json::from_value(condition(object, type_)["lastTransitionTime"].clone())
        .context(type_.to_owned())
}

pub fn items(cluster: &Cluster, args: &[&str]) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(cluster.get_json(args)?["items"].take())?)
}

pub fn pods_of(cluster: &Cluster, job: &str) -> Result<Vec<Value>> {
    items(cluster, &["pods", &format!("-lbatch.kubernetes.io/job-name={job}")])
}

pub fn workload_of(cluster: &Cluster, job: &str) -> Result<Value> {
    let mut all = items(cluster, &["workloads"])?.into_iter();
    all.find(|it| it["metadata"]["ownerReferences"][0]["name"] == job).context("no Workload")
}

/// Sets a pod's phase, as its kubelet would.
pub fn set_phase(cluster: &Cluster, pod: &Value, phase: &str) -> Result<()> {
    let name = pod["metadata"]["name"].as_str().context("a pod has a name")?;
    let patch = json!({"status": {"phase": phase}}).to_string();
    cluster.kubectl(&["patch", "pod", name, "--subresource=status", "-p", &patch]).map(drop)
}

/// Waits until the Jobs that are not suspended are exactly these.
pub fn expect_started(cluster: &Cluster, names: &[&str]) -> Result<()> {
    wait_for(&format!("exactly {names:?} to be started"), PATIENCE, || {
        let jobs = items(cluster, &["jobs"])?;
        let started =
            jobs.iter().filter(|it| it["spec"]["suspend"] == false && !is_true(it, "Complete"));
        Ok(started.map(|it| &it["metadata"]["name"]).eq(names))
    })
}

/// Waits until a job's Workload says this of why it has no quota.
pub fn expect_pending(cluster: &Cluster, job: &str, part_of_message: &str) -> Result<()> {
    let mut said = Value::Null;
    let result = wait_for(&format!("{job} to say {part_of_message:?}"), PATIENCE, || {
        said = condition(&workload_of(cluster, job)?, "QuotaReserved")["message"].clone();
        Ok(said.as_str().is_some_and(|it| it.contains(part_of_message)))
    });
    result.with_context(|| format!("it says {said}"))
}

pub fn expect_event(cluster: &Cluster, reason: &str, part_of_message: &str) -> Result<()> {
    wait_for(&format!("an Event {reason}"), PATIENCE, || {
        let events = items(cluster, &["events", &format!("--field-selector=reason={reason}")])?;
        Ok(events
            .iter()
            .any(|it| it["message"].as_str().is_some_and(|it| it.contains(part_of_message))))
    })
}
