//! Reading a pod's status, in which everything is optional.

use k8s_openapi::api::core::v1::Pod;

pub fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

/// Whether a pod in this phase has ended, and so holds no resources.
pub fn has_ended(phase: Option<&str>) -> bool {
    matches!(phase, Some("Succeeded" | "Failed"))
}
