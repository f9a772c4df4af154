//! The loop of each reconciler that runs under quotum's own Lease.
//!
//! Only the leader watches. Each reconciler has its own watches and its own writer, so that none
//! waits for another.

use jiff::Timestamp;
use quotum_api::config::Configuration;
use quotum_client::ApiServer;
use quotum_reconcile::{Driver, Gauge};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};

use crate::faults::{Ability, Faults};
use crate::feed::Feed;
use crate::lease::LeaseTerm;
use crate::write_check::WriteCheck;
use crate::writer::Writer;

/// A request for a reconciler's metrics.
pub type GaugeRequest = oneshot::Sender<Vec<Gauge>>;

pub struct Reconcilers {
    pub configuration: Configuration,
    pub own_namespace: String,
    pub taints_virtual_nodes: bool,
    pub lease_terms: watch::Receiver<Option<LeaseTerm>>,
    pub faults: Faults,
    /// Whether the GPU quota's webhook is registered, once that is known.
    pub has_webhook: watch::Receiver<Option<bool>>,
    pub gauge_requests: mpsc::Receiver<GaugeRequest>,
}

impl Reconcilers {
    /// Runs the reconcilers until the future is dropped.
    pub async fn run(self, api: ApiServer) {
        let Self { configuration, own_namespace, lease_terms, faults, has_webhook, .. } = self;
        let runner = |name| {
            let reporter = faults.reporter(name, Ability::Partial);
            Runner {
                api: api.clone(),
                lease_terms: lease_terms.clone(),
                gauge_requests: None,
                feed: Feed::new(api.clone(), &own_namespace, reporter.clone()),
                writes: WriteCheck::new(api.clone(), reporter, &own_namespace),
            }
        };
        let (mut fleet, mut kubelet) = (runner("the fleet"), runner("the virtual kubelet"));
        let mut rightsizing =
            Runner { gauge_requests: Some(self.gauge_requests), ..runner("rightsizing") };
        let mut bootstrap = runner("the bootstrap");
        tokio::select! {
            () = fleet.run(|now| quotum_fleet::FleetReconciler::driver(self.taints_virtual_nodes, now)) => {}
            () = run_gpu_quota(runner("the GPU quota"), has_webhook, &configuration) => {}
            () = rightsizing.run(|now| quotum_usage::RightsizingReconciler::driver(&configuration, now)) => {}
            () = bootstrap.run(|now| quotum_bootstrap::BootstrapReconciler::driver(&configuration, now)) => {}
            () = kubelet.run(quotum_fleet::KubeletReconciler::driver) => {}
        }
    }
}

/// Runs the GPU quota's reconciler, afresh whenever its webhook is registered or removed.
async fn run_gpu_quota(
    mut runner: Runner,
    mut webhook: watch::Receiver<Option<bool>>,
    configuration: &Configuration,
) {
    while let Ok(has_webhook) = webhook.wait_for(Option::is_some).await.map(|it| *it == Some(true))
    {
        tokio::select! {
            () = runner.run(|now| quotum_gpu_quota::GpuQuotaReconciler::driver(configuration, has_webhook, now)) => return,
            Ok(()) = webhook.changed() => {}
        }
    }
}

/// What a reconciler's loop keeps from one term to the next.
struct Runner {
    api: ApiServer,
    lease_terms: watch::Receiver<Option<LeaseTerm>>,
    gauge_requests: Option<mpsc::Receiver<GaugeRequest>>,
    /// The watches. Between terms they go on only to learn when a failing kind can be read.
    feed: Feed,
    writes: WriteCheck,
}

impl Runner {
    /// Runs the reconciler until the future is dropped. Every term starts afresh, from objects.
    async fn run(&mut self, new: impl Fn(Timestamp) -> Box<Driver>) {
        loop {
            let lease_term = self.lease_terms.borrow_and_update().filter(LeaseTerm::is_running);
            if let Some(LeaseTerm { term, .. }) = lease_term {
                self.lead(term, &new).await;
                continue;
            }
            if !self.feed.is_failing() {
                self.feed.stop();
            }
            tokio::select! {
                Some(gauge_request) = next_gauge_request(&mut self.gauge_requests) => drop(gauge_request.send(Vec::new())),
                Some(_) = self.feed.next() => {}
                changed = self.lease_terms.changed() => if changed.is_err() { return },
            }
        }
    }

    /// Runs a new driver until the term is over, or the time has stepped.
    async fn lead(&mut self, term: u64, new: impl Fn(Timestamp) -> Box<Driver>) {
        let steps = quotum_clock::steps();
        let (mut driver, mut writer) = (new(quotum_clock::now()), Writer::new(self.api.clone()));
        self.feed.stop();
        let mut step_alarm = steps.clone();
        loop {
            let lease_term = self
                .lease_terms
                .borrow_and_update()
                .filter(|it| it.is_running() && it.term == term);
            let Some(lease_term) = lease_term else { return };
            driver.advance(quotum_clock::now());
            // Nothing may be written on timers that a step has fired.
            if steps.has_changed().unwrap_or_default() {
                return;
            }
            self.feed.follow(&*driver);
            let is_ready = self.feed.watches().are_complete();
            if is_ready {
                driver.lead();
                writer.send(&mut *driver, lease_term);
            }
            let wake_at = if is_ready { writer.wake_at(&*driver) } else { None };
            tokio::select! {
                biased;
                Some(answer) = writer.next_answer() => {
                    driver.advance(quotum_clock::now());
                    writer.settle(answer, &mut *driver, &mut self.writes);
                }
                Some(first) = self.feed.next() => drop(self.feed.deliver(first, &mut *driver, &mut writer)),
                Ok(()) = self.lease_terms.changed() => {}
                Ok(()) = step_alarm.changed() => {}
                Some(gauge_request) = next_gauge_request(&mut self.gauge_requests) => drop(gauge_request.send(driver.reconciler().gauges())),
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
            }
        }
    }
}

async fn next_gauge_request(
    gauge_requests: &mut Option<mpsc::Receiver<GaugeRequest>>,
) -> Option<GaugeRequest> {
    gauge_requests.as_mut()?.recv().await
}
