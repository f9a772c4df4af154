//! The agent: a pod on each real Node that is offered for binding, and one for all virtual Nodes.

use quotum_api::installed::{AGENT, QUOTUM};
use quotum_api::mokka::names::labels::ELIGIBLE;
use quotum_fleet::labels::VIRTUAL_NODE;
use quotum_fleet::state_file::DEFAULT_FOLDER;
use serde_json::{Value, json};

use crate::deployment::USER;
use crate::{Installation, in_namespace, object};

/// The port of the agent's metrics, which is the DCGM exporter's.
const PORT: u16 = 9400;
const LIBRARY_IN_IMAGE: &str = "/usr/local/lib/libnvidia-ml.so.1";

pub(crate) fn all(installation: &Installation) -> Vec<Value> {
    if !installation.options.agent {
        return Vec::new();
    }
    let image = &installation.options.image;
    // Without an address of its own, so that each pod is scraped.
    let service = json!({"spec": {
        "clusterIP": "None",
        "selector": {"app.kubernetes.io/name": AGENT},
        "ports": [{"name": "metrics", "port": PORT, "targetPort": "metrics"}],
    }});
    let objects = [
        object("v1", "Service", AGENT, service),
        workload("DaemonSet", AGENT, "node", node_pod(image)),
        workload(
            "Deployment",
            &format!("{AGENT}-virtual"),
            "virtual",
            pod(image, USER, &["--virtual-nodes"], "1Gi"),
        ),
    ];
    objects.into_iter().map(|object| in_namespace(&installation.namespace, object)).collect()
}

/// The agent's DaemonSet or Deployment. Its pods have a name label of their own, which keeps them out of the
/// controller's Services.
fn workload(kind: &str, name: &str, component: &str, pod: Value) -> Value {
    let labels = json!({"app.kubernetes.io/name": AGENT, "app.kubernetes.io/component": component});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", kind, name, json!({"spec": spec}))
}

/// The pod of the agent on a real Node. It runs as root, because that is who owns a host folder that a kubelet has
/// made.
fn node_pod(image: &str) -> Value {
    let (folder, library) =
        (format!("--folder={DEFAULT_FOLDER}"), format!("--library={LIBRARY_IN_IMAGE}"));
    let mut pod = pod(image, 0, &["--node=$(NODE_NAME)", &folder, &library], "128Mi");
    pod["nodeSelector"] = json!({ELIGIBLE: "true"});
    pod["tolerations"] = json!([{"operator": "Exists"}]);
    let host_path = json!({"path": DEFAULT_FOLDER, "type": "DirectoryOrCreate"});
    pod["volumes"] = json!([{"name": "driver", "hostPath": host_path}]);
    let container = &mut pod["containers"][0];
    container["env"] =
        json!([{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]);
    container["volumeMounts"] = json!([{"name": "driver", "mountPath": DEFAULT_FOLDER}]);
    pod
}

/// The spec of an agent's pod. It is kept off virtual Nodes, where it would be ready and run nothing.
fn pod(image: &str, user: u32, arguments: &[&str], memory_limit: &str) -> Value {
    let is_real = json!({"matchExpressions": [{"key": VIRTUAL_NODE, "operator": "DoesNotExist"}]});
    let address = format!("--metrics-address=:{PORT}");
    let arguments = [&["agent", "--log-format=json", &address], arguments].concat();
    json!({
        "serviceAccountName": AGENT,
        "securityContext": {
            "runAsNonRoot": user != 0,
            "runAsUser": user,
            "runAsGroup": user,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "affinity": {"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [is_real]},
        }},
        "containers": [{
            "name": "agent",
            "image": image,
            "command": [QUOTUM],
            "args": arguments,
            "ports": [{"name": "metrics", "containerPort": PORT}],
            "readinessProbe": {"httpGet": {"port": "metrics", "path": "/readyz"}},
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": memory_limit}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        }],
    })
}
