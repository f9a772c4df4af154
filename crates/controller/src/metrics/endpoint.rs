//! Serving `/metrics` as Kueue does: over TLS, to whoever the API server says may read it.

use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use axum_server::tls_rustls::RustlsConfig;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, Method, StatusCode};
use quotum_api::config::{Configuration, METRICS_CERTIFICATE_FOLDER, TlsOptions};
use quotum_client::{ApiServer, Call, listen};
use quotum_webhooks::{Identity, Supplied};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tracing::warn;

use super::Scrape;
use super::page::{Format, Page};
use crate::reconcilers::GaugeRequest;

const PATH: &str = "/metrics";
const CERTIFICATE_POLL: Duration = Duration::from_secs(5);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Endpoint {
    api: ApiServer,
    /// Asks admission, if that part runs.
    scrape: Option<mpsc::Sender<Scrape>>,
    /// Ask the other reconcilers. That of a part which does not run is closed.
    reads: Vec<mpsc::Sender<GaugeRequest>>,
}

pub async fn serve(
    configuration: Configuration,
    api: ApiServer,
    scrape: Option<mpsc::Sender<Scrape>>,
    reads: Vec<mpsc::Sender<GaugeRequest>>,
) -> Result<()> {
    let Some(listener) = listen("metrics.bindAddress", &configuration.metrics.bind_address)? else {
        return Ok(());
    };
    let router = Router::new().route(PATH, get(answer)).with_state(Endpoint { api, scrape, reads });
    let (own, options) = (Identity::self_signed()?, configuration.effective_tls());
    let tls = RustlsConfig::from_config(own.tls(&options, None)?.into());
    let server = axum_server::from_tcp_rustls(listener, tls.clone())?;
    tokio::select! {
    biased;
    result = present_supplied(tls, options), if !configuration.internal_cert_management.enable => result,
    result = server.serve(router.into_make_service()) => Ok(result?),
    }
}

/// Serves the supplied certificate whenever there is one, and follows its renewals.
async fn present_supplied(tls: RustlsConfig, options: TlsOptions) -> Result<()> {
    let mut supplied = Supplied::new(METRICS_CERTIFICATE_FOLDER.into(), "for the metrics");
    let mut last_error = None;
    loop {
        let error = supplied
            .exists()
            .then(|| supplied.reload().err())
            .flatten()
            .map(|it| format!("{it:#}"));
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            warn!("{error}");
        }
        last_error = error;
        if let Some(identity) = supplied.identity() {
            tls.reload_from_config(identity.tls(&options, None)?.into());
        }
        tokio::time::sleep(CERTIFICATE_POLL).await;
    }
}

async fn answer(
    State(endpoint): State<Endpoint>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, StatusCode> {
    let header = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
    authorize(&endpoint.api, header.and_then(|it| it.strip_prefix("Bearer "))).await?;
    let mut page = match &endpoint.scrape {
        Some(scrape) => ask(scrape).await.ok_or(StatusCode::SERVICE_UNAVAILABLE)?,
        None => Page::default(),
    };
    for read in &endpoint.reads {
        page.add(ask(read).await.unwrap_or_default());
    }
    let accepted: Vec<_> =
        headers.get_all(ACCEPT).iter().filter_map(|it| it.to_str().ok()).collect();
    let format = Format::accepted_by(&accepted.join(","));
    let text = page.into_text(format).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, format.content_type())], text))
}

async fn ask<T>(requests: &mpsc::Sender<oneshot::Sender<T>>) -> Option<T> {
    let (reply, answer) = oneshot::channel();
    requests.send(reply).await.ok()?;
    answer.await.ok()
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
