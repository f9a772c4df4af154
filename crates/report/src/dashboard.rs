//! The page, served on loopback.

use std::net::TcpListener;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use quotum_views::{Explanation, Overview};
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;

use crate::render;

/// What the dashboard shows. It is asked one thing at a time, and may block.
pub trait Cluster: Send + 'static {
    fn overview(&mut self) -> Result<Overview>;
    fn explain(&mut self, namespace: &str, name: &str) -> Result<Explanation>;
}

type Shared = Arc<Mutex<dyn Cluster>>;

/// Serves the dashboard until the process ends.
pub fn serve(listener: TcpListener, cluster: impl Cluster) -> Result<()> {
    listener.set_nonblocking(true)?;
    let router = Router::new()
        .route("/", get(overview))
        .route("/explain/{namespace}/{name}", get(explain))
        .layer(from_fn(refuse_other_hosts))
        .with_state::<()>(Arc::new(Mutex::new(cluster)) as Shared);
    let runtime = Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await?)
    })
}

/// Refuses requests for any host but loopback. Any web page can point a name of its own at loopback, and could then
/// read the answers.
async fn refuse_other_hosts(request: Request, next: Next) -> Response {
    let host = request.headers().get(HOST).and_then(|it| it.to_str().ok()).unwrap_or_default();
    match host.split(':').next() {
        Some("localhost" | "127.0.0.1") => {
            let mut response = next.run(request).await;
            response
                .headers_mut()
                .insert("x-content-type-options", HeaderValue::from_static("nosniff"));
            response
        }
        _ => (StatusCode::FORBIDDEN, "open it at localhost or 127.0.0.1").into_response(),
    }
}

async fn overview(State(cluster): State<Shared>) -> Response {
    answer(cluster, |it| Ok(Html(render(&it.overview()?, true)?).into_response())).await
}

async fn explain(
    State(cluster): State<Shared>,
    Path((namespace, name)): Path<(String, String)>,
) -> Response {
    answer(cluster, move |it| Ok(it.explain(&namespace, &name)?.to_string().into_response())).await
}

async fn answer(
    cluster: Shared,
    ask: impl FnOnce(&mut dyn Cluster) -> Result<Response> + Send + 'static,
) -> Response {
    let answer =
        spawn_blocking(move || ask(&mut *cluster.lock().unwrap_or_else(PoisonError::into_inner)))
            .await;
    answer.unwrap_or_else(|panic| Err(panic.into())).unwrap_or_else(|error| {
        let headers = [(CONTENT_TYPE.as_str(), "text/plain; charset=utf-8"), ("refresh", "10")];
        (StatusCode::SERVICE_UNAVAILABLE, headers, format!("{error:#}")).into_response()
    })
}
