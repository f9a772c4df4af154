//! What a snapshot keeps of a cluster's objects, and the Configuration that it gets from them.

use quotum_answers::{add_feature_gates, configuration_among};
use serde_json::{Value, json};

const ENTRY: &str = "controller_manager_config.yaml";

fn config_map(name: &str, day: u8, key: &str, settings: &str) -> Value {
    let metadata = json!({"name": name, "resourceVersion": "1", "creationTimestamp": format!("2026-01-0{day}T00:00:00Z")});
    let text =
        format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n{settings}");
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: text, "token": "private"}})
}

#[test]
fn quotums_own_counts_and_otherwise_the_newest() {
    let mut maps = vec![
        config_map("kueue-manager-config-b7", 1, ENTRY, "namespace: older"),
        config_map("prod-kueue-manager-config-a2", 2, ENTRY, "namespace: newer"),
        config_map("unrelated", 3, "notes", "namespace: unrelated"),
    ];
    let namespaces = |maps: &[Value]| {
        Value::from_iter(configuration_among(maps, &[]).iter().map(|it| it["namespace"].clone()))
    };
    assert_eq!(namespaces(&maps), json!(["newer"]));
    maps.push(config_map("quotum", 1, "config.yaml", "namespace: own"));
    assert_eq!(namespaces(&maps), json!(["own"]));
}

#[test]
fn a_setting_that_cannot_be_read_is_named_by_whoever_reads_the_snapshot() {
    let map =
        config_map("kueue-manager-config", 1, ENTRY, "manageJobsWithoutQueueName: true\nfuture: 1");
    let documents = configuration_among(&[map], &[]);
    assert!(!json!(documents).to_string().contains("private"));
    let scenario = crate::scenario::read(&documents).scenario;
    assert!(scenario.configuration.unwrap().manage_jobs_without_queue_name);
    assert_eq!(scenario.caveats, ["The setting future is not applied: quotum does not know it"]);
}

#[test]
fn the_flags_of_kueues_container_are_kept_as_feature_gates() {
    let container = json!({"image": "registry.example/kueue:v0", "args": ["--feature-gates=DisableWaitForPodsReady=true"]});
    let mut documents = Vec::new();
    add_feature_gates(
        &mut documents,
        &[json!({"spec": {"template": {"spec": {"containers": [container]}}}})],
    );
    let configuration = crate::scenario::read(&documents).scenario.configuration.unwrap();
    assert_eq!(configuration.effective_wait_for_pods_ready(), None);
}

#[test]
fn policies_and_deadlines_are_kept() {
    use quotum_api::annotations::{ACTIVE_DEADLINE, CHECKPOINT_EVERY, EVICTABLE};
    let keys = [ACTIVE_DEADLINE, CHECKPOINT_EVERY, EVICTABLE].into_iter();
    let annotations = Value::from_iter(keys.chain(quotum_api::policies::KEYS).map(|it| (it, "1")));
    let kept =
        json!({"metadata": {"annotations": annotations}, "spec": {"activeDeadlineSeconds": 60}});
    let mut object = kept.clone();
    object["metadata"]["annotations"]["example.com/token"] = "private".into();
    quotum_answers::strip(&mut object);
    assert_eq!(object, kept);
}
