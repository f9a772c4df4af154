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
        "--parts leger",
        "--parts=",
        "--parts ledger,gpu-quota",
        "--parts ledger --visibility",
        "--parts admission --agent",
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

#[test]
fn each_crd_belongs_to_one_part() {
    let folder = Folder::with(&[]);
    let groups = |parts: &str| {
        let list = folder.stdout(&format!("manifests --crds -o json --parts {parts}"));
        let list: serde_json::Value = serde_json::from_str(&list).unwrap();
        let items = list["items"].as_array().unwrap().iter();
        let mut groups: Vec<_> = items.map(|it| it["spec"]["group"].as_str().unwrap()).collect();
        groups.dedup();
        groups.join(" ")
    };
    assert_eq!(groups("ledger"), "");
    assert_eq!(groups("fleet"), "mokka.nvidia.com");
    assert_eq!(groups("admission"), "kueue.x-k8s.io quotum.dev");
    assert_eq!(groups("gpu-quota,admission"), "kueue.x-k8s.io quotum.dev tensor-fusion.ai");
    let all = "--parts fleet,ledger,rightsizing,bootstrap,gpu-quota,admission";
    assert!(folder.stdout(&format!("manifests {all}")) == folder.stdout("manifests"));
}

#[test]
fn sharing_a_namespace_with_a_running_kueue_gets_a_warning() {
    let folder = Folder::with(&[]);
    for (flags, warns) in [("--parts ledger", true), ("--parts ledger -n own", false), ("", false)]
    {
        let output = folder.quotum(format!("manifests {flags}").trim()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{said}");
        assert_eq!(said.contains("every ConfigMap in kueue-system"), warns, "{flags}");
    }
}

#[test]
fn a_config_map_is_unpacked_and_its_ignored_settings_are_named() {
    let data = serde_json::json!({"controller_manager_config.yaml": format!("{HEADER}pprofBindAddress: ':1'")});
    let map = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: kueue}}\ndata: {data}");
    let folder = Folder::with(&[("map.yaml", &map)]);
    let output = folder.quotum("manifests --config map.yaml -o json").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("pprofBindAddress: quotum does not honour this setting"), "{said}");
    let list: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut items = list["items"].as_array().unwrap().iter();
    let text = items.find_map(|it| it["data"]["config.yaml"].as_str()).unwrap();
    let installed: serde_json::Value = serde_saphyr::from_str(text).unwrap();
    assert_eq!([&installed["kind"], &installed["pprofBindAddress"]], ["Configuration", ":1"]);
}

#[test]
fn feature_gates_of_the_flag_reach_the_controller_and_unhonoured_ones_are_named() {
    let gates = "featureGates: {PartialAdmission: true, PriorityBoost: true}";
    let folder = Folder::with(&[("config.yaml", &format!("{HEADER}{gates}"))]);
    let flag = "--feature-gates=PartialAdmission=false,Typo=true,TASBalancedPlacement=True,";
    let output = folder.quotum(&format!("manifests --config config.yaml {flag}")).output().unwrap();
    let [printed, said] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(printed.contains("PartialAdmission: false") && printed.contains("PriorityBoost: true"));
    assert_eq!(said.lines().count(), 2, "{said}");
    assert!(
        said.contains("Typo: quotum does not honour this setting: quotum knows no gate"),
        "{said}"
    );
    assert!(said.contains("TASBalancedPlacement: quotum does not honour"), "{said}");
    for flags in [
        "--feature-gates=PartialAdmission",
        "--feature-gates=VisibilityOnDemand=false --visibility",
    ] {
        let output = folder.quotum(&format!("manifests {flags}")).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    }
}
