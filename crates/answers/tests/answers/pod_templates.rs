//! A queue label on a pod template, which the pod integration acts on.

use serde_json::{Value, json};

use crate::scenario::*;

#[test]
fn each_pod_of_a_parent_that_is_not_queued_waits_for_quota_by_itself() {
    let mut pod = job("", "a", 1, 2);
    let template = with(
        pod["spec"]["template"].take(),
        json!({"metadata": {"labels": pod["metadata"]["labels"]}}),
    );
    for (api_version, kind, count) in [
        ("apps/v1", "Deployment", "replicas"),
        ("apps/v1", "StatefulSet", "replicas"),
        ("apps/v1", "ReplicaSet", "replicas"),
        ("v1", "ReplicationController", "replicas"),
        ("batch/v1", "Job", "parallelism"),
    ] {
        let spec = json!({count: 3, "template": template});
        let parent = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "serve"}, "spec": spec});
        let objects = [
            queue("a", json!({"nominalQuota": 5})),
            parent,
            timed(job("train", "a", 1, 2), "at", 10),
        ];
        let all = simulated(&objects, 20).objects();
        let items = all["items"].as_array().unwrap();
        let status: &Value =
            &items.iter().find(|it| it["kind"] == "ClusterQueue").unwrap()["status"];
        assert_eq!([&status["admittedWorkloads"], &status["pendingWorkloads"]], [2, 2], "{kind}");
        let running =
            items.iter().filter(|it| it["kind"] == "Pod" && it["status"]["phase"] == "Running");
        assert_eq!(running.count(), 2, "{kind}");
    }
}
