//! The shell that runs `control` against an API server.
//!
//! Admission has a thread to itself, and the other parts have one between them. Leases, probes,
//! metrics and webhooks share a third, so that a long list or a busy cycle cannot cost the Lease or
//! hold up the API server.

mod admission;
mod api_server;
mod events;
mod health;
mod lease;
mod managed_fields;
mod metrics;
mod parts;
mod settings;
mod visibility;
mod watch;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use quotum_api::config::Configuration;
use quotum_control::Driver;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinSet, spawn_blocking};
use tracing::info;

use admission::Admission;
use api_server::ApiServer;
use health::Health;
use lease::Lease;

/// Held by the replica that runs everything but admission, which goes with Kueue's Lease.
const OWN_LEASE: &str = "quotum";

pub struct Options {
    pub configuration: Configuration,
    /// Without either, the usual kubeconfig is used, or else the pod's ServiceAccount.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Keeps pods off virtual Nodes unless they ask for one.
    pub taints_virtual_nodes: bool,
}

/// Runs until SIGTERM or SIGINT, then lets writes under way finish. A second signal ends it at once.
pub fn run(options: Options) -> Result<()> {
    let runtime = runtime()?;
    let result = runtime.block_on(supervise(options));
    runtime.shutdown_background();
    result
}

fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

async fn supervise(options: Options) -> Result<()> {
    let Options { mut configuration, kubeconfig, context, taints_virtual_nodes } = options;
    settings::warn_of_unhonoured(&configuration);
    let namespace = configuration.namespace.get_or_insert_with(settings::own_namespace).clone();
    let connection = api_server::find(kubeconfig, context).await?;
    let api = ApiServer::new(connection.clone())?;
    api.greet().await?;

    let election = &configuration.leader_election;
    let lease_namespace = election.resource_namespace.as_deref().unwrap_or(&namespace);
    let (kueue_lease, own_lease) = tokio::try_join!(
        Lease::campaign(&api, lease_namespace, &election.resource_name, election),
        Lease::campaign(&api, &namespace, OWN_LEASE, election),
    )?;

    let health = Arc::new(Health::default());
    let (scrape, scrapes) = mpsc::channel(1);
    let mut servers = JoinSet::new();
    servers.spawn(health::serve(configuration.health.clone(), health.clone()));
    servers.spawn(metrics::serve(configuration.metrics.clone(), api.clone(), scrape));
    let (ask, questions) = mpsc::channel(1);
    servers.spawn(visibility::serve(
        configuration.visibility_server.clone(),
        namespace.clone(),
        api.clone(),
        ask,
    ));

    let (address, own_tenure) = (configuration.webhook.clone(), own_lease.tenure());
    let webhooks = quotum_webhooks::Options {
        client: api.client(),
        configuration: configuration.clone(),
        namespace,
        listen: Box::new(move || settings::listen_for_webhooks(&address)),
        is_leader: Box::new(move || own_tenure.borrow().is_some_and(|it| it.is_running())),
        default_queues: health.default_queues.clone(),
        readiness: health.webhooks.clone(),
    };
    let (stop_webhooks, webhooks_stopping) = oneshot::channel();
    let mut webhooks = tokio::spawn(quotum_webhooks::serve(webhooks, webhooks_stopping));

    let (stop_parts, parts_stopping) = oneshot::channel::<()>();
    let (parts_connection, tenure) = (connection.clone(), own_lease.tenure());
    let mut parts = spawn_blocking(move || {
        runtime()?.block_on(async {
            let api = ApiServer::new(parts_connection)?;
            tokio::select! {
                () = parts::run(api.clone(), tenure.clone(), |now| Driver::fleet(taints_virtual_nodes, now)) => {}
                () = parts::run(api, tenure, Driver::kubelet) => {}
                _ = parts_stopping => {}
            }
            anyhow::Ok(())
        })
    });

    let (stop, stopping) = oneshot::channel();
    let tenure = kueue_lease.tenure();
    let mut admission = spawn_blocking(move || {
        runtime()?.block_on(async {
            let api = ApiServer::new(connection)?;
            Admission::new(api, configuration, tenure, health, scrapes, questions)
                .run(stopping)
                .await
        })
    });

    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = Some(stop);
    let outcome = loop {
        tokio::select! {
            outcome = &mut admission => break outcome??,
            Some(served) = servers.join_next() => { served??; continue }
            failed = &mut parts => return failed?,
            failed = &mut webhooks => return failed?,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
        if stop.take().is_none() {
            bail!("stopped by a second signal, with writes still under way");
        }
    };
    drop(stop_parts);
    parts.await??;
    own_lease.resign().await;
    // While a write may yet land, a successor has to wait for the Lease to run out.
    if outcome.is_settled {
        kueue_lease.resign().await;
    }
    // Last, because our own writes may have needed a conversion.
    drop(stop_webhooks);
    webhooks.await?
}
