//! Prometheus metrics, under Kueue's names and labels.
//!
//! Counters and histograms are kept with the queue that they are about, and go when it does.
//! Gauges are worked out at each scrape, so none can go stale.

mod counters;
mod endpoint;
mod gauges;
mod page;

use std::collections::BTreeMap;
use std::sync::Arc;

use prometheus_client::metrics::{counter::ConstCounter, gauge::ConstGauge, histogram::Histogram};
use quotum_api::config::ControllerMetrics;
use quotum_control::Control;
use quotum_reconcile::Name;
use tokio::sync::oneshot;

pub use endpoint::serve;
use page::{Page, Series};

/// A request for the metrics as they stand.
pub type Scrape = oneshot::Sender<Page>;

#[derive(Clone, Copy)]
pub enum Role {
    Leader,
    Follower,
    Standalone,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Controller,
    Cohort(Arc<str>),
    ClusterQueue(Arc<str>),
    LocalQueue(Name),
    GpuQuota(Name),
}

#[derive(Default)]
pub struct Metrics {
    settings: ControllerMetrics,
    counters: BTreeMap<Subject, Series<u64>>,
    histograms: BTreeMap<Subject, Series<Histogram>>,
}

impl Metrics {
    /// Makes the metrics, unless they are turned off.
    pub fn new(settings: &ControllerMetrics) -> Option<Self> {
        let is_on = !matches!(&*settings.bind_address, "" | "0");
        is_on.then(|| Self { settings: settings.clone(), ..Self::default() })
    }

    pub fn page(&mut self, control: &Control, role: Role, dropped_events: u64) -> Page {
        let gauges = gauges::read(control, &self.settings);
        self.counters.retain(|subject, _| gauges.contains_key(subject));
        self.histograms.retain(|subject, _| gauges.contains_key(subject));
        let own = self.counters.entry(Subject::Controller).or_default();
        own.insert(("quotum_dropped_events", Vec::new()), dropped_events);
        let role = match role {
            Role::Leader => "leader",
            Role::Follower => "follower",
            Role::Standalone => "standalone",
        };
        let mut page = Page::default();
        page.add_series(&gauges, role, |value| ConstGauge::new(*value));
        page.add_series(&self.counters, role, |count| ConstCounter::new(*count));
        page.add_series(&self.histograms, role, Histogram::clone);
        page
    }
}
