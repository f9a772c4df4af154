//! The server's record of who owns each field, which is left unread unless it needs repair.

use quotum_api::{Kind, Object};
use serde_json::{Value, json};

/// The version of Workloads that Kueue's CRD lists, and that quotum's lists only if asked to.
pub const OLD_VERSION: &str = "kueue.x-k8s.io/v1beta1";

/// Whether an object's managed fields may be needed, judging by the server's JSON.
pub(crate) fn are_needed(kind: Kind, json: &str) -> bool {
    match kind {
        // They show whether TensorFusion writes its status.
        Kind::GpuResourceQuota => true,
        Kind::Workload => json.contains(OLD_VERSION),
        _ => false,
    }
}

/// Whether the object is a Workload with managed fields at [`OLD_VERSION`].
pub fn name_old_version(object: &Object) -> bool {
    let mut entries = object.metadata().managed_fields.iter().flatten();
    object.kind() == Kind::Workload
        && entries.any(|it| it.api_version.as_deref() == Some(OLD_VERSION))
}

/// The merge patch that moves a Workload's managed fields to the stored version, if any need it.
/// Dropping the entries would repair it too, but no later apply can clear a field without an owner.
pub fn relabel(object: &mut Value) -> Option<Value> {
    let api_version = Kind::Workload.api_version();
    let version = object.pointer("/metadata/resourceVersion")?.clone();
    let entries = object.pointer_mut("/metadata/managedFields")?.as_array_mut()?;
    let versions = entries.iter_mut().filter_map(|entry| entry.get_mut("apiVersion"));
    let changed =
        versions.filter(|it| *it != api_version).map(|it| *it = api_version.into()).count();
    (changed > 0)
        .then(|| json!({"metadata": {"resourceVersion": version, "managedFields": entries}}))
}
