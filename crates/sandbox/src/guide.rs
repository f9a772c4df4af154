//! What a new user is told to try, and the files that it takes.

use std::fs;
use std::path::Path;

use anyhow::Result;
use quotum_api::Kind;
use quotum_api::annotations::RUNS_FOR;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use quotum_api::mokka::names::GROUP;
use quotum_cluster::{Cluster, Tool};
use quotum_input::DefaultQueue;
use serde_json::{Value, json};

use crate::programme::Programme;

/// Writes the examples into the cluster's folder, and returns the guide to them.
pub fn write(
    cluster: &Cluster,
    programme: &Programme,
    default_queue: Option<DefaultQueue>,
    log: &Path,
) -> Result<String> {
    let save = |name: &str, object: Value| {
        let path = cluster.folder().join(name);
        fs::write(&path, serde_saphyr::to_string(&object)?)?;
        anyhow::Ok(quoted(&path))
    };
    let default_queue =
        default_queue.map(|it| json!({"metadata": {"namespace": it.namespace, "name": it.name}}));
    let job = save("job.yaml", job(programme.first(Kind::LocalQueue).or(default_queue.as_ref())))?;
    let fault = save("fault.yaml", fault(programme.first(Kind::SgpuInventory)))?;
    let kubeconfig = quoted(cluster.kubeconfig());
    let programs = quoted(cluster.tools().path(Tool::Kubectl).parent().unwrap_or(Path::new("")));
    let log = quoted(log);
    Ok(format!(
        "
# The sandbox is ready. In another terminal:
export KUBECONFIG={kubeconfig}
export PATH=\"$PATH\":{programs}

# 1. See the fleet.
#      kubectl get nodes -L nvidia.com/gpu.product,nvidia.com/gpu.count
# 2. Run a job of 16 GPUs for a minute. Submit a few, and watch them queue.
#      kubectl create -f {job}
#      kubectl get workloads --all-namespaces --watch
# 3. Break a GPU. Deleting the policy mends it.
#      kubectl apply -f {fault}
#      kubectl get nodes -o custom-columns='NODE:metadata.name,GPUS:status.allocatable.nvidia\\.com/gpu'
#
# The controller logs to {log}. Ctrl-C ends the sandbox and removes all of it.
"
    ))
}

fn job(queue: Option<&Value>) -> Value {
    let resources = json!({"limits": {"nvidia.com/gpu": 4}});
    let container = json!({"name": "train", "image": "none", "resources": resources});
    let mut metadata = json!({"generateName": "train-", "annotations": {RUNS_FOR: "1m"}});
    if let Some(queue) = queue {
        metadata["namespace"] = queue["metadata"]["namespace"].clone();
        metadata["labels"] = json!({QUEUE_NAME: queue["metadata"]["name"]});
    }
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    let spec = json!({"parallelism": 4, "completions": 4, "template": template});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
}

fn fault(inventory: Option<&Value>) -> Value {
    let inventory = inventory.unwrap_or(&Value::Null);
    let target = json!({
        "group": GROUP, "kind": Kind::SgpuInventory.name(), "name": inventory["metadata"]["name"],
        "rackGroups": [inventory["spec"]["rackGroups"][0]["id"]],
        "rackIndexes": [0], "nodeIndexes": [0], "gpuIndexes": [0],
    });
    json!({
        "apiVersion": Kind::SgpuRuntimePolicy.api_version(),
        "kind": Kind::SgpuRuntimePolicy.name(),
        "metadata": {"name": "one-bad-gpu"},
        "spec": {"targetRef": target, "runtime": {"deviceState": "Failed"}},
    })
}

/// A path quoted as one word for a shell.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
