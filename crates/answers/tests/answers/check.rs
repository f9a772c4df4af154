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
            "ResourceFlavor h100: the quotas in h100 add up to 8 nvidia.com/gpu, and the Nodes have 4",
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

fn admission_check(controller: &str, is_active: bool) -> [Value; 2] {
    let active = json!({"type": "Active", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = json!({"status": {"conditions": Vec::from_iter(is_active.then_some(active))}});
    let strategy = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "slices"}]}});
    [
        with(queue("a", json!({"nominalQuota": 8})), json!({"spec": strategy})),
        with(kueue("AdmissionCheck", "slices", json!({"controllerName": controller})), status),
    ]
}

#[test]
fn an_admission_check_that_nothing_answers_is_named_by_check_and_by_a_run() {
    for (controller, is_active, expected) in [
        ("example.com/slices", false, "it is not Active"),
        ("example.com/slices", true, "only its controller example.com/slices can answer it"),
        ("kueue.x-k8s.io/multikueue", true, "quotum does not support MultiKueue"),
        ("kueue.x-k8s.io/provisioning-request", false, "quotum makes no ProvisioningRequests"),
    ] {
        let objects = admission_check(controller, is_active);
        let said: Vec<_> = quotum_answers::run_warnings(&simulated(&objects, 1)).collect();
        assert!(said[0].starts_with(&format!("AdmissionCheck slices: {expected}")), "{said:?}");
        assert_eq!(findings(&objects), [format!("2 Warning {}", said[0])]);
    }
    let stored = json!({"metadata": {"resourceVersion": "1"}});
    let of_cluster = admission_check("example.com/slices", true).map(|it| with(it, stored.clone()));
    assert_eq!(findings(&of_cluster), [""; 0]);
}

#[test]
fn what_quotum_would_ignore_or_never_admit_is_found() {
    let sound = || queue("a", json!({"nominalQuota": 8}));
    let edit = |spec: Value| vec![with(sound(), json!({"spec": spec}))];
    let configured = |settings| {
        vec![with(
            json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}),
            settings,
        )]
    };
    let unfair = |spec| [edit(spec), configured(json!({}))].concat();
    let submitted = |patch| vec![sound(), with(job("train", "a", 1, 1), patch)];
    let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]});
    let mut mixed = sound();
    let flavors = mixed["spec"]["resourceGroups"][0]["flavors"].as_array_mut().unwrap();
    flavors.push(with(flavors[0].clone(), json!({"name": "racked"})));
    let mixed = vec![
        mixed,
        kueue(
            "ResourceFlavor",
            "racked",
            json!({"nodeLabels": {"a": "b"}, "topologyName": "racks"}),
        ),
        kueue("Topology", "racks", json!({"levels": [{"nodeLabel": "rack"}]})),
    ];
    for (objects, expected) in [
        (
            configured(json!({"multiKueue": {"origin": "hub"}})),
            "1 Warning Configuration: multiKueue",
        ),
        (
            configured(json!({"integrations": {"frameworks": ["ray.io/rayservice"]}})),
            "jobs of ray.io/rayservice are never admitted",
        ),
        (
            configured(json!({"integrations": {"frameworks": ["batch/jobs"]}})),
            "knows no framework batch/jobs",
        ),
        (configured(json!({"featureGates": {"LendingLimit": false}})), "as if the gate were on"),
        (configured(json!({"leaderElection": {"leaderElect": false}})), "every replica admits"),
        (
            vec![sound(), kueue("MultiKueueConfig", "all", json!({}))],
            "2 Warning MultiKueueConfig all",
        ),
        (unfair(json!({"fairSharing": {"weight": 2}})), "no effect without `fairSharing`"),
        (
            unfair(json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}})),
            "no effect without `admissionFairSharing`",
        ),
        (
            edit(
                json!({"concurrentAdmissionPolicy": {"migration": {"mode": "TryPreferredFlavors"}}}),
            ),
            "spec.concurrentAdmissionPolicy: quotum ignores this",
        ),
        (
            submitted(json!({"metadata": {"annotations": {"kueue.x-k8s.io/elastic-job": "true"}}})),
            "does not support elastic jobs",
        ),
        (
            submitted(
                json!({"metadata": {"name": null, "generateName": "train-"}, "spec": {"template": {"spec": claims}}}),
            ),
            "does not support device claims",
        ),
        (
            mixed,
            "1 Warning ClusterQueue a: a job without a topology annotation can never start on racked",
        ),
    ] {
        let found = findings(&objects);
        assert!(matches!(&found[..], [only] if only.contains(expected)), "{expected}: {found:#?}");
    }
}
