//! QuotaGrants and scheduling policies in plans and in the report.

use serde_json::{Value, json};

use crate::Folder;

const GPU: &str = "nvidia.com/gpu";

fn kueue(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec})
}

/// The ClusterQueues `research` with 8 GPUs, which reserves starts, and `vision` with none.
fn queues() -> Vec<Value> {
    let mut all = vec![kueue("ResourceFlavor", json!({"name": "h100"}), json!({}))];
    let policies = json!({"quotum.dev/reserve-after": "10s"});
    for (name, gpus, annotations) in [("research", 8, policies), ("vision", 0, json!({}))] {
        let flavors = json!([{"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]);
        let groups = json!([{"coveredResources": [GPU], "flavors": flavors}]);
        let spec = json!({"namespaceSelector": {}, "resourceGroups": groups});
        all.push(kueue("ClusterQueue", json!({"name": name, "annotations": annotations}), spec));
    }
    all
}

fn grant(name: &str, flavor: &str, gpus: u32) -> Value {
    let spec = json!({
        "clusterQueue": "vision", "from": {"kind": "ClusterQueue", "name": "research"},
        "start": "2026-03-02T00:00:00Z", "end": "2026-03-09T00:00:00Z",
        "resources": [{"flavor": flavor, "name": GPU, "quantity": gpus}],
    });
    json!({"apiVersion": "quotum.dev/v1alpha1", "kind": "QuotaGrant", "metadata": {"name": name}, "spec": spec})
}

fn list(items: Vec<Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

#[test]
fn a_plan_can_fail_on_a_rejected_grant() {
    let [fits, too_large] = [8, 80].map(|gpus| grant("paper", "h100", gpus).to_string());
    let folder = Folder::with(&[
        ("queues.json", &list(queues())),
        ("fits.json", &fits),
        ("large.json", &too_large),
    ]);
    folder.stdout("plan queues.json --change fits.json --fail-on rejected-grants");
    let mut command =
        folder.quotum("plan queues.json --change large.json --fail-on rejected-grants");
    let output = command.output().expect("quotum starts");
    let [printed, said] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains("1 QuotaGrant would be rejected"), "{said}");
    let why =
        "Would be rejected, and move no quota:\n  QuotaGrant paper: ClusterQueue research has 8 of";
    assert!(printed.contains(why), "{printed}");
}
