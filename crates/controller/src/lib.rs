//! The shell that runs the reconcilers against an API server.
//!
//! Admission and the ledger have a thread each, and the other reconcilers have one between them. Leases,
//! probes, metrics and webhooks share a fourth, so that a long list or a busy cycle cannot cost the
//! Lease or hold up the API server.

mod admission;
mod component;
mod delivery;
mod events;
mod faults;
mod feed;
mod field_repair;
mod health;
mod lease;
mod limiter;
mod metrics;
mod read_check;
mod reconcilers;
mod settings;
mod visibility;
mod wake_delay;
mod write_check;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use quotum_api::config::{Configuration, Gate};
use quotum_api::parts::{Part, Parts};
use quotum_client::{ApiServer, kubeconfig};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tracing::info;

use admission::{Admission, Channels};
use component::StandAside;
use faults::{Ability, Heartbeat};
use health::Health;
use lease::Lease;
use reconcilers::{Ledger, Reconcilers, Shared};
use wake_delay::WakeDelay;

/// The Lease of every reconciler but admission, which runs under Kueue's Lease.
const OWN_LEASE: &str = "quotum";
/// How many webhook requests may wait for admission. A Job's pods come in batches of up to 500.
const PAYMENTS_AT_ONCE: usize = 512;

pub struct Options {
    pub configuration: Configuration,
    pub parts: Parts,
    /// The kubeconfig. By default the usual one is used, or else the pod's ServiceAccount.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Whether pods are kept off virtual Nodes unless they ask for one.
    pub taints_virtual_nodes: bool,
}

/// Runs until SIGTERM or SIGINT, then lets writes under way finish. A second signal ends it at once.
pub fn run(options: Options) -> Result<()> {
    let runtime = runtime_builder().build()?;
    let result = runtime.block_on(async {
        let (stop, stopping) = oneshot::channel();
        tokio::select! {
            biased;
            result = follow_signals(stop) => result,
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

/// Collects the errors of tasks that fail or panic.
struct TaskErrors(mpsc::UnboundedSender<anyhow::Error>);

impl TaskErrors {
    fn monitor<T: Send + 'static>(&self, task: JoinHandle<Result<T>>) -> JoinHandle<Option<T>> {
        let task_errors = self.0.clone();
        tokio::spawn(async move {
            let result = task.await.unwrap_or_else(|panic| Err(panic.into()));
            result.map_err(|error| task_errors.send(error)).ok()
        })
    }
}

/// What a thread of reconcilers needs.
struct Thread {
    connection: kube::Config,
    heartbeat: Heartbeat,
}

impl Thread {
    /// Runs some work on a runtime of its own, with its own connections.
    fn spawn<T: Send + 'static>(
        self,
        work: impl AsyncFnOnce(ApiServer, WakeDelay) -> Result<T> + Send + 'static,
    ) -> JoinHandle<Result<T>> {
        spawn_blocking(move || {
            let wake_delay = WakeDelay::default();
            runtime_builder().on_thread_park(wake_delay.sleeper()).build()?.block_on(async {
                tokio::spawn(self.heartbeat.beat());
                work(ApiServer::new(self.connection)?, wake_delay).await
            })
        })
    }
}

async fn until_closed(
    mut signal: watch::Receiver<()>,
    work: impl Future<Output = ()>,
) -> Result<()> {
    tokio::select! { () = work => {}, _ = signal.changed() => {} }
    Ok(())
}

async fn supervise(options: Options, stopping: oneshot::Receiver<()>) -> Result<()> {
    let Options { mut configuration, parts, kubeconfig, context, taints_virtual_nodes } = options;
    settings::warn_of_unhonoured(&configuration);
    let namespace = configuration.namespace.get_or_insert_with(settings::own_namespace).clone();
    let connection = kubeconfig::find(kubeconfig, context)?;
    let api = ApiServer::new(connection.clone())?;
    api.check_connection().await?;

    let election = &configuration.leader_election;
    let lease_namespace = election.resource_namespace.as_deref().unwrap_or(&namespace);
    let component = match parts.has(Part::Bootstrap) {
        true => component::follow(api.clone()).await,
        false => watch::channel(Default::default()).1,
    };
    let health = Arc::new(Health::default());
    let faults = health.reconcilers.faults.clone();
    let own_lease =
        Lease::campaign(&api, &namespace, OWN_LEASE, election, StandAside::NEVER, faults).await?;
    let mut kueue_lease = None;
    if parts.has(Part::Admission) {
        let (name, stands_aside) = (&election.resource_name, StandAside::to(component.clone()));
        let faults = health.admission.faults.clone();
        kueue_lease = Some(
            Lease::campaign(&api, lease_namespace, name, election, stands_aside, faults).await?,
        );
        health.admission.monitor("admission");
    } else {
        // The other reconcilers watch only while they lead, so a standby has nothing to wait for.
        health.mark_synced();
    }
    health.reconcilers.monitor("the other reconcilers");

    let (task_errors, mut errors) = mpsc::unbounded_channel();
    let task_errors = TaskErrors(task_errors);
    let ((scrape, scrapes), (ask, questions)) = (mpsc::channel(1), mpsc::channel(1));
    let (read_rightsizing, rightsizing_gauges) = mpsc::channel(1);
    let (read_ledger, ledger_gauges) = mpsc::channel(1);
    let visibility = configuration.visibility_server.clone();
    task_errors.monitor(tokio::spawn(health::serve(configuration.health.clone(), health.clone())));
    task_errors.monitor(tokio::spawn(metrics::serve(
        configuration.clone(),
        api.clone(),
        parts.has(Part::Admission).then_some(scrape),
        vec![read_rightsizing, read_ledger],
    )));
    if parts.has(Part::Admission) && configuration.is_on(Gate::VisibilityOnDemand) {
        task_errors.monitor(tokio::spawn(visibility::serve(
            visibility,
            configuration.effective_tls(),
            namespace.clone(),
            api.clone(),
            ask,
        )));
    }

    let (address, own_lease_term) = (configuration.webhook.clone(), own_lease.lease_term());
    let (gates_pods, has_webhook) = watch::channel(None);
    let (records_creators, trusts_creators) = watch::channel(None);
    let (ask_payment, payments) = mpsc::channel(PAYMENTS_AT_ONCE);
    let (register, registration) = watch::channel(None);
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
        parts,
        namespace: namespace.clone(),
        listen: Box::new(move || settings::listen_for_webhooks(&address)),
        is_leader: Box::new(move || own_lease_term.borrow().is_some_and(|it| it.is_running())),
        namespaces: channels.namespaces.clone(),
        payments: ask_payment,
        registration: register,
        gpu_rules: channels.gpu_rules.subscribe(),
        gates_pods,
        records_creators,
        component,
        readiness: health.webhooks.clone(),
    };
    let (stop_webhooks, webhooks_stopping) = oneshot::channel();
    let webhooks =
        task_errors.monitor(tokio::spawn(quotum_webhooks::serve(webhooks, webhooks_stopping)));

    let thread = |heartbeat: &Heartbeat| Thread {
        connection: connection.clone(),
        heartbeat: heartbeat.clone(),
    };
    let (stop_reconcilers, reconcilers_stopping) = watch::channel(());
    let shared = Shared {
        configuration: configuration.clone(),
        own_namespace: namespace,
        lease_terms: own_lease.lease_term(),
        faults: health.reconcilers.faults.clone(),
    };
    let ledger = Ledger { shared: shared.clone(), trusts_creators, gauges: ledger_gauges };
    let ledger = parts.has(Part::Ledger).then_some(ledger).map(|ledger| {
        let reporter = shared.faults.reporter("the ledger's thread", Ability::None);
        tokio::spawn(health.ledger.clone().monitor(reporter));
        let stopping = reconcilers_stopping.clone();
        let work =
            async |api, wake_delay| until_closed(stopping, ledger.run(api, wake_delay)).await;
        task_errors.monitor(thread(&health.ledger).spawn(work))
    });
    let reconcilers =
        Reconcilers { shared, parts, taints_virtual_nodes, has_webhook, rightsizing_gauges };
    let work = async |api, _| until_closed(reconcilers_stopping, reconcilers.run(api)).await;
    let reconcilers = task_errors.monitor(thread(&health.reconcilers.heartbeat).spawn(work));

    let (stop_admission, admission_stopping) = oneshot::channel();
    let admission = kueue_lease.map(|lease| {
        let (lease_term, admission_health) = (lease.lease_term(), health.clone());
        let work = async |api, wake_delay| {
            Admission::new(api, configuration, lease_term, admission_health, channels)
                .run(&wake_delay, admission_stopping)
                .await
        };
        (lease, task_errors.monitor(thread(&health.admission.heartbeat).spawn(work)))
    });

    let ending = tokio::select! {
        _ = stopping => Ok(()),
        Some(error) = errors.recv() => Err(error),
    };
    drop((stop_admission, stop_reconcilers));
    for task in ledger.into_iter().chain([reconcilers]) {
        task.await?;
    }
    own_lease.resign().await;
    // While a write may yet land, a successor has to wait for the Lease to run out.
    if let Some((kueue_lease, task)) = admission
        && task.await?.map_or(!health.has_synced(), |it| it.is_settled)
    {
        kueue_lease.resign().await;
    }
    // Last, because our own writes may have needed a conversion.
    drop(stop_webhooks);
    webhooks.await?;
    ending
}
