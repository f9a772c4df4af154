//! Serving `/metrics` as Kueue does: over TLS, to whoever the API server says may read it.

use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use axum_server::tls_rustls::RustlsConfig;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, Method, StatusCode};
use quotum_api::config::ControllerMetrics;
use quotum_client::{ApiServer, Call, listen};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tracing::warn;

use super::Scrape;
use crate::reconcilers::GaugeRequest;

const PATH: &str = "/metrics";
const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Endpoint {
    api: ApiServer,
    scrape: mpsc::Sender<Scrape>,
    read: mpsc::Sender<GaugeRequest>,
}

pub async fn serve(
    settings: ControllerMetrics,
    api: ApiServer,
    scrape: mpsc::Sender<Scrape>,
    read: mpsc::Sender<GaugeRequest>,
) -> Result<()> {
    let Some(listener) = listen("metrics.bindAddress", &settings.bind_address)? else {
        return Ok(());
    };
    let router = Router::new().route(PATH, get(answer)).with_state(Endpoint { api, scrape, read });
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let (chain, key) = (vec![own.cert.der().to_vec()], own.signing_key.serialize_der());
    let tls = RustlsConfig::from_der(chain, key).await?;
    Ok(axum_server::from_tcp_rustls(listener, tls)?.serve(router.into_make_service()).await?)
}

async fn answer(
    State(endpoint): State<Endpoint>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, StatusCode> {
    let header = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
    authorize(&endpoint.api, header.and_then(|it| it.strip_prefix("Bearer "))).await?;
    let (reply, page) = oneshot::channel();
    _ = endpoint.scrape.send(reply).await;
    let mut page = page.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let (reply, gauges) = oneshot::channel();
    _ = endpoint.read.send(reply).await;
    page.add(gauges.await.unwrap_or_default());
    let text = page.into_text().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, FORMAT)], text))
}

async fn authorize(api: &ApiServer, token: Option<&str>) -> Result<(), StatusCode> {
    let review = async |path: &str, spec: Value| {
        let call = Call::with_body(Method::POST, format!("/apis/{path}"), &json!({"spec": spec}));
        let review = api.call::<Value>(call, REVIEW_TIMEOUT).await.map_err(|failure| {
            warn!("cannot check who asks for the metrics: {failure}");
            StatusCode::INTERNAL_SERVER_ERROR
        });
        review.map(|mut it| it["status"].take())
    };
    let token = token.filter(|it| !it.is_empty()).ok_or(StatusCode::UNAUTHORIZED)?;
    let who = review("authentication.k8s.io/v1/tokenreviews", json!({"token": token})).await?;
    if who["authenticated"] != true {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let user = &who["user"];
    let question = json!({
        "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
        "nonResourceAttributes": {"path": PATH, "verb": "get"},
    });
    let verdict = review("authorization.k8s.io/v1/subjectaccessreviews", question).await?;
    if verdict["allowed"] == true { Ok(()) } else { Err(StatusCode::FORBIDDEN) }
}
