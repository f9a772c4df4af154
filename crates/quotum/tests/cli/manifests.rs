//! `quotum manifests`. What it prints is tested on an API server.

use crate::Folder;

const HEADER: &str = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n";

#[test]
fn bad_options_print_nothing_and_say_why() {
    let folder = Folder::with(&[
        ("typo.yaml", &format!("{HEADER}namspace: queues")),
        ("placed.yaml", &format!("{HEADER}namespace: queues")),
        ("port.yaml", &format!("{HEADER}health: {{healthProbeBindAddress: '0'}}")),
        (
            "selector.yaml",
            &format!(
                "{HEADER}managedJobsNamespaceSelector:
  matchLabels: {{kubernetes.io/metadata.name: kueue-system}}"
            ),
        ),
        ("other.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: queues}"),
    ]);
    let mut transcript = String::new();
    for arguments in [
        "-n Queues",
        "--image=",
        "--webhook-url http://127.0.0.1:9443",
        "--config missing.yaml",
        "--config typo.yaml",
        "--config placed.yaml -n elsewhere",
        "--config port.yaml",
        "--config selector.yaml",
        "--config other.yaml",
    ] {
        let output = folder.quotum(&format!("manifests {arguments}")).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{arguments}");
        transcript += &format!("$ {arguments}\n{}", String::from_utf8_lossy(&output.stderr));
    }
    insta::assert_snapshot!(transcript);
}

#[test]
fn json_and_yaml_hold_the_same_objects() {
    let folder = Folder::with(&[]);
    let list: serde_json::Value =
        serde_json::from_str(&folder.stdout("manifests -o json")).unwrap();
    let documents: Vec<serde_json::Value> =
        serde_saphyr::from_multiple(&folder.stdout("manifests")).unwrap();
    assert!(list["items"].as_array() == Some(&documents));
}
