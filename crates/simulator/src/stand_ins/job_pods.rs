//! The pod objects of a job. Most simulated jobs have none, but those of a snapshot and those that are gated do.

use quotum_api::kueue::names::HOSTNAME_LABEL;
use quotum_api::kueue::names::labels::PODSET;
use quotum_api::{Kind, Quantity, Resource};
use quotum_control::Control;
use quotum_engine::Shape;
use quotum_reconcile::{Key, Name};
use serde_json::{Value, json};

use super::scheduler::UnboundPods;
use crate::api_server::Store;
use crate::context::Context;

pub fn is_live(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && !quotum_api::pod::has_ended(pod["status"]["phase"].as_str())
}

/// The pods of a job or a Workload that have not ended and are not being deleted.
pub fn live_pods<'a>(
    job: &Key,
    workload: &Name,
    store: &'a Store,
    control: &Control,
) -> Vec<(Key, &'a Value)> {
    let of_workload = control.gated_pods_of(workload).chain(control.pods_under(workload));
    let mut keys = store.pods_of(job);
    keys.extend(of_workload.map(|it| it.key(Kind::Pod)));
    keys.sort_unstable();
    keys.dedup();
    let pods = keys.into_iter().filter_map(|key| store.get(&key).map(|pod| (key, pod)));
    pods.filter(|(_, pod)| is_live(pod)).collect()
}

pub fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

/// Those of the pods that have no node.
pub fn unbound(pods: &[(Key, &Value)], shape: &Shape) -> UnboundPods {
    let mut all = UnboundPods::new();
    for (_, pod) in pods.iter().filter(|(_, pod)| node_of(pod).is_none()) {
        let name = &pod["metadata"]["labels"][PODSET];
        let set = shape.pod_sets().iter().position(|it| *name == it.name).unwrap_or(0);
        let selector = pod["spec"]["nodeSelector"].as_object().into_iter().flatten();
        let selector =
            selector.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())));
        *all.entry((set, selector.collect())).or_default() += 1;
    }
    all
}

pub fn mark_running(pod: &Key, context: &mut Context) {
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    let status =
        json!({"phase": "Running", "startTime": context.clock.text(), "conditions": conditions});
    context.store.patch_status(pod, status, context.clock);
}

/// Makes a pod pending again, and unbound if it has lost its node. That stands for its replacement.
pub fn restart(pod: &Key, has_lost_node: bool, context: &mut Context) {
    let mut patch = json!({"status": {"phase": "Pending", "startTime": null, "conditions": null}});
    if has_lost_node {
        patch["spec"] = json!({"nodeName": null, "nodeSelector": {HOSTNAME_LABEL: null}});
    }
    context.store.patch(pod, patch, context.clock);
}

/// The whole GPUs that a pod's containers ask for, in thousandths.
pub fn milli_gpus(spec: &Value) -> i128 {
    let of_container = |container: &Value| {
        let sums = ["limits", "requests"].map(|field| {
            let amounts = container["resources"][field].as_object().into_iter().flatten();
            let gpus = amounts.filter(|(name, _)| Resource::of(name).is_gpu());
            let gpus =
                gpus.filter_map(|(_, it)| serde_json::from_value::<Quantity>(it.clone()).ok());
            gpus.map(|it| i128::from(it.ceil_milli())).sum::<i128>()
        });
        sums[0].max(sums[1])
    };
    spec["containers"].as_array().into_iter().flatten().map(of_container).sum()
}
