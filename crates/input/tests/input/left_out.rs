//! Objects that name a queue, and are in no figure.

use serde_json::{Value, json};

use crate::{QUEUES, manifests};

#[test]
fn each_has_a_warning_and_a_caveat_that_says_why() {
    let labels = json!({"kueue.x-k8s.io/queue-name": "training"});
    let pod = json!({"containers": [{"name": "main", "image": "train"}], "restartPolicy": "Never"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let object = |api_version, kind, labels: &Value, spec| {
        let metadata = json!({"generateName": "a-", "namespace": "vision", "labels": labels});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    };
    let job = object("batch/v1", "Job", &labels, json!({"template": {"spec": pod}}));
    let of_pods =
        |kind| object("apps/v1", kind, &json!({}), json!({"selector": {}, "template": template}));
    let no_pods = "integrations: {frameworks: [batch/job]}";
    let only_labelled = "managedJobsNamespaceSelector: {matchLabels: {a: b}}";
    for (object, settings, why) in [
        (
            object("example.com/v1", "Sweep", &labels, json!({})),
            "",
            "quotum does not know the kind",
        ),
        (
            object("ray.io/v1", "RayService", &labels, json!({})),
            "",
            "quotum does not support the kind",
        ),
        (
            object("batch/v1", "CronJob", &json!({}), json!({"jobTemplate": template})),
            "",
            "quotum does not simulate a CronJob",
        ),
        (of_pods("DaemonSet"), "", "quotum does not simulate a DaemonSet"),
        (
            of_pods("Deployment"),
            no_pods,
            "the label is on its pods, and pod is not in integrations.frameworks",
        ),
        (
            of_pods("ReplicaSet"),
            no_pods,
            "the label is on its pods, and pod is not in integrations.frameworks",
        ),
        (
            job.clone(),
            "integrations: {frameworks: [pod]}",
            "batch/job is not in integrations.frameworks",
        ),
        (job, only_labelled, "the namespace vision is not managed"),
    ] {
        let configuration =
            format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n{settings}");
        let loaded =
            manifests(&format!("{QUEUES}---\n{object}\n---\n{object}\n---\n{configuration}"));
        let kind = object["kind"].as_str().unwrap();
        assert_eq!(
            loaded.scenario.caveats,
            [format!("2 objects of kind {kind} name a queue and are left out: {why}")]
        );
        let lines: Vec<_> = loaded
            .diagnostics
            .findings()
            .map(|it| (it.is_error, it.origin.unwrap().line))
            .collect();
        assert_eq!(lines, [(false, 16)], "{kind}");
    }
    let service = object("v1", "Service", &labels, json!({}));
    crate::clean(manifests(&format!("{QUEUES}---\n{service}")));
}

#[test]
fn so_has_an_object_whose_kind_is_mistyped() {
    for kind in ["LIST", "ＣｏｎｆｉｇＭａｐ"] {
        let loaded =
            manifests(&format!("{QUEUES}---\n{{apiVersion: v1, kind: {kind}, items: []}}"));
        assert_eq!(loaded.diagnostics.warning_count(), 1);
        assert_eq!(
            loaded.scenario.caveats,
            [format!("Objects of the unknown kind {kind} are left out")]
        );
    }
}
