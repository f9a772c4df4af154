//! The loop of a part that runs under quotum's own Lease.
//!
//! Only the leader watches. Each part has its own watches and its own writer, so that none waits
//! for another.

use std::collections::BTreeSet;

use jiff::Timestamp;
use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_api::platform::names::{ADMIN_BINDING, CONFIG_MAP, OPERATOR_CONFIG, VIEWER_ROLE};
use quotum_client::{ApiServer, WatchEvent, Watches};
use quotum_control::{Driver, Gauge};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};

use crate::faults::{Ability, Faults};
use crate::lease::LeaseTerm;
use crate::read_check::ReadCheck;
use crate::write_check::WriteCheck;
use crate::writer::Writer;

/// Of each of these kinds, the bootstrap follows only the objects of one name.
const BOOTSTRAP_NAMES: &[(Kind, &str)] = &[
    (Kind::ConfigMap, CONFIG_MAP),
    (Kind::OperatorConfig, OPERATOR_CONFIG),
    (Kind::ClusterRole, VIEWER_ROLE),
    (Kind::ClusterRoleBinding, ADMIN_BINDING),
];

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
                home: own_namespace.clone(),
                names: &[],
                readings: None,
                watches: Watches::optional(api.clone()),
                reads: ReadCheck::new(reporter.clone()),
                writes: WriteCheck::new(api.clone(), reporter, &own_namespace),
                access: Access::Unknown,
            }
        };
        let (mut fleet, mut kubelet) = (runner("the fleet"), runner("the virtual kubelet"));
        let mut rightsizing = Runner { readings: Some(self.readings), ..runner("rightsizing") };
        let mut bootstrap = Runner { names: BOOTSTRAP_NAMES, ..runner("the bootstrap") };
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

/// Whether this process has had the right to a part's first kind. An operator turns a part off by
/// leaving out its role, which is no fault.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Unknown,
    Withheld,
    Granted,
}

/// What a part keeps from one term to the next.
struct Runner {
    api: ApiServer,
    tenures: watch::Receiver<Option<LeaseTerm>>,
    home: String,
    /// Of each of these kinds, only the objects of one name are followed.
    names: &'static [(Kind, &'static str)],
    readings: Option<mpsc::Receiver<Reading>>,
    /// Between terms they go on only while a kind cannot be read, to learn when it can.
    watches: Watches,
    reads: ReadCheck,
    writes: WriteCheck,
    access: Access,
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
            if !self.reads.is_failing() {
                self.watches = Watches::optional(self.api.clone());
            }
            tokio::select! {
                Some(reading) = next_reading(&mut self.readings) => drop(reading.send(Vec::new())),
                Some(news) = self.watches.next() => self.reads.note(&news),
                changed = self.tenures.changed() => if changed.is_err() { return },
            }
        }
    }

    /// Returns when the term is over, or the time has stepped.
    async fn lead(&mut self, term: u64, new: impl Fn(Timestamp) -> Box<Driver>) {
        let steps = quotum_clock::steps();
        let (mut driver, mut writer) = (new(quotum_clock::now()), Writer::new(self.api.clone()));
        self.watches = Watches::optional(self.api.clone()).at_home_in(&self.home);
        self.names.iter().for_each(|(kind, name)| self.watches.narrow(*kind, name));
        let (mut lost, mut step_alarm) = (BTreeSet::new(), steps.clone());
        loop {
            let tenure =
                self.tenures.borrow_and_update().filter(|it| it.is_running() && it.term == term);
            let Some(tenure) = tenure else { return };
            driver.advance(quotum_clock::now());
            // Nothing may be written on timers that a step has fired.
            if steps.has_changed().unwrap_or_default() {
                return;
            }
            let is_ready = self.watches.follow_in_turn(&driver.reconciler().kinds());
            if self.watches.have_synced() {
                self.reads.keep_only_those_of(&self.watches);
            }
            if is_ready {
                driver.lead();
                writer.send(&mut *driver, tenure);
            }
            let wake_at = writer.wake_at(&*driver).filter(|_| is_ready);
            tokio::select! {
                biased;
                Some(answer) = writer.next_answer() => {
                    driver.advance(quotum_clock::now());
                    writer.settle(answer, &mut *driver, &mut self.writes);
                }
                Some(first) = self.watches.next() => {
                    driver.advance(quotum_clock::now());
                    let mut next = Some(first);
                    while let Some(news) = next {
                        self.check(&news);
                        read(news, &mut *driver, &mut writer, &mut lost);
                        next = self.watches.next_unread();
                    }
                }
                Ok(()) = self.tenures.changed() => {}
                Ok(()) = step_alarm.changed() => {}
                Some(reading) = next_reading(&mut self.readings) => drop(reading.send(driver.reconciler().gauges())),
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
            }
        }
    }

    fn check(&mut self, news: &WatchEvent) {
        match news {
            WatchEvent::Listed(..) | WatchEvent::NotInstalled(_) => self.access = Access::Granted,
            WatchEvent::Forbidden(_) if self.access == Access::Unknown => {
                self.access = Access::Withheld;
            }
            WatchEvent::Unreadable(..) if self.access == Access::Withheld => return,
            _ => {}
        }
        self.reads.note(news);
    }
}

async fn next_reading(readings: &mut Option<mpsc::Receiver<Reading>>) -> Option<Reading> {
    readings.as_mut()?.recv().await
}

/// `lost` holds the kinds whose watches the driver takes to be down.
fn read(news: WatchEvent, driver: &mut Driver, writer: &mut Writer, lost: &mut BTreeSet<Kind>) {
    match news {
        WatchEvent::Changed(object, problem) => driver.observe(&object, problem.as_ref()),
        WatchEvent::Deleted(kind, name) => {
            driver.forget(&name.key(kind));
            writer.forget(&name.key(kind));
        }
        WatchEvent::Listed(kind, names) => driver.forget_all_but(kind, |name| names.contains(name)),
        WatchEvent::Lost(kind, last_heard) => {
            if lost.insert(kind) {
                driver.lose_watch(kind, last_heard);
            }
        }
        WatchEvent::Current(kind) => {
            if lost.remove(&kind) {
                driver.regain_watch(kind);
            }
        }
        // A part forgets nothing for a missing CRD, since it would delete what it made or recorded.
        WatchEvent::Listing(_)
        | WatchEvent::NotInstalled(_)
        | WatchEvent::Forbidden(_)
        | WatchEvent::Unreadable(..) => {}
    }
}
