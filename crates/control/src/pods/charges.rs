//! The annotation in which a Workload keeps what its pods are charged beyond their templates.
//!
//! The templates themselves stay as the job has them, since Kueue stops a job whose Workload differs.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quotum_api::annotations::POD_CHARGES;
use quotum_api::meta::annotation;
use quotum_pods::ResourceList;
use serde::{Deserialize, Serialize};
use serde_json::json;

const VERSION: u32 = 1;

/// The least charge of one pod, by the name of its pod set.
pub(crate) type PodCharges = BTreeMap<String, ResourceList>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u32,
    pod_sets: PodCharges,
}

/// The charges in a Workload's annotation. Absent if this release cannot read it, and so must leave it alone.
pub(crate) fn read_charges(meta: &ObjectMeta) -> Option<PodCharges> {
    let Some(text) = annotation(meta, POD_CHARGES) else { return Some(PodCharges::new()) };
    let stored: Stored = serde_json::from_str(text).ok()?;
    (stored.version == VERSION).then_some(stored.pod_sets)
}

/// The value of the `POD_CHARGES` annotation. Absent if there are no charges.
pub(crate) fn write_charges(pod_sets: PodCharges) -> Option<String> {
    (!pod_sets.is_empty()).then(|| json!(Stored { version: VERSION, pod_sets }).to_string())
}
