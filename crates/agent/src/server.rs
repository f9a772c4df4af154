//! `/metrics` and `/readyz`, in plain HTTP and to anyone, as the DCGM exporter serves its own.

use std::net::TcpListener;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use tokio::task::spawn_blocking;
use tracing::info;

use crate::dcgm;
use crate::outlet::Latest;

pub async fn serve(listener: Option<TcpListener>, latest: Latest) -> Result<()> {
    let Some(listener) = listener else { return std::future::pending().await };
    info!("serving http://{}/metrics", listener.local_addr()?);
    let router = Router::new().route("/metrics", get(metrics)).route("/readyz", get(readiness));
    let listener = tokio::net::TcpListener::from_std(listener)?;
    Ok(axum::serve(listener, router.with_state(latest)).await?)
}

async fn readiness(State(latest): State<Latest>) -> StatusCode {
    if latest.borrow().is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

async fn metrics(State(latest): State<Latest>) -> Result<impl IntoResponse, StatusCode> {
    let hosts = latest.borrow().clone().ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    let page = spawn_blocking(move || dcgm::page(&hosts, Timestamp::now())).await;
    Ok(([(CONTENT_TYPE, dcgm::FORMAT)], page.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?))
}
