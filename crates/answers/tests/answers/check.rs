use serde_json::{Value, json};

use crate::scenario::*;

/// Each finding, with the line counted among `objects`.
fn findings(objects: &[Value]) -> Vec<String> {
    let all = complete(objects);
    let found = quotum_answers::check(read(&all)).expect("an answer").findings.into_iter();
    let line = |it: Option<usize>| it.unwrap_or(0) as i64 - (all.len() - objects.len()) as i64;
    found.map(|it| format!("{} {:?} {}", line(it.line), it.severity, it.message)).collect()
}

#[test]
fn each_likely_mistake_is_found_at_its_object() {
    let sound = || queue("a", json!({"nominalQuota": 8}));
    let edit = |spec: Value| with(sound(), json!({"spec": spec}));
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": {GPU: 4}}});
    let gpu_quota = |spec: Value| json!({"apiVersion": "tensor-fusion.ai/v1", "kind": "GPUResourceQuota", "metadata": {"name": "q"}, "spec": spec});
    let pod = with(
        job("", "", 1, 2)["spec"]["template"].take(),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}),
    );
    let cases = [
        (
            vec![edit(json!({"namespaceSelector": null}))],
            "1 Warning ClusterQueue a: spec.namespaceSelector matches no namespace",
        ),
        (
            vec![
                sound(),
                with(queue("b", json!({"nominalQuota": 1})), json!({"spec": {"preemption": null}})),
            ],
            "2 Warning ClusterQueue b: it lends",
        ),
        (
            vec![
                sound(),
                kueue(
                    "Cohort",
                    "all",
                    json!({"resourceGroups": groups(json!({"nominalQuota": 8}))}),
                ),
            ],
            "2 Warning Cohort all: its nominalQuota of 8",
        ),
        (vec![sound(), kueue("Cohort", "all", json!({"parentName": "all"}))], "cycle"),
        (
            vec![sound(), node],
            "ResourceFlavor h100: its quotas add up to 8 nvidia.com/gpu, and its Nodes have 4",
        ),
        (vec![sound(), job("huge", "a", 1, 9)], "2 Warning Job default/huge: it can never start"),
        (vec![sound(), job("lost", "nowhere", 1, 1)], "there is no LocalQueue `nowhere`"),
        (vec![queue("a", json!({"nominalQuota": -1}))], "1 Error ClusterQueue a"),
        (
            vec![
                sound(),
                timed(kueue("LocalQueue", "a", json!({"clusterQueue": "b"})), "at", 5),
                queue("b", json!({"nominalQuota": 1})),
            ],
            "2 Error LocalQueue default/a: spec.clusterQueue",
        ),
        (
            vec![gpu_quota(json!({"total": {"maxWorkers": -1}}))],
            "1 Warning GPUResourceQuota default/q: a total for workers is negative",
        ),
        (
            vec![gpu_quota(json!({"single": {"maxGPUCount": 1}})), pod],
            "2 Error Pod default/p: the webhook refuses it",
        ),
    ];
    for (objects, expected) in cases {
        let found = findings(&objects);
        assert!(found.iter().any(|it| it.contains(expected)), "{expected}: {found:#?}");
    }
    assert_eq!(
        findings(&[sound(), queue("b", json!({"nominalQuota": 0})), job("train", "b", 1, 8)]),
        [""; 0]
    );
}

#[test]
fn a_component_is_checked_with_what_it_would_make() {
    let component = |annotations: Value, spec: Value| {
        let metadata = json!({"name": "default-kueue", "annotations": annotations});
        let spec = with(json!({"managementState": "Managed"}), spec);
        json!({"apiVersion": "components.platform.opendatahub.io/v1alpha1", "kind": "Kueue", "metadata": metadata, "spec": spec})
    };
    let annotated = |key: &str, value: &str| component(json!({key: value}), json!({}));
    let specified = |spec| component(json!({}), spec);
    let metadata = json!({"name": "default", "labels": {"kueue.openshift.io/managed": "true"}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": {GPU: 4}}});
    let unqueued = with(job("train", "", 1, 4), json!({"metadata": {"labels": null}}));
    let check =
        |component| findings(&[component, namespace.clone(), node.clone(), unqueued.clone()]);
    for (component, expected) in [
        (annotated("quotum.dev/teams", "a"), "1 Error Kueue default-kueue: metadata.annotations"),
        (annotated("quotum.dev/by-modle", "true"), "unknown annotation"),
        (
            annotated("quotum.dev/teams", "a=1"),
            "1 Warning Kueue default-kueue: No LocalQueue in default",
        ),
        (
            with(specified(json!({})), json!({"metadata": {"name": "kueue"}})),
            "must be default-kueue",
        ),
        (
            specified(json!({"managementState": "managed"})),
            "1 Error Kueue default-kueue: spec.managementState",
        ),
        (specified(json!({"managementState": null})), "without it, no queue is made"),
        (specified(json!({"defaultClusterQueueName": "My Queue"})), "cannot make the ClusterQueue"),
        (
            specified(json!({"defaultLocalQueueName": "main"})),
            "4 Error Job default/train: the webhook refuses it",
        ),
    ] {
        let found = check(component);
        assert!(found.iter().any(|it| it.contains(expected)), "{expected}: {found:#?}");
    }
    assert_eq!(check(annotated("quotum.dev/by-model", "true")), [""; 0]);
}
