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

use quotum_api::config::ControllerMetrics;
use quotum_control::Control;
use quotum_reconcile::Name;
use tokio::sync::oneshot;

pub use endpoint::serve;
use page::{Page, Sample, Samples};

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

pub struct Metrics {
    settings: ControllerMetrics,
    kept: BTreeMap<Subject, Samples>,
}

impl Metrics {
    /// Makes the metrics, unless they are turned off.
    pub fn new(settings: &ControllerMetrics) -> Option<Self> {
        let is_on = !matches!(&*settings.bind_address, "" | "0");
        is_on.then(|| Self { settings: settings.clone(), kept: BTreeMap::new() })
    }

    pub fn page(&mut self, control: &Control, role: Role, dropped_events: u64) -> Page {
        let mut current = gauges::read(control, &self.settings);
        let own = current.entry(Subject::Controller).or_default();
        own.insert(("quotum_dropped_events", Vec::new()), Sample::Counter(dropped_events));
        self.kept.retain(|subject, _| current.contains_key(subject));
        let role = match role {
            Role::Leader => "leader",
            Role::Follower => "follower",
            Role::Standalone => "standalone",
        };
        Page::new(current.iter().chain(&self.kept), role)
    }
}
