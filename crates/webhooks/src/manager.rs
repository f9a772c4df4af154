//! The loop that keeps the server, its certificate and the registrations in step.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use futures_util::stream::{BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use quotum_api::installed::{
    GIVEN_CREATOR_HOOK, GPU_QUOTA_HOOK, MISSING_CREATOR_HOOK, hook_for_unlabelled,
};
use quotum_api::jobs::Registration;
use quotum_api::parts::{Part, Parts};
use quotum_api::platform::ComponentSpec;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;
use tracing::warn;

use crate::certificates::{Identity, Managed, Supplied};
use crate::gpu_quota::GpuQuota;
use crate::registry::{Change, Registry};
use crate::review::Context;
use crate::server::{Server, created_by_route, routes};
use crate::{Options, PaymentQuestion, Readiness, queue_name};

/// The pause between checks of files, or of a rotation. A check makes no request unless it writes.
const SHORT_PAUSE: Duration = Duration::from_secs(2);
/// The pause between checks of the age of the certificate.
const LONG_PAUSE: Duration = Duration::from_secs(3600);

enum WatchEvent {
    Registration(Change),
    Secret(Box<Option<Secret>>),
}

enum Source {
    Managed(Box<Managed>),
    Supplied(Supplied),
}

pub struct Manager {
    context: Arc<Context>,
    parts: Parts,
    gpu_quota: Arc<GpuQuota>,
    payments: mpsc::Sender<PaymentQuestion>,
    registration: watch::Sender<Option<Registration>>,
    gates_pods: watch::Sender<Option<bool>>,
    records_creators: watch::Sender<Option<bool>>,
    component: watch::Receiver<ComponentSpec>,
    listen: Box<dyn Fn() -> Result<TcpListener> + Send + Sync>,
    readiness: Readiness,
    events: SelectAll<BoxStream<'static, WatchEvent>>,
    registry: Registry,
    source: Source,
    server: Option<Server>,
    /// Whether the certificate was ever trusted. One bad bundle must not make every replica unready.
    has_been_trusted: bool,
    last_error: Option<String>,
}

impl Manager {
    pub fn new(options: Options, own_name: Option<String>) -> Self {
        let Options {
            client,
            configuration,
            parts,
            namespaces,
            payments,
            registration,
            gpu_rules,
            gates_pods,
            records_creators,
            component,
            namespace,
            listen,
            is_leader,
            readiness,
        } = options;
        let gpu_quota = Arc::new(GpuQuota {
            client: client.clone(),
            rules: gpu_rules,
            own_name: own_name.clone(),
        });
        let mut registry = Registry::new(client.clone(), namespace.clone());
        let mut events: SelectAll<_> = as_events(registry.follow_configurations()).collect();
        let source = if configuration.internal_cert_management.enable {
            let managed = Managed::new(client, namespace, is_leader);
            events.push(managed.follow().map(|secret| WatchEvent::Secret(secret.into())).boxed());
            Source::Managed(managed.into())
        } else {
            Source::Supplied(Supplied::new(
                configuration.webhook.certificate_folder().into(),
                "webhook.certDir",
            ))
        };
        Self {
            context: Arc::new(Context { configuration, namespaces, own_name }),
            payments,
            registration,
            parts,
            gpu_quota,
            gates_pods,
            records_creators,
            component,
            listen,
            readiness,
            events,
            registry,
            source,
            server: None,
            has_been_trusted: false,
            last_error: None,
        }
    }

    pub async fn run(mut self, stopping: oneshot::Receiver<()>) -> Result<()> {
        tokio::select! {
            failed = self.keep() => failed?,
            _ = stopping => {}
        }
        self.readiness.set(false);
        match self.server {
            Some(server) => server.drain().await,
            None => Ok(()),
        }
    }

    async fn keep(&mut self) -> Result<()> {
        loop {
            let pause = self.step().await?;
            let mut next = tokio::select! {
                Some(events) = self.events.next() => Some(events),
                () = sleep(pause) => None,
            };
            while let Some(events) = next {
                match (events, &mut self.source) {
                    (WatchEvent::Registration(change), _) => self.registry.note(change),
                    (WatchEvent::Secret(secret), Source::Managed(managed)) => managed.note(*secret),
                    (WatchEvent::Secret(_), Source::Supplied(_)) => {}
                }
                next = self.events.next().now_or_never().flatten();
            }
        }
    }

    /// Does what is due, and returns how long to wait if nothing changes.
    async fn step(&mut self) -> Result<Duration> {
        let (source_has_synced, source_exists) = match &self.source {
            Source::Managed(managed) => (managed.has_synced(), managed.exists()),
            Source::Supplied(supplied) => (true, supplied.exists()),
        };
        if !source_has_synced || !self.registry.has_synced() {
            return Ok(LONG_PAUSE);
        }
        publish(&self.gates_pods, Some(self.registry.has(GPU_QUOTA_HOOK)));
        let records_creators =
            [GIVEN_CREATOR_HOOK, MISSING_CREATOR_HOOK].iter().all(|it| self.registry.has(it));
        publish(&self.records_creators, Some(records_creators));
        publish(&self.registration, self.registration());
        // CRDs alone are no registration: `manifests --crds` comes with nowhere to keep a certificate.
        let is_registered = !self.registry.hosts().is_empty();
        let converts = self.parts.has(Part::Admission) && (is_registered || source_exists);
        if converts && !self.registry.follows_crds() {
            self.readiness.set(false);
            self.events.extend(as_events(self.registry.follow_crds()));
            return Ok(LONG_PAUSE);
        }
        if !is_registered {
            self.readiness.set(true);
            return Ok(if matches!(self.source, Source::Managed(_)) {
                LONG_PAUSE
            } else {
                SHORT_PAUSE
            });
        }
        self.readiness.set(self.has_been_trusted);

        let (outcome, identity, is_settled) = match &mut self.source {
            Source::Managed(managed) => {
                let outcome = managed.write(&mut self.registry).await;
                (outcome, managed.choose(&self.registry), managed.is_settled(&self.registry))
            }
            Source::Supplied(supplied) => (supplied.reload(), supplied.identity(), false),
        };
        self.log_once(outcome);
        identity.map(|identity| self.present(identity)).transpose()?;
        self.judge_trust();
        Ok(if is_settled { LONG_PAUSE } else { SHORT_PAUSE })
    }

    fn registration(&self) -> Option<Registration> {
        let configuration = &self.context.configuration;
        let mut kinds = configuration.job_kinds();
        kinds.retain(|it| {
            configuration.queues_kind(*it)
                && self.registry.has(&hook_for_unlabelled(configuration, *it))
        });
        Some(Registration { revision: self.registry.mutating_revision()?.into(), kinds })
    }

    fn present(&mut self, identity: Identity) -> Result<()> {
        match &mut self.server {
            Some(server) => server.present(identity)?,
            None => {
                self.server = Some(Server::start(
                    (self.listen)()?,
                    identity,
                    self.context.configuration.effective_tls(),
                    self.routes(),
                )?);
            }
        }
        Ok(())
    }

    fn routes(&self) -> Router {
        let of_part = |part| match part {
            Part::Admission => routes(self.context.clone(), self.payments.clone()),
            Part::GpuQuota => self.gpu_quota.clone().routes(),
            Part::Bootstrap => queue_name::routes(self.component.clone()),
            Part::Ledger => created_by_route(self.context.clone()),
            Part::Rightsizing | Part::Fleet => Router::new(),
        };
        self.parts.iter().map(of_part).fold(Router::new(), Router::merge)
    }

    fn judge_trust(&mut self) {
        if self.has_been_trusted {
            return;
        }
        let Some(server) = &self.server else { return };
        let is_trusted = self.registry.trusts(server.identity());
        // An API server also trusts its machine's authorities and self-signed ones, which we cannot check.
        let is_supplied = matches!(self.source, Source::Supplied(_));
        if is_supplied && !is_trusted {
            warn!("a webhook's caBundle does not seem to vouch for the supplied certificate");
        }
        self.has_been_trusted = is_trusted || is_supplied;
        self.readiness.set(self.has_been_trusted);
    }

    /// Logs each error once, however often it is tried.
    fn log_once(&mut self, outcome: Result<()>) {
        let last_error = outcome.err().map(|error| format!("{error:#}"));
        if last_error != self.last_error
            && let Some(text) = &last_error
        {
            warn!("{text}");
        }
        self.last_error = last_error;
    }
}

/// Sends a value only if it is new, since a receiver may start afresh on each.
fn publish<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    channel.send_if_modified(|it| std::mem::replace(it, value) != *it);
}

fn as_events(
    watches: Vec<BoxStream<'static, Change>>,
) -> impl Iterator<Item = BoxStream<'static, WatchEvent>> {
    watches.into_iter().map(|changes| changes.map(WatchEvent::Registration).boxed())
}
