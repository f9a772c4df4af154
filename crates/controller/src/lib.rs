//! The shell that runs `control` against an API server.
//!
//! Admission has a thread to itself, and the other parts have one between them. Leases, probes,
//! metrics and webhooks share a third, so that a long list or a busy cycle cannot cost the Lease or
//! hold up the API server.

mod admission;
mod component;
mod delivery;
mod events;
mod faults;
mod feed;
mod health;
mod lane;
mod lease;
mod metrics;
mod nap;
mod parts;
mod read_check;
mod settings;
mod visibility;
mod write_check;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use quotum_api::config::Configuration;
use quotum_client::{ApiServer, kubeconfig};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinHandle, spawn_blocking};
use tracing::info;

use admission::{Admission, Channels};
use component::Deference;
use faults::Ability;
use health::Health;
use lease::Lease;
use nap::Nap;
use parts::Parts;

/// Held by the replica that runs everything but admission, which goes with Kueue's Lease.
const OWN_LEASE: &str = "quotum";
/// A Job's controller creates pods in batches of up to 500.
const PAYMENTS_AT_ONCE: usize = 512;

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
    let runtime = runtime_builder().build()?;
    let result = runtime.block_on(async {
        let (stop, stopping) = oneshot::channel();
        tokio::select! {
            biased;
            impatient = follow_signals(stop) => impatient,
            result = supervise(options, stopping) => result,
        }
    });
    runtime.shutdown_background();
    result
}

fn runtime_builder() -> Builder {
    let mut builder = Builder::new_current_thread();
    builder.enable_all();
    builder
}

/// Drops `stop` at the first signal, and fails at the second.
async fn follow_signals(stop: oneshot::Sender<()>) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut next =
        async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    next().await;
    info!("stopping");
    drop(stop);
    next().await;
    bail!("stopped by a second signal, with writes still under way")
}

/// Hears of the first task that fails or panics.
struct Troubles(mpsc::UnboundedSender<anyhow::Error>);

impl Troubles {
    fn of<T: Send + 'static>(&self, task: JoinHandle<Result<T>>) -> JoinHandle<Option<T>> {
        let troubles = self.0.clone();
        tokio::spawn(async move {
            let result = task.await.unwrap_or_else(|panic| Err(panic.into()));
            result.map_err(|error| troubles.send(error)).ok()
        })
    }
}

async fn supervise(options: Options, stopping: oneshot::Receiver<()>) -> Result<()> {
    let Options { mut configuration, kubeconfig, context, taints_virtual_nodes } = options;
    settings::warn_of_unhonoured(&configuration);
    let namespace = configuration.namespace.get_or_insert_with(settings::own_namespace).clone();
    let connection = kubeconfig::find(kubeconfig, context)?;
    let api = ApiServer::new(connection.clone())?;
    api.check_connection().await?;

    let election = &configuration.leader_election;
    let lease_namespace = election.resource_namespace.as_deref().unwrap_or(&namespace);
    let component = component::follow(api.clone()).await;
    let health = Arc::new(Health::default());
    let faults = health.parts.faults.clone();
    let own_lease =
        Lease::campaign(&api, &namespace, OWN_LEASE, election, Deference::NEVER, faults).await?;
    let (deference, faults) = (Deference::to(component.clone()), health.admission.faults.clone());
    let kueue_lease = Lease::campaign(
        &api,
        lease_namespace,
        &election.resource_name,
        election,
        deference,
        faults,
    )
    .await?;
    for (name, work) in [("admission", &health.admission), ("the parts", &health.parts)] {
        tokio::spawn(work.heartbeat.clone().monitor(work.faults.reporter(name, Ability::None)));
    }

    let (troubles, mut trouble) = mpsc::unbounded_channel();
    let troubles = Troubles(troubles);
    let ((scrape, scrapes), (ask, questions)) = (mpsc::channel(1), mpsc::channel(1));
    let (read, readings) = mpsc::channel(1);
    let visibility = configuration.visibility_server.clone();
    troubles.of(tokio::spawn(health::serve(configuration.health.clone(), health.clone())));
    troubles.of(tokio::spawn(metrics::serve(
        configuration.metrics.clone(),
        api.clone(),
        scrape,
        read,
    )));
    troubles.of(tokio::spawn(visibility::serve(visibility, namespace.clone(), api.clone(), ask)));

    let (address, own_tenure) = (configuration.webhook.clone(), own_lease.tenure());
    let (gates_pods, has_webhook) = tokio::sync::watch::channel(None);
    let (ask_payment, payments) = mpsc::channel(PAYMENTS_AT_ONCE);
    let (register, registration) = tokio::sync::watch::channel(None);
    let channels = Channels {
        scrapes,
        questions,
        payments,
        registration,
        component: component.clone(),
        namespaces: Default::default(),
        gpu_rules: Default::default(),
    };
    let webhooks = quotum_webhooks::Options {
        client: api.client(),
        configuration: configuration.clone(),
        namespace: namespace.clone(),
        listen: Box::new(move || settings::listen_for_webhooks(&address)),
        is_leader: Box::new(move || own_tenure.borrow().is_some_and(|it| it.is_running())),
        namespaces: channels.namespaces.clone(),
        payments: ask_payment,
        registration: register,
        gpu_rules: channels.gpu_rules.subscribe(),
        gates_pods,
        component,
        readiness: health.webhooks.clone(),
    };
    let (stop_webhooks, webhooks_stopping) = oneshot::channel();
    let webhooks = troubles.of(tokio::spawn(quotum_webhooks::serve(webhooks, webhooks_stopping)));

    let (stop_parts, parts_stopping) = oneshot::channel::<()>();
    let parts = Parts {
        configuration: configuration.clone(),
        own_namespace: namespace,
        taints_virtual_nodes,
        tenures: own_lease.tenure(),
        faults: health.parts.faults.clone(),
        has_webhook,
        readings,
    };
    let (parts_connection, heartbeat) = (connection.clone(), health.parts.heartbeat.clone());
    let parts = troubles.of(spawn_blocking(move || {
        runtime_builder().build()?.block_on(async {
            tokio::spawn(heartbeat.beat());
            let api = ApiServer::new(parts_connection)?;
            tokio::select! { () = parts.run(api) => {}, _ = parts_stopping => {} }
            anyhow::Ok(())
        })
    }));

    let (stop_admission, admission_stopping) = oneshot::channel();
    let (tenure, admission_health) = (kueue_lease.tenure(), health.clone());
    let admission = troubles.of(spawn_blocking(move || {
        let nap = Nap::default();
        runtime_builder().on_thread_park(nap.taker()).build()?.block_on(async {
            tokio::spawn(admission_health.admission.heartbeat.clone().beat());
            let api = ApiServer::new(connection)?;
            Admission::new(api, configuration, tenure, admission_health, channels)
                .run(&nap, admission_stopping)
                .await
        })
    }));

    let ending = tokio::select! {
        _ = stopping => Ok(()),
        Some(error) = trouble.recv() => Err(error),
    };
    drop((stop_admission, stop_parts));
    parts.await?;
    own_lease.resign().await;
    // While a write may yet land, a successor has to wait for the Lease to run out.
    if admission.await?.map_or(!health.has_synced(), |it| it.is_settled) {
        kueue_lease.resign().await;
    }
    // Last, because our own writes may have needed a conversion.
    drop(stop_webhooks);
    webhooks.await?;
    ending
}
