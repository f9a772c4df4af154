//! Folders that also hold the files of other programs.

use crate::{Folder, QUEUES, clean, names};

const OTHERS: [(&str, &str); 8] = [
    ("trainer.yaml", "epochs: 3\nkind: vision\nmetadata: {owner: me}\n"),
    (
        "patch.json",
        r#"[{"op": "add", "path": "/metadata/labels", "value": {"kueue.x-k8s.io/a": "b"}}]"#,
    ),
    ("tsconfig.json", "{\n  // kind of strict\n  \"strict\": true,,\n}"),
    ("ci/pipeline.yml", "kind: pipeline\nsteps: [{run: make}]\n---\n- another\n"),
    ("chart/Chart.yaml", "apiVersion: v2\nname: site\nversion: 1.0.0\n"),
    ("chart/values.yaml", "service: {kind: ClusterIP}\n"),
    (
        "chart/templates/ns.yaml",
        "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: \"{{ .Values.n }}\"\n",
    ),
    ("roles/service.yaml", "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ name }}\n"),
];

#[test]
fn the_files_of_other_programs_are_passed_over_unless_they_are_named() {
    let folder = Folder::of(&OTHERS);
    folder.write("queues.yaml", QUEUES);
    folder.write("latin1.yaml", b"greeting: caf\xe9\n");
    assert_eq!(names(&clean(folder.load(""))), ["research", "training", "urgent"]);
    for (path, _) in OTHERS.iter().filter(|it| it.0 != "chart/Chart.yaml") {
        assert!(folder.load(path).diagnostics.error_count() > 0, "{path}");
    }
}

#[test]
fn a_manifest_with_a_mistake_is_not_taken_for_another_programs_file() {
    let queue = QUEUES.split("---").next().unwrap();
    for (text, expected) in [
        (queue.replace("apiVersion: kueue.x-k8s.io/v1beta2\n", ""), "`apiVersion` is missing"),
        (queue.replace("kind: ClusterQueue\n", ""), "`kind` is missing"),
        (queue.lines().skip(2).collect::<Vec<_>>().join("\n"), "`kind` is missing"),
        (queue.replace("kind:", "Kind:"), "did you mean `kind`?"),
        (queue.replace("{}}", "{}"), "invalid syntax"),
        (queue.replace("spec:", "---\nspec:"), "`kind` is missing"),
        (format!("[{{{}}}]", queue.trim().replace('\n', ", ")), "not a Kubernetes object"),
        ("manageJobsWithoutQueueName: true".into(), "`kind` is missing"),
    ] {
        let said = Folder::of(&[("a.yaml", &crate::namespace("a")), ("b.yaml", &text)]).said("");
        assert!(said.contains(expected) && said.contains("--> b.yaml:"), "{text}\n{said}");
    }
}

#[test]
fn a_template_of_a_queue_is_reported() {
    let template =
        QUEUES.split("---").next().unwrap().replace("{name: research}", "\n  name: {{ team }}");
    let folder = Folder::of(&[
        ("a.yaml", QUEUES),
        ("chart/Chart.yaml", "apiVersion: v2\nname: site\n"),
        ("chart/templates/a.yaml", &template),
        ("chart/templates/b.yaml", &template),
        ("role/queue.yaml", &template),
    ]);
    insta::assert_snapshot!(folder.said(""), @"
    warning: the templates of this Helm chart are left out
     --> chart/templates/a.yaml:4:9
      = help: render it: helm template chart | quotum check -
    warning: this document is a template, and is left out
     --> role/queue.yaml:4:10
      = help: render it, and give the result
    caveat: The templates of the Helm chart in chart are left out
    caveat: The template in role/queue.yaml is left out
    ");
}
