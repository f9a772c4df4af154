//! The registration of the webhooks.

mod admission;
mod created_by;

use quotum_api::installed::{QUOTUM, WEBHOOK_SERVICE};
use quotum_api::parts::Part;
use serde_json::{Value, json};

use crate::{Installation, object};

pub(crate) const SERVICE_PORT: u16 = 443;

pub(crate) fn all(installation: &Installation) -> Vec<Value> {
    let (mut mutating, mut validating) = Default::default();
    if installation.has(Part::Admission) {
        (mutating, validating) = admission::hooks(installation);
    }
    if installation.has(Part::Ledger) {
        mutating.extend(created_by::hooks(installation));
    }
    [("MutatingWebhookConfiguration", mutating), ("ValidatingWebhookConfiguration", validating)]
        .into_iter()
        .filter(|(_, hooks)| !hooks.is_empty())
        .map(|(kind, hooks)| {
            object("admissionregistration.k8s.io/v1", kind, QUOTUM, json!({"webhooks": hooks}))
        })
        .collect()
}

/// A webhook's `clientConfig`. It has no `caBundle`, so that applying it again keeps the one that the controller put
/// there.
pub(crate) fn client_config(installation: &Installation, path: &str) -> Value {
    match &installation.options.webhook_url {
        Some(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
        None => json!({"service": {
            "namespace": installation.namespace,
            "name": WEBHOOK_SERVICE,
            "port": SERVICE_PORT,
            "path": path,
        }}),
    }
}

/// The selector of every namespace but those that quotum needs in order to start.
fn tenant_namespaces(installation: &Installation) -> Value {
    json!({"matchExpressions": [{
        "key": "kubernetes.io/metadata.name",
        "operator": "NotIn",
        "values": ["kube-system", installation.namespace],
    }]})
}
