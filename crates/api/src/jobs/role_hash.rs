//! The hash that names a pod's role, and so its pod set.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::tensor_fusion;

/// The hash of what a pod needs of a node. It is Kueue's, which gates a replacement pod whose hash is not its group's.
pub(super) fn role_hash(pod: &Value) -> String {
    let spec = &pod["spec"];
    let containers = |field: &str| {
        let shape = |it: &Value| json!({"ports": it["ports"], "resources": {"requests": it["resources"]["requests"]}});
        spec[field].as_array().map(|all| all.iter().map(shape).collect::<Vec<_>>())
    };
    let mut shape = json!({"containers": containers("containers"), "initContainers": containers("initContainers")});
    let fields = "affinity nodeSelector overhead priority resourceClaims runtimeClassName tolerations topologySpreadConstraints";
    fields.split(' ').for_each(|field| shape[field] = spec[field].clone());
    if let Some(resources) = spec.get("resources") {
        shape["resources"] = resources["requests"].clone();
    }

    let mut whole = json!({"spec": shape});
    for key in tensor_fusion::names::ASKING {
        pod["metadata"]["annotations"].get(key).into_iter().for_each(|it| whole[key] = it.clone());
    }
    Sha256::digest(as_go_writes(&whole, ""))[..4].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A value as JSON, with the fields of Kubernetes' structures in Go's order. `field` is the name that it is under.
fn as_go_writes(value: &Value, field: &str) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|it| as_go_writes(it, field)).collect();
            format!("[{}]", items.join(","))
        }
        Value::Object(map) => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| {
                (field_order(field).split(' ').position(|it| it == *key), *key)
            });
            let entries =
                entries.iter().map(|(key, it)| format!("{}:{}", json!(key), as_go_writes(it, key)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
        }
        _ => value.to_string(),
    }
}

/// The order of the fields of the structures under a name. Empty where it is the alphabet's, as it is for maps.
fn field_order(field: &str) -> &'static str {
    match field {
        "ports" => "name hostPort containerPort protocol hostIP",
        "tolerations" => "key operator value effect tolerationSeconds",
        "nodeAffinity" | "podAffinity" | "podAntiAffinity" => {
            "requiredDuringSchedulingIgnoredDuringExecution preferredDuringSchedulingIgnoredDuringExecution"
        }
        "preferredDuringSchedulingIgnoredDuringExecution" => "weight preference podAffinityTerm",
        "requiredDuringSchedulingIgnoredDuringExecution" | "podAffinityTerm" => {
            "labelSelector namespaces topologyKey namespaceSelector matchLabelKeys mismatchLabelKeys"
        }
        "labelSelector" | "namespaceSelector" => "matchLabels matchExpressions",
        "topologySpreadConstraints" => {
            "maxSkew topologyKey whenUnsatisfiable labelSelector minDomains nodeAffinityPolicy nodeTaintsPolicy matchLabelKeys"
        }
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Kueue v0.19.2 gives both of these hashes.
    #[test]
    fn a_role_has_the_hash_that_kueue_gives_it() {
        let tolerations = ["not-ready", "unreachable"].map(|it| {
            json!({"key": format!("node.kubernetes.io/{it}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
        });
        let containers = json!([{"resources": {"requests": {"cpu": "1"}}}]);
        let plain = json!({"containers": containers, "priority": 0, "tolerations": tolerations});
        assert_eq!(role_hash(&json!({"spec": plain})), "4b0469f7");

        let node_affinity = json!({
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]}]},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}}],
        });
        let anti_affinity = json!({
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 2, "podAffinityTerm": {"topologyKey": "rack", "namespaceSelector": {}, "labelSelector": {"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "Exists"}]}}}],
        });
        let full = json!({
            "priority": 0,
            "runtimeClassName": "nvidia",
            "nodeSelector": {"zone": "a", "gpu": "h100"},
            "containers": [{"name": "main", "ports": [{"protocol": "TCP", "containerPort": 80, "name": "http"}], "resources": {"requests": {"nvidia.com/gpu": "1", "cpu": "500m"}}}],
            "initContainers": [{"name": "first"}],
            "tolerations": [{"key": "repair", "operator": "Equal", "value": "soon", "effect": "NoExecute", "tolerationSeconds": 300}],
            "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"a": "b"}}}],
            "affinity": {"nodeAffinity": node_affinity, "podAntiAffinity": anti_affinity},
        });
        assert_eq!(role_hash(&json!({"spec": full})), "583d9025");
    }
}
