//! Defaulting, validation and conversion for the API server.
//!
//! [`review`] holds the answers, as functions without I/O. [`serve`] puts them behind TLS for as
//! long as the process runs, if the cluster has registered them.

mod certificates;
mod gpu_quota;
mod manager;
mod payment;
mod queue_name;
mod registry;
pub mod review;
mod server;

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use quotum_api::config::Configuration;
use quotum_api::jobs::Registration;
use quotum_api::parts::Parts;
use quotum_api::platform::ComponentSpec;
use quotum_api::tensor_fusion::Rules;
use tokio::sync::{mpsc, oneshot, watch};

pub use certificates::{Identity, Supplied, provider};
pub use payment::PaymentQuestion;

pub struct Options {
    pub client: kube::Client,
    pub configuration: Configuration,
    pub parts: Parts,
    pub namespaces: review::SharedNamespaces,
    /// Questions about who pays, which admission answers once its watches have synced.
    pub payments: mpsc::Sender<PaymentQuestion>,
    /// Publishes how the mutating webhooks are registered, if they are.
    pub registration: watch::Sender<Option<Registration>>,
    /// The GPU quotas' rules, once the watches have synced.
    pub gpu_rules: watch::Receiver<Option<Arc<Rules>>>,
    /// Publishes whether the GPU quota's webhook is registered.
    pub gates_pods: watch::Sender<Option<bool>>,
    /// Publishes whether both webhooks that record who created a job are registered.
    pub records_creators: watch::Sender<Option<bool>>,
    /// The spec of the `Kueue` component, which is empty without one.
    pub component: watch::Receiver<ComponentSpec>,
    /// The namespace of the Secret and the Service.
    pub namespace: String,
    /// Binds the port. It is not called while nothing is registered.
    pub listen: Box<dyn Fn() -> Result<TcpListener> + Send + Sync>,
    /// Whether this replica is the one to rotate certificates.
    pub is_leader: Box<dyn Fn() -> bool + Send + Sync>,
    pub readiness: Readiness,
}

/// Whether the API server can call the webhooks, or has none to call.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn is_ready(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn set(&self, is_ready: bool) {
        self.0.store(is_ready, Ordering::Relaxed);
    }
}

/// Runs until `stopping` resolves and the requests under way are answered. Only a port that cannot
/// be bound is an error: every other failure is logged, and tried again.
pub async fn serve(options: Options, stopping: oneshot::Receiver<()>) -> Result<()> {
    if !options.parts.have_webhooks() {
        options.readiness.set(true);
        _ = stopping.await;
        return Ok(());
    }
    let own_name = quotum_client::typed::own_name(options.client.clone()).await;
    manager::Manager::new(options, own_name).run(stopping).await
}
