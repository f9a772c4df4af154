use quotum_input::limits::MAX_KUSTOMIZATION_DEPTH;
use quotum_input::{Inputs, Scenario, fingerprint};
use serde_json::{Value, json};

use crate::{Folder, QUEUES, clean, names};

const JOB: &str = "\
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: vision
  labels: {kueue.x-k8s.io/queue-name: training}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: main, image: train, resources: {limits: {cpu: 1, memory: 1Gi}}}
      - {name: logs, image: logs}
";
const QUEUE: &str =
    "apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: research}";

/// A base, and the overlay `prod` with these fields.
fn overlay(fields: &str) -> Folder {
    Folder::of(&[
        ("base/kustomization.yaml", "resources: [queues.yaml, job.yaml]\n"),
        ("base/queues.yaml", QUEUES),
        ("base/job.yaml", JOB),
        ("prod/kustomization.yaml", &format!("resources:\n- ../base\n{fields}")),
    ])
}

fn json_patch(target: &str, operation: &str) -> String {
    format!("patches:\n- target: {{{target}}}\n  patch: |\n    - {{{operation}}}\n")
}

fn object<'a>(scenario: &'a Scenario, kind: &str) -> &'a Value {
    &scenario.manifests.iter().find(|it| it.kind.name() == kind).expect("the kind").value
}

#[test]
fn each_field_changes_the_objects_as_it_does_in_kustomize() {
    let containers = "/spec/template/spec/containers";
    let of_job = |spec: &str| {
        format!(
            "patches:\n- target: {{kind: Job}}\n  patch: '{{kind: Any, spec: {{template: {{spec: {spec}}}}}}}'"
        )
    };
    for (fields, kind, pointer, expected) in [
        ("namespace: lab".into(), "LocalQueue", "/metadata/namespace", json!("lab")),
        ("Namespace: lab".into(), "Job", "/metadata/namespace", json!("lab")),
        ("labels: [{pairs: {a: b}}]".into(), "ClusterQueue", "/metadata/labels/a", json!("b")),
        ("labels: [{pairs: {a: b}}]".into(), "Job", "/spec/template/metadata", Value::Null),
        ("commonLabels: {a: b}".into(), "Job", "/spec/template/metadata/labels/a", json!("b")),
        ("commonAnnotations: {a: '1'}".into(), "Job", "/metadata/annotations/a", json!("1")),
        (
            json_patch("name: res.*", "op: replace, path: /spec/cohortName, value: all"),
            "ClusterQueue",
            "/spec/cohortName",
            json!("all"),
        ),
        (
            json_patch("kind: Job", "op: add, path: /metadata/annotations/a~1b, value: c"),
            "Job",
            "/metadata/annotations/a~1b",
            json!("c"),
        ),
        (
            json_patch("kind: Job", &format!("op: remove, path: {containers}/-1")),
            "Job",
            &*format!("{containers}/1"),
            Value::Null,
        ),
        (
            json_patch(
                "labelSelector: 'kueue.x-k8s.io/queue-name in (a, training),!b'",
                "op: add, path: /spec/parallelism, value: 3",
            ),
            "Job",
            "/spec/parallelism",
            json!(3),
        ),
        (
            format!("patches: [{{patch: '{{{QUEUE}, spec: {{namespaceSelector: null}}}}'}}]"),
            "ClusterQueue",
            "/spec/namespaceSelector",
            Value::Null,
        ),
        (
            format!("patchesStrategicMerge: ['{{{QUEUE}, spec: {{stopPolicy: Hold}}}}']"),
            "ClusterQueue",
            "/spec/stopPolicy",
            json!("Hold"),
        ),
        (
            of_job("{containers: [{name: main, resources: {limits: {cpu: 4}}}]}"),
            "Job",
            &*format!("{containers}/0/resources/limits"),
            json!({"cpu": 4, "memory": "1Gi"}),
        ),
        (
            of_job("{containers: [{name: main, $patch: delete}]}"),
            "Job",
            containers,
            json!([{"name": "logs", "image": "logs"}]),
        ),
    ] {
        let scenario = clean(overlay(&fields).load("prod"));
        assert_eq!(
            object(&scenario, kind).pointer(pointer).unwrap_or(&Value::Null),
            &expected,
            "{fields}"
        );
    }
}

#[test]
fn components_and_patch_files_apply_and_are_no_manifests_themselves() {
    let folder =
        overlay("components: [../held]\npatchesJson6902: [{target: {kind: Job}, path: wide.json}]");
    folder.write("prod/wide.json", r#"[{"op": "add", "path": "/spec/parallelism", "value": 8}]"#);
    folder.write("held/kustomization.yaml", "kind: Component\npatches: [{path: ../hold.yaml}]");
    folder.write("hold.yaml", format!("{{{QUEUE}, spec: {{stopPolicy: Hold}}}}"));
    for path in ["", "prod", "prod/kustomization.yaml"] {
        let scenario = clean(folder.load(path));
        assert_eq!(names(&scenario), ["train", "research", "training", "urgent"]);
        assert_eq!(object(&scenario, "Job")["spec"]["parallelism"], 8);
        assert_eq!(object(&scenario, "ClusterQueue")["spec"]["stopPolicy"], "Hold");
    }
}

#[test]
fn references_follow_a_prefix_where_a_configuration_declares_them() {
    let folder = overlay("namePrefix: eu-\nnameSuffix: -1\nconfigurations: [names.yaml]");
    folder.write(
        "prod/names.yaml",
        r"nameReference:
- {kind: ClusterQueue, fieldSpecs: [{kind: LocalQueue, path: spec/clusterQueue}]}
- {kind: LocalQueue, fieldSpecs: [{path: metadata/labels/kueue.x-k8s.io\/queue-name}]}",
    );
    let scenario = clean(folder.load("prod"));
    assert_eq!(object(&scenario, "LocalQueue")["spec"]["clusterQueue"], "eu-research-1");
    assert_eq!(
        object(&scenario, "Job")["metadata"]["labels"]["kueue.x-k8s.io/queue-name"],
        "eu-training-1"
    );
}

#[test]
fn a_mistake_is_shown_in_the_file_that_has_it() {
    let folder =
        overlay(&json_patch("kind: ClusterQueue", "op: add, path: /spec/stopPolicy, value: Halt"));
    folder.write("base/queues.yaml", QUEUES.replace("value: 100", "value: high"));
    insta::assert_snapshot!(folder.said("prod"), @"
    error: ClusterQueue research: spec.stopPolicy: `Halt` is not one of `None`, `Hold`, `HoldAndDrain`
     --> prod/kustomization.yaml:6:41
    error: WorkloadPriorityClass urgent: value: expected a whole number, found the string `high`
      --> base/queues.yaml:14:1
    ");
}

#[test]
fn what_kustomize_refuses_is_an_error_at_its_line() {
    for (fields, message, line) in [
        ("- nowhere.yaml".into(), "there is no file `nowhere.yaml`", 3),
        ("- ..".into(), "has no kustomization.yaml", 3),
        ("- ../prod".into(), "form a cycle", 3),
        ("patchs: []".into(), "did you mean `patches`?", 3),
        ("patches: {path: a}".into(), "must be a list", 3),
        (json_patch("name: '*'", "op: remove, path: /spec"), "not a regular expression", 4),
        (json_patch("kind: Job", "op: remove, path: /spec/none"), "fails on Job `train`", 6),
        (json_patch("kind: Job", "op: rename, path: /spec"), "not an operation", 6),
        (json_patch("kind: Job", "op: ["), "invalid syntax", 6),
        ("patches: [{patch: '{kind: Job, metadata: {name: x}}'}]".into(), "has none", 3),
    ] {
        let said = overlay(&fields).said("");
        let place = format!("--> prod/kustomization.yaml:{line}:");
        assert!(
            said.starts_with("error") && said.contains(message) && said.contains(&place),
            "{fields}\n{said}"
        );
    }
}

#[test]
fn what_is_not_applied_is_named_in_a_warning_and_a_caveat() {
    let folder = overlay(
        "- https://token@example.com/kueue?ref=v1\nreplacements: [{path: r.yaml}]\nimages: [{name: a}]",
    );
    folder.write("prod/forgotten.yaml", QUEUES);
    folder.write("prod/spare/kustomization.yaml", "resources: []");
    insta::assert_snapshot!(folder.said("prod"), @"
    warning: prod/spare/kustomization.yaml is not applied, since the kustomization above it does not use it
     = help: list its folder under `resources`, or give that folder as the path
    warning: no kustomization lists this file, so it is left out
     --> prod/forgotten.yaml:1:13
      = help: list it under `resources`, or give it as a path of its own
    warning: quotum does not apply the remote base example.com/kueue?ref=v1 of a kustomization
     --> prod/kustomization.yaml:3:3
      = help: pipe in the output of `kubectl kustomize`
    warning: quotum does not apply `replacements` of a kustomization
     --> prod/kustomization.yaml:4:1
      = help: pipe in the output of `kubectl kustomize`
    caveat: The file prod/forgotten.yaml is left out, since no kustomization lists it
    caveat: The kustomization prod/spare/kustomization.yaml is not applied
    caveat: In prod/kustomization.yaml, `replacements` is not applied
    caveat: In prod/kustomization.yaml, the remote base example.com/kueue?ref=v1 is not applied
    ");
    assert_eq!(folder.load("prod").scenario.manifests.len(), 4);
}

#[test]
fn overlays_that_differ_in_one_object_cannot_be_read_together() {
    let folder =
        overlay(&json_patch("kind: ClusterQueue", "op: add, path: /spec/cohortName, value: a"));
    folder.write("dev/kustomization.yaml", "resources: [../base]");
    insta::assert_snapshot!(folder.said(""), @"
    error: the overlays dev and prod differ in ClusterQueue research, so they are not for one cluster
     --> prod/kustomization.yaml:1:1
      = help: give the folder of the one that is meant, such as dev
    ");
}

#[test]
fn overlays_for_several_namespaces_add_up() {
    let folder = overlay("namespace: speech");
    folder.write("dev/kustomization.yaml", "resources: [../base]\nnamespace: text");
    assert_eq!(
        names(&clean(folder.load(""))),
        ["train", "research", "training", "urgent", "train", "training"]
    );
    folder.write("dev/kustomization.yaml", "resources: [../base]\nnamePrefix: second-");
    assert!(
        folder
            .said("")
            .contains("caveat: The overlays dev and prod make ClusterQueues from one base")
    );
}

#[test]
fn a_change_is_built_too() {
    let folder = overlay("namespace: lab");
    let [manifests, change] = ["base", "prod"].map(|it| [folder.path(it)]);
    let scenario =
        clean(Inputs { manifests: &manifests, change: &change, ..Inputs::default() }.load());
    let namespaces =
        [&scenario.manifests, &scenario.change].map(|it| &it[0].value["metadata"]["namespace"]);
    assert_eq!(namespaces, ["vision", "lab"]);
}

#[test]
fn an_edit_of_a_base_changes_the_fingerprint_of_its_overlay() {
    let folder = overlay("");
    let before = fingerprint(&[folder.path("prod")]);
    folder.write("base/job.yaml", "");
    assert_ne!(fingerprint(&[folder.path("prod")]), before);
}

#[test]
fn kustomizations_have_a_greatest_depth_and_size() {
    let chain = |depth: usize, uses: usize| {
        let folder = Folder::of(&[("0/kustomization.yaml", "resources: []")]);
        for level in 1..depth {
            let bases = format!("- ../{}\n", level - 1).repeat(uses);
            folder.write(&format!("{level}/kustomization.yaml"), format!("resources:\n{bases}"));
        }
        folder.said("")
    };
    assert!(chain(MAX_KUSTOMIZATION_DEPTH + 1, 1).contains("nest more than 64 deep"));
    assert!(chain(40, 2).contains("expand to more than 2000000 values"));
    let copies = "    - {op: copy, from: /spec, path: /spec/again}\n".repeat(200);
    let fields = json_patch("kind: Job", "op: test, path: /kind, value: Job") + &copies;
    assert!(overlay(&fields).said("").contains("nest more than 128 levels"));
}

#[test]
fn of_a_repeated_field_the_last_counts_with_a_warning() {
    let loaded = overlay("namespace: first\nnamespace: last").load("prod");
    assert_eq!(object(&loaded.scenario, "Job")["metadata"]["namespace"], "last");
    assert!(crate::brief(&loaded).starts_with("warning: `namespace` is also on line 4"));
}
