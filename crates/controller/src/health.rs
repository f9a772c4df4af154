//! The probes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use http::{StatusCode, Uri};
use quotum_api::config::ControllerHealth;

use crate::settings::listen;

#[derive(Default)]
pub struct Health {
    has_synced: AtomicBool,
}

impl Health {
    pub fn mark_synced(&self) {
        self.has_synced.store(true, Ordering::Relaxed);
    }

    /// Once, at least. An outage of the API server is no reason to take a replica out of service.
    pub fn has_synced(&self) -> bool {
        self.has_synced.load(Ordering::Relaxed)
    }
}

pub async fn serve(settings: ControllerHealth, health: Arc<Health>) -> Result<()> {
    let address = &settings.health_probe_bind_address;
    let Some(listener) = listen("health.healthProbeBindAddress", address)? else { return Ok(()) };
    let router = Router::new().fallback(probe).with_state((Arc::new(settings), health));
    Ok(axum_server::from_tcp(listener)?.serve(router.into_make_service()).await?)
}

async fn probe(
    State((settings, health)): State<(Arc<ControllerHealth>, Arc<Health>)>,
    uri: Uri,
) -> (StatusCode, &'static str) {
    let asks_for = |name: &Option<String>, default| {
        uri.path().trim_matches('/') == name.as_deref().unwrap_or(default).trim_matches('/')
    };
    match asks_for(&settings.readiness_endpoint_name, "readyz") {
        true if health.has_synced() => (StatusCode::OK, "ok"),
        true => (StatusCode::SERVICE_UNAVAILABLE, "the watches have not synced"),
        false if asks_for(&settings.liveness_endpoint_name, "healthz") => (StatusCode::OK, "ok"),
        false => (StatusCode::NOT_FOUND, "not found"),
    }
}
