//! The forms in which Kueue's Configuration is carried.

use quotum_input::{Inputs, load_text};
use serde_json::{Value, json};

use crate::{Folder, QUEUES, clean, manifests, said};

const FAIR: &str = "\
apiVersion: config.kueue.x-k8s.io/v1beta1
kind: Configuration
fairSharing: {enable: true}
";
const ENTRY: &str = "controller_manager_config.yaml";

fn config_map(name: &str, key: &str, text: &str) -> String {
    let indented: String = text.lines().map(|it| format!("    {it}\n")).collect();
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  {key}: |\n{indented}"
    )
}

fn deployment(args: Value) -> String {
    let containers =
        json!([{"name": "manager", "image": "registry.example/kueue:v0", "args": args}]);
    let spec = json!({"template": {"spec": {"containers": containers}}});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "kueue"}, "spec": spec})
    )
}

#[test]
fn a_configuration_counts_in_every_form() {
    let values = json!({"managerConfig": {"controllerManagerConfigYaml": FAIR}});
    let release = |api_version, kind, spec| {
        json!({"apiVersion": api_version, "kind": kind, "spec": spec}).to_string()
    };
    let parameter = json!({"name": "managerConfig.controllerManagerConfigYaml", "value": FAIR});
    let generator =
        format!("configMapGenerator: [{{name: manager-config, files: [{ENTRY}=../fair.txt]}}]");
    for (path, text) in [
        ("a.yaml", config_map("kueue-manager-config", ENTRY, FAIR)),
        ("a.yaml", config_map("prod-kueue-manager-config-7h2k9", ENTRY, FAIR)),
        ("a.yaml", config_map("quotum", "config.yaml", FAIR)),
        ("values.yaml", values.to_string()),
        ("values.yaml", json!({"kueue": values}).to_string()),
        ("values.yaml", json!({"config": FAIR}).to_string()),
        ("a.yaml", release("helm.toolkit.fluxcd.io/v2", "HelmRelease", json!({"values": values}))),
        (
            "a.yaml",
            release(
                "argoproj.io/v1alpha1",
                "Application",
                json!({"source": {"helm": {"values": values.to_string()}}}),
            ),
        ),
        ("a.yaml", config_map("kueue-values", "values.yaml", &values.to_string())),
        (
            "a.yaml",
            release(
                "argoproj.io/v1alpha1",
                "Application",
                json!({"sources": [{"helm": {"parameters": [parameter]}}]}),
            ),
        ),
        ("kueue/kustomization.yaml", generator),
    ] {
        let folder = Folder::of(&[(path, &text), ("fair.txt", FAIR)]);
        for given in ["", path] {
            let configuration = clean(folder.load(given)).configuration.expect(&text);
            assert_eq!(configuration.fair_sharing.expect(&text).preemption_strategies.len(), 2);
        }
    }
    let jobsets = config_map("jobset", ENTRY, "apiVersion: config.jobset.x-k8s.io/v1alpha1");
    assert_eq!(clean(manifests(&(QUEUES.to_owned() + &jobsets))).configuration, None);
}

#[test]
fn a_patch_for_the_config_map_of_a_remote_base_counts() {
    let folder = Folder::of(&[
        (
            "kustomization.yaml",
            "resources: [https://example.com/kueue.yaml]\npatches: [{path: map.yaml}]",
        ),
        ("map.yaml", &config_map("kueue-manager-config", ENTRY, FAIR)),
    ]);
    assert!(folder.load("").scenario.configuration.unwrap().fair_sharing.is_some());
}

#[test]
fn a_mistake_is_shown_inside_the_config_map_and_is_a_warning_from_a_cluster() {
    let map = config_map("kueue-manager-config", ENTRY, &format!("{FAIR}futureField: 1"));
    insta::assert_snapshot!(said(&manifests(&map)), @"
    error: Configuration: futureField: unknown field `futureField`
      --> in.yaml:10:5
    ");
    let loaded = manifests(&map.replace("{name:", "{resourceVersion: '1', name:"));
    assert_eq!(loaded.diagnostics.error_count(), 0);
    assert_eq!(
        loaded.scenario.caveats,
        ["The setting futureField is not applied: quotum does not know it"]
    );
    assert!(loaded.scenario.configuration.unwrap().fair_sharing.is_some());
}

#[test]
fn quotums_config_map_counts_before_kueues() {
    let unfair = FAIR.replace("true", "false");
    let loaded = manifests(
        &(config_map("kueue-manager-config", ENTRY, FAIR)
            + &config_map("quotum", "config.yaml", &unfair)),
    );
    insta::assert_snapshot!(said(&loaded), @"
    warning: Configuration: it differs from the one at in.yaml:16, which counts in its place
     --> in.yaml:7:5
    caveat: The Configuration at in.yaml:7 is not applied, since the one at in.yaml:16 is
    ");
    assert_eq!(loaded.scenario.configuration.unwrap().fair_sharing, None);
}

#[test]
fn the_operators_object_is_converted_and_the_rest_of_it_is_named() {
    let loaded = manifests(
        "\
apiVersion: kueue.openshift.io/v1
kind: Kueue
metadata: {name: cluster}
spec:
  config:
    integrations: {frameworks: [BatchJob, RayJob]}
    workloadManagement: {labelPolicy: None}
    gangScheduling: {policy: ByWorkload, byWorkload: {admission: Sequential}}
    preemption: {preemptionPolicy: FairSharing}
    resources: {deviceClassMappings: []}
",
    );
    assert_eq!(
        loaded.scenario.caveats,
        ["Kueue cluster: spec.config.resources.deviceClassMappings is not applied"]
    );
    let configuration = loaded.scenario.configuration.unwrap();
    assert_eq!(configuration.integrations.frameworks, ["batch/job", "ray.io/rayjob"]);
    assert!(configuration.manage_jobs_without_queue_name && configuration.fair_sharing.is_some());
    assert!(configuration.effective_wait_for_pods_ready().unwrap().block_admission);
}

#[test]
fn feature_gates_count_from_flags_and_helm_values_and_outlast_a_new_configuration() {
    let gate = "DisableWaitForPodsReady";
    let values = json!({"controllerManager": {"featureGates": [{"name": gate, "enabled": true}]}});
    let newer = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration";
    for text in [
        deployment(json!([format!("--feature-gates=PartialAdmission=true,{gate}=true")])),
        deployment(json!(["--feature-gates", format!("{gate}=true")])),
        deployment(json!([format!("-feature-gates={gate}=true")])),
        values.to_string(),
    ] {
        let folder = Folder::of(&[("now/a.yaml", &text), ("new.yaml", newer)]);
        let [manifests, change] = ["now", "new.yaml"].map(|it| [folder.path(it)]);
        let scenario =
            clean(Inputs { manifests: &manifests, change: &change, ..Inputs::default() }.load());
        for configuration in [scenario.configuration, scenario.changed_configuration] {
            assert_eq!(configuration.unwrap().effective_wait_for_pods_ready(), None, "{text}");
        }
    }
}

#[test]
fn an_ignored_setting_is_a_caveat_only_if_it_changes_decisions() {
    let text = "\
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
pprofBindAddress: localhost:8083
featureGates: {PartialAdmission: true, MultiKueue: false, LendingLimit: false, MadeUp: true}
";
    let mut loaded = load_text(&[("in.yaml", text)], &[]);
    insta::assert_snapshot!(said(&loaded), @"
    warning: Configuration: featureGates.LendingLimit: quotum does not honour this setting: quotum behaves as if the gate were on
     --> in.yaml:4:59
    warning: Configuration: featureGates.MadeUp: quotum does not honour this setting: quotum knows no gate of this name
     --> in.yaml:4:80
    caveat: The setting featureGates.LendingLimit is not applied: quotum behaves as if the gate were on
    caveat: The setting featureGates.MadeUp is not applied: quotum knows no gate of this name
    ");
    loaded.diagnostics.include_review();
    assert_eq!(loaded.diagnostics.warning_count(), 3);
    assert!(
        said(&loaded)
            .contains("Configuration: pprofBindAddress: quotum does not honour this setting")
    );
}

#[test]
fn weights_without_any_configuration_are_a_caveat() {
    let weighted = QUEUES.replace("namespaceSelector: {}", "fairSharing: {weight: 2}");
    let caveat =
        "Queues have settings for fairSharing, which is off because the input has no Configuration";
    assert_eq!(said(&manifests(&weighted)), format!("\ncaveat: {caveat}"));
    clean(manifests(&format!("{weighted}---\n{FAIR}")));
}
