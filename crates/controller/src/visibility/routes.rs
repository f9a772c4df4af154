//! The paths of the API, and what each answers.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quotum_api::Kind;
use quotum_api::installed::{VISIBILITY_GROUP as GROUP, VISIBILITY_VERSIONS as VERSIONS};
use quotum_client::ApiServer;
use quotum_control::{Control, PendingWorkload};
use quotum_reconcile::Name;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::access::Caller;
use super::front_proxy::FrontProxy;
use super::status::Status;
use crate::admission::Question;

pub const SUBRESOURCE: &str = "pendingworkloads";
const SUMMARY: &str = "PendingWorkloadsSummary";
const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 100_000;
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Backend {
    pub api: ApiServer,
    /// How to recognise the API server, once that is known.
    pub proxy: watch::Receiver<Option<Arc<FrontProxy>>>,
    pub ask: mpsc::Sender<Question>,
}

pub fn router(backend: Backend) -> Router {
    let version = format!("/apis/{GROUP}/{{version}}");
    let groups = json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": [group()]});
    let document =
        |it: Value| get(async move |caller: Caller| caller.may_discover().await.map(|()| Json(it)));
    Router::new()
        .route("/apis", document(groups))
        .route(&format!("/apis/{GROUP}"), document(group()))
        .route(&version, get(resources))
        .route(&format!("{version}/clusterqueues/{{name}}/{SUBRESOURCE}"), get(pending))
        .route(
            &format!("{version}/namespaces/{{namespace}}/localqueues/{{name}}/{SUBRESOURCE}"),
            get(pending),
        )
        .fallback(async |_: Caller| no_such_path())
        .method_not_allowed_fallback(async |_: Caller| {
            Status(StatusCode::METHOD_NOT_ALLOWED, "this API is read-only".into())
        })
        .with_state(backend)
}

fn no_such_path() -> Status {
    Status(StatusCode::NOT_FOUND, "the server could not find the requested resource".into())
}

fn group_version(version: &str) -> Result<String, Status> {
    VERSIONS.contains(&version).then(|| format!("{GROUP}/{version}")).ok_or_else(no_such_path)
}

fn group() -> Value {
    let versions =
        VERSIONS.map(|it| json!({"groupVersion": format!("{GROUP}/{it}"), "version": it}));
    json!({"apiVersion": "v1", "kind": "APIGroup", "name": GROUP, "versions": versions, "preferredVersion": versions[0]})
}

/// Answers discovery. It omits the queues, so `kubectl get clusterqueues` can mean only Kueue's.
async fn resources(caller: Caller, Path(version): Path<String>) -> Result<Json<Value>, Status> {
    caller.may_discover().await?;
    let resources = [Kind::ClusterQueue, Kind::LocalQueue].map(|queue| {
        json!({
            "name": format!("{}/{SUBRESOURCE}", queue.plural()), "singularName": "",
            "namespaced": queue.is_namespaced(), "kind": SUMMARY, "verbs": ["get"],
        })
    });
    let version = group_version(&version)?;
    Ok(Json(
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": resources}),
    ))
}

#[derive(Deserialize)]
struct QueuePath {
    version: String,
    namespace: Option<String>,
    name: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    api_version: String,
    kind: &'static str,
    metadata: Value,
    #[serde(serialize_with = "write_items")]
    items: Vec<PendingWorkload>,
}

async fn pending(
    caller: Caller,
    State(backend): State<Backend>,
    Path(QueuePath { version, namespace, name }): Path<QueuePath>,
    RawQuery(query): RawQuery,
) -> Result<Response, Status> {
    let queue = match namespace {
        Some(namespace) => Name::new(&namespace, &name).key(Kind::LocalQueue),
        None => Name::global(&name).key(Kind::ClusterQueue),
    };
    caller.may_see(&queue, &version).await?;
    let (api_version, positions) =
        (group_version(&version)?, positions(&query.unwrap_or_default())?);
    let missing = format!("{}.{GROUP} {name:?} not found", queue.kind.plural());

    let (reply, answer) = oneshot::channel();
    let question = move |control: &Control| _ = reply.send(control.pending_in(&queue, positions));
    let asked = timeout(SYNC_TIMEOUT, async {
        _ = backend.ask.send(Box::new(question)).await;
        answer.await
    });
    let unavailable = || {
        Status(StatusCode::SERVICE_UNAVAILABLE, "this replica has yet to see every Workload".into())
    };
    let items = asked.await.ok().and_then(Result::ok).ok_or_else(unavailable)?;
    let items = items.ok_or(Status(StatusCode::NOT_FOUND, missing))?;
    let summary = Summary { api_version, kind: SUMMARY, metadata: json!({}), items };
    // A long page takes a while to write, and this thread also renews the Leases.
    let written = spawn_blocking(|| Json(summary).into_response()).await;
    Ok(written.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response()))
}

fn positions(query: &str) -> Result<Range<usize>, Status> {
    let number = |name: &str| {
        let text = query.split('&').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        text.map_or(Ok(0), str::parse::<usize>).map_err(|_| {
            Status(StatusCode::BAD_REQUEST, format!("{name} must be a whole number, 0 or more"))
        })
    };
    let (offset, limit) = (number("offset")?, number("limit")?);
    Ok(offset..offset.saturating_add(if limit == 0 { DEFAULT_LIMIT } else { limit.min(MAX_LIMIT) }))
}

fn write_items<S: Serializer>(items: &[PendingWorkload], writer: S) -> Result<S::Ok, S::Error> {
    writer.collect_seq(items.iter().map(|it| {
        let mut metadata = json!({"name": it.name.name, "namespace": it.name.namespace, "creationTimestamp": Time(it.created)});
        if !it.owner_references.is_empty() {
            metadata["ownerReferences"] = json!(it.owner_references);
        }
        json!({
            "metadata": metadata,
            "priority": it.priority,
            "localQueueName": it.local_queue,
            "positionInClusterQueue": it.position_in_cluster_queue,
            "positionInLocalQueue": it.position_in_local_queue,
        })
    }))
}
