//! The registration of the admission webhooks.
//!
//! They fail closed, so each is scoped to what quotum manages: an outage blocks nothing else.

use quotum_api::Kind;
use quotum_api::kueue::names::labels::QUEUE_NAME;
use serde_json::{Value, json};

use crate::names::{QUOTUM, WEBHOOK_SERVICE};
use crate::{Installation, object};

pub(crate) const SERVICE_PORT: u16 = 443;

const MUTATED: [Kind; 3] = [Kind::Job, Kind::ClusterQueue, Kind::ResourceFlavor];
const VALIDATED: [Kind; 8] = [
    Kind::Job,
    Kind::AdmissionCheck,
    Kind::ClusterQueue,
    Kind::Cohort,
    Kind::LocalQueue,
    Kind::ResourceFlavor,
    Kind::Topology,
    Kind::Workload,
];

pub(crate) fn all(installation: &Installation) -> Vec<Value> {
    let frameworks = &installation.configuration().integrations.frameworks;
    let manages_jobs = frameworks.iter().any(|framework| framework == "batch/job");
    let configuration = |name, action, operations, kinds: &[Kind]| {
        let hooks: Vec<_> = (kinds.iter().filter(|kind| **kind != Kind::Job || manages_jobs))
            .map(|kind| webhook(installation, action, operations, *kind))
            .collect();
        object("admissionregistration.k8s.io/v1", name, QUOTUM, json!({"webhooks": hooks}))
    };
    vec![
        configuration("MutatingWebhookConfiguration", "mutate", &["CREATE"][..], &MUTATED),
        configuration(
            "ValidatingWebhookConfiguration",
            "validate",
            &["CREATE", "UPDATE"],
            &VALIDATED,
        ),
    ]
}

/// It has no `caBundle`, so that applying it again keeps the one that the controller put there.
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

fn webhook(installation: &Installation, action: &str, operations: &[&str], kind: Kind) -> Value {
    let singular = kind.name().to_lowercase();
    let path =
        format!("/{action}-{}-{}-{singular}", kind.group().replace('.', "-"), kind.version());
    let mut resources = vec![kind.plural().to_owned()];
    if kind == Kind::Workload {
        // Admission check controllers write here, and must leave the admission as it is.
        resources.push(format!("{}/status", kind.plural()));
    }
    let ourselves = format!("system:serviceaccount:{}:{QUOTUM}", installation.namespace);
    let mut hook = json!({
        "name": format!("{action}-{singular}.quotum.dev"),
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config(installation, &path),
        "failurePolicy": "Fail",
        "sideEffects": "None",
        // Requests at an older version are converted, and come here too.
        "matchPolicy": "Equivalent",
        "rules": [{
            "apiGroups": [kind.group()],
            "apiVersions": [kind.version()],
            "operations": operations,
            "resources": resources,
        }],
        // This saves a round trip on every admission.
        "matchConditions": [{
            "name": "not-from-quotum",
            "expression": format!("request.userInfo.username != '{ourselves}'"),
        }],
    });
    if kind.is_built_in() {
        hook["namespaceSelector"] = managed_namespaces(installation);
        if !installation.configuration().manage_jobs_without_queue_name {
            hook["objectSelector"] =
                json!({"matchExpressions": [{"key": QUEUE_NAME, "operator": "Exists"}]});
        }
    }
    hook
}

fn managed_namespaces(installation: &Installation) -> Value {
    match &installation.configuration().managed_jobs_namespace_selector {
        Some(selector) => json!(selector),
        None => json!({"matchExpressions": [{
            "key": "kubernetes.io/metadata.name",
            "operator": "NotIn",
            "values": ["kube-system", installation.namespace],
        }]}),
    }
}
