//! Requests to the API server, and the ways in which they fail.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::{Client, Config};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quotum_api::Kind;
use quotum_reconcile::{Objects, Watch};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use tracing::info;

use crate::connections::Connections;
use crate::kubeconfig::find;

pub const JSON: &str = "application/json";
pub const PAGE_SIZE: usize = 500;
const AGENT: &str = concat!("quotum/", env!("CARGO_PKG_VERSION"));
const VERSION_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The server answered with an error status. For a missing permission, the message names the user, verb and
    /// resource.
    #[error("{message}")]
    Refused { status: StatusCode, message: String, retry_after: Option<Duration> },
    #[error("no answer from the API server at {server}: {cause}")]
    Unanswered { server: Uri, cause: String },
}

impl Failure {
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            Self::Unanswered { .. } => None,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            Self::Unanswered { .. } => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self.status(), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }
}

pub struct Call {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl Call {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, accept: JSON, content_type: JSON, body: Vec::new() }
    }

    pub fn with_body(method: Method, path: String, body: &impl Serialize) -> Self {
        Self { method, body: serde_json::to_vec(body).unwrap_or_default(), ..Self::get(path) }
    }
}

#[derive(Clone)]
pub struct ApiServer {
    connections: Arc<Connections>,
    client: Client,
    server: Uri,
}

impl ApiServer {
    /// Makes a client, whose connections belong to the runtime that this is called on.
    pub fn new(mut config: Config) -> Result<Self> {
        // A retry behind our back could land after the Lease has gone.
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
        let (server, connections) = (config.cluster_url.clone(), Connections::new(config)?);
        Ok(Self { client: connections.client(), connections, server })
    }

    /// Connects to a cluster: by default that of the usual kubeconfig, or else the pod's own.
    pub async fn connect(kubeconfig: Option<PathBuf>, context: Option<String>) -> Result<Self> {
        let api = Self::new(find(kubeconfig, context)?)?;
        api.check_connection().await.map(|()| api)
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub async fn check_connection(&self) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            git_version: String,
        }
        let asked = self.call::<Version>(Call::get("/version".into()), VERSION_TIMEOUT).await;
        let version = asked.map_err(|failure| match failure {
            Failure::Unanswered { .. } => anyhow::Error::new(failure),
            _ => anyhow::anyhow!("the API server at {} answered: {failure}", self.server),
        })?;
        info!(server = %self.server, kubernetes = version.git_version, "connected");
        Ok(())
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        call: Call,
        timeout: Duration,
    ) -> Result<T, Failure> {
        let body = self.bytes(call, timeout).await?;
        serde_json::from_slice(body.as_ref()).map_err(|error| self.unanswered(error))
    }

    pub async fn bytes(
        &self,
        call: Call,
        timeout: Duration,
    ) -> Result<impl AsRef<[u8]> + use<>, Failure> {
        let read = async {
            self.open(call).await?.collect_bytes().await.map_err(|error| self.unanswered(error))
        };
        tokio::time::timeout(timeout, read).await.map_err(|error| self.unanswered(error))?
    }

    /// Sends a request, and returns the body of a successful answer to be read as it arrives.
    pub async fn open(&self, call: Call) -> Result<Body, Failure> {
        #[derive(Deserialize)]
        struct Status {
            message: String,
        }
        let request = (Request::builder().method(call.method).uri(call.path))
            .header(ACCEPT, call.accept)
            .header(CONTENT_TYPE, call.content_type)
            .body(call.body.into())
            .map_err(|error| self.unanswered(error))?;
        let response = self.client.send(request).await.map_err(|error| self.unanswered(error))?;
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let body = body.collect_bytes().await.unwrap_or_default();
        let seconds = head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        Err(Failure::Refused {
            status: head.status,
            message: serde_json::from_slice(&body)
                .map_or_else(|_| head.status.to_string(), |it: Status| it.message),
            retry_after: seconds.map(|it: u16| Duration::from_secs(it.into())),
        })
    }

    /// The next piece of a body that [`open`](Self::open) returned. It is absent at the end.
    pub async fn read(
        &self,
        body: &mut Body,
        deadline: Instant,
    ) -> Result<Option<impl AsRef<[u8]> + use<>>, Failure> {
        let since = Instant::now();
        let Ok(frame) = timeout_at(deadline, body.frame()).await else {
            self.connections.discard(since);
            return Err(self.unanswered(anyhow::anyhow!("the connection has fallen silent")));
        };
        let frame = frame.transpose().map_err(|error| self.unanswered(error))?;
        Ok(frame.map(|it| it.into_data().unwrap_or_default()))
    }

    pub fn unanswered(&self, cause: impl Into<anyhow::Error>) -> Failure {
        let cause = cause.into().root_cause().to_string();
        Failure::Unanswered { server: self.server.clone(), cause }
    }
}

/// The path that lists the objects of a watch in one namespace, or in all if `namespace` is empty. It ends with a query
/// to which more parameters can be added.
pub fn list_path(watch: &Watch, namespace: &str) -> String {
    let query = match &watch.objects {
        Objects::All => "fieldSelector=".into(),
        Objects::InOwnNamespace { selector } => {
            format!("labelSelector={}", utf8_percent_encode(selector, NON_ALPHANUMERIC))
        }
        Objects::Named(name) => {
            let selector = format!("metadata.name={name}");
            format!("fieldSelector={}", utf8_percent_encode(&selector, NON_ALPHANUMERIC))
        }
    };
    format!("{}?{query}", collection(watch.kind, namespace))
}

/// The path under which a kind is served, and at which discovery lists it.
pub fn group_version(kind: Kind) -> String {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    format!("/{root}/{}", kind.api_version())
}

/// The path of a kind's objects in one namespace, or in all if `namespace` is empty.
pub fn collection(kind: Kind, namespace: &str) -> String {
    let (root, plural) = (group_version(kind), kind.plural());
    match namespace {
        "" => format!("{root}/{plural}"),
        _ => format!("{root}/namespaces/{namespace}/{plural}"),
    }
}
