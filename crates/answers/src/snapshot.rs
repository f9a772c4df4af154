//! What is kept of a cluster's objects.

use std::cmp::Reverse;

use quotum_api::config::Configuration;
use quotum_api::platform::names::CONFIG_MAP_ENTRY;
use quotum_api::{Kind, accept};
use quotum_input::Scenario;
use serde_json::{Value, json};

/// The key of the Configuration in quotum's own ConfigMap.
const OWN_ENTRY: &str = "config.yaml";
/// The fields that are left out of a snapshot, because secrets end up in them and no decision reads them.
const PRIVATE: [&str; 17] = [
    "env",
    "envFrom",
    "command",
    "args",
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "volumes",
    "volumeMounts",
    "runtimeEnvYAML",
    "entrypoint",
    "rayStartParams",
    "containerStatuses",
    "initContainerStatuses",
    "images",
    "managedFields",
];
const KEPT_ANNOTATIONS: [&str; 7] = [
    "opendatahub.io/managed",
    "kueue.x-k8s.io/",
    "quotum.dev/",
    "tensor-fusion.ai/",
    "mokka.nvidia.com/",
    "batch.kubernetes.io/",
    "leaderworkerset.sigs.k8s.io/",
];

/// Removes environments, commands, and the annotations that could repeat them.
pub fn strip(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !PRIVATE.contains(&&**key));
            for (key, field) in fields {
                match (&**key, field) {
                    ("annotations", Value::Object(all)) => {
                        all.retain(|key, _| KEPT_ANNOTATIONS.iter().any(|it| key.contains(it)));
                    }
                    ("labels" | "matchLabels" | "nodeLabels" | "nodeSelector" | "data", _) => {}
                    (_, field) => strip(field),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(strip),
        _ => {}
    }
}

/// The documents that give a snapshot the controller's Configuration, which is in one of `carriers`: the ConfigMaps
/// of its namespace, or an operator's object. Without one, the ClusterQueues at least show whether shares are fair.
///
/// The Configuration comes first. A carrier that cannot be read whole follows, so that every answer says what
/// is missing.
pub fn configuration_among(carriers: &[Value], objects: &[Value]) -> Vec<Value> {
    let mut carriers: Vec<_> = carriers.iter().map(with_only_settings).collect();
    // quotum's own counts before Kueue's, and kustomize leaves older ConfigMaps beside the one in use.
    carriers.sort_by_cached_key(|it| {
        let created = it["metadata"]["creationTimestamp"].as_str().map(str::to_owned);
        Reverse((!it["data"][OWN_ENTRY].is_null(), created))
    });
    let (stored, unread) = carriers.into_iter().find_map(read).unwrap_or_default();
    let has_shares = objects.iter().any(|it| {
        it["kind"] == Kind::ClusterQueue.name() && !it["status"]["fairSharing"].is_null()
    });
    let mut configuration = match stored {
        Some(stored) => json!(stored),
        None if has_shares => {
            let mut all = json!(Configuration::default());
            all["fairSharing"] = json!({"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]});
            all
        }
        None => return Vec::from_iter(unread),
    };
    (configuration["apiVersion"], configuration["kind"]) =
        (json!(Kind::Configuration.api_version()), json!("Configuration"));
    accept(configuration).ok().flatten().map(|it| it.value).into_iter().chain(unread).collect()
}

/// Sets in a snapshot's Configuration the feature gates that Kueue's Deployment has on its command line.
pub fn add_feature_gates(documents: &mut Vec<Value>, deployments: &[Value]) {
    for (name, is_on) in deployments.iter().flat_map(quotum_input::feature_gates_of) {
        let kind = Kind::Configuration;
        if documents.first().is_none_or(|it| it["kind"] != kind.name()) {
            documents.insert(0, json!({"apiVersion": kind.api_version(), "kind": kind.name()}));
        }
        documents[0]["featureGates"][name] = is_on.into();
    }
}

/// A carrier without the entries that are no Configuration, since those may be private.
fn with_only_settings(carrier: &Value) -> Value {
    let mut carrier = carrier.clone();
    strip(&mut carrier);
    carrier.as_object_mut().and_then(|it| it.remove("binaryData"));
    if let Some(data) = carrier.get_mut("data").and_then(Value::as_object_mut) {
        data.retain(|key, _| [OWN_ENTRY, CONFIG_MAP_ENTRY].contains(&key.as_str()));
    }
    carrier
}

/// The Configuration in a carrier, and the carrier if some of it is lost in that. Absent if it carries none.
fn read(carrier: Value) -> Option<(Option<Configuration>, Option<Value>)> {
    let Scenario { configuration, caveats, .. } =
        quotum_input::load_text(&[("carrier", &carrier.to_string())], &[]).scenario;
    let settings = configuration.iter().flat_map(Configuration::unhonoured);
    let is_whole = caveats.len() == settings.filter(|it| it.changes_decisions).count();
    (configuration.is_some() || !is_whole).then(|| (configuration, (!is_whole).then_some(carrier)))
}
