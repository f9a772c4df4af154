//! What is kept of a cluster's objects.

use quotum_api::config::Configuration;
use quotum_api::{Kind, accept};
use serde_json::{Value, json};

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

/// The controller's Configuration, which is in a ConfigMap of its namespace. Without one, the
/// ClusterQueues at least show whether shares are fair.
pub fn configuration_among(config_maps: &[Value], objects: &[Value]) -> Option<Value> {
    let places =
        [("quotum", "config.yaml"), ("kueue-manager-config", "controller_manager_config.yaml")];
    let stored = places.into_iter().find_map(|(name, key)| {
        let text =
            config_maps.iter().find(|it| it["metadata"]["name"] == name)?["data"][key].as_str()?;
        quotum_input::load_text(&[(key, text)], &[]).scenario.configuration
    });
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
        None => return None,
    };
    (configuration["apiVersion"], configuration["kind"]) =
        (json!(Kind::Configuration.api_version()), json!("Configuration"));
    Some(accept(configuration).ok()??.value)
}
