//! Watching and writing single objects by their Rust type, for kinds that no reconciler sees.

use std::fmt::Debug;
use std::future::ready;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tracing::{debug, warn};

/// How long a watch is asked to last. One that lasts longer is taken to be dead.
pub(crate) const WATCH_SECONDS: u32 = 30;
const TIMEOUT: Duration = Duration::from_secs(10);

/// A stream of each state of the object, starting with the present one. It never ends.
pub fn follow<K>(api: Api<K>, name: &str) -> BoxStream<'static, Option<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let path = format!("{}/{name}", api.resource_url());
    let only_it = format!("metadata.name={name}");
    let settings = watcher::Config::default().fields(&only_it).timeout(WATCH_SECONDS);
    let mut listed = None;
    let states = watcher(api, settings).default_backoff().filter_map(move |event| {
        let mut state = None;
        match event {
            Ok(Event::Init) => listed = None,
            Ok(Event::InitApply(object)) => listed = Some(object),
            Ok(Event::InitDone) => state = Some(listed.take()),
            Ok(Event::Apply(object)) => state = Some(Some(object)),
            Ok(Event::Delete(_)) => state = Some(None),
            Err(
                watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error),
            ) => warn!(path, "cannot watch: {}", explain(&error)),
            Err(error) => debug!(path, "{error}"),
        }
        ready(state)
    });
    states.boxed()
}

/// Sends a write. Gives `None` if another write came first, which the watch is about to report.
pub async fn send<T>(request: impl Future<Output = kube::Result<T>>) -> Result<Option<T>> {
    match timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(Some(answer)),
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => Ok(None),
        Ok(Err(error)) => Err(anyhow!(explain(&error))),
        Err(_) => Err(anyhow!("no answer from the API server")),
    }
}

/// The text of an error. For a missing permission, the server's own text names the user, verb and resource.
fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

/// The user that the API server takes us for, if it will say.
pub async fn own_name(client: Client) -> Option<String> {
    let (api, question) = (Api::<SelfSubjectReview>::all(client), SelfSubjectReview::default());
    send(api.create(&PostParams::default(), &question)).await.ok()??.status?.user_info?.username
}
