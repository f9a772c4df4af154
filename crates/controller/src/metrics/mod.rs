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
use quotum_api::Kind;
use quotum_api::config::Configuration;
use quotum_control::Control;
use quotum_reconcile::{Key, Name};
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
    /// The budget of a ClusterQueue or a Cohort, by its kind and its name.
    Budget(&'static str, Arc<str>),
}

impl Subject {
    fn of(Key { kind, name }: Key) -> Option<Self> {
        match kind {
            Kind::Cohort => Some(Self::Cohort(name.name)),
            Kind::ClusterQueue => Some(Self::ClusterQueue(name.name)),
            Kind::LocalQueue => Some(Self::LocalQueue(name)),
            _ => None,
        }
    }

    /// The object from which the subject's series take their custom labels.
    fn key(&self) -> Option<Key> {
        match self {
            Self::Cohort(name) => Some(Name::global(name).key(Kind::Cohort)),
            Self::ClusterQueue(name) => Some(Name::global(name).key(Kind::ClusterQueue)),
            Self::LocalQueue(name) => Some(name.key(Kind::LocalQueue)),
            Self::Controller | Self::GpuQuota(_) | Self::Budget(..) => None,
        }
    }
}

#[derive(Default)]
pub struct Metrics {
    counters: BTreeMap<Subject, Series<u64>>,
    histograms: BTreeMap<Subject, Series<Histogram>>,
}

impl Metrics {
    /// Makes the metrics, unless they are turned off.
    pub fn new(configuration: &Configuration) -> Option<Self> {
        (!matches!(&*configuration.metrics.bind_address, "" | "0")).then(Self::default)
    }

    pub fn page(&mut self, control: &Control, role: Role, dropped_events: u64) -> Page {
        let gauges = gauges::read(control);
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
        page.add_series(control, &gauges, role, |value| ConstGauge::new(*value));
        page.add_series(control, &self.counters, role, |count| ConstCounter::new(*count));
        page.add_series(control, &self.histograms, role, Histogram::clone);
        page
    }
}
