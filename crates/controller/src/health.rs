//! The probes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use http::{StatusCode, Uri};
use quotum_api::config::ControllerHealth;
use quotum_client::listen;
use quotum_webhooks::Readiness;

use crate::faults::{Ability, Faults, Heartbeat};

const NO_WEBHOOKS: &str = "the API server cannot call the webhooks";

/// How the work of one Lease is going.
#[derive(Default)]
pub struct LeaseHealth {
    pub faults: Faults,
    pub heartbeat: Heartbeat,
}

impl LeaseHealth {
    /// Reports a fault of `subject` whenever its thread is stuck.
    pub fn monitor(&self, subject: &str) {
        tokio::spawn(self.heartbeat.clone().monitor(self.faults.reporter(subject, Ability::None)));
    }
}

#[derive(Default)]
pub struct Health {
    has_synced: AtomicBool,
    pub webhooks: Readiness,
    pub admission: LeaseHealth,
    pub reconcilers: LeaseHealth,
    /// The ledger has a thread of its own, under the Lease of the other reconcilers.
    pub ledger: Heartbeat,
}

impl Health {
    pub fn mark_synced(&self) {
        self.has_synced.store(true, Ordering::Relaxed);
    }

    /// Whether the watches have ever synced. A kind that cannot be read later on is a fault.
    pub fn has_synced(&self) -> bool {
        self.has_synced.load(Ordering::Relaxed)
    }

    fn why_unready(&self) -> Vec<String> {
        let mut causes = self.faults();
        if !self.webhooks.is_ready() {
            causes.push(NO_WEBHOOKS.into());
        } else if !self.has_synced() {
            causes.push("the watches have not synced".into());
        }
        causes
    }

    /// The reasons for which the replica should leave the Service. A faulty one leaves only while another admits, since
    /// recovery may need objects to be converted or edited.
    fn why_out_of_service(&self) -> Vec<String> {
        if !self.webhooks.is_ready() {
            vec![NO_WEBHOOKS.into()]
        } else if self.admission.faults.are_covered() {
            self.admission.faults.descriptions()
        } else {
            Vec::new()
        }
    }

    fn why_dead(&self) -> Vec<String> {
        let threads = [&self.admission.heartbeat, &self.reconcilers.heartbeat, &self.ledger];
        let is_dead = threads.iter().any(|it| it.has_stopped());
        if is_dead { self.faults() } else { Vec::new() }
    }

    fn faults(&self) -> Vec<String> {
        [&self.admission, &self.reconcilers]
            .iter()
            .flat_map(|it| it.faults.descriptions())
            .collect()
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
) -> (StatusCode, String) {
    let path = uri.path().trim_matches('/');
    let liveness = settings.liveness_endpoint_name.as_deref().unwrap_or("healthz");
    let readiness = settings.readiness_endpoint_name.as_deref().unwrap_or("readyz");
    let causes = match path.strip_prefix(readiness.trim_matches('/')) {
        Some("") => health.why_unready(),
        Some("/webhooks") => health.why_out_of_service(),
        _ if path == liveness.trim_matches('/') => health.why_dead(),
        _ => return (StatusCode::NOT_FOUND, "not found".into()),
    };
    if causes.is_empty() {
        (StatusCode::OK, "ok".into())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, causes.join("\n"))
    }
}
