//! The API server: its store, its webhooks, and the defaults and patches that it works out.

pub mod dump;
mod newer_status;
mod packed;
mod relations;
mod store;
mod webhooks;

use quotum_api::Kind;
use quotum_api::kueue::names::{HOSTNAME_LABEL, OS_LABEL};
use quotum_api::merge_patch;
use quotum_usage::Quota;
use serde_json::{Value, json};

use store::set_default;
pub use store::{Changed, Store};
pub use webhooks::{Webhooks, admit_gpu_pod, asks_for_gpus, has_gpu_quota, mutate};

pub fn is_from_a_cluster(object: &Value) -> bool {
    !object["metadata"]["resourceVersion"].is_null()
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// Fills in the defaults that bear on admission.
pub fn fill_defaults(kind: Kind, object: &mut Value) {
    match kind {
        Kind::Namespace => {
            let meta = &mut object["metadata"];
            meta["labels"]["kubernetes.io/metadata.name"] = meta["name"].clone();
        }
        Kind::Job if object["spec"]["parallelism"].is_null() => {
            object["spec"]["parallelism"] = 1.into();
            set_default(&mut object["spec"]["completions"], 1.into());
        }
        // What a kubelet would report.
        Kind::Node if !is_from_a_cluster(object) => {
            let name = object["metadata"]["name"].clone();
            set_default(&mut object["metadata"]["labels"][HOSTNAME_LABEL], name);
            set_default(&mut object["metadata"]["labels"][OS_LABEL], "linux".into());
            let status = &mut object["status"];
            let capacity = status["capacity"].clone();
            set_default(&mut status["allocatable"], capacity);
            set_default(&mut status["allocatable"]["pods"], "110".into());
            set_default(&mut status["conditions"], json!([{"type": "Ready", "status": "True"}]));
        }
        Kind::LimitRange => {
            let items = object.pointer_mut("/spec/limits").and_then(Value::as_array_mut);
            for item in items.into_iter().flatten().filter(|item| item["type"] == "Container") {
                for (to, from) in
                    [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")]
                {
                    for (resource, amount) in item[from].as_object().cloned().unwrap_or_default() {
                        set_default(&mut item[to][resource], amount);
                    }
                }
            }
        }
        _ => {}
    }
}

/// The merge patch from one document to a later one for the same object. Like `kubectl apply`, it
/// leaves alone what controllers have added since.
pub fn patch_between(kind: Kind, old: &Value, new: &Value) -> Value {
    let has_own_status =
        matches!(kind, Kind::Node | Kind::AdmissionCheck | Kind::Namespace | Kind::ResourceQuota)
            || kind.is_job();
    let applied = |document: &Value| {
        let mut fields = document.as_object().cloned().unwrap_or_default();
        fields.retain(|field, _| field != "status" || has_own_status);
        let part = |name: &str| document["metadata"].get(name).cloned().unwrap_or(json!({}));
        fields.insert(
            "metadata".into(),
            json!({"labels": part("labels"), "annotations": part("annotations")}),
        );
        Value::Object(fields)
    };
    merge_patch::between(&applied(old), &applied(new))
}

/// Undoes rightsizing's cuts when a quota's document is applied again, which sets every amount that it names, even one
/// that has not changed.
pub fn undo_cuts(kind: Kind, object: &mut Value, document: &Value) {
    if Quota::KINDS.contains(&kind)
        && let Some(spec) = document.get("spec")
    {
        json_patch::merge(&mut object["spec"], spec);
    }
}

/// The status patch with which Kubernetes' quota controller copies a ResourceQuota's `spec.hard`.
pub fn follow_hard_limits(quota: &Value) -> Option<Value> {
    let (shown, hard) = (quota["status"].get("hard")?, quota["spec"].get("hard")?);
    (shown != hard).then(|| json!({"hard": merge_patch::between(shown, hard)}))
}
