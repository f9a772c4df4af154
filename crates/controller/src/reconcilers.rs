//! The loop of each reconciler that runs under quotum's own Lease.
//!
//! Only the leader watches. Each reconciler has its own watches and its own writer, so that none
//! waits for another.

use std::future::pending;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, select_all};
use jiff::Timestamp;
use quotum_api::config::Configuration;
use quotum_api::parts::{Part, Parts};
use quotum_bootstrap::BootstrapReconciler;
use quotum_client::ApiServer;
use quotum_fleet::{FleetReconciler, KubeletReconciler};
use quotum_gpu_quota::GpuQuotaReconciler;
use quotum_ledger::LedgerReconciler;
use quotum_reconcile::{Driver, Gauge};
use quotum_usage::RightsizingReconciler;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};

use crate::faults::{Ability, Faults};
use crate::feed::Feed;
use crate::lease::LeaseTerm;
use crate::wake_delay::WakeDelay;
use crate::write_check::WriteCheck;
use crate::writer::Writer;

/// A request for a reconciler's metrics.
pub type GaugeRequest = oneshot::Sender<Vec<Gauge>>;

/// How long the ledger's thread sleeps between readings of its watches. Nothing waits for it, and it counts by the times
/// in the objects.
const LEDGER_DELAY: Duration = Duration::from_millis(100);

/// What the loops of all these reconcilers need.
#[derive(Clone)]
pub struct Shared {
    pub configuration: Configuration,
    pub own_namespace: String,
    pub lease_terms: watch::Receiver<Option<LeaseTerm>>,
    pub faults: Faults,
}

impl Shared {
    fn runner(
        &self,
        api: &ApiServer,
        name: &str,
        gauge_requests: Option<mpsc::Receiver<GaugeRequest>>,
    ) -> Runner {
        let reporter = self.faults.reporter(name, Ability::Partial);
        Runner {
            api: api.clone(),
            lease_terms: self.lease_terms.clone(),
            gauge_requests,
            feed: Feed::new(api.clone(), &self.own_namespace, reporter.clone()),
            writes: WriteCheck::new(api.clone(), reporter, &self.own_namespace),
            wake_delay: None,
        }
    }
}

/// The ledger's reconciler. It hears of every change of a Workload or a pod, so it has a thread that wakes seldom.
pub struct Ledger {
    pub shared: Shared,
    /// Whether the webhooks that record who created a job are registered, once that is known.
    pub trusts_creators: watch::Receiver<Option<bool>>,
    pub gauges: mpsc::Receiver<GaugeRequest>,
}

impl Ledger {
    /// Runs until the future is dropped.
    pub async fn run(self, api: ApiServer, wake_delay: WakeDelay) {
        let runner = self.shared.runner(&api, "the ledger", Some(self.gauges));
        let new = |trusts_creators, now| {
            LedgerReconciler::driver(&self.shared.configuration, trusts_creators, now)
        };
        Runner { wake_delay: Some(wake_delay), ..runner }.run_with(self.trusts_creators, new).await;
    }
}

/// The reconcilers that share a thread.
pub struct Reconcilers {
    pub shared: Shared,
    pub parts: Parts,
    pub taints_virtual_nodes: bool,
    /// Whether the GPU quota's webhook is registered, once that is known.
    pub has_webhook: watch::Receiver<Option<bool>>,
    pub rightsizing_gauges: mpsc::Receiver<GaugeRequest>,
}

impl Reconcilers {
    /// Runs the reconcilers of the chosen parts until the future is dropped.
    pub async fn run(self, api: ApiServer) {
        let (configuration, taints) = (&self.shared.configuration, self.taints_virtual_nodes);
        let runner = |name, gauge_requests| self.shared.runner(&api, name, gauge_requests);
        let fleet = runner("the fleet", None).run(|now| FleetReconciler::driver(taints, now));
        let kubelet = runner("the virtual kubelet", None).run(KubeletReconciler::driver);
        let gpu_quota = runner("the GPU quota", None)
            .run_with(self.has_webhook, |has_webhook, now| {
                GpuQuotaReconciler::driver(configuration, has_webhook, now)
            });
        let rightsizing = runner("rightsizing", Some(self.rightsizing_gauges))
            .run(|now| RightsizingReconciler::driver(configuration, now));
        let bootstrap = runner("the bootstrap", None)
            .run(|now| BootstrapReconciler::driver(configuration, now));
        let mut loops: Vec<(Part, LocalBoxFuture<()>)> = vec![
            (Part::Fleet, fleet.boxed_local()),
            (Part::Fleet, kubelet.boxed_local()),
            (Part::GpuQuota, gpu_quota.boxed_local()),
            (Part::Rightsizing, rightsizing.boxed_local()),
            (Part::Bootstrap, bootstrap.boxed_local()),
        ];
        loops.retain(|(part, _)| self.parts.has(*part));
        // With no loop, the thread has to stay all the same, or its heartbeat would be missed.
        select_all(loops.into_iter().map(|(_, it)| it).chain([pending().boxed_local()])).await;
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
    /// The delay of the thread, if the loop has one to itself.
    wake_delay: Option<WakeDelay>,
}

impl Runner {
    /// Runs the reconciler until the future is dropped.
    async fn run(mut self, new: impl Fn(Timestamp) -> Box<Driver>) {
        self.follow_terms(new).await;
    }

    /// Runs a reconciler that depends on a webhook, afresh whenever that is registered or removed.
    async fn run_with(
        mut self,
        mut webhook: watch::Receiver<Option<bool>>,
        new: impl Fn(bool, Timestamp) -> Box<Driver>,
    ) {
        loop {
            let is_registered = *webhook.borrow_and_update();
            let work = async {
                match is_registered {
                    Some(is_registered) => self.follow_terms(|now| new(is_registered, now)).await,
                    None => self.wait_without_gauges().await,
                }
            };
            tokio::select! {
                () = work => return,
                Ok(()) = webhook.changed() => {}
            }
        }
    }

    /// Never returns, and answers requests for metrics meanwhile.
    async fn wait_without_gauges(&mut self) {
        while let Some(gauge_request) = next_gauge_request(&mut self.gauge_requests).await {
            _ = gauge_request.send(Vec::new());
        }
        pending::<()>().await;
    }

    /// Leads in each term of the Lease. Every term starts afresh, from objects.
    async fn follow_terms(&mut self, new: impl Fn(Timestamp) -> Box<Driver>) {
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
            if let Some(delay) = &self.wake_delay {
                // A list would be held up at each of its many reads.
                let is_current = is_ready && !self.feed.has_lost_watch();
                delay.set(if is_current { LEDGER_DELAY } else { Duration::ZERO });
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
