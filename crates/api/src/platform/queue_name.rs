//! The rule that work in a managed namespace names a queue.

use serde_json::Value;

use super::ComponentSpec;
use crate::kueue::names::labels::QUEUE_NAME;
use crate::{FieldPath, Kind, Problem};

/// The kinds that have to name a queue: group, kind and resource.
pub const KINDS: [(&str, &str, &str); 9] = [
    ("", "Pod", "pods"),
    ("apps", "Deployment", "deployments"),
    ("apps", "StatefulSet", "statefulsets"),
    ("batch", "Job", "jobs"),
    ("kubeflow.org", "Notebook", "notebooks"),
    ("kubeflow.org", "PyTorchJob", "pytorchjobs"),
    ("ray.io", "RayCluster", "rayclusters"),
    ("ray.io", "RayJob", "rayjobs"),
    ("serving.kserve.io", "InferenceService", "inferenceservices"),
];

pub fn holds_for(group: &str, kind: &str) -> bool {
    KINDS.iter().any(|it| (it.0, it.1) == (group, kind))
}

/// Whether a new object in a managed namespace has to name a queue itself.
pub fn is_required_of(kind: Kind, object: &Value) -> bool {
    holds_for(kind.group(), kind.name()) && !is_part_of_another(object)
}

/// Why an object in a managed namespace is refused for naming no queue, if it is. `old` is null on creation. An object
/// that never named a queue may be older than the namespace's label, and stays editable.
pub fn problem(component: &ComponentSpec, old: &Value, new: &Value) -> Option<Problem> {
    let names_a_queue = |it: &Value| queue_of(it).is_some_and(|name| !name.is_empty());
    let is_exempt = !new["metadata"]["deletionTimestamp"].is_null()
        || (!old.is_null() && !names_a_queue(old))
        || is_part_of_another(new);
    if !component.is_active() || is_exempt || names_a_queue(new) {
        return None;
    }
    let message = match queue_of(new) {
        Some(_) => "must not be empty in a managed namespace",
        None => "is required in a managed namespace",
    };
    let path = FieldPath::root().key("metadata").key("labels").key(QUEUE_NAME);
    let hint = format!("name a LocalQueue, such as `{}`", component.local_queue());
    Some(Problem::new(path, message).with_hint(hint))
}

fn queue_of(object: &Value) -> Option<&str> {
    object["metadata"]["labels"][QUEUE_NAME].as_str()
}

/// Whether an object has a controller other than a CronJob. A CronJob is never queued itself, so its Jobs have to be.
fn is_part_of_another(object: &Value) -> bool {
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|it| it["controller"] == true && it["kind"] != "CronJob")
}
