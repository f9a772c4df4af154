//! The loop of a part that runs under quotum's own Lease.
//!
//! Only the leader watches. Each part has its own watches and its own writer, so that none waits
//! for another.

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

/// A request for a part's metrics.
pub type Reading = oneshot::Sender<Vec<Gauge>>;

pub struct Parts {
    pub configuration: Configuration,
    pub own_namespace: String,
    pub taints_virtual_nodes: bool,
    pub tenures: watch::Receiver<Option<LeaseTerm>>,
    pub faults: Faults,
    /// Whether the GPU quota's webhook is registered, once that is known.
    pub has_webhook: watch::Receiver<Option<bool>>,
    pub readings: mpsc::Receiver<Reading>,
}

impl Parts {
    /// Runs until it is dropped.
    pub async fn run(self, api: ApiServer) {
        let Self { configuration, own_namespace, tenures, faults, has_webhook, .. } = self;
        let runner = |name| {
            let reporter = faults.reporter(name, Ability::Partial);
            Runner {
                api: api.clone(),
                tenures: tenures.clone(),
                readings: None,
                feed: Feed::new(api.clone(), &own_namespace, reporter.clone()),
                writes: WriteCheck::new(api.clone(), reporter, &own_namespace),
            }
        };
        let (mut fleet, mut kubelet) = (runner("the fleet"), runner("the virtual kubelet"));
        let mut rightsizing = Runner { readings: Some(self.readings), ..runner("rightsizing") };
        let mut bootstrap = runner("the bootstrap");
        tokio::select! {
            () = fleet.run(|now| quotum_fleet::FleetReconciler::driver(self.taints_virtual_nodes, now)) => {}
            () = run_gate(runner("the GPU quota"), has_webhook, &configuration) => {}
            () = rightsizing.run(|now| quotum_usage::RightsizingReconciler::driver(&configuration, now)) => {}
            () = bootstrap.run(|now| quotum_bootstrap::BootstrapReconciler::driver(&configuration, now)) => {}
            () = kubelet.run(quotum_fleet::KubeletReconciler::driver) => {}
        }
    }
}

/// The GPU quota's part starts afresh whenever its webhook is registered or removed.
async fn run_gate(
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

/// What a part keeps from one term to the next.
struct Runner {
    api: ApiServer,
    tenures: watch::Receiver<Option<LeaseTerm>>,
    readings: Option<mpsc::Receiver<Reading>>,
    /// The watches. Between terms they go on only while a kind cannot be read, to learn when it can.
    feed: Feed,
    writes: WriteCheck,
}

impl Runner {
    /// Runs until it is dropped. Every term starts afresh, from objects.
    async fn run(&mut self, new: impl Fn(Timestamp) -> Box<Driver>) {
        loop {
            let tenure = self.tenures.borrow_and_update().filter(LeaseTerm::is_running);
            if let Some(LeaseTerm { term, .. }) = tenure {
                self.lead(term, &new).await;
                continue;
            }
            if !self.feed.is_failing() {
                self.feed.stop();
            }
            tokio::select! {
                Some(reading) = next_reading(&mut self.readings) => drop(reading.send(Vec::new())),
                Some(_) = self.feed.next() => {}
                changed = self.tenures.changed() => if changed.is_err() { return },
            }
        }
    }

    /// Returns when the term is over, or the time has stepped.
    async fn lead(&mut self, term: u64, new: impl Fn(Timestamp) -> Box<Driver>) {
        let steps = quotum_clock::steps();
        let (mut driver, mut writer) = (new(quotum_clock::now()), Writer::new(self.api.clone()));
        self.feed.stop();
        let mut step_alarm = steps.clone();
        loop {
            let tenure =
                self.tenures.borrow_and_update().filter(|it| it.is_running() && it.term == term);
            let Some(tenure) = tenure else { return };
            driver.advance(quotum_clock::now());
            // Nothing may be written on timers that a step has fired.
            if steps.has_changed().unwrap_or_default() {
                return;
            }
            self.feed.follow(&*driver);
            let is_ready = self.feed.watches().are_complete();
            if is_ready {
                driver.lead();
                writer.send(&mut *driver, tenure);
            }
            let wake_at = if is_ready { writer.wake_at(&*driver) } else { None };
            tokio::select! {
                biased;
                Some(answer) = writer.next_answer() => {
                    driver.advance(quotum_clock::now());
                    writer.settle(answer, &mut *driver, &mut self.writes);
                }
                Some(first) = self.feed.next() => drop(self.feed.deliver(first, &mut *driver, &mut writer)),
                Ok(()) = self.tenures.changed() => {}
                Ok(()) = step_alarm.changed() => {}
                Some(reading) = next_reading(&mut self.readings) => drop(reading.send(driver.reconciler().gauges())),
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
            }
        }
    }
}

async fn next_reading(readings: &mut Option<mpsc::Receiver<Reading>>) -> Option<Reading> {
    readings.as_mut()?.recv().await
}
