//! One write as a request to the API server, and what its answer means to the reconciler.

use std::time::Duration;

use http::{Method, StatusCode};
use quotum_client::{ApiServer, Call, Failure, collection};
use quotum_reconcile::{Change, Key, Outcome, status_patch};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::lease::LeaseTerm;

/// The field manager of a Workload's status. Kueue can clear an admission only in its own fields.
const STATUS_OWNER: &str = "kueue-admission";
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub fn request(Key { kind, name }: &Key, version: &str, change: Change) -> Call {
    let objects = collection(*kind, &name.namespace);
    let path = |rest: &str| format!("{objects}/{}{rest}", name.name);
    let patch = |rest, content_type, mut body: Value| {
        body["metadata"]["resourceVersion"] = version.into();
        Call { content_type, ..Call::with_body(Method::PATCH, path(rest), &body) }
    };
    let operate = |rest, mut operations: Vec<Value>| {
        operations
            .push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
        Call {
            content_type: "application/json-patch+json",
            ..Call::with_body(Method::PATCH, path(rest), &operations)
        }
    };
    match change {
        Change::Create(object) => Call::with_body(Method::POST, format!("{objects}?"), &object),
        Change::Patch(body) => patch("?fieldManager=quotum&", MERGE_PATCH, body),
        Change::PatchStatus(status) => patch("/status?", MERGE_PATCH, json!({"status": status})),
        Change::Operations(operations) => operate("?", operations),
        Change::StatusOperations(operations) => operate("/status?", operations),
        Change::PatchWorkloadStatus { old, new } => {
            patch("/status?", MERGE_PATCH, json!({"status": status_patch(&*old, &*new)}))
        }
        Change::ApplyStatus(mut status) => {
            // Kueue keeps these under other owners. Leaving them out leaves them as they are.
            status.reclaimable_pods.clear();
            status.conditions.retain(|it| it.type_ != "WaitingForReplacementPods");
            let metadata = json!({"name": name.name, "namespace": name.namespace});
            let object = json!({
                "apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "status": status,
            });
            let rest = format!("/status?fieldManager={STATUS_OWNER}&force=true&");
            patch(&rest, "application/apply-patch+yaml", object)
        }
        Change::Delete => {
            let options = json!({"preconditions": {"resourceVersion": version}, "propagationPolicy": "Background"});
            Call::with_body(Method::DELETE, path("?"), &options)
        }
        Change::DeletePod { uid, grace_seconds } => {
            let options =
                json!({"preconditions": {"uid": uid}, "gracePeriodSeconds": grace_seconds});
            Call::with_body(Method::DELETE, path("?"), &options)
        }
        Change::DeleteAtOnce => {
            let options =
                json!({"preconditions": {"resourceVersion": version}, "gracePeriodSeconds": 0});
            Call::with_body(Method::DELETE, path("?"), &options)
        }
        Change::Overwrite(object) => {
            let call =
                Call::with_body(Method::PATCH, path("?fieldManager=quotum&force=true&"), &object);
            Call { content_type: "application/apply-patch+yaml", ..call }
        }
    }
}

/// Sends a write if the Lease is still held, and tells the server to give up before it expires.
pub async fn deliver(
    api: &ApiServer,
    mut call: Call,
    lease_term: LeaseTerm,
) -> Result<String, Failure> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase", default)]
    struct Versioned {
        metadata: Option<Box<Versioned>>,
        resource_version: String,
    }
    if !lease_term.is_running() {
        return Err(api.unanswered(anyhow::anyhow!("the Lease ran out before the write was sent")));
    }
    let timeout = TIMEOUT.min(lease_term.expires - Instant::now());
    // Looking for unknown fields makes the server parse an apply twice, for warnings that nobody reads.
    call.path += &format!("fieldValidation=Ignore&timeout={}ms", timeout.as_millis().max(1));
    let object: Versioned = api.call(Call { accept: METADATA_ONLY, ..call }, timeout).await?;
    Ok(object.metadata.unwrap_or_default().resource_version)
}

pub fn outcome(result: &Result<String, Failure>, decided_on: &str, creates: bool) -> Outcome {
    match result.as_ref().map_err(Failure::status) {
        Ok(version) if version == decided_on => Outcome::Unchanged,
        Ok(_) | Err(Some(StatusCode::CONFLICT)) => Outcome::Superseded,
        Err(Some(StatusCode::NOT_FOUND)) if !creates => Outcome::Superseded,
        // These say nothing against the object, so it keeps its reservation and tries again.
        Err(Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::UNAUTHORIZED)) => Outcome::Deferred,
        Err(_) if result.as_ref().is_err_and(is_refusal_in_disguise) => Outcome::Refused,
        Err(Some(status)) if status.is_client_error() => Outcome::Refused,
        Err(_) => Outcome::Unknown,
    }
}

/// Whether a 500 is in effect a refusal: it comes before anything is stored, and would come again.
fn is_refusal_in_disguise(failure: &Failure) -> bool {
    const CAUSES: [&str; 4] = [
        "failed calling webhook",
        // The object is over the limit of etcd, of its gRPC client, or of its gRPC server.
        "etcdserver: request is too large",
        "trying to send message larger than max",
        "received message larger than max",
    ];
    matches!(failure, Failure::Refused { message, .. } if CAUSES.iter().any(|it| message.contains(it)))
}
