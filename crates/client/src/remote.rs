//! A cluster as a command sees it: one list, and no watch.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use http::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quotum_api::Kind;
use quotum_api::annotations::SNAPSHOT_TAKEN_AT;
use quotum_reconcile::Watch;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use crate::api_server::{ApiServer, Call, Failure, PAGE_SIZE, collection, list_path};

const TIMEOUT: Duration = Duration::from_secs(60);
/// How many times a page is asked for again after a 429, as in kubectl.
const RETRIES: usize = 10;

pub struct Remote {
    api: ApiServer,
    runtime: Runtime,
}

impl Remote {
    /// Connects to a cluster, by default that of the usual kubeconfig.
    pub fn connect(kubeconfig: Option<PathBuf>, context: Option<String>) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let api = runtime.block_on(ApiServer::connect(kubeconfig, context))?;
        Ok(Self { api, runtime })
    }

    /// Lists the kinds as a `v1` `List` that `quotum_input` loads as a snapshot. It needs only the right to list. A
    /// kind without a CRD has no objects, and `namespace` narrows the kinds that are namespaced.
    pub fn list(&self, watches: &[Watch], namespace: Option<&str>) -> Result<Value> {
        let mut items = Vec::new();
        for watch in watches {
            let kind = watch.kind;
            let namespace = if kind.is_namespaced() { namespace.unwrap_or_default() } else { "" };
            let listed = self.runtime.block_on(self.list_kind(watch, namespace));
            items.extend(listed.with_context(|| format!("cannot list {}", kind.plural()))?);
        }
        let metadata = json!({"annotations": {SNAPSHOT_TAKEN_AT: quotum_clock::now().to_string()}});
        Ok(json!({"apiVersion": "v1", "kind": "List", "metadata": metadata, "items": items}))
    }

    /// Lists the objects of a namespace that match a label selector.
    pub fn list_labelled(&self, kind: Kind, namespace: &str, selector: &str) -> Result<Vec<Value>> {
        let selector = utf8_percent_encode(selector, NON_ALPHANUMERIC);
        let path = format!("{}?labelSelector={selector}", collection(kind, namespace));
        let listed = self.runtime.block_on(self.list_pages(kind, kind.api_version(), &path));
        listed.with_context(|| format!("cannot list {}", kind.plural()))
    }

    /// Sends a merge patch that names its object, as a manifest does.
    pub fn patch(&self, kind: Kind, patch: &Value) -> Result<()> {
        let [namespace, name] =
            ["namespace", "name"].map(|it| patch["metadata"][it].as_str().unwrap_or_default());
        let path = format!("{}/{name}", collection(kind, namespace));
        let call = Call {
            content_type: "application/merge-patch+json",
            ..Call::with_body(Method::PATCH, path, patch)
        };
        let answer = self.runtime.block_on(self.api.bytes(call, TIMEOUT));
        answer.map(drop).with_context(|| format!("cannot change {kind} {name}"))
    }

    /// Lists a kind at the newest version that is served, since the cluster may run an older Kueue.
    async fn list_kind(&self, watch: &Watch, namespace: &str) -> Result<Vec<Value>, Failure> {
        let kind = watch.kind;
        let older = kind.versions().iter().copied().skip(1);
        for version in [kind.version()].into_iter().chain(older) {
            let api_version = kind.api_version().replace(kind.version(), version);
            let path = list_path(watch, namespace).replacen(kind.api_version(), &api_version, 1);
            match self.list_pages(kind, &api_version, &path).await {
                Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {}
                listed => return listed,
            }
        }
        Ok(Vec::new())
    }

    async fn list_pages(
        &self,
        kind: Kind,
        api_version: &str,
        path: &str,
    ) -> Result<Vec<Value>, Failure> {
        let (mut items, mut token) = (Vec::new(), String::new());
        loop {
            let path = format!("{path}&limit={PAGE_SIZE}&continue={token}");
            let mut page = self.page(&path).await?;
            for item in page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten() {
                let fields = json!({"apiVersion": api_version, "kind": kind.name(), "metadata": {"managedFields": null}});
                json_patch::merge(item, &fields);
                items.push(item.take());
            }
            token = page["metadata"]["continue"].as_str().unwrap_or_default().into();
            if token.is_empty() {
                return Ok(items);
            }
        }
    }

    async fn page(&self, path: &str) -> Result<Value, Failure> {
        let ask = || self.api.call(Call::get(path.into()), TIMEOUT);
        for _ in 0..RETRIES {
            match ask().await {
                Err(failure) if failure.status() == Some(StatusCode::TOO_MANY_REQUESTS) => {
                    sleep(failure.retry_after().unwrap_or(Duration::from_secs(1))).await;
                }
                answer => return answer,
            }
        }
        ask().await
    }
}
