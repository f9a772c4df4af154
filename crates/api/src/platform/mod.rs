//! Open Data Hub's `Kueue` component, and the kinds of other programs that it refers to.

mod component;
pub mod names;
pub mod queue_name;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value};

pub use component::*;

wire_types! {
    /// An object whose schema is another program's business.
    struct Foreign {
        metadata: ObjectMeta = default,
        spec: Map<String, Value> = default,
        status: Map<String, Value> = default,
    }
}

/// Whether a namespace with these labels gets a LocalQueue. `false` on either label overrides the other.
pub fn is_managed(labels: &BTreeMap<String, String>) -> bool {
    let values = names::MANAGED_LABELS.map(|it| labels.get(it).map(String::as_str));
    values.contains(&Some("true")) && !values.contains(&Some("false"))
}
